"""send_cluster_util.py's two Graphite paths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Callable

from ..metrics.declare import Metric, Row, metric
from ..metrics.view import View
from ..model.nodes import Node
from ..points import float_field

SECTIONS = ("nodes",)
_COUNTED_STATES = ("ALLOCATED", "MIXED", "IDLE")


def _percent(resource: str, help: str, used_and_total: Callable[[Node], tuple[int, int]]) -> Metric:
    field = f"percent_{resource}_util"

    def compute(view: View) -> Iterator[Row]:
        pairs = [used_and_total(node) for node in view.nodes if node.state in _COUNTED_STATES]
        total = sum(total for _, total in pairs)
        if total:
            yield (), {field: sum(used for used, _ in pairs) / total * 100}

    return metric(
        f"slurm_{resource}_util",
        help,
        sections=SECTIONS,
        fields=(float_field(field, help, "percent"),),
        native=False,
        graphite_path=lambda point, name: f"cluster.{point.measurement}.gauge-{name}",
    )(compute)


def _memory(node: Node) -> tuple[int, int]:
    used = node.memory_installed if node.state == "ALLOCATED" else node.memory_allocated
    return used, node.memory_installed


METRICS = [
    _percent(
        "cpu",
        "CPUs allocated, in percent of those on allocated, mixed and idle nodes.",
        lambda node: (node.cpus_allocated, node.cpus_installed),
    ),
    _percent(
        "mem", "Memory allocated, in percent. All of an allocated node's counts as used.", _memory
    ),
]
