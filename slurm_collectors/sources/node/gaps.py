"""Says what is missing from a node's figures, and why."""

from __future__ import annotations

from ...config import Config
from ...model.local_jobs import UNKNOWN_OWNER, LocalJobs
from .host import Sample

_PROLOG = "the Prolog of `slurm-collectors setup prolog`"
_LACKS = {
    "cpus_used": "CPU time is not counted; cgroup v1 needs JobAcctGatherType=jobacct_gather/cgroup",
    "memory_used_bytes": "memory is not counted; it needs ConstrainRAMSpace",
    "cpus_allocated": "the CPUs that a job holds are not known without ConstrainCores",
    "memory_allocated_bytes": "the memory that a job holds is not known unless Slurm schedules"
    " memory and has ConstrainRAMSpace",
}


def gaps_in(
    found: LocalJobs, config: Config, sample: Sample, has_late_names: bool, has_lost_cpu: bool
) -> list[str]:
    """The words are the same from one collection to the next, so that they are logged once."""
    jobs, by = [job for node in found.nodes for job in node.jobs], set(config.local_jobs.by)
    rows = [node.figures for node in found.nodes] + [job.figures for job in jobs]
    refused = {
        f"cannot read a job's {path.rpartition('/')[2]}: {why}"
        for path, why in sample.refusals.items()
        if not path.startswith("/proc/") and "/drm/" not in path
    }
    gaps = sorted(refused) or [
        why for name, why in _LACKS.items() if any(name not in row for row in rows)
    ]
    errors = sample.cards.errors if sample.cards else []
    has_cards = bool(sample.cards and sample.cards.cards)
    is_unrecorded = any(not job.has_record for job in jobs)
    is_unmeasured = any(job.has_record and "gpus_used" not in job.figures for job in jobs)
    for is_so, why in (
        (
            jobs and found.settings.is_unreadable,
            "part of slurm.conf or cgroup.conf cannot be read, so a job's limits are taken for"
            " what it holds, and a shard for a GPU",
        ),
        (
            by & {"user", "job"} and any(job.user == UNKNOWN_OWNER for job in jobs),
            f"the owner of an idle allocation, or any under hidepid, needs {_PROLOG}",
        ),
        (
            "job" in by and any(not job.id.isdigit() for job in jobs),
            f"a job goes by its SLUID, as under hidepid, without {_PROLOG}",
        ),
        (
            by & {"user", "job"} and has_late_names,
            "the user directory is slow, so a user goes by uid",
        ),
        (
            by & {"account", "partition"} and is_unrecorded,
            f"accounts and partitions need {_PROLOG}",
        ),
        (
            by and has_lost_cpu,
            "some CPU time is in no job's figures, since its step's cgroup has gone",
        ),
        (
            found.has_gpus and is_unrecorded,
            f"the GPUs that a job holds are not known without {_PROLOG}",
        ),
        (
            found.has_gpus and is_unmeasured and not (errors or has_cards),
            "jobs hold GPUs, but this host shows no NVIDIA or AMD card",
        ),
        (
            found.has_gpus and is_unmeasured and has_cards and not errors,
            "a job's use of its GPUs cannot be told apart: they are MIG slices, shards or MPS,"
            " or the Prolog has only their indices and a card works for no known job",
        ),
    ):
        gaps += [why] if is_so else []
    return [*errors, *gaps]
