"""Measures single jobs: whose each is, what it holds, and what it used since the last sample."""

from __future__ import annotations

import os

from msgspec import Struct

from ...model.local_jobs import Figures
from . import cgroups, owners, prolog
from .cgroups import JobCgroup
from .cpu_time import cpu_use
from .history import Counters, History, Interval, JobHistory
from .host import Host, number_in
from .identity import SlurmNode
from .limits import MemoryLimits, allocated_cpus
from .sums import CPU_TIME, OOM_KILLS
from .trees import CgroupTree

HELD_TIME = "cpu_allocated_seconds_total"
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_START_TIME = 19  # In /proc/PID/stat, counted from the field after the name.


class MeasuredJob(Struct):
    cgroup: JobCgroup
    record: prolog.Record | None
    history: JobHistory
    seconds: float
    """For which it has run since it was last counted."""
    figures: Figures = {}
    rises: Figures = {}
    """Of its counters, in this sample."""
    has_impossible_cpu_time: bool = False
    has_impossible_memory: bool = False


class JobMeasurer:
    """Measures the jobs of one node in one sample, and notes them in the history."""

    def __init__(self, host: Host, node: SlurmNode, history: History, interval: Interval) -> None:
        self._host = host
        self._node = node
        self._history = history
        self._interval = interval
        self._now = host.sample.uptime
        self._host_cpus = cgroups.cpus_of_host(host)
        self._host_memory = host.total_memory()
        self._memory_limits = MemoryLimits(node.settings, self._host_memory)

    def measure(self) -> list[MeasuredJob]:
        jobs = []
        for tree in self._node.trees:
            for cgroup in cgroups.read_jobs(self._host, tree):
                job = self._recall(tree, cgroup)
                self._add_holdings(job, tree)
                self._add_use(job)
                jobs.append(job)
        return jobs

    def _recall(self, tree: CgroupTree, cgroup: JobCgroup) -> MeasuredJob:
        """Join a cgroup with the Prolog's record, and with what earlier samples knew of it."""
        record = self._record(cgroup)
        key = f"{tree.name}/{cgroup.folder}"
        before = self._history.jobs.get(key) or self._pop_format_1(cgroup)
        if before and before.inode == cgroup.inode:
            identity = before.identity
        else:
            identity = owners.Identity(None, None, self._start_of(cgroup, record, before))
        owners.identify(self._host, cgroup, record, identity)
        if not before or _is_other_user(before.uid, identity.uid):
            before = JobHistory(identity, 0, Counters(), identity.started)
        uid = before.uid if identity.uid is None else identity.uid
        history = JobHistory(identity, cgroup.inode, before.counters, self._now, uid)
        self._history.jobs[key] = history
        seconds = max(0, self._now - max(before.seen, identity.started))
        return MeasuredJob(cgroup, record, history, seconds)

    def _pop_format_1(self, cgroup: JobCgroup) -> JobHistory | None:
        """Take over a job that is filed as `NODE/FOLDER`, perhaps under the host's name."""
        jobs = self._history.jobs
        own_key = f"{self._node.name}/{cgroup.folder}"
        if own_key in jobs:
            return jobs.pop(own_key)
        for key, job in jobs.items():
            node, _, folder = key.partition("/")
            if node and folder == cgroup.folder and job.inode == cgroup.inode:
                return jobs.pop(key)
        return None

    def _record(self, cgroup: JobCgroup) -> prolog.Record | None:
        if not self._node.prolog_name:
            return None
        user_folder, _, name = cgroup.folder.rpartition("/")
        record = prolog.read_record(self._host, self._node.prolog_name, name)
        if record and user_folder and user_folder != f"uid_{record.uid}":
            return None  # It is that of an earlier job with this id.
        return record

    def _start_of(
        self, cgroup: JobCgroup, record: prolog.Record | None, before: JobHistory | None
    ) -> float:
        """Return the uptime at which a job began, or now if only a stepped clock would tell."""
        starts = [self._now]
        if record and record.uptime is not None and record.uptime <= self._now:
            starts.append(record.uptime)
        else:
            starts += self._process_starts(cgroup)
            # Recordings of formats 1 and 2 do not show whether the clock was stepped.
            if self._interval.is_clock_steady or self._host.sample.boot_time is None:
                starts.append(self._now - max(cgroup.age, record.age if record else 0))
        earliest = 0.0
        if self._interval.seconds and not before:
            # The last sample would have seen it.
            earliest = self._now - self._interval.seconds
        return max(earliest, min(starts))

    def _process_starts(self, cgroup: JobCgroup) -> list[float]:
        starts = []
        for pid in owners.stepds(self._host, cgroup):
            # 4242 (slurmstepd) S 1 4241 4241 0 -1 4194560 512 0 0 0 1 2 0 0 20 0 5 0 502137 ...
            cells = (self._host.text(f"/proc/{pid}/stat") or "").rpartition(") ")[2].split()
            if len(cells) > _START_TIME and (ticks := number_in(cells[_START_TIME])):
                starts.append(ticks / _TICKS_PER_SECOND)
        return starts

    def _add_holdings(self, job: MeasuredJob, tree: CgroupTree) -> None:
        job.figures["jobs"] = 1
        cpus = allocated_cpus(self._host, job.cgroup, tree, self._node.settings)
        if not cpus and job.record:
            cpus = job.record.cpus
        if cpus:
            job.figures["cpus_allocated"] = cpus
            job.rises[HELD_TIME] = cpus * job.seconds
        memory = self._memory_limits.allocated(self._host, job.cgroup)
        if memory is not None:
            job.figures["memory_allocated_bytes"] = memory

    def _add_use(self, job: MeasuredJob) -> None:
        cgroup = job.cgroup
        if cgroup.memory is not None:
            if self._host_memory and cgroup.memory > self._host_memory:
                job.has_impossible_memory = True
            else:
                job.figures["memory_used_bytes"] = cgroup.memory
        if cgroup.cpu:
            self._add_cpu_use(job, cgroup.cpu)
        if cgroup.oom_kills:
            kills = job.history.counters.rise("oom", cgroup.oom_kills, self._now)
            job.rises[OOM_KILLS] = kills.amount

    def _add_cpu_use(self, job: MeasuredJob, reading: cgroups.Reading) -> None:
        counters = job.history.counters
        first_span = self._interval.seconds
        if first_span and "cpu" not in counters.readings:
            # Its counter may have been unreadable so far.
            first_span = max(first_span, self._now - job.history.identity.started)
        rise = counters.rise("cpu", reading, self._now)
        use = cpu_use(self._host, rise, first_span, job.cgroup.cpus or self._host_cpus)
        job.rises[CPU_TIME] = use.seconds
        job.has_impossible_cpu_time = use.is_impossible
        if use.mean is not None:
            job.figures["cpus_used"] = use.mean


def _is_other_user(last_uid: int | None, uid: int | None) -> bool:
    return last_uid is not None and uid is not None and last_uid != uid
