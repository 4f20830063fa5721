"""Which state a node is in, and which bucket gets what jobs do not hold on it."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import lru_cache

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
    ("completing", "COMPLETING", "free"),
    ("allocated", "ALLOCATED", "free"),
    ("mixed", "MIXED", "free"),
    ("planned", "PLANNED", "free"),
    ("idle", "IDLE", "free"),
)
_BUCKET_OF = {state: bucket for state, _, bucket in STATES}
_BASE_STATES = ("IDLE", "MIXED", "ALLOCATED", "DOWN", "ERROR", "FUTURE")
_POWER_SAVING = frozenset(("POWERING_UP", "POWERING_DOWN", "POWERED_DOWN"))


def state_of(node: Node) -> str:
    return _state(node.state, node.flags)


@lru_cache(maxsize=1024)
def _state(base: str, flags: frozenset[str]) -> str:
    words = {base if base in _BASE_STATES else "UNKNOWN", *flags}
    if words & _POWER_SAVING:
        # Slurm also marks a node that it has switched off, or is starting, as not responding.
        words.discard("NOT_RESPONDING")
    state = next(state for state, any_of, _ in STATES if words.intersection(any_of.split()))
    if state == "draining" and not words & {"MIXED", "ALLOCATED", "COMPLETING"}:
        return "drained"
    return state


def has_problem(node: Node) -> bool:
    return _BUCKET_OF[state_of(node)] == "unavailable"


def bucket_of(node: Node, closed: Container[str], least_memory: int) -> str | None:
    """None for a FUTURE node. `closed` are the partitions that are not up."""
    bucket = _BUCKET_OF[state_of(node)]
    if bucket and all(name in closed for name in node.partitions):
        return "unavailable"
    if bucket != "free":
        return bucket
    # Memory strands only a node where jobs took it: some sites leave RealMemory at 1 MiB.
    short = node.memory_allocated and max(0, node.memory - node.memory_allocated) < least_memory
    if node.cpus_allocated >= node.cpus or short:
        return "stranded"
    return "planned" if "PLANNED" in node.flags else "free"


def place(
    nodes: Iterable[Node], partitions: Iterable[Partition], snapshot: Snapshot, config: Config
) -> list[tuple[Node, str]]:
    """Each node that counts, with its bucket."""
    closed = {partition.name for partition in partitions if not partition.up}
    scheduled = snapshot.settings.memory_scheduled is not False
    least_memory = config.stranded_memory if scheduled else 0
    buckets = ((node, bucket_of(node, closed, least_memory)) for node in nodes)
    return [(node, bucket) for node, bucket in buckets if bucket]
