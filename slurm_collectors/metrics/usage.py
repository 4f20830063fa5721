"""Totals from the usage ledger."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.usage import COUNTS, HOURS, OUTCOMES, hours, tres_hours
from ..points import Field, Fields, float_field, int_field
from .declare import Metric, Row, metric
from .view import View

_HOURS = {
    "cpu_hours": "CPU-hours held",
    "gpu_hours": "GPU-hours held",
    "gpu_weighted_hours": "GPU-hours times `usage.gpu_weights`",
}
_TRES_HOURS = {
    "billing_hours": "Hours of the TRES `billing`",
    "memory_gib_hours": "GiB-hours of memory held",
    "shard_hours": "Hours of GPU shards held, once any job has held one",
}
_IDLE = dict.fromkeys(HOURS.values(), 0.0)
# No counter is summable: a sum over the smallest users would fall whenever one outgrew it.
_FIELDS = (
    *(
        float_field(f"{name}_total", f"{text}, over all time.", "hours")
        for name, text in _HOURS.items()
    ),
    *(
        Field(f"{name}_yesterday", float, "hours", f"{text}, yesterday.", summable=True)
        for name, text in _HOURS.items()
    ),
    int_field("jobs_started_total", "Jobs started. A requeued job counts at each start."),
    int_field("wait_seconds_total", "The summed waits of started jobs, from eligible to start."),
    *(
        int_field(f"jobs_{name}_total", f"Jobs that ended with the outcome `{name}`.")
        for name in OUTCOMES
    ),
    *(
        float_field(f"{name}_total", f"{text}, over the days that have them.", "hours")
        for name, text in _TRES_HOURS.items()
    ),
)


def _usage_by(key: str, tag: str, help: str, folds: bool = False) -> Metric:
    @metric(
        f"slurm_{key}_usage",
        help,
        tags=(tag,),
        sections=("usage",),
        fields=_FIELDS,
        fold=(tag, "cpu_hours_total") if folds else None,
    )
    def rows(view: View) -> Iterator[Row]:
        usage = view.snapshot.usage
        assert usage
        partitions = usage.totals.get("partition", {}).values()
        has_shards = any(amounts.get("shard_seconds") for amounts in partitions)
        for name, amounts in sorted(usage.totals.get(key, {}).items()):
            total = hours(amounts, usage.gpus_known)
            fields: Fields = {f"{field}_total": value for field, value in total.items()}
            if usage.is_yesterday:
                day = hours(usage.of_day.get(key, {}).get(name, _IDLE), usage.gpus_known_on_day)
                fields.update((f"{field}_yesterday", value) for field, value in day.items())
            fields.update((f"{count}_total", int(amounts.get(count, 0))) for count in COUNTS)
            fields.update((f"{field}_total", value) for field, value in tres_hours(amounts).items())
            if not has_shards:
                fields.pop("shard_hours_total", None)
            if name or key != "gpu_type":
                yield (name,), fields

    return rows


user_usage = _usage_by("user", "user", "What each user's jobs have held.", folds=True)
account_usage = _usage_by(
    "account",
    "account",
    "What each account's jobs have held, without its sub-accounts.",
    folds=True,
)
partition_usage = _usage_by("partition", "partition", "What each partition's jobs have held.")
gpu_type_usage = _usage_by(
    "gpu_type",
    "type",
    "What jobs have held of each GPU type. `untyped` is what accounting does not name.",
)


@metric(
    "slurm_usage_ledger",
    "How fresh the usage measurements are. Absent until a sync has finished.",
    sections=("usage",),
    fields=(
        int_field("age_seconds", "Time since the usage ledger was last synced."),
        int_field("last_sync_timestamp_seconds", "When the usage ledger was last synced."),
    ),
)
def ledger(view: View) -> Iterator[Row]:
    synced = view.snapshot.usage and view.snapshot.usage.synced
    if synced:
        age = max(0, view.snapshot.time - synced)
        yield (), {"age_seconds": age, "last_sync_timestamp_seconds": synced}
