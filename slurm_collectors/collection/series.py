"""From a metric's rows to points: zeros for ended series, folding, selection and naming."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Optional, cast

from msgspec import Struct

from ..config import Config
from ..errors import CollectorError, ConfigError
from ..metrics.declare import Metric, Row
from ..metrics.view import View
from ..model.jobs import OTHER_NAME
from ..points import MAX_INTEGER, Measurement, Point
from ..state.cache import StateCache

ZEROS_FOR = 600
HEALTH = ("slurm_collector", "slurm_output")


class DeadlineError(CollectorError):
    """A metric's rows were not all computed in time."""


def points_of(
    metric: Metric, view: View, cache: StateCache, timestamp: int, deadline: float = math.inf
) -> list[Point]:
    """`deadline` is on the monotonic clock."""
    measurement, config = metric.measurement, view.config
    if not _chosen_fields(measurement, config):
        return []
    is_up = not metric.sections or any(map(view.up, metric.sections))
    rows = []
    for row in metric.compute(view) if is_up else ():
        if time.monotonic() > deadline:
            raise DeadlineError("its metrics were not computed by the deadline")
        rows.append(row)
    if metric.ended:
        rows = _with_ended(rows, metric, view, cache)
    if metric.fold:
        rows, folded = _fold(rows, metric, config.max_series_per_tag)
        view.folded[metric.sections[0]] += folded
    points = list(as_points(measurement, rows, config, view.snapshot.cluster, timestamp))
    scopes = {view.snapshot.health[each].is_local for each in metric.sections if view.up(each)}
    for point in points if scopes == {True} or measurement.name in HEALTH else ():
        point.is_local = bool(scopes) or "node" in point.tags
    return points


def as_points(
    measurement: Measurement, rows: Iterable[Row], config: Config, cluster: str, timestamp: int
) -> Iterator[Point]:
    name, first, chosen = measurement.name, {}, _chosen_fields(measurement, config)
    if measurement.native:
        name, first = config.prefix + name.removeprefix("slurm"), {"cluster": cluster}
    is_all = len(chosen) == len(measurement.fields)
    for values, fields in rows:
        kept = fields if is_all else {key: fields[key] for key in fields if key in chosen}
        if kept:
            tags = first.copy()
            tags.update(zip(measurement.tags, values))
            yield Point(name, tags, kept, timestamp, measurement)


def check_patterns(config: Config, measurements: list[Measurement]) -> None:
    """A pattern that matches nothing is a slip, which would silently keep or drop values."""
    for key, patterns in (("include", config.include), ("exclude", config.exclude)):
        for pattern in patterns:
            if not any(_matching([pattern], each, config) for each in measurements):
                from ..config.advice import nearest

                names = [each.name for each in measurements]
                if "." in pattern:
                    names = [f"{m.name}.{field}" for m in measurements for field in m.fields]
                advice = nearest(pattern, names, "write measurement or measurement.field")
                where = f"{config.path}: " if config.path else ""
                raise ConfigError(f"{where}{key}: {pattern!r} matches nothing; {advice}")


def _chosen_fields(measurement: Measurement, config: Config) -> set[str]:
    """`include` never hides the health points, though `exclude` may name them."""
    chosen = set(measurement.fields)
    if config.include and measurement.name not in HEALTH:
        chosen = _matching(config.include, measurement, config)
    return chosen - _matching(config.exclude, measurement, config)


def _matching(patterns: Iterable[str], measurement: Measurement, config: Config) -> set[str]:
    names = (measurement.name, measurement.name.replace("slurm", config.prefix, 1))
    matched: set[str] = set()
    for name_pattern, _, field_pattern in (pattern.partition(".") for pattern in patterns):
        if any(fnmatchcase(name, name_pattern) for name in names):
            matched.update(f for f in measurement.fields if fnmatchcase(f, field_pattern or "*"))
    return matched


class _Seen(Struct):
    time: Optional[int] = None
    """Of the last collection, or None if that failed: an outage does not use up the zeros."""
    live: list[tuple[str, ...]] = []
    ended: list[tuple[tuple[str, ...], int]] = []
    """Each with the seconds for which it has read 0."""


def _with_ended(rows: list[Row], metric: Metric, view: View, cache: StateCache) -> list[Row]:
    """Zeros for series that have just ended, so that a graph falls to 0 instead of holding on."""
    health = [view.snapshot.health.get(section) for section in metric.sections]
    if not metric.ended or not any(health):
        return rows
    now = view.snapshot.time
    key = f"seen {metric.measurement.name}"
    seen = cache.get(key, _Seen) or _Seen()
    if view.config.node_name and all(status and status.is_local for status in health):
        # Agents for different slurmds of one host may share a state file. The key without the
        # name, which is all that release 1.1.0 wrote, serves until this one has been written.
        key += f" {view.config.node_name}"
        seen = cache.get(key, _Seen) or seen
    # After a rejected row, a series that is missing may not have ended.
    if any(status and (status.error or status.rejected) for status in health):
        cache.put(key, _Seen(None, seen.live, seen.ended))
        return rows
    elapsed = 0 if seen.time is None else max(0, now - seen.time)
    # Users can make names up, so only the series that are sent are kept, and only as many zeros.
    limit = view.config.max_series_per_tag
    live = [tags for tags, _ in _fold(rows, metric, limit)[0]]
    present = {*live, *(tags for tags, _ in rows)}
    ages = [*((tags, age + elapsed) for tags, age in seen.ended), *((t, 0) for t in seen.live)]
    ended = [(tags, age) for tags, age in ages if age < ZEROS_FOR and tags not in present]
    if metric.fold:
        ended = ended[-limit - 1 :]
    cache.put(key, _Seen(now, live, ended))
    zeros = metric.ended(view)
    return rows + [(tags, dict(zeros)) for tags, _ in ended]


def _fold(rows: list[Row], metric: Metric, limit: int) -> tuple[list[Row], int]:
    """Keeps the rows of the `limit` largest values and sums the rest. Also returns their number."""
    if not metric.fold or len(rows) <= limit:
        return rows, 0
    tag, size_field = metric.fold
    declared, place = metric.measurement.fields, metric.measurement.tags.index(tag)
    sizes: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    for tags, fields in rows:
        size = sizes[tags[place]]
        size[0] += cast(float, fields.get(size_field, 0))
        size[1] += cast(float, fields.get("jobs_pending", 0))
    # A row without the tag is nobody's, and stays.
    sizes.pop("", None)
    # A row that has the reserved name already can only be part of the sum.
    sizes.pop(OTHER_NAME, None)
    if len(sizes) <= limit:
        return rows, 0
    ranked = sorted(sorted(sizes), key=sizes.__getitem__, reverse=True)
    largest = {"", *ranked[:limit]}
    kept: list[Row] = []
    sums: dict[str, float] = defaultdict(int)
    for tags, fields in rows:
        if tags[place] in largest:
            kept.append((tags, fields))
            continue
        for name, value in fields.items():
            if declared[name].summable:
                sums[name] += cast(float, value)
    sums.update({name: min(n, MAX_INTEGER) for name, n in sums.items() if isinstance(n, int)})
    other = tuple(OTHER_NAME if each == tag else "" for each in metric.measurement.tags)
    return ([*kept, (other, {**sums})] if sums else kept), len(rows) - len(kept)
