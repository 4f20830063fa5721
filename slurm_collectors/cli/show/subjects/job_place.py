"""A pending job's place in each of its partitions, and its priority beside that of the head."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from ....model.queue import (
    JOB_ID,
    TASK_RANGE,
    JobRequest,
    QueuedJob,
    is_eligible,
    waiting_in,
)
from ....model.reasons import CAUSES
from ....sources.jobs import reason_of
from ....tables import Cell, Table, counted
from .job_priority import Factors, priority_beside_head
from .parts import Part
from .reading import Reading

PRIORITIES = "priority factors"
# squeue prints one priority for a job in several partitions, and sprio one for each. sprio is
# asked about this many such jobs, since its time grows with their number.
MAX_ASKED = 100
# So that a job in many partitions fits a screen.
MAX_PRIORITY_TABLES = 3


class _Place(NamedTuple):
    """A job's place among a partition's eligible jobs."""

    partition: str
    ahead: list[QueuedJob]
    total: int
    """The partition's eligible jobs, with each task of an array."""
    is_approximate: bool
    """Whether some jobs have several partitions, and their priority in this one is unknown."""


def has_place(reason: str) -> bool:
    """Return whether a job that waits for this reason is worth placing in the queue."""
    return CAUSES[reason] not in ("held", "dependency", "deferred")


def place_and_priority(reading: Reading, job: JobRequest, wanted: str) -> Iterator[Part]:
    """Yield the job's place in line, and the factors of its priority."""
    if not has_place(reason_of(job.reason_text)):
        yield ""
        yield "It has no place in the queue until it is eligible."
        return
    queue = reading.snapshot.queue
    if queue is None or not reading.is_whole("jobs"):
        factors = _read_factors(reading, {job.raw_id})
        yield ""
        yield "Its place in the queue is unknown, as not all jobs could be read."
        for partition in job.partitions:
            yield from priority_beside_head(reading, job, partition, None, factors)
        return
    row = next((row for row in queue if row.raw_id == job.raw_id), None)
    if row is None or row.group.state != "pending":
        yield ""
        yield "It stopped waiting while the queue was being read; ask again."
        return

    lines = {name: _line_with(row, queue, name) for name in job.partitions}
    raw_ids = {job.raw_id}
    for line in lines.values():
        raw_ids.update(_possible_heads(line))
    factors = _read_factors(reading, raw_ids)
    places = [_place(row, line, name, factors) for name, line in lines.items()]
    yield _table_of_places(places, row, earlier_tasks(row.id, wanted))
    for place in places:
        yield from _remarks(reading, row, place, factors)
    if reading.snapshot.settings.preempt_type == "qos":
        yield "Slurm also puts a job ahead of those that its QOS may preempt."

    best_first = sorted(places, key=lambda place: _count(place.ahead))
    for place in best_first[:MAX_PRIORITY_TABLES]:
        head = place.ahead[0] if place.ahead else None
        yield from priority_beside_head(reading, job, place.partition, head, factors)
    if len(places) > MAX_PRIORITY_TABLES:
        yield f"`sprio -j {job.raw_id}` has its priority in the other partitions."


def _read_factors(reading: Reading, raw_ids: set[int]) -> Factors:
    answer = reading.job_lookup.priorities(raw_ids)
    reading.note(PRIORITIES, answer.status)
    return {(factors.raw_id, factors.partition): factors for factors in answer.records or ()}


def _line_with(row: QueuedJob, queue: list[QueuedJob], partition: str) -> list[QueuedJob]:
    """Return a partition's eligible jobs in order, with this job among them even if it is not."""
    if is_eligible(row):
        return waiting_in(queue, partition)
    as_eligible = replace(row, group=replace(row.group, reason="Priority"))
    return waiting_in([*queue, as_eligible], partition)


def _has_several_partitions(job: QueuedJob) -> bool:
    return len(job.group.partitions) > 1


def _possible_heads(line: list[QueuedJob]) -> list[int]:
    """Return the raw ids of the jobs that may be first, once sprio has given their priorities."""
    in_several = [job.raw_id for job in line if _has_several_partitions(job)]
    first_in_one = next((job for job in line if not _has_several_partitions(job)), None)
    raw_ids = in_several[:MAX_ASKED]
    if first_in_one:
        raw_ids.append(first_in_one.raw_id)
    return raw_ids


def _priority_in(job: QueuedJob, partition: str, factors: Factors) -> int:
    """Return squeue's priority, or for a job in several partitions sprio's if it was asked."""
    if _has_several_partitions(job) and (job.raw_id, partition) in factors:
        return factors[job.raw_id, partition].priority
    return job.priority or 0


