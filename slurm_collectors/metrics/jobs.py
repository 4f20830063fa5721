"""Jobs by owner, by state and by why they wait."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from ..model.jobs import STATES, JobGroup
from ..model.reasons import CAUSES, NAMED_REASONS
from ..points import Fields, count_field
from .declare import Row, metric
from .grouping import grouped
from .view import View
from .workload import (
    DEMAND_FIELDS,
    JOB_FIELDS,
    WAIT_FIELDS,
    demand_fields,
    in_state,
    job_fields,
    totals,
    wait_fields,
)


def _no_jobs(view: View) -> Fields:
    return job_fields([], view.gpus_known, view.shared_gres)


def _jobs_and_waits(view: View, groups: list[JobGroup]) -> Fields:
    waits = wait_fields(groups, view.gpus_known, view.snapshot.time)
    return {**job_fields(groups, view.gpus_known, view.shared_gres), **waits}


def _rows(view: View, groups: dict[str, list[JobGroup]]) -> Iterator[Row]:
    for name, jobs in groups.items():
        yield (name,), job_fields(jobs, view.gpus_known, view.shared_gres)


@metric(
    "slurm_user",
    "Jobs by user, in lower case. One with no passwd entry goes by uid.",
    tags=("user",),
    sections=("jobs",),
    fields=JOB_FIELDS,
    ended=_no_jobs,
    fold=("user", "cpus_running"),
)
def user(view: View) -> Iterator[Row]:
    return _rows(view, view.jobs_by("user"))


@metric(
    "slurm_account",
    "Jobs by the account that they are charged to, without its sub-accounts.",
    tags=("account",),
    sections=("jobs",),
    fields=JOB_FIELDS,
    ended=_no_jobs,
    fold=("account", "cpus_running"),
)
def account(view: View) -> Iterator[Row]:
    return _rows(view, view.jobs_by("account"))


@metric(
    "slurm_qos",
    "Jobs by QOS, in lower case. A job that is pending in two counts in each.",
    tags=("qos",),
    sections=("jobs",),
    fields=(*JOB_FIELDS, *WAIT_FIELDS),
    ended=lambda view: _jobs_and_waits(view, []),
    fold=("qos", "cpus_running"),
)
def qos(view: View) -> Iterator[Row]:
    for name, groups in view.sums_by_qos.items():
        yield (name,), _jobs_and_waits(view, groups)


@metric(
    "slurm_group",
    "Jobs of the members of each Unix group in `groups`, primary members included.",
    tags=("group",),
    sections=("groups",),
    fields=JOB_FIELDS,
)
def group(view: View) -> Iterator[Row]:
    return _rows(view, view.jobs_by_group)


@metric(
    "slurm_ldap",
    "Jobs by the first value of the user's `ldap.attribute`, or `unknown` if there is none.",
    tags=("value",),
    sections=("ldap",),
    fields=JOB_FIELDS,
    ended=_no_jobs,
)
def ldap(view: View) -> Iterator[Row]:
    return _rows(view, view.jobs_by_ldap)


@metric(
    "slurm_job_state",
    f"Jobs by base state: {', '.join(f'`{state}`' for state in STATES)}, always all present. A"
    " completing job has ended but still holds its nodes.",
    tags=("state",),
    sections=("jobs",),
    fields=(count_field("jobs", "Jobs in this state."),),
)
def job_state(view: View) -> Iterator[Row]:
    for state in STATES:
        yield (state,), {"jobs": totals(in_state(view.sums, state))[0]}


@metric(
    "slurm_pending",
    "Pending jobs by Slurm's reason and its cause.",
    tags=("cause", "reason"),
    sections=("jobs",),
    fields=DEMAND_FIELDS,
    ended=lambda view: demand_fields([], view.gpus_known),
)
def pending(view: View) -> Iterator[Row]:
    by_reason = grouped(in_state(view.sums, "pending"), attrgetter("reason"))
    for reason, groups in sorted(by_reason.items()):
        yield (CAUSES[reason], reason), demand_fields(groups, view.gpus_known)


@metric(
    "slurm_partition_pending",
    "Pending jobs by partition and cause. Every pair is always present.",
    tags=("partition", "cause"),
    sections=("jobs",),
    fields=DEMAND_FIELDS,
)
def partition_pending(view: View) -> Iterator[Row]:
    for name in view.partition_names:
        jobs = view.sums_by_partition.get(name, ())
        by_cause = grouped(jobs, lambda each: CAUSES.get(each.reason))
        for cause in NAMED_REASONS:
            yield (name, cause), demand_fields(by_cause[cause], view.gpus_known)
