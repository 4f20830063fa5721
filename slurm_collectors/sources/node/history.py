"""What one collection leaves for the next, so that counters never fall and means can be taken.

Every time in it is the host's uptime, which setting the clock does not move.
"""

from __future__ import annotations

from typing import Optional

from msgspec import Struct, field

from ...model.local_jobs import Figures
from ...model.users import canonical_user
from .cgroups import Reading
from .host import Sample
from .owners import Identity

FORMAT_VERSION = 2
# An allocation's cgroup may go between two steps and come back, and so may a user.
MAX_ENDED_JOBS = 256
ENDED_SECONDS = 86400
MAX_OWNERS = 2000
# The wall clock counts as stepped if it has moved against the uptime by more seconds than this.
_CLOCK_DRIFT = 1.0


class Rise(Struct, gc=False):
    """By how much one of the kernel's counters rose."""

    amount: float
    seconds: float | None
    """Since its last reading. None for a cgroup that is read for the first time."""


class LastReading(Struct, array_like=True, gc=False):
    value: float
    inode: int
    uptime: float


class Counters(Struct):
    """Our counters, and the last readings of the kernel's that feed them."""

    totals: Figures = {}
    readings: dict[str, LastReading] = {}

    def rise(self, name: str, reading: Reading, now: float) -> Rise:
        last = self.readings.get(name)
        self.readings[name] = LastReading(reading.value, reading.inode, now)
        if not last or last.inode != reading.inode:
            return Rise(reading.value, None)
        if reading.value < last.value:
            # Older kernels give a new cgroup the inode of one that has gone.
            return Rise(reading.value, now - last.uptime)
        return Rise(reading.value - last.value, now - last.uptime)

    def add(self, rises: Figures) -> Figures:
        """Add to the counters that `rises` names, and return their totals."""
        for name, amount in rises.items():
            self.totals[name] = self.totals.get(name, 0) + amount
        return {name: self.totals[name] for name in rises}


class JobHistory(Struct):
    identity: Identity
    inode: int
    counters: Counters
    seen: float
    """The uptime up to which what it holds has been counted."""
    uid: Optional[int] = None
    """Of its last known owner. With another, the id has been given to a new job."""


class Interval(Struct):
    """From the last sample to this one."""

    seconds: float
    """0 if there was no sample in this boot."""
    is_clock_steady: bool
    """The wall clock was not stepped in it, so the times of files made in it can be believed."""


class History(Struct):
    format: int = 1
    boot: str = ""
    uptime: Optional[float] = None
    """Of the last sample in this boot."""
    boot_time: Optional[float] = None
    """By the wall clock, as it stood at the last sample."""
    jobs: dict[str, JobHistory] = {}
    """By their cgroups' paths. Format 1 has the node's name in the place of the tree's path."""
    trees: Counters = field(default_factory=Counters)
    """The readings of Slurm's trees, by path."""
    sums: dict[str, Counters] = {}
    """Of nodes and of owners. The most recently used is last."""
    tags: list[str] = []
    """Those of `local_jobs.by` that `sums` has been kept for."""

    def _upgrade_format_1(self) -> None:
        """It has no `tags`, the trees' readings with their node, and users' names with capitals."""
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

    def begin(self, boot: str, sample: Sample) -> Interval:
        """Note a new sample. After a reboot only the totals hold."""
        if self.format == 1:
            self._upgrade_format_1()
        is_other_boot = bool(boot and self.boot) and boot != self.boot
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
        return abs(sample.boot_time - self.boot_time) <= _CLOCK_DRIFT

    def counters(self, *names: str) -> Counters:
        key = "\n".join(names)
        self.sums[key] = self.sums.pop(key, Counters())
        return self.sums[key]

    def raise_totals_to(self, other: History) -> None:
        """Raise each node's and owner's counter to the other history's, where that is higher."""
        if other.format != self.format:
            return
        for key, counters in other.sums.items():
            totals = self.sums.setdefault(key, Counters()).totals
            for name, total in counters.totals.items():
                totals[name] = max(total, totals.get(name, 0))
        self.tags += [tag for tag in other.tags if tag not in self.tags]

    def forget_the_oldest(self, now: float) -> None:
        ended = sorted((job.seen, key) for key, job in self.jobs.items() if job.seen < now)
        for place, (seen, key) in enumerate(reversed(ended)):
            if place >= MAX_ENDED_JOBS or now - seen > ENDED_SECONDS:
                del self.jobs[key]
        for path, reading in list(self.trees.readings.items()):
            if now - reading.uptime > ENDED_SECONDS:
                del self.trees.readings[path]
        self.sums = dict(list(self.sums.items())[-MAX_OWNERS:])
