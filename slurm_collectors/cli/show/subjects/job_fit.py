"""What a pending job asks for, against what is free in its partitions.

It counts by the buckets of docs/states.md, and does not predict what the scheduler will do.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from msgspec.structs import replace

from .... import hostlists
from ....metrics.capacity import Capacity
from ....model.jobs import ANY_GPU, Resources
from ....model.nodes import Node, Partition
from ....model.queue import JobRequest
from ....tables import Cell, Table
from .job_words import amounts, gpu_noun, size
from .parts import Part
from .reading import Reading

_NOT_FREE = ("planned", "stranded", "reserved", "powered_down", "unavailable")
# The constraints that can be checked node by node: a&b&c, or a|b|c.
_FEATURE = r"[\w.=:+-]+"
_ALL_OF = re.compile(rf"{_FEATURE}(?:[&,]{_FEATURE})*")
_ANY_OF = re.compile(rf"{_FEATURE}(?:\|{_FEATURE})+")


def asked_and_free(reading: Reading, job: JobRequest) -> Iterator[Part]:
    """Yield the request above each partition's free capacity, and what that leaves out."""
    if not reading.up("nodes"):
        return
    listed = {partition.name: partition for partition in reading.snapshot.partitions or ()}
    partitions = [listed[name] for name in job.partitions if name in listed]
    if not partitions:
        return
    share = _even_share(job)
    gpu_types = [gpu_type for gpu_type, _ in job.each.gpu_types]
    gpu_headings = [f">{gpu_noun(gpu_type)}s" for gpu_type in gpu_types]
    asked_gpus = [count for _, count in job.each.gpu_types]

    asked: list[Cell] = ["it asks for", job.each.cpus, size(job.each.memory)]
    rows = [[*asked, *asked_gpus, job.nodes]]
    remarks: list[str] = []
    for partition in partitions:
        capacity = reading.view.capacity_by_partition.get(partition.name) or Capacity()
        fields = capacity.fields()
        row: list[Cell] = [f"free in {partition.name}", fields["cpus_free"]]
        row.append(size(int(fields["memory_free_bytes"])))
        row += [_free_gpus(capacity, gpu_type) for gpu_type in gpu_types]
        row.append(_nodes_that_fit(reading, job, share, partition))
        rows.append(row)
        remarks += _idle_but_not_free(partition, capacity)
    yield Table(("Resources", ">CPUs", ">memory", *gpu_headings, ">nodes"), rows)
    what_fits = "are idle and have" if _takes_whole_nodes(job) else "have free"
    yield f"`nodes` counts those that {what_fits} its even share: {amounts(share)}."
    yield from remarks
    yield from _not_counted(reading, job, partitions)


def _even_share(job: JobRequest) -> Resources:
    """Return what each node gives if the job is spread evenly over the fewest nodes."""
    nodes = job.nodes or 1
    gpu_types = [(name, math.ceil(count / nodes)) for name, count in job.each.gpu_types]
    return Resources(
        cpus=max(math.ceil(job.each.cpus / nodes), job.min_cpus or 0),
        memory=job.each.memory // nodes,
        gpus=math.ceil(job.each.gpus / nodes),
        gpu_types=tuple(gpu_types),
    )


def _takes_whole_nodes(job: JobRequest) -> bool:
    return job.over_subscribe == "NO"


def _free_gpus(capacity: Capacity, gpu_type: str) -> int:
    free = 0
    for name, gpus in capacity.gpu_types.items():
        if gpu_type in (ANY_GPU, name.lower()):
            free += gpus.by_bucket["free"]
    return free


def _nodes_that_fit(
    reading: Reading, job: JobRequest, share: Resources, partition: Partition
) -> int:
    """Return how many nodes of the partition could take the job's share now."""
    if not partition.up:
        return 0
    if partition.max_cpus_per_node is not None and share.cpus > partition.max_cpus_per_node:
        return 0
    ignores_memory = reading.snapshot.settings.memory_scheduled is False
    if ignores_memory and not partition.schedules_memory:
        share = replace(share, memory=0)
    needs_idle_node = _takes_whole_nodes(job) or partition.whole_nodes
    excluded = set(hostlists.of_job(job.excluded_nodes))
    required = set(hostlists.of_job(job.required_nodes))
    # A shorter list leaves Slurm to choose the other nodes.
    is_confined = len(required) >= (job.nodes or 1)

    count = 0
    for node, bucket in reading.view.nodes_with_buckets:
        if bucket != "free" or partition.name not in node.partitions:
            continue
        if node.name in excluded or (is_confined and node.name not in required):
            continue
        if needs_idle_node and node.cpus_allocated:
            continue
        if _has_room(node, share) and _meets(node, job.features):
            count += 1
    return count


def _has_room(node: Node, share: Resources) -> bool:
    if node.cpus - node.cpus_allocated - node.cpus_over_limit < share.cpus:
        return False
    if share.memory and node.memory - node.memory_allocated < share.memory:
        return False
    free_gpus = {gpus.type.lower(): gpus.configured - gpus.allocated for gpus in node.gpus}
    for gpu_type, count in share.gpu_types:
        if gpu_type != ANY_GPU and free_gpus.get(gpu_type, 0) < count:
            return False
    return sum(free_gpus.values()) >= share.gpus


def _meets(node: Node, constraint: str) -> bool:
    """Return whether the node has the features, or True if that cannot be told."""
    if not constraint or node.features is None:
        return True
    if _ALL_OF.fullmatch(constraint):
        return set(re.split("[&,]", constraint)).issubset(node.features)
    if _ANY_OF.fullmatch(constraint):
        return not set(constraint.split("|")).isdisjoint(node.features)
    return True


def _idle_but_not_free(partition: Partition, capacity: Capacity) -> Iterator[str]:
    if not partition.up:
        yield f"{partition.name} is not UP, so nothing in it is free."
        return
    fields = capacity.fields()
    figures = []
    for bucket in _NOT_FREE:
        cpus = fields[f"cpus_{bucket}"]
        if cpus:
            figures.append(f"{cpus:,} {bucket.replace('_', ' ')}")
    if figures:
        yield f"CPUs of {partition.name} that are idle but not free: {', '.join(figures)}."


def _not_counted(reading: Reading, job: JobRequest, partitions: list[Partition]) -> Iterator[str]:
    """Yield what the job needs, or may use, that the table takes no account of."""
    constraint = job.features
    if constraint and not _ALL_OF.fullmatch(constraint) and not _ANY_OF.fullmatch(constraint):
        yield "The count of nodes leaves out its constraint."
    if _has_uncounted_gres(job):
        yield f"The count of nodes does not check all of {job.tres_per_node}."
    if job.reservation:
        yield "The nodes of its reservation count as reserved here, and not as free."
    for partition in partitions:
        if partition.oversubscribed:
            yield f"In {partition.name}, it may also share CPUs that are allocated."
    if reading.snapshot.settings.preempt_type:
        yield "What it could take by preempting other jobs is not counted as free."


# gres/gpu:a100:4,gres/shard:2
def _has_uncounted_gres(job: JobRequest) -> bool:
    """Return whether it asks for another GRES than GPUs, or for GPUs that its TRES do not show."""
    if not job.tres_per_node:
        return False
    for item in job.tres_per_node.split(","):
        name, *rest = re.split("[:=]", item.removeprefix("gres/").removeprefix("gres:"))
        if name != "gpu" or not job.each.gpus:
            return True
        has_type = bool(rest) and not rest[0].isdecimal()
        if has_type and rest[0].lower() not in dict(job.each.gpu_types):
            return True
    return False
