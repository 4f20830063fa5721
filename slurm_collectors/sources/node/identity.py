"""Who this host is to Slurm: its slurmds, each with its name, its cgroups and its settings.

Each fact comes from the first of these that has it: our config, the Prolog's records, the running
slurmd, and that slurmd's slurm.conf. What none of them says is noted as a doubt.
"""

from __future__ import annotations

import zlib
from functools import cached_property
from typing import Optional

from msgspec import Struct

from ...config import Config
from ...model.local_jobs import NodeSettings
from ...model.snapshot import Dataset
from . import prolog
from .cgroups import processes
from .host import open_host
from .settings import ConfChooser, SlurmdConf, node_settings
from .slurmd import SlurmdProcess, container_of, find_slurmds, nodes_with_steps
from .trees import MAX_CGROUPS, MOUNT, CgroupTree, TreeSearch, job_names

_DEFAULT_SPOOL = "/var/spool/slurmd"
_SEVERAL = "this host has several slurmds, and each whose NodeName is unknown"
_NAME_THEM = "start each slurmd with -N, or run an agent in each one's container"


class SlurmNode(Struct):
    """One slurmd on this host."""

    name: str
    trees: list[CgroupTree]
    settings: NodeSettings
    prolog_name: Optional[str] = None
    """The name under which the Prolog keeps its records, if it has run."""


class HostIdentity(Struct):
    name: str
    """The host's NodeName. Its short host name if that is unknown, or if it has several."""
    cluster: Optional[str] = None
    nodes: list[SlurmNode] = []
    """Those that have cgroups."""
    mount: str = MOUNT
    doubts: list[str] = []
    """Why the names or the nodes may be wrong."""
    refusal: str = ""
    """Which cgroup could not be searched, if any."""
    other_nodes: list[str] = []
    """Those that `node_name` leaves out."""


HOST_IDENTITY: Dataset[HostIdentity] = Dataset("host_identity")


def identify_host(config: Config, hostname: str, is_known_node: bool) -> HostIdentity:
    """Unless `is_known_node`, a host without Slurm's cgroups is spared the search for a slurmd."""
    return _Inquiry(config, hostname, is_known_node).identity()


