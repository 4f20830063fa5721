"""The ledger's tables. A day is replaced whole, in one transaction, so nothing counts twice."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple, Optional, TypeVar

import msgspec
from msgspec import Struct

from .. import state
from ..errors import StateError
from ..model.usage import KEYS, MEASURES, Totals, Usage
from . import lock
from .days import ONE_DAY, month_of

T = TypeVar("T")
Rows = dict[tuple[str, ...], list[int]]
"""From the values of KEYS to those of MEASURES."""

BUSY_TIMEOUT = 30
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
# From format 2.
_CHARGES = "usage_charges (day TEXT PRIMARY KEY, read_at INTEGER, charges BLOB)"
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
    last_event: int = 0
    """The latest start or end of a job that has been read."""


class Opening(Struct):
    """Another tool's totals, which stand for all days up to and including `through`."""

    through: date
    totals: Totals
    of_day: Totals
    cluster: Optional[str] = None


class Charge(Struct, array_like=True, gc=False):
    """What one accounting record adds to one day, or to its part under one set of weights."""

    id: str
    submit: str
    since: int
    """When that day or part begins."""
    owner: tuple[str, str, str, str]
    cpus: int
    gpus: tuple[tuple[str, int], ...]
    """By type. The CPUs and the counts go with the first."""
    is_running: bool
    seconds: int = 0
    wait: Optional[int] = None
    """None unless the job started here."""
    outcome: str = ""
    ended: int = 0
    cpu_used: int = 0
    cpu_measured: int = 0


class Day(NamedTuple):
    read_at: int
    final_after: int
    """Once it has been read after this time, it is not read again."""
    records: int
    is_complete: bool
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
            date.fromisoformat(day): Day(
                read_at, final_after, records, bool(is_complete), bool(known)
            )
            for day, read_at, final_after, records, is_complete, known in rows
        }

    def charges(self, day: date) -> list[Charge] | None:
        """None if the day has only its totals."""
        query = (
            "SELECT charges FROM usage_charges JOIN usage_days USING (day, read_at) WHERE day = ?"
        )
        row = self._sql.execute(query, (day.isoformat(),)).fetchone()
        try:
            return msgspec.json.decode(zlib.decompress(row[0]), type=list[Charge]) if row else None
        except (TypeError, zlib.error, msgspec.DecodeError):
            raise sqlite3.DatabaseError(f"the ledger's charges of {day} are malformed") from None

    def rows(self, day: date) -> Rows:
        query = f"SELECT {_KEYS}, {_MEASURES} FROM usage_daily WHERE period = ?"
        rows = self._sql.execute(query, (day.isoformat(),))
        return {row[: len(KEYS)]: list(row[len(KEYS) :]) for row in rows}

    def put_day(
        self, day: date, about: Day, rows: Rows | None, charges: list[Charge] | None = None
    ) -> None:
        """With no rows, the day keeps those that it has."""
        period = day.isoformat()
        packed = None if charges is None else zlib.compress(msgspec.json.encode(charges), 3)
        with self.writing():
            if rows is not None:
                self._replace_rows(day, rows)
            self._sql.execute(
                "INSERT OR REPLACE INTO usage_days VALUES (?, ?, ?, ?, ?, ?)", (period, *about)
            )
            if packed:
                row = (period, about.read_at, packed)
                self._sql.execute("INSERT OR REPLACE INTO usage_charges VALUES (?, ?, ?)", row)

    def drop_day(self, day: date) -> None:
        self._replace_rows(day, {})
        for table in ("usage_days", "usage_charges"):
            self._sql.execute(f"DELETE FROM {table} WHERE day = ?", (day.isoformat(),))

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
        return dict(self.sorted_sums(by, first, last))

    def sorted_sums(
        self, by: Sequence[str], first: date | None, last: date | None
    ) -> Iterator[tuple[tuple[str, ...], list[int]]]:
        """The same in order, one at a time. SQLite sorts on disk what outgrows its cache."""
        names = ", ".join(GROUPINGS[name] for name in by)
        sums = ", ".join(f"sum({measure})" for measure in MEASURES)
        spans = _spans(first, last, with_months="day" not in by)
        needed = ", ".join(["period", *(f'"{key}"' for key in KEYS if key in by), _MEASURES])
        parts = " UNION ALL ".join(
            f"SELECT {needed} FROM {table} WHERE period BETWEEN ? AND ?" for table, *_ in spans
        )
        query = f"SELECT {names}, {sums} FROM ({parts}) GROUP BY {names} ORDER BY {names}"
        for row in self._sql.execute(query, [bound for _, *bounds in spans for bound in bounds]):
            yield row[: len(by)], list(row[len(by) :])

    def _replace_rows(self, day: date, rows: Rows) -> None:
        period, old = day.isoformat(), self.rows(day)
        pairs = ((key, rows.get(key, _ZEROS), old.get(key, _ZEROS)) for key in {**old, **rows})
        changed = {key: [a - b for a, b in zip(new, was)] for key, new, was in pairs if new != was}
        empty = " AND ".join(f"{measure} = 0" for measure in MEASURES)
        for table, when in (("usage_daily", period), ("usage_monthly", period[:7])):
            self._sql.executemany(
                f"INSERT INTO {table} {_VALUES} ON CONFLICT (period, {_KEYS}) DO UPDATE SET {_ADD}",
                ((when, *key, *change) for key, change in changed.items()),
            )
            self._sql.executemany(
                f"DELETE FROM {table} WHERE {_ROW} AND {empty}",
                ((when, *key) for key, change in changed.items() if min(change) < 0),
            )

    def _document(self, kind: type[T]) -> T | None:
        query, name = "SELECT json FROM usage_documents WHERE name = ?", kind.__name__.lower()
        row: Any = self._sql.execute(query, (name,)).fetchone()
        try:
            return msgspec.json.decode(row[0], type=kind) if row else None
        except (TypeError, ValueError, msgspec.DecodeError):
            raise sqlite3.DatabaseError(f"the ledger's {name} is malformed") from None


