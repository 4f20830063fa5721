"""Stores the rates that a sync sees, and says how new rates change the cost of past days."""

from __future__ import annotations

import logging
from collections import Counter
from datetime import date

from ...config.usage import UsageConfig
from ..days import ONE_DAY
from ..ledger.known_names import KnownNames
from ..ledger.queries import Query
from ..ledger.records import Rates
from ..ledger.store import Ledger
from . import price_list as prices
from .price_list import PriceList

log = logging.getLogger(__name__)


def store_rates(ledger: Ledger, config: UsageConfig, today: date, reprice: bool) -> None:
    """A config with no rates leaves the ledger's alone, since only reports need them."""
    if not config.rates:
        return
    known = ledger.rates()
    rates = prices.updated(None if reprice else known, config, today)
    if rates == known:
        return
    if known and not reprice and rates.undated[-1][1] != known.undated[-1][1]:
        log.info(
            "the new prices with no `since` apply from today; `usage sync --reprice` applies them"
            " to all days"
        )
    if known:
        warning = cost_change(ledger, known, rates, Query((), last=today - ONE_DAY))
        if warning:
            log.warning("%s", warning)
        if rates.currencies[1:] and rates.currencies != known.currencies:
            log.warning("%s", prices.currency_warning(rates, "", str(today)))
    for gap in PriceList(rates).gaps(str(today), "9"):
        log.warning("%s", gap)
    with ledger.writing():
        ledger.put(rates)


def cost_change(ledger: Ledger, known: Rates, rates: Rates, rows: Query) -> str | None:
    """Return a warning with each account's change, if the new rates alter the cost of the rows."""
    first_day = prices.first_difference(known, rates)
    if first_day is None or first_day > str(rows.last):
        return None
    query = rows._replace(by=("account", "month"), measures=())
    cents: Counter[tuple[str, ...]] = Counter()
    for key, (cost,) in ledger.sorted_sums(query._replace(prices=PriceList(rates))):
        cents[key] += cost
    for key, (cost,) in ledger.sorted_sums(query._replace(prices=PriceList(known))):
        cents[key] -= cost
    by_account: Counter[str] = Counter()
    for (account, _), change in cents.items():
        if change:
            by_account[account] += change
    if not by_account:
        return None
    ordered = sorted(by_account.items(), key=lambda item: (-abs(item[1]), item[0]))
    changes = "; ".join(f"{name or '(none)'} {change / 100:+,.2f}" for name, change in ordered)
    days = f"from {first_day} on" if first_day else "of past days"
    return (
        f"the rates {days} have changed, so earlier bills are out of date."
        f" Cost by account: {changes}"
    )


def rates_that_fit_nothing(names: KnownNames, config: UsageConfig) -> list[str]:
    """A name with a slip in it matches no job, which then pays another price, or none."""
    warnings = []
    scopes = {(price.partition, price.qos, price.gpu_type) for price in config.prices}
    for partition, qos, gpu_type in sorted(scopes):
        scope = {"partition": partition, "qos": qos, "gpu_type": gpu_type}
        scope = {key: name for key, name in scope.items() if name}
        unknown = [names.describe_unknown(key, name) for key, name in scope.items()]
        for text in filter(None, unknown):
            warnings.append(f"a price in usage.rates fits nothing, since {text}")
        if len(scope) > 1 and not any(unknown) and not names.go_together(scope):
            jobs = " with ".join(f"{key} {name}" for key, name in scope.items())
            warnings.append(f"a price in usage.rates fits nothing, since no job has had {jobs}")
    return list(dict.fromkeys(warnings))
