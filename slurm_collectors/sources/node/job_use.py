"""Measures single jobs: whose each is, what it holds, and what it used since the last sample."""

from __future__ import annotations

import os

from msgspec import Struct

from ...model.local_jobs import CPU_ALLOCATED_TIME, CPU_TIME, OOM_KILLS, Figures
from . import cgroups, owners, prolog
from .cgroups import JobCgroup, Reading
from .cpu_time import cpu_use
from .gpu_drivers import Card
from .history import Counters, History, Interval, JobHistory
from .host import Host, parse_number
from .identity import SlurmNode
from .limits import MemoryLimits, allocated_cpus
from .owners import JobIdentity
from .trees import CgroupTree

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_START_TIME_FIELD = 19  # In /proc/PID/stat, counted from the field after the name.


class MeasuredJob(Struct):
    """One job in one sample."""

    cgroup: JobCgroup
    record: prolog.Record | None
    history: JobHistory
    seconds: float
    """How long it has run since it was last counted."""
    figures: Figures = {}
    """Its gauges."""
    deltas: Figures = {}
    """By how much each of its counters rose in this sample."""
    has_impossible_cpu_time: bool = False
    has_impossible_memory: bool = False
    own_cards: list[Card] | None = None
    """The whole GPUs that are known to be its alone."""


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
        self._constrains_cores = node.settings.constrains("constraincores")
        self._memory_limits = MemoryLimits(node.settings, self._host_memory)

    def measure(self) -> list[MeasuredJob]:
        """Return the node's jobs with all their figures but those of GPUs."""
        jobs = []
        for tree in self._node.trees:
            for cgroup in cgroups.read_jobs(self._host, tree):
                job = self._recognize(tree, cgroup)
                self._add_allocation(job, tree)
                self._add_use(job)
                jobs.append(job)
        return jobs

    def _recognize(self, tree: CgroupTree, cgroup: JobCgroup) -> MeasuredJob:
        """Join a cgroup with the Prolog's record, and with what earlier samples knew of it."""
        record = self._record_of(cgroup)
        key = f"{tree.name}/{cgroup.folder}"
        before = self._history.jobs.get(key)
        if not before:
            before = self._history.pop_job_of_format_1(self._node.name, cgroup.folder, cgroup.inode)
        if before and before.inode == cgroup.inode:
            identity = before.identity
        else:
            started = self._start_of(cgroup, record, is_new=not before)
            identity = JobIdentity(id=None, uid=None, started=started)
        owners.identify(self._host, cgroup, record, identity)
        if not before or _is_other_user(before.uid, identity.uid):
            before = JobHistory(identity, cgroup.inode, Counters(), seen=identity.started)
        last_known_uid = before.uid if identity.uid is None else identity.uid
        history = JobHistory(identity, cgroup.inode, before.counters, self._now, last_known_uid)
        self._history.jobs[key] = history
        counted_until = max(before.seen, identity.started)
        return MeasuredJob(cgroup, record, history, max(0, self._now - counted_until))

    def _record_of(self, cgroup: JobCgroup) -> prolog.Record | None:
        if not self._node.prolog_name:
            return None
        user_folder, _, name = cgroup.folder.rpartition("/")
        record = prolog.read_record(self._host, self._node.prolog_name, name)
        if record and user_folder and user_folder != f"uid_{record.uid}":
            return None  # It is that of an earlier job with this id.
        return record

    def _start_of(self, cgroup: JobCgroup, record: prolog.Record | None, is_new: bool) -> float:
        """Return the uptime at which a job began, or now if only a stepped clock would tell."""
        if record and record.uptime is not None and record.uptime <= self._now:
            started = record.uptime
        else:
            started = min(self._first_process_start(cgroup), self._start_by_files(cgroup, record))
        if is_new and self._interval.seconds:
            # If it had begun earlier, the last sample would have seen it.
            return max(started, self._now - self._interval.seconds)
        return max(started, 0.0)

    def _first_process_start(self, cgroup: JobCgroup) -> float:
        """Return the uptime at which the job's oldest slurmstepd began, or now if none is seen."""
        started = self._now
        for pid in owners.stepd_pids(self._host, cgroup):
            # 527 (slurmstepd) S 1 526 526 0 -1 4194560 495 0 0 0 3 8 0 0 20 0 9 0 6100 ...
            _, _, after_name = (self._host.text(f"/proc/{pid}/stat") or "").rpartition(") ")
            fields = after_name.split()
            if len(fields) <= _START_TIME_FIELD:
                continue
            if ticks := parse_number(fields[_START_TIME_FIELD]):
                started = min(started, ticks / _TICKS_PER_SECOND)
        return started

    def _start_by_files(self, cgroup: JobCgroup, record: prolog.Record | None) -> float:
        """Return the uptime at which the job's files were made, or now if the clock is in doubt."""
        # Recordings of formats 1 and 2 do not show whether the clock was stepped.
        is_old_recording = self._host.sample.boot_time is None
        if not self._interval.is_clock_steady and not is_old_recording:
            return self._now
        # The kernel may forget a cgroup's time, so the cgroup can be older than this.
        folder = self._host.stat(cgroup.paths[0])
        folder_age = folder.age if folder else 0
        record_age = record.age if record else 0
        return self._now - max(folder_age, record_age)

    def _add_allocation(self, job: MeasuredJob, tree: CgroupTree) -> None:
        job.figures["jobs"] = 1
        cpus = allocated_cpus(self._host, job.cgroup, tree, self._constrains_cores)
        if not cpus and job.record:
            cpus = job.record.cpus
        if cpus:
            job.figures["cpus_allocated"] = cpus
            job.deltas[CPU_ALLOCATED_TIME] = cpus * job.seconds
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
        if cgroup.cpu_time:
            self._add_cpu_use(job, cgroup.cpu_time)
        if cgroup.oom_kills:
            kills = job.history.counters.delta("oom", cgroup.oom_kills, self._now)
            job.deltas[OOM_KILLS] = kills.amount

    def _add_cpu_use(self, job: MeasuredJob, reading: Reading) -> None:
        counters = job.history.counters
        age_if_new = self._interval.seconds
        if age_if_new and "cpu" not in counters.readings:
            # Its counter may have been unreadable so far.
            age_if_new = max(age_if_new, self._now - job.history.identity.started)
        delta = counters.delta("cpu", reading, self._now)
        use = cpu_use(self._host, delta, age_if_new, job.cgroup.cpus or self._host_cpus)
        job.deltas[CPU_TIME] = use.seconds
        job.has_impossible_cpu_time = use.is_impossible
        if use.mean is not None:
            job.figures["cpus_used"] = use.mean


def _is_other_user(last_uid: int | None, uid: int | None) -> bool:
    return last_uid is not None and uid is not None and last_uid != uid
