"""What one collection leaves for the next, so that counters never fall and means can be taken."""

from __future__ import annotations

from typing import NamedTuple, Optional

from msgspec import Struct

from ...model.local_jobs import Figures
from .cgroups import Reading
from .owners import Identity

# An allocation's cgroup may go between two steps and come back, and so may a user.
ENDED_JOBS, ENDED_JOB_SECONDS, OWNERS = 256, 86400, 2000


class Rise(NamedTuple):
    amount: float
    seconds: float
    """Over which it rose."""


class Counters(Struct):
    """Ours, and the last readings of the kernel's that feed them."""

    totals: Figures = {}
    readings: dict[str, tuple[float, int, float]] = {}
    """The value, the cgroup's inode, and the uptime."""

    def rise(self, name: str, reading: Reading, now: float, elapsed: float) -> Rise:
        value, inode, then = self.readings.get(name, (0, -1, 0))
        self.readings[name] = reading.value, reading.inode, now
        if inode != reading.inode:
            return Rise(reading.value, max(elapsed, reading.age))
        # Older kernels give a new cgroup the inode of one that has gone.
        return Rise(reading.value - value if reading.value >= value else reading.value, now - then)

    def add(self, rises: Figures) -> Figures:
        """Returns the totals of these."""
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


class History(Struct):
    boot: str = ""
    uptime: Optional[float] = None
    """Of the last sample in this boot."""
    jobs: dict[str, JobHistory] = {}
    sums: dict[str, Counters] = {}
    """Of nodes and of owners. The most recently used is last."""

    def begin(self, boot: str, now: float) -> float:
        """Returns the seconds since the last sample, or 0. After a reboot only the totals hold."""
        if boot != self.boot or now < (self.uptime or 0):
            self.boot, self.uptime, self.jobs = boot, None, {}
            for each in self.sums.values():
                each.readings = {}
        elapsed, self.uptime = 0 if self.uptime is None else now - self.uptime, now
        return elapsed

    def counters(self, *names: str) -> Counters:
        key = "\n".join(names)
        self.sums[key] = self.sums.pop(key, Counters())
        return self.sums[key]

    def forget_the_oldest(self, now: float) -> None:
        ended = sorted((job.seen, key) for key, job in self.jobs.items() if job.seen < now)
        for place, (seen, key) in enumerate(reversed(ended)):
            if place >= ENDED_JOBS or now - seen > ENDED_JOB_SECONDS:
                del self.jobs[key]
        self.sums = dict(list(self.sums.items())[-OWNERS:])
