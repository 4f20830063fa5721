"""From one look at the host, and the history, to each job's and each node's figures."""

from __future__ import annotations

import time
from collections import defaultdict
from typing import NamedTuple

from ...config import Config
from ...errors import SourceError, UnsupportedError
from ...model.local_jobs import (
    GAUGES,
    GPU_GAUGES,
    UNKNOWN_OWNER,
    Figures,
    LocalJob,
    LocalJobs,
    NodeSettings,
    NodeUse,
    summed,
)
from . import cgroups, gpus, owners, prolog
from .cards import Cards, ask_drivers
from .cgroups import JobCgroup, Top
from .gaps import gaps_in
from .history import Counters, History, JobHistory
from .host import Host
from .settings import allocated_memory, may_share_gpus
from .sums import CPU_TIME, OOM_KILLS, Counted, by_owner, count, of_all_jobs

# A card's load is known only for the moment, so it is not spread over a longer gap than this.
LONGEST_GPU_STEP = 600
_HELD_TIME = "cpu_allocated_seconds_total"
_GPU_COUNTERS = ("gpu_used_seconds_total", "gpu_allocated_seconds_total")
_PLUGINS = ("proctracktype", "taskplugin", "jobacctgathertype")


class _Job(NamedTuple):
    cgroup: JobCgroup
    record: prolog.Record | None
    history: JobHistory
    figures: Figures
    rises: Figures
    """Of its counters, in this sample."""
    seconds: float
    """For which it has run since it was last counted."""


