"""Stores the rates that a sync sees, and says how new rates change the cost of past days."""

from __future__ import annotations

import logging
from collections import Counter
from datetime import date

from ...config.usage import UsageConfig
from ..account_tree import Places
from ..days import ALWAYS, ONE_DAY
from ..ledger.queries import Query
from ..ledger.records import Rates
from ..ledger.store import Ledger
from .history import currency_warning, first_difference, rates_after_sync
from .price_list import PriceList

log = logging.getLogger(__name__)


def store_rates(ledger: Ledger, config: UsageConfig, today: date, reprice: bool) -> None:
    """Bring the ledger's rates up to the config's, and warn of what that changes.

    A config with no rates leaves the ledger's alone, since only reports need them.
    """
    if not config.rates:
        return
    known = ledger.rates()
    rates = rates_after_sync(None if reprice else known, config, today)
    if rates == known:
        return
    if known:
        _log_changes(ledger, known, rates, today, reprice)
    for warning in PriceList(rates).gap_warnings(str(today)):
        log.warning("%s", warning)
    with ledger.writing():
        ledger.put(rates)


def _log_changes(ledger: Ledger, known: Rates, rates: Rates, today: date, reprice: bool) -> None:
    _, old_undated = known.undated[-1]
    _, new_undated = rates.undated[-1]
    if new_undated != old_undated and not reprice:
        log.info(
            "the new prices with no `since` apply from today; `usage sync --reprice` applies them"
            " to all days"
        )
    warnings = [cost_change_warning(ledger, known, rates, Query((), last=today - ONE_DAY))]
    if rates.currencies != known.currencies:
        warnings.append(currency_warning(rates, ALWAYS, str(today)))
    for warning in warnings:
        if warning:
            log.warning("%s", warning)


def cost_change_warning(ledger: Ledger, known: Rates, rates: Rates, rows: Query) -> str | None:
    """Return a warning with each account's change, if the new rates alter the cost of the rows."""
    first_day = first_difference(known, rates)
    if first_day is None or first_day > str(rows.last):
        return None
    changes = _cost_changes(ledger, known, rates, rows)
    if not changes:
        return None
    largest_first = sorted(changes, key=lambda account: (-abs(changes[account]), account))
    amounts = [f"{name or '(none)'} {changes[name] / 100:+,.2f}" for name in largest_first]
    days = "of past days" if first_day == ALWAYS else f"from {first_day} on"
    return (
        f"the rates {days} have changed, so earlier bills are out of date."
        f" Cost by account: {'; '.join(amounts)}"
    )


def _cost_changes(ledger: Ledger, known: Rates, rates: Rates, rows: Query) -> Counter[str]:
    """Return the change in cents of each account for which any month's cost changes."""
    query = rows._replace(by=("account", "month"), measures=())
    places = Places(ledger.account_tree())
    monthly_changes: Counter[tuple[str, ...]] = Counter()
    for key, (cents,) in ledger.sorted_sums(query._replace(prices=PriceList(rates, places))):
        monthly_changes[key] += cents
    for key, (cents,) in ledger.sorted_sums(query._replace(prices=PriceList(known, places))):
        monthly_changes[key] -= cents
    changes: Counter[str] = Counter()
    for (account, _), cents in monthly_changes.items():
        if cents:
            changes[account] += cents
    return changes
