"""`scontrol show node` and `scontrol show partition`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from ...errors import SourceError
from ...model.nodes import Node, Partition
from ...model.snapshot import SectionStatus
from .. import gres
from ..jobs import array_tasks
from ..nodes import POLICY_KEYS, partition_from, split_state
from ..tres import MIB
from .cells import names, parse_duration, parse_float, parse_int

NODES = ("scontrol", "-a", "-F", "-d", "-o", "show", "node")
PARTITIONS = ("scontrol", "-a", "-o", "show", "partition")
RESERVED_NODES = ("sinfo", "--local", "-a", "-h", "-N", "--states=resv", "-o", "%N")

NO_NODES = "No nodes in the system"
NO_PARTITIONS = "No partitions in the system"
BUSY_STATES = ("MIXED", "ALLOCATED")

# Features, OS, Reason and Comment are free text, and may hold `State=DOWN` too. So the parts of a
# row are matched in order, each with the fixed neighbours that scontrol prints around it.
# `(?=...|)` looks at what follows if it is there, without making it part of the match.

# NodeName=a3 Arch=x86_64 CoresPerSocket=32, up to CPUAlloc
_ROW_START = re.compile(r"NodeName=[^\s=]+ +(?:[A-Za-z]+(?<!NodeName)=[^ =]* +){0,4}?(?=CPUAlloc=)")
# CPUAlloc=4 CPUEfctv=64 CPUTot=64 CPULoad=0.06 AvailableFeatures=ib,avx2 ActiveFeatures=ib,avx2
_CPUS = re.compile(
    r" CPUAlloc=(?P<allocated>[0-9]{1,20}) (?:CPUEfctv=(?P<effective>[0-9]{1,20}) )?"
    r"CPUTot=(?P<total>[0-9]{1,20}) CPULoad=(?P<load>[^ ]+) "
    r"(?=AvailableFeatures=(?P<features>.*?) ActiveFeatures=|)"
)
# Gres=gpu:a100:4 GresDrain=N/A GresUsed=gpu:a100:1 NodeAddr=
_GRES = re.compile(
    r" Gres=(?P<configured>[^ ]*) (?:GresDrain=[^ ]* )?(?:GresUsed=(?P<used>[^ ]*) )?"
    r" *(?:NodeAddr|NodeHostName|Port|Version|OS|RealMemory)="
)
# RealMemory=512000 AllocMem=16384 FreeMem=23615 Sockets=2 Boards=1 MemSpecLimit=4096
# State=MIXED+DRAIN ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=ann(3001) MCS_label=N/A
_MEMORY_AND_STATE = re.compile(
    r" RealMemory=(?P<real>[0-9]{1,20}) AllocMem=(?P<allocated>[0-9]{1,20}) FreeMem=(?P<free>[^ ]+)"
    r" Sockets=(?P<sockets>[0-9]{1,9}) Boards=[0-9]+ +"
    r"(?:(?:MemSpecLimit=(?P<specialized>[0-9]{1,20})|(?!State=)\w+=[^ ]*) +)*"
    r"State=(?P<state>[^ ]+) ThreadsPerCore="
    # This group matches only if the node has an Owner or an MCS_label.
    r"(?=(?P<owned>[0-9]+ TmpDisk=[0-9]+ Weight=[0-9]+ Owner=(?!N/A MCS_label=N/A ))|)"
)
# Partitions=gpu,all  BootTime=
_PARTITIONS = re.compile(r" (?:Partitions=(?P<names>\S*) +)?BootTime=")
# CurrentWatts=0 AveWatts=0 ExtSensorsJoules=n/s Reason=
_WATTS = re.compile(
    r" CurrentWatts=(?P<watts>\S+) AveWatts=\S+(?: ExtSensors\w+=\S+)*(?: +(?P<reason>Reason=))?"
)
# [root@1798177454], or [ann@example.org@1798177454]
_REASON_STAMP = re.compile(r" \[[^\[\]@]*(?:@[^\[\]@]*)?@(?P<time>\d{1,20})\]")
_FIELD_AFTER_REASON = re.compile(
    r" (?:Comment|Extra|InstanceId|ReservationName|TLSCertTokenSet|Topology)="
)
# CoresPerSocket=32
_CORES_PER_SOCKET = re.compile(r" CoresPerSocket=(?P<cores>\d{1,9}) ")
# CoreSpecCount=2, or CPUSpecList=0-1,32-33
_SPECIALIZED = re.compile(r" (?:CoreSpecCount=(?P<cores>\d{1,9})|CPUSpecList=(?P<cpus>[\d,-]+)) ")

# PartitionName=cpu ... Nodes=c[01-07] ... State=UP TotalCPUs=224, and then a field or nothing
PARTITION_ROW = re.compile(
    r"PartitionName=(?P<name>\S+) (?=(?:.* )?Nodes=).* State=(?P<state>\w+)"
    r" TotalCPUs=\d+(?= \w+=|\s*$)"
)
# Nodes=c[01-07]
_PARTITION_NODES = re.compile(r" Nodes=(?P<hostlist>\S*)")
# Default=NO QoS=debug, or QoS=N/A
_PARTITION_QOS = re.compile(r" QoS=(?!N/A )(?P<name>\S+)")
# OverSubscribe=FORCE:2, or MaxTime=2-00:00:00
POLICY = re.compile(rf" ({'|'.join(POLICY_KEYS)})=([\w:,-]*)")


# Each node is one line:
# NodeName=a3 CoresPerSocket=32  CPUAlloc=4 CPUEfctv=64 CPUTot=64 CPULoad=0.06
#   AvailableFeatures=(null) ActiveFeatures=(null) Gres=gpu:a100:4 GresDrain=N/A GresUsed=gpu:a100:1
#   NodeAddr=127.0.0.1 NodeHostName=a3  RealMemory=512000 AllocMem=16384 FreeMem=23615 Sockets=2
#   Boards=1 State=MIXED+DRAIN ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
#   Partitions=gpu,all  BootTime=None ... CurrentWatts=0 AveWatts=0
#   Reason=won't boot | see ticket, 12 [root@1798177454]
def parse_nodes(lines: Iterable[str], status: SectionStatus) -> list[Node]:
    """Return each node once. An answer with none must say so, or it is an error."""
    nodes: dict[str, Node] = {}
    says_no_nodes = False
    for line in node_rows(lines):
        if line == NO_NODES:
            says_no_nodes = True
            continue
        try:
            node = parse_node(line)
            nodes.setdefault(node.name, node)
        except ValueError as error:
            status.reject(line, error)
    if not nodes and not says_no_nodes:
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
    last_row = ""
    for line in lines:
        # Nearly every line is a plain row, for which this is much cheaper than a pattern.
        if line.rfind("NodeName=") == 0 and " CPUAlloc=" in line:
            last_row = line
            yield line
            continue
        start = _start_of_row(line)
        if start is None:
            is_in_comment = " Comment=" in last_row or " Extra=" in last_row
            if line.strip() and not is_in_comment:
                yield line
            continue
        if start > 0:
            yield line[:start]
        last_row = line[start:]
        yield last_row


def _start_of_row(line: str) -> int | None:
    """Return where a node's row starts, which is after any notice that lacks a newline."""
    # A notice before the row, or a reason within it, may also look like the start of a row.
    starts = [match.start() for match in _ROW_START.finditer(line)]
    if not starts:
        return None
    ends = [*starts[1:], len(line)]
    for start, end in zip(starts, ends):
        with contextlib.suppress(ValueError):
            node_parts(line[start:end])
            return start
    return 0


