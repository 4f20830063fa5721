"""The ledger's tables. A day is replaced whole, in one transaction, so nothing counts twice."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple, Optional, TypeVar

import msgspec
from msgspec import Struct

from .. import state
from ..errors import StateError
from ..model.usage import KEYS, MEASURES, Totals, Usage
from .days import ONE_DAY, month_of

T = TypeVar("T")
Rows = dict[tuple[str, ...], list[int]]
"""From the values of KEYS to those of MEASURES."""

LOCK_NAME = "usage.lock"
PATIENCE = 30
GROUPINGS = {**{key: f'"{key}"' for key in KEYS}, "day": "period", "month": "substr(period, 1, 7)"}

_KEYS, _MEASURES = ", ".join(f'"{key}"' for key in KEYS), ", ".join(MEASURES)
_TOTALS = (
    "(period TEXT, "
    + "".join(f'"{key}" TEXT, ' for key in KEYS)
    + "".join(f"{measure} INTEGER, " for measure in MEASURES)
    + f"PRIMARY KEY (period, {_KEYS})) WITHOUT ROWID"
)
_TABLES = {
    "usage_daily": _TOTALS,
    # The same, summed, so that a report over years reads few rows.
    "usage_monthly": _TOTALS,
    "usage_days": "(day TEXT PRIMARY KEY, read_at INTEGER, final_after INTEGER, records INTEGER,"
    " whole INTEGER, gpus_known INTEGER)",
    "usage_documents": "(name TEXT PRIMARY KEY, json TEXT)",
}
_VALUES = f"VALUES ({', '.join('?' * (1 + len(KEYS) + len(MEASURES)))})"
_ROW = "period = ?" + "".join(f' AND "{key}" = ?' for key in KEYS)
_ADD = ", ".join(f"{measure} = {measure} + excluded.{measure}" for measure in MEASURES)
_ZEROS = [0] * len(MEASURES)


class Weights(Struct):
    since: int
    by_type: dict[str, float]

    def apply(self, kind: str, gpu_seconds: int) -> int:
        return round(gpu_seconds * self.by_type.get(kind.lower(), 1))


class Header(Struct):
    """What the first sync settles, and how far the syncs have come."""

    cluster: str
    timezone: str
    first_day: date
    weights: list[Weights]
    synced: Optional[int] = None


class Opening(Struct):
    """Another tool's totals, which stand for all days up to and including `through`."""

    through: date
    totals: Totals
    of_day: Totals


class Day(NamedTuple):
    read_at: int
    final_after: int
    """Once it has been read after this time, it is not read again."""
    records: int
    whole: bool
    gpus_known: bool


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            yield

    def check(self) -> None:
        """Reads the whole file, so that nothing is written into a damaged one."""
        (verdict,) = self._sql.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError("database disk image is malformed")
        if _has_tables(self._sql):
            for kind in (Header, Opening, Usage):
                self._document(kind)

    def header(self) -> Header | None:
        return self._document(Header)

    def opening(self) -> Opening | None:
        return self._document(Opening)

    def published(self) -> Usage | None:
        return self._document(Usage)

    def put(self, document: Header | Opening | Usage) -> None:
        row = (type(document).__name__.lower(), msgspec.json.encode(document).decode())
        self._sql.execute("INSERT OR REPLACE INTO usage_documents VALUES (?, ?)", row)

    def days(self) -> dict[date, Day]:
        rows = self._sql.execute("SELECT * FROM usage_days ORDER BY day")
        return {
            date.fromisoformat(day): Day(read_at, final_after, records, bool(whole), bool(known))
            for day, read_at, final_after, records, whole, known in rows
        }

    def put_day(self, day: date, about: Day, rows: Rows | None) -> None:
        """With no rows, the day keeps those that it has."""
        period, changed = day.isoformat(), {}
        if rows is not None:
            old = self._rows_of(period)
            pairs = ((key, rows.get(key, _ZEROS), old.get(key, _ZEROS)) for key in {**old, **rows})
            changed = {
                key: [a - b for a, b in zip(new, was)] for key, new, was in pairs if new != was
            }
        empty = " AND ".join(f"{measure} = 0" for measure in MEASURES)
        with self.writing():
            for table, when in (("usage_daily", period), ("usage_monthly", period[:7])):
                self._sql.executemany(
                    f"INSERT INTO {table} {_VALUES}"
                    f" ON CONFLICT (period, {_KEYS}) DO UPDATE SET {_ADD}",
                    ((when, *key, *change) for key, change in changed.items()),
                )
                self._sql.executemany(
                    f"DELETE FROM {table} WHERE {_ROW} AND {empty}",
                    ((when, *key) for key, change in changed.items() if min(change) < 0),
                )
            self._sql.execute(
                "INSERT OR REPLACE INTO usage_days VALUES (?, ?, ?, ?, ?, ?)", (period, *about)
            )

    def reweigh(self, weights: Weights) -> None:
        self._sql.create_function("weigh", 2, weights.apply)
        self._sql.execute(
            "UPDATE usage_daily SET gpu_weighted_seconds = weigh(gpu_type, gpu_seconds)"
            " WHERE gpu_seconds > 0"
        )
        sums = ", ".join(f"sum({measure})" for measure in MEASURES)
        self._sql.execute(
            f"INSERT OR REPLACE INTO usage_monthly SELECT substr(period, 1, 7) AS month, {_KEYS},"
            f" {sums} FROM usage_daily WHERE gpu_type != '' GROUP BY month, {_KEYS}"
        )

    def sums(self, by: Sequence[str], first: date | None = None, last: date | None = None) -> Rows:
        """The measures for each value of `by`, which are GROUPINGS, from one day to another."""
        names = ", ".join(GROUPINGS[name] for name in by)
        sums = ", ".join(f"sum({measure})" for measure in MEASURES)
        totals: Rows = {}
        for table, *bounds in _spans(first, last, with_months="day" not in by):
            query = f"SELECT {names}, {sums} FROM {table} WHERE period BETWEEN ? AND ?"
            for row in self._sql.execute(f"{query} GROUP BY {names}", bounds):
                key, values = row[: len(by)], list(row[len(by) :])
                so_far = totals.get(key)
                totals[key] = [a + b for a, b in zip(so_far, values)] if so_far else values
        return totals

    def _rows_of(self, period: str) -> Rows:
        query = f"SELECT {_KEYS}, {_MEASURES} FROM usage_daily WHERE period = ?"
        rows = self._sql.execute(query, (period,))
        return {row[: len(KEYS)]: list(row[len(KEYS) :]) for row in rows}

    def _document(self, kind: type[T]) -> T | None:
        query, name = "SELECT json FROM usage_documents WHERE name = ?", kind.__name__.lower()
        row: Any = self._sql.execute(query, (name,)).fetchone()
        try:
            return msgspec.json.decode(row[0], type=kind) if row else None
        except (TypeError, ValueError, msgspec.DecodeError):
            raise sqlite3.DatabaseError(f"the ledger's {name} is malformed") from None


