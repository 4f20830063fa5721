"""Node states, problem nodes, and single nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..points import float_field, int_field, present, text_field
from .buckets import STATES, has_problem, place, state_of
from .capacity import CAPACITY_FIELDS, Capacity
from .declare import Row, metric
from .view import View

_NODES = (int_field("nodes", "Nodes in this state."),)


@metric(
    "slurm_node_state",
    "Each node is in one state, and every state is always present.",
    tags=("state",),
    sections=("nodes",),
    fields=_NODES,
)
def node_state(view: View) -> Iterator[Row]:
    nodes: Counter[str] = Counter()
    for (_, state), number in view.node_states.items():
        nodes[state] += number
    for state, _, _ in STATES:
        yield (state,), {"nodes": nodes[state]}


@metric(
    "slurm_partition_node_state",
    "Nodes by partition and state. Every pair is always present.",
    tags=("partition", "state"),
    sections=("nodes",),
    fields=_NODES,
)
def partition_node_state(view: View) -> Iterator[Row]:
    nodes: Counter[tuple[str, str]] = Counter()
    for (names, state), number in view.node_states.items():
        for name in names:
            nodes[name, state] += number
    for name in view.partition_names:
        for state, _, _ in STATES:
            yield (name, state), {"nodes": nodes[name, state]}


@metric(
    "slurm_node_problem",
    "Nodes whose own state makes them unavailable.",
    tags=("node",),
    sections=("nodes",),
    fields=(
        int_field("active", "1 while the node is unavailable, and 0 once it has recovered."),
        int_field("age_seconds", "The time since the node's reason was set, if it has one."),
        text_field("state", "The node's state, as in `slurm_node_state`."),
        text_field("reason", "The reason that Slurm or an administrator gave."),
    ),
    ended=lambda view: {"active": 0, "age_seconds": 0},
)
def node_problem(view: View) -> Iterator[Row]:
    for node in filter(has_problem, view.nodes):
        age = max(0, view.snapshot.time - node.reason_time) if node.reason_time else None
        reason = node.reason[:1000] or None
        yield (node.name,), present(active=1, age_seconds=age, state=state_of(node), reason=reason)


@metric(
    "slurm_node",
    "Single nodes: all of them with `node_detail`, or this host with `local_node`.",
    tags=("node",),
    sections=("node_detail", "local_node"),
    fields=(
        *CAPACITY_FIELDS,
        float_field("load", "The load average that slurmd last reported."),
        int_field(
            "os_memory_used_bytes", "RealMemory less the kernel's free memory; caches count."
        ),
        int_field("watts", "The node's power draw, where Slurm gathers it.", "watts"),
    ),
)
def node(view: View) -> Iterator[Row]:
    local = view.snapshot.local_node
    placed = place([local.node], local.partitions, view.snapshot, view.config) if local else []
    for each, bucket in view.placed if view.up("node_detail") else placed:
        free = each.os_memory_free
        used = None if free is None else max(0, each.memory_installed - free)
        live = present(load=each.load, os_memory_used_bytes=used, watts=each.watts)
        yield (each.name,), {**Capacity([each], bucket).fields(), **live}
