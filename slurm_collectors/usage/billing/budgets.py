"""How much of each budget has been used, and when it runs out."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from ...config.usage import UsageConfig
from ...config.values import DAY
from ...model.usage import HOUR, UNDETAILED, BudgetUse
from ..account_tree import Places
from ..days import ONE_DAY, Calendar, days_from, days_of_month, month_text
from ..ledger.known_names import KnownNames
from ..ledger.queries import CENTS
from ..ledger.store import Ledger
from ..rates.price_list import PriceList
from .owed import untracked_priced_days
from .spending import UNCOUNTED_NODES, Spending, Spent

RECENT_DAYS = 30
"""The recent rate is the mean of so many whole days."""

# For each kind of budget, its measure, and how much of that makes one of the budget's units.
_UNITS = {
    "cost": (CENTS, 100),
    "cpu_hours": ("cpu_seconds", HOUR),
    "gpu_hours": ("gpu_seconds", HOUR),
    "billing_hours": ("billing_seconds", HOUR),
}
_LONGEST_FORECAST_DAYS = 36_500


class _Use(NamedTuple):
    budget: BudgetUse
    history: list[Spent]
    """What was spent of it, in order."""


class Budgets:
    """The config's budgets against one ledger. `prices` is None if there are no rates."""

    def __init__(
        self,
        ledger: Ledger,
        config: UsageConfig,
        places: Places,
        prices: PriceList | None,
        today: date,
    ) -> None:
        self._ledger = ledger
        self._refund = config.refund
        self._places = places
        has_cost = any(budget.cost is not None for budget in config.budgets)
        self._prices = prices if has_cost else None
        self._today = today
        self._days = ledger.days()
        self._first_day = min(self._days, default=today)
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
        if not budgets:
            return []
        spending = self._spending(self._earliest_day(budgets), last)
        return [use.budget for use in self._uses(budgets, spending, last)]

    def forecast(
        self, budgets: Sequence[BudgetUse], calendar: Calendar, last: date
    ) -> list[BudgetUse]:
        """Return the budgets as of the end of a day, with when each ran out or will."""
        whole_days = [day for day, status in self._days.items() if status.is_complete]
        whole_days = [day for day in whole_days if day <= last]
        before_recent = max(whole_days, default=last) - timedelta(days=RECENT_DAYS)
        recent_days = [day for day in whole_days if day > before_recent]
        spending = self._spending(min(self._earliest_day(budgets), before_recent), last)
        uses = self._uses(budgets, spending, last)

        spent = [use for use in uses if use.budget.left is not None and use.budget.left <= 0]
        for budget, day in self._days_spent(spent, spending):
            budget.runs_out_at = calendar.start(day)
        if recent_days:
            accounts = {budget.account for budget in budgets}
            recent = spending.of(accounts, recent_days[0], recent_days[-1])
            read_at = max(status.read_at for status in self._days.values())
            counted_until = min(read_at, calendar.end(last))
            for budget, _ in uses:
                if budget.left is not None and budget.left > 0:
                    per_day = _amount(budget, recent[budget.account]) / len(recent_days)
                    begins = max(counted_until, calendar.start(self._first_day_of(budget)))
                    budget.runs_out_at = _end_at_rate(budget, per_day, begins, calendar)
        return [use.budget for use in uses]

    def _spending(self, first: date, last: date) -> Spending:
        first = max(first, self._first_day)
        return Spending(self._ledger, self._places, self._prices, self._refund, first, last)

    def _first_day_of(self, budget: BudgetUse) -> date:
        return date.fromisoformat(budget.since) if budget.since else self._first_day

    def _earliest_day(self, budgets: Sequence[BudgetUse]) -> date:
        return min(self._first_day_of(budget) for budget in budgets)

    def _uses(self, budgets: Sequence[BudgetUse], spending: Spending, last: date) -> list[_Use]:
        """Return a copy of each budget, with `used` and `days_missing` filled in."""
        first = self._earliest_day(budgets)
        cuts = {budget.since for budget in budgets}
        for budget in budgets:
            if budget.until:
                cuts.add(str(date.fromisoformat(budget.until) + ONE_DAY))
        by_account = spending.of({budget.account for budget in budgets}, first, last, cuts)
        short_days = self._short_days(first, last)
        unknown_days = self._unknown_days(last)

        uses = []
        for budget in budgets:
            history = _within(budget, by_account[budget.account])
            budget = replace(budget, days_missing=self._count_within(budget, short_days))
            has_unknown_days = self._count_within(budget, unknown_days[budget.resource]) > 0
            is_unknown = has_unknown_days or _lacks_measure(budget.resource, history)
            if not is_unknown and budget.account not in self.unknown_accounts:
                decimals = 2 if budget.resource == "cost" else 6
                # A refund is not rounded, so it can pass its charge by less than a cent.
                budget.used = max(0.0, round(_amount(budget, history), decimals))
            uses.append(_Use(budget, history))
        return uses

    def _count_within(self, budget: BudgetUse, ordered_days: list[date]) -> int:
        """Return how many of the days are in the budget's period."""
        until = date.fromisoformat(budget.until) if budget.until else date.max
        first = self._first_day_of(budget)
        return max(0, bisect_right(ordered_days, until) - bisect_left(ordered_days, first))

    def _short_days(self, first: date, last: date) -> list[date]:
        """Return the days before today that the ledger lacks, or that a purge has cut."""
        marks = self._ledger.purged_days()
        short_days = []
        for day in days_from(first, min(last, self._today - ONE_DAY)):
            is_cut = day in marks and marks[day].may_be_short
            if day not in self._days or is_cut:
                short_days.append(day)
        return short_days

    def _unknown_days(self, last: date) -> dict[str, list[date]]:
        """Return, for each kind of budget, the days on which its figure is not known."""
        days = {day: status for day, status in self._days.items() if day <= last}
        unknown: dict[str, list[date]] = defaultdict(list)
        unknown["gpu_hours"] = [day for day, status in days.items() if not status.gpus_known]
        if self._prices:
            currency = self._prices.currency_on(str(last)).lower()
            unpriced = set(untracked_priced_days(days, self._prices))
            for day in days:
                if day in unpriced or self._prices.currency_on(str(day)).lower() != currency:
                    unknown["cost"].append(day)
        return unknown

    def _days_spent(self, uses: list[_Use], spending: Spending) -> Iterator[tuple[BudgetUse, date]]:
        """Give each budget with the day on which it ran out. Only that month is read by day."""
        uses_by_month = defaultdict(list)
        for use in uses:
            day = _day_reached(use.budget, use.history)
            if day:
                uses_by_month[month_text(day)].append(use)
            else:
                yield use.budget, self._first_day_of(use.budget)
        for month, its_uses in uses_by_month.items():
            first, last = days_of_month(month)
            accounts = {use.budget.account for use in its_uses}
            by_day = spending.of(accounts, first, last, by_day=True)
            for budget, history in its_uses:
                earlier = [spent for spent in history if spent.first_day < str(first)]
                day = _day_reached(budget, earlier + _within(budget, by_day[budget.account]))
                yield budget, date.fromisoformat(day) if day else first


