"""`usage report`: the ledger's rows for a range of days, and their three forms."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import logging
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain, islice
from typing import IO, NamedTuple, Union

import msgspec

from ..config import Config
from ..errors import ConfigError, StateError
from ..model.usage import HOURS, MEASURES, OUTCOMES, Amounts, hours
from . import guards, ledger
from .days import ONE_DAY, Calendar, days_from, month_of, parse_date
from .ledger import Day
from .totals import all_time

BATCH_ROWS = 1000
SPOOL_IN_MEMORY = 4 << 20

Cell = Union[str, int, float, None]
_JOBS = ("jobs_started", *(f"jobs_{outcome}" for outcome in OUTCOMES))
FIGURES = (*HOURS, *_JOBS, "wait_mean_seconds", "cpu_efficiency")

log = logging.getLogger(__name__)


class Report(NamedTuple):
    by: Sequence[str]
    rows: Iterable[list[Cell]]
    """The values of `by`, then FIGURES. None is not known. They can be gone through again."""
    total: list[Cell]
    notes: list[str]
    """Why the figures may not be what the reader takes them for."""
    heading: str = ""
    """The cluster and the period."""


class _Spool:
    """Rows in a file, so that a slow reader of the report holds neither memory nor the ledger."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def fill(self, rows: Iterator[list[Cell]]) -> None:
        try:
            for batch in _batches(rows):
                self._file.write(msgspec.json.encode(batch) + b"\n")
        except OSError as error:
            raise StateError(
                f"cannot keep the report's rows in a temporary file ({error.strerror});"
                " set TMPDIR to a folder with room"
            ) from None

    def __iter__(self) -> Iterator[list[Cell]]:
        self._file.seek(0)
        return chain.from_iterable(map(msgspec.json.decode, self._file))


def keys_of(by: str | Sequence[str]) -> list[str]:
    from ..config.convert import nearest

    text = by if isinstance(by, str) else " ".join(by)
    words = text.lower().replace(",", " ").replace("-", "_").split()
    keys = ["gpu_type" if word == "type" else word for word in words]
    for key in keys:
        if key not in ledger.GROUPINGS:
            raise ConfigError(f"--by: {key!r} is not known; {nearest(key, ledger.GROUPINGS)}")
    return list(dict.fromkeys(keys)) or ["account"]


def period_of(
    month: str | date | None, since: str | date | None, until: str | date | None
) -> tuple[date | None, date | None]:
    if month and (since or until):
        raise ConfigError("give --month, or --since and --until, not both")
    if month:
        return month_of(parse_date(month, "YYYY-MM"))
    first, last = (parse_date(day) if day else None for day in (since, until))
    if first and last and first > last:
        raise ConfigError(f"--since {first} is after --until {last}")
    return first, last


@contextlib.contextmanager
def streamed(
    config: Config, by: Sequence[str], first: date | None, last: date | None
) -> Iterator[Report]:
    """With no first day, that is all time, with the opening balance where it has the key.

    The notes are logged at the end.
    """
    with tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY) as file:
        with ledger.reading(config.state_dir) as book:
            report = _read(config, book, by, first, last, _Spool(file))
        yield report
    for note in report.notes:
        log.warning("%s", note)


