"""Turns one sample of the host, and the history, into the figures of each node and its owners."""

from __future__ import annotations

import time

from msgspec import Struct

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.local_jobs import (
    CPU_ALLOCATED_TIME,
    CPU_TIME,
    GAUGES,
    GPU_COUNTERS,
    GPU_GAUGES,
    OOM_KILLS,
    UNKNOWN_OWNER,
    Figures,
    LocalJob,
    LocalJobs,
    NodeUse,
    sum_figures,
)
from ...model.users import canonical_user
from . import cgroups, owners
from .cpu_time import CpuUse, cpu_use_of_trees
from .gpu_drivers import Cards, ask_drivers, end_probe, vendors_on
from .history import History
from .host import Host
from .identity import HostIdentity, SlurmNode
from .job_use import JobMeasurer, MeasuredJob
from .partial_reasons import MeasuringFaults, partial_reasons

_CGROUP_PLUGIN_KEYS = ("proctracktype", "taskplugin", "jobacctgathertype")
# The shares of the time left until the deadline that these may take.
_SHARE_FOR_USER_NAMES = 0.25
_SHARE_FOR_GPU_DRIVERS = 0.5
# A node and its jobs are read a moment apart, so their CPU times may differ by this many seconds.
_CPU_TIME_TOLERANCE = 1


class _MeasuredNode(Struct):
    """One node in one sample. `cpu` and `oom_kills` include jobs that came and went since."""

    node: SlurmNode
    cpu: CpuUse | None
    oom_kills: float | None
    jobs: list[MeasuredJob] = []


