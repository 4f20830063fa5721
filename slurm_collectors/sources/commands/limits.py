"""`scontrol show assoc_mgr`: the group limits of associations and QOS, beside their use."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Callable, Literal, NamedTuple

from ...model.controller import Limit
from ...model.limits import accounts_below, is_in_mib
from ...model.snapshot import SectionStatus
from ..tres import MIB
from .foreign import refuse_joined_row

LIMITS = ("scontrol", "-o", "show", "assoc_mgr", "flags=assoc,qos")


class _Kind(NamedTuple):
    """One kind of group limit."""

    name: str
    """Our name for it."""
    resource: str = ""
    """What it limits. Empty if it is a list of TRES."""
    scale: int = 1
    """60 where Slurm counts minutes, since we count seconds."""


# In the order in which scontrol prints them.
_KINDS = {
    "GrpJobs": _Kind("jobs_running", "jobs"),
    "GrpJobsAccrue": _Kind("jobs_accruing", "jobs"),
    "GrpSubmitJobs": _Kind("jobs_submitted", "jobs"),
    "GrpWall": _Kind("wall_seconds", "jobs", scale=60),
    "GrpTRES": _Kind("tres"),
    "GrpTRESMins": _Kind("tres_seconds", scale=60),
    "GrpTRESRunMins": _Kind("tres_running_seconds", scale=60),
}
# ClusterName=lab Account=arts UserName=ann(1001) Partition= Priority=
# QOS=high(2) UsageRaw=
OWNER = re.compile(
    r"ClusterName=\S* Account=(?P<account>.*?) UserName=(?:(?P<user>.*?)\((?P<uid>\d+)\))?"
    r" Partition=(?P<partition>.*?) Priority="
    r"|QOS=(?P<qos>.*?)\(\d+\) +UsageRaw="
)
# GrpJobs=4(1) GrpJobsAccrue=N(0) ... GrpTRESRunMins=cpu=N(0),mem=N(0)
GROUP_LIMITS = re.compile("".join(rf" +{name}=(?P<{name}>\S*)" for name in _KINDS))
# 4(1), or cpu=100(8): any TRES, the limit, and its use. A limit that is not set reads N.
_SET_LIMIT = re.compile(r"(?:^|,)(?:([^,=]+)=)?([0-9]{1,20})\(([0-9.]{1,30})\)")
_ANY_SET_LIMIT = re.compile(r"=[0-9]+\(")
# The same, whether or not the limit is set.
_USE = re.compile(r"(?:^|,)(?:([^,=]+)=)?(?:N|[0-9]{1,20})\(([0-9]{1,20})\)")
# ParentAccount=science(3)
PARENT = re.compile(r" ParentAccount=(?:(.*?)\(\d+\))? +(?:Lft|Lineage)=")
# Slurm commits 2^32 - 1 minutes for a job with no time limit. No real queue comes near a quarter
# of that in node-minutes, which leaves room for a UsageFactor.
_ENDLESS_NODE_MINUTES = 1 << 30


class Row(NamedTuple):
    """One association or QOS in the answer, cut into its parts."""

    account: str
    user: str
    """The name, or the uid if slurmctld has no name."""
    uid: str
    partition: str
    qos: str
    parent: str
    """For an account's own association, the account above it."""
    group_limits: re.Match[str]
    """The match of GROUP_LIMITS."""

    @property
    def rest(self) -> str:
        """The text after the group limits."""
        return self.group_limits.string[self.group_limits.end() :]

    def cell(self, name: str) -> str:
        """Return the text of a group limit, such as `cpu=100(8),mem=N(0)` for GrpTRES."""
        return self.group_limits[name]


class Member(NamedTuple):
    """A user's or an account's entry in a QOS."""

    key: str
    """The uid, or the account's name."""
    cells: dict[str, str]
    """The text of each limit, by scontrol's name, such as MaxTRESPU."""


