"""Nodes and partitions."""

from __future__ import annotations

from msgspec import Struct

UNTYPED = "untyped"


class Gpus(Struct, frozen=True, gc=False):
    """A node's GPUs of one type. A card that runs shards or MPS counts as allocated."""

    type: str
    configured: int
    allocated: int = 0
    shards_configured: int = 0
    shards_allocated: int | None = 0
    mps_configured: int = 0
    mps_allocated: int | None = 0


class Node(Struct, gc=False):
    name: str
    state: str
    """The base state, as scontrol spells it: IDLE, MIXED, DOWN and so on."""
    flags: frozenset[str]
    """DRAIN, RESERVED, NOT_RESPONDING and so on, as scontrol spells them."""
    partitions: tuple[str, ...]
    cpus: int
    """Without those set aside for the system. So is `memory`."""
    cpus_allocated: int
    memory: int
    memory_allocated: int
    gpus: tuple[Gpus, ...]
    cpus_installed: int
    memory_installed: int
    os_memory_free: int | None = None
    load: float | None = None
    watts: int | None = None
    reason: str = ""
    reason_time: int | None = None


class Partition(Struct, frozen=True):
    name: str
    up: bool


class LocalNode(Struct):
    node: Node
    partitions: list[Partition]
