"""`usage review`: the reports of one period as a page, beside those of the period before."""

from __future__ import annotations

from datetime import date
from importlib.util import find_spec

from ....errors import ConfigError
from ...days import ONE_DAY, month_of, months_before
from ..options import check_positive
from ..period import Period

DEFAULT_DEPTH = 3


class Review:
    """Checks the options when it is made, and returns the page's HTML when it is called."""

    def __init__(self, depth: int | None = None) -> None:
        check_positive("--depth", depth)
        self._depth = depth or DEFAULT_DEPTH
        if not find_spec("jinja2") or not find_spec("pygal"):
            raise ConfigError(
                "the review needs Jinja2 and pygal; pip install 'slurm-collectors[review]'"
            )

    def __call__(self, period: Period) -> str:
        # These import the two libraries, which the other reports do without.
        from .facts import facts_of
        from .page import render

        if period.is_all_time:
            period = period.part(*month_of(months_before(period.today, 1)))
        if not period.days:
            first = min(period.first, period.last)
            raise ConfigError(
                f"the ledger has no day from {first} to {period.last}; choose other days, or run"
                f" `usage sync --since {first}`"
            )
        period_before = period.with_range(*_days_before(period.first, period.last))
        facts_before = None
        # A part of a month would look like a fall.
        if period.is_whole() and period_before.is_whole():
            facts_before = facts_of(period_before, self._depth, only_to_compare=True)
        return render(facts_of(period, self._depth), facts_before)


def _days_before(first: date, last: date) -> tuple[date, date]:
    """Return the range just before this one: as many whole months, or else as many days."""
    _, end_of_month = month_of(last)
    if first.day == 1 and last == end_of_month:
        months = 12 * (last.year - first.year) + last.month - first.month + 1
        return months_before(first, months), first - ONE_DAY
    length = last - first + ONE_DAY
    return first - length, first - ONE_DAY
