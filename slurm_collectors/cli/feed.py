"""`slurm-collectors feed`, which the collectd plugin and the Diamond collector run.

Each line of stdout is a kind and its cells, joined by tabs:

    timeout SECONDS            how long the collection may take; always first
    value NAME... VALUE TIME   NAME is a path, or a plugin, its instance and a type instance;
                               with --layout measurement, a host comes before those three
    health NAME...             a series to set to 0 whenever a later run gives no batch
    failed SECTION CAUSE
    stay                       this process waits to be asked for another batch; just before `end`
    end                        without this, the batch is incomplete and must not be used

Log lines go to stderr. A copied plugin file may be older than the core, so it skips kinds that it
does not know, and the cells of a kind never change.

An agent that wants the process to stay sets SLURM_COLLECTORS_STAY to the inode of the pipe that is
our stdout. After a batch with `stay`, a line on stdin asks for the next batch. The process exits
when stdin closes. It may also exit in the place of an answer, and the agent then starts a new one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import click
from msgspec.structs import replace

from ..collection import Collection, Collector
from ..collection.collector import SizeLimit, longest_collection
from ..config import DEFAULT_PATH, Config, find
from ..formats import graphite, putval
from ..points import Point
from ..sources.io import MANIFEST
from .options import Options, reads_slurm
from .plugin_guard import guard
from .program import LevelPrefix, claim_stdout, collect_or_die, log
from .staying import Stay, is_asked_to_stay

# The plugin files drop a batch of more than this.
MAX_BATCH = 64 << 20
# The health points and the causes of failures are made after the values have been measured.
ROOM_FOR_HEALTH = 1 << 20

Cells = tuple[object, ...]


class _Naming(NamedTuple):
    """How one agent names its series."""

    agent: str
    layout: str
    config: Config

    def series(self, points: Sequence[Point], cluster: str) -> Iterator[Cells]:
        """Return for each number the cells of its name, and then its value and its time."""
        if self.layout == "measurement":
            return putval.measurement_series(points, cluster)
        if self.agent == "collectd":
            return putval.series(points)
        return graphite.series(points, self.config)

    def value_lines(self, points: Sequence[Point], cluster: str) -> Iterator[str]:
        """Yield a line for each number."""
        template = ""
        for cells in self.series(points, cluster):
            # Filling in a template takes half the time of `_line`. All have as many cells.
            if not template:
                template = _line("value", ["%s"] * len(cells))
            yield template % cells

    def size_of(self, points: Sequence[Point], cluster: str) -> int:
        """Return the bytes of these points' lines, or any number past MAX_BATCH."""
        size = 0
        for line in self.value_lines(points, cluster):
            size += len(line.encode(errors="backslashreplace"))
            if size > MAX_BATCH:
                break
        return size


@click.command("feed", hidden=True)
@click.argument("agent", type=click.Choice(["collectd", "diamond"]))
@click.option("--layout", type=click.Choice(["instance", "measurement"]), default="instance")
@reads_slurm
def command(options: Options, agent: str, layout: str) -> None:
    """Collect, and print the values for the collectd plugin or the Diamond collector.

    \b
    Example:
      slurm-collectors feed collectd --demo
    """
    for handler in log.handlers:
        handler.setFormatter(LevelPrefix())
    with claim_stdout() as output:
        stay = Stay(_input_files(options)) if is_asked_to_stay(output) else None
        config = options.config_to_collect()
        if stay:
            stay.note_guard()
        seconds = longest_collection(config, with_plugins=guard.is_started)
        print(f"timeout\t{seconds}", file=output, flush=True)
        naming = _Naming(agent, layout, config)
        limit = SizeLimit(
            name=f"the {MAX_BATCH >> 20} MiB that {agent} is fed at most",
            max_bytes=MAX_BATCH - ROOM_FOR_HEALTH,
            size_of=naming.size_of,
        )
        collector = Collector(config, options.io(), size_limit=limit)
        if stay:
            stay.note_ready()
        while True:
            is_staying = _print_batch(collector, naming, stay, output)
            if not stay or not is_staying or not stay.wait_for_request():
                return
            print(f"timeout\t{seconds}", file=output, flush=True)


def _input_files(options: Options) -> list[str]:
    """Return the files that are read only at the start. The config need not exist yet."""
    files = [find(options.config_path) or DEFAULT_PATH]
    if options.replay:
        files.append(str(options.replay / MANIFEST))
    return files


def _print_batch(collector: Collector, naming: _Naming, stay: Stay | None, output: TextIO) -> bool:
    """Collect, and print all that follows `timeout`. Return whether this process stays."""
    collection = collect_or_die(collector)
    output.writelines(_batch_lines(collection, collector, naming))
    is_staying = stay is not None and stay.may_follow(collection)
    if is_staying:
        guard.flush()
        output.write("stay\n")
    output.write("end\n")
    output.flush()
    if collector.cache.problem:
        # Counters that only this process knows would fall when the next one takes over.
        collector.cache.forget()
    return is_staying


def _batch_lines(collection: Collection, collector: Collector, naming: _Naming) -> Iterator[str]:
    """Yield the lines of the values, the health series and the failures."""
    cluster = collection.snapshot.cluster
    # Diamond drops what comes once its queue is full, so plugins' values come last.
    of_plugins = collector.plugin_measurements
    points = sorted(collection.points(), key=lambda point: point.declaration.name in of_plugins)
    yield from naming.value_lines(points, cluster)
    for *name, _value, _timestamp in naming.series(_up_points(points), cluster):
        yield _line("health", name)
    for section, cause in collection.failures.items():
        yield _line("failed", [_one_cell(section), _one_cell(cause)])


def _up_points(points: Sequence[Point]) -> list[Point]:
    """Return the sections' health points, each with only the field `up`."""
    return [
        replace(point, fields={"up": 0})
        for point in points
        if point.declaration.name == "slurm_collector" and "up" in point.fields
    ]


def _line(kind: str, cells: Sequence[object]) -> str:
    joined = "\t".join(map(str, cells))
    return f"{kind}\t{joined}\n"


def _one_cell(text: str) -> str:
    """Return text without tabs or newlines."""
    return " ".join(text.split())
