"""Brings the ledger up to date: which days are due, and in which windows they are read."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from datetime import date
from itertools import groupby
from typing import Callable

from msgspec.structs import replace

from ...config import Config
from ...config.values import DAY
from ...errors import ConfigError, SourceError
from ...model.usage import HOUR
from ...sources.commands.accounting import Accounting, TooWideError
from .. import account_tree as tree
from .. import guards
from ..days import ONE_DAY, Calendar, days_from, months_before
from ..guards import Controller, check_not_behind, is_ahead
from ..ledger.lifetime_totals import publish
from ..ledger.records import Header, Runaways, Running, RunningJob, Weights
from ..ledger.store import Ledger, updating
from ..rates import repricing
from . import capacity, layouts, runaways
from .daily_charges import Tally
from .day_writer import DayWriter
from .purges import Purge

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
    reprice: bool = False,
    reparent: bool = False,
    progress: Progress | None = None,
    clock: Callable[[], float] = time.time,
) -> int | None:
    """Returns how many days were read, or None if another sync is doing the work.

    `since` reads every day from then on, anew. `rebuild` gives all days the present weights.
    `force` takes Slurm's word even where it has lost records, and the clock's for the time.
    `reprice` gives all days the present rates, and `reparent` the present account tree.
    """
    with updating(config.state_dir, wait=any((since, rebuild, force, reprice, reparent))) as ledger:
        if ledger is None:
            return None
        now = int(clock())
        controller = guards.ask_controller(config)
        cluster = controller.cluster
        guards.check_cluster(config, ledger.header() or ledger.opening(), cluster)
        calendar = guards.calendar_of(config, ledger.header(), now)
        today = calendar.day_of(now)
        if since and since > today:
            raise ConfigError(f"--since {since} is in the future")
        if not force:
            check_not_behind(ledger, ledger.header(), now, today)
        accounting = Accounting(config, cluster)
        guards.check_accounting(accounting, cluster)
        header, days = _header(ledger, cluster, calendar, now, since), ledger.days()
        last_read = max([header.synced or 0, *(about.read_at for about in days.values())])
        _set_weights(ledger, header, config.usage.weights, now, rebuild)
        repricing.store_rates(ledger, config.usage, today, reprice)
        job = _Sync(config, ledger, accounting, header, calendar, now, controller, force)
        days_read = job.read_all(since, progress)
        running = job.running_jobs()
        job.survey(reparent)
        header.synced = now
        future = [day for day in days if day > today]
        # Last and all at once, so that a sync that is cut short leaves the signs for the next.
        with ledger.writing():
            for day in future:
                ledger.drop_day(day)
            ledger.put(header)
            ledger.put(Running(running))
            ledger.put(Runaways([each for each in running if runaways.is_suspected(each)]))
            ledger.put(publish(ledger, now, anew=rebuild or is_ahead(last_read, now)))
        if is_ahead(last_read, now):
            log.warning(
                "an earlier sync ran with the clock at %s, so its %d days in the future were"
                " dropped, and the counters were set back to the ledger's totals",
                *(calendar.day_of(last_read), len(future)),
            )
        return days_read


def _header(
    ledger: Ledger, cluster: str, calendar: Calendar, now: int, since: date | None
) -> Header:
    header, opening = ledger.header(), ledger.opening()
    starts = [since, header and header.first_day, opening and opening.through + ONE_DAY]
    today = calendar.day_of(now)
    last_month = months_before(today, 1)
    first_day = min((day for day in starts if day and day <= today), default=last_month)
    header = header or Header(cluster, calendar.name, first_day, [])
    header.first_day, header.last_event = first_day, min(header.last_event, now)
    return header


def _set_weights(
    ledger: Ledger, header: Header, wanted: dict[str, float], now: int, rebuild: bool
) -> None:
    """Stores the header too, so that a backfill that is cut short is taken up again."""
    header.weights = [each for each in header.weights if each.since <= now]
    if rebuild or not ledger.days():
        header.weights = [Weights(0, wanted)]
    elif header.weights[-1].by_type != wanted:
        header.weights.append(Weights(now, wanted))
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
        accounting: Accounting,
        header: Header,
        calendar: Calendar,
        now: int,
        controller: Controller,
        force: bool,
    ) -> None:
        self._config = config.usage
        self._ledger = ledger
        self._accounting = accounting
        self._header = header
        self._calendar = calendar
        self._now = now
        self._controller = controller
        self._force = force
        self._days = ledger.days()
        self._purge = Purge(accounting, calendar, now)
        self._follow_up = runaways.follow_up(accounting, self._was_running(), self._purge, now)
        self._writer = DayWriter(
            ledger=ledger,
            accounting=accounting,
            header=header,
            calendar=calendar,
            now=now,
            controller=controller,
            purge=self._purge,
            overcharges=self._follow_up.overcharges,
            late_days=config.usage.late_days,
        )
        self._running: dict[tuple[str, str], RunningJob] = {}

    def _was_running(self) -> list[RunningJob]:
        """Return the running jobs of the last sync that the days which are due may not settle."""
        running = self._ledger.running()
        if running is None:
            # No sync of format 3 has finished.
            with self._ledger.writing():
                self._purge.mark_days_of_an_older_format(self._ledger)
            running = Running(runaways.running_in(self._ledger, self._calendar))
        settled_days = self._days.keys() - set(self._due(None))
        due_from = self._calendar.end(max(settled_days)) if settled_days else 0
        return [job for job in running.jobs if job.start < due_from or runaways.is_suspected(job)]

    def read_all(self, since: date | None, progress: Progress | None) -> int:
        """Read the days that are due, and those of jobs that ended earlier. Return how many."""
        due = set(self._due(since))
        today = self._calendar.day_of(self._now)
        if self._force:
            self._writer.forced_days = set(due)
        for overcharge in self._follow_up.overcharges:
            days = overcharge.days(self._calendar)
            due.update(day for day in days if day in self._days and day <= today)
        try:
            for count, day in enumerate(self._read(sorted(due)), 1):
                if progress:
                    progress(day, count, len(due))
        finally:
            self._writer.changes.warn()
        runaways.warn_of_lost_jobs(self._follow_up, self._calendar)
        self._purge.count_missing(self._ledger)
        return len(due)

    def running_jobs(self) -> list[RunningJob]:
        """Return the jobs that the next sync must follow up."""
        seen = list(self._running.values())
        jobs = runaways.judged(self._accounting, seen, self._controller.shows_every_job, self._now)
        # One that got its end while this sync ran may still be on days that were not read.
        for job in self._follow_up.still_running:
            if (job.id, job.submit) not in self._running:
                jobs.append(replace(job, is_past_limit=False, is_unknown_to_controller=False))
        return jobs

    def survey(self, reparent: bool) -> None:
        """Records the account tree, the nodes and the capacity. The hours stand if this fails."""
        ledger = self._ledger
        accounting = self._accounting
        now = self._now
        error = self._controller.nodes_error
        if nodes := self._controller.nodes:
            with ledger.writing():
                ledger.put_layout(layouts.updated(ledger.layouts(now), nodes, now))
        try:
            self._set_tree(accounting.parents(), reparent)
            late_days = self._config.late_days
            forced_days = self._writer.forced_days
            capacity.record(ledger, accounting, self._calendar, now, late_days, forced_days)
        except SourceError as failure:
            error = str(failure)
        if error and not self._header.capacity_error:
            log.warning("the hours are up to date, but the capacity is not: %s", error)
        self._header.capacity_error = error

    def _set_tree(self, parents: dict[str, str], reparent: bool) -> None:
        known, synced = self._ledger.tree(), self._header.synced
        new = {name for name in parents if known and name not in known.parents}
        if new and synced:
            billed = self._ledger.sums(["account"], last=self._calendar.day_of(synced) - ONE_DAY)
            if moved := [name for (name,) in billed if name in new and parents[name] != tree.ROOT]:
                log.warning(
                    "the earlier usage of %s, which had no parent, now counts in the account tree,"
                    " so earlier reports with --depth or --account are out of date",
                    ", ".join(moved),
                )
        today = self._calendar.day_of(self._now)
        with self._ledger.writing():
            self._ledger.put(tree.updated(known, parents, today, reparent))

    def _due(self, since: date | None) -> list[date]:
        calendar = self._calendar
        today = calendar.day_of(self._now)

        def is_due(day: date) -> bool:
            about = self._days.get(day)
            if about is None or not about.is_complete or (since and day >= since):
                return True
            # It was read by a clock that ran ahead.
            if about.read_at > self._now:
                return True
            may_rest = about.records > BUSY_RECORDS and about.read_at > calendar.end(day) + HOUR
            is_resting = may_rest and self._now - about.read_at < BUSY_REST
            return about.read_at < about.final_after and not is_resting

        return [day for day in days_from(self._header.first_day, today) if is_due(day)]

    def _read(self, due: list[date]) -> Iterator[date]:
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
                    jobs = (
                        tally.read(self._accounting, start, end, with_steps) if start < end else 0
                    )
                except TooWideError:
                    # It comes before any row, and a query by job id is exempt.
                    if end - start <= SHORTEST_WINDOW:
                        raise
                    length = longest = (end - start) // 2
                    continue
                self._header.last_event = max(self._header.last_event, tally.last_event)
                for day, found, records in tally.take_charges(start):
                    self._writer.replace_day(day, found, records)
                    yield day
                if start == tally.start:
                    break
                fitting = length * aim // max(1, jobs)
                length = max(SHORTEST_WINDOW, min(fitting, 3 * length, longest))
                end = start
            self._running.update(tally.running)
