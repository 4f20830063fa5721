"""`usage review`: the reports of one period as a page, beside those of the period before."""

from __future__ import annotations

from datetime import date

from ....errors import ConfigError
from ...days import ONE_DAY, month_of, months_before
from .. import html
from ..clusters import SUBTOTAL_KEYS, check_accounts, default_subtotals
from ..options import Names, check_positive, parse_filters, parse_keys
from ..period import Period

DEFAULT_DEPTH = 3


class Review:
    """Checks the options when it is made, and returns the page's HTML when it is called."""

    def __init__(
        self,
        depth: int | None = None,
        *,
        account: Names = None,
        by: Names = None,
        title: str | None = None,
        names: bool = True,
    ) -> None:
        check_positive("--depth", depth)
        self._depth = depth or DEFAULT_DEPTH
        self._accounts = parse_filters(account=account).get("account", [])
        self._by = parse_keys(by, SUBTOTAL_KEYS)
        self._title = title or ""
        self._shows_names = names
        html.check_installed("the review", "jinja2", "pygal")

    def __call__(self, *periods: Period) -> str:
        # These import pygal, which the other reports do without.
        from .facts import Scope, facts_of
        from .page import render

        first = periods[0].first
        last = periods[0].last
        if periods[0].is_all_time:
            first, last = month_of(months_before(periods[0].today, 1))
        now = [period.part(first, last) for period in periods]
        if not any(period.days for period in now):
            first = min(first, last)
            raise ConfigError(
                f"the ledger has no day from {first} to {last}; choose other days, or run"
                f" `usage sync --since {first}`"
            )
        check_accounts(periods, self._accounts)
        _, end_of_first_month = month_of(first)
        by = self._by or default_subtotals(last > end_of_first_month, periods)
        scope = Scope(self._accounts, self._depth, by, self._shows_names)
        before = [period.with_range(*_days_before(first, last)) for period in periods]
        facts_before = None
        # A part of a month would look like a fall.
        if all(period.is_whole() for period in (*now, *before)):
            facts_before = facts_of(before, scope, only_to_compare=True)
        return render(facts_of(now, scope), facts_before, self._title)


def _days_before(first: date, last: date) -> tuple[date, date]:
    """Return the range just before this one: as many whole months, or else as many days."""
    _, end_of_month = month_of(last)
    if first.day == 1 and last == end_of_month:
        months = 12 * (last.year - first.year) + last.month - first.month + 1
        return months_before(first, months), first - ONE_DAY
    length = last - first + ONE_DAY
    return first - length, first - ONE_DAY
