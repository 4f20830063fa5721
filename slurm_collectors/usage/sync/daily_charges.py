"""Shares accounting records out among days."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from typing import Callable, NamedTuple

from ...model.jobs import ANY_GPU
from ...model.nodes import UNTYPED
from ...model.usage import HOUR, GpuCounts, Owner, Run
from ...sources.commands.accounting import Accounting
from ..days import Calendar
from ..ledger.records import Charge, RunningJob, Weights

# A job that is not confined to its CPUs can use more than it holds. More than so many times as
# much is a broken counter.
MOST_CPU_USED = 2
# By so much a job may outlast its time limit, with OverTimeLimit, KillWait or a late record.
LIMIT_GRACE = HOUR
_RAN_ITS_COURSE = ("completed", "timed_out")
_MIB = 1024 * 1024


class DayRead(NamedTuple):
    """What sacct has for one day."""

    day: date
    charges: list[Charge]
    records: int
    """How many starts, ends and crossings of midnight the jobs that have ended had on it."""


class DailyCharges:
    """The charges of consecutive days, which are read in windows of any length.

    Time is cut into periods, at each midnight and each change of weights. A period is known by its
    number, and a record has one charge in each period that it touches.
    """

    def __init__(
        self,
        accounting: Accounting,
        days: Sequence[date],
        now: int,
        calendar: Calendar,
        weights: Sequence[Weights],
        keep_run: Callable[[Run, int], None],
    ) -> None:
        """`keep_run` is given each run that is charged, with its believable CPU seconds or 0."""
        self._keep_run = keep_run
        self._accounting = accounting
        self._now = now
        self._calendar = calendar
        self.start = calendar.start(days[0])
        self.end = min(now, calendar.end(days[-1]))
        self.last_event = 0
        """The latest start or end of a job that has been read."""
        self.running: dict[tuple[str, str], RunningJob] = {}
        """The records that have started and have no end, by id and submit time."""

        self._midnights = {calendar.start(day) for day in days}
        changes = {change.since for change in weights if self.start < change.since < self.end}
        period_starts = sorted(self._midnights | changes)
        # Period N lasts from edge N to edge N + 1.
        self._edges = [*period_starts, self.end]
        self._charges: list[dict[tuple[str, str], Charge]] = [{} for _ in period_starts]
        self._records = [0] * len(period_starts)
        # A busy day's charges share one copy of each owner.
        self._owners: dict[Owner, Owner] = {}
        self._suspended_runs: list[Run] = []
        self._runs_with_earlier_steps: list[Run] = []

    def read_window(self, runs: Iterable[Run], start: int, end: int, with_cpu_time: bool) -> int:
        """Charge sacct's records of a window of time. Return how many jobs ended in it.

        `finish_window` must follow, for the runs of which sacct has to be asked more.
        """
        jobs_ended = 0
        for run in runs:
            if run.start is not None and run.start < end:
                if run.wait is not None and run.start >= start:
                    self._charge_at_event(run, run.start).wait = run.wait
                is_charged = self._charge_time(run, run.start, start, end)
                if not is_charged:
                    self._suspended_runs.append(run)
                if run.end is None:
                    self._note_running(run, run.start)
                elif end == self.end and run.end >= end:
                    # No window has its end, and so none has all its CPU time.
                    self._keep_run(run, 0)
            if run.end is not None and start <= run.end < end:
                jobs_ended += 1
                if run.outcome:
                    self._charge_outcome(run, run.end)
                if with_cpu_time and run.start is not None and run.start < start:
                    self._runs_with_earlier_steps.append(run)
                else:
                    self._charge_cpu_time(run, run.cpu_used)
        return jobs_ended

    def finish_window(self, start: int, end: int) -> None:
        """Charge the window's suspended runs, and the CPU time of those that began before it."""
        if self._suspended_runs:
            self._charge_suspended_runs(self._suspended_runs, start, end)
        if self._runs_with_earlier_steps:
            self._charge_cpu_time_of_all_steps(self._runs_with_earlier_steps, end)
        self._suspended_runs = []
        self._runs_with_earlier_steps = []

    def take_days(self, since: int) -> Iterator[DayRead]:
        """Give and forget the days that begin at `since` or later, newest first."""
        while self._charges:
            day = self._calendar.day_of(self._start_of_last_period())
            midnight = self._calendar.start(day)
            if midnight < since:
                return
            charges: list[Charge] = []
            records = 0
            while self._charges and self._start_of_last_period() >= midnight:
                records += self._records.pop()
                charges.extend(self._charges.pop().values())
            yield DayRead(day, charges, records)

    def _start_of_last_period(self) -> int:
        return self._edges[len(self._charges) - 1]

    def _note_running(self, run: Run, start: int) -> None:
        key = (run.id, run.submit)
        if key in self.running:
            return
        self._keep_run(run, 0)
        self.running[key] = RunningJob(
            id=run.id,
            submit=run.submit,
            owner=self._owners.setdefault(run.owner, run.owner),
            cpus=run.held.cpus,
            gpus=gpus_of(run.held.gpu_types),
            start=start,
            charged_until=self._now,
            is_past_limit=run.limit > 0 and run.elapsed > run.limit + LIMIT_GRACE,
        )

    def _charge_in(self, run: Run, period: int) -> Charge:
        """Return the run's charge in a period, which is made if there is none yet."""
        charges = self._charges[period]
        key = (run.id, run.submit)
        charge = charges.get(key)
        if charge is None:
            held = run.held
            since = self._edges[period]
            owner = self._owners.setdefault(run.owner, run.owner)
            gpus = gpus_of(held.gpu_types)
            is_running = run.end is None
            charge = Charge(run.id, run.submit, since, owner, held.cpus, gpus, is_running)
            charge.billing = run.billing
            charge.shards = held.shards
            charge.nodes = run.node_count
            charge.memory_mib = held.memory // _MIB
            charges[key] = charge
        return charge

    def _charge_at_event(self, run: Run, moment: int) -> Charge:
        """Count the run's start or end at this time, and return its charge there."""
        period = bisect_right(self._edges, moment) - 1
        # The start of a running job can still move, as when its node has booted.
        if run.end is not None:
            self._records[period] += 1
        if moment > self.last_event:
            self.last_event = moment
        return self._charge_in(run, period)

    def _charge_outcome(self, run: Run, end: int) -> None:
        charge = self._charge_at_event(run, end)
        charge.outcome = run.outcome
        charge.jobs_ended = run.jobs
        # A job that failed early, or was resized, says nothing of its estimate.
        if run.outcome in _RAN_ITS_COURSE and run.wait is not None:
            charge.limit_seconds = run.limit
            charge.limit_used_seconds = min(run.limit, run.elapsed)

    def _charge_cpu_time(self, run: Run, used_seconds: float) -> None:
        """Put the CPU time of a whole run into the period of its end, and keep the run."""
        held_seconds = run.held.cpus * run.elapsed
        believed_seconds = 0
        if run.end is not None and 0 < used_seconds <= MOST_CPU_USED * held_seconds:
            charge = self._charge_in(run, bisect_right(self._edges, run.end) - 1)
            believed_seconds = min(round(used_seconds), held_seconds)
            charge.cpu_used_seconds = believed_seconds
            charge.cpu_measured_seconds = held_seconds
        self._keep_run(run, believed_seconds)

    def _charge_cpu_time_of_all_steps(self, runs: list[Run], end: int) -> None:
        """Ask sacct again, since a window's answer lacks the steps that had ended before it."""
        cpu_times = self._accounting.cpu_used(runs, _first_start(runs), end)
        for run, used_seconds in zip(runs, cpu_times):
            self._charge_cpu_time(run, used_seconds)

    def _charge_time(self, run: Run, run_start: int, window_start: int, window_end: int) -> bool:
        """Charge the run's time in the window. Return False if that needs its suspensions."""
        stop = window_end if run.end is None else min(run.end, window_end)
        is_charged = not run.was_suspended
        for period, since, until in self._periods_in(max(run_start, window_start), stop):
            if run.end and since > run_start and since in self._midnights:
                self._records[period] += 1
            if not run.was_suspended:
                self._add_run_time(run, period, until - since)
                continue
            # All of it is a suspension, until `_add_run_time` is told otherwise.
            self._charge_in(run, period).suspended_seconds += until - since
            is_whole_run = since == run_start and until == run.end
            if is_whole_run:
                self._add_run_time(run, period, run.elapsed)
                is_charged = True
        return is_charged

    def _charge_suspended_runs(self, runs: list[Run], start: int, end: int) -> None:
        """Ask sacct how long the runs were suspended in each period, and charge the rest."""
        all_suspensions = self._accounting.suspended(runs, _first_start(runs), self._now)
        spans = []
        for run, suspended in zip(runs, all_suspensions):
            assert run.start is not None
            # Whatever time the closed suspensions do not explain is taken off the run's end. It is
            # a suspension that goes on, or one whose record was purged.
            stop = run.start + run.elapsed + int(suspended)
            if run.end:
                stop = min(stop, run.end)
            spans.append((run, run.start, stop))

        for period, since, until in self._periods_in(start, end):
            present_runs = []
            seconds_present = []
            for run, run_start, stop in spans:
                seconds = min(stop, until) - max(run_start, since)
                if seconds > 0:
                    present_runs.append(run)
                    seconds_present.append(seconds)
            suspensions = self._accounting.suspended(present_runs, since, until)
            for run, seconds, suspended in zip(present_runs, seconds_present, suspensions):
                self._add_run_time(run, period, seconds - int(suspended))

    def _add_run_time(self, run: Run, period: int, seconds: int) -> None:
        if seconds > 0:
            charge = self._charge_in(run, period)
            charge.seconds += seconds
            if charge.suspended_seconds:
                charge.suspended_seconds = max(0, charge.suspended_seconds - seconds)

    def _periods_in(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Give each period that a span touches, with the start and the end of what they share."""
        period = bisect_right(self._edges, start) - 1
        while start < end:
            until = min(end, self._edges[period + 1])
            yield period, start, until
            period += 1
            start = until


@lru_cache(maxsize=4096)
def gpus_of(gpu_types: GpuCounts) -> GpuCounts:
    """Return GPUs as the ledger keeps them: the most numerous type first, and "" for no GPU."""
    if not gpu_types:
        return (("", 0),)
    counts = []
    for gpu_type, count in gpu_types:
        counts.append((UNTYPED if gpu_type == ANY_GPU else gpu_type, count))
    counts.sort(key=lambda type_and_count: type_and_count[1], reverse=True)
    return tuple(counts)


def _first_start(runs: list[Run]) -> int:
    return min(run.start for run in runs if run.start)
