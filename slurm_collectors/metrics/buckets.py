"""Which state a node is in, and which bucket gets what jobs do not hold on it.

docs/reference/states.md defines the buckets and the states.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from operator import attrgetter

from msgspec.structs import replace

from ..config import Config
from ..model.controller import Settings
from ..model.nodes import Node, Partition

BUCKETS = ("allocated", "unavailable", "reserved", "powered_down", "stranded", "planned", "free")

# Each row has our state, Slurm's base states or flags of which any puts a node in it, and its
# bucket. A node takes the first row that fits.
STATES = (
    ("future", "FUTURE", None),
    ("invalid", "INVALID_REG", "unavailable"),
    ("rebooting", "REBOOT_ISSUED", "unavailable"),
    ("down", "DOWN ERROR", "unavailable"),
    ("draining", "DRAIN", "unavailable"),
    ("drained", "DRAIN", "unavailable"),
    ("failing", "FAIL", "unavailable"),
    ("not_responding", "NOT_RESPONDING", "unavailable"),
    ("maintenance", "MAINTENANCE", "unavailable"),
    ("unknown", "UNKNOWN", "unavailable"),
    ("reserved", "RESERVED", "reserved"),
    ("powering_up", "POWERING_UP", "powered_down"),
    ("powering_down", "POWERING_DOWN", "powered_down"),
    ("powered_down", "POWERED_DOWN", "powered_down"),
    ("blocked", "BLOCKED", "stranded"),
    ("completing", "COMPLETING", "stranded"),
    ("allocated", "ALLOCATED", "free"),
    ("mixed", "MIXED", "free"),
    ("planned", "PLANNED", "free"),
    ("idle", "IDLE", "free"),
)
_BUCKET_OF_STATE = {state: bucket for state, _slurm_words, bucket in STATES}
_BASE_STATES = ("IDLE", "MIXED", "ALLOCATED", "DOWN", "ERROR", "FUTURE")
# All that `bucket_of` and `_cpu_limit` read of a node, besides its memory.
_DECIDING_ATTRIBUTES = attrgetter(
    "state", "flags", "partitions", "owned", "cpus", "cpus_allocated", "sockets"
)


def state_of(node: Node) -> str:
    """Return the node's state as the tag `state` has it: one of the states in STATES."""
    return _state(node.state, node.flags)


@lru_cache(maxsize=1024)
def _state(base_state: str, flags: frozenset[str]) -> str:
    if base_state not in _BASE_STATES:
        base_state = "UNKNOWN"
    words = {base_state, *flags}
    if _is_being_started(words):
        words.discard("NOT_RESPONDING")
    if base_state == "IDLE" and "POWER_DOWN" in flags:
        # Slurm gives no job to an idle node that waits to be switched off. A busy one takes them.
        words.add("POWERING_DOWN")
    has_jobs = not words.isdisjoint(("MIXED", "ALLOCATED", "COMPLETING"))

    for state, slurm_words, _bucket in STATES:
        if state == "draining" and not has_jobs:
            continue
        if words.intersection(slurm_words.split()):
            return state
    raise AssertionError(f"STATES has no row for {base_state}")


def _is_being_started(words: set[str]) -> bool:
    """Return whether power saving starts the node, which is NOT_RESPONDING until it has booted.

    On any other node, even one that is off, NOT_RESPONDING keeps jobs away.
    """
    if "POWERING_UP" in words:
        return True
    # A job or an administrator has asked for the node, and ResumeProgram has yet to run.
    is_wanted = not words.isdisjoint(("POWER_UP", "MIXED", "ALLOCATED"))
    return "POWERED_DOWN" in words and is_wanted


def has_problem(node: Node) -> bool:
    """Return whether the node's own state, such as DOWN or DRAIN, makes it unavailable."""
    return _BUCKET_OF_STATE[state_of(node)] == "unavailable"


