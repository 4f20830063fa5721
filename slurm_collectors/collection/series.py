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
from ..points import MAX_INTEGER, Fields, Measurement, Point
from ..state.cache import StateCache, success_key

# How long an ended series reads 0, in seconds.
ZEROS_FOR = 600
HEALTH = ("slurm_collector", "slurm_output")


class DeadlineError(CollectorError):
    """A metric's rows were not all computed in time."""


def points_of(
    metric: Metric, view: View, cache: StateCache, timestamp: int, deadline: float = math.inf
) -> list[Point]:
    """Return a metric's points. Raises DeadlineError at `deadline`, on the monotonic clock."""
    measurement = metric.measurement
    config = view.config
    if not _chosen_fields(measurement, config):
        return []
    sections_up = [view.snapshot.health[name] for name in metric.sections if view.up(name)]
    rows = []
    if sections_up or not metric.sections:
        for row in metric.compute(view):
            if time.monotonic() > deadline:
                raise DeadlineError("its metrics were not computed by the deadline")
            rows.append(row)
    zeros = _zeros_for_ended(rows, metric, view, cache)
    if metric.fold_series_by:
        # Pairs come and go all the time, so their zeros must get through at the limit too.
        rows, folded = _fold(rows, metric, config.max_series_per_tag)
        rows = rows + zeros
    else:
        rows, folded = _fold(rows + zeros, metric, config.max_series_per_tag)
    if folded:
        view.folded[metric.sections[0]] += folded
    points = list(as_points(measurement, rows, config, view.snapshot.cluster, timestamp))
    if sections_up and all(status.is_local for status in sections_up):
        for point in points:
            point.is_local = True
    elif measurement.name in HEALTH:
        for point in points:
            point.is_local = "node" in point.tags
    return points


def as_points(
    measurement: Measurement, rows: Iterable[Row], config: Config, cluster: str, timestamp: int
) -> Iterator[Point]:
    """Yield a point for each row, under the config's prefix and with the fields that it selects."""
    name = measurement.name
    common_tags = {}
    if measurement.native:
        name = config.prefix + name.removeprefix("slurm")
        common_tags["cluster"] = cluster
    chosen = _chosen_fields(measurement, config)
    keeps_all = len(chosen) == len(measurement.fields)
    for values, fields in rows:
        kept = fields if keeps_all else {key: fields[key] for key in fields if key in chosen}
        if kept:
            tags = common_tags.copy()
            tags.update(zip(measurement.tags, values))
            yield Point(name, tags, kept, timestamp, measurement)


def check_patterns(config: Config, measurements: list[Measurement]) -> None:
    """Raise ConfigError for a pattern that matches nothing: it would keep or drop wrong values."""
    where = f"{config.path}: " if config.path else ""
    for key, patterns in (("include", config.include), ("exclude", config.exclude)):
        for pattern in patterns:
            if not any(_matching([pattern], measurement, config) for measurement in measurements):
                advice = _advice_on(pattern, measurements)
                raise ConfigError(f"{where}{key}: {pattern!r} matches nothing; {advice}")


def _advice_on(pattern: str, measurements: list[Measurement]) -> str:
    from ..config.advice import nearest

    names = []
    for measurement in measurements:
        if "." in pattern:
            names += [f"{measurement.name}.{field}" for field in measurement.fields]
        else:
            names.append(measurement.name)
    return nearest(pattern, names, "write measurement or measurement.field")


def _chosen_fields(measurement: Measurement, config: Config) -> set[str]:
    """Return the fields to emit. `include` never hides the health points, though `exclude` may."""
    chosen = set(measurement.fields)
    if config.include and measurement.name not in HEALTH:
        chosen = _matching(config.include, measurement, config)
    return chosen - _matching(config.exclude, measurement, config)


def _matching(patterns: Iterable[str], measurement: Measurement, config: Config) -> set[str]:
    """Return the measurement's fields that match a pattern such as `slurm_user.cpus_*`."""
    names = (measurement.name, measurement.name.replace("slurm", config.prefix, 1))
    matched = set()
    for pattern in patterns:
        name_pattern, _, field_pattern = pattern.partition(".")
        if not any(fnmatchcase(name, name_pattern) for name in names):
            continue
        for field in measurement.fields:
            if fnmatchcase(field, field_pattern or "*"):
                matched.add(field)
    return matched


class _Seen(Struct):
    """A measurement's series when they last changed, each as the values of its tags."""

    time: Optional[int] = None
    """None if the last collection failed, since an outage does not use up the zeros."""
    live: list[tuple[str, ...]] = []
    ended: list[tuple[tuple[str, ...], int]] = []
    """Each with the seconds for which it had read 0 at `time`."""


def _zeros_for_ended(rows: list[Row], metric: Metric, view: View, cache: StateCache) -> list[Row]:
    """Return zeros for series that have just ended, so that a graph falls instead of holding on."""
    health = view.snapshot.health
    statuses = [health[name] for name in metric.sections if name in health]
    if not metric.ended or not statuses:
        return []
    key = f"seen {metric.measurement.name}"
    seen = cache.get_changing(key, _Seen) or _Seen()
    is_local = len(statuses) == len(metric.sections) and all(status.is_local for status in statuses)
    if view.config.node_name and is_local:
        # Agents for different slurmds of one host may share a state file. The key without the
        # name, which is all that release 1.1.0 wrote, serves until this one has been written.
        key += f" {view.config.node_name}"
        seen = cache.get_changing(key, _Seen) or seen
    # On a compute node, this would often be the only write to the state file.
    put = cache.put_changing if is_local else cache.put
    # After a rejected row, a series that is missing may not have ended.
    if any(status.error or status.rejected for status in statuses):
        successes = [cache.get(success_key(name), int) or 0 for name in metric.sections]
        put(key, _paused(seen, min(successes)))
        return []
    seen_now = _seen_next(seen, rows, metric, view)
    if not _still_holds(seen, seen_now):
        seen = seen_now
    put(key, seen)
    zeros = metric.ended(view)
    return [(tags, dict(zeros)) for tags, _ in seen.ended]


