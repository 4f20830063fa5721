"""The capacity fields: the CPUs, GPUs and memory of a set of nodes, by bucket."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model.nodes import Gpus, Node
from ..points import Field, Fields, float_field, int_field
from .buckets import BUCKETS

# The HELP line of each bucket's field. {} is the resource, such as "CPUs".
_BUCKET_HELP = {
    "configured": "{} configured for jobs, allocated or not, on all nodes that are not FUTURE.",
    "allocated": "{} allocated to jobs.",
    "unavailable": "{} not allocated, on nodes that are DOWN, drained or otherwise out of service.",
    "reserved": "{} not allocated, on nodes kept for a reservation, root, a user or an MCS label.",
    "powered_down": "{} not allocated, on nodes that power saving has off or is switching.",
    "stranded": (
        "{} not allocated but unusable: the node is out of CPUs or memory, COMPLETING, or at a"
        " partition's limit."
    ),
    "planned": "{} not allocated, on PLANNED nodes, which backfill keeps for a pending job.",
    "free": "{} that a new job could be allocated now.",
}
# The type of a MIG slice has its profile in it, as in `1g.10gb` or `a100_3g.20gb`.
_MIG_PROFILE = re.compile(r"[0-9]g\.[0-9]+gb", re.IGNORECASE)


def _declare_resource(resource: str, noun: str, suffix: str = "") -> Iterator[Field]:
    """Yield the declarations of one resource's buckets and ratios."""
    for bucket, help in _BUCKET_HELP.items():
        yield int_field(f"{resource}_{bucket}{suffix}", help.format(noun))
    yield float_field(
        f"{resource}_allocated_ratio", f"{noun} allocated to jobs, as a ratio of all configured."
    )
    yield float_field(
        f"{resource}_allocated_of_available_ratio",
        f"{noun} allocated to jobs, as a ratio of configured minus unavailable.",
    )


CAPACITY_FIELDS = (
    *_declare_resource("cpus", "CPUs"),
    *_declare_resource("gpus", "GPUs"),
    *_declare_resource("memory", "Memory", "_bytes"),
    int_field("nodes_configured", "Nodes configured, without those in state FUTURE."),
    int_field("nodes_idle", "Nodes that can take a job and have nothing allocated."),
    int_field("gpus_mig_configured", "MIG slices among the configured GPUs."),
    int_field("gpus_mig_allocated", "MIG slices among the GPUs allocated to jobs."),
)
GPU_TYPE_FIELDS = (
    *(int_field(bucket, help.format("GPUs")) for bucket, help in _BUCKET_HELP.items()),
    int_field("free_max_per_node", "The most free GPUs of one type on any one node."),
    int_field("shards_configured", "GPU shards configured (gres/shard), where there are any."),
    int_field(
        "shards_allocated",
        "GPU shards allocated to jobs. Before Slurm 23.11, absent while any are in use.",
    ),
    int_field("mps_configured", "MPS units configured (gres/mps), where there are any."),
    int_field(
        "mps_allocated",
        "MPS units allocated to jobs. Before Slurm 23.11, absent while any are in use.",
    ),
)


class _ByBucket(dict[str, int]):
    """The amount of one resource in each bucket, and their sum under `configured`."""

    def __init__(self) -> None:
        super().__init__(dict.fromkeys(("configured", *BUCKETS), 0))

    def add(self, configured: int, allocated: int, bucket: str) -> None:
        """Add an amount, of which all that is not allocated goes to `bucket`."""
        self["configured"] += configured
        self["allocated"] += allocated
        self[bucket] += configured - allocated

    def merge(self, other: _ByBucket) -> None:
        for bucket, amount in other.items():
            self[bucket] += amount

    def fields(self, resource: str, suffix: str = "") -> Fields:
        """Return the buckets and the ratios, named as in `cpus_free` or `memory_free_bytes`."""
        fields: Fields = {f"{resource}_{bucket}{suffix}": amount for bucket, amount in self.items()}
        configured = self["configured"]
        available = configured - self["unavailable"]
        if configured:
            fields[f"{resource}_allocated_ratio"] = self["allocated"] / configured
        if available:
            fields[f"{resource}_allocated_of_available_ratio"] = self["allocated"] / available
        return fields


class _SharedUnits:
    """The shards, or the MPS units, of some GPUs."""

    def __init__(self) -> None:
        self.configured = 0
        self.allocated: int | None = 0
        """None if Slurm does not give it for one of the nodes."""

    def add(self, configured: int, allocated: int | None) -> None:
        self.configured += configured
        if self.allocated is None or allocated is None:
            self.allocated = None
        else:
            self.allocated += allocated

    def fields(self, name: str) -> Fields:
        """Return the fields that start with `name`, or none if no units are configured."""
        if not self.configured:
            return {}
        fields: Fields = {f"{name}_configured": self.configured}
        if self.allocated is not None:
            fields[f"{name}_allocated"] = self.allocated
        return fields


