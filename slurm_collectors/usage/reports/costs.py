"""The rates of a report, and what its reader must know about its cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import date

from ..days import ONE_DAY
from ..ledger.queries import Query
from ..ledger.records import Rates
from ..messages import hours_text
from ..rates import price_list as prices
from ..rates import repricing
from ..rates.price_list import PRICED, PriceList
from .period import Period

_UNITS = {"cpu_hour": "CPU-hours", "shard_hour": "shard-hours", "gpu_hour": "GPU-hours"}


def price_list_of(period: Period, rows: Query) -> PriceList | None:
    """Return the rates that a sync with this config would leave. `rows` has the filters."""
    config = period.config.usage
    if not config.rates:
        return None
    known = period.book.rates()
    rates = prices.updated(known, config, period.today)
    price_list = PriceList(rates)
    for warning in repricing.rates_that_fit_nothing(period.names, config):
        period.note(warning)
    if known:
        past = rows._replace(first=period.first, last=min(period.last, period.today - ONE_DAY))
        period.note(repricing.cost_change(period.book, known, rates, past))
    _note_earlier_prices(period, rates)
    period.note(prices.currency_warning(rates, str(period.first), str(period.last)))
    for gap in price_list.gaps(str(period.first), str(period.last)):
        period.note(gap)
    return price_list


def _note_earlier_prices(period: Period, rates: Rates) -> None:
    """Say so if some of the days are priced by entries that the config no longer has."""
    changed, _ = rates.undated[-1]
    if changed <= str(period.first):
        return
    text = f"the days before {changed} keep the rates that they had, not those now in the config"
    if rates.repriced_from and rates.repriced_from < changed:
        text = (
            f"the days before {changed} have the prices with no `since` that the config had then,"
            f" but entries with a `since` have changed the rates from {rates.repriced_from} on"
        )
    period.note(f"{text}; `usage sync --reprice` gives all days the present ones")


def note_free_hours(period: Period, rows: Query, price_list: PriceList) -> None:
    """Name the hours that cost nothing for want of a price. A price of 0 is a price."""
    seconds: Counter[str] = Counter()
    names: dict[str, set[str]] = defaultdict(set)
    query = rows._replace(by=("partition", "qos", "gpu_type"), measures=PRICED, prices=None)
    for first, last in _spans_of_one_price(period, price_list):
        sums = period.book.sorted_sums(query._replace(first=first, last=last))
        for (partition, qos, gpu_type), amounts in sums:
            free = price_list.unpriced(str(first), partition, qos, gpu_type, amounts)
            seconds.update(free)
            for resource in free:
                if resource == "gpu_hour":
                    name = _gpu_name(price_list, str(first), partition, qos, gpu_type)
                else:
                    name = f"partition {partition} with QOS {qos}"
                names[resource].add(name)
    for resource, unit in _UNITS.items():
        if seconds[resource]:
            period.note(
                f"{hours_text(seconds[resource])} {unit} have no price in usage.rates, so are"
                f" free: {'; '.join(sorted(names[resource]))}"
            )


def _gpu_name(price_list: PriceList, day: str, partition: str, qos: str, gpu_type: str) -> str:
    """Say where the GPUs ran only if their type has a price elsewhere."""
    for price in price_list.on(day):
        if price.resource == "gpu_hour" and price.gpu_type in ("", gpu_type.lower()):
            return f"GPU type {gpu_type} in partition {partition} with QOS {qos}"
    return f"GPU type {gpu_type}"


def _spans_of_one_price(period: Period, price_list: PriceList) -> list[tuple[date, date]]:
    """Cut the period where prices change. Days with no rate at all have a note of their own."""
    changes = [date.fromisoformat(day) for day in price_list.changes if day]
    firsts = [period.first, *(day for day in changes if period.first < day <= period.last)]
    lasts = [*(day - ONE_DAY for day in firsts[1:]), period.last]
    return [(first, last) for first, last in zip(firsts, lasts) if price_list.on(str(first))]
