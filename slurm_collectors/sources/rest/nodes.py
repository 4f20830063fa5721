"""`/nodes`, `/node/NAME` and `/partitions`."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Optional, Union

from msgspec import Meta, Struct, field

from ...model.nodes import Node, Partition
from ...model.snapshot import SectionStatus
from .. import gres
from ..nodes import partition_from
from ..tres import MIB, resources
from .decode import Envelope, Number, Text, Words, parse_int, rows, words

_Count = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
_SHARED_FORCE = 0x8000


class _Energy(Struct):
    current_watts: Number = None


class _Node(Struct, gc=False):
    name: Text
    state: Words
    partitions: Words
    cpus: _Count
    alloc_cpus: _Count
    real_memory: _Count
    alloc_memory: _Count
    gres: Text
    gres_used: Text
    tres: Text = None
    cpu_load: Number = None
    reason: Text = None
    reason_changed_at: Number = None
    owner: Text = None
    mcs_label: Text = None
    sockets: Number = None
    features: Words = None
    # Only in v0.0.38.
    state_flags: Words = None
    free_memory: Number = None
    # From v0.0.39.
    effective_cpus: Number = None
    specialized_memory: Number = None
    free_mem: Number = None
    energy: Optional[_Energy] = None


class _State(Struct):
    state: Words
    # From v0.0.45.
    exclusive: Words = None
    oversubscribe: Words = None


class _Maximums(Struct):
    cpus_per_node: Number = None
    cpus_per_socket: Number = None
    shares: Number = None


class _Nodes(Struct):
    total: Number = None


class _Priority(Struct):
    tier: Number = None


class _Partition(Struct):
    name: str
    partition: Optional[_State] = None
    maximums: _Maximums = field(default_factory=_Maximums)
    nodes: Union[_Nodes, str, None] = None
    select_type: Words = None
    priority: Optional[_Priority] = None
    # Not in v0.0.40 to 44.
    preempt_mode: Words = None
    flags: Words = None
    # Only in v0.0.38.
    state: Words = None
    maximum_cpus_per_node: Number = None
    total_nodes: Number = None


def parse_nodes(members: Envelope, status: SectionStatus, tracked: set[str]) -> list[Node]:
    """Adds to `tracked` the TRES that the nodes list, which are those in AccountingStorageTRES."""
    return rows(members, "nodes", _Node, partial(_node, tracked), status)


def _node(tracked: set[str], row: _Node) -> Node | None:
    # The controller blanks the name of a node that it hides, such as a FUTURE one.
    if not row.name:
        return None
    base, *flags = (word.upper() for word in words(row.state) + words(row.state_flags))
    tracked.update(item.partition("=")[0].lower() for item in words(row.tres))
    free = parse_int(row.free_memory if row.free_mem is None else row.free_mem)
    load = parse_int(row.cpu_load)
    return Node(
        name=row.name,
        state=base,
        flags=frozenset(flags),
        partitions=tuple(dict.fromkeys(words(row.partitions))),
        cpus=parse_int(row.effective_cpus) or resources(row.tres or "").cpus or row.cpus,
        cpus_allocated=row.alloc_cpus,
        memory=max(0, row.real_memory - (parse_int(row.specialized_memory) or 0)) * MIB,
        memory_allocated=row.alloc_memory * MIB,
        gpus=gres.gpus(row.gres or "", row.gres_used or ""),
        cpus_installed=row.cpus,
        memory_installed=row.real_memory * MIB,
        os_memory_free=None if free is None else free * MIB,
        load=None if load is None else load / 100,
        # A node with no energy plugin reports 0.
        watts=(parse_int(row.energy.current_watts) or None) if row.energy else None,
        reason=row.reason or "",
        reason_time=(parse_int(row.reason_changed_at) or None) if row.reason else None,
        owned=bool(row.owner or row.mcs_label),
        sockets=parse_int(row.sockets) or 1,
        features=tuple(words(row.features)),
    )


def parse_partitions(members: Envelope, status: SectionStatus) -> list[Partition]:
    return rows(members, "partitions", _Partition, _partition, status)


def _partition(row: _Partition) -> Partition:
    state = words(row.partition.state if row.partition else row.state)
    if not state:
        raise ValueError("a partition with no state")
    flags, most = {word.upper() for word in words(row.flags)}, row.maximums
    policies = {
        "RootOnly": "ROOT_ONLY" in flags,
        "ReqResv": bool(flags & {"REQ_RESV", "RESERVATION_REQUIRED"}),
        "ExclusiveUser": "EXCLUSIVE_USER" in flags,
        "Exclusive": "".join(words(row.partition.exclusive)) if row.partition else None,
        "OverSubscribe": _oversubscribe(row),
        "MaxCPUsPerNode": parse_int(most.cpus_per_node or row.maximum_cpus_per_node),
        "MaxCPUsPerSocket": parse_int(most.cpus_per_socket),
        "SelectTypeParameters": ",".join(words(row.select_type)),
        "PriorityTier": parse_int(row.priority.tier) if row.priority else None,
        "PreemptMode": ",".join(x for x in words(row.preempt_mode) if x != "CLUSTER_GLOBAL"),
        "TotalNodes": parse_int(
            row.nodes.total if isinstance(row.nodes, _Nodes) else row.total_nodes
        ),
    }
    return partition_from(row.name, ",".join(state), policies)


def _oversubscribe(row: _Partition) -> str | None:
    # v0.0.45 has the word, and leaves `shares` at 0 whatever it is.
    if row.partition and row.partition.oversubscribe:
        return "".join(words(row.partition.oversubscribe))
    shares = parse_int(row.maximums.shares)
    if shares and shares & _SHARED_FORCE:
        return f"FORCE:{shares - _SHARED_FORCE}"
    return "EXCLUSIVE" if shares == 0 else None