# ClusterName=lab Account=arts UserName= Partition= Priority=0 ID=6 ... GrpJobs=N(0)
#   GrpJobsAccrue=N(0) GrpSubmitJobs=N(0) GrpWall=N(0.98) GrpTRES=cpu=100(0),mem=N(0),... ...
# QOS=high(2) UsageRaw=471.968092 GrpJobs=N(0) GrpJobsAccrue=N(0) ... GrpTRES=cpu=64(8),mem=N(0) ...
def parse_limits(lines: Iterable[str], status: SectionStatus) -> list[Limit]:
    """Return each group limit that is set."""
    reader = GroupLimits()
    read_rows(lines, status, reader.add)
    return reader.finish()


def read_rows(lines: Iterable[str], status: SectionStatus, take: Callable[[Row], object]) -> None:
    """Give each row to `take`. A row for which that raises ValueError is rejected."""
    for line in lines:
        refuse_joined_row(line, "ClusterName=", " GrpTRESRunMins=")
        refuse_joined_row(line, "QOS=", " GrpTRESRunMins=")
        # The rest are headings, and the further lines of a comment.
        if not line.startswith(("ClusterName=", "QOS=")):
            continue
        try:
            take(row_of(line))
            status.rows += 1
        except ValueError as error:
            status.reject(line, error)


def row_of(line: str) -> Row:
    """Return the parts of one line. Raises ValueError if it is unreadable."""
    owner = OWNER.match(line)
    cells = GROUP_LIMITS.search(line, owner.end()) if owner else None
    if not owner or not cells:
        raise ValueError("not a whole association or QOS")
    account, user, uid, partition, qos = owner.groups("")
    parent = ""
    if not uid and not qos:
        above = PARENT.search(line, owner.end(), cells.start())
        if above and above[1]:
            parent = above[1]
    return Row(account, user or uid, uid, partition, qos, parent, cells)


# ... Account Limits= arts={MaxJobsPA=N(1) ... MaxTRESPA=cpu=N(4),mem=N(0)} User Limits=
#   ann(1001)={MaxJobsPU=2(1) ... MaxTRESPU=cpu=8(4),mem=N(0)}
# Older releases give a user as the uid alone.
def members_of(row: Row, suffix: Literal["PA", "PU"]) -> list[Member]:
    """Return the accounts (PA) or the users (PU) that slurmctld has seen in a QOS."""
    heading = " Account Limits=" if suffix == "PA" else " User Limits="
    _, _, entries = row.rest.partition(heading)
    members = []
    for entry in entries.split("}"):
        name, opening, text = entry.partition(f"={{MaxJobs{suffix}=")
        if not opening:
            continue
        key = name.strip()
        if suffix == "PU":
            key = key.rstrip(")").rpartition("(")[2]
        members.append(Member(key, cells_of(f"MaxJobs{suffix}={text}")))
    return members


def cells_of(text: str) -> dict[str, str]:
    """Return each value by its key, from text such as `MaxJobs=4(1) MaxTRESPJ=cpu=8`."""
    cells = {}
    for word in text.split():
        key, _, value = word.partition("=")
        cells[key] = value
    return cells


def scale_of(tres: str) -> int:
    """Return what turns Slurm's count of a TRES into ours, which has memory in bytes."""
    return MIB if is_in_mib(tres) else 1


