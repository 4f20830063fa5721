"""A pending job's place in each of its partitions, and its priority beside that of the head."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ....model.queue import (
    JOB_ID,
    TASK_RANGE,
    JobRequest,
    PriorityFactors,
    QueuedJob,
    is_eligible,
    waiting_in,
)
from ....model.reasons import CAUSES
from ....sources.jobs import reason_of
from ....tables import Cell, Table
from .job_words import counted
from .parts import Part
from .reading import Reading

PRIORITIES = "priority factors"
# squeue prints one priority for a job in several partitions, and sprio one for each. sprio is
# asked about this many such jobs, since its time grows with their number.
MAX_ASKED = 100

Factors = dict[tuple[int, str], PriorityFactors]
"""By a job's raw id and a partition."""


class _Place(NamedTuple):
    """A job's place among a partition's eligible jobs."""

    partition: str
    ahead: list[QueuedJob]
    total: int
    """The partition's eligible jobs, with each task of an array."""


def place_and_priority(reading: Reading, job: JobRequest, wanted: str) -> Iterator[Part]:
    """Yield the job's place in line, and the factors of its priority."""
    cause = CAUSES[reason_of(job.reason_text)]
    if cause in ("held", "dependency", "deferred"):
        yield ""
        yield "It has no place in the queue until it is eligible."
        return
    queue = reading.snapshot.queue
    if queue is None or not reading.is_whole("jobs"):
        factors = _read_factors(reading, {job.raw_id})
        yield ""
        yield "Its place in the queue is unknown, as not all jobs could be read."
        for partition in job.partitions:
            yield from _priority(job, partition, None, factors)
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
    yield _table_of_places(places, row, _earlier_tasks(row, wanted))
    yield from _remarks(reading, row, places, lines)
    for place in places:
        head = place.ahead[0] if place.ahead else None
        yield from _priority(job, place.partition, head, factors)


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


def _place(row: QueuedJob, line: list[QueuedJob], partition: str, factors: Factors) -> _Place:
    corrected = []
    for job in line:
        if _has_several_partitions(job) and (job.raw_id, partition) in factors:
            job = replace(job, priority=factors[job.raw_id, partition].priority)
        corrected.append(job)
    ahead = []
    for job in waiting_in(corrected, partition):
        if job.raw_id == row.raw_id:
            break
        ahead.append(job)
    return _Place(partition, ahead, _count(line))


def _count(jobs: Sequence[QueuedJob]) -> int:
    return sum(job.count for job in jobs)


def _earlier_tasks(row: QueuedJob, wanted: str) -> int:
    """Return how many of an array's pending tasks come before the one that was asked for."""
    typed = JOB_ID.fullmatch(wanted)
    printed = JOB_ID.fullmatch(row.id)
    if not typed or not printed or not typed["task"] or not printed["tasks"]:
        return 0
    ranges, _, _ = printed["tasks"].partition("%")
    count = 0
    for first, last, step in TASK_RANGE.findall(ranges):
        stop = min(int(last or first) + 1, int(typed["task"]))
        count += len(range(int(first), stop, int(step or 1)))
    return count


def _table_of_places(places: list[_Place], row: QueuedJob, earlier_tasks: int) -> Table:
    rows: list[list[Cell]] = []
    for place in places:
        head = "this job"
        if place.ahead:
            head = f"{place.ahead[0].id} of {place.ahead[0].group.user}"
        elif earlier_tasks:
            head = "its own array"
        cpus_ahead = sum(job.count * job.group.each.cpus for job in place.ahead)
        cpus_ahead += earlier_tasks * row.group.each.cpus
        position = _count(place.ahead) + earlier_tasks + 1
        rows.append([place.partition, position, place.total, cpus_ahead, head])
    title = "Queue" if is_eligible(row) else "Queue, were it eligible"
    return Table((title, ">place", ">of eligible", ">CPUs ahead", "at the head"), rows)


def _remarks(
    reading: Reading, row: QueuedJob, places: list[_Place], lines: dict[str, list[QueuedJob]]
) -> Iterator[str]:
    """Yield what else decides the order, and is not in the table of places."""
    for place in places:
        name = place.partition
        arrays = [job for job in place.ahead if job.count > 1]
        if arrays:
            yield (
                f"In {name}, {_count(arrays):,} of those ahead are the tasks of"
                f" {counted(len(arrays), 'array')}."
            )
        if sum(map(_has_several_partitions, lines[name])) > MAX_ASKED:
            yield f"The place in {name} is approximate, as many jobs there have several partitions."
        yield from _ahead_elsewhere(reading, row, name)
    if reading.snapshot.settings.preempt_type == "qos":
        yield "Slurm also puts a job ahead of those that its QOS may preempt."


