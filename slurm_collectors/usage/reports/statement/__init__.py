"""`usage statement`: what one account owes, or what each of them does."""

from __future__ import annotations

from collections import defaultdict
from datetime import date
from typing import Callable

from ....errors import ConfigError
from ... import account_tree
from ...account_tree import Place
from ...days import by_month, days_from, month_of, months_before
from .. import clusters
from ..options import Names, check_positive, parse_keys
from ..period import Period
from .months import BilledMonth, billed_month
from .rows import Row, Statement, in_order, rows_by_account


class Statements:
    """Checks the options when it is made, and returns the statements when it is called.

    With no `account`, there is one for each account that has a row, rolled up to `depth`.
    """

    def __init__(
        self,
        account: str | None = None,
        *,
        depth: int | None = None,
        by: Names = None,
        title: str | None = None,
    ) -> None:
        check_positive("--depth", depth)
        if account is not None and not account.strip():
            raise ConfigError("--account needs a name")
        if account and depth:
            raise ConfigError("--depth goes with --all; an account's statement has all below it")
        self._account = account.strip().lower() if account else None
        self._depth = depth
        self._by = parse_keys(by, clusters.SUBTOTAL_KEYS)
        self._title = title or ""

    def __call__(self, *periods: Period) -> list[Statement]:
        if self._account:
            clusters.check_accounts(periods, [self._account])
        own_jobs_only: set[str] = set()
        billed_to = self._billed_to(own_jobs_only)
        months = []
        rows: dict[str, list[Row]] = defaultdict(list)
        month_names = _months_asked_for(periods[0])
        for name in month_names:
            for period in periods:
                month, lines = billed_month(period, name)
                months.append(month)
                for account, its_rows in rows_by_account(month, lines, billed_to).items():
                    rows[account].extend(its_rows)
        currency = _currency_of(months)

        by = self._by or clusters.default_subtotals(len(month_names) > 1, periods)
        accounts = [self._account] if self._account else [name for name in rows if rows[name]]
        statements = []
        for account in sorted(accounts):
            its_rows = sorted(rows[account], key=in_order)
            is_alone = account in own_jobs_only
            statements.append(
                Statement(account, is_alone, months, currency, self._title, by, its_rows)
            )
        return statements

    def _billed_to(self, own_jobs_only: set[str]) -> Callable[[Place], str | None]:
        """Return a function that names the statement on which a place's jobs are.

        It adds to `own_jobs_only` each account whose sub-accounts have statements of their own.
        """
        rolled_up = account_tree.rolled_up_to(self._depth)

        def statement_among_all(place: Place) -> str:
            account = rolled_up(place).account.lower()
            if not self._depth or place.level < self._depth:
                own_jobs_only.add(account)
            return account

        if self._account is None:
            return statement_among_all

        def step(statement_above: str | None, place: Place) -> str | None:
            return self._account if place.account.lower() == self._account else statement_above

        return account_tree.inherited(step, above_root=None)


def _currency_of(months: list[BilledMonth]) -> str:
    """Return the months' one currency. Raises ConfigError if they have several."""
    # A month that was closed before its config named a currency is taken to have had that one.
    with_currency = {month.cluster for month in months if month.terms.currency}
    currencies = {}
    for month in months:
        if month.terms.currency or month.cluster not in with_currency:
            currencies[f"cluster {month.cluster} in {month.month}"] = month.terms.currency
    return clusters.common_currency(currencies)


def _months_asked_for(period: Period) -> list[str]:
    """Return the months of the range, as YYYY-MM. With no range, that is last month."""
    first: date | None = period.asked_first
    last: date | None = period.asked_last
    if first is None and last is None:
        first, last = month_of(months_before(period.today, 1))
    if first is None or last is None or first.day != 1 or last != month_of(last)[1]:
        raise ConfigError(
            "a statement is for whole months; give --month, or --since with the first day of one"
            " month and --until with the last day of another"
        )
    return [f"{days[0]:%Y-%m}" for days in by_month(days_from(first, last))]
