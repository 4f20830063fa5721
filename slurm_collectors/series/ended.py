"""Zeros for series that have just ended, so that a graph falls to 0 instead of holding on."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

from ..memory import Memory
from ..metrics.declare import Metric, Row
from ..metrics.view import View
from .fold import fold

ZEROS_FOR = 600


class _Seen(Struct):
    time: Optional[int] = None
    """Of the last collection, or None if that failed: an outage does not use up the zeros."""
    live: list[tuple[str, ...]] = []
    ended: list[tuple[tuple[str, ...], int]] = []
    """Each with the seconds for which it has read 0."""


def with_ended(rows: list[Row], metric: Metric, view: View, memory: Memory) -> list[Row]:
    health = [view.snapshot.health.get(section) for section in metric.sections]
    if not metric.ended or not any(health):
        return rows
    key, now = f"seen {metric.measurement.name}", view.snapshot.time
    seen = memory.get(key, _Seen) or _Seen()
    # After a rejected row, a series that is missing may not have ended.
    if any(reading and (reading.error or reading.rejected) for reading in health):
        memory.put(key, _Seen(None, seen.live, seen.ended))
        return rows
    elapsed = 0 if seen.time is None else max(0, now - seen.time)
    # Users can make names up, so only the series that are sent are kept, and only as many zeros.
    limit = view.config.max_series_per_tag
    live = [tags for tags, _ in fold(rows, metric, limit)[0]]
    present = {*live, *(tags for tags, _ in rows)}
    ages = [*((tags, age + elapsed) for tags, age in seen.ended), *((t, 0) for t in seen.live)]
    ended = [(tags, age) for tags, age in ages if age < ZEROS_FOR and tags not in present]
    if metric.fold:
        ended = ended[-limit - 1 :]
    memory.put(key, _Seen(now, live, ended))
    zeros = metric.ended(view)
    return rows + [(tags, dict(zeros)) for tags, _ in ended]
