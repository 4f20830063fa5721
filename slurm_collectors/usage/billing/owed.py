"""What is owed for a month by the ledger as it stands: its charges and its credits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Callable, NamedTuple

from ...config.rates import RESOURCES
from ...model.usage import KEYS, NODE_MEASURES, PRICED_MEASURES, UNDETAILED, lacks_nodes
from ...model.users import canonical_user
from ..account_tree import Place, Places
from ..days import days_of_month, first_day_of
from ..ledger.closed_months import Item, Line
from ..ledger.queries import PERIOD, Query
from ..ledger.records import DayStatus
from ..ledger.store import Ledger
from ..rates.price_list import HourlyPrices, PriceList, cost_in_units, rounded_cents
from .refunds import refunds


class _Row(NamedTuple):
    """What is rounded to cents as a whole."""

    place: Place
    user: str
    partition: str
    qos: str
    gpu_type: str
    prices: HourlyPrices
    refund: str


def lines_owed(
    ledger: Ledger,
    places: Places,
    prices: PriceList,
    month: str,
    refund: Sequence[str],
    warn: Callable[[str], None],
) -> list[Line]:
    """Return one line for each item. The charges sum to the month's cost in `usage report`."""
    return [
        *_charges(ledger, places, prices, month),
        *_credits(ledger, places, prices, month, refund, warn),
    ]


def why_cost_is_unknown(ledger: Ledger, prices: PriceList, first: date, last: date) -> str | None:
    """Return the reason why these days have no cost, or None if they have one."""
    days = {day: status for day, status in ledger.days().items() if first <= day <= last}
    untracked = untracked_priced_days(days, prices)
    if untracked:
        return (
            "GPUs or shards have a price on days on which AccountingStorageTRES did not have them,"
            f" up to {untracked[-1]}; give that price a later `since`, and run"
            " `usage sync --reprice`"
        )
    (undetailed_rows,) = ledger.total(Query((), first, last, measures=[UNDETAILED]))
    if undetailed_rows:
        return (
            "some of the usage was read before the ledger kept cost;"
            f" `usage sync --since {first}` reads what Slurm still has"
        )
    return why_nodes_have_no_cost(ledger, prices, first, last)


def untracked_priced_days(days: Mapping[date, DayStatus], prices: PriceList) -> list[date]:
    """Return the days on which GPUs or shards had a price, but accounting did not track them."""
    untracked = []
    for day, status in days.items():
        if status.gpus_known and status.shards_known:
            continue
        priced = prices.resources_on(str(day))
        lacks_gpus = "gpu_hour" in priced and not status.gpus_known
        lacks_shards = "shard_hour" in priced and not status.shards_known
        if lacks_gpus or lacks_shards:
            untracked.append(day)
    return untracked


def why_nodes_have_no_cost(
    ledger: Ledger, prices: PriceList, first: date, last: date
) -> str | None:
    """Return the reason, if nodes have a price on days on which they were not counted."""
    if "node_hour" not in prices.resources:
        return None
    measures = ("cpu_seconds", *NODE_MEASURES)
    for since, until in prices.spans(first, last):
        if "node_hour" not in prices.resources_on(str(since)):
            continue
        total = ledger.total(Query((), since, until, measures))
        if lacks_nodes(dict(zip(measures, total))):
            return (
                "nodes have a price, but some of the usage was read before the ledger counted"
                f" nodes; `usage sync --since {since}` reads what Slurm still has"
            )
    return None


def _charges(ledger: Ledger, places: Places, prices: PriceList, month: str) -> Iterable[Line]:
    first, last = days_of_month(month)
    query = Query((*KEYS, PERIOD), first, last, PRICED_MEASURES, cuts=places.moves, prices=prices)
    prices_of = cache(prices.hourly_prices)
    # The days of a month with a change in its middle are added up before their cents are shared.
    sums: dict[_Row, list[int]] = {}
    for (partition, account, user, qos, gpu_type, period), values in ledger.sorted_sums(query):
        place = places.of(first_day_of(period), account)
        hourly_prices = prices_of(period, partition, account, qos, gpu_type)
        _add_to(sums, _Row(place, user, partition, qos, gpu_type, hourly_prices, ""), values)
    return _lines_of(sums, month)


def _credits(
    ledger: Ledger,
    places: Places,
    prices: PriceList,
    month: str,
    outcomes: Sequence[str],
    warn: Callable[[str], None],
) -> Iterator[Line]:
    """Give the credits. Each goes to those who were charged, at the price that they paid."""
    sums: dict[_Row, list[int]] = {}
    for charge, day, credited_on, outcome in refunds(ledger, outcomes, *days_of_month(month)):
        paid_in = prices.currency_on(day)
        if paid_in.lower() != prices.currency_on(credited_on).lower():
            warn(
                f"job {charge.id} is not credited in {month} for the hours that it paid in"
                f" {paid_in}, since nothing is converted; `usage jobs --job {charge.id} --by month`"
                " gives their cost"
            )
            continue
        partition, account, login, qos = charge.owner
        place = places.of(day, account)
        user = canonical_user(login)
        for gpu_type, amounts in charge.priced_amounts():
            hourly_prices = prices.hourly_prices(day, partition, account, qos, gpu_type)
            row = _Row(place, user, partition, qos, gpu_type, hourly_prices, outcome)
            _add_to(sums, row, list(amounts))
    # A row is rounded as a whole, as it was when it was charged.
    for row, values in sums.items():
        values.append(rounded_cents(sum(map(cost_in_units, RESOURCES, row.prices, values))))
    for line in _lines_of(sums, month):
        yield line._replace(quantity=-line.quantity, cents=-line.cents)


def _add_to(sums: dict[_Row, list[int]], row: _Row, values: list[int]) -> None:
    if row in sums:
        values = [earlier + later for earlier, later in zip(sums[row], values)]
    sums[row] = values


def _lines_of(sums: dict[_Row, list[int]], month: str) -> Iterable[Line]:
    """Return a line for each item, from each row's PRICED_MEASURES followed by its cents."""
    lines: dict[Item, Line] = {}
    for (place, user, partition, qos, gpu_type, hourly_prices, refund), values in sums.items():
        *amounts, row_cents = values
        shares = _cents_by_resource(hourly_prices, amounts, row_cents)
        for resource, price, amount, cents in zip(RESOURCES, hourly_prices, amounts, shares):
            if not amount:
                continue
            shown_type = gpu_type if resource == "gpu_hour" else ""
            item = Item(place, user, partition, qos, resource, shown_type, refund, price)
            if item in lines:
                amount += lines[item].quantity
                cents += lines[item].cents
            lines[item] = Line(item, month, amount, cents)
    return lines.values()


def _cents_by_resource(prices: HourlyPrices, amounts: Sequence[int], row_cents: int) -> list[int]:
    """Share out a row's cost, which was rounded as a whole. The dearest resource gets the rest."""
    exact_costs = list(map(cost_in_units, RESOURCES, prices, amounts))
    cents = [rounded_cents(cost) for cost in exact_costs]
    dearest = exact_costs.index(max(exact_costs))
    cents[dearest] += row_cents - sum(cents)
    return cents
