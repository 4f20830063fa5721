"""Writes the days that a sync has read, and compares each with what the ledger had."""

from __future__ import annotations

from datetime import date

from ...config.values import DAY
from ..ledger.records import Charge, DayStatus, PurgedDay, Rows
from . import merging
from .changes import Changes
from .context import SyncContext
from .daily_charges import DayRead
from .daily_rows import any_falls, held_seconds, rows_of
from .merging import MergedDay
from .purges import Purge
from .runaways import Overcharge, earliest_submit

# After a pause of this length between syncs, Slurm itself may have been down.
LONG_PAUSE = 2 * DAY


class DayWriter:
    """Stores one sync's days. In `forced_days`, nothing is kept that Slurm has lost."""

    def __init__(
        self,
        context: SyncContext,
        purge: Purge,
        overcharges: list[Overcharge],
        forced_days: set[date],
    ) -> None:
        self._context = context
        self._purge = purge
        self._overcharges = overcharges
        self._forced_days = forced_days
        self._known_days = context.ledger.days()
        self._purge_marks = context.ledger.purged_days()
        self.changes = Changes()

    def replace_day(self, day_read: DayRead) -> None:
        """Store what Slurm has for the day, with what the ledger must keep of its earlier rows."""
        ledger = self._context.ledger
        weights = self._context.header.weights
        day = day_read.day
        status = self._new_status(day_read)
        old_status = self._known_days.get(day)
        if old_status is None:
            rows = rows_of(day_read.charges, weights)
            mark = self._purge.mark_if_unread(day, None)
            ledger.put_day(day, status, rows, day_read.charges, mark)
            return

        old_rows = ledger.rows(day)
        merged = self._merge(day, old_status, old_rows, day_read.charges)
        mark = self._purge_mark(day, old_status, old_rows, merged.rows)
        if day in self._forced_days:
            with ledger.writing():
                ledger.jobs.keep_only(
                    day, {(charge.id, charge.submit) for charge in merged.charges}
                )
                ledger.jobs.mark_stale(day)
        ledger.put_day(day, status, merged.rows, merged.charges, mark)
        if merged.has_kept:
            self.changes.kept.add(day, rows_of(day_read.charges, weights), merged.rows)
        if merged.is_revised:
            self.changes.revised.add(day, old_rows, merged.rows)
        elif self._is_unexpected(day, old_status, old_rows, merged.rows):
            was_open = not old_status.is_complete
            self.changes.revised.add(day, old_rows, merged.rows, only_falls=was_open)

    def _merge(
        self, day: date, old_status: DayStatus, old_rows: Rows, charges: list[Charge]
    ) -> MergedDay:
        context = self._context
        weights = context.header.weights
        if day in self._forced_days:
            return MergedDay(rows_of(charges, weights), charges)
        old_charges = context.ledger.charges(day)
        if old_charges is None:
            start = context.calendar.start(day)
            end = min(context.calendar.end(day), old_status.read_at)
            wrong_charges = [overcharge.charge(start, end) for overcharge in self._overcharges]
            corrected_rows = merging.without_charges(old_rows, wrong_charges, weights)
            was_read_ahead = old_status.read_at > context.now
            merged = merging.merge_totals(corrected_rows, charges, weights, was_read_ahead)
        else:
            merged = merging.merge_charges(
                old_rows, old_charges, charges, weights, self._ids_that_may_leave
            )
        merging.keep_cpu_time(old_rows, merged.rows)
        return merged

    def _ids_that_may_leave(self, running: list[Charge]) -> set[str]:
        """Return the ids of the running jobs that have rightly left a day, and were not purged."""
        ids = {charge.id for charge in running}
        overcharged = ids & {overcharge.job.id for overcharge in self._overcharges}
        still_recorded = self._context.accounting.recorded(
            ids - overcharged, earliest_submit(running), self._context.now
        )
        return overcharged | still_recorded

    def _is_unexpected(self, day: date, old_status: DayStatus, old_rows: Rows, rows: Rows) -> bool:
        """Return whether a day's hours changed, other than by growing before it was final."""
        if old_status.read_at > self._context.now:
            return False
        before = held_seconds(old_rows)
        after = held_seconds(rows)
        if old_status.read_at >= old_status.final_after:
            return before != after
        start = self._context.calendar.start(day)
        had_runaway = any(overcharge.end < start for overcharge in self._overcharges)
        if old_status.is_complete or had_runaway:
            return any_falls(before, after)
        return False

    def _purge_mark(
        self, day: date, old_status: DayStatus, old_rows: Rows, rows: Rows
    ) -> PurgedDay | None:
        """Return the purge mark of a day that was read again."""
        if old_status.read_at > self._context.now:
            return self._purge.mark_if_unread(day, None)
        mark = self._purge_marks.get(day)
        if day in self._forced_days:
            # What the ledger had read before no longer counts, if any of it was dropped.
            if mark or any_falls(held_seconds(old_rows), held_seconds(rows)):
                return self._purge.mark_if_unread(day, None)
            return self._purge.mark_if_unread(day, old_status)
        if not mark:
            return self._purge.mark_if_unread(day, old_status)
        has_grown = any_falls(held_seconds(rows), held_seconds(old_rows))
        if has_grown or not mark.missing_cpu_seconds:
            # The rollup is to be asked again.
            return PurgedDay(mark.purge_job_after)
        return mark

    def _new_status(self, day_read: DayRead) -> DayStatus:
        context = self._context
        day = day_read.day
        old = self._known_days.get(day)
        records = day_read.records
        gpus_known = context.controller.gpus_known
        shards_known = context.controller.shards_known
        if old and day not in self._forced_days:
            # Records show the TRES that were tracked when they were made.
            if old.is_complete or not old.gpus_known:
                gpus_known = old.gpus_known
            if not old.shards_known:
                shards_known = False
            records = max(records, old.records)
        return DayStatus(
            read_at=context.now,
            final_after=self._final_after(day, old),
            records=records,
            is_complete=context.now >= context.calendar.end(day),
            gpus_known=gpus_known,
            shards_known=shards_known,
        )

    def _final_after(self, day: date, old: DayStatus | None) -> int:
        """Return the time after which no late record is expected for the day."""
        context = self._context
        end_of_late_days = context.calendar.end(day) + context.config.late_days * DAY
        final_after = end_of_late_days
        if old and old.read_at <= context.now:
            final_after = max(final_after, old.final_after)
        # After a long outage, the controller may still be handing its backlog to slurmdbd.
        synced = context.header.synced
        if synced and context.now - synced > LONG_PAUSE and end_of_late_days > synced:
            final_after = max(final_after, context.now + DAY)
        return final_after