def node_parts(line: str) -> tuple[re.Match[str], re.Match[str], re.Match[str], re.Match[str]]:
    """Return the matches of a row's CPUs, GRES, memory and state, and partitions.

    Raises ValueError if one is missing.
    """
    # One space both ends a part and starts the next, hence the `- 1`.
    start = _ROW_START.match(line)
    if start is None:
        raise ValueError("not a whole node")
    cpus = _CPUS.match(line, start.end() - 1)
    if cpus is None:
        raise ValueError("not a whole node")
    gres_fields = _GRES.search(line, cpus.end() - 1)
    if gres_fields is None:
        raise ValueError("not a whole node")
    memory_and_state = _MEMORY_AND_STATE.search(line, gres_fields.start())
    if memory_and_state is None:
        raise ValueError("not a whole node")
    partitions = _PARTITIONS.search(line, memory_and_state.end())
    if partitions is None:
        raise ValueError("not a whole node")
    return cpus, gres_fields, memory_and_state, partitions


def parse_node(line: str) -> Node:
    """Return the node in one row. Raises ValueError if it is unreadable."""
    cpus, gres_fields, memory_and_state, partitions = node_parts(line)
    cpus_allocated, effective_cpus, total_cpus, load, features = cpus.groups()
    configured_gres, used_gres = gres_fields.groups("")
    real_mib, allocated_mib, free, sockets, specialized_mib, state, owned = (
        memory_and_state.groups()
    )
    template = _node_template(
        state,
        partitions["names"],
        effective_cpus,
        total_cpus,
        sockets,
        real_mib,
        specialized_mib,
        configured_gres,
        used_gres,
        features,
        owned is not None,
    )

    node = replace(template)
    node.name = line[len("NodeName=") : line.index(" ")]
    node.cpus_allocated = int(cpus_allocated)
    node.memory_allocated = int(allocated_mib) * MIB
    free_mib = parse_int(free)
    if free_mib is not None:
        node.os_memory_free = free_mib * MIB
    node.load = parse_float(load)
    if not effective_cpus:
        node.cpus = _effective_cpus(node, line, memory_and_state[0])
        # LastBusyTime came with 21.08, as did the whole list of flags.
        node.may_be_reserved = node.state in BUSY_STATES and " LastBusyTime=" not in line

    power = _WATTS.search(line, partitions.end())
    if power:
        watts, has_reason = power.groups()
        # A node with no energy plugin reports 0.
        if watts != "0":
            node.watts = parse_int(watts) or None
        if has_reason:
            node.reason, node.reason_time = _parse_reason(line[power.end() :])
    return node


