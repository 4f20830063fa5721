"""What preempting jobs would free on each node."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Callable

from .. import hostlists
from ..model.jobs import ANY_GPU, JobGroup
from ..model.nodes import Node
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
_Mode = Callable[[JobGroup, Sequence[Node]], str]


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
    """For a cluster that preempts."""
    if snapshot.nodes is None or snapshot.jobs is None or snapshot.partitions is None:
        return "it needs the sections nodes and jobs"
    if any(group.state == "running" and not group.places for group in snapshot.jobs):
        return "the jobs were read without their nodes"
    if snapshot.settings.preempt_type == "qos" and snapshot.preemptible_qos is None:
        return snapshot.results.of(Snapshot.preemptible_qos).status.error
    return ""


def preemptible(snapshot: Snapshot) -> Preemptible | None:
    if not snapshot.settings.preempt_type or why_unknown(snapshot):
        return None
    by_name = {node.name: node for node in snapshot.nodes or ()}
    mode_of = (_by_qos if snapshot.settings.preempt_type == "qos" else _by_partition)(snapshot)
    nodes_of = cache(lambda text: [by_name[n] for n in hostlists.of_job(text) if n in by_name])
    room = cache(lambda name: _allocated(by_name[name]))
    freed: dict[str, Held] = defaultdict(Counter)
    jobs = [
        (group, nodes_of(text))
        for group in snapshot.jobs or ()
        for text, _ in (group.places or () if group.state == "running" else ())
    ]
    # Jobs on one node come first, since their place is certain.
    for group, nodes in sorted(jobs, key=lambda job: len(job[1]) > 1):
        mode = mode_of(group, nodes)
        frees_all = "cancel" in mode or "requeue" in mode
        if frees_all or "suspend" in mode or len(nodes) == 1:
            for node, key, amount in _share_out(group, nodes, room):
                # A suspended job keeps its memory and its GPUs.
                if frees_all or ("suspend" in mode and key == _CPUS):
                    freed[node][key] += amount
    # Nothing is preempted for a node that takes no jobs.
    return Preemptible(
        (by_name[n], held) for n, held in freed.items() if not has_problem(by_name[n])
    )


def _by_qos(snapshot: Snapshot) -> _Mode:
    modes, default = snapshot.preemptible_qos or {}, snapshot.settings.preempt_mode
    otherwise = default if "within" in default else ""
    return lambda group, _: (modes[group.qos] or default) if group.qos in modes else otherwise


def _by_partition(snapshot: Snapshot) -> _Mode:
    """A job can be preempted only from a partition of a higher tier that has one of its nodes."""
    partitions = {each.name: each for each in snapshot.partitions or ()}

    @cache
    def top_tier(names: tuple[str, ...]) -> int:
        own = filter(None, map(partitions.get, names))
        return max((each.priority_tier or 0 for each in own if each.up), default=0)

    def mode_of(group: JobGroup, nodes: Sequence[Node]) -> str:
        own = partitions.get(group.partitions[0]) if group.partitions else None
        if own and any(top_tier(node.partitions) > (own.priority_tier or 0) for node in nodes):
            return own.preempt_mode or snapshot.settings.preempt_mode
        return ""

    return mode_of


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
