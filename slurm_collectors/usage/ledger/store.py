"""Reads and writes the ledger's tables. A day is replaced whole, so nothing counts twice."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import Any, TypeVar, Union

import msgspec

from ...model.usage import Usage
from . import queries, upgrade, usage_rows, wait_histogram
from .blobs import compress, decode, decompress
from .closed_months import ClosedMonths
from .job_store import JobStore
from .queries import Query
from .records import (
    AccountTree,
    Capacity,
    CapacitySeconds,
    Charge,
    ClusterPart,
    DayStatus,
    Header,
    Layout,
    NodeGroup,
    OpeningBalance,
    PurgedDay,
    Rates,
    Rows,
    Runaways,
    RunningJobs,
    WaitHistogram,
    Weights,
)

T = TypeVar("T")

Document = Union[Header, OpeningBalance, Usage, AccountTree, Rates, RunningJobs, Runaways]
"""A record of which the ledger has one, as JSON in usage_documents."""
_DOCUMENT_NAMES: dict[type, str] = {
    Header: "header",
    OpeningBalance: "opening",
    Usage: "usage",
    AccountTree: "tree",
    Rates: "rates",
    RunningJobs: "running",
    Runaways: "runaways",
}
_TABLES_BY_DAY = (
    "usage_days",
    "usage_charges",
    "usage_waits",
    "usage_capacity",
    "usage_purged_days",
    "usage_stale_days",
)
_MOST_IDS_SEARCHED = 10


class Ledger:
    """An open ledger. One of an older format can be read, but must be migrated to be written."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection
        self._format = upgrade.format_of(connection)
        self._tables = upgrade.tables_of(self._format)
        queries.add_functions(connection)
        self.jobs = JobStore(connection, has_tables="usage_runs" in self._tables)
        self.closed = ClosedMonths(connection, has_tables="usage_closed_months" in self._tables)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Make what is written inside one transaction."""
        with self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            yield

    def check(self) -> None:
        """Read the whole file and raise if it is damaged, so that nothing is written into it."""
        (verdict,) = self._sql.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError("database disk image is malformed")
        for kind in _DOCUMENT_NAMES:
            self._document(kind)

    # The documents. Each is None until it has been written.

    def header(self) -> Header | None:
        return self._document(Header)

    def opening_balance(self) -> OpeningBalance | None:
        balance = self._document(OpeningBalance)
        return balance.by_person() if balance else None

    def published_totals(self) -> Usage | None:
        return self._document(Usage)

    def account_tree(self) -> AccountTree | None:
        return self._document(AccountTree)

    def rates(self) -> Rates | None:
        return self._document(Rates)

    def running_jobs(self) -> RunningJobs | None:
        return self._document(RunningJobs)

    def runaways(self) -> Runaways:
        return self._document(Runaways) or Runaways()

    def put(self, document: Document) -> None:
        """Store the document in place of the one of its kind."""
        text = msgspec.json.encode(document).decode()
        self._put("usage_documents", name=_DOCUMENT_NAMES[type(document)], json=text)

    # The days.

    def days(self) -> dict[date, DayStatus]:
        """Return each day that has been read, in order."""
        shards_column = "shards_known" if self._format >= 2 else "1"
        columns = f"day, read_at, final_after, records, whole, gpus_known, {shards_column}"
        rows = self._select("usage_days", columns, "ORDER BY day")
        days = {}
        for day, read_at, final_after, records, whole, gpus_known, shards_known in rows:
            days[date.fromisoformat(day)] = DayStatus(
                read_at, final_after, records, bool(whole), bool(gpus_known), bool(shards_known)
            )
        return days

    def readings(self) -> list[tuple[str, int, int]]:
        """Return each day that has charges, in order, with when they were read and their size."""
        return list(self._select("usage_charges", "day, read_at, length(charges)", "ORDER BY day"))

    def rows(self, day: date) -> Rows:
        """Return the day's totals."""
        return usage_rows.read_day(self._sql, day)

    def charges(self, day: date, ids: Collection[str] | None = None) -> list[Charge] | None:
        """Return what each job record added to the day, or None if it has only its totals.

        With `ids`, only the charges of those jobs are returned.
        """
        clause = "JOIN usage_days USING (day, read_at) WHERE day = ?"
        data = self._select_value("usage_charges", "charges", clause, str(day))
        if data is None:
            return None
        name = f"list of charges for {day}"
        text = decompress(data, name)
        if ids is None:
            return decode(text, list[Charge], name)
        # A charge begins with its id, and a search for a few is much faster than decoding.
        if len(ids) <= _MOST_IDS_SEARCHED and not any(f'["{i}",'.encode() in text for i in ids):
            return []
        return [charge for charge in decode(text, list[Charge], name) if charge.id in ids]

    def waits(self, first: date, last: date) -> Iterator[tuple[str, WaitHistogram]]:
        """Give each day, as YYYY-MM-DD, with its histogram."""
        clause = "WHERE day BETWEEN ? AND ?"
        for day, data in self._select("usage_waits", "day, waits", clause, str(first), str(last)):
            name = f"histogram for {day}"
            yield day, decode(decompress(data, name), WaitHistogram, name)

    def put_day(
        self,
        day: date,
        status: DayStatus,
        rows: Rows,
        charges: list[Charge] | None = None,
        purge_mark: PurgedDay | None = None,
    ) -> None:
        """Replace a day, in a transaction of its own."""
        with self.writing():
            usage_rows.replace_day(self._sql, day, rows)
            self._put(
                "usage_days",
                day=str(day),
                read_at=status.read_at,
                final_after=status.final_after,
                records=status.records,
                whole=status.is_complete,
                gpus_known=status.gpus_known,
                shards_known=status.shards_known,
            )
            self.put_purged_day(day, purge_mark)
            # A run that had ended on this day may now have another end.
            self.jobs.mark_stale(day)
            if charges is not None:
                data = compress(charges)
                self._put("usage_charges", day=str(day), read_at=status.read_at, charges=data)
                histogram = wait_histogram.histogram_of(charges)
                self._put("usage_waits", day=str(day), waits=compress(histogram))

    def drop_day(self, day: date) -> None:
        """Delete all that the ledger has of the day."""
        usage_rows.replace_day(self._sql, day, {})
        usage_rows.replace_day(self._sql, day, {}, usage_rows.WASTE)
        self.jobs.forget_day(day)
        for table in _TABLES_BY_DAY:
            self._sql.execute(f"DELETE FROM {table} WHERE day = ?", (str(day),))

    def reweigh(self, weights: Weights) -> None:
        """Give all days these weights."""
        usage_rows.reweigh(self._sql, weights)

    def purged_days(self) -> dict[date, PurgedDay]:
        """Return the days that a purge may have left short, in order."""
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

    # Sums over days.

    def sums(self, by: Sequence[str], first: date | None = None, last: date | None = None) -> Rows:
        """Return all measures from one day to another, grouped `by` some of GROUPINGS."""
        return dict(self.sorted_sums(Query(by, first, last)))

    def sorted_sums(self, query: Query) -> Iterator[tuple[tuple[str, ...], list[int]]]:
        """Give the values of `query.by` with their sums, in order and one at a time."""
        return queries.sorted_sums(self._sql, query, self._format)

    def total(self, query: Query) -> list[int]:
        """Return the query's measures, summed over all its rows."""
        ((_, sums),) = self.sorted_sums(query._replace(by=()))
        return sums

    # The nodes and their capacity.

    def layouts(self, since: int) -> list[Layout]:
        """Return the partitions' nodes in order of time, from those that they had at `since`."""
        clause = (
            "WHERE since >= (SELECT ifnull(max(since), 0) FROM usage_layouts WHERE since <= ?)"
            " ORDER BY since"
        )
        rows = self._select("usage_layouts", "since, seen, json", clause, since)
        return [
            Layout(began, last_seen, decode(text, list[NodeGroup], "list of nodes"))
            for began, last_seen, text in rows
        ]

    def put_layout(self, layout: Layout) -> None:
        """Store the layout, and drop any later one, which a clock that ran ahead has left."""
        self._sql.execute("DELETE FROM usage_layouts WHERE since > ?", (layout.since,))
        text = msgspec.json.encode(layout.groups).decode()
        self._put("usage_layouts", since=layout.since, seen=layout.last_seen, json=text)

    def capacity(self, first: date, last: date, *kinds: str) -> dict[date, Capacity]:
        """Return each day's capacity, for the cluster and for these kinds of ClusterPart."""
        columns = (
            "day, kind, name, read_at, until, assumed,"
            " cpu_configured_seconds, gpu_configured_seconds, cpu_down_seconds, gpu_down_seconds,"
            " cpu_planned_down_seconds, gpu_planned_down_seconds"
        )
        kinds = ("cluster", *kinds)
        clause = f"WHERE day BETWEEN ? AND ? AND kind IN ({usage_rows.placeholders(len(kinds))})"
        rows = self._select("usage_capacity", columns, clause, str(first), str(last), *kinds)
        days: dict[date, Capacity] = {}
        for day_text, kind, name, read_at, until, assumed, *seconds in rows:
            day = date.fromisoformat(day_text)
            if day not in days:
                days[day] = Capacity(read_at, until, bool(assumed), {})
            days[day].seconds[ClusterPart(kind, name)] = CapacitySeconds(*seconds)
        return days

    def put_capacity(self, day: date, capacity: Capacity) -> None:
        """Replace the day's capacity."""
        self._sql.execute("DELETE FROM usage_capacity WHERE day = ?", (str(day),))
        for part, seconds in capacity.seconds.items():
            self._put(
                "usage_capacity",
                day=str(day),
                kind=part.kind,
                name=part.name,
                read_at=capacity.read_at,
                until=capacity.until,
                assumed=capacity.is_assumed,
                cpu_configured_seconds=seconds.cpu_configured,
                gpu_configured_seconds=seconds.gpu_configured,
                cpu_down_seconds=seconds.cpu_down,
                gpu_down_seconds=seconds.gpu_down,
                cpu_planned_down_seconds=seconds.cpu_planned_down,
                gpu_planned_down_seconds=seconds.gpu_planned_down,
            )

    def _select(self, table: str, columns: str, clause: str, *values: object) -> Iterator[Any]:
        """Return the rows. A table that the file's format lacks has none."""
        if table not in self._tables:
            return iter(())
        return self._sql.execute(f"SELECT {columns} FROM {table} {clause}", values)

    def _select_value(self, table: str, column: str, clause: str, key: str) -> bytes | None:
        """Return one cell of the row that has this key, or None if there is no such row."""
        rows = list(self._select(table, column, clause, key))
        if not rows:
            return None
        ((value,),) = rows
        # A NULL is damage, and must not pass for a missing row.
        return value or b""

    def _put(self, table: str, **row: object) -> None:
        """Insert or replace one row, whose values are given by the names of their columns."""
        columns = ", ".join(row)
        marks = usage_rows.placeholders(len(row))
        statement = f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({marks})"
        self._sql.execute(statement, tuple(row.values()))

    def _document(self, kind: type[T]) -> T | None:
        name = _DOCUMENT_NAMES[kind]
        text = self._select_value("usage_documents", "json", "WHERE name = ?", name)
        if text is None:
            return None
        return decode(text, kind, name)