@lru_cache(maxsize=4096)
def _node_template(
    state: str,
    partitions: str | None,
    effective_cpus: str | None,
    total_cpus: str,
    sockets: str,
    real_mib: str,
    specialized_mib: str | None,
    configured_gres: str,
    used_gres: str,
    features: str | None,
    is_owned: bool,
) -> Node:
    """Return a node to copy, with the fields that many nodes share. Each set is parsed once."""
    base_state, flags = split_state(state)
    usable_mib = max(0, int(real_mib) - int(specialized_mib or 0))
    return Node(
        name="",
        state=base_state,
        flags=flags,
        partitions=names(partitions or ""),
        cpus=int(effective_cpus or total_cpus),
        cpus_allocated=0,
        memory=usable_mib * MIB,
        memory_allocated=0,
        gpus=gres.gpus(configured_gres, used_gres),
        cpus_installed=int(total_cpus),
        memory_installed=int(real_mib) * MIB,
        owned=is_owned,
        sockets=int(sockets),
        features=None if features is None else names(features),
        other_gres=gres.other_gres(configured_gres, used_gres),
    )


def _effective_cpus(node: Node, line: str, memory_and_state: str) -> int:
    """Return the CPUs that jobs can have. 20.11 has no CPUEfctv, only the specialized cores."""
    specialized = _SPECIALIZED.search(memory_and_state)
    per_socket = _CORES_PER_SOCKET.search(line)
    if not specialized or not per_socket:
        return node.cpus
    if specialized["cores"]:
        cores = max(1, node.sockets * int(per_socket["cores"]))
        threads_per_core = max(1, node.cpus // cores)
        specialized_cpus = int(specialized["cores"]) * threads_per_core
    else:
        # A list of CPUs is written like a list of array tasks.
        specialized_cpus, _ = array_tasks(specialized["cpus"])
    return max(0, node.cpus - specialized_cpus)


# disk [root@1798177454] Comment=see the ticket
def _parse_reason(text: str) -> tuple[str, int | None]:
    """Return a node's reason and when it was set, from the text after `Reason=`."""
    stamp = _REASON_STAMP.search(text)
    if stamp:
        return text[: stamp.start()], int(stamp["time"])
    reason, *_ = _FIELD_AFTER_REASON.split(text)
    return reason.strip(), None


# c07
def mark_reserved(nodes: Iterable[Node], lines: Iterable[str]) -> None:
    """Add the flag RESERVED. `lines` are the answer to RESERVED_NODES, a name on each."""
    by_name = {node.name: node for node in nodes}
    ambiguous = ""
    for line in lines:
        if line in by_name:
            by_name[line].flags |= {"RESERVED"}
        elif line.endswith(tuple(by_name)):
            ambiguous = line
    if ambiguous:
        raise SourceError(f"sinfo printed {ambiguous[:100]!r}, which may be a notice and a node")


# PartitionName=cpu AllowGroups=ALL ... Exclusive=NO ... MaxCPUsPerNode=UNLIMITED ... Nodes=c[01-07]
#   PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO OverTimeLimit=NONE
#   PreemptMode=OFF State=UP TotalCPUs=224 TotalNodes=7 SelectTypeParameters=NONE ...
def parse_partitions(lines: Iterable[str], status: SectionStatus) -> list[Partition]:
    """Return each partition, with its policies and its hostlist."""
    partitions: dict[str, Partition] = {}
    for line in lines:
        if not line.strip() or line == NO_PARTITIONS:
            continue
        # A row has this key once, so what stands before the last is a notice with no newline.
        start = max(0, line.rfind("PartitionName="))
        row = PARTITION_ROW.match(line, start)
        if start > 0 or not row:
            status.reject(line, "not a whole partition")
        if not row:
            continue
        name = row["name"]
        if name in partitions:
            raise SourceError(f"scontrol printed {name} twice; does a wrapper add lines?")
        policies = dict(POLICY.findall(line, start))
        qos = _PARTITION_QOS.search(line, start)
        partition = partition_from(name, row["state"], policies, qos["name"] if qos else None)
        # MaxTime may also be the word UNLIMITED.
        with contextlib.suppress(KeyError, ValueError):
            partition = replace(partition, max_time=int(parse_duration(policies["MaxTime"])))
        members = _PARTITION_NODES.search(line, start)
        if members:
            partition = replace(partition, hostlist=members["hostlist"])
        partitions[name] = partition
    status.rows = len(partitions)
    return list(partitions.values())
