"""All the statements of one month: as they were closed, or else as the ledger now has them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date
from typing import NamedTuple

from ....errors import CollectorError, ConfigError
from ...billing.adjustments import adjustments, reversals
from ...billing.budgets import Budgets
from ...billing.fingerprints import fingerprints
from ...billing.owed import lines_owed, why_cost_is_unknown
from ...days import days_of_month, months_before
from ...ledger.closed_months import Line, Terms
from ...ledger.queries import Query
from ...rates.price_list import PriceList
from ..costs import note_free_hours, price_list_of
from ..period import Period
from ..selection import note_missing_tree


class BilledMonth(NamedTuple):
    """What a month's statements say besides their lines."""

    cluster: str
    month: str
    terms: Terms
    unsettled_days: int = 0
    """On how many days of an open month records may still arrive."""
    fingerprints: Mapping[str, str] = {}
    """Those of the months that are billed in full once this open month is closed."""

    @property
    def is_closed(self) -> bool:
        return bool(self.terms.closed_on)


def billed_month(period: Period, month: str) -> tuple[BilledMonth, list[Line]]:
    """Return a month of the period's cluster, with the lines of all accounts."""
    closed = period.ledger.closed
    if month in closed.months():
        terms = closed.terms(month)
        for note in terms.notes:
            period.note(f"{month} was closed with this note: {note}")
        return BilledMonth(period.cluster, month, terms), list(closed.lines_in(month))

    first, last = days_of_month(month)
    period = period.part(first, last)
    config = period.config.usage
    prices = price_list_of(period, Query(()))
    if prices is None:
        raise ConfigError(
            f"a statement needs usage.rates in the config of cluster {period.cluster};"
            " `usage report` gives the hours alone"
        )
    reason = why_cost_is_unknown(period.ledger, prices, first, last)
    if reason:
        raise CollectorError(f"the cost of {month} is not known: {reason}")
    currency = _currency_in(prices, month)
    if currency is None:
        raise ConfigError(
            f"usage.currency changed within {month}, and nothing is converted;"
            " `usage sync --reprice` gives all days the present rates and currency"
        )
    period.note_gaps()
    note_missing_tree(period)
    note_free_hours(period, Query(()), prices)

    lines = lines_owed(period.ledger, period.places, prices, month, config.refund, period.note)
    lines.extend(reversals(closed.lines_for(month, currency)))
    for later in closed.billed_in_other_currencies(month, currency):
        period.note(
            f"the statements of {later} have adjustments for {month} in another currency than"
            f" {currency}, which cannot be taken back here; reopen {later} too"
        )
    earlier_months = list(_closed_months_just_before(period, first))
    present = fingerprints(period.ledger, period.places, prices, [*earlier_months, month])
    noted = closed.fingerprints()
    for earlier in earlier_months:
        if present[earlier] == noted.get(earlier):
            continue
        its_adjustments = _adjustments_of(period, prices, earlier, currency)
        if its_adjustments is None:
            del present[earlier]
        else:
            lines.extend(its_adjustments)

    budgets = Budgets(period.ledger, config, period.places, prices, period.today)
    for warning in budgets.unknown_accounts.values():
        period.note(warning)
    its_budgets = [each for each in config.budget_amounts if each.overlaps(str(first), str(last))]
    # The other notes may be about any account, and a statement is about one.
    only_short_days = period.with_range(first, last)
    only_short_days.note_short_days()
    terms = Terms(
        currency=currency,
        refund=list(config.refund),
        budgets=budgets.used_by(last, its_budgets),
        notes=only_short_days.plain_notes,
    )
    unsettled_days = len(period.unsettled_days())
    return BilledMonth(period.cluster, month, terms, unsettled_days, present), lines


def _currency_in(prices: PriceList, month: str) -> str | None:
    """Return the currency of the month's days, which may be empty, or None if it has several."""
    first, last = days_of_month(month)
    if any(str(first) < since <= str(last) for since, _ in prices.rates.currencies):
        return None
    return prices.currency_on(str(first))


def _closed_months_just_before(period: Period, first_of_month: date) -> Iterator[str]:
    """Give the closed months for which this one is the first open month."""
    closed_months = set(period.ledger.closed.months())
    earlier = months_before(first_of_month, 1)
    while f"{earlier:%Y-%m}" in closed_months:
        yield f"{earlier:%Y-%m}"
        earlier = months_before(earlier, 1)


def _adjustments_of(
    period: Period, prices: PriceList, month: str, currency: str
) -> list[Line] | None:
    """Return what has yet to be billed for a closed month, or with a note None if it cannot be."""
    ledger = period.ledger
    terms = ledger.closed.terms(month)
    reason = why_cost_is_unknown(ledger, prices, *days_of_month(month))
    if reason:
        period.note(f"{month} gets no adjustments while its cost is not known: {reason}")
        return None
    owed = lines_owed(ledger, period.places, prices, month, terms.refund, period.note)
    lines = adjustments(owed, ledger.closed.lines_for(month, terms.currency))
    # A month that was closed before the config named a currency is taken to have had this one.
    currencies = {terms.currency or currency, _currency_in(prices, month) or currency, currency}
    if lines and len({name.lower() for name in currencies}) > 1:
        period.note(
            f"{month} has changed since it was closed, but gets no adjustments, since"
            f" {' and '.join(sorted(currencies))} cannot be added; `usage reopen --month {month}`"
            " lets you bill it anew"
        )
        return None
    return lines
