"""The rates of a report, and what its reader must know about its cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import date

from ...model.usage import PRICED_MEASURES
from ..days import ONE_DAY
from ..ledger.queries import OWN_ACCOUNT, Query
from ..ledger.records import Rates
from ..messages import hours_text
from ..rates.history import currency_warning, rates_after_sync
from ..rates.price_list import PriceList
from ..rates.repricing import cost_change_warning
from .period import Period
from .words import day_text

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
        period.note(
            cost_change_warning(period.ledger, known, rates, past_rows),
            plain="Some prices were changed afterwards, so earlier reports may show other costs.",
        )
    _note_earlier_prices(period, rates)
    period.note(
        currency_warning(rates, str(period.first), str(period.last)),
        plain="Some of these days were priced in another currency, which has not been converted.",
    )
    price_list = PriceList(rates, period.places)
    for warning in price_list.gap_warnings(str(period.first), str(period.last)):
        period.note(warning, plain="Some of these days had no prices, and so cost nothing.")
    return price_list


def _note_prices_that_fit_nothing(period: Period) -> None:
    """Name each price that no job can have paid. A job whose price has a typo pays another."""
    prices = period.config.usage.prices
    reasons = []
    for account in sorted({price.account for price in prices if price.account}):
        reasons.append(period.known_names.describe_unknown("account", account))
    scopes = {(price.partition, price.qos, price.gpu_type) for price in prices}
    for partition, qos, gpu_type in sorted(scopes):
        scope = {"partition": partition, "qos": qos, "gpu_type": gpu_type}
        scope = {key: name for key, name in scope.items() if name}
        unknown = [period.known_names.describe_unknown(key, name) for key, name in scope.items()]
        reasons.extend(unknown)
        if not any(unknown) and len(scope) > 1 and not period.known_names.go_together(scope):
            combination = " with ".join(f"{key} {name}" for key, name in scope.items())
            reasons.append(f"no job has had {combination}")
    for reason in reasons:
        if reason:
            period.note(
                f"a price in usage.rates fits nothing, since {reason}",
                plain="One of the cluster's prices has applied to no job. If that is a mistake,"
                " some jobs were charged another price.",
            )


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
    period.note(
        f"{text}; `usage sync --reprice` gives all days the present ones",
        plain=f"Prices changed on {day_text(date.fromisoformat(changed))}. Earlier days have the"
        " earlier prices.",
    )


def note_free_hours(period: Period, rows: Query, price_list: PriceList) -> None:
    """Name the hours that cost nothing for want of a price. A price of 0 is a price."""
    free_seconds: Counter[str] = Counter()
    places: dict[str, set[str]] = defaultdict(set)
    by = ("partition", OWN_ACCOUNT, "qos", "gpu_type")
    query = rows._replace(by=by, measures=PRICED_MEASURES, prices=None)
    for first, last in price_list.spans(period.first, period.last):
        # Days with no rate at all have a note of their own.
        if not price_list.resources_on(str(first)):
            continue
        sums = period.ledger.sorted_sums(query._replace(first=first, last=last))
        for (partition, account, qos, gpu_type), amounts in sums:
            unpriced = price_list.unpriced(str(first), partition, account, qos, gpu_type, amounts)
            free_seconds.update(unpriced)
            for resource in unpriced:
                place = f"partition {partition} with QOS {qos}"
                if resource == "gpu_hour":
                    place = _gpu_place(price_list, str(first), gpu_type, place)
                places[resource].add(place)
    for resource, unit in _UNITS.items():
        if free_seconds[resource]:
            amount = f"{hours_text(free_seconds[resource])} {unit}"
            period.note(
                f"{amount} have no price in usage.rates, so are free:"
                f" {'; '.join(sorted(places[resource]))}",
                plain=f"{amount} have no price, and so cost nothing.",
            )


def _gpu_place(price_list: PriceList, day: str, gpu_type: str, partition_and_qos: str) -> str:
    """Name the GPU type, and where it ran only if it has a price elsewhere."""
    for price in price_list.on(day):
        if price.resource == "gpu_hour" and price.gpu_type in ("", gpu_type.lower()):
            return f"GPU type {gpu_type} in {partition_and_qos}"
    return f"GPU type {gpu_type}"
