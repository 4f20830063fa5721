"""The measurements of slurm-influxdb.

Each is named `<grouping>_<reading>`, as in `user_cpu_usage`. It has one tag, named for the
grouping, and one float field, named for the reading.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Callable

from ..metrics.declare import Metric, Row, metric
from ..metrics.view import View
from ..metrics.workload import count_jobs, in_state, totals
from ..model.jobs import JobGroup
from ..model.nodes import Node
from ..points import Field, Fields

SECTIONS = ("nodes", "jobs")
# The `partition` of the whole cluster's row, which replaces that of a partition of this name.
WHOLE_CLUSTER = "ALL"

_Jobs = list[JobGroup]


# Readings of nodes


def _cpus(nodes: list[Node]) -> tuple[int, int]:
    """Return the nodes' total and allocated CPUs."""
    total = sum([node.cpus_installed for node in nodes])
    allocated = sum([node.cpus_allocated for node in nodes])
    return total, allocated


def _gpus(nodes: list[Node]) -> tuple[int, int]:
    """Return the nodes' total and allocated GPUs."""
    total = 0
    allocated = 0
    for node in nodes:
        for gpus in node.gpus:
            total += gpus.configured
            allocated += gpus.allocated
    return total, allocated


def _memory(nodes: list[Node]) -> tuple[int, int]:
    """Return the nodes' total and allocated memory."""
    total = sum([node.memory_installed for node in nodes])
    allocated = sum([node.memory_allocated for node in nodes])
    return total, allocated


def _nodes_by_partition(view: View) -> dict[str, list[Node]]:
    nodes = [node for node, _bucket in view.nodes_with_buckets]
    members = defaultdict(list)
    for node in nodes:
        for name in node.partitions:
            members[name].append(node)
    by_partition = {name: members[name] for name in view.partition_names}
    by_partition[WHOLE_CLUSTER] = nodes
    return by_partition


def _node_metrics(
    resource: str, noun: str, unit: str, sum_over: Callable[[list[Node]], tuple[int, int]]
) -> list[Metric]:
    """Declare a resource's three measurements by partition: total, usage, and usage in percent."""

    def total(nodes: list[Node]) -> float:
        configured, _allocated = sum_over(nodes)
        return configured

    def usage(nodes: list[Node]) -> float:
        _configured, allocated = sum_over(nodes)
        return allocated

    def percent(nodes: list[Node]) -> float:
        configured, allocated = sum_over(nodes)
        return allocated / configured * 100 if configured else 0

    total_help = f"{noun} of the partition's nodes, whatever their state."
    usage_help = f"{noun} that jobs hold on the partition's nodes."
    percent_help = f"{noun} in use, in percent of the total, or 0 if there is none."
    return [
        _node_metric(Field(f"{resource}_total", float, unit, total_help), total),
        _node_metric(Field(f"{resource}_usage", float, unit, usage_help), usage),
        _node_metric(Field(f"{resource}_usage_pc", float, "percent", percent_help), percent),
    ]


def _node_metric(reading: Field, value_of: Callable[[list[Node]], float]) -> Metric:
    @metric(
        f"partition_{reading.name}",
        reading.help,
        tags=("partition",),
        sections=("nodes",),
        fields=(reading,),
        native=False,
    )
    def rows(view: View) -> Iterator[Row]:
        for name, nodes in _nodes_by_partition(view).items():
            yield (name,), {reading.name: float(value_of(nodes))}

    return rows


# Readings of jobs

_CPU_USAGE = Field("cpu_usage", float, "", "CPUs that running jobs hold.", summable=True)
_GPU_USAGE = Field("gpu_usage", float, "", "GPUs that running jobs hold.", summable=True)
_MEM_USAGE = Field("mem_usage", float, "bytes", "Memory that running jobs hold.", summable=True)
_JOBS_RUNNING = Field("jobs_running", float, "", "Running jobs.", summable=True)
_JOBS_PENDING = Field("jobs_pending", float, "", "Pending jobs.", summable=True)
_QUEUE_TIME = Field(
    "queue_time", float, "seconds", "The mean from submit to start, over running jobs."
)
_PARTITION_READINGS = (_JOBS_RUNNING, _JOBS_PENDING, _QUEUE_TIME)
_OWNER_READINGS = (_CPU_USAGE, _GPU_USAGE, _MEM_USAGE, *_PARTITION_READINGS)


def _job_reading(reading: Field, jobs: _Jobs) -> float:
    """Return the value of one of the readings above, over these jobs."""
    if reading is _JOBS_PENDING:
        return count_jobs(in_state(jobs, "pending"))
    running = in_state(jobs, "running")
    count, cpus, gpus, memory = totals(running)
    if reading is _JOBS_RUNNING:
        return count
    if reading is _CPU_USAGE:
        return cpus
    if reading is _GPU_USAGE:
        return gpus
    if reading is _MEM_USAGE:
        return memory
    queued_seconds = sum(group.queued_seconds for group in running)
    return queued_seconds / count if count else 0


def _jobs_by_partition(view: View) -> dict[str, _Jobs]:
    merged = view.merged_jobs_by_partition
    by_partition = {name: merged.get(name, []) for name in view.partition_names}
    by_partition[WHOLE_CLUSTER] = view.jobs
    return by_partition


def _job_metric(
    grouping: str, reading: Field, section: str, jobs_by_name: Callable[[View], dict[str, _Jobs]]
) -> Metric:
    def fields(view: View, jobs: _Jobs) -> Fields:
        if reading is _GPU_USAGE and not view.gpus_known:
            return {}
        return {reading.name: float(_job_reading(reading, jobs))}

    def no_jobs(view: View) -> Fields:
        return fields(view, [])

    @metric(
        f"{grouping}_{reading.name}",
        reading.help,
        tags=(grouping,),
        sections=(section,),
        fields=(reading,),
        # Partitions and groups have a row with or without jobs, so their series never end.
        ended=no_jobs if grouping in ("user", "ldap_attrib") else None,
        fold=("user", reading.name) if grouping == "user" else None,
        native=False,
    )
    def rows(view: View) -> Iterator[Row]:
        for name, jobs in jobs_by_name(view).items():
            yield (name,), fields(view, jobs)

    return rows


def _owner_metrics(
    grouping: str, section: str, jobs_by_name: Callable[[View], dict[str, _Jobs]]
) -> list[Metric]:
    """Declare the six measurements of users, of groups or of an LDAP attribute."""
    return [_job_metric(grouping, reading, section, jobs_by_name) for reading in _OWNER_READINGS]


METRICS = [
    *_node_metrics("cpu", "CPUs", "", _cpus),
    *_node_metrics("gpu", "GPUs", "", _gpus),
    *_node_metrics("mem", "Memory", "bytes", _memory),
    _job_metric("partition", _JOBS_RUNNING, "jobs", _jobs_by_partition),
    _job_metric("partition", _JOBS_PENDING, "jobs", _jobs_by_partition),
    _job_metric("partition", _QUEUE_TIME, "jobs", _jobs_by_partition),
    *_owner_metrics("user", "jobs", lambda view: view.jobs_by_login),
    *_owner_metrics("group", "groups", lambda view: view.jobs_by_group),
    *_owner_metrics("ldap_attrib", "ldap", lambda view: view.jobs_by_ldap),
]
