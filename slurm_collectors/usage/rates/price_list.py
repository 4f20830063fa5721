"""Which price applies to a row of the ledger, and the row's cost in whole cents."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from operator import mul
from typing import Any

from ...config.rates import RESOURCES, Price
from ...model.usage import HOUR, KEYS, MIB_PER_GIB
from ..days import first_day_of, value_on
from ..ledger.records import Rates

# Costs are summed as whole numbers, so that nothing is rounded before the cents are. A price keeps
# so many decimals. Memory is priced by the GiB and kept by the MiB, so the other prices are
# multiplied by MIB_PER_GIB, to have one unit for all.
_PRICE_DECIMALS = 12
_UNITS_PER_CENT = 10**_PRICE_DECIMALS * MIB_PER_GIB * HOUR // 100
# The resources that a report names if they have no price.
_EXPECTED_TO_COST = ("cpu_hour", "gpu_hour", "shard_hour")


class PriceList:
    """The prices of every day. Days are text, as YYYY-MM-DD."""

    def __init__(self, rates: Rates) -> None:
        self._rates = rates
        days = {price.since for price in rates.dated}
        resources = {price.resource for price in rates.dated}
        for since, prices in rates.undated:
            days.add(since)
            resources.update(price.resource for price in prices)
        self.changes = sorted(days)
        """The days on which any price changes, beginning with ALWAYS."""
        self.resources = resources
        """The resources that have ever had a price."""
        self._unit_prices_on = lru_cache(maxsize=4096)(self._unit_prices)

    def on(self, day: str) -> list[Price]:
        """Return all prices that have begun by the day, even those that a later one overrides."""
        undated = value_on(self._rates.undated, day)
        dated = [price for price in self._rates.dated if price.since <= day]
        return undated + dated

    def gap_warnings(self, first: str, last: str | None = None) -> Iterator[str]:
        """Give a warning for each time, from one day to another, in which nothing has a price."""
        next_changes = [*self.changes[1:], None]
        for since, until in zip(self.changes, next_changes):
            is_too_late = last is not None and since > last
            is_too_early = until is not None and until <= first
            if is_too_late or is_too_early or self.on(since):
                continue
            limits = []
            if since:
                limits.append(f"from {since}")
            if until:
                limits.append(f"before {until}")
            yield f"no rate applies {' and '.join(limits)}, so those days cost nothing"

    # 2025-02-01, gpu, physics, ann, normal, a100, 7200, 3600, 14745600, 7200, 0
    def cost_rows(
        self, rows: Iterable[tuple[Any, ...]], from_period: str
    ) -> Iterator[tuple[Any, ...]]:
        """From rows of a period, KEYS and PRICED_MEASURES, give the period, KEYS and cents.

        The rows must come in order of month, keys and day. A line of the invoice, which is a month
        of one set of keys, is rounded once, and each day gets the cents that it adds to the line.
        So any set of rows adds up, and no row's cost depends on a later day or on anybody else.
        Rows that add no cent, or lie before `from_period`, are left out.
        """
        last_change_by = cache(self._last_change_by)
        unit_prices_of = cache(self._unit_prices)
        # The rows stay SQLite's tuples, since a report over years has millions.
        first_amount = 1 + len(KEYS)
        month_length = len("YYYY-MM")
        half_a_cent = _UNITS_PER_CENT // 2
        current_line = None
        line_units = 0
        line_cents = 0
        for row in rows:
            period = row[0]
            keys = row[1:first_amount]
            line = (period[:month_length], keys)
            if line != current_line:
                current_line = line
                line_units = half_a_cent
                line_cents = 0
            partition, _, _, qos, gpu_type = keys
            unit_prices = unit_prices_of(last_change_by(period), partition, qos, gpu_type)
            line_units += sum(map(mul, unit_prices, row[first_amount:]))
            cents = line_units // _UNITS_PER_CENT - line_cents
            if cents:
                line_cents += cents
                if period >= from_period:
                    yield (period, *keys, cents)

    def exact_cost(
        self, day: str, partition: str, qos: str, gpu_type: str, amounts: Sequence[int]
    ) -> float:
        """Return what these amounts of PRICED_MEASURES cost on a day, in money and not rounded."""
        unit_prices = self._unit_prices_on(day, partition, qos, gpu_type)
        units = sum(map(mul, unit_prices, amounts))
        cost: float = units / (100 * _UNITS_PER_CENT)
        return cost

    def unpriced(
        self, day: str, partition: str, qos: str, gpu_type: str, amounts: Sequence[int]
    ) -> dict[str, int]:
        """Return, by resource, those of a row's PRICED_MEASURES that have no price."""
        held = {resource: amount for resource, amount in zip(RESOURCES, amounts) if amount}
        paid = held.keys() & self._applying(day, partition, qos, gpu_type).keys()
        # The TRES `billing` stands for all that a job holds.
        if "billing_hour" in paid:
            return {}
        free = held.keys() & _EXPECTED_TO_COST
        free -= paid
        # A site that prices no CPU at all means a job's other prices to cover its CPUs.
        if paid and not any(price.resource == "cpu_hour" for price in self.on(day)):
            free.discard("cpu_hour")
        return {resource: held[resource] for resource in free}

    def _last_change_by(self, period: str) -> str:
        """Return the day on which the prices of this day or month began."""
        return self.changes[bisect_right(self.changes, first_day_of(period)) - 1]

    def _applying(self, day: str, partition: str, qos: str, gpu_type: str) -> dict[str, float]:
        """Return the price of each resource that has one for such a job."""
        amounts = {}
        # Prices sort from the widest to the closest, so the closest is the one that stays.
        for price in sorted(self.on(day)):
            fits = (
                price.partition in ("", partition)
                and price.qos in ("", qos.lower())
                and price.gpu_type in ("", gpu_type.lower())
            )
            if fits:
                amounts[price.resource] = price.amount
        return amounts

    def _unit_prices(self, day: str, partition: str, qos: str, gpu_type: str) -> list[int]:
        """Return what a second of each of PRICED_MEASURES costs, in whole units."""
        amounts = self._applying(day, partition, qos, gpu_type)
        unit_prices = []
        for resource in RESOURCES:
            # Through its text, so that 0.1 is a tenth and not the float nearest to that.
            exact_price = Decimal(repr(amounts.get(resource, 0)))
            units = round(exact_price.scaleb(_PRICE_DECIMALS))
            if resource != "memory_gib_hour":
                units *= MIB_PER_GIB
            unit_prices.append(units)
        return unit_prices
