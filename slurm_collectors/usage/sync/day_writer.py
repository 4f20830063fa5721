"""Writes the days that a sync has read, and compares each with what the ledger had."""

from __future__ import annotations

from datetime import date

from ...config.values import DAY
from ...sources.commands.accounting import Accounting
from ..days import Calendar
from ..guards import Controller
from ..ledger.records import Charge, Day, Header, PurgedDay, Rows
from ..ledger.store import Ledger
from . import daily_rows as charges
from .changes import Changes
from .purges import Purge
from .runaways import Overcharge


class DayWriter:
    def __init__(
        self,
        *,
        ledger: Ledger,
        accounting: Accounting,
        header: Header,
        calendar: Calendar,
        now: int,
        controller: Controller,
        purge: Purge,
        overcharges: list[Overcharge],
        late_days: int,
    ) -> None:
        self._ledger = ledger
        self._accounting = accounting
        self._header = header
        self._calendar = calendar
        self._now = now
        self._controller = controller
        self._purge = purge
        self._overcharges = overcharges
        self._late_days = late_days
        self.forced_days: set[date] = set()
        self._days = ledger.days()
        self._marks = ledger.purged_days()
        self.changes = Changes()

    def replace_day(self, day: date, new: list[Charge], records: int) -> None:
        """Store what Slurm has for the day, with what the ledger must keep of its earlier rows."""
        about = self._days.get(day)
        if about is None:
            merged = charges.Merged(charges.rows_of(new, self._header.weights), new)
            self._write(day, merged, records, self._purge.mark_if_unread(day, None))
            return
        old_rows = self._ledger.rows(day)
        merged = self._merge(day, about, old_rows, new)
        self._write(day, merged, records, self._mark(day, about, old_rows, merged.rows))
        if merged.has_kept:
            self.changes.kept.add(day, charges.rows_of(new, self._header.weights), merged.rows)
        if merged.is_revised:
            self.changes.revised.add(day, old_rows, merged.rows)
        elif self._is_unexpected(day, about, old_rows, merged.rows):
            self.changes.revised.add(day, old_rows, merged.rows, only_falls=not about.is_complete)

    def _merge(self, day: date, about: Day, old_rows: Rows, new: list[Charge]) -> charges.Merged:
        weights = self._header.weights
        if day in self.forced_days:
            return charges.Merged(charges.rows_of(new, weights), new)
        old = self._ledger.charges(day)
        if old is None:
            start = self._calendar.start(day)
            end = min(self._calendar.end(day), about.read_at)
            wrong = [each.charge(start, end) for each in self._overcharges]
            rows = charges.without(old_rows, wrong, weights)
            was_read_ahead = about.read_at > self._now
            merged = charges.merge_totals(rows, new, weights, was_read_ahead)
        else:
            merged = charges.merge(old_rows, old, new, weights, self._may_leave)
        charges.keep_cpu_time(old_rows, merged.rows)
        return merged

    def _may_leave(self, running: list[Charge]) -> set[str]:
        """Return the ids of the running jobs that have rightly left a day, and were not purged."""
        ids = {charge.id for charge in running}
        overcharged = ids & {each.job.id for each in self._overcharges}
        since = min(int(each.submit) if each.submit.isdecimal() else 1 for each in running)
        return overcharged | self._accounting.recorded(ids - overcharged, since, self._now)

    def _is_unexpected(self, day: date, about: Day, old_rows: Rows, rows: Rows) -> bool:
        """Return whether a day's hours changed, other than by growing while it was still open."""
        if about.read_at > self._now:
            return False
        before = charges.hours_of(old_rows)
        after = charges.hours_of(rows)
        if about.read_at >= about.final_after:
            return before != after
        start = self._calendar.start(day)
        had_runaway = any(each.end < start for each in self._overcharges)
        return (about.is_complete or had_runaway) and charges.falls(before, after)

    def _mark(self, day: date, about: Day, old_rows: Rows, rows: Rows) -> PurgedDay | None:
        """Return the purge mark of a day that was read again."""
        if about.read_at > self._now:
            return self._purge.mark_if_unread(day, None)
        mark = self._marks.get(day)
        if not mark and day not in self.forced_days:
            return self._purge.mark_if_unread(day, about)
        before = charges.hours_of(old_rows)
        after = charges.hours_of(rows)
        if day in self.forced_days:
            # What the ledger had read before no longer counts, if any of it was dropped.
            is_short = bool(mark) or charges.falls(before, after)
            return self._purge.mark_if_unread(day, None if is_short else about)
        assert mark
        has_grown = charges.falls(after, before)
        if has_grown or not mark.missing_cpu_seconds:
            # The rollup is to be asked again.
            return PurgedDay(mark.purge_job_after)
        return mark

    def _write(
        self, day: date, merged: charges.Merged, records: int, mark: PurgedDay | None
    ) -> None:
        old = self._days.get(day)
        now = self._now
        end = self._calendar.end(day)
        late = self._late_days * DAY
        synced = self._header.synced
        final_after = max(end + late, old.final_after if old and old.read_at <= now else 0)
        # After a long outage, the controller may still be handing its backlog to slurmdbd.
        if synced and now - synced > 2 * DAY and end + late > synced:
            final_after = max(final_after, now + DAY)
        known = self._controller.gpus_known
        shards_known = self._controller.shards_known
        if old and day not in self.forced_days:
            # Records show the GPUs that were tracked when they were made.
            known = old.gpus_known and (old.is_complete or known)
            shards_known = old.shards_known and shards_known
            records = max(records, old.records)
        about = Day(now, final_after, records, now >= end, known, shards_known)
        self._ledger.put_day(day, about, merged.rows, merged.charges, mark)
