"""What is owed for a month by the ledger as it stands: its charges and its credits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache

from ...config.rates import RESOURCES
from ...model.usage import KEYS, NODE_MEASURES, PRICED_MEASURES, UNDETAILED, lacks_nodes
from ...model.users import canonical_user
from ..account_tree import Place, Places
from ..days import days_of_month, first_day_of
from ..ledger.closed_months import Item, Line
from ..ledger.queries import PERIOD, Query
from ..ledger.store import Ledger
from ..rates.price_list import HourlyPrices, PriceList, cost_in_units, rounded_cents
from .refunds import refunds

_Row = tuple[Place, str, str, str, str, HourlyPrices]
"""A place, a user, a partition, a QOS, a GPU type, and the prices that they paid."""


def lines_owed(
    ledger: Ledger, places: Places, prices: PriceList, month: str, refund: Sequence[str]
) -> list[Line]:
    """Return one line for each item. The charges sum to the month's cost in `usage report`."""
    return [
        *_charges(ledger, places, prices, month),
        *_credits(ledger, places, prices, month, refund),
    ]


def why_cost_is_unknown(ledger: Ledger, prices: PriceList, first: date, last: date) -> str | None:
    """Return the reason why these days have no cost, or None if they have one."""
    days = [status for day, status in ledger.days().items() if first <= day <= last]
    if "gpu_hour" in prices.resources and not all(status.gpus_known for status in days):
        return "GPUs have a price, but AccountingStorageTRES did not have gres/gpu"
    if "shard_hour" in prices.resources and not all(status.shards_known for status in days):
        return "shards have a price, but AccountingStorageTRES did not have gres/shard"
    (undetailed_rows,) = ledger.total(Query((), first, last, measures=[UNDETAILED]))
    if undetailed_rows:
        return (
            "some of the usage was read before the ledger kept cost;"
            f" `usage sync --since {first}` reads what Slurm still has"
        )
    return why_nodes_have_no_cost(ledger, prices, first, last)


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


def _charges(ledger: Ledger, places: Places, prices: PriceList, month: str) -> Iterator[Line]:
    first, last = days_of_month(month)
    query = Query((*KEYS, PERIOD), first, last, PRICED_MEASURES, cuts=places.moves, prices=prices)
    prices_of = cache(prices.hourly_prices)
    # The days of a month with a change in its middle are added up before their cents are shared.
    sums: dict[_Row, list[int]] = {}
    for (partition, account, user, qos, gpu_type, period), values in ledger.sorted_sums(query):
        place = places.of(first_day_of(period), account)
        hourly_prices = prices_of(period, partition, account, qos, gpu_type)
        row = (place, user, partition, qos, gpu_type, hourly_prices)
        if row in sums:
            values = [earlier + later for earlier, later in zip(sums[row], values)]
        sums[row] = values

    lines: dict[Item, Line] = {}
    for (place, user, partition, qos, gpu_type, hourly_prices), values in sums.items():
        *amounts, row_cents = values
        shares = _cents_by_resource(hourly_prices, amounts, row_cents)
        for resource, price, amount, cents in zip(RESOURCES, hourly_prices, amounts, shares):
            if not amount:
                continue
            shown_type = gpu_type if resource == "gpu_hour" else ""
            item = Item(place, user, partition, qos, resource, shown_type, "", price)
            if item in lines:
                amount += lines[item].quantity
                cents += lines[item].cents
            lines[item] = Line(item, month, amount, cents)
    return iter(lines.values())


def _cents_by_resource(prices: HourlyPrices, amounts: Sequence[int], row_cents: int) -> list[int]:
    """Share out a row's cost, which was rounded as a whole. The dearest resource gets the rest."""
    exact_costs = list(map(cost_in_units, RESOURCES, prices, amounts))
    cents = [rounded_cents(cost) for cost in exact_costs]
    dearest = exact_costs.index(max(exact_costs))
    cents[dearest] += row_cents - sum(cents)
    return cents


def _credits(
    ledger: Ledger, places: Places, prices: PriceList, month: str, outcomes: Sequence[str]
) -> Iterator[Line]:
    """Give the credits. Each goes to those who were charged, at the price that they paid."""
    quantities: Counter[Item] = Counter()
    for charge, day, _, outcome in refunds(ledger, outcomes, *days_of_month(month)):
        partition, account, login, qos = charge.owner
        place = places.of(day, account)
        user = canonical_user(login)
        for gpu_type, amounts in charge.priced_amounts():
            hourly_prices = prices.hourly_prices(day, partition, account, qos, gpu_type)
            for resource, price, amount in zip(RESOURCES, hourly_prices, amounts):
                shown_type = gpu_type if resource == "gpu_hour" else ""
                item = Item(place, user, partition, qos, resource, shown_type, outcome, price)
                quantities[item] += amount
    for item, quantity in quantities.items():
        if quantity:
            cents = rounded_cents(cost_in_units(item.resource, item.hourly_price, quantity))
            yield Line(item, month, -quantity, -cents)
