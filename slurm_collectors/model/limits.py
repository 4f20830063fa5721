"""Every limit of the associations and QOS, for the views of a user, an account and a job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Optional

from msgspec import Struct

from .controller import Limit

# sacctmgr's name of each kind of Limit.
GROUP_LIMIT_NAMES = {
    "jobs_running": "GrpJobs",
    "jobs_accruing": "GrpJobsAccrue",
    "jobs_submitted": "GrpSubmitJobs",
    "wall_seconds": "GrpWall",
    "tres": "GrpTRES",
    "tres_seconds": "GrpTRESMins",
    "tres_running_seconds": "GrpTRESRunMins",
}


class Rule(Struct, gc=False):
    """One limit that is set, for one resource. Times are in seconds, and memory in bytes."""

    name: str
    """sacctmgr's name of it, such as GrpTRESMins or MaxTRESPerUser."""
    tres: str
    """The TRES that is limited. Empty for a limit on jobs or on wall time."""
    limit: float
    used: float | None = None
    """None for a limit on each single job."""
    group_limit: Limit | None = None
    """The record that a group limit was made from, which has what its forecast needs."""


def rule_of(limit: Limit) -> Rule:
    """Return a group limit under Slurm's name."""
    tres = "" if limit.resource == "jobs" else limit.resource
    return Rule(GROUP_LIMIT_NAMES[limit.kind], tres, limit.limit, limit.used, limit)


def counts_minutes(name: str) -> bool:
    """Return whether Slurm gives the limit of this name in minutes."""
    return "Mins" in name or "Wall" in name


def is_in_mib(tres: str) -> bool:
    """Return whether Slurm counts a TRES in MiB, as it does memory and burst buffers."""
    return tres in ("mem", "vmem") or tres.startswith("bb/")


def accounts_below(account: str, children: Mapping[str, list[str]]) -> list[str]:
    """Return an account and all below it, each once even if they are each other's parents."""
    accounts = [account]
    seen = {account}
    for parent in accounts:
        for child in children.get(parent, ()):
            if child not in seen:
                seen.add(child)
                accounts.append(child)
    return accounts


class Holder(Struct):
    """An association or a QOS, with its limits. `qos` is empty for an association."""

    account: str = ""
    user: str = ""
    partition: str = ""
    qos: str = ""
    uid: str = ""
    parent: str = ""
    """For an account's own association, the account above it."""
    rules: list[Rule] = []
    by_user: dict[str, list[Rule]] = {}
    """A QOS's PerUser limits, by the uid of each user whom slurmctld has seen in it."""
    by_account: dict[str, list[Rule]] = {}
    """The same for its PerAccount limits."""


class QosOptions(Struct):
    """What only slurmdbd tells of a QOS. These names are stored in the state file's cache."""

    usage_factor: float = 1.0
    limit_factor: Optional[float] = None
    flags: list[str] = []
    """In lower case, such as `nodecay` and `overpartqos`."""
    member_limits: dict[str, dict[str, int]] = {}
    """The PerUser and PerAccount limits by name and then by TRES, as in a Rule.

    assoc_mgr gives them only beside somebody's use, and so not for a QOS that nobody has used.
    """


class JobRequest(Struct):
    """What Slurm holds against the limits when it tries to start a pending job."""

    user: str
    account: str
    qos: str
    """The QOS, or several with commas between them if the job may start in any."""
    partitions: tuple[str, ...]
    reason: str
    """Slurm's Reason, such as AssocGrpCpuLimit."""
    tres: str = ""
    """What it asks for, as squeue prints it: `cpu=8,mem=16G,node=1,billing=8,gres/gpu=1`."""
    time_limit: int | None = None
    """In seconds. None if it has none, or if it is unknown."""
