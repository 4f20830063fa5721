"""What one collection leaves for the next, so that counters never fall and means can be taken.

It is stored as JSON in the state file, so the names of its fields are part of its format. Every
duration comes from the host's uptime, which setting the clock does not move.
"""

# No `from __future__ import annotations`: msgspec would compile each one in every collection.
from collections.abc import Sequence
from typing import Optional

from msgspec import Struct, field

from ...model.local_jobs import Figures, sum_figures
from ...model.users import canonical_user
from .cgroups import Reading
from .host import Sample
from .owners import JobIdentity
from .tallies import Tallies

FORMAT_VERSION = 2
# An allocation's cgroup may go between two steps and come back, and so may a user.
MAX_ENDED_JOBS = 256
KEEP_ENDED_SECONDS = 86400
MAX_OWNERS = 2000
# The wall clock counts as stepped if it has moved against the uptime by more seconds than this.
_MAX_CLOCK_DRIFT = 1.0


class CounterDelta(Struct, gc=False):
    """By how much one of the kernel's counters rose."""

    amount: float
    seconds: Optional[float]
    """The time since its last reading. None for a cgroup that is read for the first time."""


class LastReading(Struct, array_like=True, gc=False):
    """One of the kernel's counters, as the last sample that could read it saw it."""

    value: float
    inode: int
    uptime: float


class Counters(Struct, gc=False):
    """Our counters, and the last readings of the kernel's that feed them."""

    totals: Figures = {}
    readings: dict[str, LastReading] = {}

    def delta(self, name: str, reading: Reading, now: float) -> CounterDelta:
        """Note a new reading, and return how far it is above the last one of that name."""
        last = self.readings.get(name)
        self.readings[name] = LastReading(reading.value, reading.inode, now)
        if not last or last.inode != reading.inode:
            return CounterDelta(reading.value, None)
        if reading.value < last.value:
            # Older kernels give a new cgroup the inode of one that has gone.
            return CounterDelta(reading.value, now - last.uptime)
        return CounterDelta(reading.value - last.value, now - last.uptime)

    def add(self, deltas: Figures) -> Figures:
        """Add to the counters that `deltas` names, and return their totals."""
        new_totals = {}
        for name, amount in deltas.items():
            new_totals[name] = self.totals.get(name, 0) + amount
        self.totals.update(new_totals)
        return new_totals

    def add_jobs(self, deltas_by_job: Sequence[Figures], names: Sequence[str]) -> Figures:
        """Add each job's deltas, and return the totals of the counters that every job gave.

        What only some jobs gave is added too, and shows once all give it again.
        """
        sums = {}
        for name in names:
            sums[name] = sum(deltas.get(name, 0) for deltas in deltas_by_job)
        totals = self.add(sums)
        return {name: totals[name] for name in sum_figures(deltas_by_job, names)}


class JobHistory(Struct, gc=False):
    """What earlier samples knew of one job."""

    identity: JobIdentity
    inode: int
    """The inode of its cgroup."""
    counters: Counters
    seen: float
    """The uptime up to which what it holds has been counted."""
    uid: Optional[int] = None
    """Its last known owner. A cgroup with another owner is a new job that has the same id."""


class Interval(Struct):
    """The time from the last sample to this one."""

    seconds: float
    """0 if there was no sample in this boot."""
    is_clock_steady: bool
    """The wall clock was not stepped in it, so the times of files made in it can be believed."""


