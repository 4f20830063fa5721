"""collectd's identifiers, and the PUTVAL lines of its exec plugin."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from ..config import Config
from ..points import Point
from .graphite import parts
from .names import escape, shorten

# collectd cuts each part of an identifier here, silently.
MAX_PART = 127
# write_graphite leaves it alone, graphite-web can query it, and no escaped name contains it.
JOINER = "~"
HOST = "slurm"
_HEALTH = "slurm_collector"


def series(points: Iterable[Point]) -> Iterator[tuple[str, str, str, float, int]]:
    """The plugin, plugin instance, type instance, value and timestamp of each number.

    The type is always `gauge`: write_graphite would turn a `derive` into a rate, and then the
    same name would mean one thing through collectd and another through every other agent.
    """
    for point in points:
        plugin, *rest = parts(point)
        instance = shorten(JOINER.join(rest), MAX_PART)
        for field, value in point.fields.items():
            if not isinstance(value, str):
                yield plugin, instance, field, value, point.timestamp


def measurement_series(
    points: Sequence[Point], cluster: str
) -> Iterator[tuple[str, str, str, str, float, int]]:
    """The same for `Layout "measurement"`, each after its host, which is empty for this one."""
    # A host with several slurmds keeps their names, so that their series stay apart.
    nodes = {p.tags.get("node") for p in points if p.is_local and p.declaration.name != _HEALTH}
    for point in points:
        tags = dict(point.tags)
        host = shorten(
            escape(tags.pop("cluster") if point.declaration.native else cluster), MAX_PART
        )
        if point.is_local and (len(nodes - {None}) < 2 or point.declaration.name == _HEALTH):
            tags.pop("node", None)
        instance = shorten(JOINER.join(map(escape, tags.values())), MAX_PART)
        for field, value in point.fields.items():
            if not isinstance(value, str):
                name = "" if point.is_local else host, point.measurement, instance, field
                yield *name, value, point.timestamp


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    try:
        interval = float(os.environ["COLLECTD_INTERVAL"])
    except (KeyError, ValueError):
        interval = config.interval
    for plugin, instance, field, value, when in series(points):
        name = f"{plugin}-{instance}" if instance else plugin
        yield f'PUTVAL "{HOST}/{name}/gauge-{field}" interval={interval:g} {when}:{value}\n'
