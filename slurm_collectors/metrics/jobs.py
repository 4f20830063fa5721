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
    count_jobs,
    demand_fields,
    in_state,
    job_fields,
    wait_fields,
)

_STATE_LIST = ", ".join(f"`{state}`" for state in STATES)


def _no_jobs(view: View) -> Fields:
    """Return the job fields of a user or an account whose last job has ended."""
    return job_fields([], view.gpus_known, view.shared_gres)


def _job_and_wait_fields(view: View, jobs: list[JobGroup]) -> Fields:
    fields = job_fields(jobs, view.gpus_known, view.shared_gres)
    fields.update(wait_fields(jobs, view.gpus_known, view.snapshot.time))
    return fields


def _job_rows(view: View, jobs_by_name: dict[str, list[JobGroup]]) -> Iterator[Row]:
    """Yield a row of job fields for each name, which is the row's one tag."""
    for name, jobs in jobs_by_name.items():
        yield (name,), job_fields(jobs, view.gpus_known, view.shared_gres)


@metric(
    "slurm_user",
    "Jobs by user name, in lower case. A user with no passwd entry is named by uid.",
    tags=("user",),
    sections=("jobs",),
    fields=JOB_FIELDS,
    ended=_no_jobs,
    fold=("user", "cpus_running"),
)
def user(view: View) -> Iterator[Row]:
    return _job_rows(view, view.jobs_by("user"))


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
    return _job_rows(view, view.jobs_by("account"))


@metric(
    "slurm_qos",
    "Jobs by QOS, in lower case. A job that is pending in two QOS counts in each.",
    tags=("qos",),
    sections=("jobs",),
    fields=(*JOB_FIELDS, *WAIT_FIELDS),
    ended=lambda view: _job_and_wait_fields(view, []),
    fold=("qos", "cpus_running"),
)
def qos(view: View) -> Iterator[Row]:
    for name, jobs in view.merged_jobs_by_qos.items():
        yield (name,), _job_and_wait_fields(view, jobs)


@metric(
    "slurm_group",
    "Jobs of the members of each Unix group in `groups`, primary members included.",
    tags=("group",),
    sections=("groups",),
    fields=JOB_FIELDS,
)
def group(view: View) -> Iterator[Row]:
    return _job_rows(view, view.jobs_by_group)


@metric(
    "slurm_ldap",
    "Jobs by the first value of the user's `ldap.attribute`, or `unknown` if there is none.",
    tags=("value",),
    sections=("ldap",),
    fields=JOB_FIELDS,
    ended=_no_jobs,
)
def ldap(view: View) -> Iterator[Row]:
    return _job_rows(view, view.jobs_by_ldap)


@metric(
    "slurm_job_state",
    f"Jobs by base state: {_STATE_LIST}. Every state is always present. A completing job has ended"
    " but still holds its nodes.",
    tags=("state",),
    sections=("jobs",),
    fields=(count_field("jobs", "Jobs in the queue, by base state."),),
)
def job_state(view: View) -> Iterator[Row]:
    for state in STATES:
        yield (state,), {"jobs": count_jobs(in_state(view.merged_jobs, state))}


@metric(
    "slurm_pending",
    "Pending jobs by their Reason, and by the cause that it belongs to.",
    tags=("cause", "reason"),
    sections=("jobs",),
    fields=DEMAND_FIELDS,
    ended=lambda view: demand_fields([], view.gpus_known),
)
def pending(view: View) -> Iterator[Row]:
    by_reason = grouped(in_state(view.merged_jobs, "pending"), attrgetter("reason"))
    for reason, jobs in sorted(by_reason.items()):
        yield (CAUSES[reason], reason), demand_fields(jobs, view.gpus_known)


@metric(
    "slurm_partition_pending",
    "Pending jobs by partition, and by the cause that their Reason belongs to. Every pair is always"
    " present.",
    tags=("partition", "cause"),
    sections=("jobs",),
    fields=DEMAND_FIELDS,
)
def partition_pending(view: View) -> Iterator[Row]:
    for name in view.partition_names:
        jobs = view.merged_jobs_by_partition.get(name, ())
        # Only a pending job has a reason, so all others go under None.
        by_cause = grouped(jobs, lambda group: CAUSES.get(group.reason))
        for cause in NAMED_REASONS:
            yield (name, cause), demand_fields(by_cause[cause], view.gpus_known)
