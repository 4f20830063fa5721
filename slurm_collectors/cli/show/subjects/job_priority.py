"""A pending job's priority factors beside those of the head, and which one makes the gap."""

from __future__ import annotations

from collections.abc import Iterator

from ....model.queue import JobRequest, PriorityFactors, QueuedJob
from ....tables import Cell, Table
from ..shares import job_share_sentence
from .parts import Part
from .reading import Reading

FAIR_SHARE = "fair-share"
_SET_BY_HAND = "This job's priority does not come from the factors: an administrator set it."
Factors = dict[tuple[int, str], PriorityFactors]
"""By a job's raw id and a partition."""


def priority_beside_head(
    reading: Reading, job: JobRequest, partition: str, head: QueuedJob | None, factors: Factors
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
        if _is_set_by_hand(own):
            yield _SET_BY_HAND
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
    other_cause = _other_cause(job, head, own, of_head)
    largest = max(gaps, key=lambda name: gaps[name], default=None)
    if other_cause:
        yield other_cause
    elif largest is None or gaps[largest] <= 0:
        yield "The gap is smaller than the rounding of the factors."
    else:
        yield f"The largest part of the gap is {largest}."
        if largest == FAIR_SHARE:
            yield from _fair_share(reading, job, partition)


def _fair_share(reading: Reading, job: JobRequest, partition: str) -> Iterator[str]:
    """Yield what decides the fair-share factor of the job's association."""
    reading.read_more(["fairshare"])
    if not reading.up("fairshare"):
        return
    sentence = job_share_sentence(reading.snapshot, job.user, job.account, partition)
    if sentence:
        yield sentence


def _priorities_alone(job: JobRequest, partition: str, head: QueuedJob | None) -> Iterator[Table]:
    """Yield squeue's priorities, for when sprio has no factors."""
    if head:
        rows = [["total", job.priority, head.priority]]
        yield Table((f"Priority in {partition}", ">this job", ">the head"), rows)


def _points(factors: PriorityFactors) -> dict[str, int]:
    """Return what each factor adds to the priority."""
    points = {
        FAIR_SHARE: factors.fairshare,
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


def _other_cause(
    job: JobRequest,
    head: QueuedJob,
    own: PriorityFactors,
    of_head: PriorityFactors,
) -> str:
    """Return why the head comes before the job if the factors do not tell, or else nothing."""
    if head.group.reservation and not job.reservation:
        return "The head comes first because it has a reservation."
    if of_head.priority == own.priority:
        return "The priorities are equal, and the head was submitted first."
    if of_head.priority < own.priority:
        return "The priorities changed while they were being read; ask again."
    if _is_set_by_hand(of_head):
        return "The head's priority does not come from the factors: an administrator set it."
    if _is_set_by_hand(own):
        return _SET_BY_HAND
    return ""
