"""`slurm-collectors feed`, which the collectd plugin and the Diamond collector run.

Each line of stdout is a kind and its cells, joined by tabs:

    timeout SECONDS            the collection's deadline; always first
    value NAME... VALUE TIME   NAME is a path, or a plugin, its instance and a type instance;
                               with --layout measurement, a host comes before those three
    health NAME...             a series to set to 0 whenever a later run gives no batch
    failed SECTION CAUSE
    end                        without this, the batch is incomplete and must not be used

Log lines go to stderr. A copied plugin file may be older than the core, so it skips kinds that it
does not know, and the cells of a kind never change.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence

import click
from msgspec.structs import replace

from ..collection import Collection, Collector
from ..config import Config
from ..formats import graphite, putval
from ..points import Point
from .options import Options, reads_slurm
from .program import LevelPrefix, claim_stdout, collect_or_die, log


@click.command("feed", hidden=True)
@click.argument("agent", type=click.Choice(["collectd", "diamond"]))
@click.option("--layout", type=click.Choice(["instance", "measurement"]), default="instance")
@reads_slurm
def command(options: Options, agent: str, layout: str) -> None:
    """Collect once, for the plugin file of AGENT."""
    for handler in log.handlers:
        handler.setFormatter(LevelPrefix())
    config = options.config()
    with claim_stdout() as output:
        print(f"timeout\t{config.timeout}", file=output, flush=True)
        rows = _rows(agent, layout, collect_or_die(Collector(config, options.io())), config)
        output.writelines("\t".join(map(str, row)) + "\n" for row in rows)
    if threading.active_count() > 1:
        # A plugin's thread may hold up the exit, which the agent waits for.
        os._exit(0)


def _rows(
    agent: str, layout: str, collection: Collection, config: Config
) -> Iterator[tuple[object, ...]]:
    def series(points: Sequence[Point]) -> Iterator[tuple[object, ...]]:
        if layout == "measurement":
            return putval.measurement_series(points, collection.snapshot.cluster)
        return putval.series(points) if agent == "collectd" else graphite.series(points, config)

    points = collection.points()
    yield from (("value", *cells) for cells in series(points))
    health = [
        replace(point, fields={"up": 0})
        for point in points
        if point.declaration.name == "slurm_collector" and "up" in point.fields
    ]
    yield from (("health", *cells[:-2]) for cells in series(health))
    for section, cause in collection.failures.items():
        yield "failed", " ".join(section.split()), " ".join(cause.split())
    yield ("end",)
