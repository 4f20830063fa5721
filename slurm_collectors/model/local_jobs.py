"""What the jobs on one host hold and use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Optional

from msgspec import Struct

UNKNOWN_OWNER = "_unknown"
Figures = dict[str, float]
"""By the fields of `slurm_node_use`. What is not known is left out."""

GAUGES = ("jobs", "cpus_allocated", "cpus_used", "memory_allocated_bytes", "memory_used_bytes")
GPU_GAUGES = ("gpus_allocated", "gpus_used", "gpus_idle", "gpu_memory_used_bytes", "gpu_watts")


class NodeSettings(Struct):
    """From this host's slurm.conf and cgroup.conf. Each is None if its file cannot be read."""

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
        """Return None where slurm.conf leaves it to a default, which differs between releases."""
        slurm = self.slurm or {}
        if "selecttypeparameters" in slurm:
            return "memory" in slurm["selecttypeparameters"]
        if "cons_tres" in slurm.get("selecttype", ""):
            # A release either defaults to CR_Core_Memory, or refuses to start without the key.
            return True
        return False if "linear" in slurm.get("selecttype", "") else None

    def uses_cgroups(self, key: str) -> bool | None:
        """For ProctrackType, TaskPlugin or JobAcctGatherType, in lower case."""
        default = "cgroup" if key == "proctracktype" else ""
        return None if self.slurm is None else "cgroup" in self.slurm.get(key, default)

    def constrains(self, key: str) -> bool | None:
        """For ConstrainCores and its like, in lower case."""
        if self.uses_cgroups("taskplugin") is False:
            return False
        return None if self.cgroup is None else self.cgroup.get(key) in ("yes", "true", "1", "up")


class LocalJob(Struct):
    id: str
    """Or its SLUID, if nothing on the node tells its id."""
    user: str
    account: str
    partition: str
    figures: Figures
    has_record: bool
    """The Prolog ran for it."""


class NodeUse(Struct):
    name: str
    figures: Figures
    jobs: list[LocalJob]
    by: dict[str, dict[tuple[str, ...], Figures]]
    """For each of the config's `by`, the figures by their tags."""


class LocalJobs(Struct):
    nodes: list[NodeUse]
    """One for each slurmd."""
    cgroup_version: int
    settings: NodeSettings
    has_gpus: bool
    has_prolog: bool
    gaps: list[str]
    """All that is missing, and why."""


def summed(members: Sequence[Figures], names: Iterable[str]) -> Figures:
    """A sum with an unknown part is unknown. But one idle GPU is idle, whatever the others do."""
    sums: Figures = {}
    for name in names:
        known = [each[name] for each in members if name in each]
        if len(known) == len(members) or (name == "gpus_idle" and any(known)):
            sums[name] = sum(known)
    return sums
