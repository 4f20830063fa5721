"""What preempting jobs would free, worked out node by node."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Callable

from msgspec import Struct

from .. import hostlists
from ..model.jobs import ANY_GPU, JobGroup, RunningJob
from ..model.nodes import PREEMPT_UNKNOWN, Node
from ..model.snapshot import Snapshot
from ..points import Fields, int_field
from .buckets import has_problem

_PREEMPTIBLE = "that preemption could free. Absent without a PreemptType."
PREEMPTIBLE_GPUS = int_field("gpus_preemptible", f"Allocated GPUs {_PREEMPTIBLE}")
PREEMPTIBLE_FIELDS = (
    int_field("cpus_preemptible", f"Allocated CPUs {_PREEMPTIBLE}"),
    PREEMPTIBLE_GPUS,
    int_field("memory_preemptible_bytes", f"Allocated memory {_PREEMPTIBLE}"),
)

_Amounts = Counter[str]
"""Amounts by resource: _CPUS, _MEMORY, or a GPU type."""
# These have a space, so that no GPU type can have the same name.
_CPUS = "all cpus"
_MEMORY = "all memory"

# What preemption does to a job.
_SPARED = "spared"
_SUSPENDED = "suspended"
_ENDED = "ended"

# As in PreemptParameters=reorder_count=2,min_exempt_priority=1000
_MIN_EXEMPT_PRIORITY = re.compile(r"min_exempt_priority=([0-9]{1,10})")


class _Component(Struct, gc=False):
    """A running job, or one component of a heterogeneous job."""

    group: JobGroup
    job: RunningJob
    nodes: list[Node]
    outcome: str = _SPARED


_ModesOf = Callable[[Sequence[_Component]], list[str]]
"""Returns the PreemptModes of a job's components, or none if no other job may preempt it."""


class Preemptible:
    """What preemption would free in each partition. The partition None is the whole cluster."""

    def __init__(self) -> None:
        self._by_partition: dict[str | None, _Amounts] = defaultdict(Counter)

    def add(self, node: Node, freed: _Amounts) -> None:
        """Add what would be freed on one node, to the cluster and to the node's partitions."""
        self._by_partition[None].update(freed)
        for partition in node.partitions:
            self._by_partition[partition].update(freed)

    def fields(self, partition: str | None, gpus_known: bool) -> Fields:
        """Return the values of PREEMPTIBLE_FIELDS."""
        freed = self._by_partition[partition]
        fields: Fields = {"cpus_preemptible": freed[_CPUS]}
        if gpus_known:
            gpu_types = freed.keys() - {_CPUS, _MEMORY}
            fields["gpus_preemptible"] = sum(freed[gpu_type] for gpu_type in gpu_types)
        fields["memory_preemptible_bytes"] = freed[_MEMORY]
        return fields

    def gpus(self, partition: str | None, gpu_type: str) -> int:
        """Return how many GPUs of one type preemption would free."""
        return self._by_partition[partition][gpu_type]


def preemptible(snapshot: Snapshot) -> Preemptible | None:
    """Return what preemption would free, or None if there is no preemption or that is unknown."""
    if not snapshot.settings.preempt_type or why_unknown(snapshot):
        return None
    if snapshot.settings.preempt_type == "qos":
        modes_of = _modes_by_qos(snapshot)
    else:
        modes_of = _modes_by_partition(snapshot)
    exempt_above = _min_exempt_priority(snapshot)
    nodes = {node.name: node for node in snapshot.nodes or ()}

    all_components = []
    for components in _running_jobs(snapshot, nodes):
        if not _is_exempt(components, exempt_above):
            outcome = _outcome(components, modes_of(components))
            for component in components:
                component.outcome = outcome
        all_components += components

    sums = Preemptible()
    for name, freed in _freed_by_node(all_components, nodes).items():
        # Nothing is preempted for a node that takes no jobs.
        if not has_problem(nodes[name]):
            sums.add(nodes[name], freed)
    return sums


