"""`usage review`: the reports of one period as a page, beside those of the period before."""

from __future__ import annotations

from datetime import date
from importlib.util import find_spec

from ....errors import ConfigError
from ...days import ONE_DAY, month_of, months_before
from ..options import at_least
from ..period import Period

DEFAULT_DEPTH = 3


class Review:
    def __init__(self, depth: int | None = None) -> None:
        at_least(1, "--depth", depth)
        self._depth = depth or DEFAULT_DEPTH
        if not (find_spec("jinja2") and find_spec("pygal")):
            raise ConfigError(
                "the review needs Jinja2 and pygal; pip install 'slurm-collectors[review]'"
            )

    def __call__(self, period: Period) -> str:
        from .facts import facts_of
        from .page import render

        if period.asked == (None, None):
            chosen = period.other(*month_of(months_before(period.today, 1)))
            chosen.notes = period.notes
            period = chosen
        if not period.days:
            first = min(period.first, period.last)
            raise ConfigError(
                f"the ledger has no day from {first} to {period.last}; choose other days, or run"
                f" `usage sync --since {first}`"
            )
        before = period.other(*_days_before(period.first, period.last))
        # A part of a month would look like a fall.
        is_comparable = period.is_whole() and before.is_whole()
        earlier = facts_of(before, self._depth, is_brief=True) if is_comparable else None
        return render(facts_of(period, self._depth), earlier)


def _days_before(first: date, last: date) -> tuple[date, date]:
    """As many whole months, or else as many days."""
    if first.day == 1 and last == month_of(last)[1]:
        months = 12 * (last.year - first.year) + last.month - first.month + 1
        return months_before(first, months), first - ONE_DAY
    return first - (last - first) - ONE_DAY, first - ONE_DAY
