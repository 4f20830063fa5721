"""Single jobs, for the views of `show`: the queue, one job's request, and priority factors."""

from __future__ import annotations

import re
from collections.abc import Iterable

from msgspec import Struct

from .jobs import JobGroup, Resources
from .reasons import CAUSES, ELIGIBLE_CAUSES

# 15, the heterogeneous component 15+1, the array task 9_3, or the pending tasks 9_[1-99:2%5]
JOB_ID = re.compile(
    r"(?P<base>[0-9]{1,10})"
    r"(?:\+[0-9]{1,10}|_(?P<task>[0-9]{1,10})|_\[(?P<tasks>[0-9,:%.-]+)\])?"
)
# 7, 1-99, or 1-99:2 with a step of 2
TASK_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")


class QueuedJob(Struct, gc=False):
    """One row of squeue that has not ended. The pending tasks of an array are one row."""

    id: str
    """As squeue prints it: `15`, `15+1`, `9_3` or `9_[1-99:2%5]`."""
    raw_id: int
    """The JobId that sprio and scontrol print."""
    group: JobGroup
    """Its state, user, account, QOS, partitions, reason, resources and number of nodes."""
    count: int
    """The number of an array's pending tasks, and otherwise 1."""
    priority: int | None
    """It is 0 for a held job. In several partitions it is one figure, where sprio has one each."""
    reason_text: str
    """Slurm's reason in full, such as `ReqNodeNotAvail, UnavailableNodes:c06`. It is any text."""
    submit: int | None
    eligible: int | None
    start: int | None
    """For a pending job this is Slurm's estimate, if it has made one."""


class JobRequest(Struct, gc=False):
    """All that the view of one job shows. It may have ended. A text that is not set is empty."""

    id: str
    """As squeue prints it."""
    raw_id: int
    name: str
    slurm_state: str
    reason_text: str
    user: str
    account: str
    qos: str
    partitions: tuple[str, ...]
    reservation: str
    priority: int | None
    nice: int | None
    submit: int | None
    eligible: int | None
    start: int | None
    """For a pending job this is Slurm's estimate, if it has made one."""
    end: int | None
    """For a job that has not ended, this is its start plus its time limit."""
    time_limit: int | None
    """In seconds. None if it is unlimited, or left to the partition."""
    time_used: int | None
    tres: str
    """What it holds, or asks for while pending: `cpu=8,mem=12000M,node=1,billing=8`."""
    each: Resources
    """The same, parsed."""
    nodes: int | None
    """The number of nodes. For a pending job it is Slurm's estimate, as in JobGroup."""
    node_list: str
    """The hostlist that it holds."""
    scheduled_nodes: str
    """The hostlist that the backfill scheduler plans for it."""
    required_nodes: str
    excluded_nodes: str
    """Always empty before Slurm 24.05, whose squeue cannot print it."""
    features: str
    dependency: str
    """Such as `afterok:2(unfulfilled)`."""
    licenses: str
    min_cpus: int | None
    """The CPUs that it needs on each node."""
    min_memory: int | None
    """In bytes: what it asked for each node or for each CPU. squeue does not say which."""
    tres_per_node: str
    """Such as `gres/gpu:a100:4`, which older releases spell `gres:gpu:a100:4` or `gpu:a100:4`."""
    over_subscribe: str
    """NO for a job that takes whole nodes, USER or MCS for one that shares them only so, else OK.

    These are squeue's words up to 25.11, whatever the release.
    """
    exit_code: int | None
    exit_signal: int | None
    array_throttle: int | None
    """How many tasks may run at once. Only the row of an array's pending tasks has it."""


class PriorityFactors(Struct, gc=False):
    """A pending job's weighted factors in one partition, as sprio prints them.

    The priority is their sum less `nice`, but for rounding. All are 0 if an administrator set it.
    """

    raw_id: int
    partition: str
    priority: int
    site: int
    age: int
    association: int
    fairshare: int
    job_size: int
    partition_factor: int
    qos: int
    nice: int
    tres: dict[str, int]
    """By the TRES's name, such as `cpu` or `gres/gpu`."""


def is_eligible(job: QueuedJob) -> bool:
    """Return whether a job is pending, and waits only for resources or priority."""
    return CAUSES.get(job.group.reason) in ELIGIBLE_CAUSES


def waiting_in(queue: Iterable[QueuedJob], partition: str) -> list[QueuedJob]:
    """Return a partition's eligible jobs, with the head of its queue first.

    As in Slurm's scheduler, jobs with a reservation come first, then the higher priority, and
    then the earlier submission. Preemption between QOS, which Slurm puts first, is left out.
    """
    jobs = [job for job in queue if partition in job.group.partitions and is_eligible(job)]
    jobs.sort(key=_scheduling_order)
    return jobs


def _scheduling_order(job: QueuedJob) -> tuple[bool, int, int, int]:
    return not job.group.reservation, -(job.priority or 0), job.submit or 0, job.raw_id


def find_job(queue: Iterable[QueuedJob], wanted: str) -> list[QueuedJob]:
    """Return the rows that an id stands for, as `is_meant_by` has it."""
    typed = JOB_ID.fullmatch(wanted)
    if not typed:
        return []
    base = typed["base"]
    raw_id = int(base)
    # These two tests are much quicker than `is_meant_by`, and leave few jobs for it.
    candidates = [job for job in queue if job.raw_id == raw_id or job.id.startswith(base)]
    return [job for job in candidates if is_meant_by(wanted, job.id, job.raw_id)]


def is_meant_by(wanted: str, printed_id: str, raw_id: int) -> bool:
    """Return whether an id that a person typed stands for a row of squeue.

    A plain number stands for that JobId, and for every task or component of that job. `9_3`
    stands for the row of array 9's pending tasks while the task is among them.
    """
    if wanted in (printed_id, str(raw_id)):
        return True
    typed = JOB_ID.fullmatch(wanted)
    printed = JOB_ID.fullmatch(printed_id)
    if not typed or not printed or typed["base"] != printed["base"]:
        return False
    if wanted == typed["base"]:
        return True
    if not printed["tasks"]:
        return False
    if typed["task"]:
        return _has_task(printed["tasks"], int(typed["task"]))
    # The list has shrunk since squeue printed it for this person, or was cut short.
    return bool(typed["tasks"])


def _has_task(tasks: str, task: int) -> bool:
    """Return whether a list such as `1-99:2,200%5` holds a task."""
    ranges, _, _ = tasks.partition("%")
    for item in ranges.split(","):
        match = TASK_RANGE.fullmatch(item)
        if not match:
            continue
        first, last, step = match.groups()
        if task in range(int(first), int(last or first) + 1, int(step or 1)):
            return True
    return False
