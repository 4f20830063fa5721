"""`usage report`: the ledger's rows for a range of days, and their three forms."""

from __future__ import annotations

import csv
import io
import json
import time
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple, Union

from ..config import Config
from ..model.usage import HOURS, MEASURES, OUTCOMES, Amounts, hours
from . import guards, ledger
from .days import ONE_DAY, Calendar, days_from
from .ledger import Day
from .totals import all_time

Cell = Union[str, int, float, None]
_JOBS = ("jobs_started", *(f"jobs_{outcome}" for outcome in OUTCOMES))
FIGURES = (*HOURS, *_JOBS, "wait_mean_seconds", "cpu_efficiency")


class Report(NamedTuple):
    by: Sequence[str]
    rows: list[list[Cell]]
    """The values of `by`, then FIGURES. None is not known."""
    total: list[Cell]
    notes: list[str]
    """Why the figures may not be what the reader takes them for."""


def build(config: Config, by: Sequence[str], first: date | None, last: date | None) -> Report:
    """With no first day, that is all time, with the opening balance where it has the key."""
    now, notes = int(time.time()), []
    with ledger.reading(config.state_dir) as book:
        header, opening, days = book.header(), book.opening(), book.days()
        if not (days or opening):
            raise ledger.never_synced(config.state_dir)
        is_reached = opening and (first is None or first <= opening.through)
        amounts: dict[tuple[str, ...], Amounts]
        if opening and not (first or last) and len(by) == 1 and by[0] in opening.totals:
            amounts = {(name,): each for name, each in all_time(book, by[0], opening).items()}
            notes.append(f"the hours include the opening balance through {opening.through}")
        else:
            sums = book.sums(by, first, last)
            amounts = {key: dict(zip(MEASURES, values)) for key, values in sums.items()}
            if is_reached:
                notes.append(
                    "the opening balance is left out: it is only in a report of all time by one"
                    " of user, account and partition"
                )
    calendar = guards.calendar_of(config, header, now)
    today = calendar.day_of(now)
    starts = (header and header.first_day, opening and opening.through + ONE_DAY)
    first = first or min((day for day in starts if day), default=today)
    last = min(last or today, today)
    notes += _gaps(days, first, last, today, calendar)
    unknown = [day for day, about in days.items() if first <= day <= last and not about.gpus_known]
    if unknown:
        notes.append(
            f"GPU-hours are not known from {unknown[0]} to {unknown[-1]}, when"
            " AccountingStorageTRES did not have gres/gpu"
        )
    rows = [[*key, *_figures(amounts[key], not unknown)] for key in sorted(amounts)]
    total = {name: sum(each.get(name, 0) for each in amounts.values()) for name in MEASURES}
    return Report(by, rows, _figures(total, not unknown), notes)


def as_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow((*report.by, *FIGURES))
    writer.writerows([_inert(cell) for cell in row] for row in report.rows)
    return text.getvalue()


def as_json(report: Report) -> str:
    columns = (*report.by, *FIGURES)
    rows = ",".join(f"\n{json.dumps(dict(zip(columns, row)))}" for row in report.rows)
    return f"[{rows}\n]\n"


def as_table(report: Report) -> str:
    """Leaves out the outcomes that no job had, to fit a terminal."""
    width = len(report.by)
    rows = [*report.rows, ["total", *[" "] * (width - 1), *report.total]]
    columns = []
    for place, (name, *cells) in enumerate(zip((*report.by, *FIGURES), *rows)):
        if name in _JOBS[1:] and not cells[-1]:
            continue
        texts = [name.removeprefix("jobs_"), *(_shown(name, cell) for cell in cells)]
        size, align = max(map(len, texts)), str.ljust if place < width else str.rjust
        columns.append([align(text, size) for text in texts])
    return "".join("  ".join(line) + "\n" for line in zip(*columns))


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}


def _figures(amounts: Amounts, gpus_known: bool) -> list[Cell]:
    held, get = hours(amounts, gpus_known), amounts.get
    started, measured = get("jobs_started"), get("cpu_measured_seconds")
    return [
        *map(held.get, HOURS),
        *(get(name, 0) for name in _JOBS),
        round(amounts["wait_seconds"] / started, 1) if started else None,
        round(amounts["cpu_used_seconds"] / measured, 4) if measured else None,
    ]


def _gaps(
    days: dict[date, Day], first: date, last: date, today: date, calendar: Calendar
) -> Iterator[str]:
    if first > today:
        yield f"{first} is in the future"
    missing = [day for day in days_from(first, last) if day not in days]
    if missing:
        yield (
            f"the ledger lacks {len(missing):,} of these days, from {missing[0]} to {missing[-1]};"
            f" `usage sync --since {missing[0]}` reads them"
        )
    for day, about in days.items():
        if first <= day <= last and not about.whole:
            minutes = (about.read_at - calendar.start(day)) // 60
            yield f"{day} is counted for its first {minutes // 60} h {minutes % 60} min only"


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _shown(column: str, cell: Cell) -> str:
    if cell is None or cell == "":
        return "-"
    if isinstance(cell, str):
        return cell if cell.isprintable() else ascii(cell)
    if column == "cpu_efficiency":
        return f"{cell:.1%}"
    return f"{cell:,.2f}" if column in HOURS else f"{cell:,.0f}"
