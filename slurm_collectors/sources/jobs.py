"""Turns Slurm's words for jobs' states, reasons, arrays and owners into groups, for any source."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache
from sys import intern
from typing import TYPE_CHECKING, Callable, Generic, NamedTuple, Optional, TypeVar

from msgspec.structs import replace

from ..model.jobs import OTHER_NAME, JobGroup, RunningJob
from ..model.reasons import CAUSES, OTHER
from ..model.snapshot import ReadResult, Results, SectionStatus, Snapshot
from .tres import requested, resources

if TYPE_CHECKING:
    from ..model.queue import QueuedJob

# Slurm's own ceiling on MaxArraySize.
MAX_ARRAY_TASKS = 4_000_001
# Without AccountingStorageEnforce, an account or a QOS is any text of up to 1,024 bytes.
MAX_NAME = 128
MAX_QOS_PER_JOB = 8
# Several times the nodes that the largest clusters have.
MAX_NODES = 1 << 20

# Our state for each of Slurm's. squeue prints a flag, where one is set, in place of the base state.
STATE_OF = {
    "RUNNING": "running",
    "CONFIGURING": "running",
    "SIGNALING": "running",
    "RESIZING": "running",
    "STOPPED": "running",
    "PENDING": "pending",
    "REQUEUED": "pending",
    "REQUEUE_FED": "pending",
    "REQUEUE_HOLD": "pending",
    "SPECIAL_EXIT": "pending",
    "RESV_DEL_HOLD": "pending",
    "EXPEDITING": "pending",
    "REQUEUED_CRON": "pending",
    "SUSPENDED": "suspended",
    "COMPLETING": "completing",
    "STAGE_OUT": "completing",
}
# REVOKED is a federation's job that a sibling cluster has started.
ENDED = frozenset(
    (
        "COMPLETED",
        "CANCELLED",
        "FAILED",
        "TIMEOUT",
        "NODE_FAIL",
        "PREEMPTED",
        "BOOT_FAIL",
        "DEADLINE",
        "OUT_OF_MEMORY",
        "REVOKED",
    )
)

# Where the controller has a description, squeue prints that in place of the reason's name, such as
# `Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions`.
# A dot stands between words, since Slurm may print an underscore for a space.
_SENTENCES = [
    (re.compile(pattern, re.IGNORECASE), reason)
    for pattern, reason in (
        (r"Nodes.required.for.job", "Resources"),
        (r"Reservation.{1,300}was.deleted", "ReservationDeleted"),
        (r"Reservation.{1,300}(is.invalid|has.ended)", "ReservationInvalid"),
        (r".{0,200}(requeued.held|requeued.in.held|special.exit)", "JobHeldAdmin"),
        (r"Job.is.at.or.exceeds.QOS", "QOSResourceLimit"),
        (r"Job.is.at.or.exceeds.association", "AssociationResourceLimit"),
        (r"Job's.account.not.permitted", "AccountNotAllowed"),
        (r"Job's.QOS.not.permitted", "QOSNotAllowed"),
        (r"uid.[0-9]+.not.in.group", "PartitionConfig"),
        (r".{0,100}burst.buffer", "BurstBufferOperation"),
    )
]
# What ends the name in `ReqNodeNotAvail, UnavailableNodes:c06`.
_END_OF_REASON = r"[,:(\s]"
# 7, 1-99, or 1-99:2 with a step of 2
_TASK_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_NOBODY_UIDS = (99, 65534)


@lru_cache(maxsize=1024)
def reason_of(text: str) -> str:
    """Return the short name, a key of CAUSES, for what Slurm gives as a job's reason."""
    for sentence, reason in _SENTENCES:
        if sentence.match(text):
            return reason
    first_word = re.split(_END_OF_REASON, text.strip(), maxsplit=1)[0] or "None"
    return first_word if first_word in CAUSES else OTHER


# 1-99:2%5, where 5 is how many may run at once; or 1,3,5,7...
def array_tasks(text: str) -> tuple[int, bool]:
    """Return the number of tasks listed, and whether that is all: Slurm cuts a long list short."""
    task_list, _, _ = text.partition("%")
    ranges = task_list.split(",")
    is_complete = "..." not in text
    if not is_complete:
        ranges.pop()
    count = 0
    for item in ranges:
        match = _TASK_RANGE.fullmatch(item)
        if not match:
            raise _bad_range(item)
        first, last, step = match.groups()
        span = int(last) - int(first) if last else 0
        if span < 0:
            raise _bad_range(item)
        count += span // int(step or 1) + 1
    if count > MAX_ARRAY_TASKS:
        raise ValueError(f"an array has at most {MAX_ARRAY_TASKS:,} tasks")
    return max(count, 1), is_complete


