"""What the jobs on this host hold and use. Every field sums across nodes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..model.local_jobs import GAUGES, GPU_GAUGES, Figures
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
    float_field("gpus_used", "The sum over jobs' GPUs of the part of the time that each worked."),
    count_field("gpus_idle", "GPUs that jobs hold, and that worked under 1% of the time."),
    count_field("gpu_memory_used_bytes", "Memory in use on jobs' GPUs."),
    float_field("gpu_watts", "The power that jobs' GPUs draw.", "watts"),
    float_field("cpu_used_seconds_total", "CPU time that jobs have used."),
    float_field("cpu_allocated_seconds_total", "CPUs that jobs have held, times seconds."),
    float_field("gpu_used_seconds_total", "Time for which jobs' GPUs have worked."),
    float_field("gpu_allocated_seconds_total", "Measured GPUs that jobs have held, times seconds."),
    count_field("oom_kills_total", "Jobs' processes killed for want of memory. Needs cgroup v2."),
)


def _fields(figures: Figures) -> Fields:
    known = ((each, figures[each.name]) for each in USE_FIELDS if each.name in figures)
    return {
        each.name: min(int(value), MAX_INTEGER) if each.type is int else round(float(value), 4)
        for each, value in known
    }


def _no_jobs(tag: str, view: View) -> Fields:
    # Another agent on this node may have reported the series, which have then not ended.
    if tag not in view.config.local_jobs.by:
        return {}
    names: tuple[str, ...] = GAUGES
    if view.snapshot.local_jobs and view.snapshot.local_jobs.has_gpus:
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
    for node in view.snapshot.local_jobs.nodes if view.snapshot.local_jobs else ():
        yield (node.name,), _fields(node.figures)


def _by(tag: str, help: str, *more: str) -> Metric:
    @metric(
        f"slurm_node_{tag}_use",
        f"{help} It needs `{tag}` in `local_jobs.by`.",
        tags=("node", tag, *more),
        sections=("local_jobs",),
        fields=USE_FIELDS,
        ended=None if tag == "job" else partial(_no_jobs, tag),
    )
    def rows(view: View) -> Iterator[Row]:
        for node in view.snapshot.local_jobs.nodes if view.snapshot.local_jobs else ():
            for names, figures in node.by.get(tag, {}).items():
                yield (node.name, *names), _fields(figures)

    return rows


user_use = _by("user", "What each user's jobs on a node hold and use.")
account_use = _by("account", "What each account's jobs on a node hold and use.")
partition_use = _by("partition", "What each partition's jobs on a node hold and use.")
job_use = _by("job", "What each job holds and uses on a node. Counters run from its start.", "user")
