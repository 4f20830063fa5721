"""From Slurm's words for a job's state, reason, array and owner to groups, for every source."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import lru_cache
from sys import intern
from typing import Callable, Generic, NamedTuple, TypeVar

from ..model.jobs import OTHER_NAME, JobGroup, RunningJob
from ..model.reasons import CAUSES, OTHER
from ..model.snapshot import SectionStatus
from .tres import requested, resources

# Slurm's own ceiling on MaxArraySize.
MAX_ARRAY_TASKS = 4_000_001
# Without AccountingStorageEnforce, an account or a QOS is any text of up to 1,024 bytes.
MAX_NAME = 128
MAX_QOS_PER_JOB = 8

# squeue prints a flag, where one is set, in place of the base state.
_STATES = {
    "running": "RUNNING CONFIGURING SIGNALING RESIZING STOPPED",
    "pending": "PENDING REQUEUED REQUEUE_FED REQUEUE_HOLD SPECIAL_EXIT RESV_DEL_HOLD EXPEDITING"
    " REQUEUED_CRON",
    "suspended": "SUSPENDED",
    "completing": "COMPLETING STAGE_OUT",
}
STATE_OF = {word: state for state, words in _STATES.items() for word in words.split()}
# REVOKED is a federation's job that a sibling cluster has started.
ENDED = frozenset(
    {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"}
    | {"DEADLINE", "OUT_OF_MEMORY", "REVOKED"}
)

# Where the controller has a description, squeue prints that in place of the reason's name.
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
_TASK_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_NOBODY_UIDS = (99, 65534)


@lru_cache(maxsize=1024)
def reason_of(text: str) -> str:
    """The short name, a key of CAUSES, for what Slurm gives as a job's reason."""
    for sentence, reason in _SENTENCES:
        if sentence.match(text):
            return reason
    word = re.split(r"[,:(\s]", text.strip(), maxsplit=1)[0] or "None"
    return word if word in CAUSES else OTHER


def array_tasks(text: str) -> tuple[int, bool]:
    """The number of tasks in `1-99:2%5`, and whether that is all: Slurm cuts a long list short."""
    ranges, is_complete = text.partition("%")[0].split(","), "..." not in text
    if not is_complete:
        ranges.pop()
    count = 0
    for item in ranges:
        parts = _TASK_RANGE.fullmatch(item)
        if not parts or int(parts[2] or parts[1]) < int(parts[1]):
            raise ValueError(f"{item[:30]!r} is not a range of array tasks")
        count += (int(parts[2] or parts[1]) - int(parts[1])) // int(parts[3] or 1) + 1
    if count > MAX_ARRAY_TASKS:
        raise ValueError(f"an array has at most {MAX_ARRAY_TASKS:,} tasks")
    return max(count, 1), is_complete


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
    """A name that a user typed. A long one keeps its start and ends in a hash."""
    if len(text) > MAX_NAME:
        from hashlib import sha256

        digest = sha256(text.encode(errors="replace")).hexdigest()[:16]
        text = f"{text[: MAX_NAME - len(digest) - 1]}~{digest}"
    return intern(text)


@lru_cache(maxsize=1024)
def names_of(text: str) -> tuple[str, ...]:
    """A list with commas, which Slurm gives as it was typed: `a,,b,a`."""
    return tuple(dict.fromkeys(map(intern, filter(None, text.split(",")))))


@lru_cache(maxsize=1024)
def qos_of(text: str) -> str:
    """From 24.11, a pending job's QOS is as it was typed. Slurm's own names are in lower case."""
    names = names_of(text.lower())
    more = [OTHER_NAME] if len(names) > MAX_QOS_PER_JOB else []
    return intern(",".join(dict.fromkeys([*map(name_of, names[:MAX_QOS_PER_JOB]), *more])))


