"""Brings the ledger up to date: which days are due, and in which windows they are read."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from datetime import date
from itertools import groupby
from typing import Callable

from ..config import Config
from ..config.values import DAY
from ..errors import ConfigError, SourceError
from ..model.usage import HOUR
from ..sources.cli.accounting import Accounting, TooWideError
from . import guards
from .days import ONE_DAY, Calendar, days_from, month_of
from .ledger import Day, Header, Ledger, Rows, Weights, updating
from .tally import Tally
from .totals import publish

# sacct and slurmdbd both hold a whole answer in memory, so a window aims at this many jobs.
# Smaller ones cost more, since slurmdbd may scan its whole table for each.
WINDOW_JOBS, WINDOW_JOBS_WITHOUT_STEPS = 12_000, 30_000
SHORTEST_WINDOW, FIRST_WINDOW, LONGEST_WINDOW = HOUR // 4, DAY // 4, 45 * DAY
# From an hour after its end, a busy day is searched for late records only so often.
BUSY_RECORDS, BUSY_REST = 5_000, 6 * HOUR

Progress = Callable[[date, int, int], None]
"""Is told of each day that has been written, of how many those are, and of how many are due."""

log = logging.getLogger(__name__)


def sync(
    config: Config,
    *,
    since: date | None = None,
    rebuild: bool = False,
    force: bool = False,
    progress: Progress | None = None,
    clock: Callable[[], float] = time.time,
) -> int | None:
    """Returns how many days were read, or None if another sync is doing the work.

    `since` reads every day from then on, anew. `rebuild` gives all days the present weights.
    `force` takes Slurm's word for a day even where it has fewer records than before.
    """
    with updating(config.state_dir, wait=bool(since or rebuild or force)) as ledger:
        if ledger is None:
            return None
        now = int(clock())
        cluster, gpus_known = guards.ask_controller(config)
        guards.check_cluster(config, ledger.header(), cluster)
        calendar = guards.calendar_of(config, ledger.header(), now)
        if since and since > calendar.day_of(now):
            raise ConfigError(f"--since {since} is in the future")
        accounting = Accounting(config, cluster)
        if accounting.hides_jobs():
            raise SourceError(f"{guards.HIDDEN}, so nothing was synced; {guards.UNHIDE}")
        header = _header(ledger, cluster, calendar, now, since)
        _set_weights(ledger, header, config.usage.weights, now, rebuild)
        job = _Sync(config, ledger, header, calendar, now, gpus_known, force)
        due = job.due(since)
        for count, day in enumerate(job.read(accounting, due), 1):
            if progress:
                progress(day, count, len(due))
        if job.kept:
            log.warning(
                "Slurm has fewer records than before for %d of the days from %s to %s, as after a"
                " purge, so those were kept as they were; --force replaces them",
                *(len(job.kept), min(job.kept), max(job.kept)),
            )
        header.synced = now
        usage = publish(ledger, now)
        with ledger.writing():
            ledger.put(header)
            ledger.put(usage)
        return len(due)


def _header(
    ledger: Ledger, cluster: str, calendar: Calendar, now: int, since: date | None
) -> Header:
    header, opening = ledger.header(), ledger.opening()
    starts = [since, header and header.first_day, opening and opening.through + ONE_DAY]
    last_month = month_of(month_of(calendar.day_of(now))[0] - ONE_DAY)[0]
    first_day = min((day for day in starts if day), default=last_month)
    header = header or Header(cluster, calendar.name, first_day, [])
    header.first_day = first_day
    return header


def _set_weights(
    ledger: Ledger, header: Header, wanted: dict[str, float], now: int, rebuild: bool
) -> None:
    """Stores the header too, so that a backfill that is cut short is taken up again."""
    if rebuild or not ledger.days():
        header.weights = [Weights(0, wanted)]
    elif header.weights[-1].by_type != wanted:
        header.weights.append(Weights(max(now, header.weights[-1].since), wanted))
        log.info(
            "the new weights apply from now on; `usage sync --rebuild` applies them to all days"
        )
    with ledger.writing():
        ledger.put(header)
        if rebuild:
            ledger.reweigh(header.weights[0])
            if ledger.published():
                ledger.put(publish(ledger, header.synced, anew=True))


class _Sync:
    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        header: Header,
        calendar: Calendar,
        now: int,
        gpus_known: bool,
        force: bool,
    ) -> None:
        self._config, self._ledger, self._header = config.usage, ledger, header
        self._calendar, self._now = calendar, now
        self._gpus_known, self._force = gpus_known, force
        self._days = ledger.days()
        self.kept: list[date] = []

    def due(self, since: date | None) -> list[date]:
        calendar = self._calendar
        today = calendar.day_of(self._now)

        def is_due(day: date) -> bool:
            about = self._days.get(day)
            if about is None or not about.whole or (since and day >= since):
                return True
            # It was read by a clock that ran ahead.
            if about.read_at > self._now:
                return True
            may_rest = about.records > BUSY_RECORDS and about.read_at > calendar.end(day) + HOUR
            is_resting = may_rest and self._now - about.read_at < BUSY_REST
            return about.read_at < about.final_after and not is_resting

        return [day for day in days_from(self._header.first_day, today) if is_due(day)]

    def read(self, accounting: Accounting, due: list[date]) -> Iterator[date]:
        """Goes from the newest day back, so that a window's length is learnt on the busiest."""
        length, longest = FIRST_WINDOW, LONGEST_WINDOW
        aim = WINDOW_JOBS if self._config.cpu_time else WINDOW_JOBS_WITHOUT_STEPS
        stretches = groupby(enumerate(due), lambda pair: pair[1].toordinal() - pair[0])
        for days in reversed([[day for _, day in stretch] for _, stretch in stretches]):
            tally = Tally(days, self._now, self._calendar, self._header.weights)
            end = tally.end
            while True:
                start = max(tally.start, end - length)
                try:
                    with_steps = self._config.cpu_time
                    jobs = tally.read(accounting, start, end, with_steps) if start < end else 0
                except TooWideError:
                    # It comes before any row, and a query by job id is exempt.
                    if end - start <= SHORTEST_WINDOW:
                        raise
                    length = longest = (end - start) // 2
                    continue
                for day, rows, records in tally.take_days(start):
                    self._write(day, rows, records)
                    yield day
                if start == tally.start:
                    break
                fitting = length * aim // max(1, jobs)
                length = max(SHORTEST_WINDOW, min(fitting, 3 * length, longest))
                end = start

    def _write(self, day: date, rows: Rows, records: int) -> None:
        old, now, end = self._days.get(day), self._now, self._calendar.end(day)
        late, synced = self._config.late_days * DAY, self._header.synced
        final_after = max(end + late, old.final_after if old else 0)
        # After a long outage, the controller may still be handing its backlog to slurmdbd.
        if synced and now - synced > 2 * DAY and end + late > synced:
            final_after = max(final_after, now + DAY)
        known = self._gpus_known
        if old and not self._force:
            # Records show the GPUs that were tracked when they were made.
            known = old.gpus_known and (old.whole or known)
            if records < old.records:
                self.kept.append(day)
                kept = Day(now, final_after, old.records, now >= end, known)
                self._ledger.put_day(day, kept, None)
                return
        self._ledger.put_day(day, Day(now, final_after, records, now >= end, known), rows)
