"""`/jobs` again, with each job in full."""

from __future__ import annotations

from typing import Any, Union

from msgspec import Struct, field

from ... import hostlists
from ...model.job_detail import JobDetail
from ...model.snapshot import SectionStatus
from ..jobs import user_of
from .decode import Envelope, Number, Text, Words, parse_int, rows, words
from .jobs import state_of

MIB = 1 << 20


class _Signal(Struct):
    id: Number = None


class _Exit(Struct):
    """From v0.0.40. v0.0.39 has a wrapped wait status, and the versions before it a plain one."""

    return_code: Number = None
    signal: _Signal = field(default_factory=_Signal)
    number: Number = None


class _Job(Struct):
    job_id: int
    array_job_id: Number
    array_task_id: Number
    name: Text
    job_state: Words
    user_id: int
    user_name: Text
    group_id: int
    cluster: Text
    partition: Text
    command: Text
    current_working_directory: Text
    batch_flag: bool
    batch_host: Text
    nodes: Text
    node_count: Number
    cpus: Number
    tasks: Number
    tasks_per_node: Number
    cpus_per_task: Number
    memory_per_node: Number
    memory_per_cpu: Number
    priority: Number
    time_limit: Number
    deadline: Number
    submit_time: Number
    preempt_time: Number
    suspend_time: Number
    eligible_time: Number
    start_time: Number
    end_time: Number
    resize_time: Number
    restart_cnt: Number
    exit_code: Union[int, _Exit, None]
    derived_exit_code: Union[int, _Exit, None]
    job_resources: Union[dict[str, Any], None] = None


def parse_job_details(members: Envelope, status: SectionStatus) -> list[JobDetail]:
    return rows(members, "jobs", _Job, _detail, status)


def _detail(job: _Job) -> JobDetail:
    detail = JobDetail(
        id=job.job_id,
        array_id=parse_int(job.array_job_id) or None,
        array_task=parse_int(job.array_task_id),
        name=job.name or "",
        state=state_of(words(job.job_state)),
        uid=job.user_id,
        user=user_of(job.user_name or "", job.user_id),
        gid=job.group_id,
        cluster=job.cluster or "",
        partition=job.partition or "",
        command=job.command or "",
        directory=job.current_working_directory or "",
        is_batch=job.batch_flag,
        batch_host=job.batch_host or "",
        nodes=hostlists.expand(job.nodes or ""),
        node_count=parse_int(job.node_count),
        cpus=parse_int(job.cpus),
        tasks=parse_int(job.tasks),
        tasks_per_node=parse_int(job.tasks_per_node),
        cpus_per_task=parse_int(job.cpus_per_task),
        priority=parse_int(job.priority),
        time_limit=_times(job.time_limit, 60),
        deadline=parse_int(job.deadline) or None,
        submit=parse_int(job.submit_time) or None,
        preempted=parse_int(job.preempt_time) or None,
        eligible=parse_int(job.eligible_time) or None,
        start=parse_int(job.start_time) or None,
        end=parse_int(job.end_time) or None,
        resized=parse_int(job.resize_time) or None,
        restarts=parse_int(job.restart_cnt),
        wait_status=_wait_status(job.exit_code),
        derived_wait_status=_wait_status(job.derived_exit_code),
        memory_per_node=_times(job.memory_per_node, MIB),
        memory_per_cpu=_times(job.memory_per_cpu, MIB),
        suspended=parse_int(job.suspend_time) or None,
    )
    try:
        counts = _counts(job.job_resources or {}, detail.nodes)
    except (AttributeError, KeyError, TypeError):
        # A shape that we have not met costs this one field.
        counts = {}
    detail.cpus_by_node = detail.spread(counts)
    return detail


def _times(value: Number, unit: int) -> int | None:
    number = parse_int(value)
    return number and number * unit


def _wait_status(status: int | _Exit | None) -> int | None:
    if not isinstance(status, _Exit):
        return parse_int(status)
    if status.number is not None:
        return parse_int(status.number)
    return (parse_int(status.return_code) or 0) << 8 | (parse_int(status.signal.id) or 0)


def _counts(resources: dict[str, Any], nodes: list[str]) -> dict[str, int]:
    """CPUs by node from v0.0.41 on and in v0.0.37. The versions between list only cores."""
    if isinstance(resources.get("nodes"), dict):
        return {each["name"]: each["cpus"]["count"] for each in resources["nodes"]["allocation"]}
    allocated = resources.get("allocated_nodes", [])
    if isinstance(allocated, dict):
        return {name: allocated[str(index)]["cpus"] for index, name in enumerate(nodes)}
    return {
        each["nodename"]: sum(
            word.startswith("allocated")
            for socket in each["sockets"].values()
            for word in socket["cores"].values()
        )
        for each in allocated
    }
