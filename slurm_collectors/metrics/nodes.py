"""Nodes by state, nodes that are out of service, and single nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..model.nodes import Node
from ..points import Fields, float_field, int_field, text_field
from .buckets import STATES, assign_buckets, has_problem, state_of
from .capacity import CAPACITY_FIELDS, Capacity
from .declare import Row, metric
from .view import View

_NODE_COUNT = int_field("nodes", "Nodes by state. Each node is counted in one state.")
_MAX_REASON_LENGTH = 1000


@metric(
    "slurm_node_state",
    "Nodes by state. Each node is in one state, and every state is always present.",
    tags=("state",),
    sections=("nodes",),
    fields=(_NODE_COUNT,),
)
def node_state(view: View) -> Iterator[Row]:
    nodes: Counter[str] = Counter()
    for (_partitions, state), count in view.node_states.items():
        nodes[state] += count
    for state, _slurm_words, _bucket in STATES:
        yield (state,), {"nodes": nodes[state]}


@metric(
    "slurm_partition_node_state",
    "Nodes by partition and state. Every pair is always present.",
    tags=("partition", "state"),
    sections=("nodes",),
    fields=(_NODE_COUNT,),
)
def partition_node_state(view: View) -> Iterator[Row]:
    nodes: Counter[tuple[str, str]] = Counter()
    for (partitions, state), count in view.node_states.items():
        for name in partitions:
            nodes[name, state] += count
    for name in view.partition_names:
        for state, _slurm_words, _bucket in STATES:
            yield (name, state), {"nodes": nodes[name, state]}


@metric(
    "slurm_node_problem",
    "Each node that is unavailable because of its own state, such as DOWN or DRAIN.",
    tags=("node",),
    sections=("nodes",),
    fields=(
        int_field(
            "active",
            "1 while the node is DOWN, drained or otherwise out of service, and 0 once it is back.",
        ),
        int_field("age_seconds", "The time since the node's Reason was set, if it has one."),
        text_field("state", "The node's state, as in `slurm_node_state`."),
        text_field("reason", "The node's Reason, as Slurm or an administrator set it."),
    ),
    ended=lambda view: {"active": 0, "age_seconds": 0},
)
def node_problem(view: View) -> Iterator[Row]:
    for node in view.nodes:
        if not has_problem(node):
            continue
        fields: Fields = {"active": 1}
        if node.reason_time:
            fields["age_seconds"] = max(0, view.snapshot.time - node.reason_time)
        fields["state"] = state_of(node)
        if node.reason:
            fields["reason"] = node.reason[:_MAX_REASON_LENGTH]
        yield (node.name,), fields


@metric(
    "slurm_node",
    "Single nodes: all of them with `node_detail`, or this host with `local_node`.",
    tags=("node",),
    sections=("node_detail", "local_node"),
    fields=(
        *CAPACITY_FIELDS,
        float_field("load", "The node's CPULoad: the load average that slurmd last reported."),
        int_field(
            "os_memory_used_bytes",
            "The node's RealMemory less its FreeMem. The page cache counts as used.",
        ),
        int_field(
            "watts", "The node's CurrentWatts: its power draw, where Slurm gathers it.", "watts"
        ),
        text_field("state", "The node's state, as in `slurm_node_state`."),
        text_field("partitions", "The node's partitions, if it has any: sorted, between commas."),
    ),
)
def single_nodes(view: View) -> Iterator[Row]:
    for node, bucket in _single_nodes_with_buckets(view):
        fields = Capacity([node], bucket).fields()
        if node.load is not None:
            fields["load"] = node.load
        if node.os_memory_free is not None:
            fields["os_memory_used_bytes"] = max(0, node.memory_installed - node.os_memory_free)
        if node.watts is not None:
            fields["watts"] = node.watts
        fields["state"] = state_of(node)
        if node.partitions:
            fields["partitions"] = ",".join(sorted(node.partitions))
        yield (node.name,), fields


def _single_nodes_with_buckets(view: View) -> list[tuple[Node, str]]:
    """Return all nodes if the section `node_detail` is up, and otherwise this host's node."""
    if view.up("node_detail"):
        return view.nodes_with_buckets
    local = view.snapshot.local_node
    if local is None:
        return []
    return assign_buckets([local.node], local.partitions, view.snapshot.settings, view.config)
