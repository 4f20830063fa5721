"""Nodes and partitions."""

from __future__ import annotations

from msgspec import Struct

# The type of GPUs whose GRES has none.
UNTYPED = "untyped"
# The PreemptMode of a QOS whose jobs are never preempted.
PREEMPT_OFF = "off"
# Stands for the PreemptMode of a QOS where the source does not show whether its jobs are preempted.
PREEMPT_UNKNOWN = "unknown"


class Gpus(Struct, frozen=True, gc=False):
    """A node's GPUs of one type. A card that runs shards or MPS counts as allocated."""

    type: str
    configured: int
    allocated: int = 0
    shards_configured: int = 0
    shards_allocated: int | None = 0
    """None if shards are in use and Slurm does not say how many."""
    mps_configured: int = 0
    mps_allocated: int | None = 0
    """None if MPS units are in use and Slurm does not say how many."""


class Gres(Struct, frozen=True, gc=False, cache_hash=True):
    """A node's units of one consumable GRES that is not a GPU."""

    name: str
    """Such as `scratch`, or with its type in lower case, `fpga:u250`."""
    configured: int
    allocated: int | None
    """None if the source does not say."""


class Node(Struct, gc=False):
    """A compute node, as slurmctld sees it."""

    name: str
    state: str
    """The base state, as scontrol spells it: IDLE, MIXED, DOWN and so on."""
    flags: frozenset[str]
    """DRAIN, RESERVED, NOT_RESPONDING and so on, as scontrol spells them."""
    partitions: tuple[str, ...]
    cpus: int
    """The CPUs that jobs can have: CPUTot, less those of CoreSpecCount or CpuSpecList."""
    cpus_allocated: int
    memory: int
    """The memory that jobs can have: RealMemory, less MemSpecLimit."""
    memory_allocated: int
    gpus: tuple[Gpus, ...]
    cpus_installed: int
    """CPUTot."""
    memory_installed: int
    """RealMemory."""
    os_memory_free: int | None = None
    """FreeMem, which is the kernel's figure and takes no account of what is allocated."""
    load: float | None = None
    watts: int | None = None
    reason: str = ""
    reason_time: int | None = None
    owned: bool = False
    """Whether the node's jobs keep it for their user or their MCS label."""
    sockets: int = 1
    may_be_reserved: bool = False
    """Whether the node is busy, so that Slurm 20.11 would not show that it is in a reservation."""
    cpus_over_limit: int = 0
    """Idle CPUs that its partitions' limits keep from jobs. Set by `assign_buckets`."""
    features: tuple[str, ...] | None = None
    """AvailableFeatures, or None if a recording lacks them."""
    other_gres: tuple[Gres, ...] = ()


class Partition(Struct, frozen=True):
    """A partition's state, and those of its policies that decide what a new job can have."""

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
    """Whether the partition's own SelectTypeParameters schedule memory."""
    nodes: int | None = None
    """TotalNodes, which also counts those that Slurm hides."""
    priority_tier: int | None = None
    preempt_mode: str = ""
    """PreemptMode, in lower case. Empty if the cluster's applies."""
    hostlist: str = ""
    """The partition's nodes, as scontrol prints them. Empty from any other source."""
    qos: str = ""
    """The partition's QOS, in lower case. Empty if it has none."""
    # What one job may ask for. Only scontrol gives these, and None is unlimited or unknown.
    max_time: int | None = None
    """MaxTime, in seconds."""
    min_nodes: int | None = None
    max_nodes: int | None = None


class LocalNode(Struct):
    """This host's node, with the partitions that it is in."""

    node: Node
    partitions: list[Partition]

    @property
    def is_stale(self) -> bool:
        """Whether the node's allocated CPUs contradict its state, and so are out of date.

        Slurm works them out only when somebody asks for all nodes.
        """
        node = self.node
        if "COMPLETING" in node.flags:
            return False
        if node.cpus_allocated:
            return node.state == "IDLE"
        if node.state == "MIXED":
            # The memory of a suspended job is enough to make a node MIXED.
            return not node.memory_allocated
        return node.state == "ALLOCATED"
