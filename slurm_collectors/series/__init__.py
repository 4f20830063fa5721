"""From a metric's rows to points: zeros for ended series, folding, selection and naming."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from ..memory import Memory
from ..metrics.declare import Metric
from ..metrics.view import View
from ..points import Point
from .ended import with_ended
from .fold import fold
from .selection import Selection


class DeadlineError(Exception):
    """A metric's rows were not all computed in time."""


def points_of(
    metric: Metric,
    view: View,
    selection: Selection,
    memory: Memory,
    timestamp: int,
    deadline: float = math.inf,
) -> Iterator[Point]:
    """`deadline` is on the monotonic clock."""
    measurement, config = metric.measurement, view.config
    chosen = selection.fields_of(measurement)
    if not chosen:
        return
    is_up = not metric.sections or any(map(view.up, metric.sections))
    rows = []
    for row in metric.compute(view) if is_up else ():
        if time.monotonic() > deadline:
            raise DeadlineError
        rows.append(row)
    if metric.ended:
        rows = with_ended(rows, metric, view, memory)
    if metric.fold:
        rows, folded = fold(rows, metric, config.max_series_per_tag)
        view.folded[metric.sections[0]] += folded
    name, cluster = measurement.name, {}
    if measurement.native:
        name = config.prefix + name.removeprefix("slurm")
        cluster = {"cluster": view.snapshot.cluster}
    is_all = len(chosen) == len(measurement.fields)
    for values, fields in rows:
        kept = fields if is_all else {key: fields[key] for key in fields if key in chosen}
        if kept:
            tags = {**cluster, **dict(zip(measurement.tags, values))}
            yield Point(name, tags, kept, timestamp, measurement)
