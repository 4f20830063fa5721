"""`/jobs`."""

from __future__ import annotations

from msgspec import Struct

from ...model.jobs import JobGroup
from ...model.snapshot import Reading
from ..job_records import JobKey, Queue
from .decode import Envelope, Number, Text, Words, rows, whole, words

_ENDING = ("COMPLETING", "STAGE_OUT", "REVOKED")


class _Job(Struct, gc=False):
    """No field has a default, so one that a later version renames is noticed."""

    job_state: Words
    partition: Text
    user_id: int
    user_name: Text
    account: Text
    qos: Text
    resv_name: Text
    tres_alloc_str: Text
    tres_req_str: Text
    state_reason: Text
    state_description: Text
    array_task_string: Text
    submit_time: Number
    eligible_time: Number
    start_time: Number


def parse_jobs(members: Envelope, reading: Reading) -> list[JobGroup]:
    queue = Queue(reading)

    def add(job: _Job) -> None:
        key = JobKey(
            state_of(words(job.job_state)),
            job.partition or "",
            job.user_id,
            job.user_name or "",
            job.account or "",
            job.qos or "",
            job.resv_name or "",
            job.tres_alloc_str or job.tres_req_str or "",
            job.state_description or job.state_reason or "",
        )
        times = whole(job.submit_time), whole(job.eligible_time), whole(job.start_time)
        queue.add(key, job.array_task_string or "", *times)

    for _ in rows(members, "jobs", _Job, add, reading):
        pass
    return queue.groups()


def state_of(state: list[str]) -> str:
    """From v0.0.40, the base state and then its flags. Before, the one word that squeue prints."""
    if not state:
        raise ValueError("a job with no state")
    return next((flag for flag in _ENDING if flag in state), state[0])
