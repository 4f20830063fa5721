"""The file `local_jobs.json` of a recording: who the host was, and the samples taken of it."""

from __future__ import annotations

from typing import Optional

import msgspec

from ... import hostlists
from ...errors import SourceError
from ...model.local_jobs import NodeSettings
from .host import Host, Sample
from .identity import HostIdentity, SlurmNode
from .prolog import recorded_nodes
from .trees import MOUNT, TreeSearch

FILE = "local_jobs.json"


class Recording(msgspec.Struct):
    """The file in format 3.

    {"identity": {"name": "node1", "cluster": "lab", "nodes": [...]}, "samples": [{"uptime": ...}]}
    """

    identity: HostIdentity
    samples: list[Sample] = []


class _Layout(msgspec.Struct):
    """Just enough of the file to tell its format: `identity` came with format 3."""

    identity: Optional[dict[str, object]] = None


class _OldSettings(msgspec.Struct):
    """What formats 1 and 2 keep of slurm.conf and cgroup.conf."""

    slurm: Optional[dict[str, str]] = None
    cgroup: Optional[dict[str, str]] = None
    whole_gpu_nodes: Optional[list[str]] = None
    """Hostlists of the nodes that have no shards and no MPS. None if the cluster has neither."""
    is_unreadable: bool = False


class _OldRecording(msgspec.Struct):
    """The file in formats 1 and 2, which leave the search for Slurm's cgroups to the replay.

    {"node": "node1", "cluster": "lab", "settings": {"slurm": {...}}, "samples": [{"uptime": ...}]}
    """

    node: str
    cluster: Optional[str]
    settings: _OldSettings
    samples: list[Sample] = []


def encode(recording: Recording) -> bytes:
    """Return the file's content, in the newest format."""
    return msgspec.json.format(msgspec.json.encode(recording), indent=1) + b"\n"


def decode(data: bytes) -> Recording:
    """Return the recording in a file of any format."""
    try:
        if msgspec.json.decode(data, type=_Layout).identity is None:
            return _upgrade(msgspec.json.decode(data, type=_OldRecording))
        return msgspec.json.decode(data, type=Recording)
    except msgspec.MsgspecError as error:
        raise SourceError(f"the recording's {FILE} is damaged: {error}") from None


def _upgrade(old: _OldRecording) -> Recording:
    cgroup_conf = old.settings.cgroup or {}
    mount = cgroup_conf.get("cgroupmountpoint", MOUNT).rstrip("/")
    identity = HostIdentity(old.node, old.cluster, mount=mount)
    if not old.samples:
        return Recording(identity)
    host = Host(None, old.samples[-1])
    prolog_names = recorded_nodes(host)
    nodes: dict[str, SlurmNode] = {}
    for tree in TreeSearch(host, mount).trees:
        # The recording has looked only into the trees of the nodes that it was made for.
        if host.sample.folders.keys().isdisjoint(tree.paths.values()):
            continue
        name = tree.node or old.node
        if name not in nodes:
            nodes[name] = SlurmNode(name, [], _upgrade_settings(old.settings, name))
        nodes[name].trees.append(tree)
        if name in prolog_names:
            nodes[name].prolog_name = name
        elif len(prolog_names) == 1 and not tree.node:
            nodes[name].prolog_name = prolog_names[0]
    identity.nodes = list(nodes.values())
    if not nodes:
        identity.refusal = host.refusal_below(mount)
    return Recording(identity, old.samples)


def _upgrade_settings(old: _OldSettings, node: str) -> NodeSettings:
    settings = NodeSettings(old.slurm, old.cgroup)
    if old.slurm is None or old.is_unreadable:
        settings.problem = "the recorded host could not read slurm.conf or cgroup.conf"
    is_in_list = any(hostlists.contains(names, node) for names in old.whole_gpu_nodes or ())
    if old.whole_gpu_nodes is None or is_in_list:
        settings.has_shards = False
    return settings
