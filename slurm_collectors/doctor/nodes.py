"""Checks of nodes: those that Slurm does not list, and figures that it does not keep fresh."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator

from ..model.snapshot import Reading, Snapshot
from .finding import Finding


def hidden(snapshot: Snapshot) -> Iterator[Finding]:
    """A partition's own count of its nodes includes those that Slurm hides."""
    if not snapshot.nodes or any(reading.rejected for reading in _of_nodes(snapshot)):
        return
    listed = Counter(name for node in snapshot.nodes for name in node.partitions)
    short = [
        f"{each.nodes - listed[each.name]:,} of {each.nodes:,} in {each.name}"
        for each in snapshot.partitions or ()
        if each.nodes and each.nodes > listed[each.name]
    ]
    if short:
        yield Finding(
            "warning",
            "hidden nodes",
            f"Slurm does not list some nodes, so they are in no bucket: {', '.join(short)}",
            "if they are powered-down cloud nodes, add cloud to PrivateData in slurm.conf, which"
            " shows them; FUTURE nodes are rightly left out",
        )


def _of_nodes(snapshot: Snapshot) -> list[Reading]:
    return [snapshot.health[name] for name in ("nodes", "node_detail") if name in snapshot.health]


def local_node(sections: Container[str]) -> Iterator[Finding]:
    """`sections` are those that this host collects."""
    if "local_node" in sections and "nodes" not in sections and "node_detail" not in sections:
        yield Finding(
            "warning",
            "local_node",
            "its allocated CPUs and memory date from the last time that anybody asked for all"
            " nodes, and this host never does",
            "make sure that another host collects `nodes`, at least as often",
        )
