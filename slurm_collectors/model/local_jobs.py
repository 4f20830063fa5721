"""What the jobs on one host hold and use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Optional

from msgspec import Struct

UNKNOWN_OWNER = "_unknown"
Figures = dict[str, float]
"""Values by the field names of `slurm_node_use`. What is not known is left out."""
FiguresByTags = dict[tuple[str, ...], Figures]
"""Figures by the values of their tags: ("alice",) for a user, ("7", "alice") for a job."""

GAUGES = ("jobs", "cpus_allocated", "cpus_used", "memory_allocated_bytes", "memory_used_bytes")
GPU_GAUGES = ("gpus_allocated", "gpus_used", "gpus_idle", "gpu_memory_used_bytes", "gpu_watts")
CPU_TIME = "cpu_used_seconds_total"
CPU_ALLOCATED_TIME = "cpu_allocated_seconds_total"
GPU_TIME = "gpu_used_seconds_total"
GPU_ALLOCATED_TIME = "gpu_allocated_seconds_total"
GPU_COUNTERS = (GPU_TIME, GPU_ALLOCATED_TIME)
OOM_KILLS = "oom_kills_total"
# How Slurm's configuration files may spell "yes".
_YES = ("yes", "true", "1", "up")


class NodeSettings(Struct):
    """What slurm.conf and cgroup.conf say of one node's jobs.

    `slurm` and `cgroup` have some of each file's keys and values, in lower case. Each is None if
    its file cannot be read.
    """

    slurm: Optional[dict[str, str]] = None
    cgroup: Optional[dict[str, str]] = None
    problem: str = ""
    """Why one of the files cannot be read, if so."""
    has_shards: Optional[bool] = None
    """Jobs may share its GPUs, as shards or through MPS."""
    real_memory_mib: Optional[int] = None
    """The node's RealMemory."""
    reserved_memory_mib: int = 0
    """The node's MemSpecLimit."""

    def schedules_memory(self) -> bool | None:
        """Return whether Slurm allocates memory, or None if that depends on the release."""
        slurm = self.slurm or {}
        if "selecttypeparameters" in slurm:
            return "memory" in slurm["selecttypeparameters"]
        select_type = slurm.get("selecttype", "")
        if "cons_tres" in select_type:
            # A release either defaults to CR_Core_Memory, or refuses to start without the key.
            return True
        if "linear" in select_type:
            return False
        return None

    def uses_cgroups(self, key: str) -> bool | None:
        """Return whether a cgroup plugin is chosen, or None if slurm.conf cannot be read.

        `key` is `proctracktype`, `taskplugin` or `jobacctgathertype`.
        """
        if self.slurm is None:
            return None
        default = "proctrack/cgroup" if key == "proctracktype" else ""
        return "cgroup" in self.slurm.get(key, default)

    def constrains(self, key: str) -> bool | None:
        """Return whether a constraint is in force, or None if cgroup.conf cannot be read.

        `key` is `constraincores`, `constrainramspace` or `constraindevices`.
        """
        if self.uses_cgroups("taskplugin") is False:
            return False
        if self.cgroup is None:
            return None
        return self.cgroup.get(key) in _YES


class LocalJob(Struct):
    """What one job holds and uses on one node."""

    id: str
    """The job id, or its SLUID if nothing on the node tells its id."""
    user: str
    account: str
    partition: str
    figures: Figures
    has_record: bool
    """The Prolog ran for it."""


class NodeUse(Struct):
    """What all the jobs on one node hold and use."""

    name: str
    figures: Figures
    jobs: list[LocalJob]
    by: dict[str, FiguresByTags] = {}
    """The figures for each tag in `local_jobs.by`."""


class LocalJobs(Struct):
    """The section `local_jobs`."""

    nodes: list[NodeUse]
    """One for each slurmd on the host."""
    cgroup_version: int
    settings: NodeSettings
    """Those of the first node."""
    has_gpus: bool
    has_prolog: bool
    partial_reasons: list[str] = []
    """All that is missing, and why."""


def sum_figures(parts: Sequence[Figures], names: Iterable[str]) -> Figures:
    """Return the sum of each named figure, unless one of the parts does not have it.

    `gpus_idle` is the exception: one idle GPU is idle, whatever the others do.
    """
    if len(parts) == 1:
        # As in every row of `by: [job]`, so it is worth a short cut.
        (only_part,) = parts
        return {name: only_part[name] for name in names if name in only_part}
    sums: Figures = {}
    for name in names:
        known = [part[name] for part in parts if name in part]
        if len(known) == len(parts) or (name == "gpus_idle" and any(known)):
            sums[name] = sum(known)
    return sums
