"""A compute node's jobs, with what each uses of what it holds."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ...model.local_jobs import UNKNOWN_OWNER, Figures
from ...tables import GIB, Cell, Screen
from .drawing import add_row, new_table, printable


def jobs_by_node(screen: Screen) -> Iterator[RenderableType]:
    """Yield a table for each slurmd of this host."""
    local_jobs = screen.snapshot.local_jobs
    if not local_jobs:
        return
    has_gpus = local_jobs.has_gpus
    headings = ["job", "user", "account", ">CPUs", ">GiB"]
    if has_gpus:
        headings += [">GPUs", ">idle"]
    for node in local_jobs.nodes:
        table = new_table(*headings)
        table.title = Text(f"Node {printable(node.name)}: used of held")
        table.title.stylize("bold")
        table.title_justify = "left"
        # An id is text, so the shorter one is the lower number.
        for job in sorted(node.jobs, key=lambda job: (len(job.id), job.id)):
            owners = (_if_known(job.user), _if_known(job.account))
            add_row(table, job.id, *owners, *_cells(job.figures, has_gpus))
        add_row(table, "(node)", "", "", *_cells(node.figures, has_gpus))
        yield ""
        yield table


def _if_known(name: str) -> Cell:
    return None if name == UNKNOWN_OWNER else name


def _cells(figures: Figures, has_gpus: bool) -> Iterator[Cell]:
    def figure(name: str, form: str, unit: int = 1) -> str:
        return format(figures[name] / unit, form) if name in figures else "-"

    yield f"{figure('cpus_used', '.2f')} of {figure('cpus_allocated', '.0f')}"
    memory_used = figure("memory_used_bytes", ".2f", GIB)
    yield f"{memory_used} of {figure('memory_allocated_bytes', '.2f', GIB)}"
    if has_gpus:
        yield f"{figure('gpus_used', '.2f')} of {figure('gpus_allocated', '.0f')}"
        yield int(figures["gpus_idle"]) if "gpus_idle" in figures else None
