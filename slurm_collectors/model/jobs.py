"""Jobs in the queue."""

from __future__ import annotations

from msgspec import Struct

ANY_GPU = "any"
# Stands for the names beyond a limit on their number.
OTHER_NAME = "_other"
STATES = ("pending", "running", "suspended", "completing", "other")


class Resources(Struct, frozen=True, gc=False, cache_hash=True):
    """What one job holds or asks for."""

    cpus: int = 0
    memory: int = 0
    gpus: int = 0
    gpu_types: tuple[tuple[str, int], ...] = ()
    """Sums to `gpus`. Those that name no type are under ANY_GPU."""
    shards: int = 0
    mps: int = 0


class RunningJob(Struct, frozen=True, gc=False):
    """What decides whether one running job can be preempted. None is not known."""

    nodes: str
    """A hostlist."""
    priority: int | None = None
    het_job_id: int | None = None
    """The id that the components of a heterogeneous job share. None for any other job."""
    het_job_size: int | None = None
    """How many components that job was submitted with."""


class JobGroup(Struct, gc=False):
    """Jobs that differ only in their times. A queue has far fewer of these than of jobs."""

    state: str
    """One of STATES."""
    partitions: tuple[str, ...]
    user: str
    account: str
    qos: str
    """Several, with commas, for a job that may start in any of them. So is `reservation`."""
    reservation: str
    each: Resources
    reason: str = ""
    """For pending jobs, a key of reasons.CAUSES."""
    count: int = 0
    eligible_since: int | None = None
    """For pending jobs, when the first of them became eligible."""
    waits: list[int] = []
    """For running jobs, each one's seconds from eligible to start."""
    queued_seconds: int = 0
    """For running jobs, the sum of the seconds from submit to start."""
    places: list[tuple[str, int | None]] | None = None
    """If asked for: each running or completing job's hostlist, and a completing one's end."""
    word: str = ""
    """The state as squeue prints it, such as CONFIGURING."""
    running_jobs: list[RunningJob] | None = None
    """Set together with `places`, for running jobs."""

    def add(self, count: int, submit: int | None, eligible: int | None, start: int | None) -> None:
        """Adds a job, or the `count` tasks of a pending array. A time that is not set is None."""
        self.count += count
        if self.state == "pending":
            if eligible and (self.eligible_since is None or eligible < self.eligible_since):
                self.eligible_since = eligible
        elif self.state == "running" and start:
            if eligible:
                self.waits.append(start - eligible if start > eligible else 0)
            if submit and start > submit:
                self.queued_seconds += start - submit
