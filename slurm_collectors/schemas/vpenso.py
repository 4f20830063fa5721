"""The 62 gauges of vpenso/prometheus-slurm-exporter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Callable, Literal

from ..metrics.declare import Metric, metric
from ..metrics.view import View
from ..model.jobs import JobGroup
from ..model.nodes import Node
from ..points import float_field
from .sinfo import cpus_of, state_long

SECTIONS = ("nodes", "jobs", "ended_jobs", "scheduler", "fairshare")

_Values = Iterable[tuple[tuple[str, ...], float]]
_Owner = Literal["user", "account"]
_OWNERS: tuple[_Owner, ...] = ("user", "account")
_CPU_STATES = ("alloc", "idle", "other", "total")
_NODE_STATES = ("alloc", "comp", "down", "drain", "err", "fail", "idle", "maint", "mix", "resv")
_QUEUED = ("pending", "running", "suspended", "completing", "configuring")
_ENDED = ("cancelled", "completed", "failed", "timeout", "preempted", "node_fail")
# Its name, ours, and how many of its units make one of ours.
_SCHEDULER = (
    ("threads", "server_threads", 1),
    ("queue_size", "agent_queue_size", 1),
    ("dbd_queue_size", "dbd_agent_queue_size", 1),
    ("last_cycle", "main_cycle_last_seconds", 10**6),
    ("mean_cycle", "main_cycle_mean_seconds", 10**6),
    ("cycle_per_minute", "main_cycle_rate", 60),
    ("backfill_last_cycle", "backfill_cycle_last_seconds", 10**6),
    ("backfill_mean_cycle", "backfill_cycle_mean_seconds", 10**6),
    ("backfill_depth_mean", "backfill_depth_mean", 1),
    ("backfilled_jobs_since_start_total", "backfill_jobs_since_start_total", 1),
    ("backfilled_jobs_since_cycle_total", "backfill_jobs_total", 1),
    ("backfilled_heterogeneous_total", "backfill_het_components_total", 1),
)


def _gauge(
    name: str,
    help: str,
    section: str,
    values: Callable[[View], _Values],
    *tags: str,
    fold: bool = False,
) -> Metric:
    return metric(
        f"slurm_{name}",
        help,
        tags=tags,
        sections=(section,),
        fields=(float_field("value", help),),
        fold=(tags[0], "value") if fold else None,
        native=False,
    )(lambda view: ((key, {"value": float(value)}) for key, value in values(view)))


def _one(name: str, help: str, section: str, value: Callable[[View], float | None]) -> Metric:
    def values(view: View) -> _Values:
        found = value(view)
        return [] if found is None else [((), found)]

    return _gauge(name, help, section, values)


def _listed(view: View) -> list[Node]:
    """sinfo goes by partition."""
    return [node for node in view.nodes if node.partitions and node.state != "FUTURE"]


def _by_node(name: str, help: str, value: Callable[[Node], int]) -> Metric:
    def values(view: View) -> _Values:
        return (((n.name, state_long(n.state, n.flags)), value(n)) for n in _listed(view))

    return _gauge(f"node_{name}", help, "nodes", values, "node", "status")


def _cpus(at: int, state: str) -> Iterator[Metric]:
    def by_partition(view: View) -> _Values:
        sums: dict[str, int] = {}
        for node in _listed(view):
            for name in node.partitions:
                sums[name] = sums.get(name, 0) + cpus_of(node)[at]
        return (((name,), cpus) for name, cpus in sorted(sums.items()) if cpus)

    help = f"CPUs, as in the {state} column of sinfo's CPUsState."
    yield _one(f"cpus_{state}", help, "nodes", lambda v: sum(cpus_of(n)[at] for n in _listed(v)))
    yield _by_node(f"cpu_{state}", help, lambda node: cpus_of(node)[at])
    name = f"partition_cpus_{state.replace('alloc', 'allocated')}"
    yield _gauge(name, help, "nodes", by_partition, "partition")


def _nodes(state: str) -> Metric:
    def count(view: View) -> int:
        return sum(state_long(n.state, n.flags).startswith(state[:3]) for n in _listed(view))

    return _one(f"nodes_{state}", f"Nodes whose state in sinfo is {state}.", "nodes", count)


def _gpus(name: str, help: str, of: Callable[[int, int], float | None]) -> Metric:
    def value(view: View) -> float | None:
        splits = [each.by_bucket for each in view.capacity.gpu_types.values()]
        return of(sum(s["allocated"] for s in splits), sum(s["configured"] for s in splits))

    return _one(f"gpus_{name}", help, "nodes", value)


def _jobs_by(view: View, tag: _Owner) -> dict[str, list[JobGroup]]:
    """The exporter keeps the capitals of a user's name."""
    return view.jobs_by_login if tag == "user" else view.jobs_by(tag)


