"""Measurements of the cluster, its partitions, its GPU types and its nodes' features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..model.jobs import ANY_GPU, JobGroup
from ..model.nodes import UNTYPED
from ..points import Fields, int_field
from . import workload
from .capacity import CAPACITY_FIELDS, GPU_TYPE_FIELDS, Capacity
from .declare import Row, metric
from .preemption import PREEMPTIBLE_FIELDS, PREEMPTIBLE_GPUS
from .view import View

_SUMMARY_FIELDS = (
    *CAPACITY_FIELDS,
    *workload.JOB_FIELDS,
    *workload.WAIT_FIELDS,
    *PREEMPTIBLE_FIELDS,
)
_GPU_SUMMARY_FIELDS = (
    *GPU_TYPE_FIELDS,
    int_field(
        "pending",
        "GPUs that pending jobs request. Slurm shows a request's type only if it is in"
        " AccountingStorageTRES.",
    ),
    int_field(
        "pending_eligible",
        "GPUs requested by pending jobs that wait only for resources or priority.",
    ),
    PREEMPTIBLE_GPUS,
)


@metric(
    "slurm_cluster",
    "The capacity and the jobs of the whole cluster.",
    sections=("nodes", "jobs"),
    fields=_SUMMARY_FIELDS,
)
def cluster(view: View) -> Iterator[Row]:
    yield (), _summary(view, view.capacity, view.merged_jobs)


@metric(
    "slurm_partition",
    "A partition's capacity, and the jobs submitted to it. `allocated` includes what other"
    " partitions' jobs hold on its nodes. A job that is pending in two partitions counts in each."
    " While the partition is not UP, everything that is not allocated counts as unavailable.",
    tags=("partition",),
    sections=("nodes", "jobs"),
    fields=(
        *_SUMMARY_FIELDS,
        int_field("up", "1 if the partition is UP, and 0 if it is DOWN, DRAIN or INACTIVE."),
    ),
)
def partition(view: View) -> Iterator[Row]:
    is_up = {listed.name: listed.up for listed in view.snapshot.partitions or ()}
    for name in view.partition_names:
        jobs = view.merged_jobs_by_partition.get(name, [])
        fields = _summary(view, view.capacity_by_partition[name], jobs, name)
        if name in is_up:
            fields["up"] = int(is_up[name])
        yield (name,), fields


@metric(
    "slurm_gpu_type",
    "GPUs by their GRES type, in lower case. `untyped` is hardware with no type. `any` is a request"
    " that names no type, or one that is not in AccountingStorageTRES.",
    tags=("type",),
    sections=("nodes", "jobs"),
    fields=_GPU_SUMMARY_FIELDS,
)
def gpu_type(view: View) -> Iterator[Row]:
    for type_name, fields in _gpu_summaries(view, view.capacity, view.merged_jobs).items():
        yield (type_name,), fields


@metric(
    "slurm_partition_gpu_type",
    "GPUs by partition and GRES type. The types are those of `slurm_gpu_type`.",
    tags=("partition", "type"),
    sections=("nodes", "jobs"),
    fields=_GPU_SUMMARY_FIELDS,
)
def partition_gpu_type(view: View) -> Iterator[Row]:
    for name in view.partition_names:
        capacity = view.capacity_by_partition[name]
        jobs = view.merged_jobs_by_partition.get(name, [])
        for type_name, fields in _gpu_summaries(view, capacity, jobs, name).items():
            yield (name, type_name), fields


@metric(
    "slurm_feature",
    "The capacity of the nodes that have a feature in AvailableFeatures, for each of the config's"
    " `features`.",
    tags=("feature",),
    sections=("nodes",),
    fields=CAPACITY_FIELDS,
)
def feature(view: View) -> Iterator[Row]:
    capacities = {name: Capacity() for name in view.config.features}
    if not capacities:
        return
    for node, bucket in view.nodes_with_buckets:
        if node.features is None:
            # The recording has no features, so any sum would be a false 0.
            return
        for name in capacities.keys() & node.features:
            capacities[name].add([node], bucket)
    for name, capacity in capacities.items():
        yield (name,), capacity.fields()


def _summary(
    view: View, capacity: Capacity, jobs: list[JobGroup], partition: str | None = None
) -> Fields:
    """Return the fields of a partition, or of the cluster, from the sections that are up."""
    fields: Fields = {}
    if view.up("nodes"):
        fields.update(capacity.fields())
    if view.up("jobs"):
        fields.update(workload.job_fields(jobs, view.gpus_known, view.shared_gres))
        fields.update(workload.wait_fields(jobs, view.gpus_known, view.snapshot.time))
        if view.preemptible and view.up("nodes"):
            fields.update(view.preemptible.fields(partition, view.gpus_known))
    return fields


def _gpu_summaries(
    view: View, capacity: Capacity, jobs: list[JobGroup], partition: str | None = None
) -> dict[str, Fields]:
    """Return the fields of each GPU type in a partition, or in the cluster, sorted by type."""
    by_type: dict[str, Fields] = {}
    if view.up("nodes"):
        for type_name, gpus in capacity.gpu_types.items():
            by_type[type_name] = gpus.fields()
    if view.up("jobs") and view.gpus_known:
        for type_name, fields in _pending_gpus(view, set(capacity.gpu_types), jobs).items():
            by_type.setdefault(type_name, {}).update(fields)
        if view.preemptible and view.up("nodes"):
            for type_name in capacity.gpu_types:
                by_type[type_name]["gpus_preemptible"] = view.preemptible.gpus(partition, type_name)
    return dict(sorted(by_type.items()))


def _pending_gpus(view: View, installed: set[str], jobs: list[JobGroup]) -> dict[str, Fields]:
    """Return the fields `pending` and `pending_eligible`, for each GPU type that has them.

    `installed` are the types that the nodes have. One that Slurm tracks reads 0 while no job
    requests it. For any other, no request proves nothing, so it is left out.
    """
    tres = view.snapshot.settings.tres

    def is_tracked(type_name: str) -> bool:
        return tres is None or f"gres/gpu:{type_name}" in tres

    def requests_of(groups: list[JobGroup]) -> Counter[str]:
        requests: Counter[str] = Counter()
        for type_name, gpus in workload.gpus_by_type(groups).items():
            # A user can make up a type, and must not get a series for it.
            if type_name not in installed and not is_tracked(type_name):
                type_name = ANY_GPU
            requests[type_name] += gpus
        return requests

    pending = requests_of(workload.in_state(jobs, "pending"))
    eligible = requests_of(workload.eligible(jobs))
    type_names = {type_name for type_name in installed if is_tracked(type_name)}
    type_names.update(pending)
    if installed:
        type_names.add(ANY_GPU)
    type_names.discard(UNTYPED)
    return {
        type_name: {"pending": pending[type_name], "pending_eligible": eligible[type_name]}
        for type_name in type_names
    }
