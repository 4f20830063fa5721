"""On how many nodes a pending job is taken to start, and what it asks of each.

Slurm has two counts. The job's TRES are reckoned for the least that `--nodes` allows, which is 1
for a plain `-n 128`. squeue's NumNodes is an estimate of what it takes, but for `-N 2-4` it may be
the most.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from msgspec.structs import replace

from ....model.jobs import Resources
from ....model.nodes import Node
from ....model.queue import JobRequest
from ....sources.jobs import node_count

# cpu=8,mem=16G,node=2,billing=8
_NODES_IN_TRES = re.compile("(?:^|,)node=([0-9]{1,10})(?:,|$)")
# gres/gpu:a100:4, gres:gpu:4 or gpu
_GPUS_PER_NODE = re.compile("(?:^|[,/:])gpu(?:[,:=]|$)")


def on_fewest_nodes(job: JobRequest, nodes: Iterable[Node]) -> JobRequest:
    """Return the job on the nodes of its TRES, or on NumNodes if no node is large enough so."""
    in_tres = _NODES_IN_TRES.search(job.tres)
    if not in_tres:
        return job
    least = node_count(int(in_tres[1]))
    on_least = replace(job, nodes=least)
    estimate = node_count(job.nodes)
    if least is None or estimate is None or estimate <= least:
        return on_least
    share = even_share(on_least)
    partitions = set(job.partitions)
    for node in nodes:
        if not partitions.isdisjoint(node.partitions) and _is_large_enough(node, share):
            return on_least
    return replace(job, each=_asked_on(job, least, estimate))


def even_share(job: JobRequest) -> Resources:
    """Return what each node gives if the job is spread evenly over its nodes."""
    nodes = job.nodes or 1
    gpu_types = [(name, math.ceil(count / nodes)) for name, count in job.each.gpu_types]
    return Resources(
        cpus=max(math.ceil(job.each.cpus / nodes), job.min_cpus or 0),
        memory=job.each.memory // nodes,
        gpus=math.ceil(job.each.gpus / nodes),
        gpu_types=tuple(gpu_types),
    )


def _is_large_enough(node: Node, share: Resources) -> bool:
    gpus = sum(of_type.configured for of_type in node.gpus)
    return node.cpus >= share.cpus and node.memory >= share.memory and gpus >= share.gpus


def _asked_on(job: JobRequest, least: int, nodes: int) -> Resources:
    """Return the job's request on more nodes. What it asks of each node grows with them."""
    asked = replace(job.each, cpus=max(job.each.cpus, nodes))
    # With --mem=0, the TRES have all the memory of each node.
    if job.min_memory in (0, asked.memory // least):
        asked = replace(asked, memory=asked.memory // least * nodes)
    if _GPUS_PER_NODE.search(job.tres_per_node):
        gpu_types = tuple((name, count // least * nodes) for name, count in asked.gpu_types)
        asked = replace(asked, gpus=asked.gpus // least * nodes, gpu_types=gpu_types)
    return asked
