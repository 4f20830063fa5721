"""Who this host is to Slurm: its slurmds, each with its name, its cgroups and its settings.

Each fact comes from the first of these that has it: our config, the Prolog's records, the running
slurmd, and that slurmd's slurm.conf. What none of them says is noted as a doubt.
"""

from __future__ import annotations

from binascii import crc32
from typing import Optional

from msgspec import Struct

from ...config import Config
from ...model.local_jobs import NodeSettings
from ...model.snapshot import Dataset
from .cgroups import has_process
from .evidence import Evidence
from .limits import MIB
from .slurmd_conf import node_settings
from .trees import MAX_CGROUPS, MOUNT, CgroupTree, job_names

_UNKNOWN_NAME = (
    "nothing tells this host's NodeName, so it is tagged with its host name; set node_name,"
    " or install the Prolog of `slurm-collectors setup prolog`"
)
_UNKNOWN_AMONG_SEVERAL = (
    "this host has several slurmds, and each whose NodeName is unknown is tagged with {tag};"
    " start each slurmd with -N, or run an agent in each one's container"
)


class SlurmNode(Struct):
    """One slurmd on this host."""

    name: str
    trees: list[CgroupTree]
    settings: NodeSettings
    prolog_name: Optional[str] = None
    """The name under which the Prolog keeps its records, if it has run."""


class HostIdentity(Struct):
    """Who this host is. A recording keeps it, so its fields' names are part of that format."""

    name: str
    """The host's NodeName. Its short host name if that is unknown, or if it has several."""
    cluster: Optional[str] = None
    nodes: list[SlurmNode] = []
    """The nodes to report on, all of which have cgroups."""
    mount: str = MOUNT
    doubts: list[str] = []
    """Why the names or the nodes may be wrong."""
    refusal: str = ""
    """The error for a cgroup that could not be searched, if any."""
    other_nodes: list[str] = []
    """The host's nodes that `node_name` leaves out."""


HOST_IDENTITY: Dataset[HostIdentity] = Dataset("host_identity")


def identify_host(config: Config, hostname: str, is_known_node: bool) -> HostIdentity:
    """Return who this host is to Slurm, with no RPC.

    Unless `is_known_node`, a host without Slurm's cgroups is spared the search for a slurmd.
    """
    evidence = Evidence(config, hostname, is_known_node)
    mount = evidence.search.mount
    identity = HostIdentity(config.node_name or evidence.short_hostname, mount=mount)
    if evidence.search.is_cut_short:
        identity.doubts.append(
            f"a slurmd's jobs may be missed, since the search ends after {MAX_CGROUPS:,} cgroups"
        )
    trees_by_name = _name_trees(evidence, identity.doubts)
    for name, trees in trees_by_name.items():
        if config.node_name and name != config.node_name:
            identity.other_nodes.append(name)
        else:
            is_alone = len(trees_by_name) == 1
            identity.nodes.append(_describe_node(evidence, name, trees, is_alone))
    if len(identity.nodes) == 1:
        identity.name = identity.nodes[0].name
    elif not identity.nodes:
        identity.name = _name_of_only_slurmd(evidence) or evidence.short_hostname
    identity.cluster = _cluster_name(evidence, identity.nodes, identity.doubts) or None
    identity.refusal = evidence.host.refusal_below(mount)
    return identity


# Which trees are Slurm's


def _slurms_trees(evidence: Evidence) -> list[CgroupTree]:
    """Return the trees without any that only has such a name, or that a slurmd has left behind."""
    trees = evidence.search.trees
    if len(trees) == 1 and not trees[0].node:
        return trees
    in_use = [tree for tree in trees if _is_in_use(evidence, tree)]
    if in_use:
        return in_use
    # An idle node whose slurmd we cannot see shows nothing but its tree.
    with_usual_name = [tree for tree in trees if not tree.node]
    return with_usual_name[:1]


def _is_in_use(evidence: Evidence, tree: CgroupTree) -> bool:
    if tree.node:
        known_names = (evidence.configured_name, evidence.short_hostname, *evidence.prolog_names)
        # Unlike v1's `slurm_NAME`, `NAME_slurmstepd.scope` is no name that others choose.
        if tree.version == 2 or tree.node in known_names:
            return True
    if job_names(evidence.host, tree):
        return True
    # Under v2, a slurmstepd stays in `system` to keep the scope alive.
    for path in tree.paths.values():
        if has_process(evidence.host, f"{path}/system", depth=0):
            return True
    if tree.node and evidence.main_conf.slurm.node(tree.node) is not None:
        return True
    return evidence.slurmd_matching(tree) is not None


# Whose each tree is