def why_unknown(snapshot: Snapshot) -> str:
    """Return why a cluster that preempts has no preemptible figures, or "" if it has them."""
    if snapshot.nodes is None or snapshot.jobs is None or snapshot.partitions is None:
        return "it needs the sections nodes and jobs"
    running = [group for group in snapshot.jobs if group.state == "running"]
    if any(not group.running_jobs for group in running):
        return "the jobs were read without their nodes"
    if snapshot.settings.preempt_parameters is None:
        return "PreemptParameters is not known, and may exempt jobs; set `source: cli`"
    if _min_exempt_priority(snapshot) is not None:
        for group in running:
            for job in group.running_jobs or ():
                if job.priority is None:
                    return "the jobs were read without their priorities"
    if snapshot.settings.preempt_type == "qos":
        return _why_unknown_by_qos(snapshot, running)
    return ""


def _why_unknown_by_qos(snapshot: Snapshot, running: Sequence[JobGroup]) -> str:
    """Return why it is unknown which jobs preempt/qos may preempt, or "" if that is known."""
    modes = snapshot.preemptible_qos
    if modes is None:
        return snapshot.results.of(Snapshot.preemptible_qos).status.error
    qos_by_het_job: dict[int, set[str]] = defaultdict(set)
    for group in running:
        is_unknown = modes.get(group.qos) == PREEMPT_UNKNOWN
        if is_unknown and "within" not in snapshot.settings.preempt_mode:
            return (
                f"slurmrestd does not show whether the PreemptMode of QOS {group.qos} has WITHIN;"
                " set `source: cli`"
            )
        for job in group.running_jobs or ():
            if job.het_job_id:
                qos_by_het_job[job.het_job_id].add(group.qos)
    for het_job_id, qos_names in qos_by_het_job.items():
        if len(qos_names) > 1 and qos_names.issubset(modes):
            return (
                f"heterogeneous job {het_job_id} runs in several QOS, and it is not known whether"
                " one QOS may preempt them all"
            )
    return ""


def _min_exempt_priority(snapshot: Snapshot) -> int | None:
    """Return the priority above which PreemptParameters spares a job, if it sets one."""
    match = _MIN_EXEMPT_PRIORITY.search(snapshot.settings.preempt_parameters or "")
    return int(match[1]) if match else None


# Which jobs can be preempted


def _running_jobs(snapshot: Snapshot, nodes: dict[str, Node]) -> Iterator[list[_Component]]:
    """Yield each running job as a list of its components. Only a heterogeneous job has several."""

    @cache
    def nodes_in(hostlist: str) -> list[Node]:
        return [nodes[name] for name in hostlists.of_job(hostlist) if name in nodes]

    het_jobs: dict[int, list[_Component]] = defaultdict(list)
    for group in snapshot.jobs or ():
        for job in group.running_jobs or ():
            component = _Component(group, job, nodes_in(job.nodes))
            if job.het_job_id:
                het_jobs[job.het_job_id].append(component)
            else:
                yield [component]
    yield from het_jobs.values()


def _is_exempt(components: Sequence[_Component], exempt_above: int | None) -> bool:
    """Return whether Slurm leaves the job alone, whatever its partition and its QOS."""
    for component in components:
        job = component.job
        if exempt_above is not None and (job.priority or 0) > exempt_above:
            return True
        # Slurm preempts a heterogeneous job only while all its components run.
        if job.het_job_size and len(components) < job.het_job_size:
            return True
    return False


def _outcome(components: Sequence[_Component], modes: Sequence[str]) -> str:
    """Return what preemption does to a job with these PreemptModes."""
    if any("suspend" in mode for mode in modes):
        # One component's SUSPEND stands for all, and Slurm never suspends a heterogeneous job.
        if components[0].job.het_job_id:
            return _SPARED
        return _SUSPENDED
    if modes and all("cancel" in mode or "requeue" in mode for mode in modes):
        return _ENDED
    return _SPARED


def _modes_by_qos(snapshot: Snapshot) -> _ModesOf:
    """Return the rule of preempt/qos.

    A job can be preempted from a QOS that lists the job's QOS, or with WITHIN from the same QOS.
    """
    qos_modes = snapshot.preemptible_qos or {}
    cluster_mode = snapshot.settings.preempt_mode

    def modes_of(components: Sequence[_Component]) -> list[str]:
        qos_names = {component.group.qos for component in components}
        if len(qos_names) > 1:
            # One of them is in no QOS's list, or else `why_unknown` would have said so.
            return []
        qos_mode = qos_modes.get(qos_names.pop())
        if qos_mode is None or qos_mode == PREEMPT_UNKNOWN:
            return [cluster_mode] if "within" in cluster_mode else []
        return [qos_mode or cluster_mode]

    return modes_of


