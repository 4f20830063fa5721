"""Graphite paths: `slurm.alpha.partition.gpu.cpus_free`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from ..config import Config
from ..points import Point
from .names import NO_VALUE, escape, percent, shorten

# Each part of a path becomes a file name, of at most 255 bytes.
MAX_PART = 240
# What would end a line's path, start its tags, or name another folder.
_UNSTORABLE = re.compile(r"[\s;/\x00-\x1f\x7f\ud800-\udfff]")


def series(points: Iterable[Point], config: Config) -> Iterator[tuple[str, float, int]]:
    """The path, value and timestamp of each number.

    A replaced tool's exact path may hold `{host}`, for this host's short name. Its names are not
    escaped, so two series can claim one path: the second then gets a path by the general rules.
    """
    host = escape(config.node_name or os.uname().nodename.partition(".")[0])
    claimed: set[tuple[str, int]] = set()
    for point in points:
        exact = point.declaration.graphite_path
        before, after = _around_field(point, config.graphite_tags)
        for field, value in point.fields.items():
            if isinstance(value, str):
                continue
            path = before + field + after
            if exact:
                wanted = _storable(exact(point, field).replace("{host}", host, 1))
                if (wanted, point.timestamp) not in claimed:
                    claimed.add((wanted, point.timestamp))
                    path = wanted
            yield path, value, point.timestamp


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    return (f"{path} {value} {when}\n" for path, value, when in series(points, config))


def parts(point: Point) -> list[str]:
    """The escaped parts before the field: prefix, cluster, measurement, then the tags' values."""
    values = list(map(escape, point.tags.values()))
    if not point.declaration.native:
        return [point.measurement, *values]
    short = point.declaration.name.removeprefix("slurm_")
    return [point.measurement.removesuffix(f"_{short}"), values[0], short, *values[1:]]


def _around_field(point: Point, tagged: bool) -> tuple[str, str]:
    if tagged:
        pairs = ((key, shorten(escape(v), MAX_PART)) for key, v in point.tags.items() if v)
        return f"{point.measurement}.", "".join(f";{key}={value}" for key, value in pairs)
    return "".join(f"{shorten(part, MAX_PART)}." for part in parts(point)), ""


def _storable(path: str) -> str:
    names = _UNSTORABLE.sub(percent, path).split(".")
    # A character takes up to four bytes.
    return ".".join(
        shorten(name, MAX_PART if name.isascii() else MAX_PART // 4) or NO_VALUE for name in names
    )
