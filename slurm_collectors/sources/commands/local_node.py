"""`sinfo` for one node. `scontrol show node NAME` would fetch every node and then filter."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import SourceError
from ...model.nodes import LocalNode, Node, Partition
from ...model.snapshot import SectionStatus
from .. import gres
from ..nodes import partition_from, split_state
from ..tres import MIB
from .cells import number, parse_float, parse_int
from .nodes import BUSY_STATES

_BASIC_FIELDS = (
    "NodeList",
    "PartitionName",
    "Available",
    "StateComplete",
    "CPUsState",
    "Memory",
    "AllocMem",
    "FreeMem",
    "CPUsLoad",
    "Gres",
    "GresUsed",
)
# sinfo's names for the partition's policies that it shows, and scontrol's.
_POLICIES = {
    "OverSubscribe": "OverSubscribe",
    "MaxCPUsPerNode": "MaxCPUsPerNode",
    "Root": "RootOnly",
}
_FIELDS = (*_BASIC_FIELDS, *_POLICIES, "StateLong")
# A `|` ends each field. An older recording lacks StateLong, or the policies too.
_FIELD_COUNTS = (len(_FIELDS), len(_FIELDS) - 1, len(_BASIC_FIELDS))


def local_node_command(name: str) -> tuple[str, ...]:
    """Return the sinfo command for the node of that name."""
    fields = ",".join(f"{field}:|" for field in _FIELDS)
    # Without --local, a federation would add a sibling's node of that name, and give no GresUsed.
    return ("sinfo", "--local", "-a", "-h", "-N", f"--nodes={name}", "-O", fields)


# a3|gpu|up|mixed|4/60/0/64|512000|16384|23615|0.06|gpu:a100:4|gpu:a100:1|NO|UNLIMITED|no|mixed|
def parse_local_node(
    lines: Iterable[str], status: SectionStatus, expected_name: str = ""
) -> LocalNode:
    """Return the node and its partitions. sinfo prints a row for each partition."""
    node = None
    partitions = []
    for line in lines:
        if not line:
            continue
        try:
            row = _split_row(line)
            if not row["NodeList"]:
                # sinfo prints a row with no name for a partition that lacks the node.
                continue
            row_node = _node(row)
        except ValueError as error:
            _reject(line, error, status)
            continue
        _refuse_other_node(row_node.name, expected_name, node)
        node = row_node
        partitions.append(_partition(row))
    if node is None:
        raise SourceError(
            status.partial
            or "this host is in no partition; if Slurm knows it by another name, set node_name"
        )
    node.partitions = tuple(partition.name for partition in partitions)
    status.rows = 1
    return LocalNode(node, partitions)


def _split_row(line: str) -> dict[str, str]:
    """Return a row's cells by field. Raises ValueError if it has other fields."""
    *cells, _ = line.split("|")
    row = dict(zip(_FIELDS, cells))
    # The CPUs by state show that the cells have not moved, even in a row with no node.
    if len(cells) not in _FIELD_COUNTS or row["CPUsState"].count("/") != 3:
        raise ValueError("not the fields that sinfo was asked for")
    return row


def _reject(line: str, error: ValueError, status: SectionStatus) -> None:
    """Skip a line that cannot be read, or raise SourceError if it is long enough to hold a row."""
    if line.count("|") >= len(_BASIC_FIELDS):
        # Without that row's partition, the node could be counted in another bucket.
        raise SourceError(f"cannot read sinfo's row ({error}): {line[:200]!r}") from None
    status.reject(line, error)


def _refuse_other_node(name: str, expected_name: str, earlier_node: Node | None) -> None:
    """Raise SourceError if a row's name has text before it, or differs from an earlier row's."""
    has_text_before = expected_name != "" and name != expected_name and name.endswith(expected_name)
    has_changed = earlier_node is not None and name != earlier_node.name
    if has_text_before or has_changed:
        raise SourceError(
            f"sinfo printed a row for {name[:100]!r}; does a wrapper add text to its answer?"
        )


def _node(row: dict[str, str]) -> Node:
    """Return a row's node, without its partitions. Raises ValueError if it is unreadable."""
    # 20.11 has no StateComplete, and prints an empty cell for it.
    state, flags = split_state(row["StateComplete"] or row.get("StateLong", ""))
    # Allocated, idle, other and total.
    cpus_allocated, _, _, cpus = [number(count) for count in row["CPUsState"].split("/")]
    memory = number(row["Memory"]) * MIB
    free_mib = parse_int(row["FreeMem"])
    return Node(
        name=row["NodeList"],
        state=state,
        flags=flags,
        partitions=(),
        cpus=cpus,
        cpus_allocated=cpus_allocated,
        memory=memory,
        memory_allocated=number(row["AllocMem"]) * MIB,
        gpus=gres.gpus(row["Gres"], row["GresUsed"]),
        cpus_installed=cpus,
        memory_installed=memory,
        os_memory_free=None if free_mib is None else free_mib * MIB,
        load=parse_float(row["CPUsLoad"]),
        may_be_reserved=not row["StateComplete"] and state in BUSY_STATES,
    )


def _partition(row: dict[str, str]) -> Partition:
    policies = {key: row[field] for field, key in _POLICIES.items() if field in row}
    return partition_from(row["PartitionName"], row["Available"], policies)
