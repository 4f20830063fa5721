"""A node's jobs, with what each uses of what it holds."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ..model.local_jobs import UNKNOWN_OWNER, Figures, LocalJobs
from .tables import add_row, new_table, plain

GIB = 1 << 30


def node_tables(found: LocalJobs) -> Iterator[RenderableType]:
    for node in found.nodes:
        gpus = (">GPUs", ">idle") if found.has_gpus else ()
        table = new_table("job", "user", "account", ">CPUs", ">GiB", *gpus)
        table.title, table.title_justify = Text(f"Node {plain(node.name)}: used of held"), "left"
        table.title.stylize("bold")
        for job in sorted(node.jobs, key=lambda job: (len(job.id), job.id)):
            names = (None if name == UNKNOWN_OWNER else name for name in (job.user, job.account))
            add_row(table, job.id, *names, *_cells(job.figures, found.has_gpus))
        add_row(table, "(node)", "", "", *_cells(node.figures, found.has_gpus))
        yield from ("", table)


def _cells(figures: Figures, has_gpus: bool) -> Iterator[str | int | None]:
    def of(used: str, held: str, unit: int = 1, form: str = ".0f") -> str:
        pairs = ((used, ".2f"), (held, form))
        return " of ".join(f"{figures[n] / unit:{f}}" if n in figures else "-" for n, f in pairs)

    yield of("cpus_used", "cpus_allocated")
    yield of("memory_used_bytes", "memory_allocated_bytes", GIB, ".2f")
    if has_gpus:
        yield of("gpus_used", "gpus_allocated")
        yield int(figures["gpus_idle"]) if "gpus_idle" in figures else None