def _ahead_elsewhere(reading: Reading, row: QueuedJob, name: str) -> Iterator[str]:
    """Yield a sentence for the jobs of other partitions that come first on the same nodes."""
    sharing: set[str] = set()
    for names in {node.partitions for node in reading.snapshot.nodes or ()}:
        if name in names:
            sharing.update(names)
    sharing.discard(name)
    partitions = reading.snapshot.partitions or ()
    tiers = {partition.name: partition.priority_tier or 0 for partition in partitions}
    own_rank = (bool(row.group.reservation), tiers.get(name, 0), row.priority or 0)

    count = 0
    with_jobs_ahead: set[str] = set()
    for job in reading.snapshot.queue or ():
        names = job.group.partitions
        if name in names or sharing.isdisjoint(names) or not is_eligible(job):
            continue
        other = max(sharing.intersection(names), key=lambda other: (tiers.get(other, 0), other))
        if (bool(job.group.reservation), tiers.get(other, 0), job.priority or 0) > own_rank:
            count += job.count
            with_jobs_ahead.add(other)
    if not count:
        return
    labels = []
    for other in sorted(with_jobs_ahead):
        has_higher_tier = tiers.get(other, 0) > tiers.get(name, 0)
        labels.append(f"{other} (a higher PriorityTier)" if has_higher_tier else other)
    yield f"Also ahead of it on nodes of {name}: {counted(count, 'job')} in {', '.join(labels)}."


def _priority(
    job: JobRequest, partition: str, head: QueuedJob | None, factors: Factors
) -> Iterator[Part]:
    """Yield the job's factors in a partition, beside those of the head if that is another job."""
    own = factors.get((job.raw_id, partition))
    if own is None:
        yield from _priorities_alone(job, partition, head)
        return
    title = f"Priority in {partition}"
    own_points = _points(own)
    of_head = factors.get((head.raw_id, partition)) if head else None
    if head is None or of_head is None:
        rows: list[list[Cell]] = [[name, points] for name, points in own_points.items() if points]
        yield Table((title, ">this job"), [*rows, ["total", own.priority]])
        return

    head_points = _points(of_head)
    gaps = {}
    rows = []
    for name in {**own_points, **head_points}:
        mine = own_points.get(name, 0)
        theirs = head_points.get(name, 0)
        if mine or theirs:
            gaps[name] = theirs - mine
            rows.append([name, mine, theirs, gaps[name]])
    rows.append(["total", own.priority, of_head.priority, of_head.priority - own.priority])
    yield Table((title, ">this job", ">the head", ">gap"), rows)
    yield _verdict(job, head, own, of_head, gaps)


def _priorities_alone(job: JobRequest, partition: str, head: QueuedJob | None) -> Iterator[Table]:
    """Yield squeue's priorities, for when sprio has no factors."""
    if head:
        rows = [["total", job.priority, head.priority]]
        yield Table((f"Priority in {partition}", ">this job", ">the head"), rows)


def _points(factors: PriorityFactors) -> dict[str, int]:
    """Return what each factor adds to the priority."""
    points = {
        "fair-share": factors.fairshare,
        "age": factors.age,
        "job size": factors.job_size,
        "QOS": factors.qos,
        "partition": factors.partition_factor,
        "association": factors.association,
        "site": factors.site,
        "nice": -factors.nice,
    }
    for name, weighted in factors.tres.items():
        points[f"TRES {name}"] = weighted
    return points


def _is_set_by_hand(factors: PriorityFactors) -> bool:
    """Return whether an administrator set the priority. Slurm gives at least 1 by itself."""
    points = _points(factors)
    del points["nice"]
    return not any(points.values()) and factors.priority > max(1, -factors.nice)


def _verdict(
    job: JobRequest,
    head: QueuedJob,
    own: PriorityFactors,
    of_head: PriorityFactors,
    gaps: dict[str, int],
) -> str:
    """Return why the head comes before the job."""
    if head.group.reservation and not job.reservation:
        return "The head comes first because it has a reservation."
    if of_head.priority == own.priority:
        return "The priorities are equal, and the head was submitted first."
    if of_head.priority < own.priority:
        return "The priorities changed while they were being read; ask again."
    if _is_set_by_hand(of_head):
        return "The head's priority does not come from the factors: an administrator set it."
    if _is_set_by_hand(own):
        return "This job's priority does not come from the factors: an administrator set it."
    largest = max(gaps, key=lambda name: gaps[name], default=None)
    if largest is None or gaps[largest] <= 0:
        return "The gap is smaller than the rounding of the factors."
    return f"The largest part of the gap is {largest}."
