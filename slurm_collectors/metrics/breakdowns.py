"""Jobs by two tags at once, such as user and partition: a metric for each pair in `breakdowns`."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Callable

from ..config.breakdowns import Breakdown
from ..model.jobs import JobGroup
from ..model.reasons import CAUSES
from ..model.users import canonical_user
from ..points import Field, Fields, Measurement
from .declare import Metric, Row
from .spread import Names, spread
from .view import View
from .workload import JOB_FIELDS, job_fields

PENDING_FIELDS = tuple(field for field in JOB_FIELDS if "_pending" in field.name)
_PENDING_NAMES = {field.name for field in PENDING_FIELDS}
_PENDING_TAGS = frozenset(("cause", "reason"))
_OWNER_TAGS = frozenset(("user", "account"))
# The job fields count the jobs in these states, and no others.
_COUNTED_STATES = ("pending", "running", "suspended")


@lru_cache(maxsize=1024)
def _qos_names(qos: str) -> Names:
    return tuple(qos.split(","))


# A job's values of each tag. A pending job may name several partitions, and several QOS.
# Those with the longest lists come last, since a pair's later tag goes through the quick `spread`.
_NAMES_OF: dict[str, Callable[[JobGroup], Names]] = {
    "user": lambda group: (canonical_user(group.user),),
    "account": lambda group: (group.account,),
    "cause": lambda group: (CAUSES[group.reason],),
    "reason": lambda group: (group.reason,),
    "qos": lambda group: _qos_names(group.qos),
    "partition": lambda group: group.partitions,
}


def breakdown_metric(tags: Breakdown) -> Metric:
    """Return the metric of one pair, such as `slurm_user_partition` for user and partition."""
    first, second = tags
    fields: tuple[Field, ...] = JOB_FIELDS
    about = f"Jobs by {first} and {second}."
    if _is_of_pending_jobs(tags):
        fields = PENDING_FIELDS
        about = f"Pending jobs by {first} and {second}."
    fields_by_name = {field.name: field for field in fields}
    return Metric(
        Measurement(f"slurm_{first}_{second}", about, tags, fields_by_name),
        compute=partial(_rows, tags),
        sections=("jobs",),
        ended=partial(_fields, tags, []),
        fold_series_by=("cpus_running", "jobs_pending"),
    )


def _is_of_pending_jobs(tags: Breakdown) -> bool:
    return not _PENDING_TAGS.isdisjoint(tags)


def _rows(tags: Breakdown, view: View) -> Iterator[Row]:
    """Yield a row for each pair of values that has jobs.

    The work is done value by value, so that the collection's deadline can end it.
    """
    outer_tag, inner_tag = sorted(tags, key=list(_NAMES_OF).index)
    for outer_name, jobs in _jobs_by(outer_tag, _jobs_to_count(tags, view)):
        by_inner_name, _folded = spread(jobs, _NAMES_OF[inner_tag], limit=sys.maxsize)
        for inner_name, jobs_of_pair in by_inner_name.items():
            names = {outer_tag: outer_name, inner_tag: inner_name}
            yield tuple(names[tag] for tag in tags), _fields(tags, jobs_of_pair, view)


def _fields(tags: Breakdown, jobs: list[JobGroup], view: View) -> Fields:
    fields = job_fields(jobs, view.gpus_known, view.shared_gres)
    if _is_of_pending_jobs(tags):
        return {name: value for name, value in fields.items() if name in _PENDING_NAMES}
    return fields


def _jobs_to_count(tags: Breakdown, view: View) -> list[JobGroup]:
    jobs = view.jobs
    if _OWNER_TAGS.isdisjoint(tags):
        jobs = view.merged_jobs
    if _is_of_pending_jobs(tags):
        return [group for group in jobs if group.state == "pending"]
    return [group for group in jobs if group.state in _COUNTED_STATES]


def _jobs_by(tag: str, jobs: list[JobGroup]) -> list[tuple[str, list[JobGroup]]]:
    """Return each value of the tag, in order, with its jobs. A job is under each that it names."""
    names_of = _NAMES_OF[tag]
    by_name: dict[str, list[JobGroup]] = defaultdict(list)
    for group in jobs:
        for name in names_of(group):
            by_name[name].append(group)
    return sorted(by_name.items())
