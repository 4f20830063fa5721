"""`slurm-collectors feed`, which the collectd plugin and the Diamond collector run.

Each line of stdout is a kind and its cells, joined by tabs:

    timeout SECONDS            the collection's deadline; always first
    value NAME... VALUE TIME   NAME is a path, or a plugin, its instance and a type instance
    health NAME...             a series to set to 0 whenever a later run gives no batch
    failed SECTION CAUSE
    end                        without this, the batch is incomplete and must not be used

Log lines go to stderr. A copied plugin file may be older than the core, so it skips kinds that it
does not know, and the cells of a kind never change.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator

import click
from msgspec.structs import replace

from ..collection import Collection
from ..config import Config
from ..formats import graphite, putval
from ..points import Point
from .hosted import LevelPrefix, collect_or_die
from .options import Options, reads_slurm
from .program import log


@click.command("feed", hidden=True)
@click.argument("host", type=click.Choice(["collectd", "diamond"]))
@reads_slurm
def command(options: Options, host: str) -> None:
    """Collect once, for the plugin file of HOST."""
    for handler in log.handlers:
        handler.setFormatter(LevelPrefix())
    collector = options.collector()
    print(f"timeout\t{collector.config.timeout}", flush=True)
    rows = _rows(host, collect_or_die(collector), collector.config)
    sys.stdout.writelines("\t".join(map(str, row)) + "\n" for row in rows)


def _rows(host: str, collection: Collection, config: Config) -> Iterator[tuple[object, ...]]:
    def series(points: Iterable[Point]) -> Iterator[tuple[object, ...]]:
        return putval.series(points) if host == "collectd" else graphite.series(points, config)

    points = collection.points()
    yield from (("value", *cells) for cells in series(points))
    health = (
        replace(point, fields={"up": 0})
        for point in points
        if point.declaration.name == "slurm_collector" and "up" in point.fields
    )
    yield from (("health", *cells[:-2]) for cells in series(health))
    for section, cause in collection.failures.items():
        yield "failed", section, " ".join(cause.split())
    yield ("end",)
