"""Rewrites the answers on limits with stand-ins for users and accounts. A QOS keeps its name."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.snapshot import SectionStatus
from ..stand_ins import StandIns
from .anonymizers import _shape
from .limit_holders import NAMES, max_limits_of
from .limits import Member, Row, members_of, parse_limits, row_of
from .qos_options import is_qos_row, parse_qos_options


# ClusterName=lab Account=arts UserName=ann(1001) Partition= Priority=0 ... GrpJobs=N(0) ...
def limit_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    parse_limits(lines, SectionStatus())
    for line in lines:
        if not line.startswith(("ClusterName=", "QOS=")):
            continue
        try:
            row = row_of(line)
        except ValueError:
            yield f"QOS={_shape(line)}"
            continue
        text = _owner(row, stand_ins) + row.group_limits[0] + max_limits_of(row)
        if row.qos:
            text += _members(row, stand_ins)
        yield stand_ins.without_license_servers(text)


def _owner(row: Row, stand_ins: StandIns) -> str:
    if row.qos:
        return f"QOS={row.qos}(0) UsageRaw=0"
    user = ""
    if row.uid:
        user = f"{stand_ins.of('user', row.user)}({stand_ins.uid(row.uid)})"
    parent = ""
    if row.parent:
        parent = f"{stand_ins.of('account', row.parent)}(0)"
    return (
        f"ClusterName= Account={stand_ins.of('account', row.account)} UserName={user}"
        f" Partition={row.partition} Priority=0 ParentAccount={parent} Lft=0"
    )


def _members(row: Row, stand_ins: StandIns) -> str:
    text = " Account Limits="
    for member in members_of(row, "PA"):
        text += _entry(stand_ins.of("account", member.key), member)
    text += " User Limits="
    for member in members_of(row, "PU"):
        if member.key.isdecimal():
            text += _entry(str(stand_ins.uid(member.key)), member)
    return text


def _entry(name: str, member: Member) -> str:
    cells = [f"{key}={cell}" for key, cell in member.cells.items() if key in NAMES]
    return f" {name}={{{' '.join(cells)}}}"


# high|OverPartQOS,NoDecay|2.000000|4|||cpu=64,mem=20G|||||1.500000
def qos_option_rows(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    parse_qos_options(lines, SectionStatus())
    for line in lines:
        if is_qos_row(line):
            yield stand_ins.without_license_servers(line)
