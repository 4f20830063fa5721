"""The capacity fields: sums over a set of nodes, by bucket."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model.nodes import Gpus, Node
from ..points import Field, Fields, float_field, int_field
from .buckets import BUCKETS

_MEANINGS = {
    "configured": "in all, which is the sum of all buckets",
    "allocated": "held by jobs",
    "unavailable": "left on nodes that cannot work",
    "reserved": "left on nodes kept for a reservation, root, one user or one MCS label",
    "powered_down": "on nodes that power saving has off, or is switching",
    "stranded": "left on nodes that are out of CPUs or memory, completing, or at a limit",
    "planned": "left on nodes that backfill keeps for a waiting job",
    "free": "that a job could take now",
}
_RESOURCES = {"cpus": ("CPUs", ""), "gpus": ("GPUs", ""), "memory": ("Memory", "_bytes")}
_SHARED = ("shards_configured", "shards_allocated", "mps_configured", "mps_allocated")
_MIG = re.compile(r"[0-9]g\.[0-9]+gb", re.IGNORECASE)


def _capacity_fields() -> Iterator[Field]:
    for resource, (noun, unit) in _RESOURCES.items():
        for bucket, meaning in _MEANINGS.items():
            yield int_field(f"{resource}_{bucket}{unit}", f"{noun} {meaning}.")
        yield float_field(
            f"{resource}_allocated_ratio", f"{noun} allocated, as a ratio of configured."
        )
        yield float_field(
            f"{resource}_allocated_of_available_ratio",
            f"{noun} allocated, as a ratio of configured less unavailable.",
        )
    yield int_field("nodes_configured", "Nodes, without those in state FUTURE.")
    yield int_field("nodes_idle", "Free nodes on which no job holds anything.")
    yield int_field("gpus_mig_configured", "How many of the configured GPUs are MIG slices.")
    yield int_field("gpus_mig_allocated", "How many of the allocated GPUs are MIG slices.")


CAPACITY_FIELDS = tuple(_capacity_fields())
GPU_TYPE_FIELDS = (
    *(int_field(bucket, f"GPUs {meaning}.") for bucket, meaning in _MEANINGS.items()),
    int_field("free_max_per_node", "The most free GPUs of this type on any one node."),
    int_field("shards_configured", "Shards of the GPUs of this type, where there are any."),
    int_field("shards_allocated", "Shards held by jobs. Absent while in use before Slurm 23.11."),
    int_field("mps_configured", "MPS units of the GPUs of this type, where there are any."),
    int_field("mps_allocated", "MPS units held by jobs. Absent while in use before 23.11."),
)


class _Split(dict[str, int]):
    """One resource, by bucket."""

    def __init__(self) -> None:
        super().__init__(dict.fromkeys(("configured", *BUCKETS), 0))

    def add(self, configured: int, held: int, bucket: str) -> None:
        self["configured"] += configured
        self["allocated"] += held
        self[bucket] += configured - held

    def join(self, other: _Split) -> None:
        for bucket, number in other.items():
            self[bucket] += number


class GpuCapacity:
    def __init__(self) -> None:
        self.split = _Split()
        self._shared = dict.fromkeys(_SHARED, 0)
        self._most_free = 0

    def add(self, gpus: Gpus, bucket: str) -> None:
        self.split.add(gpus.configured, min(gpus.allocated, gpus.configured), bucket)
        if bucket == "free":
            self._most_free = max(self._most_free, gpus.configured - gpus.allocated)
        if gpus.shards_configured or gpus.mps_configured:
            for name in _SHARED:
                units = getattr(gpus, name)
                if units is None:
                    self._shared.pop(name, None)
                elif name in self._shared:
                    self._shared[name] += units

    def join(self, other: GpuCapacity) -> None:
        self.split.join(other.split)
        self._most_free = max(self._most_free, other._most_free)
        theirs = other._shared
        self._shared = {
            name: n + theirs[name] for name, n in self._shared.items() if name in theirs
        }

    def fields(self) -> Fields:
        shared = {
            name: value
            for name, value in self._shared.items()
            if self._shared[name.replace("allocated", "configured")]
        }
        return {**self.split, "free_max_per_node": self._most_free, **shared}


class Capacity:
    def __init__(self, nodes: Sequence[Node] = (), bucket: str = "free") -> None:
        self.gpu_types: dict[str, GpuCapacity] = defaultdict(GpuCapacity)
        self._cpus, self._memory = _Split(), _Split()
        self._nodes = self._idle = 0
        self._add(nodes, bucket)

    def add(self, node: Node, bucket: str) -> None:
        self._add([node], bucket)

    def _add(self, nodes: Sequence[Node], bucket: str) -> None:
        cpus = cpus_held = over_limit = memory = memory_held = idle = 0
        for node in nodes:
            over = 0 if bucket == "unavailable" else node.cpus_over_limit
            over_limit += over
            # Slurm reports more than there is where it oversubscribes.
            size, held = node.cpus - over, node.cpus_allocated
            cpus += size
            cpus_held += held if held < size else size
            size, held = node.memory, node.memory_allocated
            memory += size
            memory_held += held if held < size else size
            # A suspended job gives up its CPUs, but keeps its memory and GPUs.
            is_used = node.cpus_allocated or node.memory_allocated
            for gpus in node.gpus:
                self.gpu_types[gpus.type].add(gpus, bucket)
                is_used = is_used or gpus.allocated
            idle += not is_used
        self._nodes += len(nodes)
        self._idle += idle if bucket == "free" else 0
        self._cpus.add(cpus, cpus_held, bucket)
        self._cpus.add(over_limit, 0, "stranded")
        self._memory.add(memory, memory_held, bucket)

    def join(self, other: Capacity) -> None:
        self._nodes += other._nodes
        self._idle += other._idle
        self._cpus.join(other._cpus)
        self._memory.join(other._memory)
        for kind, gpus in other.gpu_types.items():
            self.gpu_types[kind].join(gpus)

    def fields(self) -> Fields:
        gpus, mig = _Split(), _Split()
        for kind, capacity in self.gpu_types.items():
            for split in (gpus, mig) if _MIG.search(kind) else (gpus,):
                split.join(capacity.split)
        fields: Fields = {}
        for (resource, (_, unit)), split in zip(
            _RESOURCES.items(), (self._cpus, gpus, self._memory)
        ):
            fields.update((f"{resource}_{bucket}{unit}", n) for bucket, n in split.items())
            available = split["configured"] - split["unavailable"]
            if split["configured"]:
                fields[f"{resource}_allocated_ratio"] = split["allocated"] / split["configured"]
            if available:
                fields[f"{resource}_allocated_of_available_ratio"] = split["allocated"] / available
        return {
            **fields,
            "nodes_configured": self._nodes,
            "nodes_idle": self._idle,
            "gpus_mig_configured": mig["configured"],
            "gpus_mig_allocated": mig["allocated"],
        }
