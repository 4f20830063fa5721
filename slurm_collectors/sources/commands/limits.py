"""`scontrol show assoc_mgr`: the group limits of associations and QOS, beside their use."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...model.controller import Limit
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
GROUP_LIMITS = re.compile("".join(rf" +{name}=(\S*)" for name in _KINDS))
# 4(1), or cpu=100(8): any TRES, the limit, and its use. A limit that is not set reads N.
_SET_LIMIT = re.compile(r"(?:^|,)(?:([^,=]+)=)?([0-9]{1,20})\(([0-9.]{1,30})\)")


# ClusterName=lab Account=arts UserName= Partition= Priority=0 ID=6 ... GrpJobs=N(0)
#   GrpJobsAccrue=N(0) GrpSubmitJobs=N(0) GrpWall=N(0.98) GrpTRES=cpu=100(0),mem=N(0),... ...
# QOS=high(2) UsageRaw=471.968092 GrpJobs=N(0) GrpJobsAccrue=N(0) ... GrpTRES=cpu=64(8),mem=N(0) ...
def parse_limits(lines: Iterable[str], status: SectionStatus) -> list[Limit]:
    """Return each group limit that is set."""
    limits: list[Limit] = []
    for line in lines:
        refuse_joined_row(line, "ClusterName=", " GrpTRESRunMins=")
        refuse_joined_row(line, "QOS=", " GrpTRESRunMins=")
        # The rest are headings, and the further lines of a comment.
        if not line.startswith(("ClusterName=", "QOS=")):
            continue
        try:
            limits += _limits_in(line)
            status.rows += 1
        except ValueError as error:
            status.reject(line, error)
    return limits


def _limits_in(line: str) -> list[Limit]:
    """Return the limits of one association or QOS. Raises ValueError if it is unreadable."""
    owner = OWNER.match(line)
    cells = GROUP_LIMITS.search(line, owner.end()) if owner else None
    if not owner or not cells:
        raise ValueError("not a whole association or QOS")
    account, user, uid, partition, qos = owner.groups("")
    limits = []
    for kind, cell in zip(_KINDS.values(), cells.groups()):
        for tres, limit, used in _SET_LIMIT.findall(cell):
            scale = kind.scale
            if _is_in_mib(tres):
                scale *= MIB
            limits.append(
                Limit(
                    account=account,
                    user=user or uid,
                    partition=partition,
                    qos=qos,
                    kind=kind.name,
                    resource=tres or kind.resource,
                    limit=float(limit) * scale,
                    used=float(used) * scale,
                )
            )
    return limits


def _is_in_mib(tres: str) -> bool:
    """Return whether Slurm counts a TRES in MiB, as it does memory and burst buffers."""
    return tres in ("mem", "vmem") or tres.startswith("bb/")
