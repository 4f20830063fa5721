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
    """How one node's slurmd turns an allocation into limits. All sizes are in bytes."""

    def __init__(self, settings: NodeSettings, physical_memory: int | None) -> None:
        self._allowed_share = _cgroup_conf_number(settings, "allowedramspace", 100) / 100
        self._floor = _cgroup_conf_number(settings, "minramspace", 30) * MIB
        self._max_share = _cgroup_conf_number(settings, "maxrampercent", 100) / 100
        self._is_scheduled = settings.schedules_memory()
        totals = [physical_memory] if physical_memory else []
        self._largest_allocation = None
        if settings.real_memory_mib:
            real_memory = settings.real_memory_mib * MIB
            totals.append(real_memory)
            self._largest_allocation = real_memory - settings.reserved_memory_mib * MIB
        # Slurm takes the node's memory in whole MiB.
        self._ceilings = [total // MIB * MIB * self._max_share for total in totals]
        are_numbers = math.isfinite(self._allowed_share + self._floor + self._max_share)
        self._limits_show_allocations = (
            settings.constrains("constrainramspace")
            and self._is_scheduled is not False
            and are_numbers
            and self._allowed_share > 0
        )

    def allocated(self, host: Host, job: JobCgroup) -> int | None:
        """Return the memory that the job holds, or None if its limits do not show it."""
        if not self._limits_show_allocations or not job.memory_path:
            return None
        if self._allowed_share > 1:
            # The hard limit of a large job is cut, while its soft limit is not.
            soft_file = "memory.soft_limit_in_bytes" if job.version == 1 else "memory.high"
            soft_limit = memory_limit(host, f"{job.memory_path}/{soft_file}")
            allocated = self._allocation_behind(soft_limit, share=1)
            if allocated is not None:
                return allocated
        return self._allocation_behind(job.memory_limit, self._allowed_share)

    def _allocation_behind(self, limit: int | None, share: float) -> int | None:
        """Return the allocation of which `limit` is this share, or None if a bound may hide it."""
        if limit is None or limit <= self._floor:
            return None
        # The kernel rounds a limit to pages, and Slurm allocates whole MiB.
        allocated = round(limit / share / MIB) * MIB
        is_at_ceiling = self._is_at_ceiling(limit)
        if is_at_ceiling and not self._is_scheduled:
            # Where memory is not scheduled, a job that asks for none has the ceiling as its limit.
            return None
        if self._largest_allocation is None:
            may_be_cut = share > self._max_share
            return None if may_be_cut else allocated
        if allocated > self._largest_allocation:
            return None
        if is_at_ceiling and allocated < self._largest_allocation:
            # A larger job would have the same limit.
            return None
        return allocated

    def _is_at_ceiling(self, limit: int) -> bool:
        """Return whether a limit is MaxRAMPercent of RealMemory, or of the physical memory."""
        return any(abs(limit - ceiling) < MIB for ceiling in self._ceilings)


def _cgroup_conf_number(settings: NodeSettings, key: str, default: float) -> float:
    """Return a setting of cgroup.conf, or NaN if it is not a number."""
    cgroup_conf = settings.cgroup or {}
    try:
        return float(cgroup_conf.get(key, default))
    except ValueError:
        return math.nan


def allocated_cpus(
    host: Host, job: JobCgroup, tree: CgroupTree, constrains_cores: bool | None
) -> int | None:
    """Return the size of the job's cpuset, unless that may be merely the node's.

    `constrains_cores` is cgroup.conf's ConstrainCores, or None if that file cannot be read.
    """
    if constrains_cores is False or job.cpus is None:
        return None
    # Under v2 a cgroup has no cpuset of its own until Slurm gives it one.
    if constrains_cores or job.version == 2:
        return job.cpus
    # Under v1 each begins as a copy of its parent's.
    inherited_cpus = count_cpus(host.text(f"{tree.paths['cpuset']}/cpuset.cpus"))
    if inherited_cpus and job.cpus < inherited_cpus:
        return job.cpus
    return None