class Measurer:
    """Measures once. `node` is this host's name in Slurm, unless its cgroups say otherwise."""

    def __init__(
        self, host: Host, settings: NodeSettings, history: History, config: Config, node: str
    ) -> None:
        self._host, self._settings, self._history = host, settings, history
        self._config, self._node, self._now = config, node, host.sample.uptime
        self._mount = (settings.cgroup or {}).get("cgroupmountpoint", cgroups.MOUNT).rstrip("/")
        boot = host.text("/proc/sys/kernel/random/boot_id") or ""
        self.elapsed = history.begin(boot, self._now)
        """The seconds since the last sample. With none, there are no means."""
        self._has_prolog, self._unexplained = False, False

    def measure(self, deadline: float) -> LocalJobs:
        host, tops = self._host, self._tops()
        # First, since their means take them to have been read at the sample's time.
        used = {node: self._of_all_jobs(node, some) for node, some in tops.items()}
        jobs = {node: self._jobs(node, some, len(tops) == 1) for node, some in tops.items()}
        everyone = [job for some in jobs.values() for job in some]
        if not everyone:
            self._check_that_it_is_idle([top for some in tops.values() for top in some])
        late = self._name_users(everyone, _part_of(deadline, 4))
        vendors = gpus.vendors_on(host)
        has_gpus = bool(vendors) or any(job.record and job.record.gpus for job in everyone)
        # Asking the driver wakes idle cards, so it is left alone unless a job may hold one.
        is_needed = any(not job.record or job.record.gpus for job in everyone)
        if host.root is not None and vendors and is_needed and self.elapsed:
            host.sample.cards = ask_drivers(host.root, vendors, self.elapsed, _part_of(deadline, 2))
        cards = host.sample.cards or Cards()
        nodes = []
        for node, some in jobs.items():
            nodes.append(self._node_use(node, some, cards if has_gpus else None))
            nodes[-1].figures.update(self._as_far_as_true(*used[node], tops[node][0], some))
        self._history.forget_the_oldest(self._now)
        version = next(iter(tops.values()))[0].version
        found = LocalJobs(nodes, version, self._settings, has_gpus, self._has_prolog, [])
        found.gaps = gaps_in(found, self._config, host.sample, late, self._unexplained)
        return found

    def _tops(self) -> dict[str, list[Top]]:
        by_node: dict[str, list[Top]] = defaultdict(list)
        found, wanted = cgroups.find_tops(self._host, self._mount), self._config.node_name
        for top in found:
            if not (wanted and top.node) or top.node == wanted or self._host.root is None:
                by_node[top.node or self._node].append(top)
        if self._host.root is None and found:
            # A recording has looked only into those that it was made for.
            seen = self._host.sample.folders.keys()
            by_node = {n: t for n, t in by_node.items() if seen & t[0].paths.values()}
        if by_node:
            return by_node
        self._raise_any_refusal()
        others = f"; there are those of {found[0].node}, so check node_name" if found else ""
        raise UnsupportedError(f"this host has no cgroups of Slurm's jobs{others}")

    def _raise_any_refusal(self) -> None:
        for path, why in self._host.sample.refusals.items():
            if path.startswith(self._mount):
                raise SourceError(f"cannot read {path}: {why}")

    def _check_that_it_is_idle(self, tops: list[Top]) -> None:
        """slurmd makes its own cgroups even where it puts no job into one."""
        self._raise_any_refusal()
        host, uses = self._host, list(map(self._settings.uses_cgroups, _PLUGINS))
        outside = (
            owners.job_id_of(host, pid)
            for top in tops
            if top.version == 2
            for pid in cgroups.processes(host, f"{top.paths['cpu']}/system", 0)
        )
        if not any(uses) and (None not in uses or any(outside)):
            raise UnsupportedError(
                "Slurm puts no job into a cgroup; see ProctrackType and TaskPlugin"
            )

    def _jobs(self, node: str, tops: list[Top], is_only_slurmd: bool) -> list[_Job]:
        folder = prolog.folder_of(self._host, node, is_only_slurmd and not tops[0].node)
        self._has_prolog |= bool(folder)
        found = (job for top in tops for job in cgroups.read_jobs(self._host, top))
        return [self._job(node, each, folder) for each in found]

    def _job(self, node: str, cgroup: JobCgroup, records: str | None) -> _Job:
        host, now, key = self._host, self._now, f"{node}/{cgroup.folder}"
        user, _, name = cgroup.folder.rpartition("/")
        record = prolog.read_record(host, records, name.removeprefix("job_")) if records else None
        if record and user and user != f"uid_{record.uid}":
            record = None  # That of an earlier job with this id.
        before = self._history.jobs.get(key)
        known = before.identity if before and before.inode == cgroup.inode else None
        identity = owners.identify(host, cgroup, record, known)
        if not before or len({before.uid, identity.uid} - {None}) > 1:
            before = JobHistory(identity, 0, Counters(), identity.started)
        uid = before.uid if identity.uid is None else identity.uid
        seconds = max(0, now - max(before.seen, identity.started))
        history = JobHistory(identity, cgroup.inode, before.counters, now, uid)
        self._history.jobs[key] = history
        cpus = cgroup.cpus if self._settings.constrains("constraincores") is not False else None
        cpus = cpus or (record.cpus if record else None)
        held = {
            "jobs": 1,
            "cpus_allocated": cpus,
            "memory_allocated_bytes": allocated_memory(self._settings, cgroup.memory_limit),
            "memory_used_bytes": cgroup.memory,
        }
        figures: Figures = {name: value for name, value in held.items() if value is not None}
        rises: Figures = {_HELD_TIME: cpus * seconds} if cpus else {}
        if cgroup.cpu:
            rises[CPU_TIME], span = history.counters.rise("cpu", cgroup.cpu, now, self.elapsed)
            if self.elapsed:
                figures["cpus_used"] = rises[CPU_TIME] / span
        if cgroup.oom_kills:
            rises[OOM_KILLS] = history.counters.rise("oom", cgroup.oom_kills, now, 0).amount
        return _Job(cgroup, record, history, figures, rises, seconds)

    def _name_users(self, jobs: list[_Job], deadline: float) -> bool:
        """Returns whether the directory was too slow for some."""
        unnamed = [each for job in jobs if not (each := job.history.identity).user]
        uids = {each.uid for each in unnamed if each.uid is not None}
        names = owners.names_of(self._host, uids, deadline)
        for each in unnamed:
            each.user = None if each.uid is None else names.get(each.uid)
        return bool(uids - names.keys())

    def _node_use(self, node: str, jobs: list[_Job], cards: Cards | None) -> NodeUse:
        on_cards = self._add_gpus(node, jobs, cards) if cards else {}
        counted = [Counted(_local_job(job), job.rises) for job in jobs]
        own, rises = self._history.counters(node), [job.rises for job in jobs]
        held = [name for name in GAUGES if name != "cpus_used"]
        figures = {**summed([job.figures for job in jobs], held), **on_cards}
        counters = (_HELD_TIME, *(_GPU_COUNTERS if cards else ()))
        figures.update(count(own, rises, counters))
        names = (*GAUGES, *(GPU_GAUGES if cards else ()), *counters, CPU_TIME, OOM_KILLS)
        by: dict[str, dict[tuple[str, ...], Figures]] = {
            tag: dict(by_owner(node, tag, counted, names, self._history))
            for tag in dict.fromkeys(self._config.local_jobs.by)
        }
        return NodeUse(node, figures, [each.job for each in counted], by)

    def _of_all_jobs(self, node: str, tops: list[Top]) -> tuple[Figures, float]:
        """With the CPU time since the last collection."""
        own = self._history.counters(node)
        used = of_all_jobs(self._host, tops, own, self.elapsed)
        totals = own.add({name: used[name] for name in (CPU_TIME, OOM_KILLS) if name in used})
        return {**used, **totals}, used.get(CPU_TIME, 0) * bool(self.elapsed)

    def _as_far_as_true(self, used: Figures, rise: float, top: Top, jobs: list[_Job]) -> Figures:
        is_off = self._settings.uses_cgroups("jobacctgathertype") is False
        # Under v1 the top outlasts the plugin that put jobs below it.
        if top.version == 1 and (is_off or not all(job.cgroup.cpu for job in jobs)):
            return {}
        # Where a job's cgroup goes with each step, what its last step used is the node's alone.
        is_fleeting = any(job.cgroup.cpu and not job.cgroup.cpu.inode for job in jobs)
        rest = rise - sum(job.rises.get(CPU_TIME, 0) for job in jobs)
        self._unexplained |= is_fleeting and rest > 1
        return used

    def _add_gpus(self, node: str, jobs: list[_Job], cards: Cards) -> Figures:
        pids = gpus.pids_by_job(self._host, [job.cgroup for job in jobs], cards, self._mount)
        holders = [gpus.Holder(j.record.gpus if j.record else None, p) for j, p in zip(jobs, pids)]
        may_share = bool(jobs) and may_share_gpus(self._settings, node)
        by_job, whole = gpus.gpu_figures(holders, cards, may_share)
        for job, figures in zip(jobs, by_job):
            job.figures.update(figures)
            # Both or neither, so that their ratio is right.
            if "gpus_used" in figures and "gpus_allocated" in figures:
                seconds = min(job.seconds, self.elapsed, LONGEST_GPU_STEP)
                job.rises["gpu_used_seconds_total"] = figures["gpus_used"] * seconds
                job.rises["gpu_allocated_seconds_total"] = figures["gpus_allocated"] * seconds
        return whole


def _local_job(job: _Job) -> LocalJob:
    identity, record = job.history.identity, job.record
    return LocalJob(
        identity.id or job.cgroup.folder,
        identity.user or (UNKNOWN_OWNER if identity.uid is None else str(identity.uid)),
        record.account if record else UNKNOWN_OWNER,
        record.partition if record else UNKNOWN_OWNER,
        {**job.figures, **job.history.counters.add(job.rises)},
        bool(record),
    )


def _part_of(deadline: float, parts: int) -> float:
    now = time.monotonic()
    return now + (deadline - now) / parts
