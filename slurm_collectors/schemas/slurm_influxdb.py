"""slurm-influxdb's names: measurement `<grouping>_<reading>`, one tag and one float field."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Callable

from ..metrics.declare import Metric, Row, metric
from ..metrics.view import View
from ..metrics.workload import in_state, totals
from ..model.jobs import JobGroup
from ..model.nodes import Node
from ..points import Field, Fields

SECTIONS = ("nodes", "jobs")
WHOLE_CLUSTER = "ALL"

Jobs = list[JobGroup]


def _queue_time(jobs: Jobs) -> float:
    running = in_state(jobs, "running")
    return sum(group.queued_seconds for group in running) / (totals(running)[0] or 1)


_JOB_READINGS: dict[str, tuple[str, str, Callable[[Jobs], float]]] = {
    "cpu_usage": ("", "CPUs that running jobs hold.", lambda j: totals(in_state(j, "running"))[1]),
    "gpu_usage": ("", "GPUs that running jobs hold.", lambda j: totals(in_state(j, "running"))[2]),
    "mem_usage": (
        "bytes",
        "Memory that running jobs hold.",
        lambda j: totals(in_state(j, "running"))[3],
    ),
    "jobs_running": ("", "Running jobs.", lambda j: totals(in_state(j, "running"))[0]),
    "jobs_pending": ("", "Pending jobs.", lambda j: totals(in_state(j, "pending"))[0]),
    "queue_time": ("seconds", "The mean from submit to start, over running jobs.", _queue_time),
}
# Each resource's noun and unit, and a node's total and usage.
_RESOURCES: dict[str, tuple[str, str, Callable[[Node], int], Callable[[Node], int]]] = {
    "cpu": ("CPUs", "", lambda node: node.cpus_installed, lambda node: node.cpus_allocated),
    "gpu": (
        "GPUs",
        "",
        lambda node: sum(gpus.configured for gpus in node.gpus),
        lambda node: sum(gpus.allocated for gpus in node.gpus),
    ),
    "mem": ("Memory", "bytes", lambda n: n.memory_installed, lambda n: n.memory_allocated),
}


def _partition_nodes(view: View) -> dict[str, list[Node]]:
    nodes = defaultdict(list)
    for node, _ in view.nodes_with_buckets:
        for name in node.partitions:
            nodes[name].append(node)
    # The cluster's row replaces that of a partition with the same name.
    every = [node for node, _ in view.nodes_with_buckets]
    return {**{name: nodes[name] for name in view.partition_names}, WHOLE_CLUSTER: every}


def _partition_jobs(view: View) -> dict[str, Jobs]:
    jobs = {name: view.merged_jobs_by_partition.get(name, []) for name in view.partition_names}
    return {**jobs, WHOLE_CLUSTER: view.jobs}


def _of_nodes(resource: str, kind: str) -> Metric:
    noun, unit, total_of, usage_of = _RESOURCES[resource]
    reading = f"{resource}_{kind}"
    help = {
        "total": f"{noun} of the partition's nodes, whatever their state.",
        "usage": f"{noun} that jobs hold on the partition's nodes.",
        "usage_pc": f"{noun} in use, in percent of the total, or 0 if there is none.",
    }[kind]

    def compute(view: View) -> Iterator[Row]:
        for name, nodes in _partition_nodes(view).items():
            total, usage = sum(map(total_of, nodes)), sum(map(usage_of, nodes))
            percent = usage / total * 100 if total else 0
            value = {"total": total, "usage": usage, "usage_pc": percent}[kind]
            yield (name,), {reading: float(value)}

    field = Field(reading, float, "percent" if kind == "usage_pc" else unit, help)
    return metric(
        f"partition_{reading}",
        help,
        tags=("partition",),
        sections=("nodes",),
        fields=(field,),
        native=False,
    )(compute)


def _of_jobs(
    grouping: str, section: str, jobs_of: Callable[[View], Mapping[str, Jobs]], reading: str
) -> Metric:
    unit, help, value_of = _JOB_READINGS[reading]

    def fields(view: View, jobs: Jobs) -> Fields:
        is_known = reading != "gpu_usage" or view.gpus_known
        return {reading: float(value_of(jobs))} if is_known else {}

    def compute(view: View) -> Iterator[Row]:
        return (((key,), fields(view, jobs)) for key, jobs in jobs_of(view).items())

    return metric(
        f"{grouping}_{reading}",
        help,
        tags=(grouping,),
        sections=(section,),
        fields=(Field(reading, float, unit, help, summable=reading != "queue_time"),),
        ended=(lambda view: fields(view, [])) if grouping in ("user", "ldap_attrib") else None,
        fold=("user", reading) if grouping == "user" else None,
        native=False,
    )(compute)


_OWNERS: tuple[tuple[str, str, Callable[[View], Mapping[str, Jobs]]], ...] = (
    ("user", "jobs", lambda view: view.jobs_by_login),
    ("group", "groups", lambda view: view.jobs_by_group),
    ("ldap_attrib", "ldap", lambda view: view.jobs_by_ldap),
)
METRICS = [
    *(_of_nodes(each, kind) for each in _RESOURCES for kind in ("total", "usage", "usage_pc")),
    *(
        _of_jobs("partition", "jobs", _partition_jobs, reading)
        for reading in ("jobs_running", "jobs_pending", "queue_time")
    ),
    *(_of_jobs(*owner, reading) for owner in _OWNERS for reading in _JOB_READINGS),
]
