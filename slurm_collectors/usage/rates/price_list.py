"""Which price applies to a row of the ledger, and the row's cost in whole cents."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache, lru_cache
from operator import mul
from typing import Any, Optional

from ...config.rates import FACTOR, RESOURCES, Price
from ...model.usage import HOUR, KEYS, MIB_PER_GIB
from ..account_tree import Place, Places, inherited
from ..days import ONE_DAY, first_day_of, value_on
from ..ledger.records import Rates

PRICE_DECIMALS = 12
# Costs are summed as whole numbers, so that nothing is rounded before the cents are. Memory is
# priced by the GiB and kept by the MiB, so the other prices are multiplied by MIB_PER_GIB, to have
# one unit for all.
_UNITS_PER_CENT: int = 10**PRICE_DECIMALS * MIB_PER_GIB * HOUR // 100
# The resources that a report names if they have no price.
_EXPECTED_TO_COST = ("cpu_hour", "gpu_hour", "shard_hour")
# Each of these stands for all that a job holds.
_COVER_THE_JOB = ("billing_hour", "node_hour")
_EVERYONE: tuple[str, ...] = ("",)

HourlyPrices = tuple[Optional[int], ...]
"""The price of each of RESOURCES, times 10 to the PRICE_DECIMALS. None if it has no price."""


def cost_in_units(resource: str, hourly_price: int | None, amount: int) -> int:
    """Return the exact cost of so much of a resource's measure, for `rounded_cents`."""
    units = (hourly_price or 0) * amount
    return units if resource == "memory_gib_hour" else units * MIB_PER_GIB


