"""`usage sync`: the steps that bring the ledger up to date, in their order."""

from __future__ import annotations

import logging
import time
from datetime import date
from typing import Callable

from ...config import Config
from ...errors import ConfigError, SourceError
from ...model.usage import BudgetUse
from ...sources.commands.accounting import Accounting
from .. import account_tree, guards
from ..billing.budgets import Budgets
from ..days import ONE_DAY, Calendar, months_before
from ..ledger.access import updating
from ..ledger.lifetime_totals import lifetime_totals
from ..ledger.records import Header, Runaways, RunningJob, RunningJobs, Weights
from ..ledger.store import Ledger
from ..rates.price_list import PriceList
from ..rates.repricing import store_rates
from ..summaries.reading import read_summaries
from . import capacity, layouts, preflight, runaways
from .context import SyncContext
from .day_writer import DayWriter
from .purges import Purge
from .run_writer import forget_old_runs
from .waste import settle_stale_days
from .windows import WindowReader, due_days

Progress = Callable[[date, int, int], None]
"""Is called with each day that has been written, how many those are, and how many are due."""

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
    """Bring the ledger up to date. Return how many days were read, or None if another sync runs.

    `since` reads every day from then on, anew. `rebuild` gives all days the present weights.
    `force` takes Slurm's word even where it has lost records, and the clock's for the time.
    `reprice` gives all days the present rates, and `reparent` the present account tree.
    """
    # Another sync would not do what an option asks for, so such a sync waits its turn.
    has_options = any((since, rebuild, force, reprice, reparent))
    with updating(config.state_dir, wait=has_options) as ledger:
        if ledger is None:
            return None
        context = _begin(config, ledger, int(clock()), since, force)
        last_read_at = _last_read_at(context)
        _store_header_and_weights(context, rebuild)
        store_rates(ledger, config.usage, context.today, reprice)

        due = due_days(context, since)
        # Days that are read only to take off a runaway job keep what Slurm has purged.
        forced_days = set(due) if force else set()
        days_read, running_jobs = _read_jobs(context, due, forced_days, progress)
        read_summaries(context, config.job_summaries)
        settle_stale_days(context)
        forget_old_runs(context, running_jobs)
        _record_tree_and_capacity(context, forced_days, reparent)
        _finish(context, running_jobs, last_read_at, rebuild)
        return days_read


def _begin(
    config: Config, ledger: Ledger, now: int, since: date | None, force: bool
) -> SyncContext:
    """Check that this ledger may be synced from this Slurm by this user. Nothing is written."""
    controller = preflight.ask_controller(config)
    cluster = controller.cluster
    header = ledger.header()
    guards.check_cluster(config, header or ledger.opening_balance(), cluster)
    calendar = guards.calendar_of(config, header, now)
    today = calendar.day_of(now)
    if since and since > today:
        raise ConfigError(f"--since {since} is in the future")
    if not force:
        preflight.check_clock(ledger, now, today)
    accounting = Accounting(config, cluster)
    preflight.check_accounting(accounting, cluster)

    first_day = _first_day(ledger, calendar, now, since)
    if header is None:
        header = Header(cluster, calendar.name, first_day, weights=[])
    header.first_day = first_day
    header.last_event = min(header.last_event, now)
    return SyncContext(config.usage, ledger, accounting, controller, calendar, header, now)


def _first_day(ledger: Ledger, calendar: Calendar, now: int, since: date | None) -> date:
    """Return the earliest day that anything asks for, or else the first of last month."""
    candidates = []
    if since:
        candidates.append(since)
    header = ledger.header()
    if header:
        candidates.append(header.first_day)
    balance = ledger.opening_balance()
    if balance:
        candidates.append(balance.through + ONE_DAY)
    today = calendar.day_of(now)
    return min((day for day in candidates if day <= today), default=months_before(today, 1))


def _last_read_at(context: SyncContext) -> int:
    """Return the time of the last sync, even if it was cut short."""
    times = [status.read_at for status in context.ledger.days().values()]
    return max([context.header.synced or 0, *times])


def _store_header_and_weights(context: SyncContext, rebuild: bool) -> None:
    """Note a change of weights. With the header stored, a backfill that is cut short resumes."""
    ledger = context.ledger
    header = context.header
    configured = context.config.weights
    header.weights = [weights for weights in header.weights if weights.since <= context.now]
    if rebuild or not ledger.days():
        header.weights = [Weights(0, configured)]
    elif header.weights[-1].by_type != configured:
        header.weights.append(Weights(context.now, configured))
        log.info(
            "the new weights apply from now on; `usage sync --rebuild` applies them to all days"
        )
    with ledger.writing():
        ledger.put(header)
        if rebuild:
            ledger.reweigh(header.weights[0])
            if ledger.published_totals():
                ledger.put(lifetime_totals(ledger, header.synced, reset=True))


