"""Reads and writes the ledger. A day is replaced whole, so nothing counts twice."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, TypeVar

import msgspec

from .. import state
from ..errors import StateError
from ..model.usage import KEYS, MEASURES, Usage
from . import lock, tables, waits
from .records import (
    CAPACITY,
    Capacity,
    Charge,
    Day,
    Header,
    Layout,
    NodeGroup,
    Opening,
    Rates,
    Rows,
    Tree,
    Waits,
    Weights,
)
from .sums import Query, sorted_sums
from .tables import KEY_COLUMNS

T = TypeVar("T")

BUSY_TIMEOUT = 30

_VALUES = f"VALUES ({', '.join('?' * (1 + len(KEYS) + len(MEASURES)))})"
_ROW = "period = ?" + "".join(f' AND "{key}" = ?' for key in KEYS)
_ADD = ", ".join(f"{name} = ifnull({name}, 0) + excluded.{name}" for name in MEASURES)
_ZEROS = [0] * len(MEASURES)


class Ledger:
    """A file of format 1 can be read, but must be migrated before it is written."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql, self._format = connection, tables.format_of(connection)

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
        for kind in (Header, Opening, Usage, Tree, Rates) if self._format else ():
            self._document(kind)

    def header(self) -> Header | None:
        return self._document(Header)

    def opening(self) -> Opening | None:
        return self._document(Opening)

    def published(self) -> Usage | None:
        return self._document(Usage)

    def tree(self) -> Tree | None:
        return self._document(Tree)

    def rates(self) -> Rates | None:
        return self._document(Rates)

    def put(self, document: Header | Opening | Usage | Tree | Rates) -> None:
        row = (type(document).__name__.lower(), msgspec.json.encode(document).decode())
        self._sql.execute("INSERT OR REPLACE INTO usage_documents VALUES (?, ?)", row)

    def days(self) -> dict[date, Day]:
        rows = self._sql.execute("SELECT * FROM usage_days ORDER BY day")
        return {
            date.fromisoformat(day): Day(read_at, final_after, records, *map(bool, flags))
            for day, read_at, final_after, records, *flags in rows
        }

    def charges(self, day: date) -> list[Charge] | None:
        """None if the day has only its totals."""
        query = (
            "SELECT charges FROM usage_charges JOIN usage_days USING (day, read_at) WHERE day = ?"
        )
        row = self._sql.execute(query, (day.isoformat(),)).fetchone()
        return (
            _decode(row[0], list[Charge], f"list of charges for {day}", packed=True)
            if row
            else None
        )

    def waits(self, first: date, last: date) -> Iterator[tuple[str, Waits]]:
        query = "SELECT * FROM usage_waits WHERE day BETWEEN ? AND ?"
        for day, data in self._select(query, str(first), str(last)):
            yield day, _decode(data, Waits, f"histogram for {day}", packed=True)

    def rows(self, day: date) -> Rows:
        measures = ", ".join(f"ifnull({measure}, 0)" for measure in MEASURES)
        query = f"SELECT {KEY_COLUMNS}, {measures} FROM usage_daily WHERE period = ?"
        rows = self._sql.execute(query, (day.isoformat(),))
        return {row[: len(KEYS)]: list(row[len(KEYS) :]) for row in rows}

    def put_day(
        self, day: date, about: Day, rows: Rows | None, charges: list[Charge] | None = None
    ) -> None:
        """With no rows, the day keeps those that it has."""
        period = day.isoformat()
        with self.writing():
            if rows is not None:
                self._replace_rows(day, rows)
            self._put("usage_days", period, *about)
            if charges is not None:
                self._put("usage_charges", period, about.read_at, _pack(charges))
                self._put("usage_waits", period, _pack(waits.histogram(charges)))

    def drop_day(self, day: date) -> None:
        self._replace_rows(day, {})
        for table in ("usage_days", "usage_charges", "usage_waits", "usage_capacity"):
            self._sql.execute(f"DELETE FROM {table} WHERE day = ?", (day.isoformat(),))

    def layouts(self, since: int) -> list[Layout]:
        """In order, from the one that held at that time."""
        rows = self._select(
            "SELECT * FROM usage_layouts WHERE since >="
            " (SELECT ifnull(max(since), 0) FROM usage_layouts WHERE since <= ?) ORDER BY since",
            since,
        )
        return [
            Layout(a, b, _decode(text, list[NodeGroup], "list of nodes")) for a, b, text in rows
        ]

    def put_layout(self, layout: Layout) -> None:
        """It takes the place of any later one, which only a clock that ran ahead can have left."""
        self._sql.execute("DELETE FROM usage_layouts WHERE since > ?", (layout.since,))
        self._put("usage_layouts", *layout[:2], msgspec.json.encode(layout.groups).decode())

    def capacity(self, first: date, last: date, *kinds: str) -> dict[date, Capacity]:
        """Each day's, for the cluster and for the `kinds` of its parts."""
        found: dict[date, Capacity] = {}
        marks = ", ?" * len(kinds)
        query = (
            f"SELECT * FROM usage_capacity WHERE day BETWEEN ? AND ? AND kind IN ('cluster'{marks})"
        )
        for day, kind, name, *values in self._select(query, str(first), str(last), *kinds):
            about = Capacity(values[0], values[1], bool(values[2]), {})
            seconds = found.setdefault(date.fromisoformat(day), about).seconds
            seconds[kind, name] = values[-len(CAPACITY) :]
        return found

    def put_capacity(self, day: date, capacity: Capacity) -> None:
        self._sql.execute("DELETE FROM usage_capacity WHERE day = ?", (str(day),))
        for key, seconds in capacity.seconds.items():
            self._put("usage_capacity", str(day), *key, *capacity[:3], *seconds)

    def reweigh(self, weights: Weights) -> None:
        self._sql.create_function("weigh", 2, weights.apply)
        self._sql.execute(
            "UPDATE usage_daily SET gpu_weighted_seconds = weigh(gpu_type, gpu_seconds)"
            " WHERE gpu_seconds > 0"
        )
        tables.sum_months(self._sql)

    def sums(self, by: Sequence[str], first: date | None = None, last: date | None = None) -> Rows:
        """The measures for each value of `by`, which are GROUPINGS, from one day to another."""
        return dict(self.sorted_sums(Query(by, first, last)))

    def sorted_sums(self, query: Query) -> Iterator[tuple[tuple[str, ...], list[int]]]:
        return sorted_sums(self._sql, query, has_details=self._format > 1)

    def _select(self, query: str, *values: object) -> Iterator[Any]:
        """From a table that format 1 lacks."""
        return self._sql.execute(query, values) if self._format > 1 else iter(())

    def _put(self, table: str, *row: object) -> None:
        self._sql.execute(
            f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row
        )

    def _replace_rows(self, day: date, rows: Rows) -> None:
        period, old = day.isoformat(), self.rows(day)
        pairs = ((key, rows.get(key, _ZEROS), old.get(key, _ZEROS)) for key in {**old, **rows})
        changed = {key: [a - b for a, b in zip(new, was)] for key, new, was in pairs if new != was}
        empty = " AND ".join(f"{measure} = 0" for measure in MEASURES)
        for table, when in (("usage_daily", period), ("usage_monthly", period[:7])):
            self._sql.executemany(
                f"INSERT INTO {table} {_VALUES} ON CONFLICT (period, {KEY_COLUMNS})"
                f" DO UPDATE SET {_ADD}",
                ((when, *key, *change) for key, change in changed.items()),
            )
            self._sql.executemany(
                f"DELETE FROM {table} WHERE {_ROW} AND {empty}",
                ((when, *key) for key, change in changed.items() if min(change) < 0),
            )

    def _document(self, kind: type[T]) -> T | None:
        query, name = "SELECT json FROM usage_documents WHERE name = ?", kind.__name__.lower()
        row = self._sql.execute(query, (name,)).fetchone()
        return _decode(row[0], kind, name) if row else None


def _pack(value: object) -> bytes:
    return zlib.compress(msgspec.json.encode(value), 3)


def _decode(data: bytes, kind: type[T], name: str, packed: bool = False) -> T:
    try:
        return msgspec.json.decode(zlib.decompress(data) if packed else data, type=kind)
    except (TypeError, ValueError, zlib.error, msgspec.DecodeError):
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
        if not tables.format_of(connection):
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
        tables.migrate(connection, state_dir)
        yield Ledger(connection)


@contextlib.contextmanager
def _explained(state_dir: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise state.explain(state_dir, error) from None
