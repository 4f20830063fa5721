"""How much of each budget has been used, and when it runs out."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, timedelta

from msgspec.structs import replace

from ...config.usage import UsageConfig
from ...config.values import DAY
from ...model.usage import HOUR, NODE_MEASURES, UNDETAILED, Amounts, BudgetUse, lacks_nodes
from ..account_tree import Place, Places, below_any_of, from_the_bottom
from ..days import ONE_DAY, Calendar, by_month, days_from, days_of_month, first_day_of, month_text
from ..ledger.known_names import KnownNames
from ..ledger.queries import CENTS, OWN_ACCOUNT, PERIOD, Query
from ..ledger.store import Ledger
from ..rates.price_list import PriceList
from .refunds import Refund, refunds

RECENT_DAYS = 30
"""The recent rate is the mean of so many whole days."""

# For each kind of budget, its measure, and how much of that makes one of the budget's units.
_UNITS = {
    "cost": (CENTS, 100),
    "cpu_hours": ("cpu_seconds", HOUR),
    "gpu_hours": ("gpu_seconds", HOUR),
    "billing_hours": ("billing_seconds", HOUR),
}
_MEASURES = ("cpu_seconds", "gpu_seconds", "billing_seconds", UNDETAILED, *NODE_MEASURES)
_UNCOUNTED_NODES = "uncounted_nodes"
_LONGEST_FORECAST_DAYS = 36_500

_Spending = dict[str, list[tuple[str, Amounts]]]
"""For each account, in order, the first day of each day or month, and the use of all below it."""
_OwnUse = dict[str, dict[Place, Counter[str]]]
"""By the first day of each day or month, the use of each place's own jobs."""


