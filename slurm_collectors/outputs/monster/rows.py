"""Turns a Snapshot into MonSter's rows. Node ids and the layout are left to the site's tables."""

from __future__ import annotations

from typing import Union

from msgspec import Struct

from ...model.job_detail import JobDetail
from ...model.nodes import Node
from ...model.snapshot import Snapshot

# The largest of PostgreSQL's INT.
MAX_INT = (1 << 31) - 1
MIB = 1 << 20
# Slurm ends a job with no time limit this long after its start.
YEAR = 365 * 86400
_STATE_NUMBERS = {"ALLOCATED": 1, "MIXED": 1, "IDLE": 0}
_ANY_OTHER_STATE = -1

Cell = Union[int, float, str, None, list[Union[int, str, None]]]
Row = dict[str, Cell]


class Rows(Struct):
    """One collection, as it waits in the queue."""

    timestamp: int
    by_node: dict[str, dict[str, Row]]
    """By table, then by Slurm's name of the node."""
    jobs: list[JobDetail]

    @property
    def count(self) -> int:
        node_rows = sum(len(rows) for rows in self.by_node.values())
        return node_rows + len(self.jobs)


def rows_of(snapshot: Snapshot, timestamp: int) -> Rows:
    by_node: dict[str, dict[str, Row]] = {}
    for node in snapshot.nodes or ():
        for table, value in _values_by_table(node).items():
            by_node.setdefault(table, {})[node.name] = {"value": value}
    jobs = snapshot.job_details or []
    by_node["node_jobs"] = _node_jobs(jobs)
    return Rows(timestamp, by_node, jobs)


def _values_by_table(node: Node) -> dict[str, Cell]:
    """Return a node's value for each table. If it reports no load or free memory, it has none."""
    values: dict[str, Cell] = {"state": [node.state, *sorted(node.flags)]}
    if node.load is not None:
        values["cpu_load"] = min(round(node.load * 100), MAX_INT)
    if node.os_memory_free is not None and node.memory_installed:
        # RealMemory may be set below what the node has, and so below what is free.
        used = max(0, node.memory_installed - node.os_memory_free)
        values["memory_used"] = min(used // MIB, MAX_INT)
        values["memoryusage"] = round(used / node.memory_installed * 100, 2)
    return values


def _node_jobs(jobs: list[JobDetail]) -> dict[str, Row]:
    """Return for each busy node the ids of its running jobs, and their CPUs in the same order."""
    cpus_by_node_and_job: dict[str, dict[int, int | None]] = {}
    for job in sorted(jobs, key=lambda job: job.id):
        if job.state != "RUNNING":
            continue
        job_id = min(job.id, MAX_INT)
        for name in job.nodes:
            cpus_by_job = cpus_by_node_and_job.setdefault(name, {})
            cpus_by_job[job_id] = job.cpus_by_node.get(name)
    return {
        name: {"jobs": list(cpus_by_job), "cpus": list(cpus_by_job.values())}
        for name, cpus_by_job in cpus_by_node_and_job.items()
    }


def state_number(state_and_flags: Cell) -> int:
    """Return a state such as ["MIXED", "DRAIN"] as the number that Omnia's layout stores."""
    assert isinstance(state_and_flags, list)
    state = str(state_and_flags[0])
    return _STATE_NUMBERS.get(state, _ANY_OTHER_STATE)


def job_row(job: JobDetail, hostnames: dict[str, str], has_arrays: bool) -> Row:
    """Return a job's row of slurm.jobs. `has_arrays` is true for the later MonSter's layout."""
    # Omnia's layout stores the whole wait status. The later one stores the exit code, which is
    # the status's second byte.
    status_divisor = 256 if has_arrays else 1
    end_time = job.end or 0
    if job.start and not job.end and job.state in ("RUNNING", "SUSPENDED"):
        end_time = job.start + YEAR
    row: Row = {
        "job_id": job.id,
        "array_job_id": job.array_id or 0,
        "array_task_id": job.array_task,
        "name": job.name,
        "job_state": [job.state] if has_arrays else job.state,
        "user_id": job.uid,
        "user_name": job.user,
        "group_id": job.gid,
        "cluster": job.cluster,
        "partition": job.partition,
        "command": job.command,
        "current_working_directory": job.directory,
        "batch_flag": job.is_batch,
        "batch_host": job.batch_host,
        "nodes": [hostnames.get(name, name) for name in job.nodes],
        "node_count": job.node_count,
        "cpus": job.cpus,
        "tasks": job.tasks,
        "tasks_per_node": job.tasks_per_node,
        "cpus_per_task": job.cpus_per_task,
        "memory_per_node": _divided(job.memory_per_node, MIB),
        "memory_per_cpu": _divided(job.memory_per_cpu, MIB),
        "priority": job.priority,
        "time_limit": _divided(job.time_limit, 60),
        "deadline": job.deadline or 0,
        "submit_time": job.submit or 0,
        "preempt_time": job.preempted or 0,
        "suspend_time": job.suspended or 0,
        "eligible_time": job.eligible or 0,
        "start_time": job.start or 0,
        "end_time": end_time,
        "resize_time": job.resized or 0,
        "restart_cnt": job.restarts,
        "exit_code": _divided(job.wait_status, status_divisor),
        "derived_exit_code": _divided(job.derived_wait_status, status_divisor),
    }
    for column, value in row.items():
        if isinstance(value, int) and value > MAX_INT:
            row[column] = MAX_INT
    return row


def _divided(value: int | None, divisor: int) -> int | None:
    if value is None:
        return None
    return value // divisor