def _within(budget: BudgetUse, history: list[Spent]) -> list[Spent]:
    return [spent for spent in history if budget.overlaps(spent.first_day, spent.first_day)]


def _amount(budget: BudgetUse, history: Iterable[Spent]) -> float:
    """Return what was spent, in the budget's unit."""
    measure, per_unit = _UNITS[budget.resource]
    return sum(spent.amounts.get(measure, 0) for spent in history) / per_unit


def _lacks_measure(resource: str, history: list[Spent]) -> bool:
    """Return whether some of the usage was read before the ledger kept what the budget needs."""
    total: Counter[str] = Counter()
    for spent in history:
        total.update(spent.amounts)
    if resource == "cost":
        return bool(total[UNDETAILED] or total[UNCOUNTED_NODES])
    return resource == "billing_hours" and bool(total[UNDETAILED])


def _end_at_rate(budget: BudgetUse, per_day: float, begins: int, calendar: Calendar) -> int | None:
    """Return when what is left will be spent, from a time on, or None if it lasts."""
    left = budget.left or 0
    if per_day <= 0 or left / per_day > _LONGEST_FORECAST_DAYS:
        return None
    end = begins + round(left / per_day * DAY)
    if budget.until and str(calendar.day_of(end)) > budget.until:
        return None
    return end


def _day_reached(budget: BudgetUse, history: Iterable[Spent]) -> str | None:
    """Return the day or month in which the use last reached the budget. A refund may undo that."""
    measure, per_unit = _UNITS[budget.resource]
    allowed = round(budget.budget * per_unit)
    reached_on = None
    used: float = 0
    for day, amounts in history:
        was_below = round(used) < allowed
        used += amounts.get(measure, 0)
        if was_below and round(used) >= allowed:
            reached_on = day
    return reached_on
