"""`usage budgets`: what each account may spend, has used and has left."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

from ...config.budgets import period_text
from ...errors import ConfigError
from ...model.usage import BudgetUse
from ..billing.budgets import RECENT_DAYS, Budgets
from ..ledger.queries import Query
from . import clusters
from .costs import price_list_of
from .options import Names, parse_filters
from .period import Period
from .render import Cell, Report

NAMES = ("cluster", "account", "resource", "since", "until")
FIGURES = ("budget", "used", "left", "runs_out", "used_ratio", "currency", "days_missing")


class BudgetsReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(self, account: Names = None) -> None:
        self._filters = parse_filters(account=account)

    def __call__(self, *periods: Period) -> Report:
        if not any(period.config.usage.budgets for period in periods):
            raise ConfigError(
                "the config has no usage.budgets; add one, such as"
                " {account: physics, since: 2026-01-01, until: 2026-12-31, cpu_hours: 100000}"
            )
        rows: list[list[Cell]] = []
        for period in periods:
            rows.extend(self._rows(period))
        if not rows:
            periods[0].note("--account: none of these accounts has a budget in usage.budgets")
        hidden = []
        for name in ("currency", "days_missing"):
            place = (*NAMES, *FIGURES).index(name)
            if not any(row[place] for row in rows):
                hidden.append(name)
        names = clusters.names_text([period.cluster for period in periods])
        last = min(periods[0].last, periods[0].today)
        return Report(
            by=NAMES,
            figures=FIGURES,
            rows=rows,
            total=[],
            heading=f"Budgets of {names}, with the usage up to {last}",
            hidden=hidden,
            footnotes=[f"runs_out is at the mean rate of the last {RECENT_DAYS} whole days."],
            decimal_columns=("budget", "used", "left"),
        )

    def _rows(self, period: Period) -> Iterator[list[Cell]]:
        config = period.config.usage
        wanted = config.budget_amounts
        if self._filters:
            wanted = [budget for budget in wanted if budget.account in self._filters["account"]]
        if not wanted:
            return
        wanted.sort(key=lambda budget: (budget.account, budget.resource, budget.since))
        last = min(period.asked_last or period.today, period.today)
        first = date.fromisoformat(min(budget.since or str(period.first) for budget in wanted))
        its_days = period.part(first, last)
        its_days.note_gaps()
        has_cost = any(budget.resource == "cost" for budget in wanted)
        prices = price_list_of(its_days, Query(())) if has_cost else None
        budgets = Budgets(period.ledger, config, period.places, prices, period.today)
        for budget in budgets.forecast(wanted, period.calendar, last):
            if budget.account in budgets.unknown_accounts:
                period.note(budgets.unknown_accounts[budget.account])
            elif budget.used is None:
                _note_unknown_use(period, budget)
            yield _row(period, budget)


def _note_unknown_use(period: Period, budget: BudgetUse) -> None:
    name = f"the budget of {budget.account} for {budget.resource} {period_text(budget)}"
    period.note(
        f"the use of {name} is not known, since accounting or the ledger did not have that figure"
        " on some of its days, or the currency changed; `usage report` on those days says why"
    )


def _row(period: Period, budget: BudgetUse) -> list[Cell]:
    runs_out = None
    if budget.runs_out_at is not None:
        runs_out = str(period.calendar.day_of(budget.runs_out_at))
    return [
        period.cluster,
        budget.account,
        budget.resource,
        budget.since or None,
        budget.until or None,
        budget.budget,
        budget.used,
        budget.left,
        runs_out,
        budget.used_ratio,
        period.config.usage.currency if budget.resource == "cost" else None,
        budget.days_missing,
    ]
