"""Totals from the usage ledger."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.usage import COUNTS, HOURS, OUTCOMES, hours, tres_hours
from ..points import Field, Fields, float_field, int_field, present
from .declare import Row, metric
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
_NO_USAGE = dict.fromkeys(HOURS.values(), 0.0)


def _declare_fields() -> tuple[Field, ...]:
    # No counter is summable: a sum over the smallest users would fall whenever one outgrew it.
    fields = []
    for name, text in _HOURS.items():
        fields.append(float_field(f"{name}_total", f"{text}, over all time.", "hours"))
    for name, text in _HOURS.items():
        fields.append(
            Field(f"{name}_yesterday", float, "hours", f"{text}, yesterday.", summable=True)
        )
    fields.append(
        int_field("jobs_started_total", "Jobs started. A requeued job counts at each start.")
    )
    fields.append(
        int_field("wait_seconds_total", "The summed waits of started jobs, from eligible to start.")
    )
    for name in OUTCOMES:
        fields.append(
            int_field(f"jobs_{name}_total", f"Jobs that ended with the outcome `{name}`.")
        )
    for name, text in _TRES_HOURS.items():
        fields.append(
            float_field(f"{name}_total", f"{text}, over the days that have them.", "hours")
        )
    return tuple(fields)


_FIELDS = _declare_fields()


@metric(
    "slurm_user_usage",
    "What each user's jobs have held.",
    tags=("user",),
    sections=("usage",),
    fields=_FIELDS,
    fold=("user", "cpu_hours_total"),
)
def user_usage(view: View) -> Iterator[Row]:
    return _rows_by(view, "user")


@metric(
    "slurm_account_usage",
    "What each account's jobs have held, without its sub-accounts.",
    tags=("account",),
    sections=("usage",),
    fields=_FIELDS,
    fold=("account", "cpu_hours_total"),
)
def account_usage(view: View) -> Iterator[Row]:
    return _rows_by(view, "account")


@metric(
    "slurm_partition_usage",
    "What each partition's jobs have held.",
    tags=("partition",),
    sections=("usage",),
    fields=_FIELDS,
)
def partition_usage(view: View) -> Iterator[Row]:
    return _rows_by(view, "partition")


@metric(
    "slurm_gpu_type_usage",
    "What jobs have held of each GPU type. `untyped` is what accounting does not name.",
    tags=("type",),
    sections=("usage",),
    fields=_FIELDS,
)
def gpu_type_usage(view: View) -> Iterator[Row]:
    return _rows_by(view, "gpu_type")


def _rows_by(view: View, key: str) -> Iterator[Row]:
    """Give a row for each user, account, partition or GPU type, as `key` says."""
    usage = view.snapshot.usage
    assert usage
    partitions = usage.totals.get("partition", {}).values()
    has_shards = any(amounts.get("shard_seconds") for amounts in partitions)
    last_day = usage.of_day.get(key, {})
    for name, amounts in sorted(usage.totals.get(key, {}).items()):
        if key == "gpu_type" and not name:
            continue  # These are the jobs with no GPU.
        fields: Fields = {}
        for field, value in hours(amounts, usage.gpus_known).items():
            fields[f"{field}_total"] = value
        if usage.is_yesterday:
            yesterday = hours(last_day.get(name, _NO_USAGE), usage.gpus_known_on_day)
            for field, value in yesterday.items():
                fields[f"{field}_yesterday"] = value
        for count in COUNTS:
            fields[f"{count}_total"] = int(amounts.get(count, 0))
        for field, value in tres_hours(amounts).items():
            if has_shards or field != "shard_hours":
                fields[f"{field}_total"] = value
        yield (name,), fields


@metric(
    "slurm_budget",
    "Each of `usage.budgets` whose period includes today, as of the last sync. `resource` is"
    " `cost`, `cpu_hours`, `gpu_hours` or `billing_hours`, and gives the unit.",
    tags=("account", "resource"),
    sections=("usage",),
    fields=(
        float_field("budget", "What the account and those below it may spend in the period."),
        float_field("used", "What they have used, less refunds. Absent if that is not known."),
        float_field("left", "The budget less what was used. Below 0 if it is overspent."),
        float_field("used_ratio", "What was used, as a share of the budget."),
        float_field(
            "exhausted_in_seconds",
            "The time until it is spent at the rate of the last 30 whole days, or 0 if it is"
            " spent. Absent if it lasts to its end.",
        ),
        int_field("days_missing", "Days of its period that the ledger lacks, or may have short."),
    ),
)
def budget(view: View) -> Iterator[Row]:
    usage = view.snapshot.usage
    assert usage
    for each in usage.budgets:
        exhausted_in = None
        if each.runs_out_at is not None:
            exhausted_in = float(max(0, each.runs_out_at - view.snapshot.time))
        fields = present(
            budget=each.budget,
            used=each.used,
            left=each.left,
            used_ratio=each.used_ratio,
            exhausted_in_seconds=exhausted_in,
            days_missing=each.days_missing,
        )
        yield (each.account, each.resource), fields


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
    usage = view.snapshot.usage
    if usage and usage.synced:
        age = max(0, view.snapshot.time - usage.synced)
        yield (), {"age_seconds": age, "last_sync_timestamp_seconds": usage.synced}
