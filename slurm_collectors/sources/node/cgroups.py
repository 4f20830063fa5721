"""Finds Slurm's cgroups, v1 or v2, and reads each job's figures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from .host import Host, number_in

MOUNT = "/sys/fs/cgroup"
MAX_DEPTH, MAX_FOLDERS = 8, 1000
# Each controller, with the names under which it may be mounted. A job lives longest in the first.
_V1_MOUNTS = {
    "freezer": ("freezer",),
    "memory": ("memory",),
    "cpuset": ("cpuset",),
    "devices": ("devices",),
    "cpu": ("cpuacct", "cpu,cpuacct", "cpuacct,cpu"),
}
_V1_TOP = re.compile(r"slurm(?:_(.+))?")
_V2_TOP = re.compile(r"(?:(.+)_)?slurmstepd\.scope")
_V1_USER = re.compile(r"uid_[0-9]{1,10}")
_JOB = re.compile(r"job_[0-9]{1,10}|s[0-9A-Z]{13}")
_NO_LIMIT = 1 << 62


class Reading(Struct, array_like=True, gc=False):
    """One of the kernel's counters. The inode tells a cgroup from a later one of the same name."""

    value: float
    inode: int = 0
    age: float = 0


class Top(NamedTuple):
    """The cgroup of all of one slurmd's jobs."""

    node: str
    """Empty unless Slurm was built for several slurmds on a host."""
    version: int
    paths: dict[str, str]
    """By controller. Under v2 there is one, `cpu`."""


class JobCgroup(Struct):
    folder: str
    """Below the top: `uid_1000/job_7`, `job_7` or a SLUID."""
    version: int
    paths: list[str]
    inode: int
    age: float
    cpu: Reading | None = None
    oom_kills: Reading | None = None
    cpus: int | None = None
    memory: int | None = None
    memory_limit: int | None = None


def find_tops(host: Host, mount: str = MOUNT) -> list[Top]:
    names = host.folders(mount) or ()
    mounted = {c: next((m for m in some if m in names), "") for c, some in _V1_MOUNTS.items()}
    if not any(mounted.values()) or host.stat(f"{mount}/cgroup.controllers"):
        return [Top(node, 2, {"cpu": path}) for node, path in _search(host, mount, _V2_TOP)]
    tops: dict[str, Top] = {}
    for controller, name in mounted.items():
        for node, path in _search(host, f"{mount}/{name}", _V1_TOP) if name else ():
            tops.setdefault(node, Top(node, 1, {})).paths.setdefault(controller, path)
    return list(tops.values())


def _search(host: Host, start: str, wanted: re.Pattern[str]) -> list[tuple[str, str]]:
    """The nearest matches. Users can give any name to cgroups below one that is theirs."""
    level, budget = [start], MAX_FOLDERS
    for _ in range(MAX_DEPTH):
        below = [(n, f"{path}/{n}") for path in level for n in host.folders(path) or ()]
        matches = ((wanted.fullmatch(name), path) for name, path in below)
        if found := [(m[1] or "", path) for m, path in matches if m and _is_trusted(host, path)]:
            return found
        level = [p for n, p in below[:budget] if n != "user.slice" and _is_trusted(host, p)]
        budget = max(0, budget - len(below))
    return []


def _is_trusted(host: Host, path: str) -> bool:
    stat = host.stat(path)
    return bool(stat and stat.is_trusted)


def read_jobs(host: Host, top: Top) -> Iterator[JobCgroup]:
    """Without those that end meanwhile, and those whose cgroups Slurm has left behind."""
    places: dict[str, dict[str, str]] = {}
    for controller, path in top.paths.items():
        for folder in _job_folders(host, path, top.version):
            places.setdefault(folder, {})[controller] = f"{path}/{folder}"
    for folder, paths in places.items():
        first = next(iter(paths.values()))
        if not (stat := host.stat(first)):
            continue
        job = JobCgroup(folder, top.version, list(paths.values()), stat.inode, stat.age)
        is_live = _read_v1(host, job, paths, top) if top.version == 1 else _read_v2(host, job)
        is_complete = None not in (job.cpu, job.cpus, job.memory, job.memory_limit)
        if is_live and (is_complete or not host.is_gone(first)):
            yield job


def _job_folders(host: Host, path: str, version: int) -> list[str]:
    names = host.folders(path) or ()
    if version == 2:
        return list(filter(_JOB.fullmatch, names))
    users = filter(_V1_USER.fullmatch, names)
    return [
        f"{u}/{j}" for u in users for j in host.folders(f"{path}/{u}") or () if _JOB.fullmatch(j)
    ]


def _read_v2(host: Host, job: JobCgroup) -> bool:
    (path,) = job.paths
    job.cpu, job.oom_kills = cpu_time(host, path, 2), oom_kills(host, path)
    _read_memory(host, job, path, "anon", "shmem", "memory.max")
    # The effective set is the whole node's where Slurm has set none.
    own = host.text(f"{path}/cpuset.cpus")
    job.cpus = count_cpus(host.text(f"{path}/cpuset.cpus.effective") if own is None else own)
    # A live job's slurmstepd is in its cgroup.
    return host.number(f"{path}/cgroup.events", "populated") != 0


def _read_v1(host: Host, job: JobCgroup, paths: dict[str, str], top: Top) -> bool:
    anonymous = None
    if "cpu" in paths:
        job.cpu = cpu_time(host, paths["cpu"], 1)
    if "memory" in paths:
        keys = "total_rss", "total_shmem", "memory.limit_in_bytes"
        anonymous = _read_memory(host, job, paths["memory"], *keys)
    if "cpuset" in paths:
        job.cpus = count_cpus(host.text(f"{paths['cpuset']}/cpuset.cpus"))
    lacking = top.paths.keys() - paths.keys()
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
    anonymous, limit = number_in(text, own), host.number(f"{path}/{limit_file}")
    job.memory = None if anonymous is None else anonymous + (number_in(text, shared) or 0)
    job.memory_limit = limit if limit and limit < _NO_LIMIT else None
    return anonymous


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
    return Reading(number * unit, stat.inode, stat.age) if stat and number is not None else None


def daemons_in(host: Host, top: Top) -> list[str]:
    """The cgroups below the top that are no job's."""
    path = top.paths["cpu"]
    jobs = _V1_USER if top.version == 1 else _JOB
    return [f"{path}/{name}" for name in host.folders(path) or () if not jobs.fullmatch(name)]


def processes(host: Host, path: str, depth: int = 4) -> Iterator[int]:
    """Those in a cgroup and below it. Bounded, since older releases let the owner add folders."""
    level = [path]
    for _ in range(depth + 1):
        for each in level:
            words = (host.text(f"{each}/cgroup.procs") or "").split()
            yield from filter(None, map(number_in, words))
        level = [f"{p}/{name}" for p in level for name in host.folders(p) or ()][:MAX_FOLDERS]


def count_cpus(text: str | None) -> int | None:
    """Of a list such as `0-3,8`."""
    spans = [
        re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", s) for s in (text or "").strip().split(",")
    ]
    sizes = [int(span[2] or span[1]) - int(span[1]) + 1 if span else 0 for span in spans]
    return sum(sizes) if min(sizes) > 0 else None
