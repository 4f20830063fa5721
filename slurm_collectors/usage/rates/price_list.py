"""Which rate applies to a row, and its cost in whole cents."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from operator import mul
from typing import Any

from ...config.rates import RESOURCES, Price
from ...config.usage import UsageConfig
from ...model.usage import HOUR
from ..ledger.records import Rates

PRICED = ("cpu_seconds", "gpu_seconds", "memory_mib_seconds", "billing_seconds", "shard_seconds")
"""The measures of RESOURCES."""
# Rates become whole numbers, so that nothing is rounded before the cents are.
_DIGITS = 12
_SCALES = tuple(1 if measure == "memory_mib_seconds" else 1024 for measure in PRICED)
_CENT = 10**_DIGITS * 1024 * HOUR // 100

History = list[tuple[str, list[Price]]]
"""Prices, from each day on which they changed. The first day is empty."""


def updated(known: Rates | None, config: UsageConfig, today: date) -> Rates:
    """Return the rates after a sync with this config.

    The first prices apply to all days. A later change that names no date applies from today.
    """
    undated = [price for price in config.prices if not price.since]
    dated = [price for price in config.prices if price.since]
    known = known or Rates()
    history = [(since, prices) for since, prices in known.undated if since < str(today)]
    history = _without(history, dated)
    folded = _folded(known, undated, dated, today)
    for price in folded:
        history = _with_price(history, price)
    if not history:
        history = [("", undated)]
    elif history[-1][1] != undated:
        history.append((str(today), undated))
    currencies = _currencies(known.currencies, config.currency, today)
    rates = Rates(history, dated, known.repriced_from, currencies)
    repriced_from = first_difference(known, rates) if known.undated else None
    if repriced_from and repriced_from < str(today):
        rates.repriced_from = min(repriced_from, known.repriced_from or repriced_from)
    return rates


def _folded(known: Rates, undated: list[Price], dated: list[Price], today: date) -> list[Price]:
    """Return the dated prices that left the config because an entry with no date took their place.

    Such tidying is not meant to change a bill, so the days that had them keep them.
    """
    removed = [price for price in known.dated if price not in dated and price.since < str(today)]
    removed.sort(key=lambda price: price.since)
    last_amounts = {_scope(price): price.amount for price in removed}
    # An entry whose date or price was corrected is still there.
    corrected = {
        _scope(price) for price in dated if price not in known.dated and price.since < str(today)
    }
    replaced = set()
    for price in undated:
        scope = _scope(price)
        if scope not in last_amounts or scope in corrected:
            continue
        if price.amount == last_amounts[scope] or price not in known.undated[-1][1]:
            replaced.add(scope)
    return [price for price in removed if _scope(price) in replaced]


def _scope(price: Price) -> tuple[str, ...]:
    return price.resource, price.qos, price.partition, price.gpu_type


def _with_price(history: History, price: Price) -> History:
    """Return the history with a dated price added to all days from its date on."""
    by_day = dict(history)
    by_day[price.since] = [prices for since, prices in history if since <= price.since][-1]
    result = []
    for since, prices in sorted(by_day.items()):
        if since >= price.since:
            prices = sorted([*prices, price])
        result.append((since, prices))
    return result


def _without(history: History, dated: list[Price]) -> History:
    """Return the history without the folded prices that the config has again."""
    restored = {(_scope(price), price.since) for price in dated}
    result: History = []
    for since, prices in history:
        prices = [price for price in prices if (_scope(price), price.since) not in restored]
        if not result or result[-1][1] != prices:
            result.append((since, prices))
    return result


def _currencies(
    known: list[tuple[str, str]], currency: str | None, today: date
) -> list[tuple[str, str]]:
    if not currency:
        return known
    history = [(since, name) for since, name in known if since < str(today)]
    if not history:
        return [("", currency)]
    _, last_name = history[-1]
    if last_name.lower() != currency.lower():
        history.append((str(today), currency))
    return history


def currency_warning(rates: Rates, first_day: str, last_day: str) -> str | None:
    """Return a warning if any of the days were priced in another currency than today's."""
    for (since, old), (changed, _) in reversed(list(zip(rates.currencies, rates.currencies[1:]))):
        _, present = rates.currencies[-1]
        if changed > first_day and since <= last_day and old.lower() != present.lower():
            return (
                f"usage.currency is {present}, but was {old} before {changed}, and no cost is"
                f" converted; `usage sync --reprice` gives all days the rates in {present}"
            )
    return None


