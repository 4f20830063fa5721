"""How the config's rates become the ledger's history of prices and currencies."""

from __future__ import annotations

from datetime import date

from ...config.rates import Price
from ...config.usage import UsageConfig
from ..days import ALWAYS, value_on
from ..ledger.records import Rates
from .price_list import PriceList

PriceHistory = list[tuple[str, list[Price]]]
"""Prices, from each day on which they changed."""
CurrencyHistory = list[tuple[str, str]]


def rates_after_sync(known: Rates | None, config: UsageConfig, today: date) -> Rates:
    """Return the rates that a sync with this config leaves.

    The first prices apply to all days. A later change that names no date applies from today.
    """
    known = known or Rates()
    day = str(today)
    undated = [price for price in config.prices if not price.since]
    dated = [price for price in config.prices if price.since]

    history = [(since, prices) for since, prices in known.undated if since < day]
    history = _without_restored(history, dated)
    for price in _folded_prices(known, undated, dated, day):
        history = _with_price(history, price)
    if not history:
        history = [(ALWAYS, undated)]
    elif value_on(history, day) != undated:
        history.append((day, undated))

    currencies = _currencies_after_sync(known.currencies, config.currency, day)
    rates = Rates(history, dated, known.repriced_from, currencies)
    if known.undated:
        repriced_from = first_difference(known, rates)
        if repriced_from and repriced_from < day:
            rates.repriced_from = min(repriced_from, known.repriced_from or repriced_from)
    return rates


def first_difference(old: Rates, new: Rates) -> str | None:
    """Return the first day whose prices differ, which may be ALWAYS, or None if none does."""
    before = PriceList(old)
    after = PriceList(new)
    for day in sorted({*before.changes, *after.changes}):
        if set(before.on(day)) != set(after.on(day)):
            return day
    return None


def currency_warning(rates: Rates, first_day: str, last_day: str) -> str | None:
    """Return a warning if any of the days was priced in another currency than today's."""
    if not rates.currencies:
        return None
    _, present = rates.currencies[-1]
    changes = list(zip(rates.currencies, rates.currencies[1:]))
    for (since, currency), (until, _) in reversed(changes):
        touches_the_days = until > first_day and since <= last_day
        if touches_the_days and currency.lower() != present.lower():
            return (
                f"usage.currency is {present}, but was {currency} before {until}, and no cost is"
                f" converted; `usage sync --reprice` gives all days the rates in {present}"
            )
    return None


def _folded_prices(
    known: Rates, undated: list[Price], dated: list[Price], today: str
) -> list[Price]:
    """Return the dated prices that left the config because an entry with no date took their place.

    Such tidying is not meant to change a bill, so the days that had them keep them.
    """
    removed = [price for price in known.dated if price not in dated and price.since < today]
    if not removed:
        return []
    removed.sort(key=lambda price: price.since)
    last_amounts = {price.scope: price.amount for price in removed}
    # An entry whose date or price was corrected is still there.
    corrected = {price.scope for price in dated if price not in known.dated and price.since < today}
    _, last_undated = known.undated[-1]
    replaced = set()
    for price in undated:
        if price.scope not in last_amounts or price.scope in corrected:
            continue
        if price.amount == last_amounts[price.scope] or price not in last_undated:
            replaced.add(price.scope)
    return [price for price in removed if price.scope in replaced]


def _with_price(history: PriceHistory, price: Price) -> PriceHistory:
    """Return the history with a dated price added to all days from its date on."""
    by_day = dict(history)
    by_day[price.since] = value_on(history, price.since)
    result = []
    for since, prices in sorted(by_day.items()):
        if since >= price.since:
            prices = sorted([*prices, price])
        result.append((since, prices))
    return result


def _without_restored(history: PriceHistory, dated: list[Price]) -> PriceHistory:
    """Return the history without the folded prices that the config has again."""
    restored = {(price.scope, price.since) for price in dated}
    result: PriceHistory = []
    previous_prices = None
    for since, prices in history:
        prices = [price for price in prices if (price.scope, price.since) not in restored]
        if prices != previous_prices:
            result.append((since, prices))
        previous_prices = prices
    return result


def _currencies_after_sync(
    known: CurrencyHistory, currency: str | None, today: str
) -> CurrencyHistory:
    if not currency:
        return known
    history = [(since, name) for since, name in known if since < today]
    if not history:
        return [(ALWAYS, currency)]
    if value_on(history, today).lower() != currency.lower():
        history.append((today, currency))
    return history
