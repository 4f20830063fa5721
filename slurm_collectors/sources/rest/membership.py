"""Which partitions one node is in.

Before Slurm 25.05.4, `/node/NAME` gives any node the partitions of the cluster's first node.
Each partition's own list of nodes is right in every release.
"""

from __future__ import annotations

from typing import Union

from msgspec import Struct
from msgspec.structs import replace

from ... import hostlists
from ...model.nodes import Node
from ...model.snapshot import SectionStatus
from .decode import Envelope, Text, rows


class _Nodes(Struct):
    configured: Text = None


class _Partition(Struct):
    """`{"name": "gpu", "nodes": {"configured": "g[1-4]"}}`. v0.0.38 has `"nodes": "g[1-4]"`."""

    name: str
    nodes: Union[_Nodes, str, None] = None


def with_true_partitions(node: Node, partitions_answer: Envelope) -> Node:
    """Return the node, with the partitions that list it in the answer of `/partitions`."""

    def name_if_member(partition: _Partition) -> str | None:
        hostlist = partition.nodes
        if isinstance(hostlist, _Nodes):
            hostlist = hostlist.configured
        if hostlist is None:
            is_member = partition.name in node.partitions
        else:
            is_member = hostlists.contains(hostlist, node.name)
        return partition.name if is_member else None

    # The parser of partitions has already counted any row that is unreadable.
    names = rows(partitions_answer, "partitions", _Partition, name_if_member, SectionStatus())
    return replace(node, partitions=tuple(names))
