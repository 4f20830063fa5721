"""Graphite paths: `slurm.alpha.partition.gpu.cpus_free`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from ..config import Config
from ..points import Point
from .escaping import NO_VALUE, escape, percent_encode, shorten

# Each part of a path becomes a file name, of at most 255 bytes.
MAX_PART = 240
MAX_BYTES_PER_CHARACTER = 4
# What would end a line's path, start its tags, or name another folder.
_UNSTORABLE = re.compile(r"[\s;/\x00-\x1f\x7f\ud800-\udfff]")


def series(points: Iterable[Point], config: Config) -> Iterator[tuple[str, float, int]]:
    """Yield the path, value and timestamp of each number.

    A replaced tool's exact path may hold `{host}`, for this host's short name. Its names are not
    escaped, so two series can claim one path: the second then gets a path by the general rules.
    """
    short_hostname = os.uname().nodename.partition(".")[0]
    host = escape(config.node_name or short_hostname)
    claimed: set[tuple[str, int]] = set()
    for point in points:
        exact_path_of = point.declaration.graphite_path
        if config.graphite_tags:
            before_field = f"{point.measurement}."
            after_field = _tags_suffix(point)
        else:
            before_field = "".join([f"{shorten(part, MAX_PART)}." for part in path_parts(point)])
            after_field = ""
        for field, value in point.fields.items():
            if isinstance(value, str):
                continue
            path = before_field + field + after_field
            if exact_path_of:
                exact_path = _storable(exact_path_of(point, field).replace("{host}", host, 1))
                if (exact_path, point.timestamp) not in claimed:
                    claimed.add((exact_path, point.timestamp))
                    path = exact_path
            yield path, value, point.timestamp


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    """Yield the lines of carbon's plaintext protocol."""
    for path, value, timestamp in series(points, config):
        yield f"{path} {value} {timestamp}\n"


def path_parts(point: Point) -> list[str]:
    """Return the escaped parts before the field, such as slurm, alpha, partition and gpu.

    They are the prefix, the cluster, the measurement, and the other tags' values. A replaced
    tool's point has its measurement, and then its tags' values.
    """
    tag_values = list(map(escape, point.tags.values()))
    if not point.declaration.native:
        return [point.measurement, *tag_values]
    measurement = point.declaration.name.removeprefix("slurm_")
    prefix = point.measurement.removesuffix(f"_{measurement}")
    cluster, *other_values = tag_values
    return [prefix, cluster, measurement, *other_values]


def _tags_suffix(point: Point) -> str:
    """Return the tags as Graphite 1.1 takes them: `;cluster=alpha;partition=gpu`."""
    suffix = ""
    for key, value in point.tags.items():
        if value:
            suffix += f";{key}={shorten(escape(value), MAX_PART)}"
    return suffix


def _storable(path: str) -> str:
    """Return a replaced tool's path, changed only where carbon could not store it."""
    parts = []
    for part in _UNSTORABLE.sub(percent_encode, path).split("."):
        if not part:
            parts.append(NO_VALUE)
        elif part.isascii():
            parts.append(shorten(part, MAX_PART))
        else:
            parts.append(shorten(part, MAX_PART // MAX_BYTES_PER_CHARACTER))
    return ".".join(parts)