def _bad_range(item: str) -> ValueError:
    return ValueError(f"{item[:30]!r} is not a range of array tasks")


def node_count(count: int | None) -> int | None:
    """Return a job's number of nodes, or None if Slurm has none or no cluster has that many.

    Slurm queues `sbatch -H -N 2000000000`, and squeue prints a still larger number as negative.
    """
    if count is None or not 0 < count <= MAX_NODES:
        return None
    return count


def user_of(name: str, uid: int) -> str:
    """Return the login as Slurm spells it, or the uid of a user with no passwd entry.

    Slurm 22.05 calls all of those `nobody`.
    """
    if not name or (name == "nobody" and uid not in _NOBODY_UIDS):
        return str(unsigned_id(uid))
    return name


def unsigned_id(printed: int) -> int:
    """Return a uid or a gid. Before 26.05.3, squeue prints one of 2**31 or more as negative."""
    if printed < 0:
        return printed + 2**32
    return printed


@lru_cache(maxsize=8192)
def name_of(text: str) -> str:
    """Return a name that a user typed, within MAX_NAME. A longer one is cut, and ends in a hash."""
    if len(text) > MAX_NAME:
        from hashlib import sha256

        digest = sha256(text.encode(errors="replace")).hexdigest()[:16]
        text = f"{text[: MAX_NAME - len(digest) - 1]}~{digest}"
    return intern(text)


@lru_cache(maxsize=1024)
def names_of(text: str) -> tuple[str, ...]:
    """Return each name once, from a list that Slurm gives as it was typed, such as `a,,b,a`."""
    names = [intern(name) for name in text.split(",") if name]
    return tuple(dict.fromkeys(names))


@lru_cache(maxsize=1024)
def qos_of(text: str) -> str:
    """Return a job's QOS in lower case, as Slurm's own names are. Several are joined by commas.

    From 24.11, a pending job's QOS is as it was typed.
    """
    typed = names_of(text.lower())
    names = [name_of(name) for name in typed[:MAX_QOS_PER_JOB]]
    if len(typed) > MAX_QOS_PER_JOB:
        names.append(OTHER_NAME)
    unique_names = dict.fromkeys(names)
    return intern(",".join(unique_names))


K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

# These two are plain tuples, since a large queue builds or unpacks one for nearly every job.
JobWords = tuple[str, str, int, str, str, str, str, str, str, Optional[int]]
"""A job's state, partitions, uid, user, account, QOS, reservation, TRES, reason and node count."""
Labels = tuple[str, str, tuple[str, ...], str, str, str, str]
"""A job's state, Slurm's word for it, partitions, account, QOS, reservation and reason."""


@lru_cache(maxsize=2048)
def labels_of(
    word: str, partitions: str, account: str, qos: str, reservation: str, reason: str
) -> Labels:
    """Return a job's labels as JobGroup has them. `word` is Slurm's name for its state."""
    state = STATE_OF.get(word, "other")
    return (
        state,
        intern(word),
        names_of(partitions),
        name_of(account),
        qos_of(qos),
        intern(",".join(names_of(reservation))),
        reason_of(reason) if state == "pending" else "",
    )


def empty_group(labels: Labels, user: str, tres: str) -> JobGroup:
    """Return a group with no jobs yet. Raises ValueError for TRES that are unreadable."""
    state, word, partitions, account, qos, reservation, reason = labels
    if state == "pending":
        per_job = requested(tres)
    elif word in ENDED:
        # An ended job is only counted.
        per_job = resources("")
    else:
        per_job = resources(tres)
    group = JobGroup(state, partitions, user, account, qos, reservation, per_job, reason)
    group.slurm_state = word
    return group


def group_of(words: JobWords) -> JobGroup:
    """Return the group, with no jobs yet, that a job with these words belongs in."""
    word, partitions, uid, user, account, qos, reservation, tres, reason, nodes = words
    labels = labels_of(word, partitions, account, qos, reservation, reason)
    group = empty_group(labels, intern(user_of(user, uid)), tres)
    group.nodes = node_count(nodes)
    return group


