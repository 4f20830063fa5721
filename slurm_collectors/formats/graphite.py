"""Graphite paths: `slurm.alpha.partition.gpu.cpus_free`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..config import Config
from ..points import Point
from .names import escape, shorten

# Each part of a path becomes a file name, of at most 255 bytes.
MAX_PART = 240


def series(points: Iterable[Point], config: Config) -> Iterator[tuple[str, float, int]]:
    """The path, value and timestamp of each number."""
    for point in points:
        exact = point.declaration.graphite_path
        before, after = ("", "") if exact else _around_field(point, config.graphite_tags)
        for field, value in point.fields.items():
            if not isinstance(value, str):
                path = exact(point, field) if exact else before + field + after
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
