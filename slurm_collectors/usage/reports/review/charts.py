"""Each day's capacity as a stack of what became of it, in SVG."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date

import pygal
from pygal.style import Style

from .facts import Row

COLOURS = {
    "Held by jobs": "#1f6fb2",
    "Idle": "#d5dde5",
    "Switched off": "#8d99a6",
    "Out of service": "#d9662b",
}
_INK = "#46515c"


def by_day(rows: Sequence[Row], resource: str) -> str:
    """No text of a user's reaches the chart."""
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
    chart = pygal.StackedBar(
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
    days = [date.fromisoformat(row["day"]) for row in rows]
    step = -(-len(days) // 11)
    form = "%b %Y" if len(days) > 366 else "%b"
    chart.x_labels = [f"{day.day} {day:{form}}" for day in days]
    firsts = [at for at, day in enumerate(days) if day.day == 1]
    shown = firsts[:: -(-len(firsts) // 12)] if len(firsts) > 3 else range(0, len(days), step)
    chart.x_labels_major = [chart.x_labels[at] for at in shown]
    for name, values in zip(COLOURS, zip(*(_stack(row, resource) for row in rows))):
        chart.add(name, list(values))
    # What only pygal's script would read.
    return re.sub(r"<(script|desc|title)\b[^>]*>[^<]*</\1>|<!--.*?-->", "", chart.render())


def _stack(row: Row, resource: str) -> tuple[float, ...]:
    configured, held, off, down = (
        row[f"{resource}_hours_{part}"] or 0
        for part in ("configured", "allocated", "planned_down", "down")
    )
    return held, max(0, configured - held - off - down), off, down
