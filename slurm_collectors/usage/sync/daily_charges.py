"""Shares accounting records out among days."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache

from ...model.jobs import ANY_GPU
from ...model.nodes import UNTYPED
from ...model.usage import HOUR, Run
from ...sources.commands.accounting import Accounting
from ..days import Calendar
from ..ledger.records import Charge, RunningJob, Weights

# A job that is not confined to its CPUs can use more than it holds. Far more is a broken counter.
MOST_CPU_USED = 2
# By so much a job may outlast its time limit, with OverTimeLimit, KillWait or a late record.
LIMIT_GRACE = HOUR
_RAN_ITS_COURSE = ("completed", "timed_out")


class Tally:
    """The totals of consecutive days, which are read in windows of any length and order.

    Time is cut into periods, at each midnight and each change of weights.
    """

    def __init__(
        self, days: Sequence[date], now: int, calendar: Calendar, weights: Sequence[Weights]
    ) -> None:
        self.start, self.end = calendar.start(days[0]), min(now, calendar.end(days[-1]))
        self._now, self._calendar, self._weights = now, calendar, weights
        self._midnights = {calendar.start(day) for day in days}
        changes = (each.since for each in weights if self.start < each.since < self.end)
        self._edges = [*sorted({*self._midnights, *changes}), self.end]
        self._charges: list[dict[tuple[str, str], Charge]] = [{} for _ in self._edges[1:]]
        self._records = [0] * len(self._charges)
        self._owners: dict[tuple[str, str, str, str], tuple[str, str, str, str]] = {}
        self.last_event = 0
        self.running: dict[tuple[str, str], RunningJob] = {}
        """The records that have started and have no end, by id and submit time."""

    def read(self, accounting: Accounting, start: int, end: int, with_cpu_time: bool) -> int:
        """Adds a window. Returns how many jobs ended in it."""
        paused: list[Run] = []
        older: list[Run] = []
        ended = 0
        for run in accounting.runs(start, end):
            if run.start is not None and run.start < end:
                if run.wait is not None and run.start >= start:
                    self._event(run, run.start).wait = run.wait
                if not self._hold_through(run, run.start, start, end):
                    paused.append(run)
                if run.end is None:
                    self._note_running(run, run.start)
            if run.end is not None and start <= run.end < end:
                ended += 1
                if run.outcome:
                    charge = self._event(run, run.end)
                    charge.outcome, charge.ended = run.outcome, run.jobs
                    # A job that failed early, or was resized, says nothing of its estimate.
                    if run.outcome in _RAN_ITS_COURSE and run.wait is not None:
                        charge.limit, charge.limit_used = run.limit, min(run.limit, run.elapsed)
                if with_cpu_time and run.start is not None and run.start < start:
                    older.append(run)
                else:
                    self._measure(run, run.cpu_used)
        if paused:
            self._hold_paused(accounting, paused, start, end)
        if older:
            # The window's answer lacked the steps that had ended before it.
            for run, used in zip(older, accounting.cpu_used(older, _first_start(older), end)):
                self._measure(run, used)
        return ended

    def take_charges(self, since: int) -> Iterator[tuple[date, list[Charge], int]]:
        """Gives up the days that begin at `since` or later, each with its count of records."""
        while self._charges:
            day = self._calendar.day_of(self._edges[len(self._charges) - 1])
            midnight = self._calendar.start(day)
            if midnight < since:
                return
            charges: list[Charge] = []
            records = 0
            while self._charges and self._edges[len(self._charges) - 1] >= midnight:
                records += self._records.pop()
                charges += self._charges.pop().values()
            yield day, charges, records

    def _note_running(self, run: Run, start: int) -> None:
        key = run.id, run.submit
        if key in self.running:
            return
        owner = self._owners.setdefault(run.owner, run.owner)
        job = RunningJob(*key, owner, run.held.cpus, gpus_of(run.held.gpu_types), start, self._now)
        job.is_past_limit = run.limit > 0 and run.elapsed > run.limit + LIMIT_GRACE
        self.running[key] = job

    def _event(self, run: Run, moment: int) -> Charge:
        period = bisect_right(self._edges, moment) - 1
        # The start of a running job can still move, as when its node has booted.
        self._records[period] += run.end is not None
        self.last_event = max(self.last_event, moment)
        return self._charge(run, period)

    def _charge(self, run: Run, period: int) -> Charge:
        charges, key = self._charges[period], (run.id, run.submit)
        charge = charges.get(key)
        if charge is None:
            # A busy day's charges share one copy of each owner.
            owner = self._owners.setdefault(run.owner, run.owner)
            held = run.held.cpus, gpus_of(run.held.gpu_types)
            charge = charges[key] = Charge(*key, self._edges[period], owner, *held, run.end is None)
            charge.billing, charge.shards = run.billing, run.held.shards
            charge.memory_mib = run.held.memory >> 20
        return charge

    def _measure(self, run: Run, used: float) -> None:
        held = run.held.cpus * run.elapsed
        if 0 < used <= MOST_CPU_USED * held and run.end is not None:
            charge = self._charge(run, bisect_right(self._edges, run.end) - 1)
            charge.cpu_used, charge.cpu_measured = min(round(used), held), held

    def _hold_through(self, run: Run, began: int, start: int, end: int) -> bool:
        """Charges a run's share of the window, unless it must be asked when it was suspended."""
        stop = end if run.end is None else min(run.end, end)
        is_placed = not run.was_suspended
        for period, since, until in self._cut(max(began, start), stop):
            if run.end and since > began and since in self._midnights:
                self._records[period] += 1
            if not run.was_suspended:
                self._hold(run, period, until - since)
                continue
            # All of it is a suspension, but for what `_hold` is given.
            self._charge(run, period).suspended += until - since
            if (since, until) == (began, run.end):
                self._hold(run, period, run.elapsed)
                is_placed = True
        return is_placed

    def _hold_paused(self, accounting: Accounting, runs: list[Run], start: int, end: int) -> None:
        closed = accounting.suspended(runs, _first_start(runs), self._now)
        # Whatever time the closed suspensions do not explain is taken off the run's end. It is a
        # suspension that goes on, or one whose record was purged.
        stops = [(run.start or 0) + run.elapsed + int(pause) for run, pause in zip(runs, closed)]
        for period, since, until in self._cut(start, end):
            spans = (
                (run, min(stop, run.end or stop, until) - max(run.start or 0, since))
                for run, stop in zip(runs, stops)
            )
            present = [(run, seconds) for run, seconds in spans if seconds > 0]
            pauses = accounting.suspended([run for run, _ in present], since, until)
            for (run, seconds), pause in zip(present, pauses):
                self._hold(run, period, seconds - int(pause))

    def _cut(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        period = bisect_right(self._edges, start) - 1
        while start < end:
            until = min(end, self._edges[period + 1])
            yield period, start, until
            period, start = period + 1, until

    def _hold(self, run: Run, period: int, seconds: int) -> None:
        if seconds > 0:
            charge = self._charge(run, period)
            charge.seconds += seconds
            charge.suspended = max(0, charge.suspended - seconds)


@lru_cache(maxsize=4096)
def gpus_of(types: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
    """A job's GPUs by type. Its CPUs and its counts go with the first, of which it has most."""
    named = ((UNTYPED if kind == ANY_GPU else kind, count) for kind, count in types)
    return tuple(sorted(named, key=lambda pair: -pair[1])) or (("", 0),)


def _first_start(runs: list[Run]) -> int:
    return min(run.start for run in runs if run.start)