def never_synced(state_dir: str) -> StateError:
    return StateError(
        f"{state.path_in(state_dir)} has no usage ledger yet; run `slurm-collectors usage sync`"
    )


@contextlib.contextmanager
def reading(state_dir: str) -> Iterator[Ledger]:
    """The ledger as it is now, whatever a sync does meanwhile. This waits for no writer."""
    try:
        os.stat(state.path_in(state_dir))
    except FileNotFoundError:
        raise never_synced(state_dir) from None
    except OSError as error:
        raise state.explain(state_dir, error) from None
    with _connected(state_dir, 2) as connection:
        connection.execute("BEGIN")
        if not _has_tables(connection):
            raise never_synced(state_dir)
        yield Ledger(connection)


@contextlib.contextmanager
def updating(state_dir: str, wait: bool) -> Iterator[Ledger | None]:
    """The ledger, checked, for this process alone. None if another has it and `wait` is false."""
    with contextlib.ExitStack() as stack:
        try:
            os.makedirs(state_dir, exist_ok=True)
            lock = os.open(os.path.join(state_dir, LOCK_NAME), os.O_RDONLY | os.O_CREAT, 0o644)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield None
            return
        except OSError as error:
            raise state.explain(state_dir, error) from None
        connection = stack.enter_context(_connected(state_dir, PATIENCE))
        ledger = Ledger(connection)
        ledger.check()
        if not _has_tables(connection):
            with ledger.writing():
                for name, columns in _TABLES.items():
                    connection.execute(f"CREATE TABLE {name} {columns}")
        yield ledger


@contextlib.contextmanager
def _connected(state_dir: str, patience: float) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(state.connect(state_dir, patience)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise state.explain(state_dir, error) from None


def _has_tables(connection: sqlite3.Connection) -> bool:
    missing = _TABLES.keys() - {
        row[0] for row in connection.execute("SELECT name FROM sqlite_master")
    }
    if 0 < len(missing) < len(_TABLES):
        raise sqlite3.DatabaseError(f"the ledger is malformed: it has no table {min(missing)}")
    return not missing


def _spans(first: date | None, last: date | None, with_months: bool) -> list[tuple[str, str, str]]:
    """Tables and the periods in them that cover the days: whole months, and the days around."""
    first, last = (
        max(first or date.min, date(1970, 1, 1)),
        min(last or date.max, date(9000, 12, 31)),
    )
    # The first and last days of the whole months.
    since, until = month_of(first - ONE_DAY)[1] + ONE_DAY, month_of(last + ONE_DAY)[0] - ONE_DAY
    if not with_months or since > until:
        return [("usage_daily", str(first), str(last))]
    return [
        ("usage_monthly", str(since)[:7], str(until)[:7]),
        ("usage_daily", str(first), str(since - ONE_DAY)),
        ("usage_daily", str(until + ONE_DAY), str(last)),
    ]
