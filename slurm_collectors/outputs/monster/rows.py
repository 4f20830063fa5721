"""A Snapshot as MonSter's rows, short of what depends on a site's tables: node ids and layout."""

from __future__ import annotations

from typing import Optional, Union

from msgspec import Struct

from ...model.job_detail import JobDetail
from ...model.nodes import Node
from ...model.snapshot import Snapshot

MAX_INT = (1 << 31) - 1
MIB = 1 << 20
# The end that Slurm gives a job with no time limit.
YEAR = 365 * 86400
_STATE_NUMBERS = {"ALLOCATED": 1, "MIXED": 1, "IDLE": 0}

Cell = Union[int, float, str, None, list[Union[int, str, None]]]
Row = dict[str, Cell]


class Rows(Struct):
    timestamp: int
    by_node: dict[str, dict[str, Row]]
    """By table, then by Slurm's name of the node."""
    jobs: list[JobDetail]

    @property
    def count(self) -> int:
        return sum(map(len, self.by_node.values())) + len(self.jobs)


def rows_of(snapshot: Snapshot, timestamp: int) -> Rows:
    by_node: dict[str, dict[str, Row]] = {}
    for node in snapshot.nodes or ():
        for table, value in _readings(node).items():
            by_node.setdefault(table, {})[node.name] = {"value": value}
    jobs = snapshot.job_details or []
    held: dict[str, dict[int, Optional[int]]] = {}
    for job in sorted(jobs, key=lambda job: job.id):
        if job.state == "RUNNING":
            for name in job.nodes:
                held.setdefault(name, {})[min(job.id, MAX_INT)] = job.cpus_by_node.get(name)
    by_node["node_jobs"] = {
        name: {"jobs": list(cpus), "cpus": list(cpus.values())} for name, cpus in held.items()
    }
    return Rows(timestamp, by_node, jobs)


def _readings(node: Node) -> Row:
    """A node that reports no load or free memory has no row for it."""
    readings: Row = {"state": [node.state, *sorted(node.flags)]}
    if node.load is not None:
        readings["cpu_load"] = min(round(node.load * 100), MAX_INT)
    if node.os_memory_free is not None and node.memory_installed:
        # RealMemory may be set below what the node has, and so below what is free.
        used = max(0, node.memory_installed - node.os_memory_free)
        readings["memory_used"] = min(used // MIB, MAX_INT)
        readings["memoryusage"] = round(used / node.memory_installed * 100, 2)
    return readings


def state_number(words: Cell) -> int:
    """A node's state in Omnia's layout."""
    assert isinstance(words, list)
    return _STATE_NUMBERS.get(str(words[0]), -1)


def job_row(job: JobDetail, hostnames: dict[str, str], has_arrays: bool) -> Row:
    """The older layout has a job's wait status as its exit code; the later one, the code alone."""
    shift = 8 if has_arrays else 0
    is_open_ended = job.start and not job.end and job.state in ("RUNNING", "SUSPENDED")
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
        "memory_per_node": job.memory_per_node and job.memory_per_node // MIB,
        "memory_per_cpu": job.memory_per_cpu and job.memory_per_cpu // MIB,
        "priority": job.priority,
        "time_limit": job.time_limit and job.time_limit // 60,
        "deadline": job.deadline or 0,
        "submit_time": job.submit or 0,
        "preempt_time": job.preempted or 0,
        "suspend_time": job.suspended or 0,
        "eligible_time": job.eligible or 0,
        "start_time": job.start or 0,
        "end_time": (job.start or 0) + YEAR if is_open_ended else job.end or 0,
        "resize_time": job.resized or 0,
        "restart_cnt": job.restarts,
        "exit_code": job.wait_status and job.wait_status >> shift,
        "derived_exit_code": job.derived_wait_status and job.derived_wait_status >> shift,
    }
    return {key: min(v, MAX_INT) if type(v) is int else v for key, v in row.items()}
