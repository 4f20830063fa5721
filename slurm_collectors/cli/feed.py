"""`slurm-collectors feed`, which the collectd plugin and the Diamond collector run.

Each line of stdout is a kind and its cells, joined by tabs:

    timeout SECONDS            how long the collection may take; always first
    value NAME... VALUE TIME   NAME is a path, or a plugin, its instance and a type instance;
                               with --layout measurement, a host comes before those three
    health NAME...             a series to set to 0 whenever a later run gives no batch
    failed SECTION CAUSE
    end                        without this, the batch is incomplete and must not be used

Log lines go to stderr. A copied plugin file may be older than the core, so it skips kinds that it
does not know, and the cells of a kind never change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import click
from msgspec.structs import replace

from ..collection import Collection, Collector
from ..collection.collector import SizeLimit, longest_collection
from ..config import Config
from ..formats import graphite, putval
from ..points import Point
from .options import Options, reads_slurm
from .plugin_guard import guard
from .program import LevelPrefix, claim_stdout, collect_or_die, log

# The plugin files drop a batch of more than this.
MAX_BATCH = 64 << 20
# The health points and the causes of failures are made after the values have been measured.
ROOM_FOR_HEALTH = 1 << 20

Row = tuple[object, ...]


@click.command("feed", hidden=True)
@click.argument("agent", type=click.Choice(["collectd", "diamond"]))
@click.option("--layout", type=click.Choice(["instance", "measurement"]), default="instance")
@reads_slurm
def command(options: Options, agent: str, layout: str) -> None:
    """Collect once, for the plugin file of AGENT."""
    for handler in log.handlers:
        handler.setFormatter(LevelPrefix())
    with claim_stdout() as output:
        config = options.config_to_collect()
        seconds = longest_collection(config, with_plugins=guard.is_started)
        print(f"timeout\t{seconds}", file=output, flush=True)
        limit = SizeLimit(
            name=f"the {MAX_BATCH >> 20} MiB that {agent} is fed at most",
            max_bytes=MAX_BATCH - ROOM_FOR_HEALTH,
            size_of=partial(_size_of, agent, layout, config),
        )
        collector = Collector(config, options.io(), size_limit=limit)
        rows = _rows(agent, layout, collect_or_die(collector), collector)
        output.writelines(map(_line, rows))


def _line(row: Row) -> str:
    return "\t".join(map(str, row)) + "\n"


def _series(
    agent: str, layout: str, config: Config, cluster: str, points: Sequence[Point]
) -> Iterator[Row]:
    """Return the name's cells, the value and the time of each number."""
    if layout == "measurement":
        return putval.measurement_series(points, cluster)
    if agent == "collectd":
        return putval.series(points)
    return graphite.series(points, config)


def _size_of(agent: str, layout: str, config: Config, points: Sequence[Point], cluster: str) -> int:
    """Return the bytes of these points' lines, or any number past MAX_BATCH."""
    size = 0
    for cells in _series(agent, layout, config, cluster, points):
        size += len(_line(("value", *cells)).encode(errors="backslashreplace"))
        if size > MAX_BATCH:
            break
    return size


def _rows(agent: str, layout: str, collection: Collection, collector: Collector) -> Iterator[Row]:
    series = partial(_series, agent, layout, collector.config, collection.snapshot.cluster)
    # Diamond drops what comes once its queue is full, so plugins' values come last.
    of_plugins = collector.plugin_measurements
    points = sorted(collection.points(), key=lambda point: point.declaration.name in of_plugins)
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
