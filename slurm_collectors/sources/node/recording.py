"""The file `local_jobs.json` of a recording: who the host was, and what each look at it saw."""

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
    identity: HostIdentity
    samples: list[Sample] = []


class _Layout(msgspec.Struct):
    """Only format 3 and later have this key."""

    identity: Optional[dict[str, object]] = None


class _OldSettings(msgspec.Struct):
    slurm: Optional[dict[str, str]] = None
    cgroup: Optional[dict[str, str]] = None
    whole_gpu_nodes: Optional[list[str]] = None
    """Hostlists of the nodes that have no shards and no MPS. None if the cluster has neither."""
    is_unreadable: bool = False


class _OldRecording(msgspec.Struct):
    """Of formats 1 and 2, which leave the search for Slurm's cgroups to the replay."""

    node: str
    cluster: Optional[str]
    settings: _OldSettings
    samples: list[Sample] = []


def encode(recording: Recording) -> bytes:
    return msgspec.json.format(msgspec.json.encode(recording), indent=1) + b"\n"


def decode(data: bytes) -> Recording:
    try:
        if msgspec.json.decode(data, type=_Layout).identity is None:
            return _upgrade(msgspec.json.decode(data, type=_OldRecording))
        return msgspec.json.decode(data, type=Recording)
    except msgspec.MsgspecError as error:
        raise SourceError(f"the recording's {FILE} is damaged: {error}") from None


def _upgrade(old: _OldRecording) -> Recording:
    mount = (old.settings.cgroup or {}).get("cgroupmountpoint", MOUNT).rstrip("/")
    identity = HostIdentity(old.node, old.cluster, mount=mount)
    if not old.samples:
        return Recording(identity)
    host = Host(None, old.samples[-1])
    recorded = recorded_nodes(host)
    nodes: dict[str, SlurmNode] = {}
    for tree in TreeSearch(host, mount).trees:
        # The recording has looked only into the trees of the nodes that it was made for.
        if host.sample.folders.keys().isdisjoint(tree.paths.values()):
            continue
        name = tree.node or old.node
        if name not in nodes:
            nodes[name] = SlurmNode(name, [], _upgrade_settings(old.settings, name))
        nodes[name].trees.append(tree)
        if name in recorded:
            nodes[name].prolog_name = name
        elif len(recorded) == 1 and not tree.node:
            nodes[name].prolog_name = recorded[0]
    identity.nodes = list(nodes.values())
    if not nodes:
        identity.refusal = host.refusal_below(mount)
    return Recording(identity, old.samples)


def _upgrade_settings(old: _OldSettings, node: str) -> NodeSettings:
    settings = NodeSettings(old.slurm, old.cgroup)
    if old.slurm is None or old.is_unreadable:
        settings.problem = "the recorded host could not read slurm.conf or cgroup.conf"
    if old.whole_gpu_nodes is None or any(
        hostlists.contains(names, node) for names in old.whole_gpu_nodes
    ):
        settings.has_shards = False
    return settings
