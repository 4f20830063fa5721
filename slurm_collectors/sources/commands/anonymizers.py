"""Rewrites the commands' answers with stand-ins for users, accounts, nodes and reservations.

Each row is rebuilt from the parts that a parser reads, so whatever else Slurm printed is dropped
whether or not we know of it. Partitions, QOS, GPU types and the cluster keep their names.

Some functions first parse the whole answer. That raises SourceError for foreign text which a
collection would refuse, and which rewriting single rows would hide.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Callable

from ...errors import SourceError
from ...model.snapshot import SectionStatus
from ..jobs import reason_of, user_of
from ..nodes import repeats_in
from ..stand_ins import StandIns
from . import controller, jobs, local_node, nodes, scheduler, shares

# A key of scontrol's, such as NodeName=
_KEY = re.compile(r"(?<!\S)[A-Z][A-Za-z_]*=")
# SlurmUser               = slurm(64030)
_SLURM_USER = re.compile(r"SlurmUser.*\(([0-9]+)\)")


def unchanged(lines: list[str], stand_ins: StandIns) -> list[str]:
    """Keep an answer that names nobody."""
    return lines


# c06
def node_names(lines: list[str], stand_ins: StandIns) -> list[str]:
    return [stand_ins.of("node", name) for name in lines]


# With | for the separator:
# 1798177454|1798177454|N/A|N/A|PENDING|cpu|3002|user2|physics|normal|(null)|cpu=1,mem=1G|Priority|
def job_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    for line in jobs.job_rows(lines):
        if _is_rejected(jobs.parse_jobs, line):
            yield _shape(line)
            continue
        job = dict(zip(jobs.FIELDS, line.split(jobs.SEPARATOR)))
        job["UserName"] = stand_ins.of("user", user_of(job["UserName"], int(job["UserID"])))
        job["UserID"] = str(stand_ins.uid(job["UserID"]))
        job["Account"] = stand_ins.of("account", job["Account"])
        reservations = job["Reservation"].split(",")
        job["Reservation"] = ",".join(stand_ins.of("reservation", name) for name in reservations)
        job["Reason"] = reason_of(job["Reason"])
        row = "".join(cell + jobs.SEPARATOR for cell in job.values())
        yield stand_ins.without_license_servers(row)


# NodeName=a1 CoresPerSocket=32  CPUAlloc=8 CPUEfctv=64 CPUTot=64 CPULoad=0.06 ... Gres=gpu:a100:4
def node_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    for line in nodes.node_rows(lines):
        if line == nodes.NO_NODES:
            yield line
            continue
        try:
            row = _node_row(line, stand_ins)
        except ValueError:
            row = _shape(line)
        yield row


def _node_row(line: str, stand_ins: StandIns) -> str:
    node = nodes.parse_node(line)
    cpus, gres, state, partitions = nodes.node_parts(line)
    used_gres = gres["used"] or ""
    owner = "someone" if node.owned else "N/A"
    # The text of `state` ends with ThreadsPerCore=, and that of `partitions` with BootTime=.
    row = (
        f"NodeName={stand_ins.of('node', node.name)}{cpus[0]}Gres={gres['configured']}"
        f" GresUsed={used_gres}{state[0]}1 TmpDisk=0 Weight=1"
        f" Owner={owner} MCS_label=N/A{partitions[0]}None"
        f" CurrentWatts={node.watts or 0} AveWatts=0"
    )
    if node.reason:
        row += f" Reason={stand_ins.of('reason', node.reason)}"
        if node.reason_time:
            row += f" [root@{node.reason_time}]"
    return row


# PartitionName=gpu AllowGroups=ALL ... Nodes=a[1-3] ... State=UP TotalCPUs=192 TotalNodes=3 ...
def partition_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    for line in lines:
        # As in the parser, what stands before the last such key is a notice with no newline.
        start = max(0, line.rfind("PartitionName="))
        row = nodes.PARTITION_ROW.match(line, start)
        if row:
            if start:
                yield _shape(line[:start])
            policies = _policies(line[start:])
            head = f"PartitionName={row['name']} Nodes=(null) State={row['state']}"
            yield f"{head} TotalCPUs=0{policies}"
        elif _is_rejected(nodes.parse_partitions, line):
            yield _shape(line)


def _policies(row: str) -> str:
    """Return a partition's policies. Without the list of nodes, TotalNodes may have no repeats."""
    repeats = 0
    text = ""
    for partition in nodes.parse_partitions([row], SectionStatus()):
        repeats = repeats_in(partition.hostlist)
        if partition.qos:
            text = f" QoS={partition.qos}"
    for key, value in nodes.POLICY.findall(row):
        if key == "TotalNodes" and repeats and value.isdecimal():
            value = max(0, int(value) - repeats)
        text += f" {key}={value}"
    return text


