"""A collection on one screen, with whatever is wrong at the top."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ..model.snapshot import Snapshot
from ..points import Point
from . import views
from .capacity import capacity
from .node import node_tables
from .tables import TOP, Row, Rows, plain


def screen(
    snapshot: Snapshot,
    points: Sequence[Point],
    asked: Collection[str] = (),
    of_plugins: Sequence[Point] = (),
) -> Iterator[RenderableType]:
    """`points` are native ones, under the default prefix.

    The sections that were `asked` for are shown in full, and the others in brief or not at all.
    """
    rows: dict[str, list[Any]] = defaultdict(list)
    for point in points:
        rows[point.measurement].append({**point.tags, **point.fields})
    (summary,) = rows["slurm_cluster"] or [{}]
    yield Text(_headline(snapshot.cluster, summary), style="bold")
    for text in _wrong(snapshot, rows, asked):
        yield Text(f"! {plain(text)}", style="bold red")
    most = None if asked else TOP
    yield from views.tables(views.trouble(rows), most)
    if "node_trouble" in asked and snapshot.up("node_trouble") and not rows["slurm_node_trouble"]:
        yield from ("", "No node is in trouble.")
    yield from capacity(rows)
    yield from views.tables(views.queue(rows), most)
    for name in filter(snapshot.up, asked):
        if name in views.OF_SECTION:
            yield from views.tables(views.OF_SECTION[name](rows, snapshot), most, name)
    if snapshot.local_jobs:
        yield from node_tables(snapshot.local_jobs)
    yield from views.tables(views.of_plugins(of_plugins), most)


def _wrong(snapshot: Snapshot, rows: Rows, asked: Collection[str]) -> Iterator[str]:
    for name, status in snapshot.health.items():
        if status.unsupported:
            if name in asked:
                yield f"{name} has no data here"
        elif status.error:
            yield f"{name} could not be read, and is missing below"
        elif status.partial:
            yield f"{name} is partial"
    for row in rows["slurm_daemon"]:
        if not row["up"]:
            yield f"the {row['role']} {row['daemon']} is down"
        elif row.get("active") and row["role"] != "primary":
            yield f"the {row['role']} {row['daemon']} is in charge"
    if {row["active"] for row in rows["slurm_daemon"] if "active" in row} == {0}:
        yield "no controller is in charge"
    if "limits" not in asked:
        for row in views.spent(rows)[:TOP]:
            what = "wall" if row["kind"] == "wall_seconds" else row["resource"]
            yield f"{views.owner(row)} has spent {row['used_ratio']:.0%} of its {what} time"


def _headline(cluster: str, summary: Row) -> str:
    parts = [f"{summary['nodes_configured']:,} nodes"] if "nodes_configured" in summary else []
    if "jobs_running" in summary:
        parts.append(
            f"{summary['jobs_running']:,} jobs running, {summary['jobs_pending']:,} pending"
            f" ({summary['jobs_pending_eligible']:,} eligible)"
        )
    return f"Cluster {plain(cluster)}: {', '.join(parts)}".removesuffix(": ")
