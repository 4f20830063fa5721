"""Reads and writes the ledger. A day is replaced whole, so nothing counts twice."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, TypeVar, Union

import msgspec

from ... import state
from ...errors import StateError
from ...model.usage import KEYS, MEASURES, Usage
from ...model.users import canonical_user
from . import lock
from . import upgrade as tables
from . import wait_histogram as waits
from .queries import Query, sorted_sums
from .records import (
    Capacity,
    Charge,
    Day,
    Header,
    Layout,
    NodeGroup,
    Opening,
    PurgedDay,
    Rates,
    Rows,
    Runaways,
    Running,
    Tree,
    Waits,
    Weights,
)
from .upgrade import KEY_COLUMNS, MEASURE_COLUMNS

T = TypeVar("T")

BUSY_TIMEOUT = 30

Document = Union[Header, Opening, Usage, Tree, Rates, Running, Runaways]
_DOCUMENT_NAMES: dict[type, str] = {
    Header: "header",
    Opening: "opening",
    Usage: "usage",
    Tree: "tree",
    Rates: "rates",
    Running: "running",
    Runaways: "runaways",
}
# In the order of CAPACITY.
_CAPACITY_COLUMNS = (
    "cpu_configured_seconds",
    "gpu_configured_seconds",
    "cpu_down_seconds",
    "gpu_down_seconds",
    "cpu_planned_down_seconds",
    "gpu_planned_down_seconds",
)
_TABLES_BY_DAY = (
    "usage_days",
    "usage_charges",
    "usage_waits",
    "usage_capacity",
    "usage_purged_days",
)
_VALUES = (
    f"(period, {KEY_COLUMNS}, {MEASURE_COLUMNS})"
    f" VALUES ({', '.join('?' * (1 + len(KEYS) + len(MEASURES)))})"
)
_ROW = "period = ?" + "".join(f' AND "{key}" = ?' for key in KEYS)
_ADD = ", ".join(f"{name} = ifnull({name}, 0) + excluded.{name}" for name in MEASURES)
_ZEROS = [0] * len(MEASURES)


class Ledger:
    """A file of an older format can be read, but must be migrated before it is written."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection
        self._format = tables.format_of(connection)
        self._tables = tables.tables_of(self._format)
        connection.create_function("canonical_user", 1, canonical_user)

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
        for kind in _DOCUMENT_NAMES:
            self._document(kind)

    def header(self) -> Header | None:
        return self._document(Header)

    def opening(self) -> Opening | None:
        opening = self._document(Opening)
        return opening.by_person() if opening else None

    def published(self) -> Usage | None:
        return self._document(Usage)

    def tree(self) -> Tree | None:
        return self._document(Tree)

    def rates(self) -> Rates | None:
        return self._document(Rates)

    def running(self) -> Running | None:
        return self._document(Running)

    def runaways(self) -> Runaways:
        return self._document(Runaways) or Runaways()

    def put(self, document: Document) -> None:
        text = msgspec.json.encode(document).decode()
        self._put("usage_documents", name=_DOCUMENT_NAMES[type(document)], json=text)

    def days(self) -> dict[date, Day]:
        shards_known = "shards_known" if self._format >= 2 else "1"
        columns = f"day, read_at, final_after, records, whole, gpus_known, {shards_known}"
        rows = self._select("usage_days", columns, "ORDER BY day")
        return {
            date.fromisoformat(day): Day(read_at, final_after, records, *map(bool, flags))
            for day, read_at, final_after, records, *flags in rows
        }

    def purged_days(self) -> dict[date, PurgedDay]:
        columns = "day, purge_job_after, rollup_asked, missing_cpu_seconds, missing_gpu_seconds"
        rows = self._select("usage_purged_days", columns, "ORDER BY day")
        return {
            date.fromisoformat(day): PurgedDay(setting, bool(was_asked), cpu_seconds, gpu_seconds)
            for day, setting, was_asked, cpu_seconds, gpu_seconds in rows
        }

    def put_purged_day(self, day: date, mark: PurgedDay | None) -> None:
        """Mark the day as one that may be short, or with None take the mark away."""
        if mark is None:
            self._sql.execute("DELETE FROM usage_purged_days WHERE day = ?", (str(day),))
            return
        self._put(
            "usage_purged_days",
            day=str(day),
            purge_job_after=mark.purge_job_after,
            rollup_asked=mark.was_rollup_asked,
            missing_cpu_seconds=mark.missing_cpu_seconds,
            missing_gpu_seconds=mark.missing_gpu_seconds,
        )

    def charges(self, day: date) -> list[Charge] | None:
        """Return what each job record added to the day, or None if it has only its totals."""
        clause = "JOIN usage_days USING (day, read_at) WHERE day = ?"
        for (data,) in list(self._select("usage_charges", "charges", clause, str(day))):
            return _decode(data, list[Charge], f"list of charges for {day}", packed=True)
        return None

    def waits(self, first: date, last: date) -> Iterator[tuple[str, Waits]]:
        clause = "WHERE day BETWEEN ? AND ?"
        for day, data in self._select("usage_waits", "day, waits", clause, str(first), str(last)):
            yield day, _decode(data, Waits, f"histogram for {day}", packed=True)

    def rows(self, day: date) -> Rows:
        measures = ", ".join(f"ifnull({measure}, 0)" for measure in MEASURES)
        query = f"SELECT {KEY_COLUMNS}, {measures} FROM usage_daily WHERE period = ?"
        rows = self._sql.execute(query, (day.isoformat(),))
        return {row[: len(KEYS)]: list(row[len(KEYS) :]) for row in rows}

    def put_day(
        self,
        day: date,
        about: Day,
        rows: Rows | None,
        charges: list[Charge] | None = None,
        purged: PurgedDay | None = None,
    ) -> None:
        """Replace a day in one transaction. With no rows, it keeps those that it has."""
        period = day.isoformat()
        with self.writing():
            if rows is not None:
                self._replace_rows(day, rows)
            self._put(
                "usage_days",
                day=period,
                read_at=about.read_at,
                final_after=about.final_after,
                records=about.records,
                whole=about.is_complete,
                gpus_known=about.gpus_known,
                shards_known=about.shards_known,
            )
            self.put_purged_day(day, purged)
            if charges is not None:
                self._put(
                    "usage_charges", day=period, read_at=about.read_at, charges=_pack(charges)
                )
                self._put("usage_waits", day=period, waits=_pack(waits.histogram(charges)))

    def drop_day(self, day: date) -> None:
        self._replace_rows(day, {})
        for table in _TABLES_BY_DAY:
            self._sql.execute(f"DELETE FROM {table} WHERE day = ?", (day.isoformat(),))

    def layouts(self, since: int) -> list[Layout]:
        """Return the partitions' nodes in order of time, from those that they had at `since`."""
        clause = (
            "WHERE since >= (SELECT ifnull(max(since), 0) FROM usage_layouts WHERE since <= ?)"
            " ORDER BY since"
        )
        rows = self._select("usage_layouts", "since, seen, json", clause, since)
        return [
            Layout(began, seen, _decode(text, list[NodeGroup], "list of nodes"))
            for began, seen, text in rows
        ]

    def put_layout(self, layout: Layout) -> None:
        """It takes the place of any later one, which only a clock that ran ahead can have left."""
        self._sql.execute("DELETE FROM usage_layouts WHERE since > ?", (layout.since,))
        text = msgspec.json.encode(layout.groups).decode()
        self._put("usage_layouts", since=layout.since, seen=layout.seen, json=text)

    def capacity(self, first: date, last: date, *kinds: str) -> dict[date, Capacity]:
        """Return each day's capacity, for the cluster and for the `kinds` of its parts."""
        columns = f"day, kind, name, read_at, until, assumed, {', '.join(_CAPACITY_COLUMNS)}"
        clause = f"WHERE day BETWEEN ? AND ? AND kind IN ('cluster'{', ?' * len(kinds)})"
        rows = self._select("usage_capacity", columns, clause, str(first), str(last), *kinds)
        days: dict[date, Capacity] = {}
        for day, kind, name, read_at, until, assumed, *seconds in rows:
            empty = Capacity(read_at, until, bool(assumed), {})
            days.setdefault(date.fromisoformat(day), empty).seconds[kind, name] = seconds
        return days

    def put_capacity(self, day: date, capacity: Capacity) -> None:
        self._sql.execute("DELETE FROM usage_capacity WHERE day = ?", (str(day),))
        for (kind, name), seconds in capacity.seconds.items():
            self._put(
                "usage_capacity",
                day=str(day),
                kind=kind,
                name=name,
                read_at=capacity.read_at,
                until=capacity.until,
                assumed=capacity.is_assumed,
                **dict(zip(_CAPACITY_COLUMNS, seconds)),
            )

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

    def _select(self, table: str, columns: str, clause: str, *values: object) -> Iterator[Any]:
        """Return the rows. A table that the file's format lacks has none."""
        if table not in self._tables:
            return iter(())
        return self._sql.execute(f"SELECT {columns} FROM {table} {clause}", values)

    def _put(self, table: str, **row: object) -> None:
        """Insert or replace one row, whose values are given by the names of their columns."""
        columns = ", ".join(row)
        marks = ", ".join("?" * len(row))
        statement = f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({marks})"
        self._sql.execute(statement, tuple(row.values()))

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
        name = _DOCUMENT_NAMES[kind]
        for (text,) in list(self._select("usage_documents", "json", "WHERE name = ?", name)):
            return _decode(text, kind, name)
        return None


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
