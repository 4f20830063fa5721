"""The section `limits`: the table of all group limits, and the alerts of a plain `show`."""

from __future__ import annotations

from collections.abc import Iterator

from ...metrics.allocations import ON_MINUTES, Forecast
from ...model.controller import Limit
from ...model.limits import rule_of
from ...tables import BRIEF_ROWS, Cell, Screen, Table
from .limit_figures import (
    NOT_ENFORCED,
    committed_figure,
    figure,
    holder_of,
    is_unenforced,
    name_of,
    spent_in,
    without_empty_columns,
)

NEARLY_SPENT = 0.9
WEEK = 7 * 86400


def alerts(screen: Screen) -> Iterator[str]:
    """Yield a line for each allocation that is nearly spent, or will be within a week."""
    snapshot = screen.snapshot
    if "limits" in screen.asked and snapshot.limits and is_unenforced(snapshot.settings):
        yield NOT_ENFORCED
    forecast = Forecast(snapshot)
    is_safe = "safe" in (snapshot.settings.enforce or ())
    lines = []
    for limit in _fullest_first(screen, forecast):
        if limit.kind in ON_MINUTES and limit.limit:
            line = _alert(limit, forecast, is_safe)
            if line:
                lines.append(line)
    yield from lines[:BRIEF_ROWS]
    if len(lines) > BRIEF_ROWS:
        yield f"{len(lines) - BRIEF_ROWS:,} more allocations are running out"


def _alert(limit: Limit, forecast: Forecast, is_safe: bool) -> str:
    """Return what is wrong with an allocation, or nothing."""
    rule = rule_of(limit)
    line = f"{holder_of(limit)} has spent {limit.used / limit.limit:.0%} of {name_of(rule)}"
    if limit.used >= limit.limit:
        return line
    committed = forecast.committed(limit)
    if committed and forecast.fullness(limit) >= NEARLY_SPENT:
        if limit.has_endless_job:
            line += ", and a running job has no time limit"
        else:
            line += f", and running jobs may use {committed / limit.limit:.0%} more"
        left = limit.limit - limit.used - committed
        if is_safe and left > 0:
            line += f"; only a job whose minutes fit in the other {figure(rule, left)} can start"
        elif is_safe:
            line += "; no job that needs it can start"
        return line
    seconds = forecast.exhausted_in(limit)
    if seconds is not None and seconds < WEEK:
        return f"{line}; the rest lasts {spent_in(seconds)} at the rate of its running jobs"
    return line if limit.used / limit.limit >= NEARLY_SPENT else ""


def tables(screen: Screen) -> Iterator[Table]:
    """Yield every group limit, the fullest first."""
    forecast = Forecast(screen.snapshot)
    rows: list[list[Cell]] = []
    for limit in _fullest_first(screen, forecast):
        rule = rule_of(limit)
        rows.append(
            [
                holder_of(limit),
                name_of(rule),
                figure(rule, limit.limit),
                figure(rule, limit.used),
                committed_figure(rule, forecast),
                f"{forecast.fullness(limit):.0%}" if limit.limit else None,
                spent_in(forecast.exhausted_in(limit)),
            ]
        )
    headings = ("Limits", "name", ">limit", ">used", ">committed", ">full", ">spent in")
    yield without_empty_columns(Table(headings, rows))


def _fullest_first(screen: Screen, forecast: Forecast) -> list[Limit]:
    return sorted(screen.snapshot.limits or (), key=forecast.fullness, reverse=True)