class HostMeasurer:
    """Measures one sample, and moves the history on to it.

    It adds to `faults`, which may hold those of a first sample a moment ago.
    """

    def __init__(
        self,
        host: Host,
        identity: HostIdentity,
        history: History,
        config: Config,
        faults: MeasuringFaults,
    ) -> None:
        self._host = host
        self._identity = identity
        self._history = history
        self._wanted_tags: tuple[str, ...] = config.local_jobs.by
        self._faults = faults
        boot = host.text("/proc/sys/kernel/random/boot_id") or ""
        self._interval = history.begin_sample(boot, host.sample)
        self.elapsed = self._interval.seconds
        """The seconds since the last sample. At 0 there are no means."""
        self.jobs_by_node: dict[str, list[MeasuredJob]] = {}
        """What `measure` has found."""

    def measure(self, deadline: float) -> LocalJobs:
        """Return the figures of every node on the host, with the reasons for any that is absent."""
        self._require_cgroups()
        # The trees come first, since their means take them to have been read at the sample's time.
        nodes = [self._read_trees(node) for node in self._identity.nodes]
        all_jobs = []
        for measured in nodes:
            job_measurer = JobMeasurer(self._host, measured.node, self._history, self._interval)
            measured.jobs = job_measurer.measure()
            all_jobs += measured.jobs
            self.jobs_by_node[measured.node.name] = measured.jobs
        if not all_jobs:
            self._require_idle_host()
        self._faults.has_impossible_memory = any(job.has_impossible_memory for job in all_jobs)
        self._name_users(all_jobs, _share_of(deadline, _SHARE_FOR_USER_NAMES))
        cards = self._read_cards(all_jobs, _share_of(deadline, _SHARE_FOR_GPU_DRIVERS))
        node_uses = [self._node_use(measured, cards) for measured in nodes]
        self._close_history()
        first_node = self._identity.nodes[0]
        local_jobs = LocalJobs(
            nodes=node_uses,
            cgroup_version=first_node.trees[0].version,
            settings=first_node.settings,
            has_gpus=cards is not None,
            has_prolog=any(node.prolog_name for node in self._identity.nodes),
        )
        local_jobs.partial_reasons = partial_reasons(
            local_jobs, self._identity, self._host.sample, self._faults, set(self._wanted_tags)
        )
        return local_jobs

    def _require_cgroups(self) -> None:
        """Raise unless the host has the cgroups of a node that we report on."""
        if self._identity.nodes:
            return
        if self._identity.refusal:
            raise SourceError(self._identity.refusal)
        message = "this host has no cgroups of Slurm's jobs"
        if self._identity.other_nodes:
            message += f"; there are those of {self._identity.other_nodes[0]}, so check node_name"
        raise UnsupportedError(message)

    def _require_idle_host(self) -> None:
        """Raise if a host that shows no job may have some, which we cannot see."""
        if refusal := self._host.refusal_below(self._identity.mount):
            raise SourceError(refusal)
        # slurmd makes its own cgroups even where it puts no job into one.
        if not any(self._may_put_jobs_into_cgroups(node) for node in self._identity.nodes):
            raise UnsupportedError(
                "Slurm puts no job into a cgroup; see ProctrackType and TaskPlugin"
            )

    def _may_put_jobs_into_cgroups(self, node: SlurmNode) -> bool:
        if node.settings.slurm is not None:
            return any(node.settings.uses_cgroups(key) for key in _CGROUP_PLUGIN_KEYS)
        for tree in node.trees:
            if tree.version == 2:
                # The slurmstepd of a job with no cgroup stays in `system`.
                pids = cgroups.processes(self._host, f"{tree.paths['cpu']}/system", depth=0)
                if any(owners.job_id_of_stepd(self._host, pid) for pid in pids):
                    return False
        return True

    def _read_trees(self, node: SlurmNode) -> _MeasuredNode:
        cpu = cpu_use_of_trees(self._host, node.trees, self._history.trees, self.elapsed)
        return _MeasuredNode(node, cpu, self._new_oom_kills(node))

    def _new_oom_kills(self, node: SlurmNode) -> float | None:
        """Return the kills since the last sample, also in jobs that have ended. v1 counts none."""
        now = self._host.sample.uptime
        kills = []
        for tree in node.trees:
            if tree.version == 1:
                continue
            path = tree.paths["cpu"]
            if reading := cgroups.oom_kills(self._host, path):
                kills.append(self._history.trees.delta(f"{path} oom", reading, now).amount)
        return sum(kills) if len(kills) == len(node.trees) else None

    def _name_users(self, jobs: list[MeasuredJob], deadline: float) -> None:
        """Look up the name of each owner that neither the Prolog nor an earlier sample gave."""
        unnamed = [job.history.identity for job in jobs if not job.history.identity.user]
        uids = {identity.uid for identity in unnamed if identity.uid is not None}
        names = owners.user_names(self._host, uids, deadline)
        for identity in unnamed:
            if identity.uid is not None:
                identity.user = names.get(identity.uid)
        self._faults.has_late_names = not uids.issubset(names)

    def _read_cards(self, jobs: list[MeasuredJob], deadline: float) -> Cards | None:
        """Return what the GPU drivers say, or None on a host without GPUs."""
        host = self._host
        vendors = vendors_on(host)
        are_gpus_held = any(job.record and job.record.gpus for job in jobs)
        if not vendors and not are_gpus_held:
            end_probe()
            return None
        # Asking the driver wakes idle cards, so it is left alone unless a job may hold one.
        may_gpus_be_held = are_gpus_held or any(not job.record for job in jobs)
        if host.root is not None and vendors and may_gpus_be_held and self.elapsed:
            host.sample.cards = ask_drivers(host.root, vendors, self.elapsed, deadline)
        else:
            end_probe()
        return host.sample.cards or Cards()

    def _node_use(self, measured: _MeasuredNode, cards: Cards | None) -> NodeUse:
        name = measured.node.name
        jobs = measured.jobs
        gauge_names = list(GAUGES)
        counter_names = [CPU_ALLOCATED_TIME]
        figures = sum_figures([job.figures for job in jobs], GAUGES)
        # The node's own comes from its trees, and so includes jobs that have ended.
        figures.pop("cpus_used", None)
        if cards:
            from .gpu_use import add_gpu_use

            mount = self._identity.mount
            settings = measured.node.settings
            figures.update(add_gpu_use(self._host, mount, settings, jobs, cards, self.elapsed))
            gauge_names += GPU_GAUGES
            counter_names += GPU_COUNTERS
        counters = self._history.counters(name)
        figures.update(counters.add_jobs([job.deltas for job in jobs], counter_names))
        if measured.oom_kills is not None:
            figures.update(counters.add({OOM_KILLS: measured.oom_kills}))
        figures.update(self._cpu_figures(measured))
        use = NodeUse(name, figures, [_local_job(job) for job in jobs])
        if self._counted_tags():
            self._add_owners(use, jobs, [*gauge_names, *counter_names, CPU_TIME, OOM_KILLS])
        return use

    def _add_owners(self, use: NodeUse, jobs: list[MeasuredJob], fields: list[str]) -> None:
        """Fill in `use.by` with these fields, and move the owners' counters on."""
        from .owner_sums import sum_by_owner

        deltas_by_job = [job.deltas for job in jobs]
        for tag in self._counted_tags():
            rows = sum_by_owner(use.name, tag, use.jobs, deltas_by_job, fields, self._history)
            if tag in self._wanted_tags:
                use.by[tag] = rows

    def _cpu_figures(self, measured: _MeasuredNode) -> Figures:
        """Return the node's CPU time and mean from its trees, and note what is wrong with them."""
        cpu = measured.cpu
        is_impossible = any(job.has_impossible_cpu_time for job in measured.jobs)
        if cpu and cpu.is_impossible:
            is_impossible = True
        if is_impossible:
            self._faults.has_impossible_cpu_time = True
        if not cpu:
            return {}
        jobs_seconds = sum(job.deltas.get(CPU_TIME, 0) for job in measured.jobs)
        if is_impossible:
            # A job's false reading is in its tree's too.
            cpu = CpuUse(jobs_seconds, None)
        figures = self._history.counters(measured.node.name).add({CPU_TIME: cpu.seconds})
        if cpu.mean is not None:
            figures["cpus_used"] = cpu.mean
        if not _are_all_jobs_in_cpu_tree(measured):
            return {}
        is_unexplained = cpu.seconds - jobs_seconds > _CPU_TIME_TOLERANCE
        if is_unexplained and self.elapsed and _has_job_between_steps(measured):
            self._faults.has_lost_cpu_time = True
        return figures

    def _counted_tags(self) -> list[str]:
        """Return the tags of `local_jobs.by`, and those that it once had.

        Those are counted on, so that their counters are right if they come back.
        """
        tags: list[str] = []
        for tag in (*self._wanted_tags, *self._history.tags):
            if tag not in tags:
                tags.append(tag)
        return tags

    def _close_history(self) -> None:
        self._history.tags = [tag for tag in self._counted_tags() if tag != "job"]
        self._history.forget_the_oldest(self._host.sample.uptime)


