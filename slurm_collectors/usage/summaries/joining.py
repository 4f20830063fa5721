"""Finds the run to which a node's summary belongs, and stores the summary once.

A summary names a job by its JobIDRaw, which Slurm gives to each run of a requeued job and later
to other jobs. The node and the time tell those apart. A summary whose run the ledger does not have
yet, or has with no end, waits in the ledger.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ... import hostlists
from ...model.job_summaries import FORMAT_VERSION, GpuSummary, JobSummary, merge_same_cgroup
from ...model.usage import HOUR
from ..ledger.job_records import NODE, GpuUse, JobRun, NodeUse
from ..sync.context import SyncContext

# By how many seconds a node's clock may differ from slurmctld's. MUNGE allows as much by default.
CLOCK_TOLERANCE = 300
# For how long a summary that fits no run well waits for a better one to reach slurmdbd.
WAIT_FOR_BETTER_RUN = HOUR
PAGE = 5000


def add(context: SyncContext, summaries: Iterable[JobSummary]) -> None:
    """Store summaries, each merged with any other of its cgroup. Call it in a transaction."""
    store = context.ledger.jobs
    by_cgroup: dict[tuple[str, str, str], list[JobSummary]] = defaultdict(list)
    for summary in summaries:
        by_cgroup[str(summary.job), summary.node, summary.cgroup].append(summary)
    replaced = [use for use in store.uses_of_cgroups(by_cgroup) if use.measured_by == NODE]
    for stored in replaced:
        by_cgroup[stored.id, stored.node, stored.cgroup].append(_summary_of(stored))

    runs = store.runs_by_id(job_id for job_id, _, _ in by_cgroup)
    uses = []
    for summaries_of_cgroup in by_cgroup.values():
        for summary in _merged(summaries_of_cgroup):
            use = _use_of(summary)
            use.submit = _submit_of_run(use, runs[use.id], context.now)
            uses.append(use)
    store.delete_node_uses(replaced)
    store.put_node_uses(uses)


def join_waiting(context: SyncContext) -> None:
    """Give the summaries that wait to the runs that have arrived or ended since."""
    ledger = context.ledger
    for waiting in ledger.jobs.waiting_node_uses(PAGE):
        runs = ledger.jobs.runs_by_id(use.id for use in waiting)
        for use in waiting:
            use.submit = _submit_of_run(use, runs[use.id], context.now)
        with ledger.writing():
            ledger.jobs.put_node_uses([use for use in waiting if use.submit])


def _submit_of_run(use: NodeUse, runs: Sequence[JobRun], now: int) -> str:
    """Return the `submit` of the run to which a summary belongs, or nothing if it must wait."""
    best_run = None
    best_overlap = -CLOCK_TOLERANCE
    for run in runs:
        if run.start is None or not _is_among(use.node, run.nodes):
            continue
        run_end = run.end
        if run_end is None:
            # A runaway record must not claim the summaries of the later runs with its id.
            starts = [other.start for other in runs if other.start is not None]
            run_end = min((start for start in starts if start > run.start), default=use.until)
        # Where the two are apart, this is the gap between them as a negative number.
        overlap = min(use.until, run_end) - max(use.since, run.start)
        if overlap > best_overlap:
            best_run = run
            best_overlap = overlap
    if best_run is None or best_run.start is None or best_run.end is None:
        return ""
    # The job may have been requeued, and the summary be that of a run which sacct has yet to show.
    shorter_length = min(use.until - use.since, best_run.end - best_run.start)
    fits_well = best_overlap >= shorter_length / 2
    if fits_well or now - use.until >= WAIT_FOR_BETTER_RUN:
        return best_run.submit
    return ""


def _is_among(node: str, nodes: str) -> bool:
    # Most jobs have one node, which needs no parsing.
    return node == nodes or hostlists.contains(nodes, node)


def _merged(summaries: list[JobSummary]) -> list[JobSummary]:
    """Return one summary for each cgroup, from those with one job id, node and cgroup's name.

    An old kernel may give a later cgroup the name of an earlier one, so the times must meet too.
    """
    if len(summaries) == 1:
        return summaries
    merged: list[JobSummary] = []
    for summary in sorted(summaries, key=lambda summary: summary.start):
        earlier = merged[-1] if merged else None
        # The ledger has whole seconds.
        if earlier and summary.start <= earlier.end + 1:
            merged[-1] = merge_same_cgroup(earlier, summary)
        else:
            merged.append(summary)
    return merged


def _use_of(summary: JobSummary) -> NodeUse:
    """Return a summary as the ledger keeps it, with no run yet."""
    gpus = []
    for gpu in summary.gpus:
        gpu_use = GpuUse(gpu.id, round(gpu.observed_seconds), None, gpu.memory_peak_bytes)
        if gpu.observed_seconds:
            gpu_use.utilization = round(gpu.busy_seconds / gpu.observed_seconds, 4)
        gpus.append(gpu_use)
    return NodeUse(
        id=str(summary.job),
        submit="",
        node=summary.node,
        measured_by=NODE,
        since=int(summary.start),
        until=int(summary.end),
        seconds=round(summary.observed_seconds),
        cpus=summary.cpus,
        memory_bytes=summary.memory_allocated_bytes,
        cpu_used_seconds=summary.cpu_seconds,
        memory_peak_bytes=summary.memory_peak_bytes,
        oom_kills=summary.oom_kills,
        gpus=tuple(gpus),
        cgroup=summary.cgroup,
        cpu_measured_seconds=round(summary.cpu_observed_seconds),
        samples=summary.samples,
        is_running=summary.is_running,
    )


def _summary_of(use: NodeUse) -> JobSummary:
    """Return what the ledger keeps of a summary, to merge it with another."""
    gpus = []
    for gpu in use.gpus:
        busy_seconds = (gpu.utilization or 0) * gpu.seconds
        gpus.append(GpuSummary(gpu.name, gpu.seconds, busy_seconds, gpu.memory_peak_bytes))
    return JobSummary(
        format=FORMAT_VERSION,
        cluster="",
        node=use.node,
        job=int(use.id),
        cgroup=use.cgroup,
        start=use.since,
        end=use.until,
        observed_seconds=use.seconds,
        samples=use.samples or 0,
        is_running=use.is_running,
        cpus=use.cpus,
        cpu_seconds=use.cpu_used_seconds,
        cpu_observed_seconds=use.cpu_measured_seconds or 0,
        memory_allocated_bytes=use.memory_bytes,
        memory_peak_bytes=use.memory_peak_bytes,
        oom_kills=use.oom_kills,
        gpus=tuple(gpus),
    )
