"""Days and periods, as a page for readers who have never run Slurm puts them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from ..days import month_of


def day_text(day: date) -> str:
    """Return text such as `3 March 2026`."""
    return f"{day.day} {day:%B %Y}"


def some_days(days: Sequence[date]) -> str:
    """Return `3 March 2026` for one day, and `4 days between … and …` for several."""
    if len(days) == 1:
        return day_text(days[0])
    return f"{len(days):,} days between {day_text(min(days))} and {day_text(max(days))}"


def span_text(first: date, last: date) -> str:
    """Return `October 2025` for a whole month, and else both dates."""
    if (first, last) == month_of(first):
        return f"{first:%B %Y}"
    return f"{day_text(first)} to {day_text(last)}"
