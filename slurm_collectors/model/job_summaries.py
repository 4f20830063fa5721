"""What a node saw a job use, and how that is written in the folder `job_summaries`.

The folder has a folder for each day, by UTC, on which nodes wrote. In it each agent appends to a
file of its own, one summary a line: `2026-03-02/n1.5f3a09c1.jsonl`.
docs/reference/job-summaries.md has the rest.
"""

# No `from __future__ import annotations`: msgspec would compile each one in every collection.
from collections.abc import Iterable
from typing import Annotated, Optional, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

FORMAT_VERSION = 1
DAY_FOLDER_FORMAT = "%Y-%m-%d"
FILE_SUFFIX = ".jsonl"
MAX_LINE_BYTES = 16384
MAX_GPUS = 64

_Number = TypeVar("_Number", int, float)
_Name = Annotated[str, Meta(max_length=255)]
_Id = Annotated[int, Meta(ge=0, le=2**32)]
_Count = Annotated[int, Meta(ge=0, le=2**31)]
_Bytes = Annotated[int, Meta(ge=0, le=2**53)]
_Seconds = Annotated[float, Meta(ge=0, le=1e13)]
_Time = Annotated[float, Meta(ge=0, le=1e11)]


class GpuSummary(Struct, frozen=True, omit_defaults=True, gc=False):
    """One whole card, for as long as it was known to be the job's alone."""

    id: _Name
    """Its UUID."""
    observed_seconds: _Seconds
    busy_seconds: _Seconds
    """Its mean use is this over `observed_seconds`."""
    memory_peak_bytes: Optional[_Bytes] = None


class JobSummary(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one agent saw in one cgroup of one job. What is None was not measured.

    A run may have several on a node. A cgroup never outlasts a run, so a summary belongs to the run
    of `job` that is nearest to `start` and `end`.
    """

    format: int
    cluster: _Name
    """Slurm's ClusterName in lower case. Empty if the node cannot tell it."""
    node: _Name
    job: _Id
    """sacct's JobIDRaw, which differs for each task of an array and each heterogeneous part."""
    cgroup: _Name
    """Names the boot and the cgroup. Summaries that share it tell of the same use."""
    start: _Time
    """When the cgroup was made, or else first seen, in Unix time by the node's clock."""
    end: _Time
    """The last sample that saw it. What the job did afterwards is not known."""
    observed_seconds: _Seconds
    """The time that the samples of memory stand for, without any in which the agent was down."""
    samples: _Count
    """How many samples of memory there were."""
    uid: Optional[_Id] = None
    is_running: bool = False
    """The job still ran, so a later summary should follow. It does not if the node dies."""
    cpus: Optional[_Count] = None
    """The CPUs that it held on this node."""
    cpu_seconds: Optional[_Seconds] = None
    """The CPU time that it used in `cpu_observed_seconds`."""
    cpu_observed_seconds: _Seconds = 0
    """The kernel counts while the agent is down, so this may be more than `observed_seconds`."""
    memory_allocated_bytes: Optional[_Bytes] = None
    memory_peak_bytes: Optional[_Bytes] = None
    """The highest sample of anonymous and shared memory. The page cache is left out."""
    oom_kills: Optional[_Count] = None
    gpus_allocated: Optional[_Count] = None
    gpus: Annotated[tuple[GpuSummary, ...], Meta(max_length=MAX_GPUS)] = ()
    """Only those that were measured, so they may be fewer than it held."""


_decoder = msgspec.json.Decoder(JobSummary)


def encode(summary: JobSummary) -> bytes:
    """Return a summary's line, with its newline."""
    return msgspec.json.encode(summary) + b"\n"


def decode(line: bytes) -> Optional[JobSummary]:
    """Return a line's summary, or None if it is cut off, foreign, oversized or impossible.

    {"format":1,"cluster":"alpha","node":"n1","job":7,"cgroup":"9d2c41f0-5113","start":1772409600.2,
     "end":1772413180.9,"observed_seconds":3580.7,"samples":60,"memory_peak_bytes":320811008}
    """
    if len(line) > MAX_LINE_BYTES:
        return None
    try:
        summary = _decoder.decode(line)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    if summary.format != FORMAT_VERSION or summary.end < summary.start:
        return None
    # Each figure is rounded by itself.
    longest = summary.end - summary.start + 1
    if summary.observed_seconds > longest or summary.cpu_observed_seconds > longest:
        return None
    for gpu in summary.gpus:
        if gpu.observed_seconds > longest or gpu.busy_seconds > gpu.observed_seconds:
            return None
    return summary


def merge_same_cgroup(first: JobSummary, second: JobSummary) -> JobSummary:
    """Return the best of two summaries of one cgroup: of two agents, or of one at two times.

    Nothing is added up, so the result may be merged again, even with one of the two.
    """
    # The later comes first, so that it wins a tie.
    both = sorted((first, second), key=lambda part: (-part.end, part.is_running))
    best_for_memory = max(both, key=lambda part: (part.observed_seconds, part.samples))
    best_for_cpu = max(both, key=lambda part: part.cpu_observed_seconds)
    best_for_gpus = max(both, key=lambda part: sum(gpu.observed_seconds for gpu in part.gpus))
    return replace(
        both[0],
        start=min(first.start, second.start),
        uid=highest(part.uid for part in both),
        cpus=highest(part.cpus for part in both),
        memory_allocated_bytes=highest(part.memory_allocated_bytes for part in both),
        memory_peak_bytes=highest(part.memory_peak_bytes for part in both),
        gpus_allocated=highest(part.gpus_allocated for part in both),
        observed_seconds=best_for_memory.observed_seconds,
        samples=best_for_memory.samples,
        cpu_seconds=best_for_cpu.cpu_seconds,
        cpu_observed_seconds=best_for_cpu.cpu_observed_seconds,
        oom_kills=highest(part.oom_kills for part in both),
        gpus=best_for_gpus.gpus,
    )


def highest(values: Iterable[Optional[_Number]]) -> Optional[_Number]:
    """Return the highest of the values that are known, or None if none is."""
    return max((value for value in values if value is not None), default=None)
