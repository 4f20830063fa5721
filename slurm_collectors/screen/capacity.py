"""Capacity as bars. Each bucket has its own letter, so they need no colour."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rich.console import RenderableType
from rich.text import Text

from .tables import Row, Rows, add_row, new_table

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


def bar(amounts: Mapping[str, int], width: int = BAR_WIDTH) -> Text:
    """Exactly `width` cells, of which every bucket that is not empty gets at least one."""
    total = sum(amounts.values())
    cells = {bucket: 1 for bucket, amount in amounts.items() if amount}
    for _ in range(width - len(cells) if total else 0):
        cells[max(cells, key=lambda bucket: amounts[bucket] * width / total - cells[bucket])] += 1
    return Text.assemble(*((_MARKS[b][0] * n, _MARKS[b][1]) for b, n in cells.items()))


def capacity(rows: Rows) -> Iterator[RenderableType]:
    (summary,) = rows["slurm_cluster"] or [{}]
    if "cpus_configured" not in summary:
        return
    preempts = "cpus_preemptible" in summary
    table = new_table(
        "CPUs", "", ">in use", *[">preemptible"] * preempts, ">free", ">total", ">wanted"
    )

    def add(name: str, row: Row, prefix: str) -> None:
        amounts = {bucket: row[prefix + bucket] for bucket in _MARKS}
        figures = [
            row.get(prefix + x) for x in ("allocated", "free", "configured", "pending_eligible")
        ]
        figures[1:1] = [row.get(f"{prefix or 'gpus_'}preemptible")] * preempts
        add_row(table, name, bar(amounts, BAR_WIDTH - 12 * preempts), *figures)

    add("(cluster)", summary, "cpus_")
    for row in rows["slurm_partition"]:
        add(row["partition"] + ("" if row.get("up", 1) else " (closed)"), row, "cpus_")
    for row in rows["slurm_feature"]:
        add(f"feature {row['feature']}", row, "cpus_")
    if summary["gpus_configured"]:
        table.add_row("GPUs", style="bold")
        add("(cluster)", summary, "gpus_")
    for row in rows["slurm_gpu_type"]:
        if "configured" in row:
            add(row["type"], row, "")
    legend = (
        Text.assemble((mark, colour), " ", bucket.replace("_", " "))
        for bucket, (mark, colour) in _MARKS.items()
    )
    yield from ("", table, Text(" ").join(legend))
