"""send_cluster_util.py's two Graphite paths."""

from __future__ import annotations

from collections.abc import Iterator

from ..metrics.declare import Row, metric
from ..metrics.view import View
from ..model.nodes import Node
from ..points import Point, float_field

SECTIONS = ("nodes",)
_CPU_HELP = "CPUs allocated, in percent of those on allocated, mixed and idle nodes."
_MEMORY_HELP = "Memory allocated, in percent. All of an allocated node's counts as used."


def _graphite_path(point: Point, field: str) -> str:
    return f"cluster.{point.measurement}.gauge-{field}"


def _counted_nodes(view: View) -> list[Node]:
    """Return the nodes that the script counts. It goes by base state, so drained ones count."""
    return [node for node in view.nodes if node.state in ("ALLOCATED", "MIXED", "IDLE")]


@metric(
    "slurm_cpu_util",
    _CPU_HELP,
    sections=SECTIONS,
    fields=(float_field("percent_cpu_util", _CPU_HELP, "percent"),),
    native=False,
    graphite_path=_graphite_path,
)
def cpu_util(view: View) -> Iterator[Row]:
    used = 0
    total = 0
    for node in _counted_nodes(view):
        used += node.cpus_allocated
        total += node.cpus_installed
    if total:
        yield (), {"percent_cpu_util": used / total * 100}


@metric(
    "slurm_mem_util",
    _MEMORY_HELP,
    sections=SECTIONS,
    fields=(float_field("percent_mem_util", _MEMORY_HELP, "percent"),),
    native=False,
    graphite_path=_graphite_path,
)
def mem_util(view: View) -> Iterator[Row]:
    used = 0
    total = 0
    for node in _counted_nodes(view):
        if node.state == "ALLOCATED":
            used += node.memory_installed
        else:
            used += node.memory_allocated
        total += node.memory_installed
    if total:
        yield (), {"percent_mem_util": used / total * 100}


METRICS = [cpu_util, mem_util]
