"""collectd's identifiers, and the PUTVAL lines of its exec plugin."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from ..config import Config
from ..points import Point
from .escaping import escape, shorten
from .graphite import path_parts

# collectd cuts each part of an identifier here, silently.
MAX_PART = 127
# write_graphite leaves it alone, graphite-web can query it, and no escaped name contains it.
JOINER = "~"
# The host of every identifier under `Layout "instance"`.
HOST = "slurm"
_HEALTH_MEASUREMENT = "slurm_collector"


def series(points: Iterable[Point]) -> Iterator[tuple[str, str, str, float, int]]:
    """Yield the plugin, plugin instance, type instance, value and timestamp of each number.

    The type is always `gauge`: write_graphite would turn a `derive` into a rate, and then the
    same name would mean one thing through collectd and another through every other agent.
    """
    for point in points:
        plugin, *instance_parts = path_parts(point)
        instance = shorten(JOINER.join(instance_parts), MAX_PART)
        for field, value in point.fields.items():
            if not isinstance(value, str):
                yield plugin, instance, field, value, point.timestamp


def measurement_series(
    points: Sequence[Point], cluster: str
) -> Iterator[tuple[str, str, str, str, float, int]]:
    """Yield the host, plugin, plugin instance, type instance, value and timestamp of each number.

    This is `Layout "measurement"`. The host is the cluster's name, or empty for what this machine
    reports of itself. `cluster` is for a replaced tool's points, which have no such tag.
    """
    # A host with several slurmds keeps their names, so that their series stay apart.
    has_several_nodes = len(_local_nodes(points)) > 1
    for point in points:
        tags = dict(point.tags)
        point_cluster = tags.pop("cluster") if point.declaration.native else cluster
        if point.is_local:
            host = ""
            if not has_several_nodes or point.declaration.name == _HEALTH_MEASUREMENT:
                tags.pop("node", None)
        else:
            host = shorten(escape(point_cluster), MAX_PART)
        instance = shorten(JOINER.join(map(escape, tags.values())), MAX_PART)
        for field, value in point.fields.items():
            if not isinstance(value, str):
                yield host, point.measurement, instance, field, value, point.timestamp


def _local_nodes(points: Sequence[Point]) -> set[str]:
    """Return the names of the Slurm nodes that run on this machine and have points."""
    names = set()
    for point in points:
        is_health = point.declaration.name == _HEALTH_MEASUREMENT
        if point.is_local and not is_health and "node" in point.tags:
            names.add(point.tags["node"])
    return names


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    """Yield lines such as `PUTVAL "slurm/slurm-alpha~cluster/gauge-cpus_free" interval=60 T:8`."""
    try:
        interval = float(os.environ["COLLECTD_INTERVAL"])
    except (KeyError, ValueError):
        interval = config.interval
    for plugin, instance, field, value, timestamp in series(points):
        name = f"{plugin}-{instance}" if instance else plugin
        yield f'PUTVAL "{HOST}/{name}/gauge-{field}" interval={interval:g} {timestamp}:{value}\n'
