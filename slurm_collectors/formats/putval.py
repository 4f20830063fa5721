"""collectd's identifiers, and the PUTVAL lines of its exec plugin."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from ..config import Config
from ..points import Point
from .graphite import parts
from .names import shorten

# collectd cuts each part of an identifier here, silently.
MAX_PART = 127
# write_graphite leaves it alone, graphite-web can query it, and no escaped name contains it.
JOINER = "~"
HOST = "slurm"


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


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    try:
        interval = float(os.environ["COLLECTD_INTERVAL"])
    except (KeyError, ValueError):
        interval = config.interval
    for plugin, instance, field, value, when in series(points):
        name = f"{plugin}-{instance}" if instance else plugin
        yield f'PUTVAL "{HOST}/{name}/gauge-{field}" interval={interval:g} {when}:{value}\n'
