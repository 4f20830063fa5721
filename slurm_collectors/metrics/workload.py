"""The job and wait fields: sums over a set of jobs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ..model.jobs import JobGroup
from ..model.reasons import CAUSES, ELIGIBLE_CAUSES
from ..points import MAX_INTEGER, Fields, count_field, float_field, int_field

_IF_SHARDS = "Needs gres/shard in AccountingStorageTRES."
_IF_MPS = "Needs gres/mps in AccountingStorageTRES."
_ELIGIBLE_JOBS = "pending jobs that wait only for resources or priority"
_WAIT = "wait of running jobs, from EligibleTime to StartTime"

JOB_FIELDS = (
    count_field(
        "jobs_running", "Running jobs. An array task or a heterogeneous component is one job."
    ),
    count_field("jobs_pending", "Pending jobs. Each task of an array is one job."),
    count_field("jobs_suspended", "Suspended jobs."),
    count_field("cpus_running", "CPUs allocated to running jobs."),
    count_field("gpus_running", "GPUs allocated to running jobs."),
    count_field("memory_running_bytes", "Memory allocated to running jobs."),
    count_field("cpus_pending", "CPUs that pending jobs request."),
    count_field("gpus_pending", "GPUs that pending jobs request."),
    count_field("memory_pending_bytes", "Memory that pending jobs request."),
    count_field("shards_running", f"GPU shards allocated to running jobs. {_IF_SHARDS}"),
    count_field("shards_pending", f"GPU shards that pending jobs request. {_IF_SHARDS}"),
    count_field("mps_running", f"MPS units allocated to running jobs. {_IF_MPS}"),
    count_field("mps_pending", f"MPS units that pending jobs request. {_IF_MPS}"),
)
WAIT_FIELDS = (
    count_field(
        "jobs_pending_eligible", "Eligible pending jobs: they wait only for resources or priority."
    ),
    count_field("cpus_pending_eligible", f"CPUs requested by {_ELIGIBLE_JOBS}."),
    count_field("gpus_pending_eligible", f"GPUs requested by {_ELIGIBLE_JOBS}."),
    int_field(
        "pending_oldest_seconds", f"The longest time since EligibleTime among {_ELIGIBLE_JOBS}."
    ),
    int_field(
        "pending_largest_nodes",
        f"The largest node count among {_ELIGIBLE_JOBS}, as squeue estimates it.",
    ),
    int_field("pending_largest_cpus", f"The largest CPU request among {_ELIGIBLE_JOBS}."),
    int_field("pending_largest_gpus", f"The largest GPU request among {_ELIGIBLE_JOBS}."),
    float_field("running_wait_mean_seconds", f"The mean {_WAIT}."),
    int_field("running_wait_p50_seconds", f"The median {_WAIT}."),
    int_field("running_wait_p90_seconds", f"The 90th percentile of the {_WAIT}."),
    int_field("running_wait_max_seconds", f"The longest {_WAIT}."),
)
DEMAND_FIELDS = (
    count_field("jobs", "Pending jobs, by why they wait."),
    count_field("cpus", "CPUs that pending jobs request, by why they wait."),
    count_field("gpus", "GPUs that pending jobs request, by why they wait."),
    count_field("memory_bytes", "Memory that pending jobs request, by why they wait."),
)
_ELIGIBLE_REASONS = {reason for reason, cause in CAUSES.items() if cause in ELIGIBLE_CAUSES}


def totals(groups: Iterable[JobGroup]) -> tuple[int, int, int, int]:
    """Return the number of jobs in these groups, and the sums of their CPUs, GPUs and memory.

    A sum of resources stops at the largest integer that stores take.
    """
    jobs = 0
    cpus = 0
    gpus = 0
    memory = 0
    for group in groups:
        count = group.count
        per_job = group.each
        jobs += count
        cpus += count * per_job.cpus
        gpus += count * per_job.gpus
        memory += count * per_job.memory
    if cpus > MAX_INTEGER or gpus > MAX_INTEGER or memory > MAX_INTEGER:
        return jobs, min(cpus, MAX_INTEGER), min(gpus, MAX_INTEGER), min(memory, MAX_INTEGER)
    return jobs, cpus, gpus, memory


def count_jobs(groups: Iterable[JobGroup]) -> int:
    """Return the number of jobs in these groups."""
    return sum(group.count for group in groups)


def in_state(groups: Iterable[JobGroup], state: str) -> list[JobGroup]:
    """Return the groups that are in one base state, such as `running`."""
    return [group for group in groups if group.state == state]


def eligible(groups: Iterable[JobGroup]) -> list[JobGroup]:
    """Return the pending groups that wait only for resources or priority."""
    return [group for group in groups if group.reason in _ELIGIBLE_REASONS]


def job_fields(groups: list[JobGroup], gpus_known: bool, shared_gres: Iterable[str] = ()) -> Fields:
    """Return the values of JOB_FIELDS. `gpus_known` and `shared_gres` are the View's."""
    running = []
    pending = []
    suspended_jobs = 0
    for group in groups:
        if group.state == "pending":
            pending.append(group)
        elif group.state == "running":
            running.append(group)
        elif group.state == "suspended":
            suspended_jobs += group.count
    fields: Fields = {"jobs_suspended": suspended_jobs}

    jobs, cpus, gpus, memory = totals(running)
    fields["jobs_running"] = jobs
    fields["cpus_running"] = cpus
    if gpus_known:
        fields["gpus_running"] = gpus
    fields["memory_running_bytes"] = memory
    for name in shared_gres:
        fields[f"{name}_running"] = _shared_units(running, name)

    jobs, cpus, gpus, memory = totals(pending)
    fields["jobs_pending"] = jobs
    fields["cpus_pending"] = cpus
    if gpus_known:
        fields["gpus_pending"] = gpus
    fields["memory_pending_bytes"] = memory
    for name in shared_gres:
        fields[f"{name}_pending"] = _shared_units(pending, name)
    return fields


