"""The head of a partition's queue."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from ....metrics.workload import count_jobs, eligible
from ....model.jobs import JobGroup
from ....model.queue import QueuedJob, waiting_in
from ....model.users import canonical_user
from ....tables import BRIEF_ROWS, Cell, Table, counted, duration
from ..large_jobs import short_id
from .job_place import MAX_ASKED, PRIORITIES
from .parts import Part
from .reading import Reading

_HEADINGS = ("Head of the queue", "user", ">priority", ">nodes", ">CPUs", ">GPUs", ">for", "reason")


def head_of_queue(reading: Reading, partition: str, jobs: list[JobGroup]) -> Iterator[Part]:
    """Yield the eligible jobs that Slurm tries first, and how many follow them."""
    eligible_count = count_jobs(eligible(jobs))
    if not eligible_count:
        return
    line = waiting_in(reading.snapshot.queue or (), partition)
    if not line:
        yield ""
        yield "The head of the queue is unknown without the single jobs."
        return
    priorities = _priorities_in(reading, partition, line)
    if priorities:
        corrected = [_with_priority(job, priorities) for job in line]
        line = waiting_in(corrected, partition)

    head = line[:BRIEF_ROWS]
    yield Table(_HEADINGS, [_job_row(reading, job) for job in head])
    behind = eligible_count - sum(job.count for job in head)
    if behind > 0:
        yield f"Behind these: {counted(behind, 'eligible job')}."
    if not reading.is_whole("jobs"):
        yield "Jobs that could not be read may be ahead of these."
    if any(_is_in_several(job) and job.raw_id not in priorities for job in head):
        yield "A job in several partitions is placed by squeue's one priority, which may differ."


def _is_in_several(job: QueuedJob) -> bool:
    return len(job.group.partitions) > 1


def _priorities_in(reading: Reading, partition: str, line: list[QueuedJob]) -> dict[int, int]:
    """Return, by raw id, the priority in this partition of the first jobs that have several.

    squeue prints one priority for such a job, and only sprio has one for each partition.
    """
    raw_ids = [job.raw_id for job in line if _is_in_several(job)]
    if not raw_ids:
        return {}
    answer = reading.job_lookup.priorities(set(raw_ids[:MAX_ASKED]))
    if not answer.status.unsupported:
        reading.note(PRIORITIES, answer.status)
    return {row.raw_id: row.priority for row in answer.records or () if row.partition == partition}


def _with_priority(job: QueuedJob, priorities: dict[int, int]) -> QueuedJob:
    if job.raw_id not in priorities:
        return job
    return replace(job, priority=priorities[job.raw_id])


def _job_row(reading: Reading, job: QueuedJob) -> list[Cell]:
    """Return a job's row. For an array, the figures are those of each task."""
    group = job.group
    gpus = group.each.gpus if reading.view.gpus_known else None
    waited = None
    if job.eligible:
        waited = duration(max(0, reading.snapshot.time - job.eligible))
    labels = [short_id(job.id), canonical_user(group.user)]
    return [*labels, job.priority, group.nodes, group.each.cpus, gpus, waited, group.reason]