def first_difference(old: Rates, new: Rates) -> str | None:
    """Return the first day whose prices differ, which is empty if all days' do."""
    before = PriceList(old)
    after = PriceList(new)
    for day in sorted({*before.changes, *after.changes}):
        if set(before.on(day)) != set(after.on(day)):
            return day
    return None


class PriceList:
    def __init__(self, rates: Rates) -> None:
        self._rates = rates
        days = {since for since, _ in rates.undated} | {price.since for price in rates.dated}
        self.changes = sorted(days)
        """The days on which any price changes, after an empty one."""
        every = (*rates.dated, *(price for _, prices in rates.undated for price in prices))
        self.resources = {price.resource for price in every}

    def on(self, day: str) -> list[Price]:
        undated = [prices for since, prices in self._rates.undated if since <= day][-1]
        return [*undated, *(price for price in self._rates.dated if price.since <= day)]

    def gaps(self, first: str, last: str) -> Iterator[str]:
        """Says when, from one day to another, no price applies to anything."""
        for since, until in zip(self.changes, [*self.changes[1:], ""]):
            if since <= last and first < (until or "9") and not self.on(since):
                ends = filter(None, (since and f"from {since}", until and f"before {until}"))
                yield f"no rate applies {' and '.join(ends)}, so those days cost nothing"

    def share_out(self, rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
        """From a period, KEYS and PRICED to a period, KEYS and cents, where there are any.

        The rows come in order of month, keys and day. A month of one set of keys is rounded once,
        and each day gets the cents that it adds to the running sum. So any set of rows adds up,
        and no row's cost depends on a later day or on anybody else.
        """
        era = cache(lambda period: bisect_right(self.changes, f"{period}-01"[:10]) - 1)
        factors = cache(self._factors)
        line, exact, given = None, 0, 0
        for row in rows:
            period, partition, _, _, qos, kind = row[:6]
            if line != (period[:7], row[1:6]):
                line, exact, given = (period[:7], row[1:6]), _CENT // 2, 0
            exact += sum(map(mul, factors(era(period), partition, qos, kind), row[6:]))
            if cents := exact // _CENT - given:
                given += cents
                yield (*row[:6], cents)

    def unpriced(
        self, day: str, partition: str, qos: str, gpu_type: str, amounts: Sequence[int]
    ) -> dict[str, int]:
        """Return, by resource, the seconds in a row of PRICED that are free for want of a price."""
        held = {resource: amount for resource, amount in zip(RESOURCES, amounts) if amount}
        paid = held.keys() & self._applying(day, partition, qos, gpu_type).keys()
        # The TRES `billing` stands for all that a job holds.
        if "billing_hour" in paid:
            return {}
        free = {"cpu_hour", "gpu_hour", "shard_hour"}.intersection(held) - paid
        # A site that prices no CPU at all means a job's other prices to cover its CPUs.
        if paid and not any(price.resource == "cpu_hour" for price in self.on(day)):
            free.discard("cpu_hour")
        return {resource: held[resource] for resource in free}

    def _applying(self, day: str, partition: str, qos: str, gpu_type: str) -> dict[str, float]:
        """Return the price of each resource that has one."""
        fitting = (
            price
            for price in self.on(day)
            if price.partition in ("", partition)
            and price.qos in ("", qos.lower())
            and price.gpu_type in ("", gpu_type.lower())
        )
        return {price.resource: price.amount for price in sorted(fitting)}

    def _factors(self, era: int, partition: str, qos: str, gpu_type: str) -> list[int]:
        amounts = self._applying(self.changes[era], partition, qos, gpu_type)
        return [
            round(Decimal(repr(amounts.get(resource, 0))).scaleb(_DIGITS)) * scale
            for resource, scale in zip(RESOURCES, _SCALES)
        ]
