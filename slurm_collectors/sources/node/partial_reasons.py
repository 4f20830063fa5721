"""Says why `local_jobs` is partial: what is missing from a node's figures, and what would mend it.

The words are the same from one collection to the next, so that they are logged once.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from ...model.local_jobs import UNKNOWN_OWNER, LocalJob, LocalJobs, NodeSettings, NodeUse
from .host import Sample
from .identity import HostIdentity

_PROLOG = "the Prolog of `slurm-collectors setup prolog`"


class MeasuringFaults(Struct):
    """What went wrong while measuring, and cannot be seen from the figures."""

    has_late_names: bool = False
    """The user directory did not answer in time."""
    has_lost_cpu_time: bool = False
    """A step's CPU time went with its cgroup, and so is counted only for the node."""
    has_impossible_cpu_time: bool = False
    has_impossible_memory: bool = False


def partial_reasons(
    local_jobs: LocalJobs,
    identity: HostIdentity,
    sample: Sample,
    faults: MeasuringFaults,
    tags: set[str],
) -> list[str]:
    """Return each reason once. `tags` are those of `local_jobs.by`."""
    reasons: list[str] = []
    if sample.cards:
        reasons += sample.cards.errors
    reasons += identity.doubts
    if identity.refusal:
        reasons.append(f"another slurmd's jobs may be missed: {identity.refusal}")
    unreadable_files = _unreadable_files(sample)
    reasons += unreadable_files
    jobs = []
    for use, node in zip(local_jobs.nodes, identity.nodes):
        jobs += use.jobs
        reasons += _unreadable_settings(use, node.settings)
        # A file that cannot be read is reason enough for a figure to be absent.
        if not unreadable_files:
            reasons += _missing_use(use, faults)
            reasons += _missing_allocation(use, node.settings)
    reasons += _impossible_readings(faults)
    reasons += _missing_owners(jobs, tags, faults)
    if local_jobs.has_gpus:
        reasons += _missing_gpus(jobs, sample)
    # A host's nodes often have the same reasons, and a dict keeps the first of each.
    return list(dict.fromkeys(reasons))


def _unreadable_files(sample: Sample) -> list[str]:
    """Return the errors for jobs' files. Those of processes and devices are optional."""
    errors = set()
    for path, error in sample.refusals.items():
        is_optional = path.startswith("/proc/") or "/drm/" in path or "/devices/system/" in path
        if not is_optional:
            _, _, file = path.rpartition("/")
            errors.add(f"cannot read a job's {file}: {error}")
    return sorted(errors)


def _unreadable_settings(node: NodeUse, settings: NodeSettings) -> Iterator[str]:
    if node.jobs and settings.problem:
        yield (
            f"what jobs hold is not known: {settings.problem}; let this user read"
            " slurmd's slurm.conf and cgroup.conf, and if need be set cli.slurm_conf"
        )


def _lacks(node: NodeUse, field: str) -> bool:
    """Return whether the node, or any of its jobs, does not have the field."""
    return field not in node.figures or any(field not in job.figures for job in node.jobs)


def _missing_use(node: NodeUse, faults: MeasuringFaults) -> Iterator[str]:
    if _lacks(node, "cpus_used") and not faults.has_impossible_cpu_time:
        yield "CPU time is not counted; cgroup v1 needs JobAcctGatherType=jobacct_gather/cgroup"
    if _lacks(node, "memory_used_bytes") and not faults.has_impossible_memory:
        yield "memory is not counted; it needs ConstrainRAMSpace=yes in cgroup.conf"


def _missing_allocation(node: NodeUse, settings: NodeSettings) -> Iterator[str]:
    if settings.problem:
        return
    if _lacks(node, "cpus_allocated"):
        yield "the CPUs that a job holds are not known without ConstrainCores=yes in cgroup.conf"
    if not _lacks(node, "memory_allocated_bytes"):
        return
    if settings.constrains("constrainramspace") and settings.schedules_memory() is not False:
        yield (
            "the memory that a job holds is not known, since it has no limit, or one that"
            " MinRAMSpace, MaxRAMPercent or the node's RealMemory may have set"
        )
    else:
        yield (
            "the memory that a job holds is not known without ConstrainRAMSpace=yes in cgroup.conf"
            " and SelectTypeParameters that schedule memory, such as CR_Core_Memory"
        )


def _impossible_readings(faults: MeasuringFaults) -> Iterator[str]:
    if faults.has_impossible_cpu_time:
        yield "a cgroup shows more CPU time than its CPUs can have given, which is left out"
    if faults.has_impossible_memory:
        yield "a cgroup shows more memory in use than the host has, which is left out"


def _missing_owners(jobs: list[LocalJob], tags: set[str], faults: MeasuringFaults) -> Iterator[str]:
    needs_users = "user" in tags or "job" in tags
    needs_records = "account" in tags or "partition" in tags
    if needs_users and any(job.user == UNKNOWN_OWNER for job in jobs):
        yield f"the owner of an idle allocation, or of any job under hidepid, needs {_PROLOG}"
    if "job" in tags and any(not job.id.isdigit() for job in jobs):
        yield f"a job is tagged with its SLUID, since under hidepid its id needs {_PROLOG}"
    if needs_users and faults.has_late_names:
        yield "a user is tagged with their uid, since the user directory did not answer in time"
    if needs_records and any(not job.has_record for job in jobs):
        yield f"accounts and partitions need {_PROLOG}"
    if tags and faults.has_lost_cpu_time:
        yield "some CPU time is in no job's figures, since its step's cgroup has gone"


def _missing_gpus(jobs: list[LocalJob], sample: Sample) -> Iterator[str]:
    if any(not job.has_record for job in jobs):
        yield f"the GPUs that a job holds are not known without {_PROLOG}"
    is_any_unmeasured = any(job.has_record and "gpus_used" not in job.figures for job in jobs)
    has_driver_failed = sample.cards is not None and len(sample.cards.errors) > 0
    if not is_any_unmeasured or has_driver_failed:
        return
    if sample.cards and sample.cards.cards:
        yield (
            "a job's use of its GPUs cannot be told apart: they are MIG slices, shards or MPS,"
            " or the Prolog has only their indices and a card works for no known job"
        )
    else:
        yield "jobs hold GPUs, but this host shows no NVIDIA or AMD card"
