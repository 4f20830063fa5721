"""Jobs in the queue."""

from __future__ import annotations

from msgspec import Struct

# The GPU type of a job that names none.
ANY_GPU = "any"
# Stands for all the names past a limit on their number, such as `max_series_per_tag`.
OTHER_NAME = "_other"
# The base states that jobs are counted in.
STATES = ("pending", "running", "suspended", "completing", "other")


class Resources(Struct, frozen=True, gc=False, cache_hash=True):
    """What is allocated to one job, or what a pending job requests."""

    cpus: int = 0
    memory: int = 0
    gpus: int = 0
    gpu_types: tuple[tuple[str, int], ...] = ()
    """Each GPU type with its count, which add up to `gpus`. GPUs of no type are under ANY_GPU."""
    shards: int = 0
    mps: int = 0


class RunningJob(Struct, frozen=True, gc=False):
    """What decides whether one running job can be preempted. None means unknown."""

    nodes: str
    """The job's NodeList, such as `gpu[01-04]`."""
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
    """The QOS, or several with commas between them if the job may start in any."""
    reservation: str
    """The reservation, or several with commas between them if the job may start in any."""
    each: Resources
    """The resources of each single job in the group."""
    reason: str = ""
    """For pending jobs, a key of reasons.CAUSES."""
    count: int = 0
    """The number of jobs in the group."""
    eligible_since: int | None = None
    """For pending jobs, when the first of them became eligible."""
    waits: list[int] = []
    """For running jobs, each one's seconds from eligible to start."""
    queued_seconds: int = 0
    """For running jobs, the sum of the seconds from submit to start."""
    node_lists: list[tuple[str, int | None]] | None = None
    """Each running or completing job's NodeList, with the EndTime of a completing one.

    None unless the dataset `job_nodes` was read.
    """
    slurm_state: str = ""
    """The state as squeue prints it, such as CONFIGURING."""
    running_jobs: list[RunningJob] | None = None
    """Each running job. None unless the dataset `job_nodes` was read."""
    nodes: int | None = None
    """Each job's number of nodes. None in a recording of format 1 or 2.

    For pending jobs it is Slurm's estimate. With a range such as `-N 2-4`, that is the least until
    the scheduler has tried the job, and then as many as it would give.
    """
    job_id: str = ""
    """The id of one of the jobs, for `show`. Empty where squeue was not asked for ids.

    It is as squeue prints it, such as `9_3`, but from `rest` and `pyslurm` it is the plain JobId.
    """
    largest: Resources | None = None
    """Only in a group that stands for a sum of jobs: the most CPUs and GPUs that one requests."""

    def add(self, count: int, submit: int | None, eligible: int | None, start: int | None) -> None:
        """Add a job, or the `count` tasks of a pending array. A time that is not set is None."""
        self.count += count
        if self.state == "pending":
            if eligible and (self.eligible_since is None or eligible < self.eligible_since):
                self.eligible_since = eligible
        elif self.state == "running" and start:
            if eligible:
                self.waits.append(start - eligible if start > eligible else 0)
            if submit and start > submit:
                self.queued_seconds += start - submit