class NeverSyncedError(StateError):
    """There is no ledger yet, which is no fault."""


def never_synced(state_dir: str) -> StateError:
    return NeverSyncedError(
        f"{state.path_in(state_dir)} has no usage ledger yet; run `slurm-collectors usage sync`"
    )


@contextlib.contextmanager
def reading(state_dir: str) -> Iterator[Ledger]:
    """The ledger as it is now, whatever a sync does meanwhile. This waits for no writer."""
    try:
        os.stat(state.path_in(state_dir))
    except FileNotFoundError:
        raise never_synced(state_dir) from None
    except OSError:
        pass  # Opening it says what is wrong.
    with (
        _explained(state_dir),
        contextlib.closing(state.connect_to_read(state_dir, 2)) as connection,
    ):
        if not _has_tables(connection):
            raise never_synced(state_dir)
        yield Ledger(connection)


@contextlib.contextmanager
def updating(state_dir: str, wait: bool) -> Iterator[Ledger | None]:
    """The ledger, checked, for this process alone. None if another has it and `wait` is false."""
    with _explained(state_dir), contextlib.ExitStack() as stack:
        connection = state.connect(state_dir, BUSY_TIMEOUT, is_cache=False)
        stack.callback(connection.close)
        ledger = Ledger(connection)
        try:
            if lock.is_exposed(state_dir):
                # In turn, so that no sync discards the lock that another has just made.
                with ledger.writing():
                    if lock.is_exposed(state_dir):
                        lock.discard(state_dir)
            is_ours = stack.enter_context(lock.holding(state_dir, wait))
        except OSError as error:
            raise state.explain(state_dir, error) from None
        if not is_ours:
            yield None
            return
        ledger.check()
        with ledger.writing():
            _migrate(connection)
        yield ledger


def _migrate(connection: sqlite3.Connection) -> None:
    """Creates what the file lacks. A day that was read in format 1 has totals, but no charges."""
    if not _has_tables(connection):
        for name, columns in _TABLES.items():
            connection.execute(f"CREATE TABLE {name} {columns}")
    connection.execute(f"CREATE TABLE IF NOT EXISTS {_CHARGES}")
    if connection.execute("PRAGMA user_version").fetchone()[0] < state.FORMAT_VERSION:
        connection.execute(f"PRAGMA user_version = {state.FORMAT_VERSION}")


@contextlib.contextmanager
def _explained(state_dir: str) -> Iterator[None]:
    try:
        yield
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
