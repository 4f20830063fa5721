"""Node states, problem nodes, and single nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from .buckets import STATES, has_problem, place, state_of
from .capacity import CAPACITY_FIELDS, Capacity
from .declare import Row, metric, present, real, text, whole
from .view import View

_NODES = (whole("nodes", "Nodes in this state."),)


@metric(
    "slurm_node_state",
    "Each node is in one state, and every state is always present.",
    tags=("state",),
    sections=("nodes",),
    fields=_NODES,
)
def node_state(view: View) -> Iterator[Row]:
    nodes = Counter(map(state_of, view.nodes))
    for state, _, _ in STATES:
        yield (state,), {"nodes": nodes[state]}


@metric(
    "slurm_partition_node_state",
    "The same for each partition.",
    tags=("partition", "state"),
    sections=("nodes",),
    fields=_NODES,
)
def partition_node_state(view: View) -> Iterator[Row]:
    nodes = Counter((name, state_of(node)) for node in view.nodes for name in node.partitions)
    for name in view.partition_names:
        for state, _, _ in STATES:
            yield (name, state), {"nodes": nodes[name, state]}


@metric(
    "slurm_node_problem",
    "Nodes whose own state makes them unavailable.",
    tags=("node",),
    sections=("nodes",),
    fields=(
        whole("active", "1, and 0 once the node has recovered."),
        whole("age_seconds", "The time since its reason was set, if it has one."),
        text("state", "As in `slurm_node_state`."),
        text("reason", "The reason that Slurm or an administrator gave."),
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
        real("load", "The load average that slurmd last reported."),
        whole("os_memory_used_bytes", "RealMemory less the kernel's free memory; caches count."),
        whole("watts", "Power draw, where Slurm gathers it.", "watts"),
    ),
)
def node(view: View) -> Iterator[Row]:
    local = view.snapshot.local_node
    placed = place([local.node], local.partitions, view.snapshot, view.config) if local else []
    for each, bucket in view.placed if view.up("node_detail") else placed:
        capacity = Capacity()
        capacity.add(each, bucket)
        free = each.os_memory_free
        used = None if free is None else max(0, each.memory_installed - free)
        live = present(load=each.load, os_memory_used_bytes=used, watts=each.watts)
        yield (each.name,), {**capacity.fields(), **live}
