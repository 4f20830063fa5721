"""From one look at the host, and the history, to each job's and each node's figures."""

from __future__ import annotations

import time

from msgspec import Struct

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.local_jobs import (
    GAUGES,
    GPU_GAUGES,
    UNKNOWN_OWNER,
    Figures,
    LocalJob,
    LocalJobs,
    NodeUse,
    summed,
)
from ...model.users import canonical_user
from . import cgroups, gpus, owners
from .cpu_time import CpuUse, cpu_use_of_trees
from .gaps import Troubles, gaps_in
from .gpu_drivers import Cards, ask_drivers, vendors_on
from .history import History
from .host import Host
from .identity import HostIdentity, SlurmNode
from .jobs import HELD_TIME, JobMeasurer, MeasuredJob
from .sums import CPU_TIME, OOM_KILLS, Counted, by_owner, count, new_oom_kills

# A card's load is known only for the moment, so it is not spread over a longer gap than this.
LONGEST_GPU_STEP = 600
_GPU_COUNTERS = ("gpu_used_seconds_total", "gpu_allocated_seconds_total")
_PLUGINS = ("proctracktype", "taskplugin", "jobacctgathertype")


class _MeasuredNode(Struct):
    node: SlurmNode
    cpu: CpuUse | None
    """Of all its jobs, also of those that came and went in the interval. So is `oom_kills`."""
    oom_kills: float | None
    jobs: list[MeasuredJob] = []


