"""What the history keeps of each running job for its summary; see the package `summaries`.

All of it is written in every collection, so it is stored as lists of rounded numbers. The order of
the fields is part of the history's format. Times are the host's uptime.
"""

# No `from __future__ import annotations`: msgspec would compile each one in every collection.
from typing import Optional

from msgspec import Struct

from .cgroups import Reading


class GpuTally(Struct, array_like=True, gc=False):
    """One card of one job, as `GpuSummary` describes it."""

    observed_seconds: float = 0
    busy_seconds: float = 0
    memory_peak_bytes: Optional[int] = None


class JobTally(Struct, array_like=True, gc=False):
    """One cgroup of one job, as `JobSummary` describes it."""

    job: str
    start: float
    node: str
    uid: Optional[int] = None
    cpus: Optional[float] = None
    memory_allocated_bytes: Optional[float] = None
    gpus_allocated: Optional[float] = None
    oom_kills: Optional[float] = None
    reported_age: int = 0
    """How many seconds it had run at its last interim summary."""
    gpus: dict[str, GpuTally] = {}
    samples: int = 0
    observed_seconds: float = 0
    cpu_observed_seconds: float = 0
    cpu_seconds: float = 0
    cpu_reading: Optional[Reading] = None
    """The kernel's counter at the last sample, if it could be read."""
    memory_peak_bytes: Optional[float] = None


class Tallies(Struct):
    """The jobs that the last sample saw."""

    cluster: str
    boot: str
    boot_time: float
    """When the host booted, by the wall clock as it stood at that sample."""
    uptime: float
    interval: float
    """The seconds between that sample and the one before."""
    jobs: dict[int, JobTally] = {}
    """By their cgroups' inodes."""