def _shared_units(groups: list[JobGroup], name: str) -> int:
    """Return the sum of the jobs' `shards` or `mps`, whichever `name` is."""
    units = 0
    for group in groups:
        units += group.count * getattr(group.each, name)
    return min(units, MAX_INTEGER)


def wait_fields(groups: list[JobGroup], gpus_known: bool, now: int) -> Fields:
    """Return the values of WAIT_FIELDS. A statistic over no jobs is absent."""
    eligible_groups = eligible(groups)
    jobs, cpus, gpus, _memory = totals(eligible_groups)
    fields: Fields = {"jobs_pending_eligible": jobs, "cpus_pending_eligible": cpus}
    if gpus_known:
        fields["gpus_pending_eligible"] = gpus
    eligible_times = [group.eligible_since for group in eligible_groups if group.eligible_since]
    if eligible_times:
        fields["pending_oldest_seconds"] = max(0, now - min(eligible_times))
    if eligible_groups:
        fields.update(_largest_requests(eligible_groups, gpus_known))

    waits: list[int] = []
    for group in groups:
        waits += group.waits
    if waits:
        waits.sort()
        fields["running_wait_mean_seconds"] = sum(waits) / len(waits)
        fields["running_wait_p50_seconds"] = _percentile(waits, 50)
        fields["running_wait_p90_seconds"] = _percentile(waits, 90)
        fields["running_wait_max_seconds"] = waits[-1]
    return fields


def _largest_requests(groups: list[JobGroup], gpus_known: bool) -> Fields:
    """Return the most nodes, CPUs and GPUs that a job requests. They may be of different jobs."""
    nodes = 0
    cpus = 0
    gpus = 0
    # Comparisons cost much less than max(), and a large queue has thousands of groups.
    for group in groups:
        per_job = group.largest or group.each
        if group.nodes and group.nodes > nodes:
            nodes = group.nodes
        if per_job.cpus > cpus:
            cpus = per_job.cpus
        if per_job.gpus > gpus:
            gpus = per_job.gpus
    fields: Fields = {}
    if nodes:
        fields["pending_largest_nodes"] = nodes
    fields["pending_largest_cpus"] = cpus
    if gpus_known:
        fields["pending_largest_gpus"] = gpus
    return fields


def _percentile(sorted_values: list[int], percent: int) -> int:
    """Return the nearest-rank percentile: the least value that `percent` of all do not exceed."""
    return sorted_values[(len(sorted_values) * percent - 1) // 100]


def demand_fields(groups: list[JobGroup], gpus_known: bool) -> Fields:
    """Return the values of DEMAND_FIELDS, for groups of pending jobs."""
    jobs, cpus, gpus, memory = totals(groups)
    fields: Fields = {"jobs": jobs, "cpus": cpus}
    if gpus_known:
        fields["gpus"] = gpus
    fields["memory_bytes"] = memory
    return fields


def gpus_by_type(groups: Iterable[JobGroup]) -> Counter[str]:
    """Return the sum of the jobs' GPUs of each type. Those of no type are under ANY_GPU."""
    gpus: Counter[str] = Counter()
    for group in groups:
        for gpu_type, per_job in group.each.gpu_types:
            gpus[gpu_type] += per_job * group.count
    return gpus