class Measurer:
    """Measures once, and moves the history on to this sample."""

    def __init__(
        self, host: Host, identity: HostIdentity, history: History, config: Config
    ) -> None:
        self._host = host
        self._identity = identity
        self._history = history
        self._config = config
        boot = host.text("/proc/sys/kernel/random/boot_id") or ""
        self._interval = history.begin(boot, host.sample)
        self.elapsed = self._interval.seconds
        """The seconds since the last sample. With none, there are no means."""

    def measure(self, deadline: float, troubles: Troubles) -> LocalJobs:
        """Adds to `troubles`, which may hold those of a first look a moment ago."""
        self._check_that_it_has_cgroups()
        # The trees come first, since their means take them to have been read at the sample's time.
        nodes = [self._read_trees(node) for node in self._identity.nodes]
        for each in nodes:
            each.jobs = JobMeasurer(self._host, each.node, self._history, self._interval).measure()
        jobs = [job for each in nodes for job in each.jobs]
        if not jobs:
            self._check_that_it_is_idle()
        troubles.has_late_names = self._name_users(jobs, _part_of(deadline, 4))
        troubles.has_impossible_memory = any(job.has_impossible_memory for job in jobs)
        cards = self._cards(jobs, _part_of(deadline, 2))
        uses = [self._node_use(each, cards, troubles) for each in nodes]
        self._history.tags = self._tags()
        self._history.forget_the_oldest(self._host.sample.uptime)
        first = nodes[0].node
        found = LocalJobs(
            nodes=uses,
            cgroup_version=first.trees[0].version,
            settings=first.settings,
            has_gpus=cards is not None,
            has_prolog=any(each.node.prolog_name for each in nodes),
            gaps=[],
        )
        found.gaps = gaps_in(found, self._identity, self._config, self._host.sample, troubles)
        return found

    def _check_that_it_has_cgroups(self) -> None:
        if self._identity.nodes:
            return
        if self._identity.refusal:
            raise SourceError(self._identity.refusal)
        message = "this host has no cgroups of Slurm's jobs"
        if self._identity.other_nodes:
            message += f"; there are those of {self._identity.other_nodes[0]}, so check node_name"
        raise UnsupportedError(message)

    def _check_that_it_is_idle(self) -> None:
        """slurmd makes its own cgroups even where it puts no job into one."""
        if refusal := self._host.refusal_below(self._identity.mount):
            raise SourceError(refusal)
        for node in self._identity.nodes:
            uses_cgroups = [node.settings.uses_cgroups(key) for key in _PLUGINS]
            if any(uses_cgroups):
                return
            if None in uses_cgroups and not self._has_job_outside_cgroups(node):
                return
        raise UnsupportedError("Slurm puts no job into a cgroup; see ProctrackType and TaskPlugin")

    def _has_job_outside_cgroups(self, node: SlurmNode) -> bool:
        """Under v2, the slurmstepd of such a job stays in `system`."""
        for tree in node.trees:
            if tree.version == 2:
                pids = cgroups.processes(self._host, f"{tree.paths['cpu']}/system", 0)
                if any(owners.job_id_of(self._host, pid) for pid in pids):
                    return True
        return False

    def _read_trees(self, node: SlurmNode) -> _MeasuredNode:
        readings = self._history.trees
        cpus = cgroups.cpus_of_host(self._host)
        cpu = cpu_use_of_trees(self._host, node.trees, readings, self.elapsed, cpus)
        return _MeasuredNode(node, cpu, new_oom_kills(self._host, node.trees, readings))

    def _name_users(self, jobs: list[MeasuredJob], deadline: float) -> bool:
        """Return whether the directory was too slow for some."""
        unnamed = [job.history.identity for job in jobs if not job.history.identity.user]
        uids = {identity.uid for identity in unnamed if identity.uid is not None}
        names = owners.names_of(self._host, uids, deadline)
        for identity in unnamed:
            if identity.uid is not None:
                identity.user = names.get(identity.uid)
        return bool(uids - names.keys())

    def _cards(self, jobs: list[MeasuredJob], deadline: float) -> Cards | None:
        """Return what the drivers say, or None on a host without GPUs."""
        host = self._host
        vendors = vendors_on(host)
        if not vendors and not any(job.record and job.record.gpus for job in jobs):
            return None
        # Asking the driver wakes idle cards, so it is left alone unless a job may hold one.
        is_needed = any(not job.record or job.record.gpus for job in jobs)
        if host.root is not None and vendors and is_needed and self.elapsed:
            host.sample.cards = ask_drivers(host.root, vendors, self.elapsed, deadline)
        return host.sample.cards or Cards()

    def _tags(self) -> list[str]:
        """A tag that leaves `by` is counted on, so that its counters are right if it comes back."""
        wanted = [tag for tag in self._config.local_jobs.by if tag != "job"]
        return list(dict.fromkeys([*self._history.tags, *wanted]))

    def _node_use(
        self, measured: _MeasuredNode, cards: Cards | None, troubles: Troubles
    ) -> NodeUse:
        name = measured.node.name
        jobs = measured.jobs
        gauges: tuple[str, ...] = GAUGES
        counters: tuple[str, ...] = (HELD_TIME,)
        figures = summed([job.figures for job in jobs], GAUGES)
        figures.pop("cpus_used", None)
        if cards:
            figures.update(self._add_gpus(measured, cards))
            gauges += GPU_GAUGES
            counters += _GPU_COUNTERS
        figures.update(count(self._history.counters(name), [job.rises for job in jobs], counters))
        figures.update(self._of_all_jobs(measured, troubles))
        counted = [Counted(_local_job(job), job.rises) for job in jobs]
        fields = (*gauges, *counters, CPU_TIME, OOM_KILLS)
        wanted = self._config.local_jobs.by
        by: dict[str, dict[tuple[str, ...], Figures]] = {}
        for tag in dict.fromkeys([*wanted, *self._history.tags]):
            rows = dict(by_owner(name, tag, counted, fields, self._history))
            if tag in wanted:
                by[tag] = rows
        return NodeUse(name, figures, [each.job for each in counted], by)

    def _of_all_jobs(self, measured: _MeasuredNode, troubles: Troubles) -> Figures:
        """Return the node's figures that come from its trees, and so include jobs that ended."""
        jobs = measured.jobs
        counters = self._history.counters(measured.node.name)
        figures: Figures = {}
        if measured.oom_kills is not None:
            figures.update(counters.add({OOM_KILLS: measured.oom_kills}))
        cpu = measured.cpu
        is_any_impossible = any(job.has_impossible_cpu_time for job in jobs)
        if is_any_impossible or (cpu and cpu.is_impossible):
            troubles.has_impossible_cpu_time = True
        if not cpu:
            return figures
        jobs_seconds = sum(job.rises.get(CPU_TIME, 0) for job in jobs)
        if is_any_impossible or cpu.is_impossible:
            # A job's false reading is in its tree's too.
            cpu = CpuUse(jobs_seconds, None)
        figures.update(counters.add({CPU_TIME: cpu.seconds}))
        if cpu.mean is not None:
            figures["cpus_used"] = cpu.mean
        if measured.node.trees[0].version == 1:
            # The tree outlasts the plugin that put jobs below it.
            is_off = measured.node.settings.uses_cgroups("jobacctgathertype") is False
            if is_off or not all(job.cgroup.cpu for job in jobs):
                return {}
        # Where a job's cgroup goes with each step, what its last step used is the node's alone.
        is_fleeting = any(job.cgroup.cpu and not job.cgroup.cpu.inode for job in jobs)
        if is_fleeting and self.elapsed and cpu.seconds - jobs_seconds > 1:
            troubles.has_lost_cpu_time = True
        return figures

    def _add_gpus(self, measured: _MeasuredNode, cards: Cards) -> Figures:
        """Give each job its GPUs' figures, and return the node's."""
        jobs = measured.jobs
        job_cgroups = [job.cgroup for job in jobs]
        pids_by_job = gpus.pids_by_job(self._host, job_cgroups, cards, self._identity.mount)
        holders = []
        for job, pids in zip(jobs, pids_by_job):
            holders.append(gpus.Holder(job.record.gpus if job.record else None, pids))
        # Slurm tells a Prolog the same of a job with one shard as of a job with that whole card.
        may_share = bool(jobs) and measured.node.settings.has_shards is not False
        by_job, of_node = gpus.gpu_figures(holders, cards, may_share)
        for job, figures in zip(jobs, by_job):
            job.figures.update(figures)
            # Both or neither, so that their ratio is right.
            if "gpus_used" in figures and "gpus_allocated" in figures:
                seconds = min(job.seconds, self.elapsed, LONGEST_GPU_STEP)
                job.rises["gpu_used_seconds_total"] = figures["gpus_used"] * seconds
                job.rises["gpu_allocated_seconds_total"] = figures["gpus_allocated"] * seconds
        return of_node


def _local_job(job: MeasuredJob) -> LocalJob:
    identity = job.history.identity
    record = job.record
    nameless_user = UNKNOWN_OWNER if identity.uid is None else str(identity.uid)
    return LocalJob(
        id=identity.id or job.cgroup.folder,
        user=canonical_user(identity.user or nameless_user),
        account=record.account if record else UNKNOWN_OWNER,
        partition=record.partition if record else UNKNOWN_OWNER,
        figures={**job.figures, **job.history.counters.add(job.rises)},
        has_record=bool(record),
    )


def _part_of(deadline: float, parts: int) -> float:
    now = time.monotonic()
    return now + (deadline - now) / parts
