"""The GRES that are not GPUs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..model.nodes import Gres
from ..points import MAX_INTEGER, Fields, int_field
from .declare import Row, metric
from .view import View


@metric(
    "slurm_gres",
    "Each consumable GRES that is not a GPU, summed over the nodes that are not FUTURE. `gres` is"
    " its name, with its type in lower case if it has one: `scratch` or `fpga:u250`. For `shard`"
    " and `mps` by type, use `slurm_gpu_type`. See [Other GRES](states.md#other-gres).",
    tags=("gres",),
    sections=("nodes",),
    fields=(
        int_field("configured", "The count in the nodes' Gres, in which K is 1,024."),
        int_field("allocated", "The count in the nodes' GresUsed, which jobs hold."),
    ),
)
def gres(view: View) -> Iterator[Row]:
    # Most nodes have the same GRES as many others, or none.
    node_counts = Counter(
        [node.other_gres for node in view.nodes if node.other_gres and node.state != "FUTURE"]
    )
    totals: dict[str, Gres] = {}
    for of_one_node, nodes in node_counts.items():
        for each in of_one_node:
            total = totals.get(each.name, Gres(each.name, configured=0, allocated=0))
            totals[each.name] = _plus(total, each, nodes)

    for name, total in sorted(totals.items()):
        fields: Fields = {"configured": min(total.configured, MAX_INTEGER)}
        if total.allocated is not None:
            fields["allocated"] = min(total.allocated, MAX_INTEGER)
        yield (name,), fields


def _plus(total: Gres, each: Gres, nodes: int) -> Gres:
    """Return the total with that many more nodes. If one node's use is unknown, so is the sum."""
    allocated = None
    if total.allocated is not None and each.allocated is not None:
        allocated = total.allocated + nodes * each.allocated
    return Gres(total.name, total.configured + nodes * each.configured, allocated)