class _Inquiry:
    """Asks each source at most once, and only for what the sources before it do not have."""

    def __init__(self, config: Config, hostname: str, is_known_node: bool) -> None:
        self._config = config
        self._hostname = hostname
        self._short_name = hostname.partition(".")[0]
        self._is_known_node = is_known_node
        self._host = open_host(config.local_jobs.root)
        self._confs = ConfChooser(config)
        self._recorded = prolog.recorded_nodes(self._host)
        self._latest = {name: prolog.latest_record(self._host, name) for name in self._recorded}
        self._search = TreeSearch(self._host)
        self._doubts: list[str] = []

    def identity(self) -> HostIdentity:
        mount = self._main_conf.cgroup.values.get("cgroupmountpoint", MOUNT).rstrip("/")
        if mount != MOUNT:
            self._search = TreeSearch(self._host, mount)
        if self._search.is_cut_short:
            self._doubts.append(f"the search for Slurm's cgroups ends after {MAX_CGROUPS:,} others")
        trees_by_name = self._name_trees(self._slurms_trees())
        wanted = self._config.node_name
        identity = HostIdentity(wanted or self._short_name, mount=mount, doubts=self._doubts)
        for name, trees in trees_by_name.items():
            if wanted and name != wanted:
                identity.other_nodes.append(name)
            else:
                identity.nodes.append(self._node(name, trees, is_alone=len(trees_by_name) == 1))
        if len(identity.nodes) == 1:
            identity.name = identity.nodes[0].name
        elif not identity.nodes:
            identity.name = self._only_name or self._short_name
        identity.cluster = self._cluster(identity.nodes) or None
        identity.refusal = self._host.refusal_below(mount)
        return identity

    # Which trees are Slurm's, and whose each is

    def _slurms_trees(self) -> list[CgroupTree]:
        """Leave out a cgroup that only has such a name, or that a slurmd has left behind."""
        trees = self._search.trees
        if len(trees) == 1 and not trees[0].node:
            return trees
        confirmed = [tree for tree in trees if self._is_in_use(tree)]
        return confirmed or [tree for tree in trees if not tree.node][:1]

    def _is_in_use(self, tree: CgroupTree) -> bool:
        if tree.node:
            known_names = (self._config.node_name, self._short_name, *self._recorded)
            # Unlike v1's `slurm_NAME`, `NAME_slurmstepd.scope` is no name that others choose.
            if tree.version == 2 or tree.node in known_names:
                return True
        if job_names(self._host, tree):
            return True
        # Under v2, a slurmstepd stays in `system` to keep the scope alive.
        if any(any(processes(self._host, f"{path}/system", 0)) for path in tree.paths.values()):
            return True
        if tree.node and self._main_conf.slurm.node(tree.node) is not None:
            return True
        return self._process_of(tree) is not None

    def _name_trees(self, trees: list[CgroupTree]) -> dict[str, list[CgroupTree]]:
        if len(trees) == 1:
            return {self._name_of_only_tree(trees[0]): trees}
        trees_by_name: dict[str, list[CgroupTree]] = {}
        nameless = []
        for tree in trees:
            if name := tree.node or self._name_among_several(tree, trees):
                trees_by_name.setdefault(name, []).append(tree)
            else:
                nameless.append(tree)
        wanted = self._config.node_name
        if nameless and not wanted:
            self._doubts.append(f"{_SEVERAL} goes by the host name and a number; {_NAME_THEM}")
            for tree in nameless:
                checksum = zlib.crc32(tree.name.encode())
                trees_by_name[f"{self._short_name}-{checksum:08x}"] = [tree]
        elif nameless and wanted and wanted not in trees_by_name:
            trees_by_name[wanted] = nameless
            if len(nameless) > 1:
                self._doubts.append(f"{_SEVERAL} is counted as {wanted}; {_NAME_THEM}")
        return trees_by_name

    def _name_of_only_tree(self, tree: CgroupTree) -> str:
        name = tree.node
        if not name and not self._config.node_name and len(self._recorded) > 1:
            # The last Prolog may be that of another slurmd, which has since gone.
            name = self._name_among_several(tree, [tree])
        return name or self._only_name or self._host_name_in_doubt()

    def _host_name_in_doubt(self) -> str:
        self._doubts.append(
            "nothing tells this host's NodeName, so it goes by its host name; set node_name,"
            " or install the Prolog of `slurm-collectors setup prolog`"
        )
        return self._short_name

    def _name_among_several(self, tree: CgroupTree, trees: list[CgroupTree]) -> str:
        """Return the name of one of several trees, from its slurmd or from its jobs' records."""
        process = self._process_of(tree)
        if process and process.node_name and not process.is_future:
            return process.node_name
        if process and (name := self._name_on_sockets(process, self._confs.of_process(process))):
            return name
        candidates = self._nodes_with_records_of(tree)
        # A job that spans both nodes has a record on each, but another job may tell them apart.
        for other in trees:
            if other is not tree and len(candidates) > 1:
                taken = {other.node} if other.node else self._nodes_with_records_of(other)
                if len(taken) == 1:
                    candidates = candidates - taken
        return next(iter(candidates)) if len(candidates) == 1 else ""

    def _nodes_with_records_of(self, tree: CgroupTree) -> set[str]:
        """Return the nodes that have a record of each of the tree's recorded jobs."""
        nodes_by_job = []
        for job in job_names(self._host, tree):
            nodes = {name for name in self._recorded if prolog.has_record(self._host, name, job)}
            if nodes:
                nodes_by_job.append(nodes)
        return set.intersection(*nodes_by_job) if nodes_by_job else set()

    @cached_property
    def _only_name(self) -> str:
        """The NodeName of a host that has one slurmd, or nothing if no source has it."""
        if self._config.node_name or self._prolog_name:
            return self._config.node_name or self._prolog_name
        process = self._only_process
        if process and process.node_name and not process.is_future:
            return process.node_name
        if name := self._name_on_sockets(process, self._main_conf):
            return name
        if process and process.is_future:
            return ""
        if process and process.is_dynamic:
            # It is named as its host, which in a container is not ours.
            trees = self._search.trees
            is_contained = any(container_of(tree.name, tree.version) for tree in trees)
            return "" if is_contained else self._short_name
        names = self._names_in_slurm_conf()
        return names[0] if len(names) == 1 else ""

    def _name_on_sockets(self, process: SlurmdProcess | None, conf: SlurmdConf) -> str:
        """Return the NodeName on the sockets of running steps, if all have the same."""
        spool = conf.slurm.values.get("slurmdspooldir", _DEFAULT_SPOOL)
        spool = spool.replace("%h", self._short_name)
        names: set[str] = set()
        if process:
            # Only root may look into a container in this way.
            names = nodes_with_steps(self._host, f"/proc/{process.pid}/root{spool}")
        if not names and len(self._search.trees) <= 1:
            names = nodes_with_steps(self._host, spool)
        return names.pop() if len(names) == 1 else ""

    def _names_in_slurm_conf(self) -> list[str]:
        """slurmd looks for its short host name, then for the full one, and then for localhost."""
        for hostname in dict.fromkeys((self._short_name, self._hostname, "localhost")):
            if names := self._main_conf.slurm.nodes_of_host(hostname):
                return names
        return []

    # The Prolog

    @cached_property
    def _prolog_name(self) -> str:
        """The name with which the Prolog ran last. A node that was renamed has had others."""
        if self._config.node_name in self._recorded:
            return self._config.node_name or ""
        return max(self._recorded, key=self._last_prolog, default="")

    def _last_prolog(self, name: str) -> tuple[float, float]:
        """Order nodes by their last Prolog. Records of format 1 have only the wall clock's time."""
        record = self._latest.get(name)
        stat = self._host.stat(f"{prolog.FOLDER}/{name}")
        uptime = record.uptime if record else None
        return uptime or 0, -stat.age if stat else 0

    # The running slurmds

    @cached_property
    def _processes(self) -> list[SlurmdProcess]:
        trees = self._search.trees
        may_scan = self._is_known_node or bool(trees)
        return find_slurmds(self._host, len(trees) <= 1, may_scan)

    @cached_property
    def _only_process(self) -> SlurmdProcess | None:
        wanted = self._config.node_name
        named = [process for process in self._processes if process.node_name == wanted]
        return _the_one(named or self._processes)

    def _process_of(self, tree: CgroupTree) -> SlurmdProcess | None:
        """Return the slurmd that has the tree's name, or that runs in the tree's container."""
        if tree.node:
            return _the_one([each for each in self._processes if each.node_name == tree.node])
        containers = {container_of(other.name, other.version) for other in self._search.trees}
        own = container_of(tree.name, tree.version)
        return _the_one([each for each in self._processes if _innermost(each, containers) == own])

    # slurm.conf

    @cached_property
    def _main_conf(self) -> SlurmdConf:
        return self._conf_by_word(self._prolog_name) or self._confs.of_process(self._only_process)

    def _conf_by_word(self, prolog_name: str | None) -> SlurmdConf | None:
        """Return the slurm.conf that our config names, or else the Prolog."""
        if configured := self._confs.configured():
            return configured
        record = self._latest.get(prolog_name or "")
        if record and record.slurm_conf:
            return self._confs.named(record.slurm_conf)
        return None

    def _node(self, name: str, trees: list[CgroupTree], is_alone: bool) -> SlurmNode:
        prolog_name = name if name in self._recorded else None
        if is_alone and not prolog_name and not trees[0].node:
            # `node_name` may be another name than Slurm's.
            prolog_name = self._prolog_name or None
        conf = self._conf_of(prolog_name, trees[0])
        line = conf.slurm.node(prolog_name or name)
        if line is None:
            line = self._dynamic_line(self._slurmd_of(trees[0]))
        return SlurmNode(name, trees, node_settings(conf, line), prolog_name)

    def _conf_of(self, prolog_name: str | None, tree: CgroupTree) -> SlurmdConf:
        return self._conf_by_word(prolog_name) or self._confs.of_process(self._slurmd_of(tree))

    def _slurmd_of(self, tree: CgroupTree) -> SlurmdProcess | None:
        if len(self._search.trees) == 1:
            return self._process_of(tree) or self._only_process
        return self._process_of(tree)

    def _dynamic_line(self, process: SlurmdProcess | None) -> dict[str, str] | None:
        """Return the settings of a node that slurmd -Z made, whose memory is the host's."""
        if not process or not process.is_dynamic:
            return None
        line = dict(process.node_settings)
        if memory := self._host.total_memory():
            line.setdefault("realmemory", str(memory >> 20))
        return line

    def _cluster(self, nodes: list[SlurmNode]) -> str:
        if not nodes:
            return self._recorded_cluster(self._prolog_name) or self._main_conf.cluster
        clusters = []
        for node in nodes:
            cluster = self._recorded_cluster(node.prolog_name)
            clusters.append(cluster or self._conf_of(node.prolog_name, node.trees[0]).cluster)
        known = sorted(set(clusters) - {""})
        if len(known) > 1:
            self._doubts.append(
                f"this host's slurmds belong to the clusters {', '.join(known)}, and one tag"
                " stands for all; give each slurmd a config with its node_name"
            )
        return known[0] if known else ""

    def _recorded_cluster(self, prolog_name: str | None) -> str:
        record = self._latest.get(prolog_name or "")
        return record.cluster if record else ""


def _the_one(slurmds: list[SlurmdProcess]) -> SlurmdProcess | None:
    """Return the first if all are one slurmd, whose children have its command line for a moment."""
    kinds = {(each.node_name, each.slurm_conf, *each.cgroups) for each in slurmds}
    return slurmds[0] if len(kinds) == 1 else None


def _innermost(process: SlurmdProcess, containers: set[str]) -> str | None:
    """Return the deepest of these cgroups that the process is in."""
    holding = [
        container
        for container in containers
        if any(f"{cgroup}/".startswith(f"{container}/") for cgroup in process.cgroups)
    ]
    return max(holding, key=len, default=None)