def assign_buckets(
    nodes: Iterable[Node], partitions: Iterable[Partition], settings: Settings, config: Config
) -> list[tuple[Node, str]]:
    """Return each node that is not FUTURE, with the bucket of what jobs do not hold on it.

    Where partitions' limits keep some idle CPUs from jobs, the node is a copy that has them in
    `cpus_over_limit`.
    """
    partitions_by_name = {partition.name: partition for partition in partitions}
    not_up = {name for name, partition in partitions_by_name.items() if not partition.up}

    def decide(node: Node) -> tuple[str | None, int]:
        """Return the node's bucket, and how many of its idle CPUs are over the limits."""
        node_partitions = [
            partitions_by_name.get(name) or Partition(name, up=True) for name in node.partitions
        ]
        min_free_memory = 0
        if _schedules_memory(node_partitions, settings):
            min_free_memory = config.stranded_memory
        bucket = bucket_of(node, not_up, min_free_memory, node_partitions)
        if bucket not in ("free", "planned"):
            return bucket, 0
        usable_cpus = max(node.cpus_allocated, _cpu_limit(node, node_partitions))
        return bucket, node.cpus - usable_cpus

    nodes_with_buckets = []
    # Most nodes of a large cluster are like many others, so each kind is decided once.
    decisions: dict[object, tuple[str | None, int]] = {}
    for node in nodes:
        kind = (_DECIDING_ATTRIBUTES(node), _is_out_of_memory(node, config.stranded_memory))
        decision = decisions.get(kind)
        if decision is None:
            decision = decide(node)
            decisions[kind] = decision
        bucket, cpus_over_limit = decision
        if bucket is None:
            continue
        if cpus_over_limit > 0:
            node = replace(node, cpus_over_limit=cpus_over_limit)
        nodes_with_buckets.append((node, bucket))
    return nodes_with_buckets


def bucket_of(
    node: Node, not_up: Container[str], min_free_memory: int, partitions: Sequence[Partition] = ()
) -> str | None:
    """Return the bucket of what jobs do not hold on a node, or None for a FUTURE node.

    `not_up` names the partitions that are not UP. A node that jobs have left with less than
    `min_free_memory` is stranded. `partitions` are the node's own, for their policies; without
    them Slurm's defaults apply.
    """
    bucket = _BUCKET_OF_STATE[state_of(node)]
    if bucket is None:
        return None
    if bucket == "unavailable" or all(name in not_up for name in node.partitions):
        return "unavailable"
    open_partitions = [partition for partition in partitions if _is_open(partition, node)]
    if node.owned or (partitions and not open_partitions):
        return "reserved"
    if bucket != "free":
        return bucket
    if _is_out_of_memory(node, min_free_memory):
        return "stranded"
    if node.cpus_allocated >= _cpu_limit(node, partitions) and not _can_share_cpus(open_partitions):
        return "stranded"
    if "PLANNED" in node.flags:
        return "planned"
    return "free"


def _schedules_memory(partitions: Sequence[Partition], settings: Settings) -> bool:
    """Return whether memory may keep jobs from a node of these partitions. Unknown means yes."""
    if settings.memory_scheduled is None or settings.memory_scheduled:
        return True
    return any(partition.schedules_memory for partition in partitions)


def _is_out_of_memory(node: Node, min_free_memory: int) -> bool:
    """Return whether jobs have left the node less than `min_free_memory`, where 0 is no minimum.

    A node on which jobs hold no memory is never out of it: some sites leave RealMemory at 1 MiB.
    """
    allocated = node.memory_allocated
    if allocated <= 0 or min_free_memory <= 0:
        return False
    return node.memory - allocated < min_free_memory


def _can_share_cpus(open_partitions: Sequence[Partition]) -> bool:
    """Return whether a new job can share the CPUs that jobs hold on a node of these partitions.

    Jobs share CPUs only within a partition, and a node does not say whose jobs it runs. So all of
    them must oversubscribe.
    """
    if not open_partitions:
        return False
    return all(partition.oversubscribed for partition in open_partitions)


def _is_open(partition: Partition, node: Node) -> bool:
    """Return whether the partition lets a user who has no job on the node start one."""
    if partition.one_user and node.cpus_allocated:
        return False
    return partition.up and not partition.restricted


def _cpu_limit(node: Node, partitions: Sequence[Partition]) -> int:
    """Return how many of the node's CPUs jobs may hold in all. Partitions' limits add up."""
    if not partitions:
        return node.cpus
    limit = 0
    for partition in partitions:
        if _is_open(partition, node):
            limit += _cpu_limit_in(partition, node)
    return min(node.cpus, limit)


def _cpu_limit_in(partition: Partition, node: Node) -> int:
    """Return how many of the node's CPUs one partition may give out."""
    if partition.oversubscribed:
        # The limits hold for each layer of jobs apart, and the layers may take different CPUs.
        return node.cpus
    limit = node.cpus
    if partition.max_cpus_per_node is not None:
        limit = min(limit, partition.max_cpus_per_node)
    if partition.max_cpus_per_socket is not None:
        limit = min(limit, partition.max_cpus_per_socket * node.sockets)
    if partition.whole_nodes and (node.cpus_allocated or limit < node.cpus):
        # It gives out the whole node or nothing.
        return 0
    return limit
