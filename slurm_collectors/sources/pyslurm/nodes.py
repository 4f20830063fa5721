"""Turns the nodes and partitions that dump.py prints into records."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Optional, Union

from msgspec import Raw, Struct

from ...errors import UnsupportedError
from ...model.nodes import Node, Partition
from ...model.snapshot import SectionStatus
from .. import gres
from ..json_rows import decode_rows
from ..nodes import partition_from, split_state
from ..tres import MIB, amount

# The GRES that take up a GPU, or a part of one.
_GPU_GRES_NAMES = ("gpu", "shard", "mps")


class _NodeRow(Struct):
    """Memory is in MiB. A GRES is a name such as `gpu`, or a name and a type: `gpu:a100`."""

    name: str
    state: str
    partitions: list[str]
    total_cpus: int
    effective_cpus: Optional[int]
    allocated_cpus: int
    real_memory: Optional[int]
    allocated_memory: int
    memory_reserved_for_system: Optional[int]
    free_memory: Optional[int]
    cpu_load: float
    current_watts: Optional[int]
    reason: Optional[str]
    reason_time: Optional[int]
    configured_gres: dict[str, int]
    allocated_gres: dict[str, object]
    tracked_gres: list[str]
    """The node's GRES that AccountingStorageTRES has."""
    # Older recordings lack these.
    has_owner: bool = False
    mcs_label: Optional[str] = None
    sockets: Optional[int] = None
    available_features: Optional[list[str]] = None


# {"name": "a3", "state": "MIXED+DRAIN", "partitions": ["gpu", "all"], "total_cpus": 64,
#  "allocated_cpus": 4, "real_memory": 512000, "allocated_memory": 16384, "cpu_load": 19.8,
#  "configured_gres": {"gpu:a100": 4}, "allocated_gres": {"gpu": 1, "gpu:a100": 1},
#  "tracked_gres": ["gpu", "gpu:a100"], ...}
def parse_nodes(rows: Iterable[Raw], status: SectionStatus) -> list[Node]:
    """Return the nodes. Raises UnsupportedError if pyslurm cannot see which GPUs are in use."""
    return decode_rows(rows, _NodeRow, _node, status)


def _node(row: _NodeRow) -> Node:
    base_state, flags = split_state(row.state)
    distinct_partitions = dict.fromkeys(row.partitions)
    installed_mib = row.real_memory or 0
    system_mib = row.memory_reserved_for_system or 0
    configured_gres = ",".join(f"{name}:{count}" for name, count in row.configured_gres.items())
    used_gres = _gres_used(row)
    return Node(
        name=row.name,
        state=base_state,
        flags=flags,
        partitions=tuple(distinct_partitions),
        cpus=row.effective_cpus or row.total_cpus,
        cpus_allocated=row.allocated_cpus,
        memory=max(0, installed_mib - system_mib) * MIB,
        memory_allocated=row.allocated_memory * MIB,
        gpus=gres.gpus(configured_gres, used_gres),
        cpus_installed=row.total_cpus,
        memory_installed=installed_mib * MIB,
        os_memory_free=None if row.free_memory is None else row.free_memory * MIB,
        load=row.cpu_load,
        # A node with no energy plugin reports 0.
        watts=row.current_watts or None,
        reason=row.reason or "",
        reason_time=row.reason_time if row.reason else None,
        owned=row.has_owner or bool(row.mcs_label),
        sockets=row.sockets or 1,
        features=None if row.available_features is None else tuple(row.available_features),
        other_gres=gres.other_gres(configured_gres, used_gres),
    )


def _gres_used(row: _NodeRow) -> str:
    """Return the node's GresUsed, such as `gpu:a100:1`, worked out from its allocated TRES.

    A GRES that is no GPU is left out if TRES do not show its use.
    """
    # A type keeps its case in Gres, but not in TRES.
    allocated = {name.lower(): str(count) for name, count in row.allocated_gres.items()}
    items = []
    for gres_name in _GPU_GRES_NAMES:
        items += _used_by_type(row, gres_name, allocated)
    names = {configured.partition(":")[0] for configured in row.configured_gres}
    for gres_name in sorted(names.difference(_GPU_GRES_NAMES)):
        with contextlib.suppress(UnsupportedError):
            items += _used_by_type(row, gres_name, allocated)
    return ",".join(items)


def _used_by_type(row: _NodeRow, gres_name: str, allocated: dict[str, str]) -> list[str]:
    """Return an item of GresUsed for each type that the node has of one GRES.

    The TRES of the bare name, such as `gpu`, includes all its types, tracked or not. So one type
    that is not tracked is what is left of that total, but two cannot be told apart.
    """
    tracked_types = []
    other_types = []
    for configured in row.configured_gres:
        name, _, _ = configured.partition(":")
        if name != gres_name:
            continue
        if configured != gres_name and configured in row.tracked_gres:
            tracked_types.append(configured)
        else:
            other_types.append(configured)

    is_total_tracked = gres_name in row.tracked_gres
    if len(other_types) > 1 or (other_types and not is_total_tracked):
        # Whatever is in use would read as free.
        missing = ",".join(f"gres/{configured}" for configured in other_types)
        raise UnsupportedError(
            f"pyslurm sees what is in use on {row.name} only if AccountingStorageTRES has {missing}"
        )

    items = []
    left_of_total = amount(allocated.get(gres_name.lower(), "0"))
    for configured in tracked_types:
        used = amount(allocated.get(configured.lower(), "0"))
        items.append(f"{configured}:{used}")
        left_of_total -= used
    for configured in other_types:
        items.append(f"{configured}:{max(0, left_of_total)}")
    return items


class _PartitionRow(Struct):
    name: str
    state: str
    # Older recordings lack these. A limit may be the text UNLIMITED.
    is_root_only: bool = False
    requires_reservation: bool = False
    is_user_exclusive: bool = False
    oversubscribe: Optional[str] = None
    total_nodes: Optional[int] = None
    max_cpus_per_node: Union[int, str, None] = None
    max_cpus_per_socket: Union[int, str, None] = None
    select_type_parameters: list[str] = []
    priority_tier: Union[int, str, None] = None
    preempt_mode: Optional[str] = None
    qos: Optional[str] = None


# {"name": "cpu", "state": "UP", "is_root_only": false, "oversubscribe": "NO", "total_nodes": 7,
#  "max_cpus_per_node": "UNLIMITED", "priority_tier": 1, ...}
def parse_partitions(rows: Iterable[Raw], status: SectionStatus) -> list[Partition]:
    """Return the partitions, with their state and their policies."""
    return decode_rows(rows, _PartitionRow, _partition, status)


def _partition(row: _PartitionRow) -> Partition:
    policies = {
        "RootOnly": row.is_root_only,
        "ReqResv": row.requires_reservation,
        "ExclusiveUser": row.is_user_exclusive,
        "PriorityTier": row.priority_tier or 0,
        "PreemptMode": row.preempt_mode,
        "OverSubscribe": row.oversubscribe,
        "MaxCPUsPerNode": row.max_cpus_per_node,
        "MaxCPUsPerSocket": row.max_cpus_per_socket,
        "SelectTypeParameters": ",".join(row.select_type_parameters),
        "TotalNodes": row.total_nodes,
    }
    return partition_from(row.name, row.state, policies, row.qos)
