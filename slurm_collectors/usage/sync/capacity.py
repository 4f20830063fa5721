"""Stores each day's configured and down time, and keeps what slurmdbd has since lost."""

from __future__ import annotations

import logging
from datetime import date

from ...config.values import DAY
from ..days import by_month
from ..ledger.records import CLUSTER, Capacity, CapacitySeconds
from .capacity_counter import CapacityCounter
from .context import SyncContext
from .daily_rows import CPU_SECONDS
from .layouts import LayoutHistory
from .maintenance import Maintenance
from .purges import cutoff_at

log = logging.getLogger(__name__)


def record(context: SyncContext, forced_days: set[date]) -> None:
    """Store the capacity of each day whose jobs have been read anew, up to that reading.

    A day keeps its old capacity if Slurm has lost events or reservations, unless it is one of
    `forced_days`.
    """
    ledger = context.ledger
    calendar = context.calendar
    days = ledger.days()
    known = ledger.capacity(date.min, date.max)
    due = [day for day in days if day not in known or known[day].read_at != days[day].read_at]
    events_cutoff = cutoff_at(context.accounting.events_kept_for(), calendar, context.now)
    kept_days = []
    for month in by_month(due):
        counter, reservations_since = _read(context, month)
        old_capacities = ledger.capacity(month[0], month[-1], "partition", "gpu_type")
        capacities = {}
        for day in month:
            is_purged = calendar.start(day) < events_cutoff
            capacity = _capacity_of(context, counter, day, days[day].read_at, is_purged)
            if calendar.start(day) < reservations_since:
                _forget_planned_down(capacity)
            old = None if day in forced_days else old_capacities.get(day)
            if old and _is_better(context, day, old, capacity, is_purged):
                capacity = old._replace(read_at=capacity.read_at)
                kept_days.append(day)
            capacities[day] = capacity
        # Counting may wait for sacct, so the ledger is locked only now.
        with ledger.writing():
            for day, capacity in capacities.items():
                ledger.put_capacity(day, capacity)
    if kept_days:
        log.warning(
            "Slurm no longer shows all the events or reservations of %d of the days from %s to %s,"
            " so the ledger kept their capacity; --force takes only what Slurm has",
            len(kept_days),
            kept_days[0],
            kept_days[-1],
        )


def _read(context: SyncContext, days: list[date]) -> tuple[CapacityCounter, int]:
    """Return a counter for these days, and the time from which it has all the reservations."""
    accounting = context.accounting
    start = context.calendar.start(days[0])
    end = context.calendar.end(days[-1])
    events = accounting.events(start, end)
    layouts = LayoutHistory(context.ledger.layouts(start))
    reservations = accounting.maintenance(start, end)
    if reservations is None:
        return CapacityCounter(events, layouts), end
    maintenance = Maintenance(reservations, layouts, context.controller.nodes or (), accounting)
    cutoff = cutoff_at(accounting.reservations_kept_for(), context.calendar, context.now)
    return CapacityCounter(events, layouts, maintenance), cutoff


def _capacity_of(
    context: SyncContext, counter: CapacityCounter, day: date, read_at: int, is_purged: bool
) -> Capacity:
    """Return the day's capacity, with None for what slurmdbd's events cannot tell."""
    start = context.calendar.start(day)
    end = min(context.calendar.end(day), read_at)
    capacity, seconds_known = counter.capacity(start, end, read_at)
    # Before its first event the cluster had no capacity, but no jobs either.
    if seconds_known < end - start and (is_purged or _jobs_exceed(context, day, capacity)):
        return capacity._replace(seconds={CLUSTER: CapacitySeconds()})
    if is_purged:
        # The nodes' events may be gone, although the cluster's, which has not ended, is not.
        for part, seconds in capacity.seconds.items():
            capacity.seconds[part] = CapacitySeconds(seconds.cpu_configured, seconds.gpu_configured)
    return capacity


def _forget_planned_down(capacity: Capacity) -> None:
    for part, seconds in capacity.seconds.items():
        capacity.seconds[part] = seconds._replace(cpu_planned_down=None, gpu_planned_down=None)


def _jobs_exceed(context: SyncContext, day: date, capacity: Capacity) -> bool:
    held = sum(row[CPU_SECONDS] for row in context.ledger.rows(day).values())
    return held > (capacity.seconds[CLUSTER].cpu_configured or 0)


def _is_better(
    context: SyncContext, day: date, old: Capacity, new: Capacity, is_purged: bool
) -> bool:
    """Return whether the old capacity covers the whole day, and has what Slurm has since lost."""
    end = context.calendar.end(day)
    was_read_whole = old.until == end and end <= old.read_at <= context.now
    if not was_read_whole:
        return False
    old_seconds = old.seconds[CLUSTER]
    new_seconds = new.seconds[CLUSTER]
    if old_seconds.cpu_planned_down is not None and new_seconds.cpu_planned_down is None:
        return True
    # Until a day is final, a late event may rightly lower its figures.
    is_final = old.read_at >= end + context.config.late_days * DAY
    return (is_purged or is_final) and _has_lost(old_seconds, new_seconds)


def _has_lost(old: CapacitySeconds, new: CapacitySeconds) -> bool:
    """Return whether the configured or the unavailable time has fallen, or is no longer known."""
    for old_seconds, new_seconds in zip(_totals(old), _totals(new)):
        if old_seconds is None:
            continue
        if new_seconds is None or new_seconds < old_seconds:
            return True
    return False


def _totals(seconds: CapacitySeconds) -> list[int | None]:
    """Return the figures to compare. A reservation moves time from down to planned down."""
    return [
        seconds.cpu_configured,
        seconds.gpu_configured,
        _unavailable(seconds.cpu_down, seconds.cpu_planned_down),
        _unavailable(seconds.gpu_down, seconds.gpu_planned_down),
    ]


def _unavailable(down: int | None, planned_down: int | None) -> int | None:
    if down is None:
        return None
    return down + (planned_down or 0)