K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
JobWords = tuple[str, str, int, str, str, str, str, str, str]
"""A job's state, partitions, uid, user, account, QOS, reservation, TRES and reason."""
Labels = tuple[str, str, tuple[str, ...], str, str, str, str]
"""A job's state, Slurm's word for it, partitions, account, QOS, reservation and reason."""


@lru_cache(maxsize=2048)
def labels_of(
    word: str, partitions: str, account: str, qos: str, reservation: str, reason: str
) -> Labels:
    """Each as JobGroup has it. Many groups share all of these."""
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
    """Raises ValueError for TRES that are unreadable."""
    state, word, partitions, account, qos, reservation, reason = labels
    # An ended job is only counted.
    each = requested(tres) if state == "pending" else resources("" if word in ENDED else tres)
    group = JobGroup(state, partitions, user, account, qos, reservation, each, reason)
    group.word = word
    return group


def group_of(words: JobWords) -> JobGroup:
    word, partitions, uid, user, account, qos, reservation, tres, reason = words
    labels = labels_of(word, partitions, account, qos, reservation, reason)
    return empty_group(labels, intern(user_of(user, uid)), tres)


class Standing(NamedTuple):
    """What bears on preempting a job, besides its partition and its QOS."""

    priority: int | None = None
    het_job_id: int | None = None
    het_job_id_set: str | None = None
    """The ids of a heterogeneous job's components, such as `15-17`."""


def _running_job(nodes: str, standing: Standing) -> RunningJob:
    if not standing.het_job_id:
        return RunningJob(nodes, standing.priority)
    size = None
    if standing.het_job_id_set:
        size, _ = array_tasks(standing.het_job_id_set)
    return RunningJob(nodes, standing.priority, standing.het_job_id, size)


class JobAggregator(Generic[K, T]):
    """Keys and times come as the source has them, and are parsed only where they matter."""

    def __init__(
        self,
        status: SectionStatus,
        group_of: Callable[[K], JobGroup],
        time_of: Callable[[T], int | None],
        advice: str = "",
    ) -> None:
        """`advice` is for a list of array tasks that Slurm has cut short."""
        self._status, self._group_of, self._time_of = status, group_of, time_of
        self._advice = advice
        self.by_key: dict[K, JobGroup] = {}
        """A parser may add single pending or running jobs to these itself."""

    def add(
        self,
        key: K,
        tasks: str | None,
        submit: T,
        eligible: T,
        start: T,
        place: tuple[str, T] | None = None,
        standing: Standing | None = None,
    ) -> None:
        """Raises ValueError for a job that is unreadable.

        `tasks` are those of a pending array, and `place` is the job's hostlist and its end.
        """
        status, time_of, group = self._status, self._time_of, self.by_key.get(key)
        if group is None:
            group = self.by_key[key] = self._group_of(key)
        count, is_complete = array_tasks(tasks) if tasks else (1, True)
        # The controller keeps ended jobs for MinJobAge.
        if group.word in ENDED:
            status.ended += 1
            status.ended_by_state[group.word] = status.ended_by_state.get(group.word, 0) + count
            return
        if group.state == "other" and not status.partial:
            status.partial = (
                f"jobs in the state {group.word[:30]!r} count only as `other`, though they may be"
                " running or pending; a later slurm-collectors may know that state"
            )
        if not is_complete and not status.partial:
            status.partial = (
                f"an array's list of tasks is cut short, so its count is low{self._advice}"
            )
        if group.state == "running":
            group.add(count, time_of(submit), time_of(eligible), time_of(start))
        else:
            group.add(count, None, time_of(eligible), None)
        if place and group.state in ("running", "completing"):
            group.places = group.places or []
            end = time_of(place[1]) if group.state == "completing" else None
            group.places.append((intern(place[0]), end))
        if place and group.state == "running":
            group.running_jobs = group.running_jobs or []
            group.running_jobs.append(_running_job(intern(place[0]), standing or Standing()))
        status.rows += 1

    def groups(self) -> list[JobGroup]:
        return [group for group in self.by_key.values() if group.count]
