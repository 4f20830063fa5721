"""Capacity as bars. Each bucket has its own letter, so they need no colour."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rich.console import RenderableType
from rich.text import Text

from ...tables import Cell, Screen, Values
from .drawing import add_row, new_table

BAR_WIDTH = 30
# It leaves room for the column `preemptible` within 80 characters.
NARROW_BAR_WIDTH = 18


class _Mark(NamedTuple):
    letter: str
    colour: str


_MARKS = {
    "allocated": _Mark("#", "blue"),
    "free": _Mark(".", "green"),
    "planned": _Mark("p", "cyan"),
    "stranded": _Mark("s", "yellow"),
    "reserved": _Mark("r", "magenta"),
    "powered_down": _Mark("z", "bright_black"),
    "unavailable": _Mark("x", "red"),
}


def capacity(screen: Screen) -> Iterator[RenderableType]:
    """Yield the table of CPUs and GPUs by bucket, and its legend."""
    cluster = screen.only_values("slurm_cluster")
    if "cpus_configured" not in cluster:
        return
    preempts = "cpus_preemptible" in cluster
    headings = ["CPUs", "", ">in use", ">free", ">total", ">wanted"]
    if preempts:
        headings.insert(headings.index(">free"), ">preemptible")
    table = new_table(*headings)
    add_row(table, "(cluster)", *_cells(cluster, "cpus_", preempts))
    for partition in screen.values("slurm_partition"):
        name = partition["partition"]
        if not partition.get("up", 1):
            name += " (closed)"
        add_row(table, name, *_cells(partition, "cpus_", preempts))
    for feature in screen.values("slurm_feature"):
        add_row(table, f"feature {feature['feature']}", *_cells(feature, "cpus_", preempts))
    if cluster["gpus_configured"]:
        table.add_row("GPUs", style="bold")
        add_row(table, "(cluster)", *_cells(cluster, "gpus_", preempts))
    for gpu_type in screen.values("slurm_gpu_type"):
        if "configured" in gpu_type:
            add_row(table, gpu_type["type"], *_cells(gpu_type, "", preempts))
    yield ""
    yield table
    yield _legend()


def _cells(point: Values, prefix: str, preempts: bool) -> list[Cell | Text]:
    """Return a row's bar and figures. The fields of a GPU type have no `prefix`, but for one."""
    amounts = {bucket: point[prefix + bucket] for bucket in _MARKS}
    width = NARROW_BAR_WIDTH if preempts else BAR_WIDTH
    cells = [bar(amounts, width), point.get(f"{prefix}allocated")]
    if preempts:
        cells.append(point.get(f"{prefix or 'gpus_'}preemptible"))
    for figure in ("free", "configured", "pending_eligible"):
        cells.append(point.get(prefix + figure))
    return cells


def bar(amounts: Mapping[str, int], width: int = BAR_WIDTH) -> Text:
    """Return exactly `width` letters, of which every bucket that is not empty gets at least one."""
    total = sum(amounts.values())
    text = Text()
    if not total:
        return text
    letters = {bucket: 1 for bucket, amount in amounts.items() if amount}

    def shortfall(bucket: str) -> float:
        return amounts[bucket] * width / total - letters[bucket]

    for _ in range(width - len(letters)):
        letters[max(letters, key=shortfall)] += 1
    for bucket, count in letters.items():
        mark = _MARKS[bucket]
        text.append(mark.letter * count, mark.colour)
    return text


def _legend() -> Text:
    entries = []
    for bucket, mark in _MARKS.items():
        entries.append(Text.assemble((mark.letter, mark.colour), " ", bucket.replace("_", " ")))
    return Text(" ").join(entries)
