"""Each day's capacity as a stack of what became of it, in SVG."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import pygal
from pygal.style import Style

from .facts import Row

COLOURS = {
    "Held by jobs": "#1f6fb2",
    "Idle": "#d5dde5",
    "Maintenance or switched off": "#8d99a6",
    "Out of service": "#d9662b",
}
_INK = "#46515c"
_MOST_DAY_LABELS = 11
_MOST_MONTH_LABELS = 12
# <script ...></script>, <desc ...>12</desc>, <title>Idle</title> and <!--Generated with pygal-->
_ONLY_FOR_SCRIPT = re.compile(r"<(script|desc|title)\b[^>]*>[^<]*</\1>|<!--.*?-->")


def by_day(rows: Sequence[Row], resource: str) -> str:
    """Return the SVG of `usage capacity --by day`, for `cpu` or `gpu`.

    No text of a user's reaches the chart, so the page need not escape it.
    """
    chart = _empty_chart()
    days = [date.fromisoformat(row["day"]) for row in rows]
    month_format = "%b %Y" if len(days) > 366 else "%b"
    labels = {day: f"{day.day} {day:{month_format}}" for day in days}
    chart.x_labels = list(labels.values())
    chart.x_labels_major = [labels[day] for day in _labelled_days(days)]
    stacks = [_stack(row, resource) for row in rows]
    for name in COLOURS:
        chart.add(name, [stack[name] for stack in stacks])
    return _ONLY_FOR_SCRIPT.sub("", chart.render())


def _empty_chart() -> Any:
    style = Style(
        background="transparent",
        plot_background="transparent",
        foreground=_INK,
        foreground_strong=_INK,
        colors=tuple(COLOURS.values()),
        opacity=1,
        guide_stroke_color="#d5dde5",
        major_guide_stroke_color="#d5dde5",
        font_family="sans-serif",
        label_font_size=13,
        major_label_font_size=13,
    )
    return pygal.StackedBar(
        style=style,
        width=900,
        height=220,
        margin=6,
        margin_top=12,
        js=[],
        show_legend=False,
        disable_xml_declaration=True,
        max_scale=5,
        truncate_label=-1,
        show_minor_x_labels=False,
        value_formatter=lambda hours: f"{hours:,.0f}",
    )


def _labelled_days(days: list[date]) -> list[date]:
    """Return evenly spaced days, which over more than three months are the firsts of months."""
    firsts = [day for day in days if day.day == 1]
    if len(firsts) > 3:
        step = math.ceil(len(firsts) / _MOST_MONTH_LABELS)
        return firsts[::step]
    step = math.ceil(len(days) / _MOST_DAY_LABELS)
    return days[::step]


def _stack(row: Row, resource: str) -> dict[str, float]:
    """Return one day's hours, by the names in COLOURS."""
    configured = row[f"{resource}_hours_configured"] or 0
    allocated = row[f"{resource}_hours_allocated"] or 0
    planned_down = row[f"{resource}_hours_planned_down"] or 0
    down = row[f"{resource}_hours_down"] or 0
    return {
        "Held by jobs": allocated,
        "Idle": max(0, configured - allocated - planned_down - down),
        "Maintenance or switched off": planned_down,
        "Out of service": down,
    }
