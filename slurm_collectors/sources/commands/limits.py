"""`scontrol show assoc_mgr`: group limits beside their use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...model.controller import Limit
from ...model.snapshot import SectionStatus
from ..tres import MIB
from .foreign import refuse_joined_row

LIMITS = ("scontrol", "-o", "show", "assoc_mgr", "flags=assoc,qos")

# ClusterName=lab Account=arts UserName=ann(1001) Partition= Priority=0 ID=7 ... GrpJobs=4(1) ...
# QOS=high(2) UsageRaw=471.968092 GrpJobs=N(0) GrpJobsAccrue=N(0) ... GrpTRES=cpu=64(8),mem=N(0) ...
OWNER = re.compile(
    r"ClusterName=\S* Account=(.*?) UserName=(?:(.*?)\((\d+)\))? Partition=(.*?) Priority="
    r"|QOS=(.*?)\(\d+\) +UsageRaw="
)
# Slurm's name: our name, the resource where it has only one, and what its numbers are in.
_KINDS = {
    "GrpJobs": ("jobs_running", "jobs", 1),
    "GrpJobsAccrue": ("jobs_accruing", "jobs", 1),
    "GrpSubmitJobs": ("jobs_submitted", "jobs", 1),
    "GrpWall": ("wall_seconds", "jobs", 60),
    "GrpTRES": ("tres", "", 1),
    "GrpTRESMins": ("tres_seconds", "", 60),
    "GrpTRESRunMins": ("tres_running_seconds", "", 60),
}
GROUP_LIMITS = re.compile("".join(rf" +{name}=(\S*)" for name in _KINDS))
_SET_LIMIT = re.compile(r"(?:^|,)(?:([^,=]+)=)?([0-9]{1,20})\(([0-9.]{1,30})\)")


def parse_limits(lines: Iterable[str], status: SectionStatus) -> list[Limit]:
    limits: list[Limit] = []
    for line in lines:
        refuse_joined_row(line, "ClusterName=", " GrpTRESRunMins=")
        refuse_joined_row(line, "QOS=", " GrpTRESRunMins=")
        # The rest are headings, and the further lines of a comment.
        if not line.startswith(("ClusterName=", "QOS=")):
            continue
        try:
            limits += list(_limits(line))
            status.rows += 1
        except ValueError as error:
            status.reject(line, error)
    return limits


def _limits(line: str) -> Iterator[Limit]:
    owner = OWNER.match(line)
    cells = owner and GROUP_LIMITS.search(line, owner.end())
    if not (owner and cells):
        raise ValueError("not a whole association or QOS")
    account, user, uid, partition, qos = owner.groups("")
    user = user or uid
    for (kind, only, unit), text in zip(_KINDS.values(), cells.groups()):
        # A limit that is not set reads N.
        for resource, limit, used in _SET_LIMIT.findall(text):
            scale = unit * (MIB if resource in ("mem", "vmem") or resource[:3] == "bb/" else 1)
            figures = float(limit) * scale, float(used) * scale
            yield Limit(account, user, partition, qos, kind, resource or only, *figures)
