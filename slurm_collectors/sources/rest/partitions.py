"""`/partitions`: the state and the policies of each partition, and which nodes it has."""

from __future__ import annotations

from typing import Optional, Union

from msgspec import Struct, field
from msgspec.structs import replace

from ... import hostlists
from ...model.nodes import Node, Partition
from ...model.snapshot import SectionStatus
from ..nodes import partition_from
from .decode import Envelope, read_rows
from .values import Number, Text, Words, parse_int, parse_words

# Slurm's SHARED_FORCE: the bit of `maximums.shares` that stands for OverSubscribe=FORCE.
_SHARED_FORCE = 0x8000


class _State(Struct):
    state: Words
    # From v0.0.45.
    exclusive: Words = None
    oversubscribe: Words = None


class _Maximums(Struct):
    cpus_per_node: Number = None
    cpus_per_socket: Number = None
    shares: Number = None


class _NodeCount(Struct):
    total: Number = None


class _Priority(Struct):
    tier: Number = None


class _Qos(Struct):
    assigned: Text = None


class _PartitionRow(Struct):
    name: str
    partition: Optional[_State] = None
    maximums: _Maximums = field(default_factory=_Maximums)
    nodes: Union[_NodeCount, str, None] = None
    select_type: Words = None
    priority: Optional[_Priority] = None
    qos: Union[_Qos, str, None] = None
    # Not in v0.0.40 to 44.
    preempt_mode: Words = None
    flags: Words = None
    # Only in v0.0.38.
    state: Words = None
    maximum_cpus_per_node: Number = None
    total_nodes: Number = None


# {"partitions": [{"name": "gpu", "partition": {"state": ["UP"]}, "nodes": {"total": 4},
#                  "maximums": {"cpus_per_node": {"infinite": true}, "shares": 1},
#                  "select_type": [], "priority": {"tier": 1}}]}
# v0.0.38: {"partitions": [{"name": "gpu", "state": "UP", "total_nodes": 4, "flags": [],
#                           "maximum_cpus_per_node": -1}]}
def parse_partitions(answer: Envelope, status: SectionStatus) -> list[Partition]:
    """Return the partitions. A policy that the API version does not give has Slurm's default."""
    return read_rows(answer, "partitions", _PartitionRow, _partition, status)


def _partition(row: _PartitionRow) -> Partition:
    state = parse_words(row.partition.state if row.partition else row.state)
    if not state:
        raise ValueError("a partition with no state")
    # v0.0.38 has the name alone.
    qos = row.qos.assigned if isinstance(row.qos, _Qos) else row.qos
    return partition_from(row.name, ",".join(state), _policies(row), qos)


def _policies(row: _PartitionRow) -> dict[str, object]:
    """Return a partition's policies under the names that `scontrol show partition` gives them."""
    flags = {flag.upper() for flag in parse_words(row.flags)}
    # CLUSTER_GLOBAL says that the partition has no PreemptMode of its own.
    preempt_modes = [mode for mode in parse_words(row.preempt_mode) if mode != "CLUSTER_GLOBAL"]
    total_nodes = row.nodes.total if isinstance(row.nodes, _NodeCount) else row.total_nodes
    return {
        "RootOnly": "ROOT_ONLY" in flags,
        "ReqResv": "REQ_RESV" in flags or "RESERVATION_REQUIRED" in flags,
        "ExclusiveUser": "EXCLUSIVE_USER" in flags,
        "Exclusive": "".join(parse_words(row.partition.exclusive)) if row.partition else None,
        "OverSubscribe": _oversubscribe(row),
        "MaxCPUsPerNode": parse_int(row.maximums.cpus_per_node or row.maximum_cpus_per_node),
        "MaxCPUsPerSocket": parse_int(row.maximums.cpus_per_socket),
        "SelectTypeParameters": ",".join(parse_words(row.select_type)),
        "PriorityTier": parse_int(row.priority.tier) if row.priority else None,
        "PreemptMode": ",".join(preempt_modes),
        "TotalNodes": parse_int(total_nodes),
    }


def _oversubscribe(row: _PartitionRow) -> str | None:
    """Return OverSubscribe as scontrol spells it, or None if it neither forces nor excludes."""
    # v0.0.45 has the word, and leaves `shares` at 0 whatever it is.
    if row.partition and row.partition.oversubscribe:
        return "".join(parse_words(row.partition.oversubscribe))
    shares = parse_int(row.maximums.shares)
    if shares is None:
        return None
    if shares == 0:
        return "EXCLUSIVE"
    if shares & _SHARED_FORCE:
        return f"FORCE:{shares - _SHARED_FORCE}"
    return None


class _NodeList(Struct):
    configured: Text = None


class _MembersRow(Struct):
    name: str
    nodes: Union[_NodeList, str, None] = None


# {"partitions": [{"name": "gpu", "nodes": {"configured": "a[1-3],h1"}}]}
# v0.0.38 has "nodes": "a[1-3],h1".
def with_true_partitions(node: Node, answer: Envelope) -> Node:
    """Return the node, with the partitions that list it in the answer of `/partitions`.

    Before Slurm 25.05.4, `/node/NAME` gives any node the partitions of the cluster's first node.
    Each partition's own list of nodes is right in every release.
    """

    def name_if_member(row: _MembersRow) -> str | None:
        hostlist = row.nodes.configured if isinstance(row.nodes, _NodeList) else row.nodes
        if hostlist is None:
            is_member = row.name in node.partitions
        else:
            is_member = hostlists.contains(hostlist, node.name)
        return row.name if is_member else None

    # parse_partitions has already counted any row that is unreadable.
    names = read_rows(answer, "partitions", _MembersRow, name_if_member, SectionStatus())
    return replace(node, partitions=tuple(names))
