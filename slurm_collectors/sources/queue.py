"""Single jobs from the records of slurmrestd and pyslurm, which give a job's id in parts."""

from __future__ import annotations

from typing import NamedTuple

from ..model.jobs import JobGroup
from ..model.queue import QueuedJob
from .jobs import ENDED, array_tasks


class JobRecord(NamedTuple):
    """What slurmctld has of a job besides its group. None means that a value is not set."""

    raw_id: int
    array_job_id: int | None
    array_task_id: int | None
    pending_tasks: str | None
    """Such as `1-99:2%5`."""
    het_job_id: int | None
    het_job_offset: int | None
    priority: int | None
    reason_text: str
    submit: int | None
    eligible: int | None
    start: int | None


def add_to_queue(queue: list[QueuedJob], group: JobGroup, record: JobRecord) -> None:
    """Add a job that has been counted in `group`, unless it has ended."""
    if group.slurm_state in ENDED:
        return
    count = 1
    if record.pending_tasks:
        count, _ = array_tasks(record.pending_tasks)
    job = QueuedJob(
        id=_printed_id(record),
        raw_id=record.raw_id,
        group=group,
        count=count,
        priority=record.priority,
        reason_text=record.reason_text,
        # Slurm gives 0 for a time that has not come.
        submit=record.submit or None,
        eligible=record.eligible or None,
        start=record.start or None,
    )
    queue.append(job)


def _printed_id(record: JobRecord) -> str:
    """Return a job's id as squeue prints it."""
    if record.pending_tasks:
        return f"{record.array_job_id}_[{record.pending_tasks}]"
    if record.array_job_id:
        return f"{record.array_job_id}_{record.array_task_id or 0}"
    if record.het_job_id:
        return f"{record.het_job_id}+{record.het_job_offset or 0}"
    return str(record.raw_id)