def _read_jobs(
    context: SyncContext, due: list[date], forced_days: set[date], progress: Progress | None
) -> tuple[int, list[RunningJob]]:
    """Read the days that are due, and those on which a job was charged beyond its end.

    Return how many days that were, and the jobs that the next sync must follow up.
    """
    purge = Purge(context.accounting, context.calendar, context.now)
    if context.ledger.running_jobs() is None:
        # No sync of format 3 has finished.
        with context.ledger.writing():
            purge.mark_days_of_an_older_format(context.ledger)
    follow_up = runaways.follow_up(context, purge)
    days = sorted({*due, *runaways.overcharged_days(context, follow_up)})

    reader = WindowReader(context)
    writer = DayWriter(context, purge, follow_up.overcharges, forced_days)
    try:
        for count, day_read in enumerate(reader.read(days), 1):
            writer.replace_day(day_read)
            if progress:
                progress(day_read.day, count, len(days))
    finally:
        writer.changes.warn()
    runaways.warn_of_lost_jobs(follow_up, context.calendar)
    purge.count_missing(context.ledger)
    return len(days), runaways.jobs_to_follow(context, reader.running, follow_up)


def _record_tree_and_capacity(context: SyncContext, forced_days: set[date], reparent: bool) -> None:
    """Record the nodes, the account tree and the capacity. The hours stand if this fails."""
    ledger = context.ledger
    nodes = context.controller.nodes
    if nodes:
        with ledger.writing():
            ledger.put_layout(layouts.updated(ledger.layouts(context.now), nodes, context.now))
    error = context.controller.nodes_error
    try:
        _record_account_tree(context, reparent)
        capacity.record(context, forced_days)
    except SourceError as failure:
        error = str(failure)
    if error and not context.header.capacity_error:
        log.warning("the hours are up to date, but the capacity is not: %s", error)
    context.header.capacity_error = error


def _record_account_tree(context: SyncContext, reparent: bool) -> None:
    ledger = context.ledger
    parents = context.accounting.parents()
    known = ledger.account_tree()
    if known:
        new_parents = {name: parents[name] for name in parents.keys() - known.parents.keys()}
        _warn_of_first_parents(context, new_parents)
    with ledger.writing():
        ledger.put(account_tree.updated(known, parents, context.today, reparent))


def _warn_of_first_parents(context: SyncContext, new_parents: dict[str, str]) -> None:
    """Warn of accounts that were billed before the tree had them, and now count under another."""
    synced = context.header.synced
    if not new_parents or not synced:
        return
    billed = context.ledger.sums(["account"], last=context.calendar.day_of(synced) - ONE_DAY)
    moved = []
    for (account,) in billed:
        if account in new_parents and new_parents[account] != account_tree.ROOT:
            moved.append(account)
    if moved:
        log.warning(
            "the earlier usage of %s, which had no parent, now counts in the account tree,"
            " so earlier reports with --depth or --account are out of date",
            ", ".join(moved),
        )


def _budgets_to_publish(context: SyncContext) -> list[BudgetUse]:
    """Return the use of the budgets that have not ended, so that no collection need work it out."""
    today = context.today
    amounts = context.config.budget_amounts
    wanted = [budget for budget in amounts if not budget.until or budget.until >= str(today)]
    if not wanted:
        return []
    places = account_tree.Places(context.ledger.account_tree())
    rates = context.ledger.rates()
    prices = PriceList(rates, places) if rates else None
    budgets = Budgets(context.ledger, context.config, places, prices, today)
    for warning in budgets.unknown_accounts.values():
        log.warning("%s", warning)
    return budgets.forecast(wanted, context.calendar, today)


def _finish(
    context: SyncContext, running_jobs: list[RunningJob], last_read_at: int, rebuild: bool
) -> None:
    """Drop the days of a clock that ran ahead, and publish the totals.

    This comes last and all at once, so that a sync that is cut short leaves the signs for the next.
    """
    ledger = context.ledger
    today = context.today
    future_days = [day for day in ledger.days() if day > today]
    clock_ran_ahead = guards.is_in_the_future(last_read_at, context.now)
    budgets = _budgets_to_publish(context)
    context.header.synced = context.now
    with ledger.writing():
        for day in future_days:
            ledger.drop_day(day)
        ledger.put(context.header)
        ledger.put(RunningJobs(running_jobs))
        ledger.put(Runaways([job for job in running_jobs if job.is_suspected()]))
        totals = lifetime_totals(ledger, context.now, reset=rebuild or clock_ran_ahead)
        totals.budgets = budgets
        ledger.put(totals)
    if clock_ran_ahead:
        log.warning(
            "an earlier sync ran with the clock at %s, so its %d days in the future were"
            " dropped, and the counters were set back to the ledger's totals",
            context.calendar.day_of(last_read_at),
            len(future_days),
        )
