"""What `usage job` knows of a run, its nodes and its GPUs. The fields are the keys of its JSON.

None is not known. Each `_ratio` of something measured or observed is a share of the run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Optional

from msgspec import Struct

from .... import hostlists
from ....model.job_summaries import highest
from ....model.users import canonical_user
from ...days import Calendar
from ...ledger.job_records import GpuUse, JobRun, NodeUse, RunUse
from ..job_cells import measured_ratios, outcome_of, ratio


class GpuFigures(Struct):
    gpu: str
    observed_ratio: float
    efficiency: Optional[float]
    """Its mean utilization while it was observed."""
    memory_peak_bytes: Optional[int]


class NodeFigures(Struct):
    node: str
    observed_ratio: float = 0
    samples: Optional[int] = None
    cpus: Optional[int] = None
    cpus_busy: Optional[float] = None
    """The mean number, while it was observed."""
    memory_allocated_bytes: Optional[int] = None
    memory_peak_bytes: Optional[int] = None
    oom_kills: Optional[int] = None
    gpus: list[GpuFigures] = []


class RunFigures(Struct):
    job: str
    user: str
    account: str
    partition: str
    qos: str
    outcome: Optional[str]
    start: Optional[str] = None
    end: Optional[str] = None
    last_day: Optional[str] = None
    """That of its end, which is known even if its times are not."""
    wait_seconds: Optional[int] = None
    run_time_seconds: Optional[int] = None
    """None if the ledger has only the run's charges."""
    time_limit_seconds: Optional[int] = None
    node_list: Optional[str] = None
    cpus: int = 0
    memory_allocated_bytes: Optional[int] = None
    gpus: dict[str, int] = {}
    """How many it held of each type."""
    shards: int = 0
    cpu_hours: float = 0
    gpu_hours: Optional[float] = None
    cost: Optional[float] = None
    cost_measured: Optional[float] = None
    cost_unused: Optional[float] = None
    measured_by: Optional[str] = None
    cpu_measured_ratio: float = 0
    cpu_efficiency: Optional[float] = None
    memory_measured_ratio: float = 0
    memory_peak_bytes: Optional[int] = None
    gpu_measured_ratio: float = 0
    gpu_efficiency: Optional[float] = None
    oom_kills: Optional[int] = None
    nodes: list[NodeFigures] = []

    @property
    def gpu_count(self) -> int:
        return sum(self.gpus.values())


class JobFigures(Struct):
    """All that `usage job` prints."""

    cluster: str
    job: str
    currency: Optional[str]
    runs: list[RunFigures]
    """Those of the last job that had the id, in order of submission."""
    earlier_runs: list[RunFigures]
    """Those of other jobs that had the id before."""
    advice: list[str]


def last_runs(runs: Iterable[RunFigures]) -> list[RunFigures]:
    """Return the last run of each JobID, or its last that started if any did."""
    last: dict[str, RunFigures] = {}
    for run in runs:
        if run.start or run.job not in last or not last[run.job].start:
            last[run.job] = run
    return list(last.values())


def run_figures(
    run: JobRun, use: RunUse | None, node_uses: Sequence[NodeUse], calendar: Calendar
) -> RunFigures:
    """Return all of a run's figures but its hours and costs."""
    partition, account, login, qos = run.owner
    figures = RunFigures(
        job=run.job,
        user=canonical_user(login),
        account=account,
        partition=partition,
        qos=qos,
        outcome=outcome_of(run),
        start=None if run.start is None else calendar.time_text(run.start),
        end=None if run.end is None else calendar.time_text(run.end),
        last_day=None if run.end is None else str(calendar.day_of(run.end)),
        wait_seconds=run.wait,
        run_time_seconds=run.elapsed,
        time_limit_seconds=run.limit or None,
        node_list=run.nodes or None,
        cpus=run.cpus,
        memory_allocated_bytes=run.memory_bytes or None,
        gpus={gpu_type: count for gpu_type, count in run.gpus if count},
        shards=run.shards,
    )
    if use is None:
        figures.nodes = _nodes(run, [])
        return figures
    figures.measured_by = use.measured_by
    ratios = measured_ratios(run, use)
    figures.cpu_measured_ratio = ratios["cpu_measured_ratio"] or 0
    figures.memory_measured_ratio = ratios["memory_measured_ratio"] or 0
    figures.gpu_measured_ratio = ratios["gpu_measured_ratio"] or 0
    figures.cpu_efficiency = ratio(use.cpu_used_seconds, use.cpu_measured_seconds)
    figures.memory_peak_bytes = use.memory_peak_bytes
    figures.gpu_efficiency = ratio(use.gpu_used_seconds, use.gpu_measured_seconds)
    figures.oom_kills = use.oom_kills
    figures.nodes = _nodes(run, [node for node in node_uses if node.measured_by == use.measured_by])
    return figures