class QueueCollector:
    """Gives the dataset `queue` from the answer for `jobs`, so that Slurm is asked only once."""

    def __init__(self, datasets: Sequence[str]) -> None:
        self.jobs: list[QueuedJob] | None = None
        """The parser of `jobs` adds to this list. It is None unless the queue was asked for."""
        self.datasets = list(datasets)
        """Those that have a reader."""
        if Snapshot.queue not in datasets:
            return
        self.jobs = []
        self.datasets.remove(Snapshot.queue)
        if Snapshot.jobs not in datasets:
            self.datasets.append(Snapshot.jobs)

    def add_result(self, results: Results) -> None:
        """Add the result of `queue`, if it was asked for. It shares the faults of `jobs`."""
        if self.jobs is None:
            return
        groups = results.of(Snapshot.jobs)
        if groups.records is None:
            results[Snapshot.queue] = ReadResult(replace(groups.status))
        elif groups.records and not self.jobs:
            cause = "this recording has no ids of jobs; record again with this release"
            results[Snapshot.queue] = ReadResult(SectionStatus(cause, unsupported=True))
        else:
            results[Snapshot.queue] = ReadResult(replace(groups.status), self.jobs)


class PreemptionFacts(NamedTuple):
    """What bears on preempting a job, besides its partition and its QOS."""

    priority: int | None = None
    het_job_id: int | None = None
    het_job_id_set: str | None = None
    """The ids of a heterogeneous job's components, such as `15-17`."""


def _running_job(nodes: str, preemption: PreemptionFacts) -> RunningJob:
    if not preemption.het_job_id:
        return RunningJob(nodes, preemption.priority)
    size = None
    if preemption.het_job_id_set:
        size, _ = array_tasks(preemption.het_job_id_set)
    return RunningJob(nodes, preemption.priority, preemption.het_job_id, size)


class JobAggregator(Generic[K, T]):
    """Adds jobs to their groups, one by one.

    A group's key (K) and a time (T) come as the source has them, and are parsed only if needed.
    """

    def __init__(
        self,
        status: SectionStatus,
        group_of: Callable[[K], JobGroup],
        time_of: Callable[[T], int | None],
        advice: str = "",
    ) -> None:
        """`advice` ends the message about a list of array tasks that Slurm has cut short."""
        self._status = status
        self._group_of = group_of
        self._time_of = time_of
        self._advice = advice
        self.by_key: dict[K, JobGroup] = {}
        """For speed, a parser may add single pending or running jobs to these groups itself."""

    def add(
        self,
        key: K,
        tasks: str | None,
        submit: T,
        eligible: T,
        start: T,
        place: tuple[str, T] | None = None,
        preemption: PreemptionFacts | None = None,
    ) -> JobGroup:
        """Add a job to its group, and return that. Raises ValueError for a job that is unreadable.

        `tasks` are those of a pending array, and `place` is the job's hostlist and its end time.
        """
        status = self._status
        time_of = self._time_of
        group = self.by_key.get(key)
        if group is None:
            group = self._group_of(key)
            self.by_key[key] = group

        count = 1
        is_complete = True
        if tasks:
            count, is_complete = array_tasks(tasks)

        # The controller keeps ended jobs for MinJobAge.
        if group.slurm_state in ENDED:
            status.ended += 1
            status.ended_by_state[group.slurm_state] = (
                status.ended_by_state.get(group.slurm_state, 0) + count
            )
            return group
        if group.state == "other" or not is_complete:
            self._flag_as_partial(group)

        if group.state == "running":
            group.add(count, time_of(submit), time_of(eligible), time_of(start))
        else:
            group.add(count, None, time_of(eligible), None)
        if place:
            self._add_place(group, place, preemption)
        status.rows += 1
        return group

    def groups(self) -> list[JobGroup]:
        """Return the groups that have jobs."""
        return [group for group in self.by_key.values() if group.count]

    def _flag_as_partial(self, group: JobGroup) -> None:
        """Say that a job has an unknown state or a cut list of tasks, unless there is a cause."""
        if self._status.partial:
            return
        if group.state == "other":
            self._status.partial = (
                f"jobs in the state {group.slurm_state[:30]!r} count only as `other`,"
                " though they may be running or pending;"
                " a later slurm-collectors may know that state"
            )
        else:
            self._status.partial = (
                f"an array's list of tasks is cut short, so its count is low{self._advice}"
            )

    def _add_place(
        self, group: JobGroup, place: tuple[str, T], preemption: PreemptionFacts | None
    ) -> None:
        """Keep the nodes of a running or a completing job."""
        if group.state not in ("running", "completing"):
            return
        hostlist, end = place
        hostlist = intern(hostlist)
        if group.node_lists is None:
            group.node_lists = []
        if group.state == "completing":
            group.node_lists.append((hostlist, self._time_of(end)))
            return
        group.node_lists.append((hostlist, None))
        if group.running_jobs is None:
            group.running_jobs = []
        group.running_jobs.append(_running_job(hostlist, preemption or PreemptionFacts()))
