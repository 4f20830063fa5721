"""What a pending job asks for, against what is free in its partitions.

It counts by the buckets of docs/reference/states.md, and does not predict what the scheduler will
do.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec.structs import replace

from .... import hostlists
from ....metrics.capacity import Capacity
from ....model.jobs import ANY_GPU, Resources
from ....model.nodes import Node, Partition
from ....model.queue import JobRequest
from ....tables import Cell, Table
from .job_spread import even_share
from .job_words import amounts, gpu_noun, size
from .parts import Part
from .reading import Reading

_NOT_FREE = ("stranded", "reserved", "powered_down", "unavailable")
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
    share = even_share(job)
    gpu_types = [gpu_type for gpu_type, _ in job.each.gpu_types]
    gpu_headings = [f">{gpu_noun(gpu_type)}s" for gpu_type in gpu_types]
    asked_gpus = [count for _, count in job.each.gpu_types]

    asked: list[Cell] = ["it asks for", job.each.cpus, size(job.each.memory)]
    rows = [[*asked, *asked_gpus, job.nodes]]
    remarks: list[str] = []
    for partition in partitions:
        capacity = reading.view.capacity_by_partition.get(partition.name) or Capacity()
        fields = capacity.fields()
        # Backfill often plans nodes for this very job, so they get a row of their own.
        buckets = ["free", "planned"] if fields["cpus_planned"] else ["free"]
        for bucket in buckets:
            row: list[Cell] = [f"{bucket} in {partition.name}", fields[f"cpus_{bucket}"]]
            row.append(size(int(fields[f"memory_{bucket}_bytes"])))
            row += [_gpus_in(bucket, capacity, gpu_type) for gpu_type in gpu_types]
            row.append(_nodes_that_fit(reading, job, share, partition, bucket))
            rows.append(row)
        if fields["cpus_planned"]:
            remarks.append("Backfill keeps what is planned for a pending job, maybe this one.")
        remarks += _idle_but_not_free(partition, capacity)
    yield Table(("Resources", ">CPUs", ">memory", *gpu_headings, ">nodes"), rows)
    counted_if = "it is idle and has" if takes_whole_nodes(job) else "it has"
    yield f"A node counts if {counted_if} room for {amounts(share)}."
    yield from dict.fromkeys(remarks)
    yield from _not_counted(reading, job, partitions)


def takes_whole_nodes(job: JobRequest) -> bool:
    return job.over_subscribe == "NO"


def _gpus_in(bucket: str, capacity: Capacity, gpu_type: str) -> int:
    count = 0
    for name, gpus in capacity.gpu_types.items():
        if gpu_type in (ANY_GPU, name.lower()):
            count += gpus.by_bucket[bucket]
    return count


def _nodes_that_fit(
    reading: Reading, job: JobRequest, share: Resources, partition: Partition, bucket: str
) -> int:
    """Return how many nodes of the partition in this bucket have room for the job's share."""
    if not partition.up:
        return 0
    if partition.max_cpus_per_node is not None and share.cpus > partition.max_cpus_per_node:
        return 0
    ignores_memory = reading.snapshot.settings.memory_scheduled is False
    if ignores_memory and not partition.schedules_memory:
        share = replace(share, memory=0)
    needs_idle_node = takes_whole_nodes(job) or partition.whole_nodes
    excluded = set(hostlists.of_job(job.excluded_nodes))
    required = set(hostlists.of_job(job.required_nodes))
    # A shorter list leaves Slurm to choose the other nodes.
    is_confined = len(required) >= (job.nodes or 1)

    count = 0
    for node, node_bucket in reading.view.nodes_with_buckets:
        if node_bucket != bucket or partition.name not in node.partitions:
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
        yield f"Other idle CPUs in {partition.name}: {', '.join(figures)}."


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
