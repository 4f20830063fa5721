"""From a job's cgroup limits back to what Slurm allocated, where the limits show that.

For a job that holds M of a node's memory, Slurm's task/cgroup sets

    hard limit = M * AllowedRAMSpace %
    soft limit = M, but no more than the hard limit

It raises each to MinRAMSpace, and cuts each to MaxRAMPercent of the node's memory. That is
RealMemory, or in 22.05 the host's physical memory. A limit at either bound does not show M.
The newest kernels ignore cgroup v1's soft limit, and show none.
"""

from __future__ import annotations

import math

from ...model.local_jobs import NodeSettings
from .cgroups import JobCgroup, count_cpus, memory_limit
from .host import Host
from .trees import CgroupTree

MIB = 1 << 20


class MemoryLimits:
    """How one node's slurmd turns an allocation into limits."""

    def __init__(self, settings: NodeSettings, physical_memory: int | None) -> None:
        self._share = _number(settings, "allowedramspace", 100) / 100
        self._floor = _number(settings, "minramspace", 30) * MIB
        self._max_share = _number(settings, "maxrampercent", 100) / 100
        self._is_scheduled = settings.schedules_memory()
        self._physical = physical_memory
        self._real_memory = None
        if settings.real_memory_mib:
            self._real_memory = settings.real_memory_mib * MIB
        self._reserved = settings.reserved_memory_mib * MIB
        self._is_shown = (
            settings.constrains("constrainramspace")
            and self._is_scheduled is not False
            and self._share > 0
            and math.isfinite(self._share + self._floor + self._max_share)
        )

    def allocated(self, host: Host, job: JobCgroup) -> int | None:
        """Return the bytes that the job holds, or None if its limits do not show them."""
        if not self._is_shown or not job.memory_path:
            return None
        if self._share > 1:
            soft_file = "memory.soft_limit_in_bytes" if job.version == 1 else "memory.high"
            allocated = self._undo(memory_limit(host, f"{job.memory_path}/{soft_file}"), 1)
            if allocated is not None:
                return allocated
        return self._undo(job.memory_limit, self._share)

    def _undo(self, limit: int | None, share: float) -> int | None:
        """Return the allocation of which `limit` is this share."""
        if limit is None or limit <= self._floor:
            return None
        # The kernel rounds a limit to pages, and Slurm allocates whole MiB.
        allocated = round(limit / share / MIB) * MIB
        if self._real_memory is None:
            may_be_cut = share > self._max_share
            is_whole_host = self._is_at_ceiling(limit) and not self._is_scheduled
            return None if may_be_cut or is_whole_host else allocated
        most = self._real_memory - self._reserved
        if allocated > most:
            return None
        # Where memory is not scheduled, a job that asks for none has the ceiling as its limit.
        if self._is_at_ceiling(limit) and (allocated < most or not self._is_scheduled):
            return None
        return allocated

    def _is_at_ceiling(self, limit: int) -> bool:
        totals = [total for total in (self._real_memory, self._physical) if total]
        # Slurm takes each total in whole MiB.
        return any(abs(limit - total // MIB * MIB * self._max_share) < MIB for total in totals)


def _number(settings: NodeSettings, key: str, default: float) -> float:
    """Return a number of cgroup.conf, or NaN if it is none."""
    try:
        return float((settings.cgroup or {}).get(key, default))
    except ValueError:
        return math.nan


def allocated_cpus(
    host: Host, job: JobCgroup, tree: CgroupTree, settings: NodeSettings
) -> int | None:
    """Return the size of the job's cpuset, unless that may be merely the node's."""
    is_constrained = settings.constrains("constraincores")
    if is_constrained is False:
        return None
    if is_constrained or job.version == 2 or job.cpus is None:
        # Under v2 a cgroup has no cpuset of its own until Slurm gives it one.
        return job.cpus
    # Under v1 each begins as a copy of its parent's.
    inherited = count_cpus(host.text(f"{tree.paths['cpuset']}/cpuset.cpus"))
    return job.cpus if inherited and job.cpus < inherited else None
