"""Which days a sync must read, and the windows of time in which it asks sacct for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from ...config.values import DAY
from ...model.usage import HOUR, Run
from ...sources.commands.accounting import TooWideError
from ..days import ONE_DAY, days_from
from ..ledger.records import DayStatus, RunningJob
from .context import SyncContext
from .daily_charges import DailyCharges, DayRead
from .run_writer import RunWriter

# sacct and slurmdbd both hold a whole answer in memory, so a window aims at this many jobs.
# Smaller ones cost more, since MariaDB scans the whole job table for each window but the newest and
# the oldest. A query by state would use an index, but would miss a state that it does not name.
WINDOW_JOBS = 24_000
WINDOW_JOBS_WITHOUT_STEPS = 30_000
SHORTEST_WINDOW = HOUR // 4
FIRST_WINDOW = DAY // 4
LONGEST_WINDOW = 45 * DAY
# A window is at most so many times as long as the one before.
FASTEST_GROWTH = 3
# From an hour after its end, a day with more records is searched for late ones only so often.
BUSY_RECORDS = 5_000
BUSY_INTERVAL = 6 * HOUR


def due_days(context: SyncContext, since: date | None) -> list[date]:
    """Return the days that are missing, open or not yet final, and all from `since` on."""
    known_days = context.ledger.days()
    due = []
    for day in days_from(context.header.first_day, context.today):
        is_asked_for = since is not None and day >= since
        if is_asked_for or day not in known_days or _is_due_again(context, day, known_days[day]):
            due.append(day)
    return due


def _is_due_again(context: SyncContext, day: date, status: DayStatus) -> bool:
    if not status.is_complete:
        return True
    if status.read_at > context.now:
        # It was read by a clock that ran ahead.
        return True
    if status.read_at >= status.final_after:
        return False
    if status.records > BUSY_RECORDS and status.read_at > context.calendar.end(day) + HOUR:
        return context.now - status.read_at >= BUSY_INTERVAL
    return True


class _Window(NamedTuple):
    """A span of time for which sacct has been asked."""

    start: int
    end: int
    runs: Iterable[Run]


class WindowReader:
    """Reads days from sacct, in windows whose length follows how many jobs they hold."""

    def __init__(self, context: SyncContext) -> None:
        self._context = context
        self._runs = RunWriter(context)
        self._length = FIRST_WINDOW
        self._longest = LONGEST_WINDOW
        self.running: dict[tuple[str, str], RunningJob] = {}
        """The records read so far that have started and have no end, by id and submit time."""

    def read(self, days: list[date]) -> Iterator[DayRead]:
        """Give each day once it is whole. The newest come first, as they tend to be the busiest."""
        for stretch in reversed(_stretches(days)):
            yield from self._read_stretch(stretch)
        self._runs.note_bad_comments()

    def _read_stretch(self, days: list[date]) -> Iterator[DayRead]:
        context = self._context
        header = context.header
        charges = DailyCharges(
            context.accounting, days, context.now, context.calendar, header.weights, self._runs.add
        )
        window: _Window | None = self._ask(charges.start, charges.end)
        while window:
            start, end, runs = window
            try:
                jobs_ended = charges.read_window(runs, start, end, context.config.cpu_time)
            except TooWideError:
                # Nothing has been charged: it comes before any row.
                if end - start <= SHORTEST_WINDOW:
                    raise
                self._longest = (end - start) // 2
                self._length = self._longest
                window = self._ask(charges.start, end)
                continue
            window = None
            if start > charges.start:
                self._fit_length(jobs_ended)
                # slurmdbd looks for the next window's jobs while this one's are stored.
                window = self._ask(charges.start, start)
            charges.finish_window(start, end)
            self._runs.flush()
            header.last_event = max(header.last_event, charges.last_event)
            yield from charges.take_days(since=start)
        self.running.update(charges.running)

    def _ask(self, earliest: int, end: int) -> _Window:
        """Start sacct for the window that ends at `end`."""
        start = max(earliest, end - self._length)
        if start == end:
            # At the stroke of midnight, today has no length yet.
            return _Window(start, end, ())
        return _Window(start, end, self._context.accounting.runs(start, end))

    def _fit_length(self, jobs_ended: int) -> None:
        """Choose the next window's length from how many jobs the last one had."""
        aim = WINDOW_JOBS if self._context.config.cpu_time else WINDOW_JOBS_WITHOUT_STEPS
        fitting = self._length * aim // max(1, jobs_ended)
        length = min(fitting, FASTEST_GROWTH * self._length, self._longest)
        self._length = max(SHORTEST_WINDOW, length)


def _stretches(days: list[date]) -> list[list[date]]:
    """Cut sorted days into runs of consecutive ones."""
    stretches: list[list[date]] = []
    previous_day = None
    for day in days:
        if previous_day != day - ONE_DAY:
            stretches.append([])
        stretches[-1].append(day)
        previous_day = day
    return stretches
