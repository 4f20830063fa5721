"""Sums up, by account, how one sync changed days that had been read before."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from datetime import date

from ...model.usage import HOUR, KEYS, MEASURES, MIB_PER_GIB, UNDETAILED
from ..ledger.records import Rows
from ..messages import hours_text
from .daily_rows import by_person

# A measure's name in a message, and how much of it makes an hour.
_UNITS = {
    "cpu_seconds": ("CPU-hours", HOUR),
    "gpu_seconds": ("GPU-hours", HOUR),
    "billing_seconds": ("billing-hours", HOUR),
    "memory_mib_seconds": ("GiB-hours", MIB_PER_GIB * HOUR),
    "shard_seconds": ("shard-hours", HOUR),
}
_IN_EVERY_FORMAT = ("cpu_seconds", "gpu_seconds")
_ACCOUNT = KEYS.index("account")

log = logging.getLogger(__name__)


class Differences:
    """The differences between two versions of some days' rows."""

    def __init__(self) -> None:
        self.days: list[date] = []
        self._by_account: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, day: date, before: Rows, after: Rows, only_falls: bool = False) -> None:
        """Add a day's differences. `only_falls` is for an open day, which grows anyway."""
        before = by_person(before)
        after = by_person(after)
        for key in before.keys() | after.keys():
            old = Counter(dict(zip(MEASURES, before.get(key, ()))))
            new = Counter(dict(zip(MEASURES, after.get(key, ()))))
            # A row of format 1 does not know its billing, memory and shards.
            measures = _IN_EVERY_FORMAT if old[UNDETAILED] or new[UNDETAILED] else _UNITS
            for measure in measures:
                if only_falls and new[measure] > old[measure]:
                    continue
                if new[measure] != old[measure]:
                    self._by_account[key[_ACCOUNT]][measure] += new[measure] - old[measure]
        self.days.append(day)

    def span(self) -> str:
        """Return text such as `3 of the days from 2025-02-01 to 2025-02-09`."""
        return f"{len(self.days)} of the days from {min(self.days)} to {max(self.days)}"

    def accounts(self) -> str:
        """Return text such as `physics -7,200 CPU-hours; arts +2 CPU-hours, +1 GPU-hours`."""
        names = sorted(self._by_account)
        names.sort(key=lambda name: abs(self._by_account[name]["cpu_seconds"]), reverse=True)
        return "; ".join(f"{name or '(none)'} {_amounts(self._by_account[name])}" for name in names)


def _amounts(sums: Counter[str]) -> str:
    parts = []
    for measure, (unit, per_hour) in _UNITS.items():
        if sums[measure]:
            sign = "+" if sums[measure] > 0 else "-"
            parts.append(f"{sign}{hours_text(abs(sums[measure]), per_hour)} {unit}")
    return ", ".join(parts) or "has the same total, shared out in another way"


class Changes:
    """What one sync must warn of, so that no bill changes or parts from Slurm in silence."""

    def __init__(self) -> None:
        self.kept = Differences()
        """How much more the ledger has than Slurm, on the days where it kept something."""
        self.revised = Differences()
        """How the ledger's own rows have changed."""

    def warn(self) -> None:
        if self.kept.days:
            log.warning(
                "Slurm no longer has all the usage of %s, as after a purge, so the ledger kept what"
                " is missing (%s) and added what is new; --force takes only what Slurm has",
                self.kept.span(),
                self.kept.accounts() or "counts of jobs, with no hours",
            )
        if self.revised.accounts():
            log.warning(
                "Slurm's records have changed the hours of %s, so earlier reports of those days"
                " are out of date. By account: %s",
                self.revised.span(),
                self.revised.accounts(),
            )