class Budgets:
    """The config's budgets against one ledger. `prices` is None if there are no rates."""

    def __init__(
        self, ledger: Ledger, config: UsageConfig, places: Places, prices: PriceList | None
    ) -> None:
        self._ledger = ledger
        self._config = config
        self._places = places
        has_cost = any(budget.cost is not None for budget in config.budgets)
        self._prices = prices if has_cost else None
        self._days = ledger.days()
        self._first_day = min(self._days, default=date.max)
        self.unknown_accounts: dict[str, str] = {}
        """A warning for each account that has a budget, and that the ledger has never had."""
        names = KnownNames(ledger)
        for account in sorted({budget.account for budget in config.budget_amounts}):
            reason = names.describe_unknown("account", account)
            if reason:
                warning = f"a budget in usage.budgets fits nothing, since {reason}"
                self.unknown_accounts[account] = warning

    def used_by(self, last: date, budgets: Sequence[BudgetUse]) -> list[BudgetUse]:
        """Return the budgets with what had been used of them by the end of a day."""
        used, _ = self._used_and_spending(last, budgets)
        return used

    def forecast(
        self, budgets: Sequence[BudgetUse], calendar: Calendar, today: date
    ) -> list[BudgetUse]:
        """Return the budgets with what has been used, and when each ran out or will."""
        used, spending = self._used_and_spending(today, budgets)
        daily_rates = self._recent_daily_use({budget.account for budget in budgets}, today)
        read_until = max((status.read_at for status in self._days.values()), default=0)
        read_until = min(read_until, calendar.end(today))
        spent = []
        for budget in used:
            if budget.left is None:
                continue
            if budget.left <= 0:
                spent.append(budget)
                continue
            measure, per_unit = _UNITS[budget.resource]
            per_day = daily_rates[budget.account][measure] / per_unit
            if per_day <= 0 or budget.left / per_day > _LONGEST_FORECAST_DAYS:
                continue
            begins = max(read_until, calendar.start(self._first_day_of(budget)))
            runs_out_at = begins + round(budget.left / per_day * DAY)
            if not budget.until or str(calendar.day_of(runs_out_at)) <= budget.until:
                budget.runs_out_at = runs_out_at
        for budget, day in self._days_spent(spent, spending):
            budget.runs_out_at = calendar.start(day)
        return used

    def _first_day_of(self, budget: BudgetUse) -> date:
        return date.fromisoformat(budget.since) if budget.since else self._first_day

    def _used_and_spending(
        self, last: date, budgets: Sequence[BudgetUse]
    ) -> tuple[list[BudgetUse], _Spending]:
        if not budgets or not self._days:
            return list(budgets), {}
        first = min(self._first_day_of(budget) for budget in budgets)
        cuts = {budget.since for budget in budgets}
        for budget in budgets:
            if budget.until:
                cuts.add(str(date.fromisoformat(budget.until) + ONE_DAY))
        spending = self._spending({budget.account for budget in budgets}, first, last, cuts)
        short_days = self._short_days(first, last)
        untracked_days = {name: self._untracked_days(name) for name in _UNITS}

        result = []
        for budget in budgets:
            total: Counter[str] = Counter()
            for _, amounts in _in_period(budget, spending):
                total.update(amounts)
            budget = replace(budget, days_missing=_count_in_period(budget, short_days))
            has_untracked_days = _count_in_period(budget, untracked_days[budget.resource]) > 0
            is_unknown = has_untracked_days or _lacks_measure(budget.resource, total)
            if not is_unknown and budget.account not in self.unknown_accounts:
                measure, per_unit = _UNITS[budget.resource]
                budget.used = round(total[measure] / per_unit, 2 if measure == CENTS else 6)
            result.append(budget)
        return result, spending

    def _short_days(self, first: date, last: date) -> list[str]:
        """Return the days that the ledger lacks or that a purge has cut, up to its latest day."""
        marks = self._ledger.purged_days()
        short_days = []
        for day in days_from(first, min(last, max(self._days))):
            is_cut = day in marks and marks[day].missing_cpu_seconds != 0
            if day not in self._days or is_cut:
                short_days.append(str(day))
        return short_days

    def _untracked_days(self, resource: str) -> list[str]:
        """Return the days on which accounting did not track a TRES that such a budget needs."""
        priced = self._prices.resources if self._prices and resource == "cost" else set()
        needs_gpus = resource == "gpu_hours" or "gpu_hour" in priced
        needs_shards = "shard_hour" in priced
        days = []
        for day, status in self._days.items():
            if (needs_gpus and not status.gpus_known) or (needs_shards and not status.shards_known):
                days.append(str(day))
        return days

    def _recent_daily_use(
        self, accounts: Collection[str], today: date
    ) -> dict[str, dict[str, float]]:
        """Return each account's mean use on those of the last whole days that the ledger has."""
        whole_days = [day for day, status in self._days.items() if status.is_complete]
        last = min(max(whole_days, default=today), today)
        first = last - timedelta(days=RECENT_DAYS - 1)
        day_count = len([day for day in whole_days if first <= day <= last])
        rates: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        if not day_count:
            return rates
        for account, periods in self._spending(accounts, first, last).items():
            for _, amounts in periods:
                for measure, amount in amounts.items():
                    rates[account][measure] += amount / day_count
        return rates

    def _days_spent(
        self, spent: list[BudgetUse], spending: _Spending
    ) -> Iterator[tuple[BudgetUse, date]]:
        """Give each budget with the day on which it ran out. Only that month is read by day."""
        budgets_by_month = defaultdict(list)
        for budget in spent:
            crossing = _last_crossing(budget, _in_period(budget, spending))
            if crossing:
                budgets_by_month[month_text(crossing)].append(budget)
            else:
                yield budget, self._first_day_of(budget)
        for month, budgets in budgets_by_month.items():
            first, last = days_of_month(month)
            accounts = {budget.account for budget in budgets}
            daily_spending = self._spending(accounts, first, last, by_day=True)
            for budget in budgets:
                periods = [each for each in _in_period(budget, spending) if each[0] < month]
                periods.extend(_in_period(budget, daily_spending))
                yield budget, date.fromisoformat(_last_crossing(budget, periods) or str(first))

    def _spending(
        self,
        accounts: Collection[str],
        first: date,
        last: date,
        cuts: Collection[str] = (),
        by_day: bool = False,
    ) -> _Spending:
        """Return these accounts' use. Unless `by_day`, a month with no cut in it is one period."""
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
        self._take_off_refunds(own_use, first, last)
        spending: _Spending = defaultdict(list)
        for day, use_by_place in sorted(own_use.items()):
            for place in from_the_bottom(use_by_place):
                use = use_by_place[place]
                if place.parent:
                    use_by_place[place.parent].update(use)
                if place.account.lower() in accounts:
                    spending[place.account.lower()].append((day, dict(use)))
        return spending

    def _own_use(self, query: Query) -> _OwnUse:
        prices = self._prices
        own_use: _OwnUse = defaultdict(lambda: defaultdict(Counter))
        for (period, account), values in self._ledger.sorted_sums(query):
            day = first_day_of(period)
            amounts: Amounts = dict(zip((*_MEASURES, CENTS), values))
            if prices and lacks_nodes(amounts) and "node_hour" in prices.resources:
                amounts[_UNCOUNTED_NODES] = "node_hour" in prices.resources_on(day)
            own_use[day][self._places.of(day, account)].update(amounts)
        return own_use

    def _take_off_refunds(self, own_use: _OwnUse, first: date, last: date) -> None:
        """Take each refund off the day on which it is credited."""
        prices = self._prices
        for charge, day, credited_on, _ in self._refunds(first, last):
            partition, account, _, qos = charge.owner
            use = own_use[credited_on][self._places.of(day, account)]
            for gpu_type, held in charge.priced_amounts():
                cpu_seconds, gpu_seconds, _, billing_seconds, _, _ = held
                refunded: Amounts = {
                    "cpu_seconds": -cpu_seconds,
                    "gpu_seconds": -gpu_seconds,
                    "billing_seconds": -billing_seconds,
                }
                if prices:
                    cost = prices.exact_cost(day, partition, account, qos, gpu_type, held)
                    refunded[CENTS] = -100 * cost
                use.update(refunded)

    def _refunds(self, first: date, last: date) -> Iterator[Refund]:
        """Give the refunds of these days. A closed month keeps the outcomes that it refunded."""
        closed = self._ledger.closed
        closed_months = closed.months()
        for days in by_month(days_from(max(first, self._first_day), last)):
            month = f"{days[0]:%Y-%m}"
            outcomes = closed.terms(month).refund if month in closed_months else self._config.refund
            yield from refunds(self._ledger, outcomes, days[0], days[-1])


