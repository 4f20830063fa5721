"""What accounts have spent over time, each with all below it, and less what was refunded."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from ...model.usage import NODE_MEASURES, UNDETAILED, Amounts, lacks_nodes
from ..account_tree import Place, Places, below_any_of, from_the_bottom
from ..days import by_month, days_from, first_day_of
from ..ledger.queries import CENTS, OWN_ACCOUNT, PERIOD, Query
from ..ledger.store import Ledger
from ..rates.price_list import PriceList
from .refunds import Refund, refunds

UNCOUNTED_NODES = "uncounted_nodes"
"""An amount that is above 0 if nodes had a price, and some jobs' nodes are not known."""
_MEASURES = ("cpu_seconds", "gpu_seconds", "billing_seconds", UNDETAILED, *NODE_MEASURES)


class Spent(NamedTuple):
    """What an account spent on a day, or in a month."""

    first_day: str
    amounts: Amounts


_OwnUse = dict[str, dict[Place, Counter[str]]]
"""By the first day of each day or month, the use of each place's own jobs."""


class Spending:
    """The spending from one day to another, with the refunds that had been made by the last."""

    def __init__(
        self,
        ledger: Ledger,
        places: Places,
        prices: PriceList | None,
        refund: Sequence[str],
        first: date,
        last: date,
    ) -> None:
        self._ledger = ledger
        self._places = places
        self._prices = prices
        self._last = last
        self._refunds = list(_refunds(ledger, refund, first, last))

    def of(
        self,
        accounts: Collection[str],
        first: date,
        last: date,
        cuts: Collection[str] = (),
        by_day: bool = False,
    ) -> dict[str, list[Spent]]:
        """Return each account's spending, in order. A month with no cut in it may be one item."""
        last = min(last, self._last)
        is_wanted = below_any_of(accounts)

        def roll_up(day: str, account: str) -> str | None:
            return account if is_wanted(self._places.of(day, account)) else None

        query = Query(
            by=("day" if by_day else PERIOD, OWN_ACCOUNT),
            first=first,
            last=last,
            measures=_MEASURES,
            roll_up=roll_up,
            cuts={*cuts, *self._places.moves},
            prices=self._prices,
        )
        own_use = self._own_use(query)
        for refund in self._refunds:
            if str(first) <= refund.charged_on <= str(last):
                self._take_off(refund, own_use)

        spending: dict[str, list[Spent]] = {account: [] for account in accounts}
        for day, use_by_place in sorted(own_use.items()):
            for place in from_the_bottom(use_by_place):
                use = use_by_place[place]
                if place.parent:
                    use_by_place[place.parent].update(use)
                if place.account.lower() in accounts:
                    spending[place.account.lower()].append(Spent(day, dict(use)))
        return spending

    def _own_use(self, query: Query) -> _OwnUse:
        prices = self._prices
        own_use: _OwnUse = defaultdict(lambda: defaultdict(Counter))
        for (period, account), values in self._ledger.sorted_sums(query):
            day = first_day_of(period)
            amounts: Amounts = dict(zip((*_MEASURES, CENTS), values))
            if prices and lacks_nodes(amounts) and "node_hour" in prices.resources_on(day):
                amounts[UNCOUNTED_NODES] = 1
            own_use[day][self._places.of(day, account)].update(amounts)
        return own_use

    def _take_off(self, refund: Refund, own_use: _OwnUse) -> None:
        """Take a refund off the day that was charged, so that it goes to the budget that paid."""
        day = refund.charged_on
        partition, account, _, qos = refund.charge.owner
        use = own_use[day][self._places.of(day, account)]
        for gpu_type, held in refund.charge.priced_amounts():
            cpu_seconds, gpu_seconds, _, billing_seconds, _, _ = held
            refunded: Amounts = {
                "cpu_seconds": -cpu_seconds,
                "gpu_seconds": -gpu_seconds,
                "billing_seconds": -billing_seconds,
            }
            if self._prices:
                cost = self._prices.exact_cost(day, partition, account, qos, gpu_type, held)
                refunded[CENTS] = -100 * cost
            use.update(refunded)


def _refunds(ledger: Ledger, outcomes: Sequence[str], first: date, last: date) -> Iterator[Refund]:
    """Give the refunds of these days. A closed month keeps the outcomes that it refunded."""
    closed_months = ledger.closed.months()
    for days in by_month(days_from(first, last)):
        month = f"{days[0]:%Y-%m}"
        its_outcomes = ledger.closed.terms(month).refund if month in closed_months else outcomes
        yield from refunds(ledger, its_outcomes, days[0], days[-1])