class GroupLimits:
    """Gathers the group limits of one answer. Those on minutes also draw on its other rows."""

    def __init__(self) -> None:
        self._limits: list[Limit] = []
        self._children: dict[str, list[str]] = defaultdict(list)
        self._uids: dict[str, str] = {}
        self._qos_rows: list[Row] = []

    def add(self, row: Row) -> list[Limit]:
        """Take in a row, and return its limits. Raises ValueError if one is unreadable."""
        limits = _limits_in(row)
        self._limits += limits
        if row.qos:
            self._qos_rows.append(row)
        elif row.parent:
            self._children[row.parent].append(row.account)
        elif limits:
            self._uids[row.user] = row.uid
        return limits

    def finish(self) -> list[Limit]:
        """Return the limits of all the rows, each with its `running_by_qos`."""
        in_use = [limit for limit in self._limits if limit.running]
        if in_use:
            self._split_by_qos(in_use)
        return self._limits

    def _split_by_qos(self, limits: list[Limit]) -> None:
        totals: dict[str, dict[str, float]] = {}
        by_account: dict[str, list[_Held]] = defaultdict(list)
        by_uid: dict[str, list[_Held]] = defaultdict(list)
        for row in self._qos_rows:
            totals[row.qos] = _held(row.cell("GrpJobs"), row.cell("GrpTRES"))
            for member in members_of(row, "PA"):
                by_account[member.key].append(_held_by(member, row.qos, "PA"))
            for member in members_of(row, "PU"):
                by_uid[member.key].append(_held_by(member, row.qos, "PU"))

        for limit in limits:
            if limit.qos:
                parts = [_Held(qos, amounts) for qos, amounts in totals.items()]
            elif limit.user:
                parts = by_uid[self._uids[limit.user]]
            else:
                parts = []
                for account in accounts_below(limit.account, self._children):
                    parts += by_account[account]
            limit.running_by_qos = _sum_by_qos(parts, limit.resource)


class _Held(NamedTuple):
    """What some running jobs hold in one QOS."""

    qos: str
    amounts: dict[str, float]
    """By TRES, and their number as `jobs`."""


def _held_by(member: Member, qos: str, suffix: str) -> _Held:
    jobs = member.cells[f"MaxJobs{suffix}"]
    tres = member.cells.get(f"MaxTRES{suffix}", "")
    return _Held(qos, _held(jobs, tres))


def _held(jobs_cell: str, tres_cell: str) -> dict[str, float]:
    """Return what running jobs hold by TRES, and their number as `jobs`."""
    held = {**_uses(jobs_cell), **_uses(tres_cell)}
    if "node" in held:
        # Slurm counts a shared node once here, but charges each job on it for a whole node.
        held["node"] = max(held["node"], held.get("jobs", 0))
    return held


def _uses(cell: str) -> dict[str, float]:
    """Return the use in a cell by TRES, or as `jobs`, whether or not it is limited."""
    return {tres or "jobs": float(used) * scale_of(tres) for tres, used in _USE.findall(cell)}


def _sum_by_qos(parts: list[_Held], resource: str) -> dict[str, float]:
    sums: dict[str, float] = {}
    for part in parts:
        amount = part.amounts.get(resource)
        if amount:
            sums[part.qos] = sums.get(part.qos, 0) + amount
    return sums


def _limits_in(row: Row) -> list[Limit]:
    """Return the group limits of one association or QOS."""
    cells = row.group_limits
    # Most rows have none, and this is much quicker than reading each cell.
    if not _ANY_SET_LIMIT.search(cells.string, cells.start(), cells.end()):
        return []
    limits = []
    for name, kind in _KINDS.items():
        for tres, amount, used in _SET_LIMIT.findall(row.cell(name)):
            scale = kind.scale * scale_of(tres)
            limit = Limit(
                account=row.account,
                user=row.user,
                partition=row.partition,
                qos=row.qos,
                kind=kind.name,
                resource=tres or kind.resource,
                limit=float(amount) * scale,
                used=float(used) * scale,
            )
            if name == "GrpTRESMins":
                _add_running_tres(limit, row)
            elif name == "GrpWall":
                limit.running = _uses(row.cell("GrpJobs")).get("jobs")
            limits.append(limit)
    return limits


def _add_running_tres(limit: Limit, row: Row) -> None:
    """Give a GrpTRESMins what its running jobs hold, and what they may still use."""
    limit.running = _held(row.cell("GrpJobs"), row.cell("GrpTRES")).get(limit.resource)
    minutes_to_come = _uses(row.cell("GrpTRESRunMins"))
    if limit.resource in minutes_to_come:
        limit.committed = minutes_to_come[limit.resource] * 60
    has_endless_job = minutes_to_come.get("node", 0) >= _ENDLESS_NODE_MINUTES
    # That job may have none of this TRES.
    if has_endless_job and minutes_to_come.get(limit.resource, 0) >= _ENDLESS_NODE_MINUTES:
        limit.has_endless_job = True
