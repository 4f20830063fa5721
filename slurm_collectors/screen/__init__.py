"""A collection on one screen. Each bucket has its own letter, so it needs no colour."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ..model.snapshot import Snapshot
from ..points import Point
from .node import node_tables
from .tables import TOP, add_row, duration, new_table, plain, titled

BAR_WIDTH = 30
_MARKS = {
    "allocated": ("#", "blue"),
    "free": (".", "green"),
    "planned": ("p", "cyan"),
    "stranded": ("s", "yellow"),
    "reserved": ("r", "magenta"),
    "powered_down": ("z", "bright_black"),
    "unavailable": ("x", "red"),
}

# A point's tags and fields together.
_Row = Mapping[str, Any]


def screen(snapshot: Snapshot, points: Sequence[Point]) -> Iterator[RenderableType]:
    """`points` are native ones, under the default prefix."""
    rows: dict[str, list[_Row]] = defaultdict(list)
    for point in points:
        rows[point.measurement].append({**point.tags, **point.fields})
    (summary,) = rows["slurm_cluster"] or [{}]
    yield Text(_headline(snapshot.cluster, summary), style="bold")
    for health in rows["slurm_collector"]:
        if health.get("up") == 0 or health.get("partial"):
            state = "is partial" if health["up"] else "could not be read, and is missing below"
            yield Text(f"! {health['section']} {state}", style="bold red")
    if "cpus_configured" in summary:
        yield from _capacity(summary, rows["slurm_partition"], rows["slurm_gpu_type"])
    for table in (
        _waiting(rows["slurm_pending"]),
        _problems(rows["slurm_node_problem"]),
        _users(rows["slurm_user"], rows["slurm_fairshare"]),
    ):
        if table.row_count:
            yield from ("", table)
    if snapshot.local_jobs:
        yield from node_tables(snapshot.local_jobs)


def bar(amounts: Mapping[str, int], width: int = BAR_WIDTH) -> Text:
    """Exactly `width` cells, of which every bucket that is not empty gets at least one."""
    total = sum(amounts.values())
    cells = {bucket: 1 for bucket, amount in amounts.items() if amount}
    for _ in range(width - len(cells) if total else 0):
        cells[max(cells, key=lambda bucket: amounts[bucket] * width / total - cells[bucket])] += 1
    return Text.assemble(*((_MARKS[b][0] * n, _MARKS[b][1]) for b, n in cells.items()))


def _headline(cluster: str, summary: _Row) -> str:
    parts = [f"{summary['nodes_configured']:,} nodes"] if "nodes_configured" in summary else []
    if "jobs_running" in summary:
        parts.append(
            f"{summary['jobs_running']:,} jobs running, {summary['jobs_pending']:,} pending"
            f" ({summary['jobs_pending_eligible']:,} eligible)"
        )
    return f"Cluster {plain(cluster)}: {', '.join(parts)}".removesuffix(": ")


def _capacity(summary: _Row, partitions: list[_Row], gpus: list[_Row]) -> Iterator[RenderableType]:
    table = new_table("CPUs", "", ">in use", ">free", ">total", ">wanted")

    def add(name: str, row: _Row, prefix: str) -> None:
        amounts = {bucket: row[prefix + bucket] for bucket in _MARKS}
        figures = ("allocated", "free", "configured", "pending_eligible")
        add_row(table, name, bar(amounts), *(row.get(prefix + figure) for figure in figures))

    add("(cluster)", summary, "cpus_")
    for row in partitions:
        add(row["partition"] + ("" if row.get("up", 1) else " (closed)"), row, "cpus_")
    if summary["gpus_configured"]:
        table.add_row("GPUs", style="bold")
        add("(cluster)", summary, "gpus_")
    for row in gpus:
        if "configured" in row:
            add(row["type"], row, "")
    legend = (
        Text.assemble((mark, colour), " ", bucket.replace("_", " "))
        for bucket, (mark, colour) in _MARKS.items()
    )
    yield from ("", table, Text(" ").join(legend))


def _waiting(pending: list[_Row]) -> Table:
    ranked = sorted((row for row in pending if row["jobs"]), key=lambda row: -row["jobs"])
    table = new_table(titled("Why jobs wait", ranked), "cause", ">jobs", ">CPUs", ">GPUs")
    for row in ranked[:TOP]:
        add_row(table, row["reason"], row["cause"], row["jobs"], row["cpus"], row.get("gpus"))
    return table


def _problems(nodes: list[_Row]) -> Table:
    ranked = sorted((row for row in nodes if row["active"]), key=lambda r: r.get("age_seconds", 0))
    table = new_table(titled("Problem nodes", ranked), "state", ">for", "reason")
    for row in ranked[:TOP]:
        reason = row.get("reason", "")
        reason = reason if len(reason) <= 32 else reason[:29] + "..."
        add_row(table, row["node"], row["state"], duration(row.get("age_seconds")), reason)
    return table


def _users(users: list[_Row], shares: list[_Row]) -> Table:
    active = (row for row in users if row["jobs_running"] or row["jobs_pending"])
    ranked = sorted(active, key=lambda row: (-row["cpus_running"], -row["jobs_pending"]))
    table = new_table(
        titled("Users", ranked), ">CPUs", ">GPUs", ">running", ">pending", ">fair-share"
    )
    for row in ranked[:TOP]:
        own = [s["fairshare"] for s in shares if s["user"] == row["user"] and "fairshare" in s]
        # A user has a factor for each association.
        ends = dict.fromkeys(f"{end(own):.2f}" for end in (min, max) if own)
        figures = ("cpus_running", "gpus_running", "jobs_running", "jobs_pending")
        add_row(table, row["user"], *map(row.get, figures), "-".join(ends) or None)
    return table
