"""The cluster, its partitions and its GPU types, where nodes and jobs meet."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.jobs import ANY_GPU, JobGroup
from ..model.nodes import UNTYPED
from ..points import Fields, int_field
from . import workload
from .capacity import CAPACITY_FIELDS, GPU_TYPE_FIELDS, Capacity
from .declare import Row, metric
from .preemption import PREEMPTIBLE_FIELDS, PREEMPTIBLE_GPUS
from .view import View

_SUMMARY = (*CAPACITY_FIELDS, *workload.JOB_FIELDS, *workload.WAIT_FIELDS, *PREEMPTIBLE_FIELDS)
_GPU_TYPE = (
    *GPU_TYPE_FIELDS,
    int_field(
        "pending", "GPUs of this type that pending jobs ask for, where Slurm tracks the type."
    ),
    int_field("pending_eligible", "GPUs of this type that eligible pending jobs ask for."),
    PREEMPTIBLE_GPUS,
)


@metric("slurm_cluster", "The whole cluster.", sections=("nodes", "jobs"), fields=_SUMMARY)
def cluster(view: View) -> Iterator[Row]:
    yield (), _summary(view, view.capacity, view.sums)


@metric(
    "slurm_partition",
    "The capacity of a partition's nodes, whoever uses them, and the jobs submitted to it. A job"
    " that is pending in two partitions counts in each. While the partition is not UP, all that"
    " jobs do not hold is unavailable in it.",
    tags=("partition",),
    sections=("nodes", "jobs"),
    fields=(*_SUMMARY, int_field("up", "1 if the partition's state is UP.")),
)
def partition(view: View) -> Iterator[Row]:
    states = {each.name: each.up for each in view.snapshot.partitions or ()}
    for name in view.partition_names:
        jobs = view.sums_by_partition.get(name, [])
        fields = _summary(view, view.capacity_by_partition[name], jobs, name)
        if name in states:
            fields["up"] = int(states[name])
        yield (name,), fields


@metric(
    "slurm_gpu_type",
    "GPUs by type, in lower case. `untyped` is hardware with no type. `any` is a request that names"
    " no type, or one that is not in AccountingStorageTRES.",
    tags=("type",),
    sections=("nodes", "jobs"),
    fields=_GPU_TYPE,
)
def gpu_type(view: View) -> Iterator[Row]:
    for kind, fields in _gpu_types(view, view.capacity, view.sums):
        yield (kind,), fields


@metric(
    "slurm_partition_gpu_type",
    "GPUs by partition and type, with the types of `slurm_gpu_type`.",
    tags=("partition", "type"),
    sections=("nodes", "jobs"),
    fields=_GPU_TYPE,
)
def partition_gpu_type(view: View) -> Iterator[Row]:
    for name in view.partition_names:
        jobs = view.sums_by_partition.get(name, [])
        for kind, fields in _gpu_types(view, view.capacity_by_partition[name], jobs, name):
            yield (name, kind), fields


@metric(
    "slurm_feature",
    "The capacity of the nodes that have a feature, for each of the config's `features`.",
    tags=("feature",),
    sections=("nodes",),
    fields=CAPACITY_FIELDS,
)
def feature(view: View) -> Iterator[Row]:
    capacities = {name: Capacity() for name in view.config.features}
    for node, bucket in view.placed if capacities else ():
        if node.features is None:
            return
        for name in capacities.keys() & node.features:
            capacities[name].add(node, bucket)
    for name, capacity in capacities.items():
        yield (name,), capacity.fields()


def _summary(
    view: View, capacity: Capacity, jobs: list[JobGroup], partition: str | None = None
) -> Fields:
    fields = capacity.fields() if view.up("nodes") else {}
    if view.up("jobs"):
        fields.update(workload.job_fields(jobs, view.gpus_known, view.shared_gres))
        fields.update(workload.wait_fields(jobs, view.gpus_known, view.snapshot.time))
        if view.preemptible and view.up("nodes"):
            fields.update(view.preemptible.fields(partition, view.gpus_known))
    return fields


def _gpu_types(
    view: View, capacity: Capacity, jobs: list[JobGroup], partition: str | None = None
) -> list[tuple[str, Fields]]:
    hardware = capacity.gpu_types
    rows = {kind: each.fields() for kind, each in hardware.items()} if view.up("nodes") else {}
    if view.up("jobs") and view.gpus_known:
        pending = workload.gpus_by_type(workload.in_state(jobs, "pending"))
        eligible = workload.gpus_by_type(workload.eligible(jobs))
        tres = view.snapshot.settings.tres
        tracked = [kind for kind in hardware if tres is None or f"gres/gpu:{kind}" in tres]
        for kind in [k for k in pending if k != ANY_GPU and k not in hardware]:
            if tres is not None and f"gres/gpu:{kind}" not in tres:
                pending[ANY_GPU] += pending.pop(kind)
                eligible[ANY_GPU] += eligible.pop(kind, 0)
        for kind in {*tracked, *pending, *([ANY_GPU] if hardware else [])} - {UNTYPED}:
            rows.setdefault(kind, {}).update(pending=pending[kind], pending_eligible=eligible[kind])
        if view.preemptible and view.up("nodes"):
            for kind in hardware:
                rows[kind]["gpus_preemptible"] = view.preemptible.gpus(partition, kind)
    return sorted(rows.items())
