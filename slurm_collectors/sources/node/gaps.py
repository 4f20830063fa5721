"""Says what is missing from a node's figures, and why.

The words are the same from one collection to the next, so that they are logged once.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from ...config import Config
from ...model.local_jobs import UNKNOWN_OWNER, LocalJob, LocalJobs, NodeSettings, NodeUse
from .host import Sample
from .identity import HostIdentity

_PROLOG = "the Prolog of `slurm-collectors setup prolog`"


class Troubles(Struct):
    """What went wrong while measuring, and cannot be seen from the figures."""

    has_late_names: bool = False
    has_lost_cpu_time: bool = False
    has_impossible_cpu_time: bool = False
    has_impossible_memory: bool = False


def gaps_in(
    found: LocalJobs, identity: HostIdentity, config: Config, sample: Sample, troubles: Troubles
) -> list[str]:
    jobs = [job for node in found.nodes for job in node.jobs]
    by: set[str] = set(config.local_jobs.by)
    gaps = list(sample.cards.errors) if sample.cards else []
    gaps += identity.doubts
    if identity.refusal:
        gaps.append(f"another slurmd's jobs may be missed: {identity.refusal}")
    refusals = _refusals(sample)
    gaps += refusals
    for use, node in zip(found.nodes, identity.nodes):
        if use.jobs and node.settings.problem:
            gaps.append(
                f"what jobs hold is not known: {node.settings.problem}; let this user read"
                " slurmd's slurm.conf and cgroup.conf, and if need be set cli.slurm_conf"
            )
        if not refusals:
            gaps += _missing_use(use, troubles)
        if not refusals and not node.settings.problem:
            gaps += _missing_holdings(use, node.settings)
    if troubles.has_impossible_cpu_time:
        gaps.append("a cgroup shows more CPU time than its CPUs can have given, which is left out")
    if troubles.has_impossible_memory:
        gaps.append("a cgroup shows more memory in use than the host has, which is left out")
    gaps += _missing_owners(jobs, by, troubles)
    if by and troubles.has_lost_cpu_time:
        gaps.append("some CPU time is in no job's figures, since its step's cgroup has gone")
    if found.has_gpus:
        gaps += _missing_gpus(jobs, sample)
    return list(dict.fromkeys(gaps))


def _refusals(sample: Sample) -> list[str]:
    refusals = set()
    for path, why in sample.refusals.items():
        if not path.startswith("/proc/") and "/drm/" not in path and "/devices/system/" not in path:
            refusals.add(f"cannot read a job's {path.rpartition('/')[2]}: {why}")
    return sorted(refusals)


def _lacks(node: NodeUse, field: str) -> bool:
    return field not in node.figures or any(field not in job.figures for job in node.jobs)


def _missing_use(node: NodeUse, troubles: Troubles) -> Iterator[str]:
    if _lacks(node, "cpus_used") and not troubles.has_impossible_cpu_time:
        yield "CPU time is not counted; cgroup v1 needs JobAcctGatherType=jobacct_gather/cgroup"
    if _lacks(node, "memory_used_bytes") and not troubles.has_impossible_memory:
        yield "memory is not counted; it needs ConstrainRAMSpace"


def _missing_holdings(node: NodeUse, settings: NodeSettings) -> Iterator[str]:
    if _lacks(node, "cpus_allocated"):
        yield "the CPUs that a job holds are not known without ConstrainCores"
    if not _lacks(node, "memory_allocated_bytes"):
        return
    if settings.constrains("constrainramspace") and settings.schedules_memory() is not False:
        yield (
            "the memory that a job holds is not known, since it has no limit, or one that"
            " MinRAMSpace, MaxRAMPercent or the node's RealMemory may have set"
        )
    else:
        yield (
            "the memory that a job holds is not known unless Slurm schedules memory and has"
            " ConstrainRAMSpace"
        )


def _missing_owners(jobs: list[LocalJob], by: set[str], troubles: Troubles) -> Iterator[str]:
    needs_users = "user" in by or "job" in by
    if needs_users and any(job.user == UNKNOWN_OWNER for job in jobs):
        yield f"the owner of an idle allocation, or any under hidepid, needs {_PROLOG}"
    if "job" in by and any(not job.id.isdigit() for job in jobs):
        yield f"a job goes by its SLUID, as under hidepid, without {_PROLOG}"
    if needs_users and troubles.has_late_names:
        yield "the user directory is slow, so a user goes by uid"
    if by & {"account", "partition"} and any(not job.has_record for job in jobs):
        yield f"accounts and partitions need {_PROLOG}"


def _missing_gpus(jobs: list[LocalJob], sample: Sample) -> Iterator[str]:
    if any(not job.has_record for job in jobs):
        yield f"the GPUs that a job holds are not known without {_PROLOG}"
    is_unmeasured = any(job.has_record and "gpus_used" not in job.figures for job in jobs)
    if not is_unmeasured or (sample.cards and sample.cards.errors):
        return
    if sample.cards and sample.cards.cards:
        yield (
            "a job's use of its GPUs cannot be told apart: they are MIG slices, shards or MPS,"
            " or the Prolog has only their indices and a card works for no known job"
        )
    else:
        yield "jobs hold GPUs, but this host shows no NVIDIA or AMD card"
