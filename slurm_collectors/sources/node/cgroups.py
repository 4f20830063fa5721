"""Reads the figures of Slurm's jobs from their cgroups, v1 or v2."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from .host import Host, number_in
from .trees import JOB, V1_USER, CgroupTree, job_folders

MAX_FOLDERS = 1000
_NO_LIMIT = 1 << 62


class Reading(Struct, array_like=True, gc=False):
    """One of the kernel's counters. The inode tells a cgroup from a later one of the same name."""

    value: float
    inode: int = 0


class JobCgroup(Struct):
    folder: str
    """Below the tree: `uid_1000/job_7`, `job_7` or a SLUID."""
    version: int
    paths: list[str]
    inode: int
    age: float
    """Seconds by the wall clock. The kernel may forget a cgroup's time, so it can be older."""
    cpu: Reading | None = None
    oom_kills: Reading | None = None
    cpus: int | None = None
    memory: int | None = None
    memory_limit: int | None = None
    """The hard limit."""
    memory_path: str = ""


def read_jobs(host: Host, tree: CgroupTree) -> Iterator[JobCgroup]:
    """Yield the jobs, without those that end meanwhile or whose cgroups Slurm has left behind."""
    paths_by_folder: dict[str, dict[str, str]] = {}
    for controller, path in tree.paths.items():
        for folder in job_folders(host, path, tree.version):
            paths_by_folder.setdefault(folder, {})[controller] = f"{path}/{folder}"
    for folder, paths in paths_by_folder.items():
        first = next(iter(paths.values()))
        stat = host.stat(first)
        if not stat:
            continue
        job = JobCgroup(folder, tree.version, list(paths.values()), stat.inode, stat.age)
        is_live = _read_v1(host, job, paths, tree) if tree.version == 1 else _read_v2(host, job)
        is_complete = None not in (job.cpu, job.cpus, job.memory, job.memory_limit)
        if is_live and (is_complete or not host.is_gone(first)):
            yield job


def _read_v2(host: Host, job: JobCgroup) -> bool:
    """Fill in the job's figures, and return whether it has a process."""
    (path,) = job.paths
    job.cpu = cpu_time(host, path, 2)
    job.oom_kills = oom_kills(host, path)
    _read_memory(host, job, path, "anon", "shmem", "memory.max")
    # Not cpuset.cpus.effective, which is the whole node's where Slurm has set none.
    job.cpus = count_cpus(host.text(f"{path}/cpuset.cpus"))
    # A live job's slurmstepd is in its cgroup.
    return host.number(f"{path}/cgroup.events", "populated") != 0


def _read_v1(host: Host, job: JobCgroup, paths: dict[str, str], tree: CgroupTree) -> bool:
    """Fill in the job's figures, and return whether it has a process."""
    anonymous = None
    if "cpu" in paths:
        job.cpu = cpu_time(host, paths["cpu"], 1)
    if "memory" in paths:
        keys = "total_rss", "total_shmem", "memory.limit_in_bytes"
        anonymous = _read_memory(host, job, paths["memory"], *keys)
    if "cpuset" in paths:
        job.cpus = count_cpus(host.text(f"{paths['cpuset']}/cpuset.cpus"))
    lacking = tree.paths.keys() - paths.keys()
    # From 25.05, an allocation that runs no step has no cgroup for accounting.
    if lacking and set(host.folders(job.paths[0]) or ()) == {"step_extern"}:
        job.cpu = Reading(0) if "cpu" in lacking else job.cpu
        job.memory = 0 if "memory" in lacking else job.memory
    # From another PID namespace every cgroup looks empty, so the memory must agree.
    return bool(anonymous) or any(next(processes(host, path), None) for path in job.paths)


def _read_memory(
    host: Host, job: JobCgroup, path: str, own: str, shared: str, limit_file: str
) -> int | None:
    """Leaves out the page cache. Returns the anonymous memory, which only processes can hold."""
    text = host.text(f"{path}/memory.stat")
    anonymous = number_in(text, own)
    if anonymous is not None:
        job.memory = anonymous + (number_in(text, shared) or 0)
    job.memory_limit = memory_limit(host, f"{path}/{limit_file}")
    job.memory_path = path
    return anonymous


def memory_limit(host: Host, file: str) -> int | None:
    """Return None for no limit, which is `max` under v2 and a huge number under v1."""
    limit = host.number(file)
    return limit if limit and limit < _NO_LIMIT else None


def cpu_time(host: Host, path: str, version: int) -> Reading | None:
    """In seconds, with that of the cgroups below, even those that are gone."""
    if version == 1:
        return _reading(host, path, host.number(f"{path}/cpuacct.usage"), 1e-9)
    return _reading(host, path, host.number(f"{path}/cpu.stat", "usage_usec"), 1e-6)


def oom_kills(host: Host, path: str) -> Reading | None:
    """v1 has no such count: it keeps a kill in the task's own cgroup, which goes with the task."""
    return _reading(host, path, host.number(f"{path}/memory.events", "oom_kill"), 1)


def _reading(host: Host, path: str, number: int | None, unit: float) -> Reading | None:
    stat = host.stat(path)
    return Reading(number * unit, stat.inode) if stat and number is not None else None


def daemons_in(host: Host, tree: CgroupTree) -> list[str]:
    """Return the cgroups in the tree that are no job's."""
    path = tree.paths["cpu"]
    of_jobs = V1_USER if tree.version == 1 else JOB
    return [f"{path}/{name}" for name in host.folders(path) or () if not of_jobs.fullmatch(name)]


def cpus_of_host(host: Host) -> int | None:
    return count_cpus(host.text("/sys/devices/system/cpu/present"))


def processes(host: Host, path: str, depth: int = 4) -> Iterator[int]:
    """Those in a cgroup and below it. Bounded, since older releases let the owner add folders."""
    level = [path]
    for _ in range(depth + 1):
        for each in level:
            words = (host.text(f"{each}/cgroup.procs") or "").split()
            yield from filter(None, map(number_in, words))
        level = [f"{p}/{name}" for p in level for name in host.folders(p) or ()][:MAX_FOLDERS]


def count_cpus(text: str | None) -> int | None:
    """Return the number of CPUs in a list such as `0-3,8`, or None if it is no such list."""
    total = 0
    for span in (text or "").strip().split(","):
        first_text, dash, last_text = span.partition("-")
        first = number_in(first_text)
        last = number_in(last_text) if dash else first
        if first is None or last is None or last < first:
            return None
        total += last - first + 1
    return total
