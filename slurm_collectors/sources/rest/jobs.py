"""`/jobs`, added up into groups of jobs that are alike."""

from __future__ import annotations

from msgspec import Struct

from ...model.jobs import JobGroup
from ...model.queue import QueuedJob
from ...model.snapshot import SectionStatus
from ..jobs import JobAggregator, JobWords, PreemptionFacts, group_of
from ..queue import JobRecord, add_to_queue
from .decode import Envelope, read_rows
from .values import Number, Text, Words, parse_int, parse_words

# The flags that decide how a job counts, whatever its base state is.
_ENDING_FLAGS = ("COMPLETING", "STAGE_OUT", "REVOKED")
_CUT_ARRAY_ADVICE = "; start slurmrestd with SLURM_BITSTR_LEN=0 in its environment"


class _JobRow(Struct, gc=False):
    """No field of the counts has a default, so one that a later version renames is noticed."""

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
    job_id: int = 0
    node_count: Number = None


class _JobRowWithNodes(_JobRow, gc=False):
    """Adds the fields that are decoded only if a section needs to know where each job runs."""

    nodes: Text = None
    end_time: Number = None
    priority: Number = None
    het_job_id: Number = None
    het_job_id_set: Text = None


class _JobRowWithIds(_JobRowWithNodes, gc=False):
    """Adds the fields that are decoded only for the single jobs of the dataset `queue`."""

    array_job_id: Number = None
    array_task_id: Number = None
    het_job_offset: Number = None


# {"jobs": [{"job_state": ["RUNNING"], "state_reason": "None", "state_description": "",
#            "user_id": 3001, "user_name": "user1", "account": "physics", "qos": "high",
#            "partition": "gpu", "resv_name": "", "array_task_string": "", "nodes": "a1",
#            "tres_alloc_str": "cpu=8,mem=100G,node=1,billing=8,gres/gpu=3,gres/gpu:a100=3",
#            "submit_time": {"number": 1798372140}, "start_time": {"number": 1798372140}}]}
def parse_jobs(
    answer: Envelope,
    status: SectionStatus,
    with_places: bool = False,
    queue: list[QueuedJob] | None = None,
) -> list[JobGroup]:
    """Return the groups of jobs, and add each job to `queue`.

    With `with_places`, a group also has the nodes of its jobs.
    """
    jobs = JobAggregator[JobWords, Number](status, group_of, parse_int, _CUT_ARRAY_ADVICE)

    def add(row: _JobRow) -> None:
        # A plain tuple in the order of JobWords, since one is made for each job.
        key = (
            state_of(parse_words(row.job_state)),
            row.partition or "",
            row.user_id,
            row.user_name or "",
            row.account or "",
            row.qos or "",
            row.resv_name or "",
            row.tres_alloc_str or row.tres_req_str or "",
            row.state_description or row.state_reason or "",
            parse_int(row.node_count),
        )
        place = None
        preemption = None
        if with_places and isinstance(row, _JobRowWithNodes) and row.nodes:
            place = (row.nodes, row.end_time)
            het_job_id = parse_int(row.het_job_id)
            preemption = PreemptionFacts(parse_int(row.priority), het_job_id, row.het_job_id_set)
        tasks = row.array_task_string
        group = jobs.add(
            key, tasks, row.submit_time, row.eligible_time, row.start_time, place, preemption
        )
        if row.job_id and not group.job_id:
            group.job_id = str(row.job_id)
        if queue is not None and isinstance(row, _JobRowWithIds) and row.job_id:
            _add_to_queue(queue, group, row)

    row_type = _JobRow
    if queue is not None:
        row_type = _JobRowWithIds
    elif with_places:
        row_type = _JobRowWithNodes
    read_rows(answer, "jobs", row_type, add, status)
    return jobs.groups()


def _add_to_queue(queue: list[QueuedJob], group: JobGroup, row: _JobRowWithIds) -> None:
    record = JobRecord(
        raw_id=row.job_id,
        array_job_id=parse_int(row.array_job_id),
        array_task_id=parse_int(row.array_task_id),
        pending_tasks=row.array_task_string,
        het_job_id=parse_int(row.het_job_id),
        het_job_offset=parse_int(row.het_job_offset),
        priority=parse_int(row.priority),
        reason_text=row.state_description or row.state_reason or "",
        submit=parse_int(row.submit_time),
        eligible=parse_int(row.eligible_time),
        start=parse_int(row.start_time),
    )
    add_to_queue(queue, group, record)


def state_of(job_state: list[str]) -> str:
    """Return one word for a job's state: COMPLETING for `["CANCELLED", "COMPLETING"]`.

    From v0.0.40 the list is the base state and then its flags. Before, it is squeue's one word.
    """
    if not job_state:
        raise ValueError("a job with no state")
    for flag in _ENDING_FLAGS:
        if flag in job_state:
            return flag
    return job_state[0]
