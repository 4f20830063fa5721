"""Finds the cgroups below which slurmd puts its jobs, at any depth, under v1 or v2.

    v1   /sys/fs/cgroup/CONTROLLER/slurm/uid_1000/job_7
    v2   /sys/fs/cgroup/system.slice/slurmstepd.scope/job_7

From Slurm 26.05, a v2 job's cgroup is named by its SLUID, such as s34SMAPKKR6F00.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque

from msgspec import Struct

from .host import Host

MOUNT = "/sys/fs/cgroup"
MAX_CGROUPS = 20_000
"""How many cgroups outside Slurm's trees are searched, in each hierarchy."""
# Each controller, with the names under which it may be mounted. A job lives longest in the first.
_V1_MOUNTS = {
    "freezer": ("freezer",),
    "memory": ("memory",),
    "cpuset": ("cpuset",),
    "devices": ("devices",),
    "cpu": ("cpuacct", "cpu,cpuacct", "cpuacct,cpu"),
}
_V1_TREE = r"slurm(?:_(?P<node>.+))?"  # slurm, slurm_node1
_V2_TREE = r"(?:(?P<node>.+)_)?slurmstepd\.scope"  # [node1_]slurmstepd.scope
V1_USER = re.compile(r"uid_[0-9]{1,10}")  # uid_1000
JOB = re.compile(r"job_[0-9]{1,10}|s[0-9A-Z]{13}")  # job_7, s34SMAPKKR6F00


class CgroupTree(Struct):
    """The cgroup that holds all of one slurmd's jobs."""

    node: str
    """The NodeName in its name. Empty unless Slurm was built for several slurmds on a host."""
    version: int
    name: str
    """Its path within the hierarchy, as in /proc/PID/cgroup: `/system.slice/slurmstepd.scope`."""
    paths: dict[str, str]
    """Its folder for each controller. Under v2 there is one folder, with the key `cpu`."""

    @property
    def container(self) -> str:
        """The cgroup that its slurmd takes for the root, which is empty on a bare host."""
        parent, _, _ = self.name.rpartition("/")
        if self.version == 2:
            # The scope lies in a slice, which is system.slice unless CgroupSlice says otherwise.
            parent, _, _ = parent.rpartition("/")
        return parent


class TreeSearch:
    """Looks for cgroups that have the name of Slurm's, and that only root can have made."""

    def __init__(self, host: Host, mount: str = MOUNT) -> None:
        self._host = host
        self.mount = mount
        self.is_cut_short = False
        """A hierarchy has more than MAX_CGROUPS, so a tree may have been missed."""
        self.trees = self._find_trees()

    def _find_trees(self) -> list[CgroupTree]:
        hierarchies = self._v1_hierarchies()
        if not hierarchies or self._host.stat(f"{self.mount}/cgroup.controllers"):
            return self._search_hierarchy(self.mount, 2, "cpu")
        parts_by_node: dict[str, list[CgroupTree]] = defaultdict(list)
        for controller, hierarchy in hierarchies.items():
            for part in self._search_hierarchy(hierarchy, 1, controller):
                parts_by_node[part.node].append(part)
        trees = []
        for parts in parts_by_node.values():
            trees += _join_controllers(parts)
        return trees

    def _v1_hierarchies(self) -> dict[str, str]:
        """Return where each of cgroup v1's controllers is mounted."""
        folders = self._host.folders(self.mount)
        hierarchies: dict[str, str] = {}
        for controller, names in _V1_MOUNTS.items():
            for name in names:
                if name in folders:
                    hierarchies.setdefault(controller, f"{self.mount}/{name}")
        return hierarchies

    def _search_hierarchy(self, hierarchy: str, version: int, controller: str) -> list[CgroupTree]:
        """Return the trees in one hierarchy, the shallowest first.

        A user can give any name to a cgroup below one of their own, or of their job's, so the
        search enters neither.
        """
        tree_pattern = re.compile(_V1_TREE if version == 1 else _V2_TREE)
        trees: list[CgroupTree] = []
        to_search = deque([hierarchy])
        cgroups_seen = 0
        while to_search:
            parent = to_search.popleft()
            for name in self._host.folders(parent):
                cgroups_seen += 1
                if cgroups_seen > MAX_CGROUPS:
                    self.is_cut_short = True
                    return trees
                path = f"{parent}/{name}"
                stat = self._host.stat(path)
                if not stat or not stat.is_trusted or name == "user.slice":
                    continue
                match = tree_pattern.fullmatch(name)
                if match and not self._is_container_named_slurm(path, version):
                    node = match["node"] or ""
                    tree_name = path.removeprefix(hierarchy)
                    trees.append(CgroupTree(node, version, tree_name, {controller: path}))
                elif not stat.is_leaf:
                    to_search.append(path)
        return trees

    def _is_container_named_slurm(self, path: str, version: int) -> bool:
        """Return whether a cgroup called `slurm` or `slurm_node1` holds a tree, and no jobs."""
        if version == 2:
            return False
        names = self._host.folders(path)
        has_users = any(V1_USER.fullmatch(name) for name in names)
        return not has_users and any(re.fullmatch(_V1_TREE, name) for name in names)


def _join_controllers(parts: list[CgroupTree]) -> list[CgroupTree]:
    """Return the trees that one node name has under v1, from their parts in each controller."""
    controllers: list[str] = []
    for part in parts:
        controllers += part.paths
    # A container's prefix may differ between controllers, so it is compared only if need be.
    is_one_tree = len(set(controllers)) == len(controllers)
    trees: dict[str, CgroupTree] = {}
    for part in parts:
        key = "" if is_one_tree else part.name
        tree = trees.setdefault(key, part)
        tree.paths.update(part.paths)
    return list(trees.values())


def job_folders(host: Host, tree_path: str, version: int) -> list[str]:
    """Return the jobs' cgroups below a tree: `uid_1000/job_7` under v1, else `job_7` or a SLUID."""
    names = host.folders(tree_path)
    if version == 2:
        return list(filter(JOB.fullmatch, names))
    folders = []
    for user in filter(V1_USER.fullmatch, names):
        for job in filter(JOB.fullmatch, host.folders(f"{tree_path}/{user}")):
            folders.append(f"{user}/{job}")
    return folders


def job_names(host: Host, tree: CgroupTree) -> set[str]:
    """Return the names of a tree's jobs' cgroups: `job_7` or a SLUID."""
    names = set()
    for path in tree.paths.values():
        for folder in job_folders(host, path, tree.version):
            _, _, name = folder.rpartition("/")
            names.add(name)
    return names


def daemon_cgroups(host: Host, tree: CgroupTree) -> list[str]:
    """Return the paths of a tree's cgroups that are no job's, such as v2's `system`."""
    path = tree.paths["cpu"]
    holds_jobs = V1_USER if tree.version == 1 else JOB
    return [f"{path}/{name}" for name in host.folders(path) if not holds_jobs.fullmatch(name)]
