"""`/jobs/`, with a record for each job. Only the `monster` output needs it."""

from __future__ import annotations

from typing import Any, Optional, Union

from msgspec import Struct, field

from ... import hostlists
from ...model.job_detail import JobDetail
from ...model.snapshot import SectionStatus
from ..jobs import user_of
from ..tres import MIB
from .decode import Envelope, read_rows
from .jobs import state_of
from .values import Number, Text, Words, parse_int, parse_words

_MINUTE = 60
# A wait status, as waitpid(2) gives it, has the exit code above the signal's byte.
_EXIT_CODE_SHIFT = 8


class _Signal(Struct):
    id: Number = None


class _ExitCode(Struct):
    # From v0.0.40.
    return_code: Number = None
    signal: _Signal = field(default_factory=_Signal)
    # Only in v0.0.39, where it is a wait status.
    number: Number = None


class _JobRow(Struct):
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
    exit_code: Union[int, _ExitCode, None]
    derived_exit_code: Union[int, _ExitCode, None]
    job_resources: Optional[dict[str, Any]] = None


# {"jobs": [{"job_id": 2, "job_state": ["RUNNING"], "user_id": 3002, "group_id": 3002,
#            "cluster": "lab", "partition": "all", "nodes": "c02", "batch_flag": false,
#            "cpus": {"number": 8}, "memory_per_cpu": {"number": 1500},
#            "exit_code": {...}, "job_resources": {...}}]}
def parse_job_details(answer: Envelope, status: SectionStatus) -> list[JobDetail]:
    """Return every job that the controller still has, ended ones included."""
    return read_rows(answer, "jobs", _JobRow, _job_detail, status)


def _job_detail(row: _JobRow) -> JobDetail:
    detail = JobDetail(
        id=row.job_id,
        array_id=parse_int(row.array_job_id) or None,
        array_task=parse_int(row.array_task_id),
        name=row.name or "",
        state=state_of(parse_words(row.job_state)),
        uid=row.user_id,
        user=user_of(row.user_name or "", row.user_id),
        gid=row.group_id,
        cluster=row.cluster or "",
        partition=row.partition or "",
        command=row.command or "",
        directory=row.current_working_directory or "",
        is_batch=row.batch_flag,
        batch_host=row.batch_host or "",
        nodes=hostlists.expand(row.nodes or ""),
        node_count=parse_int(row.node_count),
        cpus=parse_int(row.cpus),
        tasks=parse_int(row.tasks),
        tasks_per_node=parse_int(row.tasks_per_node),
        cpus_per_task=parse_int(row.cpus_per_task),
        memory_per_node=_scaled(row.memory_per_node, MIB),
        memory_per_cpu=_scaled(row.memory_per_cpu, MIB),
        priority=parse_int(row.priority),
        time_limit=_scaled(row.time_limit, _MINUTE),
        # Slurm gives 0 for a time that has not come.
        deadline=parse_int(row.deadline) or None,
        submit=parse_int(row.submit_time) or None,
        eligible=parse_int(row.eligible_time) or None,
        start=parse_int(row.start_time) or None,
        end=parse_int(row.end_time) or None,
        preempted=parse_int(row.preempt_time) or None,
        suspended=parse_int(row.suspend_time) or None,
        resized=parse_int(row.resize_time) or None,
        restarts=parse_int(row.restart_cnt),
        wait_status=_wait_status(row.exit_code),
        derived_wait_status=_wait_status(row.derived_exit_code),
    )
    try:
        cpus_by_node = _cpus_by_node(row.job_resources or {}, detail.nodes)
    except (AttributeError, KeyError, TypeError):
        # A shape that we have not met costs this one field.
        cpus_by_node = {}
    detail.cpus_by_node = detail.scale_cpus_by_node(cpus_by_node)
    return detail


def _scaled(value: Number, unit: int) -> int | None:
    """Return a count of MiB or of minutes as bytes or seconds, or None if it is not set."""
    number = parse_int(value)
    return None if number is None else number * unit


# v0.0.38: 0
# v0.0.42: {"status": ["SUCCESS"], "return_code": {"number": 0}, "signal": {"id": {"set": false}}}
def _wait_status(exit_code: int | _ExitCode | None) -> int | None:
    """Return an exit code and a signal as one wait status, as versions before v0.0.40 give it."""
    if not isinstance(exit_code, _ExitCode):
        return parse_int(exit_code)
    if exit_code.number is not None:
        return parse_int(exit_code.number)
    return_code = parse_int(exit_code.return_code) or 0
    signal = parse_int(exit_code.signal.id) or 0
    return (return_code << _EXIT_CODE_SHIFT) | signal


def _cpus_by_node(job_resources: dict[str, Any], node_names: list[str]) -> dict[str, int]:
    """Return a job's CPUs on each node. v0.0.38 to v0.0.40 list only cores, which are counted."""
    # From v0.0.41: {"nodes": {"allocation": [{"name": "c02", "cpus": {"count": 8, "used": 0}}]}}
    nodes = job_resources.get("nodes")
    if isinstance(nodes, dict):
        return {node["name"]: node["cpus"]["count"] for node in nodes["allocation"]}

    # v0.0.37: {"allocated_nodes": {"0": {"cpus": 8}}}
    allocated = job_resources.get("allocated_nodes", [])
    if isinstance(allocated, dict):
        return {name: allocated[str(index)]["cpus"] for index, name in enumerate(node_names)}

    # Between them: {"allocated_nodes": [{"nodename": "c02",
    #                                     "sockets": {"0": {"cores": {"0": "allocated"}}}}]}
    cores_by_node = {}
    for node in allocated:
        cores = 0
        for socket in node["sockets"].values():
            for core_state in socket["cores"].values():
                if core_state.startswith("allocated"):
                    cores += 1
        cores_by_node[node["nodename"]] = cores
    return cores_by_node
