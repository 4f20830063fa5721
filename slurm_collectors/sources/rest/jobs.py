"""`/jobs`."""

from __future__ import annotations

from msgspec import Struct

from ...model.jobs import JobGroup
from ...model.snapshot import SectionStatus
from ..jobs import JobAggregator, JobWords, Standing, group_of
from .decode import Envelope, Number, Text, Words, parse_int, rows, words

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


class _PlacedJob(_Job, gc=False):
    nodes: Text = None
    end_time: Number = None
    priority: Number = None
    het_job_id: Number = None
    het_job_id_set: Text = None


def parse_jobs(
    members: Envelope, status: SectionStatus, with_places: bool = False
) -> list[JobGroup]:
    advice = "; start slurmrestd with SLURM_BITSTR_LEN=0 in its environment"
    jobs = JobAggregator[JobWords, Number](status, group_of, parse_int, advice)

    def add(job: _Job) -> None:
        key = (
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
        place = None
        standing = None
        if isinstance(job, _PlacedJob) and job.nodes:
            place = job.nodes, job.end_time
            het_job_id = parse_int(job.het_job_id)
            standing = Standing(parse_int(job.priority), het_job_id, job.het_job_id_set)
        times = job.submit_time, job.eligible_time, job.start_time
        jobs.add(key, job.array_task_string, *times, place, standing)

    rows(members, "jobs", _PlacedJob if with_places else _Job, add, status)
    return jobs.groups()


def state_of(state: list[str]) -> str:
    """From v0.0.40, the base state and then its flags. Before, the one word that squeue prints."""
    if not state:
        raise ValueError("a job with no state")
    return next((flag for flag in _ENDING if flag in state), state[0])
