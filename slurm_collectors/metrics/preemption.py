"""What preempting jobs would free on each node."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Callable, NamedTuple

from .. import hostlists
from ..model.jobs import ANY_GPU, JobGroup, RunningJob
from ..model.nodes import PREEMPT_UNKNOWN, Node
from ..model.snapshot import Snapshot
from ..points import Fields, int_field
from .buckets import has_problem

_ABOUT = "that preempting jobs would free: a part of what is allocated. Only with preemption."
PREEMPTIBLE_GPUS = int_field("gpus_preemptible", f"GPUs {_ABOUT}")
PREEMPTIBLE_FIELDS = (
    int_field("cpus_preemptible", f"CPUs {_ABOUT}"),
    PREEMPTIBLE_GPUS,
    int_field("memory_preemptible_bytes", f"Memory {_ABOUT}"),
)
# A GPU's key is its type, which has no space.
_CPUS, _MEMORY = " cpus", " memory"

Held = Counter[str]
"""CPUs, memory, and GPUs by type."""


class _Part(NamedTuple):
    """A running job, or one component of a heterogeneous job."""

    group: JobGroup
    job: RunningJob
    nodes: list[Node]


_Modes = Callable[[Sequence[_Part]], list[str]]
"""Gives the PreemptMode of each part of a job, or none if no other job may preempt it."""
_MIN_EXEMPT_PRIORITY = re.compile(r"min_exempt_priority=([0-9]{1,10})")


class Preemptible:
    def __init__(self, by_node: Iterable[tuple[Node, Held]]) -> None:
        self._sums: dict[str | None, Held] = defaultdict(Counter)
        for node, held in by_node:
            for where in (None, *node.partitions):
                self._sums[where].update(held)

    def fields(self, partition: str | None, gpus_known: bool) -> Fields:
        held = self._sums[partition]
        gpus = sum(n for key, n in held.items() if key not in (_CPUS, _MEMORY))
        known = {"gpus_preemptible": gpus} if gpus_known else {}
        return {"cpus_preemptible": held[_CPUS], **known, "memory_preemptible_bytes": held[_MEMORY]}

    def gpus(self, partition: str | None, kind: str) -> int:
        return self._sums[partition][kind]


def why_unknown(snapshot: Snapshot) -> str:
    """Return why a cluster that preempts has no preemptible figures, or nothing if it has."""
    if snapshot.nodes is None or snapshot.jobs is None or snapshot.partitions is None:
        return "it needs the sections nodes and jobs"
    running = [group for group in snapshot.jobs if group.state == "running"]
    if any(not group.running_jobs for group in running):
        return "the jobs were read without their nodes"
    if snapshot.settings.preempt_parameters is None:
        return "PreemptParameters is not known, and may exempt jobs; set `source: cli`"
    if _min_exempt_priority(snapshot) is not None:
        jobs = (job for group in running for job in group.running_jobs or ())
        if any(job.priority is None for job in jobs):
            return "the jobs were read without their priorities"
    if snapshot.settings.preempt_type == "qos":
        return _why_unknown_by_qos(snapshot, running)
    return ""


def _why_unknown_by_qos(snapshot: Snapshot, running: Sequence[JobGroup]) -> str:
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
    for het_job_id, names in qos_by_het_job.items():
        if len(names) > 1 and names <= modes.keys():
            return (
                f"heterogeneous job {het_job_id} runs in several QOS, and it is not known whether"
                " one QOS may preempt them all"
            )
    return ""


def _min_exempt_priority(snapshot: Snapshot) -> int | None:
    found = _MIN_EXEMPT_PRIORITY.search(snapshot.settings.preempt_parameters or "")
    return int(found[1]) if found else None


def preemptible(snapshot: Snapshot) -> Preemptible | None:
    """Return what preemption would free, or None if there is no preemption or that is unknown."""
    if not snapshot.settings.preempt_type or why_unknown(snapshot):
        return None
    by_name = {node.name: node for node in snapshot.nodes or ()}
    by_qos = snapshot.settings.preempt_type == "qos"
    modes_of = _by_qos(snapshot) if by_qos else _by_partition(snapshot)
    exempt_above = _min_exempt_priority(snapshot)

    fates: list[tuple[_Part, str]] = []
    for parts in _whole_jobs(snapshot, by_name):
        fate = "" if _is_exempt(parts, exempt_above) else _fate(parts, modes_of(parts))
        fates += ((part, fate) for part in parts)
    # Jobs on one node come first, since their place is certain.
    fates.sort(key=lambda pair: len(pair[0].nodes) > 1)

    room = cache(lambda name: _allocated(by_name[name]))
    freed: dict[str, Held] = defaultdict(Counter)
    for part, fate in fates:
        if not fate and len(part.nodes) > 1:
            continue
        for name, key, amount in _share_out(part.group, part.nodes, room):
            # A suspended job keeps its memory and its GPUs.
            if fate == "ended" or (fate == "suspended" and key == _CPUS):
                freed[name][key] += amount
    # Nothing is preempted for a node that takes no jobs.
    return Preemptible(
        (by_name[name], held) for name, held in freed.items() if not has_problem(by_name[name])
    )


def _whole_jobs(snapshot: Snapshot, by_name: dict[str, Node]) -> Iterator[list[_Part]]:
    """Yield each running job as its parts: one, or the components of a heterogeneous job."""

    @cache
    def nodes_of(hostlist: str) -> list[Node]:
        return [by_name[name] for name in hostlists.of_job(hostlist) if name in by_name]

    het_jobs: dict[int, list[_Part]] = defaultdict(list)
    for group in snapshot.jobs or ():
        for job in group.running_jobs or ():
            part = _Part(group, job, nodes_of(job.nodes))
            if job.het_job_id:
                het_jobs[job.het_job_id].append(part)
            else:
                yield [part]
    yield from het_jobs.values()


def _is_exempt(parts: Sequence[_Part], exempt_above: int | None) -> bool:
    """Return whether Slurm leaves the job alone, whatever its partition and its QOS."""
    for part in parts:
        if exempt_above is not None and (part.job.priority or 0) > exempt_above:
            return True
        # Slurm preempts a heterogeneous job only while all its components run.
        if len(parts) < (part.job.het_job_size or 0):
            return True
    return False


def _fate(parts: Sequence[_Part], modes: Sequence[str]) -> str:
    """Return what preemption does to a job: `ended`, `suspended`, or nothing."""
    if any("suspend" in mode for mode in modes):
        # One component's SUSPEND stands for all, and Slurm never suspends a heterogeneous job.
        return "" if parts[0].job.het_job_id else "suspended"
    if modes and all("cancel" in mode or "requeue" in mode for mode in modes):
        return "ended"
    return ""


def _by_qos(snapshot: Snapshot) -> _Modes:
    """A job can be preempted from a QOS that lists its own, or with WITHIN from its own."""
    own_modes = snapshot.preemptible_qos or {}
    default = snapshot.settings.preempt_mode

    def modes_of(parts: Sequence[_Part]) -> list[str]:
        names = {part.group.qos for part in parts}
        if len(names) > 1:
            # One of them is in no QOS's list, or else the figure is unknown.
            return []
        own_mode = own_modes.get(names.pop())
        if own_mode is None or own_mode == PREEMPT_UNKNOWN:
            return [default] if "within" in default else []
        return [own_mode or default]

    return modes_of


def _by_partition(snapshot: Snapshot) -> _Modes:
    """A job can be preempted only from a partition of a higher tier that has one of its nodes."""
    partitions = {each.name: each for each in snapshot.partitions or ()}

    @cache
    def top_tier(names: tuple[str, ...]) -> int:
        own = filter(None, map(partitions.get, names))
        return max((each.priority_tier or 0 for each in own if each.up), default=0)

    def modes_of(parts: Sequence[_Part]) -> list[str]:
        tiers = (top_tier(node.partitions) for part in parts for node in part.nodes)
        preemptors_tier = max(tiers, default=0)
        modes = []
        for part in parts:
            own = partitions.get(part.group.partitions[0]) if part.group.partitions else None
            if not own or (own.priority_tier or 0) >= preemptors_tier:
                return []
            modes.append(own.preempt_mode or snapshot.settings.preempt_mode)
        return modes

    return modes_of


def _allocated(node: Node) -> Held:
    held = Counter({gpus.type: min(gpus.allocated, gpus.configured) for gpus in node.gpus})
    held[_CPUS] = min(node.cpus_allocated, node.cpus)
    held[_MEMORY] = min(node.memory_allocated, node.memory)
    return held


def _share_out(
    group: JobGroup, nodes: Sequence[Node], room: Callable[[str], Held]
) -> Iterator[tuple[str, str, int]]:
    """As evenly as the nodes' allocated amounts allow, from which it takes the job's."""
    each = group.each
    gpus = sorted(each.gpu_types, key=lambda pair: pair[0] == ANY_GPU)
    for key, left in ((_CPUS, each.cpus), (_MEMORY, each.memory), *gpus):
        places = [
            (room(node.name)[kind], node.name, kind)
            for node in nodes
            for kind in ([card.type for card in node.gpus] if key == ANY_GPU else [key])
        ]
        for at, (most, name, kind) in enumerate(sorted(places)):
            amount = min(most, left // (len(places) - at))
            room(name)[kind] -= amount
            left -= amount
            yield name, kind, amount
