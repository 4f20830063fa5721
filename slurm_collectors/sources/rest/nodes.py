"""`/nodes`, `/node/NAME` and `/partitions`."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Optional

from msgspec import Meta, Struct

from ...errors import SourceError
from ...model.nodes import Node, Partition
from ...model.snapshot import Reading
from .. import gres
from ..tres import MIB, resources
from .decode import Envelope, Number, Text, Words, rows, whole, words

_Count = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]


class _Energy(Struct):
    current_watts: Number = None


class _Node(Struct, gc=False):
    name: Text
    state: Words
    partitions: Words
    cpus: _Count
    alloc_cpus: _Count
    real_memory: _Count
    alloc_memory: _Count
    gres: Text
    gres_used: Text
    tres: Text = None
    cpu_load: Number = None
    reason: Text = None
    reason_changed_at: Number = None
    # Only in v0.0.38.
    state_flags: Words = None
    free_memory: Number = None
    # From v0.0.39.
    effective_cpus: Number = None
    specialized_memory: Number = None
    free_mem: Number = None
    energy: Optional[_Energy] = None


class _State(Struct):
    state: Words


class _Partition(Struct):
    name: str
    # The first is v0.0.38's.
    state: Words = None
    partition: Optional[_State] = None


def parse_nodes(members: Envelope, reading: Reading, tracked: set[str]) -> list[Node]:
    """Adds to `tracked` the TRES that the nodes list, which are those in AccountingStorageTRES."""
    nodes = list(filter(None, rows(members, "nodes", _Node, partial(_node, tracked), reading)))
    if not nodes and not reading.rejected:
        raise SourceError("slurmrestd lists no nodes; does PrivateData hide them from this user?")
    reading.rows = len(nodes)
    return nodes


def _node(tracked: set[str], row: _Node) -> Node | None:
    # The controller blanks the name of a node that it hides, such as a FUTURE one.
    if not row.name:
        return None
    base, *flags = (word.upper() for word in words(row.state) + words(row.state_flags))
    tracked.update(item.partition("=")[0].lower() for item in words(row.tres))
    free = whole(row.free_memory if row.free_mem is None else row.free_mem)
    load = whole(row.cpu_load)
    return Node(
        name=row.name,
        state=base,
        flags=frozenset(flags),
        partitions=tuple(dict.fromkeys(words(row.partitions))),
        cpus=whole(row.effective_cpus) or resources(row.tres or "").cpus or row.cpus,
        cpus_allocated=row.alloc_cpus,
        memory=max(0, row.real_memory - (whole(row.specialized_memory) or 0)) * MIB,
        memory_allocated=row.alloc_memory * MIB,
        gpus=gres.gpus(row.gres or "", row.gres_used or ""),
        cpus_installed=row.cpus,
        memory_installed=row.real_memory * MIB,
        os_memory_free=None if free is None else free * MIB,
        load=None if load is None else load / 100,
        # A node with no energy plugin reports 0.
        watts=(whole(row.energy.current_watts) or None) if row.energy else None,
        reason=row.reason or "",
        reason_time=(whole(row.reason_changed_at) or None) if row.reason else None,
    )


def parse_partitions(members: Envelope, reading: Reading) -> list[Partition]:
    partitions = list(rows(members, "partitions", _Partition, _partition, reading))
    reading.rows = len(partitions)
    return partitions


def _partition(row: _Partition) -> Partition:
    state = words(row.partition.state if row.partition else row.state)
    if not state:
        raise ValueError("a partition with no state")
    return Partition(row.name, state == ["UP"])
