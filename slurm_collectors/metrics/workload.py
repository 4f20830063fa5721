"""The job and wait fields: sums over a set of jobs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from operator import attrgetter

from ..model.jobs import JobGroup
from ..model.reasons import CAUSES, ELIGIBLE_CAUSES
from ..points import MAX_INTEGER, Fields, count_field, float_field, int_field

JOB_FIELDS = (
    count_field(
        "jobs_running", "Running jobs. An array task or a heterogeneous component is one job."
    ),
    count_field("jobs_pending", "Pending jobs."),
    count_field("jobs_suspended", "Suspended jobs."),
    count_field("cpus_running", "CPUs that running jobs hold."),
    count_field("gpus_running", "GPUs that running jobs hold."),
    count_field("memory_running_bytes", "Memory that running jobs hold."),
    count_field("cpus_pending", "CPUs that pending jobs ask for."),
    count_field("gpus_pending", "GPUs that pending jobs ask for."),
    count_field("memory_pending_bytes", "Memory that pending jobs ask for."),
    count_field("shards_running", "GPU shards that running jobs hold, if accounting tracks them."),
    count_field(
        "shards_pending", "GPU shards that pending jobs ask for, if accounting tracks them."
    ),
    count_field("mps_running", "MPS units that running jobs hold, if accounting tracks them."),
    count_field("mps_pending", "MPS units that pending jobs ask for, if accounting tracks them."),
)
WAIT_FIELDS = (
    count_field(
        "jobs_pending_eligible", "Eligible pending jobs: they wait only for resources or priority."
    ),
    count_field("cpus_pending_eligible", "CPUs that eligible pending jobs ask for."),
    count_field("gpus_pending_eligible", "GPUs that eligible pending jobs ask for."),
    int_field("pending_oldest_seconds", "The longest wait so far of an eligible pending job."),
    float_field("running_wait_mean_seconds", "Running jobs' mean wait, from eligible to start."),
    int_field("running_wait_p50_seconds", "Running jobs' median wait, from eligible to start."),
    int_field("running_wait_p90_seconds", "The 90th percentile of running jobs' waits to start."),
    int_field("running_wait_max_seconds", "Running jobs' longest wait, from eligible to start."),
)
DEMAND_FIELDS = (
    count_field("jobs", "Pending jobs."),
    count_field("cpus", "CPUs that pending jobs ask for."),
    count_field("gpus", "GPUs that pending jobs ask for."),
    count_field("memory_bytes", "Memory that pending jobs ask for."),
)
_NAMES = {
    state: (f"jobs_{state}", f"cpus_{state}", f"gpus_{state}", f"memory_{state}_bytes")
    for state in ("running", "pending")
}
_ELIGIBLE = frozenset(reason for reason, cause in CAUSES.items() if cause in ELIGIBLE_CAUSES)


def totals(groups: Iterable[JobGroup]) -> tuple[int, int, int, int]:
    """Jobs, CPUs, GPUs and memory."""
    jobs = cpus = gpus = memory = 0
    for group in groups:
        number, each = group.count, group.each
        jobs += number
        cpus += number * each.cpus
        gpus += number * each.gpus
        memory += number * each.memory
    if cpus | gpus | memory > MAX_INTEGER:
        return jobs, min(cpus, MAX_INTEGER), min(gpus, MAX_INTEGER), min(memory, MAX_INTEGER)
    return jobs, cpus, gpus, memory


def in_state(groups: Iterable[JobGroup], state: str) -> list[JobGroup]:
    return [group for group in groups if group.state == state]


def eligible(groups: Iterable[JobGroup]) -> list[JobGroup]:
    return [group for group in groups if group.reason in _ELIGIBLE]


def job_fields(groups: list[JobGroup], gpus_known: bool, shared_gres: Iterable[str] = ()) -> Fields:
    running, pending, suspended = [], [], 0
    for group in groups:
        if group.state == "pending":
            pending.append(group)
        elif group.state == "running":
            running.append(group)
        elif group.state == "suspended":
            suspended += group.count
    fields: Fields = {"jobs_suspended": suspended}
    for state, own in (("running", running), ("pending", pending)):
        jobs, cpus, gpus, memory = _NAMES[state]
        fields[jobs], fields[cpus], fields[gpus], fields[memory] = totals(own)
        if not gpus_known:
            del fields[gpus]
        for name in shared_gres:
            total = sum(group.count * getattr(group.each, name) for group in own)
            fields[f"{name}_{state}"] = min(total, MAX_INTEGER)
    return fields


def wait_fields(groups: list[JobGroup], gpus_known: bool, now: int) -> Fields:
    demand = eligible(groups)
    jobs, cpus, gpus, _ = totals(demand)
    fields: Fields = {"jobs_pending_eligible": jobs, "cpus_pending_eligible": cpus}
    if gpus_known:
        fields["gpus_pending_eligible"] = gpus
    since = [group.eligible_since for group in demand if group.eligible_since]
    if since:
        fields["pending_oldest_seconds"] = max(0, now - min(since))
    waits = sorted(chain.from_iterable(map(attrgetter("waits"), groups)))
    if waits:
        fields["running_wait_mean_seconds"] = sum(waits) / len(waits)
        for name, percent in (("p50", 50), ("p90", 90), ("max", 100)):
            fields[f"running_wait_{name}_seconds"] = waits[(len(waits) * percent - 1) // 100]
    return fields


def demand_fields(groups: list[JobGroup], gpus_known: bool) -> Fields:
    jobs, cpus, gpus, memory = totals(groups)
    known = {"gpus": gpus} if gpus_known else {}
    return {"jobs": jobs, "cpus": cpus, **known, "memory_bytes": memory}


def gpus_by_type(groups: Iterable[JobGroup]) -> Counter[str]:
    gpus: Counter[str] = Counter()
    for group in groups:
        for kind, number in group.each.gpu_types:
            gpus[kind] += number * group.count
    return gpus