def _paused(seen: _Seen, last_success: int) -> _Seen:
    """Return the series as they were at the last success, with their zeros' time stopped."""
    elapsed = 0 if seen.time is None else max(0, last_success - seen.time)
    return _Seen(None, seen.live, [(tags, age + elapsed) for tags, age in seen.ended])


def _still_holds(before: _Seen, now: _Seen) -> bool:
    """Return whether only time has passed, so that the state file needs no write."""
    if before.time is None or now.time is None or now.time < before.time:
        return False
    ended_before = [tags for tags, _age in before.ended]
    ended_now = [tags for tags, _age in now.ended]
    return before.live == now.live and ended_before == ended_now


def _seen_next(before: _Seen, rows: list[Row], metric: Metric, view: View) -> _Seen:
    """Return the series that are live in these rows, and those that still get zeros."""
    now = view.snapshot.time
    elapsed = 0 if before.time is None else max(0, now - before.time)
    # Users can make names up, so only the series that are sent are kept, and only as many zeros.
    limit = view.config.max_series_per_tag
    sent, _ = _fold(rows, metric, limit)
    live = [tags for tags, _ in sent]
    present = {tags for tags, _ in rows}.union(live)
    ended = []
    for tags, age in before.ended:
        if tags not in present and age + elapsed < ZEROS_FOR:
            ended.append((tags, age + elapsed))
    ended += [(tags, 0) for tags in before.live if tags not in present]
    if metric.fold or metric.fold_series_by:
        # The one more is `_other`.
        ended = ended[-(limit + 1) :]
    return _Seen(now, live, ended)


def _fold(rows: list[Row], metric: Metric, limit: int) -> tuple[list[Row], int]:
    """Return the rows that `max_series_per_tag` lets through, and how many were folded."""
    if len(rows) <= limit:
        return rows, 0
    if metric.fold_series_by:
        return _fold_series(rows, metric.measurement, metric.fold_series_by, limit)
    if metric.fold:
        tag, size_field = metric.fold
        return _fold_tag(rows, metric.measurement, tag, size_field, limit)
    return rows, 0


def _fold_series(
    rows: list[Row], measurement: Measurement, size_fields: tuple[str, ...], limit: int
) -> tuple[list[Row], int]:
    """Keep the `limit` largest rows, and sum the rest in one that has `_other` for every tag."""
    other = (OTHER_NAME,) * len(measurement.tags)

    def size_of(row: Row) -> list[float]:
        _tags, fields = row
        return [cast(float, fields.get(name, 0)) for name in size_fields]

    # A row that has the reserved name already can only be part of the sum.
    candidates = [(tags, fields) for tags, fields in rows if tags != other]
    largest = sorted(candidates, key=size_of, reverse=True)[:limit]
    kept_tags = {tags for tags, _fields in largest}
    kept = [(tags, fields) for tags, fields in rows if tags in kept_tags]
    folded = [fields for tags, fields in rows if tags not in kept_tags]
    kept.append((other, _sums(folded, measurement)))
    return kept, len(folded)


def _fold_tag(
    rows: list[Row], measurement: Measurement, tag: str, size_field: str, limit: int
) -> tuple[list[Row], int]:
    """Keep the rows of the tag's `limit` largest values, and sum the rest as `_other`."""
    position = measurement.tags.index(tag)
    ranked = _ranked_values(rows, position, size_field)
    if len(ranked) <= limit:
        return rows, 0
    # A row without the tag is nobody's, and stays.
    kept_values = {"", *ranked[:limit]}
    if not any(field.summable for field in measurement.fields.values()):
        # No sum will take that name, so a source's own `_other`, such as sdiag's, can stay.
        kept_values.add(OTHER_NAME)
    kept = []
    folded = []
    for tags, fields in rows:
        if tags[position] in kept_values:
            kept.append((tags, fields))
        else:
            folded.append(fields)
    sums = _sums(folded, measurement)
    if sums:
        other = tuple(OTHER_NAME if name == tag else "" for name in measurement.tags)
        kept.append((other, sums))
    return kept, len(folded)


def _ranked_values(rows: list[Row], position: int, size_field: str) -> list[str]:
    """Return one tag's values, the largest first. Pending jobs break a tie, and then the name."""
    size: dict[str, float] = defaultdict(int)
    pending: dict[str, float] = defaultdict(int)
    for tags, fields in rows:
        value = tags[position]
        size[value] += cast(float, fields.get(size_field, 0))
        pending[value] += cast(float, fields.get("jobs_pending", 0))
    # A row that has the reserved name already can only be part of the sum.
    values = size.keys() - {"", OTHER_NAME}
    return sorted(values, key=lambda value: (-size[value], -pending[value], value))


def _sums(rows: list[Fields], measurement: Measurement) -> Fields:
    """Return the sum of each field that may be summed."""
    declared = measurement.fields
    sums: dict[str, float] = defaultdict(int)
    for fields in rows:
        for name, value in fields.items():
            if declared[name].summable:
                sums[name] += cast(float, value)
    capped: Fields = {}
    for name, total in sums.items():
        capped[name] = min(total, MAX_INTEGER) if isinstance(total, int) else total
    return capped