def _place(row: QueuedJob, line: list[QueuedJob], partition: str, factors: Factors) -> _Place:
    in_several = [job for job in line if _has_several_partitions(job)]
    if in_several:
        corrected = [job for job in line if not _has_several_partitions(job)]
        for job in in_several:
            corrected.append(replace(job, priority=_priority_in(job, partition, factors)))
        line = waiting_in(corrected, partition)
    ahead = list(takewhile(lambda job: job.raw_id != row.raw_id, line))
    is_approximate = any((job.raw_id, partition) not in factors for job in in_several)
    return _Place(partition, ahead, _count(line), is_approximate)


def _count(jobs: Sequence[QueuedJob]) -> int:
    return sum(job.count for job in jobs)


def earlier_tasks(printed_id: str, wanted: str) -> int:
    """Return how many of an array's pending tasks come before the one that was asked for."""
    typed = JOB_ID.fullmatch(wanted)
    printed = JOB_ID.fullmatch(printed_id)
    if not typed or not printed or not typed["task"] or not printed["tasks"]:
        return 0
    ranges, _, _ = printed["tasks"].partition("%")
    count = 0
    for first, last, step in TASK_RANGE.findall(ranges):
        stop = min(int(last or first) + 1, int(typed["task"]))
        count += len(range(int(first), stop, int(step or 1)))
    return count


def _table_of_places(places: list[_Place], row: QueuedJob, tasks_ahead: int) -> Table:
    rows: list[list[Cell]] = []
    for place in places:
        head = "this job"
        if place.ahead:
            head = f"{place.ahead[0].id} of {place.ahead[0].group.user}"
        elif tasks_ahead:
            head = "its own array"
        cpus_ahead = sum(job.count * job.group.each.cpus for job in place.ahead)
        cpus_ahead += tasks_ahead * row.group.each.cpus
        position = _count(place.ahead) + tasks_ahead + 1
        rows.append([place.partition, position, place.total, cpus_ahead, head])
    title = "Queue" if is_eligible(row) else "Queue, were it eligible"
    return Table((title, ">place", ">of eligible", ">CPUs ahead", "at the head"), rows)


def _remarks(reading: Reading, row: QueuedJob, place: _Place, factors: Factors) -> Iterator[str]:
    """Yield what else decides the order in a partition, and is not in the table of places."""
    name = place.partition
    arrays = [job for job in place.ahead if job.count > 1]
    if arrays:
        yield (
            f"In {name}, {_count(arrays):,} of those ahead are the tasks of"
            f" {counted(len(arrays), 'array')}."
        )
    if place.is_approximate:
        yield f"The place in {name} is approximate: some jobs have a priority in each partition."
    yield from _ahead_elsewhere(reading, row, place, factors)


def _ahead_elsewhere(
    reading: Reading, row: QueuedJob, place: _Place, factors: Factors
) -> Iterator[str]:
    """Yield a sentence for the jobs that come first on the same nodes through another partition."""
    name = place.partition
    sharing = _partitions_sharing_nodes(reading, name)
    if not sharing:
        return
    tiers: dict[str, int] = defaultdict(int)
    for partition in reading.snapshot.partitions or ():
        tiers[partition.name] = partition.priority_tier or 0

    def rank(job: QueuedJob, partition: str) -> tuple[bool, int, int]:
        return bool(job.group.reservation), tiers[partition], _priority_in(job, partition, factors)

    own_rank = rank(row, name)
    already_counted = {row.raw_id, *(job.raw_id for job in place.ahead)}
    count = 0
    with_jobs_ahead = set()
    for job in reading.snapshot.queue or ():
        if not is_eligible(job) or job.raw_id in already_counted:
            continue
        for other in job.group.partitions:
            if other in sharing and rank(job, other) > own_rank:
                count += job.count
                with_jobs_ahead.add(other)
                break
    if not count:
        return
    labels = []
    for other in sorted(with_jobs_ahead):
        labels.append(f"{other} (a higher PriorityTier)" if tiers[other] > tiers[name] else other)
    noun = "partition" if len(labels) == 1 else "partitions"
    yield (
        f"Also ahead of it on nodes of {name}: {counted(count, 'job')} of the {noun}"
        f" {', '.join(labels)}."
    )


def _partitions_sharing_nodes(reading: Reading, name: str) -> set[str]:
    sharing: set[str] = set()
    for names in {node.partitions for node in reading.snapshot.nodes or ()}:
        if name in names:
            sharing.update(names)
    return sharing - {name}
