"""What the jobs on this host hold and use. Every field sums across nodes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..model.local_jobs import GAUGES, GPU_GAUGES, Figures, NodeUse
from ..points import MAX_INTEGER, Fields, count_field, float_field
from .declare import Metric, Row, metric
from .view import View

USE_FIELDS = (
    count_field("jobs", "Jobs that have a cgroup on the node."),
    count_field("cpus_allocated", "Hardware threads that the node's jobs hold."),
    float_field("cpus_used", "CPUs that jobs kept busy, as a mean since the last collection."),
    count_field("memory_allocated_bytes", "Memory that the node's jobs hold."),
    count_field("memory_used_bytes", "Memory that jobs use now, without the page cache."),
    count_field("gpus_allocated", "GPUs that the node's jobs hold. A MIG slice is one."),
    float_field("gpus_used", "GPUs that jobs kept busy: the sum of each one's utilization."),
    count_field("gpus_idle", "GPUs that jobs hold, and that worked under 1% of the time."),
    count_field("gpu_memory_used_bytes", "Memory in use on jobs' GPUs."),
    float_field("gpu_watts", "The power that jobs' GPUs draw.", "watts"),
    float_field("cpu_used_seconds_total", "CPU time that jobs have used."),
    float_field("cpu_allocated_seconds_total", "CPU-seconds that have been allocated to jobs."),
    float_field("gpu_used_seconds_total", "Time for which jobs' GPUs have worked."),
    float_field("gpu_allocated_seconds_total", "GPU-seconds allocated to jobs while measured."),
    count_field("oom_kills_total", "Jobs' processes that the OOM killer ended. Needs cgroup v2."),
)
_TYPES = {field.name: field.type for field in USE_FIELDS}


def _fields(figures: Figures) -> Fields:
    """Return the figures in the order, and with the types, of USE_FIELDS."""
    fields: Fields = {}
    for name in _TYPES:
        if name not in figures:
            continue
        value = figures[name]
        if _TYPES[name] is float:
            fields[name] = round(float(value), 4)
        elif value < MAX_INTEGER:
            fields[name] = int(value)
        else:
            fields[name] = MAX_INTEGER
    return fields


def _nodes(view: View) -> list[NodeUse]:
    local_jobs = view.snapshot.local_jobs
    return local_jobs.nodes if local_jobs else []


def _zeros_after_last_job(tag: str, view: View) -> Fields:
    """Return the fields of a user, account or partition whose last job on the node has ended."""
    # Another agent on this node may have reported the series, which have then not ended.
    if tag not in view.config.local_jobs.by:
        return {}
    names = list(GAUGES)
    local_jobs = view.snapshot.local_jobs
    if local_jobs and local_jobs.has_gpus:
        names += GPU_GAUGES
    return _fields(dict.fromkeys(names, 0))


@metric(
    "slurm_node_use",
    "What all the jobs on a node hold and use. Its CPU time includes jobs that came and went"
    " between two collections.",
    tags=("node",),
    sections=("local_jobs",),
    fields=USE_FIELDS,
)
def node_use(view: View) -> Iterator[Row]:
    for node in _nodes(view):
        yield (node.name,), _fields(node.figures)


def _use_by(tag: str, help: str, more_tags: tuple[str, ...] = ()) -> Metric:
    """Declare the measurement for one of the tags of `local_jobs.by`."""

    @metric(
        f"slurm_node_{tag}_use",
        f"{help} It needs `{tag}` in `local_jobs.by`.",
        tags=("node", tag, *more_tags),
        sections=("local_jobs",),
        fields=USE_FIELDS,
        ended=None if tag == "job" else partial(_zeros_after_last_job, tag),
    )
    def rows(view: View) -> Iterator[Row]:
        for node in _nodes(view):
            for tag_values, figures in node.by.get(tag, {}).items():
                yield (node.name, *tag_values), _fields(figures)

    return rows


user_use = _use_by("user", "What each user's jobs on a node hold and use.")
account_use = _use_by("account", "What each account's jobs on a node hold and use.")
partition_use = _use_by("partition", "What each partition's jobs on a node hold and use.")
job_use = _use_by(
    "job",
    "What each job holds and uses on a node. Counters run from its start.",
    more_tags=("user",),
)