def _read(
    config: Config,
    book: ledger.Ledger,
    by: Sequence[str],
    first: date | None,
    last: date | None,
    spool: _Spool,
) -> Report:
    now, notes = int(time.time()), []
    header, opening, days = book.header(), book.opening(), book.days()
    owner = header or opening
    if not (owner and (days or opening)):
        raise ledger.never_synced(config.state_dir)
    own = guards.own_cluster(config)
    guards.check_cluster(config, owner, own)
    # The config's name may be a mere label, so it counts only where Slurm may not have given one.
    is_unsure = not own or config.source == "rest"
    if is_unsure and owner.cluster and (config.cluster or owner.cluster).lower() != owner.cluster:
        notes.append(f"this is the ledger of cluster {owner.cluster}, not of {config.cluster}")
    calendar = guards.calendar_of(config, header, now)
    amounts: Iterable[tuple[tuple[str, ...], Amounts]]
    balance = ""
    if opening and not (first or last) and len(by) == 1 and by[0] in opening.totals:
        totals = all_time(book, by[0], opening)
        amounts = (((name,), totals[name]) for name in sorted(totals))
        balance = f"the opening balance through {opening.through}"
        notes.append(f"the hours include {balance}")
    else:
        sums = book.sorted_sums(by, first, last)
        amounts = ((key, dict(zip(MEASURES, values))) for key, values in sums)
        if opening and (first is None or first <= opening.through):
            notes.append(
                "the opening balance is left out: it is only in a report of all time by one"
                " of user, account and partition"
            )
    today = calendar.day_of(now)
    starts = (header and header.first_day, opening and opening.through + ONE_DAY)
    first = first or min((day for day in starts if day), default=min(last or today, today))
    until = last or max([first, *days])
    heading = (
        f"Usage of cluster {owner.cluster or own or 'unknown'}"
        f" from {min(first, until)} to {until} ({calendar.name}){balance and ', with '}{balance}"
    )
    if any(guards.is_ahead(days[day].read_at, now) for day in days if first <= day <= until):
        notes.append(guards.RAN_AHEAD)
    last = min(last or today, today)
    notes += _gaps(days, first, last, today, calendar)
    unknown = [day for day, about in days.items() if first <= day <= last and not about.gpus_known]
    if unknown:
        notes.append(
            f"GPU-hours are not known from {unknown[0]} to {unknown[-1]}, when"
            " AccountingStorageTRES did not have gres/gpu"
        )
    total: Amounts = dict.fromkeys(MEASURES, 0)

    def rows() -> Iterator[list[Cell]]:
        for key, each in amounts:
            for name, amount in each.items():
                total[name] += amount
            yield [*key, *_figures(each, not unknown)]

    spool.fill(rows())
    return Report(by, spool, _figures(total, not unknown), notes, heading)


def csv_text(report: Report) -> Iterator[str]:
    width = len(report.by)
    rows = ([*map(_inert, row[:width]), *row[width:]] for row in report.rows)
    for batch in _batches(chain([[*report.by, *FIGURES]], rows)):
        text = io.StringIO()
        csv.writer(text).writerows(batch)
        yield text.getvalue()


def json_text(report: Report) -> Iterator[str]:
    columns = (*report.by, *FIGURES)
    yield "["
    for at, row in enumerate(report.rows):
        yield f"{',' if at else ''}\n{json.dumps(dict(zip(columns, row)))}"
    yield "\n]\n"


def table_text(report: Report) -> Iterator[str]:
    """Leaves out the outcomes that no job had, to fit a terminal."""
    width = len(report.by)
    total: list[Cell] = ["total", *[" "] * (width - 1), *report.total]
    columns = [
        (at, name)
        for at, name in enumerate((*report.by, *FIGURES))
        if name not in _JOBS[1:] or total[at]
    ]

    def lines() -> Iterator[list[str]]:
        yield [name.removeprefix("jobs_") for _, name in columns]
        for row in chain(report.rows, [total]):
            yield [_shown(name, row[at]) for at, name in columns]

    sizes = [0] * len(columns)
    for line in lines():
        sizes = list(map(max, sizes, map(len, line)))
    form = "  ".join(f"{{:{'<' if at < width else '>'}{size}}}" for at, size in enumerate(sizes))
    if report.heading:
        yield f"{_shown('', report.heading)}\n"
    for line in lines():
        yield form.format(*line) + "\n"


STREAMS = {"table": table_text, "csv": csv_text, "json": json_text}


def _batches(rows: Iterator[list[Cell]]) -> Iterator[list[list[Cell]]]:
    return iter(lambda: list(islice(rows, BATCH_ROWS)), [])


def _figures(amounts: Amounts, gpus_known: bool) -> list[Cell]:
    held, get = hours(amounts, gpus_known), amounts.get
    started, measured = get("jobs_started"), get("cpu_measured_seconds")
    used = get("cpu_used_seconds", 0)
    return [
        *map(held.get, HOURS),
        *(get(name, 0) for name in _JOBS),
        round(amounts["wait_seconds"] / started, 1) if started else None,
        # A day that has only totals may hold the CPU time of a broken counter.
        round(used / measured, 4) if measured and used <= measured else None,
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
        if first <= day <= last and not about.is_complete:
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