def _nodes(run: JobRun, node_uses: Sequence[NodeUse]) -> list[NodeFigures]:
    """Return each of the run's nodes, measured or not."""
    uses_by_node: dict[str, list[NodeUse]] = defaultdict(list)
    for use in node_uses:
        uses_by_node[use.node].append(use)
    names = hostlists.of_job(run.nodes)
    if not uses_by_node.keys() <= set(names):
        # jobstats may know the nodes by other names than Slurm does.
        names = list(uses_by_node)
    nodes = [_node(run, name, uses_by_node[name]) for name in names]

    if len(hostlists.of_job(run.nodes)) == 1:
        nodes[0].cpus = run.cpus
        nodes[0].memory_allocated_bytes = run.memory_bytes or None
        return nodes
    # A cgroup has the size of the allocation only with ConstrainCores and ConstrainRAMSpace.
    cpus_agree = _is_part_of([node.cpus for node in nodes], run.cpus)
    memory_agrees = _is_part_of([node.memory_allocated_bytes for node in nodes], run.memory_bytes)
    for node in nodes:
        if not cpus_agree:
            node.cpus = None
        if not memory_agrees:
            node.memory_allocated_bytes = None
    return nodes


def _is_part_of(sizes: list[int | None], total: int) -> bool:
    """Return whether the sizes that nodes gave can be their parts of what sacct says."""
    known = [size for size in sizes if size]
    if len(known) == len(sizes):
        return sum(known) == total
    return sum(known) < total


def _node(run: JobRun, name: str, uses: Sequence[NodeUse]) -> NodeFigures:
    """Sum up a node's measurements. It has several if the job's cgroup went between steps."""
    node = NodeFigures(name)
    observed_seconds = 0.0
    cpu_measured_seconds = 0.0
    cpu_used_seconds = 0.0
    gpu_uses: dict[str, list[tuple[GpuUse, float]]] = defaultdict(list)
    for use in uses:
        share = use.share_in(run)
        observed_seconds += use.seconds * share
        node.cpus = use.cpus or node.cpus
        node.memory_allocated_bytes = use.memory_bytes or node.memory_allocated_bytes
        if use.cpu_used_seconds is not None:
            cpu_measured_seconds += use.cpu_observed_seconds * share
            cpu_used_seconds += use.cpu_used_seconds * share
        for gpu in use.gpus:
            gpu_uses[gpu.name].append((gpu, share))
    node.observed_ratio = _share(observed_seconds, run.elapsed)
    # A node observes a suspended job too, but that time is no part of the run.
    cpu_measured_seconds = min(cpu_measured_seconds, run.elapsed)
    if cpu_measured_seconds:
        node.cpus_busy = round(cpu_used_seconds / cpu_measured_seconds, 4)
    node.samples = _sum_of_known(use.samples for use in uses)
    node.oom_kills = _sum_of_known(use.oom_kills for use in uses)
    node.memory_peak_bytes = highest(use.memory_peak_bytes for use in uses)
    if run.gpu_count:
        node.gpus = [_gpu(run, gpu_name, parts) for gpu_name, parts in gpu_uses.items()]
    return node


def _gpu(run: JobRun, name: str, parts: Sequence[tuple[GpuUse, float]]) -> GpuFigures:
    """Sum up a card's measurements, each of which comes with the share that is this run's."""
    observed_seconds = 0.0
    busy_seconds = 0.0
    for gpu, share in parts:
        if gpu.utilization is not None:
            observed_seconds += gpu.seconds * share
            busy_seconds += gpu.seconds * share * gpu.utilization
    observed_seconds = min(observed_seconds, run.elapsed)
    efficiency = _share(busy_seconds, observed_seconds) if observed_seconds else None
    peak = highest(gpu.memory_peak_bytes for gpu, _ in parts)
    return GpuFigures(name, _share(observed_seconds, run.elapsed), efficiency, peak)


def _share(part: float, whole: float) -> float:
    return min(1, round(part / whole, 4)) if whole else 0


def _sum_of_known(numbers: Iterable[int | None]) -> int | None:
    known = [number for number in numbers if number is not None]
    return sum(known) if known else None
