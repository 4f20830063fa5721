"""The twelve gauges of the Kempner Institute's GPU-hours exporter.

Each is named `<period>_<reading>_<grouping>_hours`, as in `day_gpu_tres_part_hours`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ..metrics.declare import Metric, Row, metric
from ..metrics.view import View
from ..model.usage import hours
from ..points import float_field

SECTIONS = ("usage",)

# The exporter's words for each part of a name, with ours.
_PERIOD_HELP = {"day": "on the last whole day", "tot": "on all days so far"}
_READING_HELP = {"gpu": "GPU-hours", "gpu_tres": "GPU-hours weighted by type"}
_READING_FIELDS = {"gpu": "gpu_hours", "gpu_tres": "gpu_weighted_hours"}
_GROUPINGS = {"part": "partition", "group": "account", "user": "user"}


def _gauge(period: str, reading: str, grouping: str) -> Metric:
    """Declare one gauge. The arguments are the parts of its name."""
    field = _READING_FIELDS[reading]
    ledger_grouping = _GROUPINGS[grouping]
    help = f"{_READING_HELP[reading]} of each {ledger_grouping} {_PERIOD_HELP[period]}."

    @metric(
        f"{period}_{reading}_{grouping}_hours",
        f"{help} `index` ranks them by weighted hours.",
        tags=("name_id", "index"),
        sections=SECTIONS,
        fields=(float_field("value", help, "hours"),),
        native=False,
    )
    def gauge(view: View) -> Iterator[Row]:
        by_name = _hours_of_gpu_users(view, period, ledger_grouping)
        ranked = sorted(by_name, key=lambda name: (-by_name[name]["gpu_weighted_hours"], name))
        for rank, name in enumerate(ranked, start=1):
            yield (name, f"A{rank}"), {"value": by_name[name][field]}

    return gauge


def _hours_of_gpu_users(view: View, period: str, grouping: str) -> dict[str, dict[str, float]]:
    """Return the hours of each partition, account or user that had any GPU-hours in the period."""
    usage = view.snapshot.usage
    assert usage
    if period == "day":
        totals = usage.of_day
        gpus_known = usage.gpus_known_on_day
    else:
        totals = usage.totals
        gpus_known = usage.gpus_known
    by_name = {}
    for name, amounts in totals.get(grouping, {}).items():
        hours_by_field = hours(amounts, gpus_known)
        if hours_by_field.get("gpu_hours"):
            by_name[name] = hours_by_field
    return by_name


METRICS = [
    _gauge(period, reading, grouping)
    for period, reading, grouping in product(_PERIOD_HELP, _READING_HELP, _GROUPINGS)
]