def rounded_cents(units: int) -> int:
    """Return an exact cost in cents, rounded half up."""
    return (units + _UNITS_PER_CENT // 2) // _UNITS_PER_CENT


class PriceList:
    """The prices of every day. Days are text, as YYYY-MM-DD."""

    def __init__(self, rates: Rates, places: Places | None = None) -> None:
        """`places` says which accounts are below those that have prices of their own."""
        self.rates = rates
        self._places = places or Places(None)
        days = {price.since for price in rates.dated}
        all_prices = list(rates.dated)
        for since, prices in rates.undated:
            days.add(since)
            all_prices.extend(prices)
        self.resources = {price.resource for price in all_prices}
        """The resources that have ever had a price."""
        self._accounts = {price.account for price in all_prices if price.account}
        self._priced_accounts_at = inherited(self._with_priced_account, _EVERYONE)
        self._edits = sorted(days)
        self.changes = sorted(days | self._days_of_moves_between_prices())
        """The days on which any job's price changes, beginning with ALWAYS."""
        self._resources_by_day: dict[str, set[str]] = {}
        self._prices_by_account = cache(self._sort_by_account)
        self._hourly_prices_of = cache(self._work_out_prices)
        self._unit_prices_on = lru_cache(maxsize=4096)(self._unit_prices)

    def on(self, day: str) -> list[Price]:
        """Return all prices and factors that have begun by the day, even overridden ones."""
        undated = value_on(self.rates.undated, day)
        dated = [price for price in self.rates.dated if price.since <= day]
        return undated + dated

    def resources_on(self, day: str) -> set[str]:
        """Return the resources that have a price on the day, for any job."""
        if day not in self._resources_by_day:
            self._resources_by_day[day] = {price.resource for price in self.on(day)} - {FACTOR}
        return self._resources_by_day[day]

    def currency_on(self, day: str) -> str:
        """Return the currency of the day's prices, or empty text if none was ever named."""
        return value_on(self.rates.currencies, day) if self.rates.currencies else ""

    def spans(self, first: date, last: date) -> list[tuple[date, date]]:
        """Return the first and the last day of each part of a range in which no price changes."""
        changes = [date.fromisoformat(day) for day in self.changes if day]
        changes = [day for day in changes if first < day <= last]
        first_days = [first, *changes]
        last_days = [day - ONE_DAY for day in changes] + [last]
        return list(zip(first_days, last_days))

    def gap_warnings(self, first: str, last: str | None = None) -> Iterator[str]:
        """Give a warning for each time, from one day to another, in which nothing has a price."""
        next_changes = [*self._edits[1:], None]
        for since, until in zip(self._edits, next_changes):
            is_too_late = last is not None and since > last
            is_too_early = until is not None and until <= first
            if is_too_late or is_too_early or self.resources_on(since):
                continue
            limits = []
            if since:
                limits.append(f"from {since}")
            if until:
                limits.append(f"before {until}")
            yield f"no rate applies {' and '.join(limits)}, so those days cost nothing"

    # 2025-02-01, gpu, physics, ann, normal, a100, 7200, 3600, 14745600, 7200, 0, 3600
    def cost_rows(
        self, rows: Iterable[tuple[Any, ...]], from_period: str
    ) -> Iterator[tuple[Any, ...]]:
        """From rows of a period, KEYS and PRICED_MEASURES, give the period, KEYS and cents.

        The rows must come in order of month, keys and day. A line of the invoice, which is a month
        of one set of keys, is rounded once, and each day gets the cents that it adds to the line.
        So any set of rows adds up, and no row's cost depends on a later day or on anybody else.
        Rows that add no cent, or lie before `from_period`, are left out.
        """
        last_change_by = cache(self.last_change_by)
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
            partition, account, _, qos, gpu_type = keys
            unit_prices = unit_prices_of(last_change_by(period), partition, account, qos, gpu_type)
            line_units += sum(map(mul, unit_prices, row[first_amount:]))
            cents = line_units // _UNITS_PER_CENT - line_cents
            if cents:
                line_cents += cents
                if period >= from_period:
                    yield (period, *keys, cents)

    def hourly_prices(
        self, day: str, partition: str, account: str, qos: str, gpu_type: str
    ) -> HourlyPrices:
        """Return what such a job pays on a day or in a month, with its factors applied."""
        change = self.last_change_by(day)
        accounts = self._priced_accounts_on(change, account)
        return self._hourly_prices_of(change, accounts, partition, qos.lower(), gpu_type.lower())

    def exact_cost(
        self,
        day: str,
        partition: str,
        account: str,
        qos: str,
        gpu_type: str,
        amounts: Sequence[int],
    ) -> float:
        """Return what these amounts of PRICED_MEASURES cost on a day, in money and not rounded."""
        unit_prices = self._unit_prices_on(day, partition, account, qos, gpu_type)
        units = sum(map(mul, unit_prices, amounts))
        cost: float = units / (100 * _UNITS_PER_CENT)
        return cost

    def unpriced(
        self,
        day: str,
        partition: str,
        account: str,
        qos: str,
        gpu_type: str,
        amounts: Sequence[int],
    ) -> dict[str, int]:
        """Return, by resource, those of a row's PRICED_MEASURES that have no price."""
        held = {resource: amount for resource, amount in zip(RESOURCES, amounts) if amount}
        prices = dict(zip(RESOURCES, self.hourly_prices(day, partition, account, qos, gpu_type)))
        paid = {resource for resource in held if prices[resource] is not None}
        # The row of a job's second GPU type has nothing but its GPUs.
        has_only_gpus = "cpu_hour" not in held
        for resource in _COVER_THE_JOB:
            if resource in paid or (has_only_gpus and prices[resource] is not None):
                return {}
        free = held.keys() & _EXPECTED_TO_COST
        free -= paid
        # A site that prices no CPU at all means a job's other prices to cover its CPUs.
        if paid and "cpu_hour" in free and "cpu_hour" not in self.resources_on(day):
            free.discard("cpu_hour")
        return {resource: held[resource] for resource in free}

    def last_change_by(self, period: str) -> str:
        """Return the day on which the prices of this day or month began."""
        return self.changes[bisect_right(self.changes, first_day_of(period)) - 1]

    def _priced_accounts_on(self, day: str, account: str) -> tuple[str, ...]:
        """Return whose prices an account has: "" for everyone's, and then from the top down."""
        if not self._accounts:
            return _EVERYONE
        return self._priced_accounts_at(self._places.of(day, account))

    def _with_priced_account(self, above: tuple[str, ...], place: Place) -> tuple[str, ...]:
        name = place.account.lower()
        return (*above, name) if name in self._accounts else above

    def _days_of_moves_between_prices(self) -> set[str]:
        """Return the days on which an account moved to where other prices apply."""
        days = set()
        for account, history in self._places.histories.items():
            for day, _ in history[1:]:
                day_before = str(date.fromisoformat(day) - ONE_DAY)
                before = self._priced_accounts_on(day_before, account)
                if before != self._priced_accounts_on(day, account):
                    days.add(day)
        return days

    def _sort_by_account(self, day: str) -> dict[str, list[Price]]:
        """Return each account's prices, from the widest to the closest."""
        prices = defaultdict(list)
        for price in sorted(self.on(day)):
            prices[price.account].append(price)
        return prices

    def _work_out_prices(
        self, day: str, accounts: tuple[str, ...], partition: str, qos: str, gpu_type: str
    ) -> HourlyPrices:
        amounts: dict[str, Decimal] = {}
        factors: dict[tuple[bool, ...], Decimal] = {}
        # The closest price comes last, and so is the one that stays.
        for account in accounts:
            for price in self._prices_by_account(day)[account]:
                if not _fits(price, partition, qos, gpu_type):
                    continue
                # Through its text, so that 0.1 is a tenth and not the float nearest to that.
                amount = Decimal(repr(price.amount))
                if price.resource == FACTOR:
                    # A factor replaces only one whose entry has the same keys.
                    keys_named = (bool(price.account), bool(price.qos), bool(price.partition))
                    factors[keys_named] = amount
                else:
                    amounts[price.resource] = amount
        for factor in factors.values():
            amounts = {resource: amount * factor for resource, amount in amounts.items()}
        whole = {name: round(amount.scaleb(PRICE_DECIMALS)) for name, amount in amounts.items()}
        return tuple(whole.get(resource) for resource in RESOURCES)

    def _unit_prices(
        self, day: str, partition: str, account: str, qos: str, gpu_type: str
    ) -> list[int]:
        """Return what a second of each of PRICED_MEASURES costs, in whole units."""
        prices = self.hourly_prices(day, partition, account, qos, gpu_type)
        return [cost_in_units(resource, price, 1) for resource, price in zip(RESOURCES, prices)]


def _fits(price: Price, partition: str, qos: str, gpu_type: str) -> bool:
    return (
        price.partition in ("", partition)
        and price.qos in ("", qos)
        and price.gpu_type in ("", gpu_type)
    )