# a3|all|up|mixed+drain|4/0/60/64|512000|16384|23615|0.06|gpu:a100:4|gpu:a100:1|
def local_node_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    local_node.parse_local_node(lines, SectionStatus())
    for line in lines:
        if not line:
            continue
        try:
            local_node.parse_local_node([line], SectionStatus())
        except SourceError:
            # sinfo prints a row with no name for a partition that lacks the node.
            if not line.startswith("|"):
                yield _shape(line)
            continue
        name, _, rest = line.partition("|")
        yield f"{stand_ins.of('node', name)}|{rest}"


#    physics|user2||parent|0.967742|589|0.078740|0.200000|0.500000|
def share_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    shares.parse_shares(lines, SectionStatus())
    for line in lines:
        if not line:
            continue
        row = shares.split_row(line)
        if row is None or not _is_readable_share(row):
            yield _shape(line)
            continue
        account = stand_ins.of("account", row["account"])
        user = stand_ins.of("user", row["user"])
        cells = (account, user, row["partition"], row["shares"], row["figures"])
        yield row["indent"] + "|".join(cells)


def _is_readable_share(row: re.Match[str]) -> bool:
    try:
        shares.share_of(row, "")
    except ValueError:
        return False
    return True


# 	root            (       0) count:174    ave_time:114    total_time:19898
def sdiag_lines(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    for line in scheduler.known_lines(lines):
        row = scheduler.RPC_ROW.fullmatch(line.text)
        if row and line.part == "users":
            user = stand_ins.of("user", user_of(row["name"].rstrip(" "), int(row["id"])))
            yield f"\t{user} ({stand_ins.uid(row['id'])}) {row['cells']}"
        else:
            yield scheduler.without_free_text(line)


# ReservationName=course StartTime=1798177454 EndTime=1829713454 Duration=365-00:00:00 Nodes=c07 ...
def reservation_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    for line in controller.reservation_rows(lines):
        if _is_rejected(controller.parse_reservations, line):
            yield _shape(line)
        for reservation in controller.parse_reservations([line], SectionStatus()):
            yield (
                f"ReservationName={stand_ins.of('reservation', reservation.name)}"
                f" StartTime={reservation.start} EndTime={reservation.end} Duration=0"
                f" Nodes=(null) NodeCnt={reservation.nodes} TRES=cpu={reservation.cpus}"
            )


# LicenseName=matlab Total=10 Used=3 Free=7 Reserved=0 Remote=no
def license_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    controller.parse_licenses(lines, SectionStatus())
    for line in lines:
        row = controller.LICENSE_ROW.match(line)
        if row:
            yield stand_ins.without_license_servers(row[0])
        elif _is_rejected(controller.parse_licenses, line):
            yield _shape(line)


# AccountingStorageType   = accounting_storage/slurmdbd
def config_lines(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    controller.parse_config(lines, SectionStatus())
    for line in controller.config_lines(lines):
        slurm_user = _SLURM_USER.fullmatch(line)
        if slurm_user:
            yield f"SlurmUser = slurm({stand_ins.uid(slurm_user[1])})"
        else:
            yield stand_ins.without_license_servers(line)


# UserName=user1(3001) DefAccount=physics DefWckey=(null) AdminLevel=Operator
def operator_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    for line in lines:
        row = controller.OPERATOR_ROW.match(line)
        if row:
            uid = stand_ins.uid(row["uid"])
            yield f"UserName=operator({uid}) DefAccount= AdminLevel={row['level']}"


def _is_rejected(parse: Callable[[list[str], SectionStatus], object], line: str) -> bool:
    status = SectionStatus()
    parse([line], status)
    return bool(status.rejected)


def _shape(line: str) -> str:
    """Return an unreadable row with only Slurm's keys and punctuation. It stays unreadable."""
    shape = ""
    position = 0
    for key in _KEY.finditer(line):
        shape += _masked(line[position : key.start()]) + key[0]
        position = key.end()
    return f"?{shape}{_masked(line[position:])}|?"


def _masked(text: str) -> str:
    """Return the text with x for each letter and 9 for each digit."""
    without_letters = re.sub(r"[^\W\d]", "x", text)
    return re.sub(r"\d", "9", without_letters)
