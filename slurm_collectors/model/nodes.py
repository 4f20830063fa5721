"""Nodes and partitions."""

from __future__ import annotations

from msgspec import Struct

UNTYPED = "untyped"
# Beside Slurm's cancel, requeue and suspend: the jobs of a QOS are never preempted, or the source
# does not show whether they are.
PREEMPT_OFF = "off"
PREEMPT_UNKNOWN = "unknown"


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
    owned: bool = False
    """Its jobs keep it for their user or their MCS label."""
    sockets: int = 1
    may_be_reserved: bool = False
    """It is busy, and so its state in Slurm 20.11 would not say that it is in a reservation."""
    cpus_over_limit: int = 0
    """Idle CPUs that its partitions' limits keep from jobs. Set when the node is placed."""
    features: tuple[str, ...] | None = None
    """AvailableFeatures, unless a recording lacks them."""


class Partition(Struct, frozen=True):
    name: str
    up: bool
    restricted: bool = False
    """RootOnly or ReqResv."""
    whole_nodes: bool = False
    """OverSubscribe=EXCLUSIVE."""
    one_user: bool = False
    """ExclusiveUser."""
    oversubscribed: bool = False
    """OverSubscribe=FORCE, with more than one job to a CPU."""
    max_cpus_per_node: int | None = None
    max_cpus_per_socket: int | None = None
    schedules_memory: bool = False
    """By SelectTypeParameters of its own, whatever the cluster's."""
    nodes: int | None = None
    """TotalNodes, which also counts those that Slurm hides."""
    priority_tier: int | None = None
    preempt_mode: str = ""
    """In lower case. Empty for the cluster's."""
    hostlist: str = ""
    """Its nodes, as scontrol prints them. Empty from any other source."""


class LocalNode(Struct):
    node: Node
    partitions: list[Partition]

    @property
    def is_stale(self) -> bool:
        """Whether the allocated CPUs, which Slurm works out only now and then, belie the state."""
        node = self.node
        if "COMPLETING" in node.flags:
            return False
        if node.cpus_allocated:
            return node.state == "IDLE"
        # The memory of a suspended job is enough to make a node MIXED.
        return node.state == "ALLOCATED" or (node.state == "MIXED" and not node.memory_allocated)
