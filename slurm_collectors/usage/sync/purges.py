"""Marks the days whose jobs slurmdbd may have purged before the ledger read them."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from datetime import date, timedelta

from ...config.values import DAY
from ...errors import SourceError
from ...model.usage import HOUR
from ...sources.commands.accounting import Accounting
from ...sources.commands.rollup import Rollup
from ...sources.commands.sacctmgr import Retention
from ..days import Calendar, by_month, months_before
from ..ledger.queries import Query
from ..ledger.records import DayStatus, PurgedDay
from ..ledger.store import Ledger
from ..messages import purge_warning

# slurmdbd rolls an hour up soon after it has ended.
ROLLUP_DELAY = 2 * HOUR
# For how long after the cutoff the rollup is asked whether a day is short all the same. slurmdbd's
# midnight may not be the ledger's. And before Slurm 23.02, it purges a job by its submit time.
MARGIN = DAY
MARGIN_BY_SUBMIT_TIME = 31 * DAY
# A longer setting reaches back before any job, and could overflow a date.
_MOST_MONTHS = 600
_MOST_DAYS = 18_000

log = logging.getLogger(__name__)


class Purge:
    """slurmdbd's PurgeJobAfter, and what it means for the days that one sync reads."""

    def __init__(self, accounting: Accounting, calendar: Calendar, now: int) -> None:
        self._accounting = accounting
        self._calendar = calendar
        self._now = now
        self._retention = accounting.jobs_kept_for()
        self.cutoff = self._cutoff_at(now)
        """Jobs from before this time may be gone. It is 0 if nothing is purged."""
        self._is_by_submit_time = bool(self._retention) and accounting.purges_by_submit_time()
        self._doubtful_days: set[date] = set()
        """Days that get a mark only if the rollup has more than the ledger."""
        self._newly_marked: set[date] = set()

    def spares(self, moment: int) -> bool:
        """Return whether slurmdbd surely still has each job that was running at that time."""
        if not self._retention:
            return True
        return not self._is_by_submit_time and moment >= self.cutoff + MARGIN

    def mark_if_unread(self, day: date, known: DayStatus | None) -> PurgedDay | None:
        """Return a mark if the purge has reached a part of the day that the ledger has not read."""
        if not self._retention:
            return None
        start = self._calendar.start(day)
        read_until = known.read_at if known else start
        if read_until < min(self.cutoff, self._calendar.end(day)):
            return self._new_mark(day)
        margin = MARGIN_BY_SUBMIT_TIME if self._is_by_submit_time else MARGIN
        if not known and start < self.cutoff + margin:
            self._doubtful_days.add(day)
        return None

    def mark_days_of_an_older_format(self, ledger: Ledger) -> None:
        """Mark the days that a release without marks read after the purge had reached them.

        Only a day's last reading is on record. So one that an earlier sync may have read in time
        is marked only on the rollup's evidence.
        """
        days = ledger.days()
        if not self._retention or not days:
            return
        sync_times = [status.read_at for status in days.values()]
        sync_times += [layout.since for layout in ledger.layouts(0)]
        first_cutoff = self._cutoff_at(min(sync_times))
        marks = ledger.purged_days()
        for day, status in days.items():
            start = self._calendar.start(day)
            if day in marks or start >= self._cutoff_at(status.read_at):
                continue
            if start < first_cutoff:
                ledger.put_purged_day(day, self._new_mark(day))
            else:
                self._doubtful_days.add(day)

    def count_missing(self, ledger: Ledger) -> None:
        """Ask sreport what the marked days lack. If it fails, the next sync asks again."""
        marks = ledger.purged_days()
        unasked = {day for day, mark in marks.items() if not mark.was_rollup_asked}
        days = sorted(unasked | self._doubtful_days)
        days = [day for day in days if self._calendar.end(day) + ROLLUP_DELAY < self._now]
        failure = ""
        try:
            for month in by_month(days):
                shortfalls = self._shortfalls(ledger, month)
                with ledger.writing():
                    self._store_shortfalls(ledger, marks, shortfalls)
        except SourceError as error:
            failure = f" ({error})"
        marks = ledger.purged_days()
        new_marks = {day: mark for day, mark in marks.items() if day in self._newly_marked}
        if new_marks:
            log.warning("%s%s", purge_warning(new_marks), failure)

    def _store_shortfalls(
        self,
        ledger: Ledger,
        marks: Mapping[date, PurgedDay],
        shortfalls: Mapping[date, Rollup | None],
    ) -> None:
        """Put what the rollup has shown into the marks. A shortfall of None is not known."""
        for day, shortfall in shortfalls.items():
            mark = marks.get(day)
            if mark is None:
                if shortfall is None or _is_nothing(shortfall):
                    continue
                mark = self._new_mark(day)
            elif _is_nothing(shortfall) and self._calendar.start(day) >= self.cutoff:
                # The purge has been relaxed, and the jobs are all there, as from an archive.
                ledger.put_purged_day(day, None)
                continue
            mark = mark._replace(was_rollup_asked=True)
            if shortfall is not None:
                mark = mark._replace(
                    missing_cpu_seconds=shortfall.cpu_seconds,
                    missing_gpu_seconds=shortfall.gpu_seconds,
                )
            ledger.put_purged_day(day, mark)

    def _shortfalls(self, ledger: Ledger, days: list[date]) -> dict[date, Rollup | None]:
        """Return what each day lacks. One call is enough where there is no rollup, or no lack."""
        rollup = self._rollup(days[0], days[-1])
        shortfall = _shortfall(rollup, ledger, days[0], days[-1])
        if rollup is None or len(days) == 1 or _is_nothing(shortfall):
            return dict.fromkeys(days, shortfall)
        return {day: _shortfall(self._rollup(day, day), ledger, day, day) for day in days}

    def _rollup(self, first: date, last: date) -> Rollup | None:
        return self._accounting.rollup(self._calendar.start(first), self._calendar.end(last))

    def _new_mark(self, day: date) -> PurgedDay:
        assert self._retention
        self._newly_marked.add(day)
        return PurgedDay(f"{self._retention.number} {self._retention.unit}")

    def _cutoff_at(self, moment: int) -> int:
        return cutoff_at(self._retention, self._calendar, moment)


