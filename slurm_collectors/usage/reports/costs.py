"""The rates of a report, and what its reader must know about its cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import date

from ...model.usage import PRICED_MEASURES
from ..days import ONE_DAY
from ..ledger.queries import Query
from ..ledger.records import Rates
from ..messages import hours_text
from ..rates.history import currency_warning, rates_after_sync
from ..rates.price_list import PriceList
from ..rates.repricing import cost_change_warning
from .period import Period

_UNITS = {"cpu_hour": "CPU-hours", "shard_hour": "shard-hours", "gpu_hour": "GPU-hours"}


def price_list_of(period: Period, rows: Query, names_typos: bool = True) -> PriceList | None:
    """Return the prices that a sync with this config would leave, or None without rates.

    This notes all that is doubtful about them. `rows` has the report's filters. Without
    `names_typos` it does not look for prices that fit nothing, which takes a pass over the ledger.
    """
    config = period.config.usage
    if not config.rates:
        return None
    known = period.ledger.rates()
    rates = rates_after_sync(known, config, period.today)
    if names_typos:
        _note_prices_that_fit_nothing(period)
    if known:
        last_past_day = min(period.last, period.today - ONE_DAY)
        past_rows = rows._replace(first=period.first, last=last_past_day)
        period.note(cost_change_warning(period.ledger, known, rates, past_rows))
    _note_earlier_prices(period, rates)
    period.note(currency_warning(rates, str(period.first), str(period.last)))
    price_list = PriceList(rates)
    for warning in price_list.gap_warnings(str(period.first), str(period.last)):
        period.note(warning)
    return price_list


def _note_prices_that_fit_nothing(period: Period) -> None:
    """Name each price that no job can have paid. A job whose price has a typo pays another."""
    prices = period.config.usage.prices
    scopes = {(price.partition, price.qos, price.gpu_type) for price in prices}
    for partition, qos, gpu_type in sorted(scopes):
        scope = {"partition": partition, "qos": qos, "gpu_type": gpu_type}
        scope = {key: name for key, name in scope.items() if name}
        reasons = []
        for key, name in scope.items():
            reason = period.known_names.describe_unknown(key, name)
            if reason:
                reasons.append(reason)
        if not reasons and len(scope) > 1 and not period.known_names.go_together(scope):
            combination = " with ".join(f"{key} {name}" for key, name in scope.items())
            reasons.append(f"no job has had {combination}")
        for reason in reasons:
            period.note(f"a price in usage.rates fits nothing, since {reason}")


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
    free_seconds: Counter[str] = Counter()
    places: dict[str, set[str]] = defaultdict(set)
    query = rows._replace(
        by=("partition", "qos", "gpu_type"), measures=PRICED_MEASURES, prices=None
    )
    for first, last in _spans_of_one_price(period, price_list):
        sums = period.ledger.sorted_sums(query._replace(first=first, last=last))
        for (partition, qos, gpu_type), amounts in sums:
            unpriced = price_list.unpriced(str(first), partition, qos, gpu_type, amounts)
            free_seconds.update(unpriced)
            for resource in unpriced:
                place = f"partition {partition} with QOS {qos}"
                if resource == "gpu_hour":
                    place = _gpu_place(price_list, str(first), gpu_type, place)
                places[resource].add(place)
    for resource, unit in _UNITS.items():
        if free_seconds[resource]:
            period.note(
                f"{hours_text(free_seconds[resource])} {unit} have no price in usage.rates, so are"
                f" free: {'; '.join(sorted(places[resource]))}"
            )


def _gpu_place(price_list: PriceList, day: str, gpu_type: str, partition_and_qos: str) -> str:
    """Name the GPU type, and where it ran only if it has a price elsewhere."""
    for price in price_list.on(day):
        if price.resource == "gpu_hour" and price.gpu_type in ("", gpu_type.lower()):
            return f"GPU type {gpu_type} in {partition_and_qos}"
    return f"GPU type {gpu_type}"


def _spans_of_one_price(period: Period, price_list: PriceList) -> list[tuple[date, date]]:
    """Cut the period where prices change. Days with no rate at all have a note of their own."""
    changes = [date.fromisoformat(day) for day in price_list.changes if day]
    changes = [day for day in changes if period.first < day <= period.last]
    first_days = [period.first, *changes]
    last_days = [day - ONE_DAY for day in changes] + [period.last]
    spans = zip(first_days, last_days)
    return [(first, last) for first, last in spans if price_list.on(str(first))]
