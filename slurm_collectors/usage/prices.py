"""Which rate applies to a row, and its cost in whole cents."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from operator import mul
from typing import Any

from ..config.rates import RESOURCES, Price
from ..model.usage import HOUR
from .records import Rates

PRICED = ("cpu_seconds", "gpu_seconds", "memory_mib_seconds", "billing_seconds", "shard_seconds")
"""The measures of RESOURCES."""
# Rates become whole numbers, so that nothing is rounded before the cents are.
_DIGITS = 12
_SCALES = tuple(1 if measure == "memory_mib_seconds" else 1024 for measure in PRICED)
_CENT = 10**_DIGITS * 1024 * HOUR // 100


def updated(known: Rates | None, wanted: Sequence[Price], today: date) -> Rates:
    """The first prices apply to all days. A later change that names no date applies from today."""
    undated = [price for price in wanted if not price.since]
    history = [each for each in known.undated if each[0] < str(today)] if known else []
    if not history or history[-1][1] != undated:
        history.append((str(today) if history else "", undated))
    return Rates(history, [price for price in wanted if price.since])


def repriced_from(known: Rates | None, rates: Rates, today: date) -> str | None:
    """The first past day for which a dated price is new, changed or gone."""
    changed = set(known.dated) ^ set(rates.dated) if known else ()
    return min((price.since for price in changed if price.since < str(today)), default=None)


class PriceList:
    def __init__(self, rates: Rates) -> None:
        self._rates = rates
        days = {since for since, _ in rates.undated} | {price.since for price in rates.dated}
        self.changes = sorted(days)
        """The days on which any price changes, after an empty one."""
        every = (*rates.dated, *(price for _, prices in rates.undated for price in prices))
        self.resources = {price.resource for price in every}
        self.unpriced: set[str] = set()
        """The GPU types, and the partitions and QOS, that `share_out` has met with no price."""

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

    def _factors(self, era: int, partition: str, qos: str, kind: str) -> list[int]:
        prices = self.on(self.changes[era])
        fitting = (
            price
            for price in prices
            if price.partition in ("", partition)
            and price.qos in ("", qos.lower())
            and price.gpu_type in ("", kind.lower())
        )
        amounts = {price.resource: price.amount for price in sorted(fitting)}
        if kind and "gpu_hour" in {price.resource for price in prices} - amounts.keys():
            self.unpriced.add(f"GPU type {kind}")
        elif not amounts and any(price.resource != "gpu_hour" for price in prices):
            self.unpriced.add(f"partition {partition} with QOS {qos}")
        return [
            round(Decimal(repr(amounts.get(resource, 0))).scaleb(_DIGITS)) * scale
            for resource, scale in zip(RESOURCES, _SCALES)
        ]
