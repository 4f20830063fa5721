"""`scontrol show node` and `show partition`, and `sinfo` for one node."""

from __future__ import annotations

import contextlib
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
from .cells import names, number, parse_float, parse_int

NODES = ("scontrol", "-a", "-F", "-d", "-o", "show", "node")
PARTITIONS = ("scontrol", "-a", "-o", "show", "partition")
RESERVED_NODES = ("sinfo", "--local", "-a", "-h", "-N", "--states=resv", "-o", "%N")

NO_NODES = "No nodes in the system"
_ROW_START = re.compile(r"NodeName=[^\s=]+ +(?:[A-Za-z]+(?<!NodeName)=[^ =]* +){0,4}?CPUAlloc=")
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
PARTITION_ROW = re.compile(
    r"PartitionName=(\S+) (?=(?:.* )?Nodes=).* State=(\w+) TotalCPUs=\d+(?= \w+=|\s*$)"
)
_PARTITION_NODES = re.compile(r" Nodes=(\S*)")
POLICY = re.compile(rf" ({'|'.join(POLICY_KEYS)})=([\w:,]*)")


# NodeName=c1 Arch=x86_64 CoresPerSocket=16  CPUAlloc=8 CPUEfctv=32 CPUTot=32 CPULoad=7.95 ...
def parse_nodes(lines: Iterable[str], status: SectionStatus) -> list[Node]:
    nodes: dict[str, Node] = {}
    says_none = False
    for line in node_rows(lines):
        if line == NO_NODES:
            says_none = True
            continue
        try:
            node = parse_node(line)
            nodes.setdefault(node.name, node)
        except ValueError as error:
            status.reject(line, error)
    if not (nodes or says_none):
        raise SourceError(
            status.partial
            or "scontrol printed neither nodes nor that there are none; is it a wrapper?"
        )
    status.rows = len(nodes)
    return list(nodes.values())


def node_rows(lines: Iterable[str]) -> Iterator[str]:
    """Yield each node's row, and apart from it any text that is not Slurm's.

    Leaves out the further lines of a comment, which scontrol passes on as they are.
    """
    in_comment = False
    for line in lines:
        start = _start_of_row(line)
        if start is None:
            if line.strip() and not in_comment:
                yield line
            continue
        if start:
            yield line[:start]
        row = line[start:]
        in_comment = " Comment=" in row or " Extra=" in row
        yield row


def _start_of_row(line: str) -> int | None:
    """Return where a node's row starts, which is after any notice that lacks a newline."""
    # Nearly every line is a plain row, for which this is much cheaper than a pattern.
    if line.rfind("NodeName=") == 0 and " CPUAlloc=" in line:
        return 0
    # A notice before the row, or a reason within it, may also look like the start of a row.
    starts = [found.start() for found in _ROW_START.finditer(line)]
    if not starts:
        return None
    for start, end in zip(starts, [*starts[1:], len(line)]):
        with contextlib.suppress(ValueError):
            node_parts(line[start:end])
            return start
    return 0


def node_parts(line: str) -> tuple[re.Match[str], ...]:
    start = _ROW_START.match(line)
    cpus = start and _CPUS.match(line, start.end() - len(" CPUAlloc="))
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
    """Add the flag RESERVED. `lines` are the answer to RESERVED_NODES, a name on each."""
    by_name = {node.name: node for node in nodes}
    strange = ""
    for line in lines:
        if line in by_name:
            by_name[line].flags |= {"RESERVED"}
        elif line.endswith(tuple(by_name)):
            strange = line
    if strange:
        raise SourceError(f"sinfo printed {strange[:100]!r}, which may be a notice and a node")


def _reason(text: str) -> tuple[str, int | None]:
    stamp = _REASON_STAMP.search(text)
    if stamp:
        return text[: stamp.start()], int(stamp[1])
    return _AFTER_REASON.split(text)[0].strip(), None


# PartitionName=cpu AllowGroups=ALL ... Nodes=c[1-7] ... State=UP TotalCPUs=224 TotalNodes=7 ...
def parse_partitions(lines: Iterable[str], status: SectionStatus) -> list[Partition]:
    partitions: dict[str, Partition] = {}
    for line in lines:
        if not line.strip() or line == "No partitions in the system":
            continue
        # A row has this key once, so what stands before the last is a notice with no newline.
        start = max(0, line.rfind("PartitionName="))
        row = PARTITION_ROW.match(line, start)
        if start or not row:
            status.reject(line, "not a whole partition")
        if not row:
            continue
        name, state = row.groups()
        if name in partitions:
            raise SourceError(f"scontrol printed {name} twice; does a wrapper add lines?")
        partition = partition_from(name, state, dict(POLICY.findall(line, start)))
        if hostlist := _PARTITION_NODES.search(line, start):
            partition = replace(partition, hostlist=hostlist[1])
        partitions[name] = partition
    status.rows = len(partitions)
    return list(partitions.values())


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
# How many cells follow the third: without the policies, with them, and with StateLong too.
_LOCAL_WIDTHS = (9, 12, 13)


def local_node_command(name: str) -> tuple[str, ...]:
    """`scontrol show node NAME` fetches every node and then filters; sinfo asks for the one."""
    wanted = (*_LOCAL_FIELDS.split(","), *_LOCAL_POLICIES, "StateLong")
    fields = ",".join(f"{field}:|" for field in wanted)
    # In a federation, sinfo would also give a sibling's node of that name, and no GresUsed.
    return ("sinfo", "--local", "-a", "-h", "-N", f"--nodes={name}", "-O", fields)


# a3|gpu|up|mixed|4/60/0/64|512000|16384|23615|0.06|gpu:a100:4|gpu:a100:1|NO|UNLIMITED|no|mixed|
def parse_local_node(lines: Iterable[str], status: SectionStatus, asked: str = "") -> LocalNode:
    """sinfo prints the node once for each of its partitions. `asked` is the node's name."""
    node = None
    partitions = []
    for line in filter(None, lines):
        try:
            name, partition, available, *cells = line.split("|")
            # The CPUs by state show that the cells have not moved, even in a row with no node.
            if len(cells) not in _LOCAL_WIDTHS or cells[1].count("/") != 3:
                raise ValueError("not the fields that sinfo was asked for")
            if not name:
                continue
            state, *figures = cells[:8]
            # 20.11 has no StateComplete, and prints an empty cell for it.
            found = _local_node(name, state or cells[-2], *figures)
        except ValueError as error:
            if line.count("|") > min(_LOCAL_WIDTHS) + 1:
                # It may hold a row, without whose partition the node could be in another bucket.
                raise SourceError(f"cannot read sinfo's row ({error}): {line[:200]!r}") from None
            status.reject(line, error)
            continue
        if (asked and name != asked and name.endswith(asked)) or (node and name != node.name):
            raise SourceError(
                f"sinfo printed a row for {name[:100]!r}; does a wrapper add text to its answer?"
            )
        node = found
        node.may_be_reserved = not state and node.state in _BUSY
        policies = dict(zip(_LOCAL_POLICIES.values(), cells[8:]))
        partitions.append(partition_from(partition, available, policies))
    if node is None:
        raise SourceError(
            status.partial
            or "this host is in no partition; if Slurm knows it by another name, set node_name"
        )
    node.partitions = tuple(partition.name for partition in partitions)
    status.rows = 1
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
