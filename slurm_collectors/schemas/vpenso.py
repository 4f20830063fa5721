"""The 62 gauges of vpenso/prometheus-slurm-exporter.

Each function below declares one family of gauges, and METRICS lists them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Callable

from ..metrics.declare import Compute, Metric, Row, metric
from ..metrics.view import View
from ..metrics.workload import count_jobs, in_state
from ..model.jobs import JobGroup
from ..model.nodes import Node
from ..points import float_field
from .as_printed import cpus_in_state, in_sdiag_units, state_long

SECTIONS = ("nodes", "jobs", "ended_jobs", "scheduler", "fairshare")

_MIB = 1024 * 1024
_NODE_STATES = ("alloc", "comp", "down", "drain", "err", "fail", "idle", "maint", "mix", "resv")
_QUEUED_STATES = ("pending", "running", "suspended", "completing", "configuring")
_ENDED_STATES = ("cancelled", "completed", "failed", "timeout", "preempted", "node_fail")
# Each of the exporter's names, with the field of `slurm_scheduler` that has its value.
_SCHEDULER_FIELDS = {
    "threads": "server_threads",
    "queue_size": "agent_queue_size",
    "dbd_queue_size": "dbd_agent_queue_size",
    "last_cycle": "main_cycle_last_seconds",
    "mean_cycle": "main_cycle_mean_seconds",
    "cycle_per_minute": "main_cycle_rate",
    "backfill_last_cycle": "backfill_cycle_last_seconds",
    "backfill_mean_cycle": "backfill_cycle_mean_seconds",
    "backfill_depth_mean": "backfill_depth_mean",
    "backfilled_jobs_since_start_total": "backfill_jobs_since_start_total",
    "backfilled_jobs_since_cycle_total": "backfill_jobs_total",
    "backfilled_heterogeneous_total": "backfill_het_components_total",
}


def _gauge(
    name: str, help: str, section: str, tags: tuple[str, ...] = (), fold: str | None = None
) -> Callable[[Compute], Metric]:
    """Return `@metric` for the gauge `slurm_<name>`. `max_series_per_tag` bounds the tag `fold`."""
    return metric(
        f"slurm_{name}",
        help,
        tags=tags,
        sections=(section,),
        fields=(float_field("value", help),),
        fold=(fold, "value") if fold else None,
        native=False,
    )


def _row(value: float, *tags: str) -> Row:
    return tags, {"value": float(value)}


# Nodes


def _sinfo_nodes(view: View) -> list[Node]:
    """Return the nodes that sinfo lists, which are those in a partition that are not FUTURE."""
    return [node for node in view.nodes if node.partitions and node.state != "FUTURE"]


def _node_gauge(name: str, help: str, value_of: Callable[[Node], int]) -> Metric:
    @_gauge(f"node_{name}", help, "nodes", tags=("node", "status"))
    def gauge(view: View) -> Iterator[Row]:
        for node in _sinfo_nodes(view):
            status = state_long(node.state, node.flags)
            yield (node.name, status), {"value": float(value_of(node))}

    return gauge


def _cpu_gauges(state: str) -> list[Metric]:
    """Declare the CPUs in one of sinfo's four states: by cluster, by node and by partition."""
    help = f"CPUs, as in the {state} column of sinfo's CPUsState."
    partition_suffix = "allocated" if state == "alloc" else state

    @_gauge(f"cpus_{state}", help, "nodes")
    def of_cluster(view: View) -> Iterator[Row]:
        yield _row(sum(cpus_in_state(node, state) for node in _sinfo_nodes(view)))

    by_node = _node_gauge(f"cpu_{state}", help, lambda node: cpus_in_state(node, state))

    @_gauge(f"partition_cpus_{partition_suffix}", help, "nodes", tags=("partition",))
    def by_partition(view: View) -> Iterator[Row]:
        sums: dict[str, int] = defaultdict(int)
        for node in _sinfo_nodes(view):
            cpus = cpus_in_state(node, state)
            for partition in node.partitions:
                sums[partition] += cpus
        for partition, cpus in sorted(sums.items()):
            if cpus:
                yield _row(cpus, partition)

    return [of_cluster, by_node, by_partition]


def _node_count_gauge(state: str) -> Metric:
    # Three letters tell sinfo's states apart, and make `resv` match `reserved`.
    prefix = state[:3]

    @_gauge(f"nodes_{state}", f"Nodes whose state in sinfo is {state}.", "nodes")
    def gauge(view: View) -> Iterator[Row]:
        count = 0
        for node in _sinfo_nodes(view):
            if state_long(node.state, node.flags).startswith(prefix):
                count += 1
        yield _row(count)

    return gauge


# GPUs


def _gpus(view: View, bucket: str) -> int:
    """Return the cluster's GPUs that are `configured` or `allocated`."""
    return sum(gpus.by_bucket[bucket] for gpus in view.capacity.gpu_types.values())


@_gauge("gpus_alloc", "GPUs that jobs hold.", "nodes")
def gpus_alloc(view: View) -> Iterator[Row]:
    yield _row(_gpus(view, "allocated"))


