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
from . import capacity, charges, guards, layouts, prices, tree
from .days import ONE_DAY, Calendar, days_from, months_before
from .guards import Controller, check_not_behind, is_ahead
from .ledger import Ledger, updating
from .records import Charge, Day, Header, Weights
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
        _set_rates(ledger, config, today, reprice)
        job = _Sync(config, ledger, header, calendar, now, controller, force)
        due = job.due(since)
        try:
            for count, day in enumerate(job.read(accounting, due), 1):
                if progress:
                    progress(day, count, len(due))
        finally:
            job.tell()
        job.survey(accounting, reparent)
        header.synced, future = now, [day for day in days if day > today]
        # Last and all at once, so that a sync that is cut short leaves the signs for the next.
        with ledger.writing():
            for day in future:
                ledger.drop_day(day)
            ledger.put(header)
            ledger.put(publish(ledger, now, anew=rebuild or is_ahead(last_read, now)))
        if is_ahead(last_read, now):
            log.warning(
                "an earlier sync ran with the clock at %s, so its %d days in the future were"
                " dropped, and the counters were set back to the ledger's totals",
                *(calendar.day_of(last_read), len(future)),
            )
        return len(due)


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


def _set_rates(ledger: Ledger, config: Config, today: date, reprice: bool) -> None:
    """A config with no rates leaves the ledger's alone, since only reports need them."""
    if not config.usage.rates:
        return
    known = None if reprice else ledger.rates()
    rates = prices.updated(known, config.usage.prices, today)
    if known and rates.undated != known.undated:
        log.info("the new rates apply from today; `usage sync --reprice` applies them to all days")
    if day := prices.repriced_from(known, rates, today):
        log.warning("the rates from %s on have changed, so earlier bills are out of date", day)
    for gap in prices.PriceList(rates).gaps(str(today), "9") if rates != known else ():
        log.warning("%s", gap)
    with ledger.writing():
        ledger.put(rates)


class _Sync:
    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        header: Header,
        calendar: Calendar,
        now: int,
        controller: Controller,
        force: bool,
    ) -> None:
        self._config, self._ledger, self._header = config.usage, ledger, header
        self._calendar, self._now = calendar, now
        self._controller, self._force = controller, force
        self._days = ledger.days()
        self.kept: list[date] = []
        self.revised: list[date] = []

    def tell(self) -> None:
        """A bill never changes, or parts from Slurm's records, without a word."""
        if self.kept:
            log.warning(
                "Slurm no longer has all the usage of %d of the days from %s to %s, as after a"
                " purge, so the ledger kept what is missing and added what is new; --force takes"
                " only what Slurm has",
                *(len(self.kept), min(self.kept), max(self.kept)),
            )
        if self.revised:
            log.warning(
                "Slurm's records have changed the hours of %d of the days from %s to %s, so"
                " earlier reports of those days are out of date",
                *(len(self.revised), min(self.revised), max(self.revised)),
            )

    def survey(self, accounting: Accounting, reparent: bool) -> None:
        """Records the account tree, the nodes and the capacity. The hours stand if this fails."""
        ledger, now, error = self._ledger, self._now, self._controller.nodes_error
        if nodes := self._controller.nodes:
            with ledger.writing():
                ledger.put_layout(layouts.updated(ledger.layouts(now), nodes, now))
        try:
            self._set_tree(accounting.parents(), reparent)
            late_days = self._config.late_days
            capacity.record(ledger, accounting, self._calendar, now, late_days, self._force)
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

    def due(self, since: date | None) -> list[date]:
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
                self._header.last_event = max(self._header.last_event, tally.last_event)
                for day, found, records in tally.take_charges(start):
                    self._write(day, self._merge(accounting, day, found), records)
                    yield day
                if start == tally.start:
                    break
                fitting = length * aim // max(1, jobs)
                length = max(SHORTEST_WINDOW, min(fitting, 3 * length, longest))
                end = start

    def _merge(self, accounting: Accounting, day: date, new: list[Charge]) -> charges.Merged:
        about, weights = self._days.get(day), self._header.weights
        if about is None:
            return charges.Merged(charges.rows_of(new, weights), new)

        def still_recorded(running: list[Charge]) -> set[str]:
            since = min(int(each.submit) if each.submit.isdecimal() else 1 for each in running)
            return accounting.recorded({each.id for each in running}, since, self._now)

        rows, was_read_ahead = self._ledger.rows(day), about.read_at > self._now
        if self._force:
            merged = charges.Merged(charges.rows_of(new, weights), new)
        elif (old := self._ledger.charges(day)) is None:
            merged = charges.merge_totals(rows, new, weights, was_read_ahead)
        else:
            merged = charges.merge(rows, old, new, weights, still_recorded)
        if not self._force:
            charges.keep_cpu_time(rows, merged.rows)
        if merged.has_kept:
            self.kept.append(day)
        # While a day is open to late records, it is expected to grow.
        was, now = charges.hours_of(rows), charges.hours_of(merged.rows)
        was_final = about.read_at >= about.final_after and not was_read_ahead
        has_fallen = about.is_complete and not was_read_ahead and charges.falls(was, now)
        if merged.is_revised or has_fallen or (was_final and was != now):
            self.revised.append(day)
        return merged

    def _write(self, day: date, merged: charges.Merged, records: int) -> None:
        old, now, end = self._days.get(day), self._now, self._calendar.end(day)
        late, synced = self._config.late_days * DAY, self._header.synced
        final_after = max(end + late, old.final_after if old and old.read_at <= now else 0)
        # After a long outage, the controller may still be handing its backlog to slurmdbd.
        if synced and now - synced > 2 * DAY and end + late > synced:
            final_after = max(final_after, now + DAY)
        known, shards_known = self._controller.gpus_known, self._controller.shards_known
        if old and not self._force:
            # Records show the GPUs that were tracked when they were made.
            known = old.gpus_known and (old.is_complete or known)
            shards_known = old.shards_known and shards_known
            records = max(records, old.records)
        about = Day(now, final_after, records, now >= end, known, shards_known)
        self._ledger.put_day(day, about, merged.rows, merged.charges)
