"""Reads the figures of Slurm's jobs from their cgroups, v1 or v2."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from .host import Host, parse_keyed_number, parse_number
from .trees import CgroupTree, job_folders

# Older releases of Slurm let a job's owner add cgroups below the job's, without end.
MAX_FOLDERS_PER_LEVEL = 1000
# cgroup v1 shows "no limit" as a number just below 2**63.
_V1_NO_LIMIT = 2**62
_NANOSECOND = 1e-9
_MICROSECOND = 1e-6


class Reading(Struct, array_like=True, gc=False):
    """One of the kernel's counters. The inode tells a cgroup from a later one of the same name."""

    value: float
    inode: int = 0
    """0 stands for a cgroup that a live job does not have at the moment."""


class JobCgroup(Struct):
    """What a job's cgroup shows. A figure is None if it cannot be read."""

    folder: str
    """Its path below the tree: `uid_1000/job_7`, `job_7` or a SLUID."""
    version: int
    paths: list[str]
    """Its folder in each controller, first the one that lasts longest."""
    inode: int
    cpu_time: Reading | None = None
    oom_kills: Reading | None = None
    cpus: int | None = None
    """The size of its cpuset."""
    memory: int | None = None
    """Anonymous and shared memory, in bytes. The page cache is left out."""
    memory_limit: int | None = None
    """The hard limit, in bytes."""
    memory_path: str = ""
    """Its folder in the memory controller, if it has one."""


def read_jobs(host: Host, tree: CgroupTree) -> Iterator[JobCgroup]:
    """Yield the jobs, without those that end meanwhile or whose cgroups Slurm has left behind."""
    for folder, path_by_controller in _job_paths(host, tree).items():
        paths = list(path_by_controller.values())
        inode = host.inode(paths[0])
        if inode is None:
            continue
        job = JobCgroup(folder, tree.version, paths, inode)
        if tree.version == 1:
            is_live = _read_v1(host, job, path_by_controller, tree)
        else:
            is_live = _read_v2(host, job)
        is_complete = None not in (job.cpu_time, job.cpus, job.memory, job.memory_limit)
        if is_live and (is_complete or not host.is_gone(paths[0])):
            yield job


def _job_paths(host: Host, tree: CgroupTree) -> dict[str, dict[str, str]]:
    """Return each job's path in each controller, by the job's folder below the tree."""
    paths: dict[str, dict[str, str]] = {}
    for controller, tree_path in tree.paths.items():
        for folder in job_folders(host, tree_path, tree.version):
            paths.setdefault(folder, {})[controller] = f"{tree_path}/{folder}"
    return paths


def _read_v2(host: Host, job: JobCgroup) -> bool:
    """Fill in the job's figures, and return whether it has a process."""
    (path,) = job.paths
    job.cpu_time = cpu_time(host, path, 2)
    job.oom_kills = oom_kills(host, path)
    _read_memory(host, job, path)
    # Not cpuset.cpus.effective, which is the whole node's where Slurm has set none.
    job.cpus = count_cpus(host.text(f"{path}/cpuset.cpus"))
    # A live job's slurmstepd is in its cgroup, so cgroup.events has `populated 1`.
    return parse_keyed_number(host.text(f"{path}/cgroup.events"), "populated") != 0


def _read_v1(host: Host, job: JobCgroup, paths: dict[str, str], tree: CgroupTree) -> bool:
    """Fill in the job's figures from its path in each controller, and return whether it lives."""
    anonymous_memory = None
    if "cpu" in paths:
        job.cpu_time = cpu_time(host, paths["cpu"], 1)
    if "memory" in paths:
        anonymous_memory = _read_memory(host, job, paths["memory"])
    if "cpuset" in paths:
        job.cpus = count_cpus(host.text(f"{paths['cpuset']}/cpuset.cpus"))
    # From 25.05, an allocation that runs no step has no cgroup for accounting.
    if len(paths) < len(tree.paths) and host.folders(job.paths[0]) == ["step_extern"]:
        missing_controllers = tree.paths.keys() - paths.keys()
        if "cpu" in missing_controllers:
            job.cpu_time = Reading(0)
        if "memory" in missing_controllers:
            job.memory = 0
    # From another PID namespace every cgroup looks empty, but only processes hold such memory.
    if anonymous_memory:
        return True
    return any(has_process(host, path) for path in job.paths)


