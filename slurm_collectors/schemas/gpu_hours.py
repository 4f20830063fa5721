"""The twelve gauges of the Kempner Institute's GPU-hours exporter."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ..metrics.declare import Metric, Row, metric
from ..metrics.view import View
from ..model.usage import hours
from ..points import float_field

_SPANS = {"day": "on the last whole day", "tot": "on all days so far"}
_READINGS = {
    "gpu": ("gpu_hours", "GPU-hours"),
    "gpu_tres": ("gpu_weighted_hours", "GPU-hours weighted by type"),
}
_KEYS = {"part": "partition", "group": "account", "user": "user"}


def _gauge(span: str, reading: str, grouping: str) -> Metric:
    (field, meaning), key = _READINGS[reading], _KEYS[grouping]
    help = f"{meaning} of each {key} {_SPANS[span]}."

    @metric(
        f"{span}_{reading}_{grouping}_hours",
        f"{help} `index` ranks them by weighted hours.",
        tags=("name_id", "index"),
        sections=("usage",),
        fields=(float_field("value", help, "hours"),),
        native=False,
    )
    def rows(view: View) -> Iterator[Row]:
        usage = view.snapshot.usage
        assert usage
        totals = usage.of_day if span == "day" else usage.totals
        known = usage.gpus_known_on_day if span == "day" else usage.gpus_known
        shown = ((name, hours(amounts, known)) for name, amounts in totals.get(key, {}).items())
        held = [(name, values) for name, values in shown if values.get("gpu_hours")]
        held.sort(key=lambda row: (-row[1]["gpu_weighted_hours"], row[0]))
        for rank, (name, values) in enumerate(held, 1):
            yield (name, f"A{rank}"), {"value": values[field]}

    return rows


SECTIONS = ("usage",)
METRICS = [_gauge(*words) for words in product(_SPANS, _READINGS, _KEYS)]
