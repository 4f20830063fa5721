"""`scontrol show assoc_mgr` once more, read for every limit: the Max limits as well."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from ...model.limits import Holder, Rule, counts_minutes, rule_of
from ...model.snapshot import SectionStatus
from .limits import GroupLimits, Row, cells_of, members_of, read_rows, scale_of

# sacctmgr's name of each of scontrol's. A QOS has those of an association that are for one job.
NAMES = {
    "MaxJobs": "MaxJobs",
    "MaxJobsAccrue": "MaxJobsAccrue",
    "MaxSubmitJobs": "MaxSubmitJobs",
    "MaxWallPJ": "MaxWall",
    "MaxTRESPJ": "MaxTRES",
    "MaxTRESPN": "MaxTRESPerNode",
    "MaxTRESMinsPJ": "MaxTRESMins",
    "MinTRESPJ": "MinTRES",
    "MaxJobsPA": "MaxJobsPerAccount",
    "MaxJobsAccruePA": "MaxJobsAccruePerAccount",
    "MaxSubmitJobsPA": "MaxSubmitJobsPerAccount",
    "MaxTRESPA": "MaxTRESPerAccount",
    "MaxTRESRunMinsPA": "MaxTRESRunMinsPerAccount",
    "MaxJobsPU": "MaxJobsPerUser",
    "MaxJobsAccruePU": "MaxJobsAccruePerUser",
    "MaxSubmitJobsPU": "MaxSubmitJobsPerUser",
    "MaxTRESPU": "MaxTRESPerUser",
    "MaxTRESRunMinsPU": "MaxTRESRunMinsPerUser",
}
# The limits that follow the group limits. They end before the comment, which is anybody's text.
_MAX_LIMITS = re.compile(r"(?: +(?:Max|Min)[A-Za-z]+=(?:\S*[0-9)])?(?!\S))*")
# 4, 4(1), cpu=8 or cpu=8(4): any TRES, the limit, and any use.
_SET_LIMIT = re.compile(r"(?:^|,)(?:([^,=]+)=)?([0-9]{1,20})(?:\(([0-9]{1,20})\))?(?=,|$)")


# ClusterName=lab Account=arts UserName=ann(1001) ... GrpTRESRunMins=cpu=N(0),... MaxJobs=4(1)
#   MaxJobsAccrue= MaxSubmitJobs= MaxWallPJ=60 MaxTRESPJ=cpu=8 MaxTRESPN= MaxTRESMinsPJ= ...
def parse_holders(lines: Iterable[str], status: SectionStatus) -> list[Holder]:
    """Return every association and QOS, with the limits that are set on it."""
    holders = []
    group_limits = GroupLimits()

    def take(row: Row) -> None:
        rules = [rule_of(limit) for limit in group_limits.add(row)]
        rules += _max_rules(max_limits_of(row))
        holder = Holder(row.account, row.user, row.partition, row.qos, row.uid, row.parent, rules)
        if row.qos:
            holder.by_account = {key: _rules(cells) for key, cells in members_of(row, "PA")}
            holder.by_user = {key: _rules(cells) for key, cells in members_of(row, "PU")}
        holders.append(holder)

    read_rows(lines, status, take)
    group_limits.finish()
    return holders


def max_limits_of(row: Row) -> str:
    """Return the part of a row that has the holder's own Max and Min limits."""
    match = _MAX_LIMITS.match(row.group_limits.string, row.group_limits.end())
    return match[0] if match else ""


# Most associations inherit the same ones.
@lru_cache(maxsize=1024)
def _max_rules(text: str) -> tuple[Rule, ...]:
    return tuple(_rules(cells_of(text)))


def _rules(cells: dict[str, str]) -> list[Rule]:
    rules = []
    for key, cell in cells.items():
        name = NAMES.get(key)
        if name is None:
            continue
        for tres, limit, used in _SET_LIMIT.findall(cell):
            scale = scale_of(tres)
            if counts_minutes(name):
                scale *= 60
            rule = Rule(name, tres, float(limit) * scale)
            if used:
                rule.used = float(used) * scale
            rules.append(rule)
    return rules