def _modes_by_partition(snapshot: Snapshot) -> _ModesOf:
    """Return the rule of preempt/partition_prio.

    A job can be preempted only from a partition of a higher PriorityTier that has one of its nodes.
    """
    partitions = {partition.name: partition for partition in snapshot.partitions or ()}

    @cache
    def highest_tier(partition_names: tuple[str, ...]) -> int:
        tier = 0
        for name in partition_names:
            if name in partitions and partitions[name].up:
                tier = max(tier, partitions[name].priority_tier or 0)
        return tier

    def modes_of(components: Sequence[_Component]) -> list[str]:
        preemptor_tier = 0
        for component in components:
            for node in component.nodes:
                preemptor_tier = max(preemptor_tier, highest_tier(node.partitions))
        modes = []
        for component in components:
            if not component.group.partitions:
                return []
            partition = partitions.get(component.group.partitions[0])
            if partition is None or (partition.priority_tier or 0) >= preemptor_tier:
                return []
            modes.append(partition.preempt_mode or snapshot.settings.preempt_mode)
        return modes

    return modes_of


# What those jobs hold on each node


def _freed_by_node(components: list[_Component], nodes: dict[str, Node]) -> dict[str, _Amounts]:
    """Return what preempting these jobs would free, by the name of each node."""

    @cache
    def unclaimed(node_name: str) -> _Amounts:
        """Return what is allocated on a node, less what `_claim` has taken from it so far."""
        return _allocated(nodes[node_name])

    # Jobs on one node claim first, spared or not, since it is certain where their resources are.
    on_one_node = [component for component in components if len(component.nodes) == 1]
    on_many_nodes = [
        component
        for component in components
        if len(component.nodes) > 1 and component.outcome != _SPARED
    ]
    freed: dict[str, _Amounts] = defaultdict(Counter)
    for component in on_one_node + on_many_nodes:
        outcome = component.outcome
        for node_name, resource, amount in _claim(component, unclaimed):
            # A suspended job keeps its memory and its GPUs.
            if outcome == _ENDED or (outcome == _SUSPENDED and resource == _CPUS):
                freed[node_name][resource] += amount
    return freed


def _allocated(node: Node) -> _Amounts:
    """Return what is allocated on a node, but never more than the node has."""
    amounts = Counter({gpus.type: min(gpus.allocated, gpus.configured) for gpus in node.gpus})
    amounts[_CPUS] = min(node.cpus_allocated, node.cpus)
    amounts[_MEMORY] = min(node.memory_allocated, node.memory)
    return amounts


def _claim(
    component: _Component, unclaimed: Callable[[str], _Amounts]
) -> Iterator[tuple[str, str, int]]:
    """Yield the node, resource and amount of all that a job holds, and take it from `unclaimed`.

    Slurm gives only the job's totals. Each is divided among its nodes as evenly as their unclaimed
    amounts allow.
    """
    job = component.group.each
    # GPUs of no stated type come last, and take whichever types are left.
    gpus_by_type = sorted(job.gpu_types, key=_is_of_any_type)
    for wanted, remaining in ((_CPUS, job.cpus), (_MEMORY, job.memory), *gpus_by_type):
        pools = []
        for node in component.nodes:
            if wanted == ANY_GPU:
                for gpus in node.gpus:
                    pools.append((unclaimed(node.name)[gpus.type], node.name, gpus.type))
            else:
                pools.append((unclaimed(node.name)[wanted], node.name, wanted))
        # The smallest pool comes first, so that the larger ones make up for what it lacks.
        pools.sort()
        pools_left = len(pools)
        for available, node_name, resource in pools:
            amount = min(available, remaining // pools_left)
            unclaimed(node_name)[resource] -= amount
            remaining -= amount
            pools_left -= 1
            yield node_name, resource, amount


def _is_of_any_type(type_and_count: tuple[str, int]) -> bool:
    gpu_type, _count = type_and_count
    return gpu_type == ANY_GPU