class GpuCapacity:
    """The GPUs of one type on a set of nodes."""

    def __init__(self) -> None:
        self.by_bucket = _ByBucket()
        self._most_free_on_a_node = 0
        self._shards = _SharedUnits()
        self._mps = _SharedUnits()

    def add(self, gpus: Gpus, bucket: str) -> None:
        """Add one node's GPUs of this type. Those that are not allocated go to `bucket`."""
        self.by_bucket.add(gpus.configured, min(gpus.allocated, gpus.configured), bucket)
        if bucket == "free":
            free = gpus.configured - gpus.allocated
            self._most_free_on_a_node = max(self._most_free_on_a_node, free)
        if gpus.shards_configured or gpus.mps_configured:
            self._shards.add(gpus.shards_configured, gpus.shards_allocated)
            self._mps.add(gpus.mps_configured, gpus.mps_allocated)

    def merge(self, other: GpuCapacity) -> None:
        """Add the GPUs of this type on another set of nodes."""
        self.by_bucket.merge(other.by_bucket)
        self._most_free_on_a_node = max(self._most_free_on_a_node, other._most_free_on_a_node)
        self._shards.add(other._shards.configured, other._shards.allocated)
        self._mps.add(other._mps.configured, other._mps.allocated)

    def fields(self) -> Fields:
        """Return the values of GPU_TYPE_FIELDS."""
        return {
            **self.by_bucket,
            "free_max_per_node": self._most_free_on_a_node,
            **self._shards.fields("shards"),
            **self._mps.fields("mps"),
        }


class Capacity:
    """The CPUs, GPUs and memory of a set of nodes, by bucket."""

    def __init__(self, nodes: Sequence[Node] = (), bucket: str = "free") -> None:
        self.gpu_types: dict[str, GpuCapacity] = defaultdict(GpuCapacity)
        self._cpus = _ByBucket()
        self._memory = _ByBucket()
        self._nodes = 0
        self._idle_nodes = 0
        self.add(nodes, bucket)

    def add(self, nodes: Sequence[Node], bucket: str) -> None:
        """Add nodes on which all that is not allocated goes to `bucket`."""
        cpus = 0
        cpus_allocated = 0
        cpus_over_limit = 0
        memory = 0
        memory_allocated = 0
        unused_nodes = 0
        for node in nodes:
            usable_cpus = node.cpus
            if node.cpus_over_limit and bucket != "unavailable":
                usable_cpus -= node.cpus_over_limit
                cpus_over_limit += node.cpus_over_limit
            cpus += usable_cpus
            memory += node.memory

            # Where Slurm oversubscribes, it reports more allocated than there is. This runs for
            # every node, and `if` is quicker than min().
            if node.cpus_allocated < usable_cpus:
                cpus_allocated += node.cpus_allocated
            else:
                cpus_allocated += usable_cpus
            if node.memory_allocated < node.memory:
                memory_allocated += node.memory_allocated
            else:
                memory_allocated += node.memory

            # A suspended job gives up its CPUs, but keeps its memory and GPUs.
            is_unused = not node.cpus_allocated and not node.memory_allocated
            for gpus in node.gpus:
                self.gpu_types[gpus.type].add(gpus, bucket)
                if gpus.allocated:
                    is_unused = False
            if is_unused:
                unused_nodes += 1

        self._nodes += len(nodes)
        if bucket == "free":
            self._idle_nodes += unused_nodes
        self._cpus.add(cpus, cpus_allocated, bucket)
        self._cpus.add(cpus_over_limit, 0, "stranded")
        self._memory.add(memory, memory_allocated, bucket)

    def merge(self, other: Capacity) -> None:
        """Add the capacity of another set of nodes."""
        self._nodes += other._nodes
        self._idle_nodes += other._idle_nodes
        self._cpus.merge(other._cpus)
        self._memory.merge(other._memory)
        for gpu_type, gpus in other.gpu_types.items():
            self.gpu_types[gpu_type].merge(gpus)

    def fields(self) -> Fields:
        """Return the values of CAPACITY_FIELDS."""
        all_gpus = _ByBucket()
        mig_slices = _ByBucket()
        for gpu_type, gpus in self.gpu_types.items():
            all_gpus.merge(gpus.by_bucket)
            if _MIG_PROFILE.search(gpu_type):
                mig_slices.merge(gpus.by_bucket)
        return {
            **self._cpus.fields("cpus"),
            **all_gpus.fields("gpus"),
            **self._memory.fields("memory", "_bytes"),
            "nodes_configured": self._nodes,
            "nodes_idle": self._idle_nodes,
            "gpus_mig_configured": mig_slices["configured"],
            "gpus_mig_allocated": mig_slices["allocated"],
        }
