"""Which state a node is in, and which bucket gets what jobs do not hold on it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from functools import cache, lru_cache
from operator import attrgetter

from msgspec.structs import replace

from ..config import Config
from ..model.nodes import Node, Partition
from ..model.snapshot import Snapshot

BUCKETS = ("allocated", "unavailable", "reserved", "powered_down", "stranded", "planned", "free")

# Our state, any of Slurm's words that put a node in it, and its bucket. The first row that fits.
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
_BUCKET_OF = {state: bucket for state, _, bucket in STATES}
_BASE_STATES = ("IDLE", "MIXED", "ALLOCATED", "DOWN", "ERROR", "FUTURE")
# All that `bucket_of` and `_cpu_limit` read of a node, besides its memory.
_PLACED_BY = attrgetter(
    "state", "flags", "partitions", "owned", "cpus", "cpus_allocated", "sockets"
)


def state_of(node: Node) -> str:
    return _state(node.state, node.flags)


@lru_cache(maxsize=1024)
def _state(base: str, flags: frozenset[str]) -> str:
    words = {base if base in _BASE_STATES else "UNKNOWN", *flags}
    if _is_being_started(words):
        words.discard("NOT_RESPONDING")
    if base == "IDLE" and "POWER_DOWN" in flags:
        # Slurm gives no job to an idle node that waits to be switched off. A busy one takes them.
        words.add("POWERING_DOWN")
    state = next(state for state, any_of, _ in STATES if words.intersection(any_of.split()))
    if state == "draining" and not words & {"MIXED", "ALLOCATED", "COMPLETING"}:
        return "drained"
    return state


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
    return _BUCKET_OF[state_of(node)] == "unavailable"


def bucket_of(
    node: Node, closed: Container[str], least_memory: int, partitions: Sequence[Partition] = ()
) -> str | None:
    """None for a FUTURE node.

    `closed` are the partitions that are not up. `partitions` are the node's own, for their
    policies; without them Slurm's defaults apply.
    """
    bucket = _BUCKET_OF[state_of(node)]
    if bucket is None:
        return None
    if bucket == "unavailable" or all(name in closed for name in node.partitions):
        return "unavailable"
    usable = [each for each in partitions if _is_open(each, node)]
    if node.owned or (partitions and not usable):
        return "reserved"
    if bucket != "free":
        return bucket
    short = _is_short(node, least_memory)
    # Jobs share CPUs only within a partition, and a node does not say whose jobs it runs.
    shares = usable and all(each.oversubscribed for each in usable)
    if short or (node.cpus_allocated >= _cpu_limit(node, partitions) and not shares):
        return "stranded"
    return "planned" if "PLANNED" in node.flags else "free"


def _is_short(node: Node, least_memory: int) -> bool:
    """Memory strands only a node where jobs took it: some sites leave RealMemory at 1 MiB."""
    taken = node.memory_allocated
    return taken > 0 and least_memory > 0 and node.memory - taken < least_memory


def _is_open(partition: Partition, node: Node) -> bool:
    """Whether the partition lets a user who has no job on the node start one."""
    is_taken = partition.one_user and node.cpus_allocated
    return partition.up and not partition.restricted and not is_taken


def _cpu_limit(node: Node, partitions: Sequence[Partition]) -> int:
    """How many of the node's CPUs jobs may hold in all. Each partition's limit counts apart."""
    limits = (_limit_in(each, node) for each in partitions if _is_open(each, node))
    return min(node.cpus, sum(limits)) if partitions else node.cpus


def _limit_in(partition: Partition, node: Node) -> int:
    limit = node.cpus
    if partition.oversubscribed:
        # The limits hold for each layer of jobs apart, and the layers may take different CPUs.
        return limit
    if partition.max_cpus_per_node is not None:
        limit = min(limit, partition.max_cpus_per_node)
    if partition.max_cpus_per_socket is not None:
        limit = min(limit, partition.max_cpus_per_socket * node.sockets)
    return 0 if partition.whole_nodes and (node.cpus_allocated or limit < node.cpus) else limit


def place(
    nodes: Iterable[Node], partitions: Iterable[Partition], snapshot: Snapshot, config: Config
) -> list[tuple[Node, str]]:
    """Each node that counts, with its bucket."""
    by_name = {partition.name: partition for partition in partitions}
    closed = {name for name, partition in by_name.items() if not partition.up}

    @cache
    def policies(names: tuple[str, ...]) -> tuple[list[Partition], int]:
        own = [by_name.get(name) or Partition(name, True) for name in names]
        scheduled = snapshot.settings.memory_scheduled is not False
        strands = scheduled or any(each.schedules_memory for each in own)
        return own, config.stranded_memory if strands else 0

    placed = []
    known: dict[object, tuple[str | None, int]] = {}
    for node in nodes:
        key = _PLACED_BY(node), _is_short(node, config.stranded_memory)
        found = known.get(key)
        if found is None:
            own, least_memory = policies(node.partitions)
            bucket = bucket_of(node, closed, least_memory, own)
            limit = _cpu_limit(node, own) if bucket in ("free", "planned") else node.cpus
            found = known[key] = bucket, node.cpus - max(node.cpus_allocated, limit)
        bucket, over = found
        if bucket:
            placed.append((replace(node, cpus_over_limit=over) if over > 0 else node, bucket))
    return placed