def _jobs(groups: Iterable[JobGroup], state: str, of_cpus: bool = False) -> int:
    word = state.upper()
    return sum(g.count * (g.each.cpus if of_cpus else 1) for g in groups if g.word == word)


def _queued(state: str) -> Metric:
    return _one(f"queue_{state}", f"Jobs that are {state}.", "jobs", lambda v: _jobs(v.jobs, state))


def _ended(state: str) -> Metric:
    def count(view: View) -> int:
        return view.snapshot.health["ended_jobs"].ended_by_state.get(state.upper(), 0)

    return _one(
        f"queue_{state}", f"Jobs that ended as {state} within MinJobAge.", "ended_jobs", count
    )


def _by_owner(tag: _Owner, noun: str, state: str) -> Metric:
    def values(view: View) -> _Values:
        sums = (
            (name, _jobs(own, state, noun == "cpus")) for name, own in _jobs_by(view, tag).items()
        )
        return (((name,), number) for name, number in sums if number)

    help = f"The {noun} of each {tag} that are {state}."
    return _gauge(f"{tag}_{noun}_{state}", help, "jobs", values, tag, fold=True)


def _pending_by_partition(view: View) -> _Values:
    for name, groups in view.merged_jobs_by_partition.items():
        if jobs := sum(group.count for group in groups if group.state == "pending"):
            yield (name,), jobs


def _scheduler(name: str, ours: str, factor: int) -> Metric:
    def value(view: View) -> int | None:
        figure = view.snapshot.scheduler.figures.get(ours) if view.snapshot.scheduler else None
        return None if figure is None else round(figure * factor)

    help = f"sdiag's figure for {ours}{', in microseconds' * (factor == 10**6)}."
    return _one(f"scheduler_{name}", help, "scheduler", value)


def _fairshare(view: View) -> _Values:
    top = (x for x in view.snapshot.shares or () if not x.user and x.parent in ("", "root"))
    return (((share.account,), share.fairshare or 0) for share in top)


METRICS = [
    *(each for at, state in enumerate(_CPU_STATES) for each in _cpus(at, state)),
    _by_node("mem_alloc", "Allocated memory, in MiB.", lambda node: node.memory_allocated >> 20),
    _by_node("mem_total", "RealMemory, in MiB.", lambda node: node.memory_installed >> 20),
    *map(_nodes, _NODE_STATES),
    _gpus("alloc", "GPUs that jobs hold.", lambda held, _: held),
    _gpus("idle", "GPUs that no job holds.", lambda held, total: total - held),
    _gpus("total", "GPUs in all.", lambda _, total: total),
    _gpus(
        "utilization", "GPUs held, as a ratio.", lambda held, total: held / total if total else None
    ),
    *map(_queued, _QUEUED),
    *map(_ended, _ENDED),
    _one(
        "queue_pending_dependency",
        "Jobs whose reason is Dependency.",
        "jobs",
        lambda view: sum(group.count for group in view.jobs if group.reason == "Dependency"),
    ),
    *(_by_owner(tag, "jobs", state) for tag in _OWNERS for state in _QUEUED[:3]),
    *(_by_owner(tag, "cpus", "running") for tag in _OWNERS),
    _gauge("partition_jobs_pending", "Pending jobs.", "jobs", _pending_by_partition, "partition"),
    *(_scheduler(*each) for each in _SCHEDULER),
    _gauge("account_fairshare", "sshare's factor, or 0.", "fairshare", _fairshare, "account"),
]