def _are_all_jobs_in_cpu_tree(measured: _MeasuredNode) -> bool:
    """Return whether the tree counts every job. v1's outlasts the plugin that put jobs below it."""
    if measured.node.trees[0].version == 2:
        return True
    if measured.node.settings.uses_cgroups("jobacctgathertype") is False:
        return False
    return all(job.cgroup.cpu_time for job in measured.jobs)


def _has_job_between_steps(measured: _MeasuredNode) -> bool:
    """Return whether a job's CPU counter has gone with its last step, as from 25.05 under v1."""
    readings = [job.cgroup.cpu_time for job in measured.jobs]
    return any(reading and reading.inode == 0 for reading in readings)


def _local_job(job: MeasuredJob) -> LocalJob:
    """Add the job's deltas to its counters, and return it as the model has it."""
    identity = job.history.identity
    record = job.record
    if identity.user:
        user = identity.user
    elif identity.uid is not None:
        user = str(identity.uid)
    else:
        user = UNKNOWN_OWNER
    totals = job.history.counters.add(job.deltas)
    return LocalJob(
        id=identity.id or job.cgroup.folder,
        user=canonical_user(user),
        account=record.account if record else UNKNOWN_OWNER,
        partition=record.partition if record else UNKNOWN_OWNER,
        figures={**job.figures, **totals},
        has_record=record is not None,
    )


def _share_of(deadline: float, share: float) -> float:
    """Return the time at which this share of the time until the deadline has passed."""
    now = time.monotonic()
    return now + (deadline - now) * share
