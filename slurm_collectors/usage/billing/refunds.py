"""Finds the charges of the jobs that `usage.refund` gives back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from ..days import ONE_DAY
from ..ledger.job_store import RunKey
from ..ledger.queries import Query
from ..ledger.records import Charge
from ..ledger.store import Ledger


class _End(NamedTuple):
    """When and how a refunded job ended."""

    day: str
    outcome: str


class Refund(NamedTuple):
    """One day's charge of a job, which is credited on the day of the job's end."""

    charge: Charge
    charged_on: str
    credited_on: str
    outcome: str


def refunds(ledger: Ledger, outcomes: Sequence[str], first: date, last: date) -> Iterator[Refund]:
    """Give every charge of the jobs that ended in these days with one of the outcomes.

    A requeued job is refunded for the run with that outcome, and a resized one for all its sizes.
    """
    if not outcomes:
        return
    query = Query(["day"], first, last, measures=[f"jobs_{outcome}" for outcome in outcomes])
    days_with_ends = [day for (day,), counts in ledger.sorted_sums(query) if any(counts)]
    trail = _Trail()
    # The days are gone through backwards, from each job's end to its start.
    while days_with_ends:
        day = date.fromisoformat(days_with_ends[-1])
        while True:
            has_ends = bool(days_with_ends) and days_with_ends[-1] == str(day)
            if has_ends:
                days_with_ends.pop()
                yield from trail.follow(str(day), ledger.charges(day) or [], outcomes)
            elif trail.ids():
                yield from trail.follow(str(day), ledger.charges(day, trail.ids()) or [], ())
            else:
                break
            day -= ONE_DAY


class _Trail:
    """The refunded jobs that had begun before the day that was last gone through."""

    def __init__(self) -> None:
        self._runs: dict[RunKey, _End] = {}
        self._resized: dict[str, tuple[int, _End]] = {}
        """By job id, the time of a resize whose earlier record has yet to be found."""

    def ids(self) -> set[str]:
        return {job_id for job_id, _ in self._runs} | self._resized.keys()

    def follow(self, day: str, charges: list[Charge], outcomes: Sequence[str]) -> list[Refund]:
        """Return the day's charges of these jobs, and of those that end with one of `outcomes`."""
        ids = self.ids()
        ids.update(charge.id for charge in charges if charge.outcome in outcomes)
        # A job that never started holds no CPU.
        charges = [charge for charge in charges if charge.id in ids and charge.cpus]
        charges.sort(key=lambda charge: (_submitted(charge), charge.since), reverse=True)
        found = []
        # What this day does not continue has reached days that the ledger lacks, and is dropped.
        earlier_runs: dict[RunKey, _End] = {}
        resizes_of_later_day = dict(self._resized)
        for charge in charges:
            key = (charge.id, charge.submit)
            end = earlier_runs.pop(key, None) or self._end_of(charge, day, outcomes)
            if end is None:
                continue
            found.append(Refund(charge, day, end.day, end.outcome))
            # Only the charge in which a job starts has its wait.
            if charge.wait is not None:
                continue
            # Slurm gives the record after a resize that time as its submit time.
            if _submitted(charge) >= charge.since:
                self._resized[charge.id] = (_submitted(charge), end)
            else:
                earlier_runs[key] = end
        self._runs = earlier_runs
        for job_id, resize in resizes_of_later_day.items():
            if self._resized.get(job_id) == resize:
                del self._resized[job_id]
        return found

    def _end_of(self, charge: Charge, day: str, outcomes: Sequence[str]) -> _End | None:
        """Return the end of the refunded job that the charge belongs to, if there is one."""
        if charge.outcome:
            return _End(day, charge.outcome) if charge.outcome in outcomes else None
        if (charge.id, charge.submit) in self._runs:
            return self._runs[charge.id, charge.submit]
        if charge.id in self._resized:
            resized_at, end = self._resized[charge.id]
            if _submitted(charge) < resized_at:
                del self._resized[charge.id]
                return end
        return None


def _submitted(charge: Charge) -> int:
    return int(charge.submit) if charge.submit.isdecimal() else 0
