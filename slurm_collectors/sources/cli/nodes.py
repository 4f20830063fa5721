"""`scontrol show node` and `show partition`, and `sinfo` for one node."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from ...errors import SourceError
from ...model.nodes import LocalNode, Node, Partition
from ...model.snapshot import SectionStatus
from .. import gres
from ..jobs import array_tasks
from ..nodes import POLICY_KEYS, partition_from, split_state
from ..tres import MIB
from .cells import names, number, parse_float, parse_int, records_in

NODES = ("scontrol", "-a", "-F", "-d", "-o", "show", "node")
PARTITIONS = ("scontrol", "-a", "-o", "show", "partition")
RESERVED_NODES = ("sinfo", "--local", "-a", "-h", "-N", "--states=resv", "-o", "%N")

# Features, OS, Reason and Comment are free text, and may hold `State=DOWN` too. So each field is
# matched in order, together with the fixed neighbours that scontrol prints around it.
_CPUS = re.compile(
    r" CPUAlloc=([0-9]{1,20}) (?:CPUEfctv=([0-9]{1,20}) )?CPUTot=([0-9]{1,20}) CPULoad=([^ ]+) "
    r"(?=AvailableFeatures=(.*?) ActiveFeatures=|)"
)
_GRES = re.compile(
    r" Gres=([^ ]*) (?:GresDrain=[^ ]* )?(?:GresUsed=([^ ]*) )?"
    r" *(?:NodeAddr|NodeHostName|Port|Version|OS|RealMemory)="
)
_STATE = re.compile(
    r" RealMemory=([0-9]{1,20}) AllocMem=([0-9]{1,20}) FreeMem=([^ ]+)"
    r" Sockets=([0-9]{1,9}) Boards=[0-9]+ +"
    r"(?:(?:MemSpecLimit=([0-9]{1,20})|(?!State=)\w+=[^ ]*) +)*State=([^ ]+) ThreadsPerCore="
    r"(?=([0-9]+ TmpDisk=[0-9]+ Weight=[0-9]+ Owner=(?!N/A MCS_label=N/A ))|)"
)
_BUSY = ("MIXED", "ALLOCATED")
_CORES = re.compile(r" CoresPerSocket=(\d{1,9}) ")
_SET_ASIDE = re.compile(r" (?:CoreSpecCount=(\d{1,9})|CPUSpecList=([\d,-]+)) ")
_PARTITIONS = re.compile(r" (?:Partitions=(\S*) +)?BootTime=")
_WATTS = re.compile(r" CurrentWatts=(\S+) AveWatts=\S+(?: ExtSensors\w+=\S+)*(?: +(Reason=))?")
_REASON_STAMP = re.compile(r" \[[^\[\]@]*(?:@[^\[\]@]*)?@(\d{1,20})\]")
_AFTER_REASON = re.compile(
    r" (?:Comment|Extra|InstanceId|ReservationName|TLSCertTokenSet|Topology)="
)
PARTITION_ROW = re.compile(r"PartitionName=(\S+) .* State=(\w+) TotalCPUs=")
POLICY = re.compile(rf" ({'|'.join(POLICY_KEYS)})=([\w:,]*)")


def parse_nodes(lines: Iterable[str], status: SectionStatus) -> list[Node]:
    nodes: dict[str, Node] = {}
    for line in node_rows(lines):
        try:
            node = parse_node(line)
            nodes.setdefault(node.name, node)
        except ValueError as error:
            status.reject(line, error)
    if not nodes and not status.rejected:
        raise SourceError("scontrol lists no nodes; does PrivateData hide them from this user?")
    status.rows = len(nodes)
    return list(nodes.values())


def node_rows(lines: Iterable[str]) -> Iterator[str]:
    return records_in(lines, "NodeName=", " CPUAlloc=")


def node_parts(line: str) -> tuple[re.Match[str], ...]:
    cpus = _CPUS.search(line) if line.startswith("NodeName=") else None
    hardware = cpus and _GRES.search(line, cpus.end() - 1)
    state = hardware and _STATE.search(line, hardware.start())
    partitions = state and _PARTITIONS.search(line, state.end())
    if not (cpus and hardware and state and partitions):
        raise ValueError("not a whole node")
    return cpus, hardware, state, partitions


def parse_node(line: str) -> Node:
    cpus, hardware, state, partitions = node_parts(line)
    cpus_allocated, effective, total, load, features = cpus.groups()
    memory, allocated, free, sockets, set_aside, words, owner = state.groups()
    sizes = effective or total, total, memory, set_aside, sockets
    alike = _alike(sizes, features, hardware.groups(""), words, partitions[1], bool(owner))
    free_mib = parse_int(free)
    node = replace(alike)
    node.name = line[len("NodeName=") : line.index(" ")]
    node.cpus_allocated, node.memory_allocated = int(cpus_allocated), int(allocated) * MIB
    node.os_memory_free = None if free_mib is None else free_mib * MIB
    node.load = parse_float(load)
    if not effective:
        node.cpus = _effective_cpus(node, line, state[0])
        # LastBusyTime came with 21.08, as did the whole list of flags.
        node.may_be_reserved = node.state in _BUSY and " LastBusyTime=" not in line
    power = _WATTS.search(line, partitions.end())
    if power:
        # A node with no energy plugin reports 0.
        node.watts = parse_int(power[1]) or None
        if power[2]:
            node.reason, node.reason_time = _reason(line[power.end() :])
    return node


@lru_cache(maxsize=4096)
def _alike(
    sizes: tuple[str, ...],
    features: str | None,
    hardware: tuple[str, ...],
    state: str,
    partitions: str | None,
    owned: bool,
) -> Node:
    """What many nodes have in common, as a node to copy."""
    effective, cpus, memory, set_aside, sockets = (int(size or 0) for size in sizes)
    return Node(
        "",
        *split_state(state),
        partitions=names(partitions or ""),
        cpus=effective,
        cpus_allocated=0,
        memory=max(0, memory - set_aside) * MIB,
        memory_allocated=0,
        gpus=gres.gpus(*hardware),
        cpus_installed=cpus,
        memory_installed=memory * MIB,
        owned=owned,
        sockets=sockets,
        features=None if features is None else names(features),
    )


def _effective_cpus(node: Node, line: str, hardware: str) -> int:
    """20.11 prints no CPUEfctv, but only the cores or CPUs that are set aside."""
    total, set_aside, per_socket = node.cpus, _SET_ASIDE.search(hardware), _CORES.search(line)
    if not (set_aside and per_socket):
        return total
    threads = max(1, total // max(1, node.sockets * int(per_socket[1])))
    return max(
        0, total - (int(set_aside[1]) * threads if set_aside[1] else array_tasks(set_aside[2])[0])
    )


def mark_reserved(nodes: Iterable[Node], lines: Iterable[str]) -> None:
    """`lines` are the answer to RESERVED_NODES."""
    reserved = set(lines)
    for node in nodes:
        if node.name in reserved:
            node.flags |= {"RESERVED"}


def _reason(text: str) -> tuple[str, int | None]:
    stamp = _REASON_STAMP.search(text)
    if stamp:
        return text[: stamp.start()], int(stamp[1])
    return _AFTER_REASON.split(text)[0].strip(), None


def parse_partitions(lines: Iterable[str], status: SectionStatus) -> list[Partition]:
    partitions = []
    for line in lines:
        row = PARTITION_ROW.match(line)
        if row:
            partitions.append(partition_from(row[1], row[2], dict(POLICY.findall(line))))
        elif line.strip() and not line.startswith("No partitions in the system"):
            status.reject(line, "not a whole partition")
    status.rows = len(partitions)
    return partitions


_LOCAL_FIELDS = (
    "NodeList,PartitionName,Available,StateComplete,CPUsState,Memory,AllocMem,FreeMem,CPUsLoad,"
    "Gres,GresUsed"
)
# sinfo's names for the policies that it shows, and scontrol's. Older recordings have none.
_LOCAL_POLICIES = {
    "OverSubscribe": "OverSubscribe",
    "MaxCPUsPerNode": "MaxCPUsPerNode",
    "Root": "RootOnly",
}


def local_node_command(name: str) -> tuple[str, ...]:
    """`scontrol show node NAME` fetches every node and then filters; sinfo asks for the one."""
    wanted = (*_LOCAL_FIELDS.split(","), *_LOCAL_POLICIES, "StateLong")
    fields = ",".join(f"{field}:|" for field in wanted)
    # In a federation, sinfo would also give a sibling's node of that name, and no GresUsed.
    return ("sinfo", "--local", "-a", "-h", "-N", f"--nodes={name}", "-O", fields)


def parse_local_node(lines: Iterable[str], status: SectionStatus) -> LocalNode:
    """sinfo prints the node once for each of its partitions."""
    node, partitions = None, []
    for line in filter(None, lines):
        try:
            name, partition, available, *cells = line.split("|")
            if name:
                state, *figures = cells[:-1][:8]
                # 20.11 has no StateComplete, and prints an empty cell for it.
                node = _local_node(name, state or cells[-2], *figures)
                node.may_be_reserved = not state and node.state in _BUSY
                policies = dict(zip(_LOCAL_POLICIES.values(), cells[8:]))
                partitions.append(partition_from(partition, available, policies))
        except (TypeError, ValueError) as error:
            status.reject(line, error)
    if node is None:
        raise SourceError(
            status.partial
            or "this host is in no partition; if Slurm knows it by another name, set node_name"
        )
    node.partitions, status.rows = tuple(partition.name for partition in partitions), 1
    return LocalNode(node, partitions)


def _local_node(name: str, *cells: str) -> Node:
    state, cpus, memory, memory_allocated, free, load, gres_text, gres_used = cells
    allocated, _, _, total = map(number, cpus.split("/"))
    free_mib = parse_int(free)
    return Node(
        name,
        *split_state(state),
        partitions=(),
        cpus=total,
        cpus_allocated=allocated,
        memory=number(memory) * MIB,
        memory_allocated=number(memory_allocated) * MIB,
        gpus=gres.gpus(gres_text, gres_used),
        cpus_installed=total,
        memory_installed=int(memory) * MIB,
        os_memory_free=None if free_mib is None else free_mib * MIB,
        load=parse_float(load),
    )
