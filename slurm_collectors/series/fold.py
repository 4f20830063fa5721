"""Bounds the number of users, accounts or QOS in a measurement."""

from __future__ import annotations

from collections import defaultdict
from typing import cast

from ..metrics.declare import Metric, Row
from ..metrics.workload import MAX_SUM
from ..model.jobs import OTHER_NAME

OTHER = OTHER_NAME


def fold(rows: list[Row], metric: Metric, limit: int) -> tuple[list[Row], int]:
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
    sizes.pop(OTHER, None)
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
    sums.update({name: MAX_SUM for name, n in sums.items() if isinstance(n, int) and n > MAX_SUM})
    other = tuple(OTHER if each == tag else "" for each in metric.measurement.tags)
    return ([*kept, (other, {**sums})] if sums else kept), len(rows) - len(kept)
