"""Group limits of associations and QOS, beside their use."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import float_field, present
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
        float_field("limit", "The value of the group limit."),
        float_field("used", "What counts against the group limit now."),
        float_field("used_ratio", "`used` as a ratio of `limit`, unless that is 0. It can pass 1."),
    ),
    fold=("user", "used"),
)
def limit(view: View) -> Iterator[Row]:
    limits = view.snapshot.limits or []
    owners = association_tags(limits)
    for each in limits:
        owner = owners[each.account, each.user, each.partition]
        tags = (*owner, each.qos, each.kind, each.resource)
        ratio = each.used / each.limit if each.limit else None
        yield tags, present(limit=each.limit, used=each.used, used_ratio=ratio)
