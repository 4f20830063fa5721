"""Limits on minutes: what running jobs may still use of one, and when it will be spent."""

from __future__ import annotations

import math
from datetime import datetime, timedelta

from ..model.controller import Limit
from ..model.snapshot import Snapshot

ON_MINUTES = ("tres_seconds", "wall_seconds")
"""The kinds of limit that are used up over time. The others are meant to be met."""
_MONTHS_OF_PERIOD = {"monthly": 1, "quarterly": 3, "yearly": 12}


class Forecast:
    """Answers for the group limits of one snapshot. None means that it is unknown, or never."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._settings = snapshot.settings
        self._now = snapshot.time
        self._options = snapshot.qos_options or {}
        self._partition_qos: set[str] | None = None
        if snapshot.partitions is not None and "partitions" not in self._settings.hidden:
            self._partition_qos = {partition.qos for partition in snapshot.partitions}

    def committed(self, limit: Limit) -> float | None:
        """Return what the running jobs may still use of a GrpTRESMins."""
        enforce = self._settings.enforce
        if enforce is None:
            # slurmctld counts it only where it enforces limits, so a 0 would prove nothing.
            return limit.committed or None
        if "limits" not in enforce:
            return None
        if limit.has_endless_job and "safe" not in enforce:
            # Only `safe` holds that figure against anybody.
            return None
        return limit.committed

    def fullness(self, limit: Limit) -> float:
        """Return what is used or committed, as a ratio of the limit. An endless job fills it."""
        if not limit.limit:
            return 0
        committed = self.committed(limit) or 0
        if committed and limit.has_endless_job:
            return max(1, limit.used / limit.limit)
        return (limit.used + committed) / limit.limit

    def exhausted_in(self, limit: Limit) -> float | None:
        """Return the seconds until a limit is spent, if as much keeps running as runs now."""
        # A limit of 0 closes an account. It was never an allocation.
        if limit.kind not in ON_MINUTES or not limit.limit:
            return None
        if limit.used >= limit.limit:
            return 0.0
        # priority/basic charges no usage.
        if not self._settings.fairshare:
            return None
        rate = self._rate(limit)
        half_life = self._half_life(limit)
        reset_period = self._settings.usage_reset_period
        if not rate or half_life is None or reset_period is None:
            return None
        seconds = seconds_to_reach(limit.limit, limit.used, rate, half_life)
        reset = next_reset(reset_period, self._now)
        if seconds is not None and reset is not None and reset <= self._now + seconds:
            return None
        return seconds

    def _half_life(self, limit: Limit) -> int | None:
        if limit.qos:
            if limit.qos not in self._options:
                return None
            if "nodecay" in self._options[limit.qos].flags:
                return 0
        return self._settings.decay_half_life

    def _rate(self, limit: Limit) -> float | None:
        """Return what is charged each second: what jobs hold, times their QOS's UsageFactor."""
        by_qos = limit.running_by_qos
        if not limit.running or not by_qos or not by_qos.keys() <= self._options.keys():
            return None
        factors = {qos: self._options[qos].usage_factor for qos in by_qos}
        distinct = set(factors.values())
        if len(distinct) == 1:
            return limit.running * distinct.pop()
        if limit.qos:
            # A partition's QOS is charged at the factor of each job's own.
            if limit.qos in factors and not self._may_be_of_partition(limit.qos):
                return limit.running * factors[limit.qos]
            return None
        if sum(by_qos.values()) == limit.running:
            return sum(amount * factors[qos] for qos, amount in by_qos.items())
        if limit.user:
            # Some of those jobs may be in the user's other associations.
            return None
        # The excess is that of partitions' QOS, which does no harm while their factor is 1.
        weighted = [qos for qos in by_qos if factors[qos] != 1]
        if any(self._may_be_of_partition(qos) for qos in weighted):
            return None
        return limit.running + sum(by_qos[qos] * (factors[qos] - 1) for qos in weighted)

    def _may_be_of_partition(self, qos: str) -> bool:
        return self._partition_qos is None or qos in self._partition_qos


def seconds_to_reach(limit: float, used: float, rate: float, half_life: int) -> float | None:
    """Return when usage that grows by `rate` and decays reaches the limit, or None if never."""
    if not half_life:
        return (limit - used) / rate
    mean_life = half_life / math.log(2)
    # Usage approaches this level, at which decay takes as much as the jobs add.
    level = rate * mean_life
    if level <= limit:
        return None
    return mean_life * math.log((level - used) / (level - limit))


def next_reset(period: str, now: int) -> float | None:
    """Return when PriorityUsageResetPeriod next clears usage, at midnight in this time zone."""
    today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0)
    if period == "daily":
        return (today + timedelta(days=1)).timestamp()
    if period == "weekly":
        days_since_sunday = today.isoweekday() % 7
        return (today + timedelta(days=7 - days_since_sunday)).timestamp()
    if period in _MONTHS_OF_PERIOD:
        length = _MONTHS_OF_PERIOD[period]
        periods_begun = (today.month - 1) // length + 1
        years, month = divmod(periods_begun * length, 12)
        return datetime(today.year + years, month + 1, 1).timestamp()
    return None
