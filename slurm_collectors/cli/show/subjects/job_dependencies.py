"""The state of the jobs that a pending job depends on."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....model.queue import JobRequest
from ....tables import counted
from .job_words import count_by_state, is_pending, moment
from .parts import Fact
from .reading import Reading

# Each costs an RPC.
MAX_LOOKED_UP = 3
DEPENDED_ON = "the jobs that it depends on"
# afterany:6(unfulfilled),afterok:7_*(failed),afterok:8_3(unfulfilled),after:9+10(unfulfilled)
# `_*` is a whole array, and `+10` a delay in minutes. Slurm drops what is fulfilled.
_JOB = re.compile(r":([0-9]{1,10}(?:_[0-9]{1,10})?)")


def dependency_facts(reading: Reading, job: JobRequest) -> Iterator[Fact]:
    """Yield the job's dependency as Slurm words it, and the state of the first jobs in it."""
    yield "Depends on", job.dependency
    job_ids = list(dict.fromkeys(_JOB.findall(job.dependency)))
    for job_id in job_ids[:MAX_LOOKED_UP]:
        answer = reading.job_lookup.requests(job_id)
        reading.note(DEPENDED_ON, answer.status)
        if answer.records is None:
            return
        yield f"  {job_id}", _state(reading, job_id, answer.records)
    if len(job_ids) > MAX_LOOKED_UP:
        yield "  ...", f"and {counted(len(job_ids) - MAX_LOOKED_UP, 'more job')}"


def _state(reading: Reading, job_id: str, rows: list[JobRequest]) -> str:
    """Return text such as `RUNNING, ends by 2026-03-01 14:00 (in 3 h)`."""
    if not rows:
        if "jobs" in reading.snapshot.settings.hidden:
            return "not found: it has ended, or PrivateData=jobs hides it"
        return "not found: it has ended, or is on another cluster"
    job = rows[0]
    is_whole_array = "[" in job.id and "_" not in job_id
    if len(rows) > 1 or is_whole_array:
        return count_by_state(rows)
    if is_pending(job):
        return f"PENDING, reason {job.reason_text}"
    if job.slurm_state == "RUNNING":
        if job.time_limit is None:
            return "RUNNING, with no time limit"
        return f"RUNNING, ends by {moment(job.end, reading.snapshot.time)}"
    return job.slurm_state
