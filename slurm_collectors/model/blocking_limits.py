"""Finds the limit that a pending job's Reason names, and holds the job's request against it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from .limit_order import Applied, Policy, Route
from .limits import JobRequest, counts_minutes

# The TRES behind each of the words in a Reason. One that ends in a slash stands for all its types.
_TRES_OF_WORD = {
    "BB": "bb/",
    "Billing": "billing",
    "CPU": "cpu",
    "Cpu": "cpu",
    "Energy": "energy",
    "GRES": "gres/",
    "License": "license/",
    "Mem": "mem",
    "Memory": "mem",
    "Node": "node",
    "Unknown": "",
}
_TRES_WORD = f"(?P<word>{'|'.join(_TRES_OF_WORD)})"
# The limit behind each Reason, once `Assoc` or `QOS` and `Limit` have been taken off its ends.
_LIMIT_OF_REASON = {
    "GrpJobs": "GrpJobs",
    "GrpSubmitJobs": "GrpSubmitJobs",
    "GrpWall": "GrpWall",
    "Grp{}": "GrpTRES",
    "Grp{}Minutes": "GrpTRESMins",
    "Grp{}RunMinutes": "GrpTRESRunMins",
    "MaxJobs": "MaxJobs",
    "MaxSubmitJob": "MaxSubmitJobs",
    "MaxWallDurationPerJob": "MaxWall",
    "Max{}PerJob": "MaxTRES",
    "Max{}PerNode": "MaxTRESPerNode",
    "Max{}MinutesPerJob": "MaxTRESMins",
    "Min{}(?:NotSatisfied)?": "MinTRES",
    "MaxJobsPerUser": "MaxJobsPerUser",
    "MaxSubmitJobPerUser": "MaxSubmitJobsPerUser",
    "Max{}PerUser": "MaxTRESPerUser",
    "Max{}RunMinsPerUser": "MaxTRESRunMinsPerUser",
    "MaxJobsPerAccount": "MaxJobsPerAccount",
    "MaxSubmitJobsPerAccount": "MaxSubmitJobsPerAccount",
    "Max{}PerAccount": "MaxTRESPerAccount",
    "Max{}RunMinsPerAccount": "MaxTRESRunMinsPerAccount",
}


class NamedLimit(NamedTuple):
    """What a Reason says of the limit."""

    name: str
    is_of_qos: bool
    tres: str | None
    """A value of _TRES_OF_WORD, or None for a limit on jobs or on wall time."""

    def matches(self, applied: Applied) -> bool:
        """Return whether a limit is one that the Reason can mean."""
        rule = applied.rule
        if rule.name != self.name or bool(applied.holder.qos) != self.is_of_qos:
            return False
        if self.tres is None:
            return True
        return _family_of(rule.tres) == self.tres


class Check(NamedTuple):
    """A job's request beside one limit."""

    applied: Applied
    asks: float | None
    """In the limit's unit. None if it is unknown, or endless for want of a time limit."""
    blocks: bool
    """Whether these figures leave no room for the job."""


def named_limit(reason: str) -> NamedLimit | None:
    """Return the limit of an association or a QOS that a Reason names, if it names one."""
    core = reason.removeprefix("Assoc").removeprefix("QOS").removesuffix("Limit")
    for pattern, name in _LIMIT_OF_REASON.items():
        match = re.fullmatch(pattern.format(_TRES_WORD), core)
        if match:
            word = match.groupdict().get("word")
            tres = _TRES_OF_WORD[word] if word else None
            return NamedLimit(name, not reason.startswith("Assoc"), tres)
    return None


def _family_of(tres: str) -> str:
    """Return the value of _TRES_OF_WORD under which Slurm reports a TRES."""
    kind, slash, _ = tres.partition("/")
    family = kind + slash
    return family if family in _TRES_OF_WORD.values() else ""


def checks_of(
    policy: Policy, job: JobRequest, named: NamedLimit, amounts: Mapping[str, int], is_safe: bool
) -> list[Check]:
    """Return each limit in force that the job's Reason can mean. `amounts` is its TRES.

    Slurm gives one Reason for a job that waits in several partitions or QOS, so all are tried.
    """
    checks: list[Check] = []
    for partition in job.partitions or ("",):
        for qos in job.qos.split(","):
            for applied in policy.limits_on(Route(job.user, job.account, partition, qos)):
                if applied.overridden_by or not named.matches(applied):
                    continue
                asks = _asks(applied, amounts, _charged_seconds(policy, job, qos))
                is_free = qos in policy.options and policy.options[qos].usage_factor == 0
                check = Check(applied, asks, _blocks(applied, asks, is_safe, is_free))
                if check not in checks:
                    checks.append(check)
    return checks


def _charged_seconds(policy: Policy, job: JobRequest, qos: str) -> float | None:
    """Return the job's time limit as Slurm holds it against limits, which is in whole minutes."""
    if job.time_limit is None:
        return None
    minutes = math.ceil(job.time_limit / 60)
    if policy.has_flag(qos, "usagefactorsafe"):
        minutes = int(minutes * policy.options[qos].usage_factor)
    return minutes * 60


def _asks(applied: Applied, amounts: Mapping[str, int], seconds: float | None) -> float | None:
    rule = applied.rule
    if not rule.tres:
        return seconds if counts_minutes(rule.name) else 1
    if not amounts:
        return None
    amount = amounts.get(rule.tres, 0)
    if rule.name == "MaxTRESPerNode":
        return amount // (amounts.get("node") or 1)
    if not counts_minutes(rule.name) or not amount:
        return amount
    if seconds is None:
        return None
    return amount * seconds


def _blocks(applied: Applied, asks: float | None, is_safe: bool, is_free: bool) -> bool:
    """Return whether a limit leaves no room. `is_free` means that the job's UsageFactor is 0."""
    rule = applied.rule
    if rule.name == "MinTRES":
        return asks is not None and asks < rule.limit
    if asks == 0 and rule.tres:
        return False
    taken = rule.used or 0
    if is_free and rule.name in ("GrpTRESMins", "GrpTRESRunMins"):
        taken = 0
    if rule.name in ("GrpTRESMins", "GrpWall"):
        if taken >= rule.limit:
            return True
        if not is_safe:
            return False
        if rule.group_limit and not is_free:
            taken += rule.group_limit.committed or 0
    if asks is None:
        return taken >= rule.limit
    return taken + asks > rule.limit
