"""Fills page.html, and puts numbers into words."""

from __future__ import annotations

from importlib.resources import files

import jinja2
from markupsafe import Markup

from ...days import month_of
from ..period import Period
from ..render import printable
from . import charts
from .facts import Facts

BLANK = "\N{EN DASH}"


def render(now: Facts, before: Facts | None) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        number=_number,
        money=lambda value: _number(value, ",.2f"),
        percent=lambda value: _number(value, ".1%"),
        duration=_duration,
        name=lambda text: printable(text) or "(none)",
        span=_span,
        change=_change,
        points=_points,
    )
    days = now.tables["days"]
    return environment.from_string(
        files(__package__).joinpath("page.html").read_text("utf-8")
    ).render(
        now=now,
        before=before,
        currency=now.period.config.usage.currency or "",
        colours=charts.COLOURS,
        chart=lambda resource: Markup(charts.by_day(days.rows, resource)),
    )


def _number(value: float | None, form: str = ",.0f") -> str:
    return BLANK if value is None else format(value, form)


def _duration(seconds: int | None) -> str:
    if seconds is None:
        return BLANK
    for unit, name, below in ((1, "s", 100), (60, "min", 100), (3600, "h", 48)):
        if seconds < unit * below:
            return (
                f"{seconds / unit:.2g} {name}"
                if seconds < unit * 10
                else f"{seconds / unit:.0f} {name}"
            )
    return f"{seconds / 86400:.1f} days"


def _span(period: Period) -> str:
    first, last = period.first, period.last
    if (first, last) == month_of(first):
        return f"{first:%B %Y}"
    return f"{first.day} {first:%B %Y} to {last.day} {last:%B %Y}"


def _change(value: float | None, was: float | None) -> str:
    if value is None or was is None:
        return BLANK
    if not was:
        return "new" if value else "0%"
    return _signed(100 * (value / was - 1), 0, "%")


def _points(ratio: float | None, was: float | None) -> str:
    return BLANK if ratio is None or was is None else _signed(100 * (ratio - was), 1, " points")


def _signed(value: float, digits: int, unit: str) -> str:
    sign = "" if not round(value, digits) else "+" if value > 0 else "\N{MINUS SIGN}"
    return f"{sign}{abs(value):,.{digits}f}{unit}"
