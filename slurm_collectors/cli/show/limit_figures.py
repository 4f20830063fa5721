"""Limits in sacctmgr's spelling and units, so that a table can be held against its output."""

from __future__ import annotations

from ...metrics.allocations import Forecast
from ...model.controller import Limit, Settings
from ...model.limits import Holder, Rule, counts_minutes, is_in_mib
from ...model.users import canonical_user
from ...tables import Table, duration
from .drawing import Grouped

_SUFFIXES = (("P", 1 << 50), ("T", 1 << 40), ("G", 1 << 30), ("M", 1 << 20))
_MOST_EXACT = 1_000_000
NOT_ENFORCED = (
    "Slurm does not enforce these limits, or count running jobs against them:"
    " AccountingStorageEnforce has neither limits nor safe"
)


def is_unenforced(settings: Settings) -> bool:
    """Return whether it is known that slurmctld ignores the limits."""
    return settings.enforce is not None and "limits" not in settings.enforce


def name_of(rule: Rule) -> str:
    """Return a limit's name, such as `GrpTRESMins cpu` or `MaxJobs`."""
    return f"{rule.name} {rule.tres}".rstrip()


def holder_of(holder: Holder | Limit) -> str:
    """Return whose limit this is, such as `user ann in physics` or `QOS high`."""
    if holder.qos:
        return f"QOS {holder.qos}"
    if not holder.user:
        return f"account {holder.account}"
    text = f"user {canonical_user(holder.user)} in {holder.account}"
    if holder.partition:
        text += f" ({holder.partition})"
    return text


def figure(rule: Rule, amount: float | None) -> str | None:
    """Return an amount in the unit of a limit: minutes, a wall time, or memory with a suffix."""
    if amount is None:
        return None
    if "Wall" in rule.name:
        return _wall_time(round(amount))
    if counts_minutes(rule.name):
        amount /= 60
    if is_in_mib(rule.tres):
        return _with_suffix(amount)
    return f"{amount:,.0f}"


def committed_figure(rule: Rule, forecast: Forecast) -> str | None:
    """Return what running jobs may still use of a GrpTRESMins."""
    if rule.group_limit is None:
        return None
    if rule.group_limit.has_endless_job:
        return "UNLIMITED"
    return figure(rule, forecast.committed(rule.group_limit))


def spent_in(seconds: float | None) -> str | None:
    """Return how long an allocation lasts, such as `3 d`."""
    if seconds is None:
        return None
    return duration(round(seconds)) if seconds else "spent"


def without_empty_columns(table: Table) -> Table:
    """Return a table of limits by holder, without the columns in which no row has a value."""
    kept = [
        column
        for column in range(len(table.headings))
        if column == 0 or any(row[column] for row in table.rows)
    ]
    rows = [[row[column] for column in kept] for row in table.rows]
    return Grouped([table.headings[column] for column in kept], rows)


def _wall_time(seconds: int) -> str:
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    time = f"{hours:02}:{minutes:02}:{seconds:02}"
    return f"{days}-{time}" if days else time


def _with_suffix(amount: float) -> str:
    """Return bytes as `20G` or `1500M`, or as `97.66G` where that would take many digits."""
    if not amount:
        return "0"
    for suffix, size in _SUFFIXES:
        if amount % size == 0 and amount < _MOST_EXACT * size:
            return f"{amount / size:.0f}{suffix}"
    for suffix, size in _SUFFIXES:
        if amount >= size:
            return f"{amount / size:.2f}{suffix}"
    return "0"