def _in_period(budget: BudgetUse, spending: _Spending) -> list[tuple[str, Amounts]]:
    periods = spending.get(budget.account, [])
    return [(day, amounts) for day, amounts in periods if budget.overlaps(day, day)]


def _count_in_period(budget: BudgetUse, ordered_days: list[str]) -> int:
    end = bisect_right(ordered_days, budget.until) if budget.until else len(ordered_days)
    return end - bisect_left(ordered_days, budget.since)


def _lacks_measure(resource: str, total: Counter[str]) -> bool:
    """Return whether some of the usage was read before the ledger kept what the budget needs."""
    if resource == "cost":
        return bool(total[UNDETAILED] or total[_UNCOUNTED_NODES])
    return resource == "billing_hours" and bool(total[UNDETAILED])


def _last_crossing(budget: BudgetUse, periods: Iterable[tuple[str, Amounts]]) -> str | None:
    """Return the period in which the use last reached the budget, as a refund may undo that."""
    measure, per_unit = _UNITS[budget.resource]
    allowed = round(budget.budget * per_unit)
    crossing = None
    used: float = 0
    for day, amounts in periods:
        was_below = round(used) < allowed
        used += amounts.get(measure, 0)
        if was_below and round(used) >= allowed:
            crossing = day
    return crossing
