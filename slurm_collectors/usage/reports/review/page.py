"""Fills page.html, and puts numbers into words."""

from __future__ import annotations

from importlib.resources import files

import jinja2
from markupsafe import Markup

from ....config.values import DAY
from ....model.usage import HOUR
from ...days import month_of
from ..period import Period
from ..render import printable
from . import charts
from .facts import Facts

BLANK = "\N{EN DASH}"
_MINUTE = 60


def render(now: Facts, before: Facts | None) -> str:
    """Return the HTML of one period, with its changes from `before` if that is given."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        number=_number,
        money=lambda value: _number(value, ",.2f"),
        percent=lambda value: _number(value, ".1%"),
        duration=_duration,
        name=lambda text: printable(text) or "(none)",
        span=_span,
        change=_change,
        points=_change_in_points,
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    days = now.tables["days"].rows
    return template.render(
        now=now,
        before=before,
        currency=now.period.config.usage.currency or "",
        colours=charts.COLOURS,
        chart=lambda resource: Markup(charts.by_day(days, resource)),
    )


def _number(value: float | None, form: str = ",.0f") -> str:
    return BLANK if value is None else format(value, form)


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


def _span(period: Period) -> str:
    """Return `October 2025` for a whole month, and else both dates."""
    first = period.first
    last = period.last
    if (first, last) == month_of(first):
        return f"{first:%B %Y}"
    return f"{first.day} {first:%B %Y} to {last.day} {last:%B %Y}"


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
