"""What the ledger stores of single jobs, for `usage.keep_jobs_days`. No bill depends on it.

Each record is stored as a JSON array, so it may only gain fields at its end. Times are in seconds
since the epoch. None means not measured, which is neither idle nor used.
"""

from __future__ import annotations

from typing import NamedTuple, Optional

from msgspec import Struct

from ...model.usage import GpuCounts, Owner

# Who measured a run.
NODE = "node"
JOBSTATS = "jobstats"
SACCT = "sacct"


class JobRun(Struct, array_like=True, gc=False):
    """One of sacct's records. A job that was requeued or resized has several."""

    id: str
    """sacct's JobIDRaw, which is the id that a node knows. Slurm reuses ids."""
    submit: str
    """With `id`, tells the run from all others, as in a Charge."""
    job: str
    """sacct's JobID: `15`, the array task `12_3`, or the heterogeneous component `12+1`."""
    owner: Owner
    start: Optional[int]
    """None if it never ran."""
    end: Optional[int]
    """None if it was running at the last sync."""
    outcome: str
    """One of OUTCOMES. Empty while it runs, and if it was resized and goes on in another run."""
    elapsed: int
    """Seconds run, without those spent suspended."""
    cpus: int
    memory_bytes: int
    """Allocated on all its nodes together, or 0 if accounting has no memory for it."""
    gpus: GpuCounts
    """As in a Charge: the most numerous type first, and `(("", 0),)` for no GPU."""
    nodes: str
    """A host list, such as `c[01-04]`. Empty if it never ran."""
    wait: Optional[int] = None
    """Seconds from eligible to start. None if it never ran, or carries on a resized job."""
    limit: int = 0
    """The time limit in seconds, or 0 if it has none of its own."""
    billing: int = 0
    shards: int = 0

    @property
    def gpu_count(self) -> int:
        return sum(count for _, count in self.gpus)


class GpuUse(Struct, array_like=True, gc=False):
    """What was measured of one GPU while a job held it."""

    name: str
    """What the node or jobstats calls the card, such as its index."""
    seconds: int = 0
    """For how long its utilization was measured."""
    utilization: Optional[float] = None
    """The mean over those seconds, from 0 to 1."""
    memory_peak_bytes: Optional[int] = None
    memory_total_bytes: Optional[int] = None


class NodeUse(Struct, array_like=True, gc=False):
    """What was measured of a job on one node, in one stretch of time.

    `id`, `node`, `since` and `cgroup` tell it from all others.
    """

    id: str
    submit: str
    """That of the JobRun to which it belongs, or empty while it waits for its run."""
    node: str
    measured_by: str
    """NODE or JOBSTATS."""
    since: int
    until: int
    seconds: int
    """How much of the run was observed."""
    cpus: Optional[int] = None
    """Held on this node, like `memory_bytes`."""
    memory_bytes: Optional[int] = None
    cpu_used_seconds: Optional[float] = None
    memory_peak_bytes: Optional[int] = None
    """The largest sample, without the page cache."""
    oom_kills: Optional[int] = None
    gpus: tuple[GpuUse, ...] = ()
    cgroup: str = ""
    """The node's name for the cgroup that it measured. Empty from jobstats."""
    cpu_measured_seconds: Optional[int] = None
    """The time in which `cpu_used_seconds` were used, if that is not `seconds`."""
    samples: Optional[int] = None
    """How many samples of memory there were."""
    is_running: bool = False
    """The node's last word was from the middle of the run, as when it dies."""

    @property
    def cpu_observed_seconds(self) -> int:
        """The time in which `cpu_used_seconds` were used."""
        if self.cpu_measured_seconds is None:
            return self.seconds
        return self.cpu_measured_seconds

    def share_in(self, run: JobRun) -> float:
        """Return how much of this is the run's. A resized job has one cgroup for all its sizes."""
        # Both lengths are from whole seconds.
        run_length = (run.end or 0) - (run.start or 0) + 1
        length = self.until - self.since
        return run_length / length if length > run_length else 1


class RunUse(Struct, array_like=True, gc=False):
    """What was measured of a run on all its nodes together.

    Each `measured` figure is the part of what the run held whose use is known, and is 0 if none is.
    Its `used` figure is never more.
    """

    measured_by: str
    """NODE, JOBSTATS or SACCT."""
    cpu_measured_seconds: int = 0
    cpu_used_seconds: int = 0
    gpu_measured_seconds: int = 0
    gpu_used_seconds: int = 0
    memory_measured_mib_seconds: int = 0
    memory_used_mib_seconds: int = 0
    """Each node's peak for all the measured time. A run that ran out of memory used all of it."""
    memory_peak_bytes: Optional[int] = None
    """The sum of the nodes' peaks, to compare with `JobRun.memory_bytes`."""
    gpu_memory_peak_bytes: Optional[int] = None
    """That of the fullest card."""
    oom_kills: Optional[int] = None


class SummaryFile(Struct, array_like=True, gc=False):
    """How far the syncs have read one file in the folder `job_summaries`."""

    name: str
    """With its day's folder."""
    inode: int
    read_at: int
    """When the last of its lines was read."""
    offset: int = 0
    is_inside_line: bool = False
    """`offset` is in the middle of a line that was too long, or was never finished."""
    bad_lines: int = 0
    foreign_lines: int = 0
    """Those of another cluster."""
    newer_lines: int = 0
    """Those of a format that this release cannot read."""

    @property
    def skipped_lines(self) -> int:
        return self.bad_lines + self.foreign_lines + self.newer_lines


class MeasuredRun(NamedTuple):
    """A run with the best that is known of its use."""

    run: JobRun
    use: Optional[RunUse]
    """From its nodes or jobstats, with sacct's CPU time where that is more; else sacct's alone."""
