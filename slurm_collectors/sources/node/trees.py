"""Finds the cgroups below which slurmd puts its jobs, at any depth, under v1 or v2."""

from __future__ import annotations

import re
from collections import defaultdict, deque

from msgspec import Struct

from .host import Host

MOUNT = "/sys/fs/cgroup"
MAX_CGROUPS = 20_000
"""In one hierarchy, outside Slurm's trees."""
# Each controller, with the names under which it may be mounted. A job lives longest in the first.
_V1_MOUNTS = {
    "freezer": ("freezer",),
    "memory": ("memory",),
    "cpuset": ("cpuset",),
    "devices": ("devices",),
    "cpu": ("cpuacct", "cpu,cpuacct", "cpuacct,cpu"),
}
_V1_TREE = re.compile(r"slurm(?:_(.+))?")
_V2_TREE = re.compile(r"(?:(.+)_)?slurmstepd\.scope")
V1_USER = re.compile(r"uid_[0-9]{1,10}")
JOB = re.compile(r"job_[0-9]{1,10}|s[0-9A-Z]{13}")


class CgroupTree(Struct):
    """The cgroup that holds all of one slurmd's jobs."""

    node: str
    """The NodeName in its name. Empty unless Slurm was built for several slurmds on a host."""
    version: int
    name: str
    """Its path within the hierarchy, as in /proc/PID/cgroup: `/system.slice/slurmstepd.scope`."""
    paths: dict[str, str]
    """By controller. Under v2 there is one, `cpu`."""


class TreeSearch:
    """Looks for cgroups that have the name of Slurm's, and that only root can have made."""

    def __init__(self, host: Host, mount: str = MOUNT) -> None:
        self._host = host
        self.mount = mount
        self.is_cut_short = False
        self.trees = self._find()

    def _find(self) -> list[CgroupTree]:
        hierarchies = self._v1_hierarchies()
        if not hierarchies or self._host.stat(f"{self.mount}/cgroup.controllers"):
            return self._search(self.mount, 2, "cpu")
        parts_by_node: dict[str, list[CgroupTree]] = defaultdict(list)
        for controller, start in hierarchies.items():
            for part in self._search(start, 1, controller):
                parts_by_node[part.node].append(part)
        return [tree for parts in parts_by_node.values() for tree in _join_controllers(parts)]

    def _v1_hierarchies(self) -> dict[str, str]:
        folders = self._host.folders(self.mount) or ()
        hierarchies: dict[str, str] = {}
        for controller, names in _V1_MOUNTS.items():
            for name in names:
                if name in folders:
                    hierarchies.setdefault(controller, f"{self.mount}/{name}")
        return hierarchies

    def _search(self, start: str, version: int, controller: str) -> list[CgroupTree]:
        """Walk one hierarchy. A user can give any name to a cgroup below one of their own, or of
        their job's, so the walk enters neither.
        """
        pattern = _V1_TREE if version == 1 else _V2_TREE
        trees: list[CgroupTree] = []
        waiting = deque([start])
        seen = 0
        while waiting:
            parent = waiting.popleft()
            for name in self._host.folders(parent) or ():
                seen += 1
                if seen > MAX_CGROUPS:
                    self.is_cut_short = True
                    return trees
                path = f"{parent}/{name}"
                stat = self._host.stat(path)
                if not stat or not stat.is_trusted or name == "user.slice":
                    continue
                match = pattern.fullmatch(name)
                if match and not self._only_holds_a_tree(path, version):
                    own_name = path.removeprefix(start)
                    trees.append(CgroupTree(match[1] or "", version, own_name, {controller: path}))
                elif not stat.is_leaf:
                    waiting.append(path)
        return trees

    def _only_holds_a_tree(self, path: str, version: int) -> bool:
        """Return whether this is a container that is itself called `slurm` or `slurm_node1`."""
        if version == 2:
            return False
        names = self._host.folders(path) or ()
        return any(map(_V1_TREE.fullmatch, names)) and not any(map(V1_USER.fullmatch, names))


def _join_controllers(parts: list[CgroupTree]) -> list[CgroupTree]:
    """Make trees of what cgroup v1's controllers hold under one node's name."""
    controllers = [controller for part in parts for controller in part.paths]
    # A container's prefix may differ between controllers, so it is compared only if need be.
    is_one_tree = len(set(controllers)) == len(controllers)
    trees: dict[str, CgroupTree] = {}
    for part in parts:
        key = "" if is_one_tree else part.name
        trees.setdefault(key, part).paths.update(part.paths)
    return list(trees.values())


def job_folders(host: Host, path: str, version: int) -> list[str]:
    """Return the jobs' cgroups below a tree: `uid_1000/job_7` under v1, else `job_7` or a SLUID."""
    names = host.folders(path) or ()
    if version == 2:
        return list(filter(JOB.fullmatch, names))
    folders = []
    for user in filter(V1_USER.fullmatch, names):
        for job in filter(JOB.fullmatch, host.folders(f"{path}/{user}") or ()):
            folders.append(f"{user}/{job}")
    return folders


def job_names(host: Host, tree: CgroupTree) -> set[str]:
    """Return the names of a tree's jobs' cgroups: `job_7` or a SLUID."""
    names: set[str] = set()
    for path in tree.paths.values():
        names.update(folder.rpartition("/")[2] for folder in job_folders(host, path, tree.version))
    return names