def _read_memory(host: Host, job: JobCgroup, path: str) -> int | None:
    """Fill in the job's memory and its limit, and return the anonymous memory alone.

    v1's memory.stat          v2's memory.stat
    total_rss 320811008       anon 320782336
    total_shmem 52428800      shmem 52428800
    """
    memory_stat = host.text(f"{path}/memory.stat")
    if job.version == 1:
        anonymous = parse_keyed_number(memory_stat, "total_rss")
        shared = parse_keyed_number(memory_stat, "total_shmem")
        job.memory_limit = memory_limit(host, f"{path}/memory.limit_in_bytes")
    else:
        anonymous = parse_keyed_number(memory_stat, "anon")
        shared = parse_keyed_number(memory_stat, "shmem")
        job.memory_limit = memory_limit(host, f"{path}/memory.max")
    if anonymous is not None:
        job.memory = anonymous + (shared or 0)
    job.memory_path = path
    return anonymous


def memory_limit(host: Host, file: str) -> int | None:
    """Return a limit in bytes, or None for no limit: `max` under v2, a huge number under v1."""
    limit = host.number(file)
    if limit and limit < _V1_NO_LIMIT:
        return limit
    return None


def cpu_time(host: Host, path: str, version: int) -> Reading | None:
    """Return a cgroup's CPU-seconds, with those of the cgroups below, even if they are gone.

    v1's cpuacct.usage        v2's cpu.stat
    8676855506                usage_usec 10712169
    """
    if version == 1:
        return _reading(host, path, host.number(f"{path}/cpuacct.usage"), _NANOSECOND)
    microseconds = parse_keyed_number(host.text(f"{path}/cpu.stat"), "usage_usec")
    return _reading(host, path, microseconds, _MICROSECOND)


def oom_kills(host: Host, path: str) -> Reading | None:
    """Return the OOM kills in and below a v2 cgroup, from `oom_kill 2` in its memory.events.

    v1 has no such count: it keeps a kill in the task's own cgroup, which goes with the task.
    """
    kills = parse_keyed_number(host.text(f"{path}/memory.events"), "oom_kill")
    return _reading(host, path, kills, unit=1)


def _reading(host: Host, path: str, number: int | None, unit: float) -> Reading | None:
    inode = host.inode(path)
    if inode is None or number is None:
        return None
    return Reading(number * unit, inode)


def processes(host: Host, path: str, depth: int = 4) -> Iterator[int]:
    """Yield the pids in a cgroup, and in those up to `depth` levels below it."""
    level = [path]
    for _ in range(depth + 1):
        for cgroup in level:
            for word in (host.text(f"{cgroup}/cgroup.procs") or "").split():
                # A process in another PID namespace is listed as 0.
                if pid := parse_number(word):
                    yield pid
        next_level = []
        for cgroup in level:
            next_level += [f"{cgroup}/{name}" for name in host.folders(cgroup)]
        level = next_level[:MAX_FOLDERS_PER_LEVEL]


def has_process(host: Host, path: str, depth: int = 4) -> bool:
    """Return whether a process is in a cgroup, or in one up to `depth` levels below it."""
    return next(processes(host, path, depth), None) is not None


def cpus_of_host(host: Host) -> int | None:
    """Return the number of the host's hardware threads, online or not."""
    return count_cpus(host.text("/sys/devices/system/cpu/present"))


@lru_cache(maxsize=512)
def count_cpus(text: str | None) -> int | None:
    """Return the number of CPUs in a list such as `0-3,8`, or None if it is no such list."""
    total = 0
    for span in (text or "").strip().split(","):
        first_text, dash, last_text = span.partition("-")
        first = parse_number(first_text)
        last = parse_number(last_text) if dash else first
        if first is None or last is None or last < first:
            return None
        total += last - first + 1
    return total
