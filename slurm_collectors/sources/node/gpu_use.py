"""Gives each job the figures of its GPUs, and their node the sum."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...model.local_jobs import (
    GPU_ALLOCATED_TIME,
    GPU_GAUGES,
    GPU_TIME,
    Figures,
    NodeSettings,
    sum_figures,
)
from .cgroups import JobCgroup, processes
from .gpu_drivers import Card, Cards
from .gpu_matching import GpuJob, are_unmatched_cards_idle, is_idle, match_cards
from .host import Host
from .job_use import MeasuredJob

# A card's load is known only for the moment, so it is not counted for more seconds than this.
LONGEST_COUNTED_INTERVAL = 600


def add_gpu_use(
    host: Host,
    mount: str,
    settings: NodeSettings,
    jobs: Sequence[MeasuredJob],
    driver: Cards,
    elapsed: float,
) -> Figures:
    """Add its GPUs' figures to each of a node's jobs, and return the node's gauges."""
    pids_by_job = _pids_on_cards(host, mount, [job.cgroup for job in jobs], driver)
    gpu_jobs = []
    for job, pids in zip(jobs, pids_by_job):
        gpu_jobs.append(GpuJob(job.record.gpus if job.record else None, pids))
    # Slurm tells a Prolog the same of a job with one shard as of a job with that whole card.
    may_have_shards = settings.has_shards is not False
    figures_by_job = gauges_of_jobs(gpu_jobs, driver, may_have_shards)
    for job, gpu_job, figures in zip(jobs, gpu_jobs, figures_by_job):
        job.figures.update(figures)
        job.own_cards = gpu_job.own_cards
        # Both or neither, so that their ratio is right.
        if "gpus_used" in figures and "gpus_allocated" in figures:
            seconds = min(job.seconds, elapsed, LONGEST_COUNTED_INTERVAL)
            job.deltas[GPU_TIME] = figures["gpus_used"] * seconds
            job.deltas[GPU_ALLOCATED_TIME] = figures["gpus_allocated"] * seconds
    return gauges_of_node(gpu_jobs, figures_by_job, driver)


def _pids_on_cards(
    host: Host, mount: str, jobs: Sequence[JobCgroup], driver: Cards
) -> list[set[int]]:
    """Return, for each job, those of its processes that are on some card."""
    all_pids: set[int] = set()
    for card in driver.cards:
        all_pids.update(card.pids)
    prefixes_by_job = [_cgroup_prefixes(job, mount) for job in jobs]
    pids_by_job: list[set[int]] = [set() for _ in jobs]
    hidden_pids = set()
    for pid in all_pids:
        cgroups = [f"{cgroup}/" for cgroup in host.cgroups_of(pid)]
        # A path that starts with /.. lies outside our cgroup namespace.
        if not cgroups or any(cgroup.startswith("/..") for cgroup in cgroups):
            hidden_pids.add(pid)
        for job_pids, prefixes in zip(pids_by_job, prefixes_by_job):
            if any(cgroup.startswith(prefixes) for cgroup in cgroups):
                job_pids.add(pid)
    if hidden_pids:
        # Under hidepid, or from another cgroup namespace, the cgroups still list their processes.
        for job_pids, job in zip(pids_by_job, jobs):
            job_pids.update(hidden_pids.intersection(processes(host, job.paths[0])))
    return pids_by_job


def _cgroup_prefixes(job: JobCgroup, mount: str) -> tuple[str, ...]:
    """Return the job's cgroups as /proc/PID/cgroup names them, each with a slash at its end."""
    prefixes = []
    for path in job.paths:
        name = path.removeprefix(f"{mount}/")
        if job.version == 1:
            _controller, _, name = name.partition("/")
        prefixes.append(f"/{name}/")
    return tuple(prefixes)


def gauges_of_jobs(jobs: Sequence[GpuJob], driver: Cards, may_have_shards: bool) -> list[Figures]:
    """Return each job's GPU gauges, without those that cannot be told from another job's."""
    match_cards(jobs, driver)
    jobs_per_index: Counter[str] = Counter()
    jobs_per_card: Counter[str] = Counter()
    for job in jobs:
        jobs_per_index.update(list(job.gpus or ()))
        jobs_per_card.update(card.id for card in job.cards)
    has_split_card = any(card.is_split for card in driver.cards)
    has_unexplained_work = has_split_card or not are_unmatched_cards_idle(jobs, driver)
    figures_by_job: list[Figures] = []
    for job in jobs:
        may_hold_shard = may_have_shards and (job.gpus or job.cards)
        shares_an_index = any(jobs_per_index[index] > 1 for index in job.gpus or ())
        if may_hold_shard or shares_an_index:
            figures_by_job.append({})
            continue
        job.own_cards = [card for card in job.cards if jobs_per_card[card.id] == 1]
        figures = _gauges(job, job.own_cards)
        if job.gpus is None and has_unexplained_work:
            # With no record, nothing says that this work is not the job's.
            figures.pop("gpus_used", None)
        figures_by_job.append(figures)
    return figures_by_job


def gauges_of_node(
    jobs: Sequence[GpuJob], figures_by_job: Sequence[Figures], driver: Cards
) -> Figures:
    """Return the sum of the jobs' GPU gauges.

    What cannot be split among the jobs is measured for all of them, as if they were one job.
    """
    figures = sum_figures(figures_by_job, GPU_GAUGES)
    if "gpus_used" in figures or any(job.gpus is None for job in jobs):
        return figures
    all_gpus: dict[str, str] = {}
    all_pids: set[int] = set()
    for job in jobs:
        all_gpus.update(job.gpus or {})
        all_pids.update(job.pids)
    all_jobs = GpuJob(all_gpus, all_pids)
    match_cards([all_jobs], driver)
    together = _gauges(all_jobs, all_jobs.cards)
    together.pop("gpus_idle", None)
    figures.update(together)
    return figures


def _gauges(job: GpuJob, unshared_cards: list[Card]) -> Figures:
    """Return a job's gauges. `unshared_cards` are those of its cards that no other job is on."""
    figures: Figures = {}
    if job.gpus is not None:
        figures["gpus_allocated"] = len(job.gpus)
    is_any_shared = len(unshared_cards) < len(job.cards)
    is_any_unmatched = len(job.cards) < len(job.gpu_names)
    if not is_any_shared and not is_any_unmatched:
        figures.update(_sum_of_cards(job))
    idle_count = len([card for card in unshared_cards if is_idle(card)])
    if job.gpus is not None:
        # Without ConstrainDevices, a job can also open cards that it does not hold.
        working_count = len(unshared_cards) - idle_count
        most_idle = max(0, len(job.gpus) - working_count)
        idle_count = min(idle_count, most_idle)
    is_all_known = job.gpus is not None and "gpus_used" in figures
    if idle_count or is_all_known:
        figures["gpus_idle"] = idle_count
    return figures


def _sum_of_cards(job: GpuJob) -> Figures:
    """Return the load, memory and power of a job's cards, each only if every card gives it."""
    if job.gpus is None and not job.cards:
        # It may hold cards that it has not opened, whose memory and power are not known.
        return {"gpus_used": 0}
    values_by_field: dict[str, Sequence[float | None]] = {
        "gpus_used": [card.busy for card in job.cards],
        "gpu_memory_used_bytes": [card.memory for card in job.cards],
        "gpu_watts": [card.watts for card in job.cards],
    }
    figures: Figures = {}
    for field, values in values_by_field.items():
        known = [value for value in values if value is not None]
        if len(known) == len(values):
            figures[field] = sum(known)
    return figures