def cutoff_at(retention: Retention | None, calendar: Calendar, moment: int) -> int:
    """Return the time before which a purge at `moment` deletes records, or 0 if none runs.

    slurmdbd counts back from the start of the present month or day.
    """
    if not retention:
        return 0
    today = calendar.day_of(moment)
    if retention.unit == "months":
        return calendar.start(months_before(today, min(retention.number, _MOST_MONTHS)))
    if retention.unit == "days":
        return calendar.start(today - timedelta(days=min(retention.number, _MOST_DAYS)))
    return moment - retention.number * HOUR


def _shortfall(rollup: Rollup | None, ledger: Ledger, first: date, last: date) -> Rollup | None:
    """Return how much more the rollup has than the ledger. One that has less proves nothing."""
    if rollup is None:
        return None
    cpu_seconds, gpu_seconds = ledger.total(Query((), first, last, ("cpu_seconds", "gpu_seconds")))
    if rollup.cpu_seconds < cpu_seconds:
        return None
    if rollup.gpu_seconds is None or rollup.gpu_seconds < gpu_seconds:
        return Rollup(rollup.cpu_seconds - cpu_seconds, None)
    return Rollup(rollup.cpu_seconds - cpu_seconds, rollup.gpu_seconds - gpu_seconds)


def _is_nothing(shortfall: Rollup | None) -> bool:
    """Return whether the rollup has shown that no hour is missing."""
    return shortfall is not None and not shortfall.cpu_seconds and not shortfall.gpu_seconds