@_gauge("gpus_idle", "GPUs that no job holds.", "nodes")
def gpus_idle(view: View) -> Iterator[Row]:
    yield _row(_gpus(view, "configured") - _gpus(view, "allocated"))


@_gauge("gpus_total", "GPUs in all.", "nodes")
def gpus_total(view: View) -> Iterator[Row]:
    yield _row(_gpus(view, "configured"))


@_gauge("gpus_utilization", "GPUs held, as a ratio.", "nodes")
def gpus_utilization(view: View) -> Iterator[Row]:
    configured = _gpus(view, "configured")
    if configured:
        yield _row(_gpus(view, "allocated") / configured)


# Jobs. The exporter goes by the state that squeue prints, so a CONFIGURING job is not running.


def _jobs_in(groups: list[JobGroup], state: str) -> int:
    word = state.upper()
    return sum(group.count for group in groups if group.slurm_state == word)


def _cpus_in(groups: list[JobGroup], state: str) -> int:
    word = state.upper()
    return sum(group.count * group.each.cpus for group in groups if group.slurm_state == word)


def _queued_gauge(state: str) -> Metric:
    @_gauge(f"queue_{state}", f"Jobs that are {state}.", "jobs")
    def gauge(view: View) -> Iterator[Row]:
        yield _row(_jobs_in(view.jobs, state))

    return gauge


def _ended_gauge(state: str) -> Metric:
    @_gauge(f"queue_{state}", f"Jobs that ended as {state} within MinJobAge.", "ended_jobs")
    def gauge(view: View) -> Iterator[Row]:
        ended_by_state = view.snapshot.health["ended_jobs"].ended_by_state
        yield _row(ended_by_state.get(state.upper(), 0))

    return gauge


@_gauge("queue_pending_dependency", "Jobs whose reason is Dependency.", "jobs")
def queue_pending_dependency(view: View) -> Iterator[Row]:
    yield _row(count_jobs(group for group in view.jobs if group.reason == "Dependency"))


def _owner_gauge(tag: str, noun: str, state: str) -> Metric:
    """Declare the `jobs` or the `cpus` that each `user` or `account` has in one state."""
    help = f"The {noun} of each {tag} that are {state}."
    sum_in = _cpus_in if noun == "cpus" else _jobs_in

    @_gauge(f"{tag}_{noun}_{state}", help, "jobs", tags=(tag,), fold=tag)
    def gauge(view: View) -> Iterator[Row]:
        # The exporter keeps the capitals of a user's name.
        jobs_by_owner = view.jobs_by_login if tag == "user" else view.jobs_by("account")
        for owner, groups in jobs_by_owner.items():
            value = sum_in(groups, state)
            if value:
                yield _row(value, owner)

    return gauge


@_gauge("partition_jobs_pending", "Pending jobs.", "jobs", tags=("partition",))
def partition_jobs_pending(view: View) -> Iterator[Row]:
    for partition, groups in view.merged_jobs_by_partition.items():
        jobs = count_jobs(in_state(groups, "pending"))
        if jobs:
            yield _row(jobs, partition)


# The scheduler and fair-share


def _scheduler_gauge(name: str, native_field: str) -> Metric:
    if native_field.endswith("_seconds"):
        help = f"sdiag's figure for {native_field}, in microseconds."
    else:
        help = f"sdiag's figure for {native_field}."

    @_gauge(f"scheduler_{name}", help, "scheduler")
    def gauge(view: View) -> Iterator[Row]:
        value = in_sdiag_units(view.snapshot.scheduler, native_field)
        if value is not None:
            yield _row(value)

    return gauge


@_gauge("account_fairshare", "sshare's factor, or 0.", "fairshare", tags=("account",))
def account_fairshare(view: View) -> Iterator[Row]:
    # The exporter has only `root` and the accounts directly below it.
    for share in view.snapshot.shares or ():
        if not share.user and share.parent in ("", "root"):
            yield _row(share.fairshare or 0, share.account)


METRICS = [
    *_cpu_gauges("alloc"),
    *_cpu_gauges("idle"),
    *_cpu_gauges("other"),
    *_cpu_gauges("total"),
    _node_gauge(
        "mem_alloc", "Allocated memory, in MiB.", lambda node: node.memory_allocated // _MIB
    ),
    _node_gauge("mem_total", "RealMemory, in MiB.", lambda node: node.memory_installed // _MIB),
    *(_node_count_gauge(state) for state in _NODE_STATES),
    gpus_alloc,
    gpus_idle,
    gpus_total,
    gpus_utilization,
    *(_queued_gauge(state) for state in _QUEUED_STATES),
    *(_ended_gauge(state) for state in _ENDED_STATES),
    queue_pending_dependency,
    _owner_gauge("user", "jobs", "pending"),
    _owner_gauge("user", "jobs", "running"),
    _owner_gauge("user", "jobs", "suspended"),
    _owner_gauge("account", "jobs", "pending"),
    _owner_gauge("account", "jobs", "running"),
    _owner_gauge("account", "jobs", "suspended"),
    _owner_gauge("user", "cpus", "running"),
    _owner_gauge("account", "cpus", "running"),
    partition_jobs_pending,
    *(_scheduler_gauge(name, field) for name, field in _SCHEDULER_FIELDS.items()),
    account_fairshare,
]
