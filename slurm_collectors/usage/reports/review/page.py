"""Fills page.html, and puts numbers into words."""

from __future__ import annotations

from markupsafe import Markup

from ....config.values import DAY
from ....model.usage import HOUR
from ..clusters import names_text
from ..html import BLANK, template_of
from ..words import span_text
from . import charts
from .facts import Facts

_MINUTE = 60


def render(now: Facts, before: Facts | None, title: str) -> str:
    """Return the HTML of one period, with its changes from `before` if that is given."""
    days = now.tables["days"].rows
    return template_of(__package__).render(
        now=now,
        before=before,
        title=title,
        subject=_subject(now),
        notes=_notes(now),
        currency=now.currency,
        has_refunds=any(period.config.usage.refund for period in now.periods),
        colours=charts.COLOURS,
        chart=lambda resource: Markup(charts.by_day(days, resource)),
        duration=_duration,
        span=_span,
        change=_change,
        points=_change_in_points,
    )


def _subject(facts: Facts) -> str:
    """Return text such as `Cluster alpha`, or `Account physics on cluster alpha`."""
    text = names_text([period.cluster for period in facts.periods])
    accounts = list(dict.fromkeys(name.lower() for name in facts.scope.accounts))
    if accounts:
        noun = "account" if len(accounts) == 1 else "accounts"
        text = f"{noun} {', '.join(accounts)} on {text}"
    return text[0].upper() + text[1:]


def _notes(facts: Facts) -> list[str]:
    notes: list[str] = []
    for period in facts.periods:
        prefix = f"Cluster {period.cluster}: " if len(facts.periods) > 1 else ""
        notes.extend(prefix + note for note in period.plain_notes)
    return notes


def _duration(seconds: int | None) -> str:
    """Return text such as `45 s`, `2.5 min`, `30 h` or `3.1 days`."""
    if seconds is None:
        return BLANK
    if seconds < 100:
        return _in_unit(seconds, "s")
    if seconds < 100 * _MINUTE:
        return _in_unit(seconds / _MINUTE, "min")
    if seconds < 2 * DAY:
        return _in_unit(seconds / HOUR, "h")
    return f"{seconds / DAY:.1f} days"


def _in_unit(amount: float, unit: str) -> str:
    if amount < 10:
        return f"{amount:.2g} {unit}"
    return f"{amount:.0f} {unit}"


def _span(facts: Facts) -> str:
    period = facts.periods[0]
    return span_text(period.first, period.last)


def _change(value: float | None, before: float | None) -> str:
    """Return the change in percent, such as `+12%`."""
    if value is None or before is None:
        return BLANK
    if not before:
        return "new" if value else "0%"
    return _signed(100 * (value / before - 1), decimals=0) + "%"


def _change_in_points(ratio: float | None, before: float | None) -> str:
    """Return the difference of two ratios in percentage points."""
    if ratio is None or before is None:
        return BLANK
    return _signed(100 * (ratio - before), decimals=1) + " points"


def _signed(value: float, decimals: int) -> str:
    """Return the number with its sign, which one that rounds to 0 does not get."""
    digits = f"{abs(value):,.{decimals}f}"
    if round(value, decimals) == 0:
        return digits
    if value > 0:
        return f"+{digits}"
    return f"\N{MINUS SIGN}{digits}"
