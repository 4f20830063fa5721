"""Group limits of associations and QOS, beside their use."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import float_field, present
from .allocations import Forecast
from .declare import Row, metric
from .grouping import association_tags
from .view import View


@metric(
    "slurm_limit",
    "Each group limit that is set, on an association or on a QOS. `kind` is `tres` (GrpTRES),"
    " `tres_seconds` (GrpTRESMins), `tres_running_seconds` (GrpTRESRunMins), `jobs_running`"
    " (GrpJobs), `jobs_accruing` (GrpJobsAccrue), `jobs_submitted` (GrpSubmitJobs) or"
    " `wall_seconds` (GrpWall). `resource` is the TRES, or `jobs`. Memory is in bytes.",
    tags=("account", "user", "partition", "qos", "kind", "resource"),
    sections=("limits",),
    fields=(
        float_field(
            "limit", "A group limit of an association or a QOS, such as GrpTRES or GrpJobs."
        ),
        float_field(
            "used", "The use that counts against a group limit, such as GrpTRES or GrpJobs."
        ),
        float_field(
            "used_ratio",
            "A group limit's use, divided by the limit. It can exceed 1. Absent for a limit of 0.",
        ),
        float_field(
            "committed",
            "How much more of GrpTRESMins the running jobs use if they run to their time limits.",
        ),
        float_field(
            "used_and_committed_ratio",
            "`used` and `committed` together, as a ratio of the limit. At 1, no job starts under"
            " `AccountingStorageEnforce=safe`.",
        ),
        float_field(
            "exhausted_in_seconds",
            "The time until GrpTRESMins or GrpWall runs out, at the rate of the running jobs. 0 if"
            " it has run out. Absent if usage decays fast enough, or is reset first.",
        ),
    ),
    fold=("user", "used"),
)
def limit(view: View) -> Iterator[Row]:
    limits = view.snapshot.limits or []
    forecast = Forecast(view.snapshot)
    tags_of = association_tags(limits)
    for group_limit in limits:
        association = tags_of[group_limit.account, group_limit.user, group_limit.partition]
        tags = (*association, group_limit.qos, group_limit.kind, group_limit.resource)
        committed = forecast.committed(group_limit)
        fields = present(
            limit=group_limit.limit,
            used=group_limit.used,
            committed=committed,
            exhausted_in_seconds=forecast.exhausted_in(group_limit),
        )
        if group_limit.limit:
            fields["used_ratio"] = group_limit.used / group_limit.limit
            if committed is not None:
                taken = group_limit.used + committed
                fields["used_and_committed_ratio"] = taken / group_limit.limit
        yield tags, fields