def _name_trees(evidence: Evidence, doubts: list[str]) -> dict[str, list[CgroupTree]]:
    """Return Slurm's trees by their NodeNames, and add to `doubts` where a name is a stand-in."""
    trees = _slurms_trees(evidence)
    if len(trees) == 1:
        name = _name_of_only_tree(evidence, trees[0])
        if not name:
            doubts.append(_UNKNOWN_NAME)
        return {name or evidence.short_hostname: trees}
    trees_by_name: dict[str, list[CgroupTree]] = {}
    nameless = []
    for tree in trees:
        name = tree.node or _name_among_several(evidence, tree, trees)
        if name:
            trees_by_name.setdefault(name, []).append(tree)
        else:
            nameless.append(tree)
    if not nameless:
        return trees_by_name
    configured_name = evidence.configured_name
    if not configured_name:
        doubts.append(_UNKNOWN_AMONG_SEVERAL.format(tag="the host name and a checksum"))
        for tree in nameless:
            checksum = crc32(tree.name.encode())
            trees_by_name[f"{evidence.short_hostname}-{checksum:08x}"] = [tree]
    elif configured_name not in trees_by_name:
        trees_by_name[configured_name] = nameless
        if len(nameless) > 1:
            doubts.append(_UNKNOWN_AMONG_SEVERAL.format(tag=configured_name))
    return trees_by_name


def _name_of_only_tree(evidence: Evidence, tree: CgroupTree) -> str:
    name = tree.node
    if not name and not evidence.configured_name and len(evidence.prolog_names) > 1:
        # The last Prolog may be that of another slurmd, which has since gone.
        name = _name_among_several(evidence, tree, [tree])
    return name or _name_of_only_slurmd(evidence)


def _name_among_several(evidence: Evidence, tree: CgroupTree, trees: list[CgroupTree]) -> str:
    """Return the name of one of `trees`, from its slurmd or its jobs' records, or nothing."""
    if slurmd := evidence.slurmd_matching(tree):
        if slurmd.node_name and not slurmd.is_future:
            return slurmd.node_name
        if name := evidence.name_on_sockets(slurmd, evidence.conf_of_slurmd(slurmd)):
            return name
    candidates = evidence.nodes_with_records_of(tree)
    # A job that spans both nodes has a record on each, but another job may tell them apart.
    for other in trees:
        if other is not tree and len(candidates) > 1:
            names_of_other = {other.node} if other.node else evidence.nodes_with_records_of(other)
            if len(names_of_other) == 1:
                candidates -= names_of_other
    return candidates.pop() if len(candidates) == 1 else ""


def _name_of_only_slurmd(evidence: Evidence) -> str:
    """Return the NodeName of a host that has one slurmd, or nothing if no source has it."""
    if name := evidence.configured_name or evidence.main_prolog_name:
        return name
    slurmd = evidence.main_slurmd
    if slurmd and slurmd.node_name and not slurmd.is_future:
        return slurmd.node_name
    if name := evidence.name_on_sockets(slurmd, evidence.main_conf):
        return name
    if slurmd and slurmd.is_future:
        return ""
    if slurmd and slurmd.is_dynamic:
        # It is named as its host, and a container has another host name than ours.
        is_in_container = any(tree.container for tree in evidence.search.trees)
        return "" if is_in_container else evidence.short_hostname
    return _name_in_slurm_conf(evidence)


def _name_in_slurm_conf(evidence: Evidence) -> str:
    """Return the NodeName that slurm.conf has for this host, if it has just one."""
    # slurmd looks for its short host name, then for the full one, and then for localhost.
    hostnames = [evidence.short_hostname]
    if evidence.hostname != evidence.short_hostname:
        hostnames.append(evidence.hostname)
    hostnames.append("localhost")
    for hostname in hostnames:
        if names := evidence.main_conf.slurm.nodes_of_host(hostname):
            return names[0] if len(names) == 1 else ""
    return ""


# Each node's settings and cluster


def _describe_node(
    evidence: Evidence, name: str, trees: list[CgroupTree], is_alone: bool
) -> SlurmNode:
    tree = trees[0]
    prolog_name = None
    if name in evidence.prolog_names:
        prolog_name = name
    elif is_alone and not tree.node and evidence.main_prolog_name:
        # `node_name` may be another name than Slurm's.
        prolog_name = evidence.main_prolog_name
    conf = evidence.conf_of_node(prolog_name, tree)
    node_line = conf.slurm.node(prolog_name or name)
    if node_line is None:
        node_line = _line_of_dynamic_node(evidence, tree)
    return SlurmNode(name, trees, node_settings(conf, node_line), prolog_name)


def _line_of_dynamic_node(evidence: Evidence, tree: CgroupTree) -> dict[str, str] | None:
    """Return the settings of a node that slurmd -Z made, whose memory is the host's by default."""
    slurmd = evidence.slurmd_of(tree)
    if not slurmd or not slurmd.is_dynamic:
        return None
    node_line = dict(slurmd.node_settings)
    if memory := evidence.host.total_memory():
        node_line.setdefault("realmemory", str(memory // MIB))
    return node_line


def _cluster_name(evidence: Evidence, nodes: list[SlurmNode], doubts: list[str]) -> str:
    """Return the nodes' cluster, or nothing if it is unknown. Several add to `doubts`."""
    if not nodes:
        return evidence.recorded_cluster(evidence.main_prolog_name) or evidence.main_conf.cluster
    clusters = set()
    for node in nodes:
        cluster = evidence.recorded_cluster(node.prolog_name)
        if not cluster:
            cluster = evidence.conf_of_node(node.prolog_name, node.trees[0]).cluster
        if cluster:
            clusters.add(cluster)
    if len(clusters) > 1:
        doubts.append(
            f"this host's slurmds belong to the clusters {', '.join(sorted(clusters))}, and one tag"
            " stands for all; give each slurmd a config with its node_name"
        )
    return min(clusters, default="")