class History(Struct):
    """One agent's counters and last readings, for all the nodes on a host."""

    format: int = 1
    boot: str = ""
    """The kernel's boot_id."""
    uptime: Optional[float] = None
    """When the last sample was taken, if it was in this boot."""
    boot_time: Optional[float] = None
    """When the host booted, by the wall clock as it stood at the last sample."""
    collected_at: Optional[int] = None
    """The time of the last collection by the wall clock, for its health point."""
    jobs: dict[str, JobHistory] = {}
    """By their cgroups' paths. Format 1 has the node's name in the place of the tree's path."""
    trees: Counters = field(default_factory=Counters)
    """The readings of Slurm's trees, by path."""
    sums: dict[str, Counters] = {}
    """The counters of nodes and owners; see `counters`. The most recently used is last."""
    tags: list[str] = []
    """The tags of `local_jobs.by` that `sums` has been kept for."""
    tallies: Optional[Tallies] = None
    """The running jobs' use so far, if `job_summaries` is set."""

    def begin_sample(self, boot: str, sample: Sample) -> Interval:
        """Note a new sample, and return the time since the last. Only totals outlast a reboot."""
        if self.format == 1:
            self._upgrade_format_1()
        is_other_boot = boot != "" and self.boot not in ("", boot)
        if is_other_boot or sample.uptime < (self.uptime or 0):
            self.uptime = None
            self.jobs = {}
            self.trees = Counters()
        interval = Interval(0, is_clock_steady=False)
        if self.uptime is not None:
            interval = Interval(sample.uptime - self.uptime, self._is_clock_steady(sample))
        self.boot = boot or self.boot
        self.uptime = sample.uptime
        self.boot_time = sample.boot_time
        return interval

    def _is_clock_steady(self, sample: Sample) -> bool:
        if self.boot_time is None or sample.boot_time is None:
            return False
        return abs(sample.boot_time - self.boot_time) <= _MAX_CLOCK_DRIFT

    def _upgrade_format_1(self) -> None:
        """Convert format 1, which has no `tags` and keeps the trees' readings with their node.

        It also has users' names with their capitals.
        """
        old_sums = self.sums
        self.sums = {}
        for key, old in old_sums.items():
            self.trees.readings.update(old.readings)
            names = key.split("\n")
            if len(names) == 3:
                node, tag, owner = names
                if tag not in self.tags:
                    self.tags.append(tag)
                if tag == "user":
                    names = [node, tag, canonical_user(owner)]
            self.counters(*names).add(old.totals)
        self.format = FORMAT_VERSION

    def pop_job_of_format_1(self, node: str, folder: str, inode: int) -> Optional[JobHistory]:
        """Remove and return a job that is filed as `NODE/FOLDER`, perhaps under the host name."""
        if f"{node}/{folder}" in self.jobs:
            return self.jobs.pop(f"{node}/{folder}")
        for key, job in self.jobs.items():
            if job.inode == inode:
                filed_node, _, filed_folder = key.partition("/")
                if filed_node and filed_folder == folder:
                    return self.jobs.pop(key)
        return None

    def counters(self, *names: str) -> Counters:
        """Return the counters of a node, ("n1"), or of an owner there, ("n1", "user", "alice")."""
        key = "\n".join(names)
        # It is taken out and put back, which makes it the most recently used.
        counters = self.sums.pop(key, Counters())
        self.sums[key] = counters
        return counters

    def raise_totals_to(self, other: "History") -> None:
        """Raise each node's and owner's counter to the other history's, where that is higher."""
        if other.format != self.format:
            return
        for key, counters in other.sums.items():
            totals = self.sums.setdefault(key, Counters()).totals
            for name, total in counters.totals.items():
                totals[name] = max(total, totals.get(name, 0))
        self.tags += [tag for tag in other.tags if tag not in self.tags]

    def forget_the_oldest(self, now: float) -> None:
        """Drop the jobs, cgroups and owners that have been gone longest, to stay small."""
        ended_jobs = [(job.seen, key) for key, job in self.jobs.items() if job.seen < now]
        ended_jobs.sort(reverse=True)
        for rank, (seen, key) in enumerate(ended_jobs):
            if rank >= MAX_ENDED_JOBS or now - seen > KEEP_ENDED_SECONDS:
                del self.jobs[key]
        for path, reading in list(self.trees.readings.items()):
            if now - reading.uptime > KEEP_ENDED_SECONDS:
                del self.trees.readings[path]
        for key in list(self.sums)[:-MAX_OWNERS]:
            del self.sums[key]
