"""The tables of nodes: those in trouble, their states, and each one's load."""

from __future__ import annotations

from collections.abc import Iterator

from ...tables import (
    GIB,
    Column,
    Screen,
    Table,
    duration,
    formatted,
    largest_first,
    table_of,
)
from .brief import Ranking


def nodes_in_trouble(screen: Screen) -> Iterator[Table | str]:
    """Yield the nodes that flap, fail jobs quickly or stay completing."""
    nodes = screen.values("slurm_node_trouble")
    if not nodes and "node_trouble" in screen.asked:
        yield ""
        yield "No node is in trouble."
    columns: dict[str, Column] = {
        "Nodes in trouble": "node",
        ">went down": "down_events",
        ">failed quickly": "jobs_failed_quickly",
        ">of jobs": "jobs_ended",
        ">completing": lambda node: duration(node.get("completing_seconds")),
    }
    worst_first = largest_first(nodes, "jobs_failed_quickly", "down_events", "completing_seconds")
    yield Ranking(*table_of(worst_first, columns))


def node_states(screen: Screen) -> Iterator[Table]:
    states = [state for state in screen.values("slurm_node_state") if state["nodes"]]
    yield table_of(largest_first(states, "nodes"), {"Node states": "state", ">nodes": "nodes"})


def each_node(screen: Screen) -> Iterator[Table]:
    """Yield what is allocated of each node's CPUs, GPUs and memory."""
    columns: dict[str, Column] = {
        "Nodes": "node",
        ">CPUs": _part_of("cpus_allocated", "cpus_configured"),
        ">free": "cpus_free",
        ">GPUs": _part_of("gpus_allocated", "gpus_configured"),
        ">GiB": _part_of("memory_allocated_bytes", "memory_configured_bytes", GIB),
        ">load": formatted("load", ".1f"),
    }
    yield table_of(screen.values("slurm_node"), columns)


def _part_of(part: str, whole: str, unit: int = 1) -> Column:
    """Return a column such as `8 of 64`."""
    return lambda node: f"{node[part] / unit:,.0f} of {node[whole] / unit:,.0f}"
