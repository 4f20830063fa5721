"""Gathers Slurm's own word about this host: cgroups, the Prolog's records, slurmds, slurm.conf.

Each source is asked at most once, and the costly ones only if they are needed.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from ...config import Config
from . import prolog
from .host import open_host
from .slurmd_conf import ConfChooser, SlurmdConf
from .trees import MOUNT, CgroupTree, TreeSearch, job_names

if TYPE_CHECKING:
    # A node with the Prolog never looks for its slurmd, so the module is imported on demand.
    from .slurmd_process import SlurmdProcess

_DEFAULT_SPOOL_DIR = "/var/spool/slurmd"


class Evidence:
    """What the host shows of its slurmds, in one collection.

    Unless `is_known_node`, a host without Slurm's cgroups is spared the search for a slurmd.
    """

    def __init__(self, config: Config, hostname: str, is_known_node: bool) -> None:
        self.configured_name = config.node_name
        self.hostname = hostname
        self.short_hostname = hostname.partition(".")[0]
        self.host = open_host(config.local_jobs.root)
        self.prolog_names = prolog.recorded_nodes(self.host)
        """The NodeNames with which the Prolog has run since the boot."""
        self._latest_records = {}
        for name in self.prolog_names:
            self._latest_records[name] = prolog.latest_record(self.host, name)
        self._is_known_node = is_known_node
        self._confs = ConfChooser(config)
        # The usual mount is searched first, since its trees help to find slurmd and its files.
        self.search = TreeSearch(self.host)
        mount = self.main_conf.cgroup.values.get("cgroupmountpoint", MOUNT).rstrip("/")
        if mount != MOUNT:
            self.search = TreeSearch(self.host, mount)

    # The Prolog

    @cached_property
    def main_prolog_name(self) -> str:
        """The configured name if the Prolog has run with it, or else the one it ran with last."""
        if self.configured_name and self.configured_name in self.prolog_names:
            return self.configured_name
        return max(self.prolog_names, key=self._time_of_last_prolog, default="")

    def _time_of_last_prolog(self, name: str) -> tuple[float, float]:
        """Return a key to sort by: the uptime, and for records of format 1 the folder's time."""
        record = self._latest_records[name]
        folder = self.host.stat(f"{prolog.FOLDER}/{name}")
        uptime = record.uptime if record and record.uptime else 0
        folder_age = folder.age if folder else 0
        return (uptime, -folder_age)

    def recorded_cluster(self, prolog_name: str | None) -> str:
        """Return the cluster's name in a node's newest record, or nothing."""
        record = self._latest_records.get(prolog_name or "")
        return record.cluster if record else ""

    def nodes_with_records_of(self, tree: CgroupTree) -> set[str]:
        """Return the nodes that have a record of each of the tree's recorded jobs."""
        nodes_by_job = []
        for job in job_names(self.host, tree):
            nodes = {name for name in self.prolog_names if prolog.has_record(self.host, name, job)}
            if nodes:
                nodes_by_job.append(nodes)
        return set.intersection(*nodes_by_job) if nodes_by_job else set()

    # The running slurmds

    @cached_property
    def _slurmds(self) -> list[SlurmdProcess]:
        from .slurmd_process import find_slurmds

        tree_count = len(self.search.trees)
        may_scan = self._is_known_node or tree_count > 0
        return find_slurmds(self.host, is_one_expected=tree_count <= 1, may_scan=may_scan)

    @cached_property
    def main_slurmd(self) -> SlurmdProcess | None:
        """The slurmd with the configured name, or else the host's only one."""
        named = [slurmd for slurmd in self._slurmds if slurmd.node_name == self.configured_name]
        return _only_slurmd(named or self._slurmds)

    def slurmd_matching(self, tree: CgroupTree) -> SlurmdProcess | None:
        """Return the slurmd that has the tree's name, or that runs in the tree's container."""
        containers = {other.container for other in self.search.trees}
        matching = []
        for slurmd in self._slurmds:
            if tree.node:
                is_match = slurmd.node_name == tree.node
            else:
                is_match = _innermost_container(slurmd, containers) == tree.container
            if is_match:
                matching.append(slurmd)
        return _only_slurmd(matching)

    def slurmd_of(self, tree: CgroupTree) -> SlurmdProcess | None:
        """Return the slurmd that matches a tree. A host's only tree is also its main slurmd's."""
        slurmd = self.slurmd_matching(tree)
        if not slurmd and len(self.search.trees) == 1:
            return self.main_slurmd
        return slurmd

    def name_on_sockets(self, slurmd: SlurmdProcess | None, conf: SlurmdConf) -> str:
        """Return the NodeName on the sockets of running steps, if all have the same."""
        from .slurmd_process import nodes_with_steps

        spool_dir = conf.slurm.values.get("slurmdspooldir", _DEFAULT_SPOOL_DIR)
        spool_dir = spool_dir.replace("%h", self.short_hostname)
        names: set[str] = set()
        if slurmd:
            # Only root may look into a container in this way.
            names = nodes_with_steps(self.host, f"/proc/{slurmd.pid}/root{spool_dir}")
        if not names and len(self.search.trees) <= 1:
            names = nodes_with_steps(self.host, spool_dir)
        return names.pop() if len(names) == 1 else ""

    # slurm.conf

    @cached_property
    def main_conf(self) -> SlurmdConf:
        """The slurm.conf of the host's main slurmd."""
        return self._named_conf(self.main_prolog_name) or self.conf_of_slurmd(self.main_slurmd)

    def conf_of_node(self, prolog_name: str | None, tree: CgroupTree) -> SlurmdConf:
        """Return the slurm.conf of the node that has this tree, and this name in the Prolog."""
        return self._named_conf(prolog_name) or self.conf_of_slurmd(self.slurmd_of(tree))

    def conf_of_slurmd(self, slurmd: SlurmdProcess | None) -> SlurmdConf:
        """Return the slurm.conf that a slurmd reads, or with None the one in the usual place."""
        return self._confs.of_slurmd(slurmd)

    def _named_conf(self, prolog_name: str | None) -> SlurmdConf | None:
        """Return the slurm.conf that our config names, or else the node's newest record."""
        if configured := self._confs.configured():
            return configured
        record = self._latest_records.get(prolog_name or "")
        if record and record.slurm_conf:
            return self._confs.named_by_slurmd(record.slurm_conf)
        return None


def _only_slurmd(slurmds: list[SlurmdProcess]) -> SlurmdProcess | None:
    """Return the first if all are one slurmd, whose children have its command line for a moment."""
    distinct = {(slurmd.node_name, slurmd.slurm_conf, *slurmd.cgroups) for slurmd in slurmds}
    return slurmds[0] if len(distinct) == 1 else None


def _innermost_container(slurmd: SlurmdProcess, containers: set[str]) -> str | None:
    """Return the deepest of these cgroups that the slurmd is in."""
    around_slurmd = []
    for container in containers:
        if any(f"{cgroup}/".startswith(f"{container}/") for cgroup in slurmd.cgroups):
            around_slurmd.append(container)
    return max(around_slurmd, key=len, default=None)
