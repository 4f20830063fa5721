"""Stores the statements of closed months, as they were when each month was closed."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Optional

from msgspec import Struct, field

from ...model.usage import BudgetUse
from ..account_tree import ROOT_PLACE, Place, from_the_bottom, place_below
from .blobs import compress, decode, decompress

# No currency goes with any. This takes the currency twice.
_IS_IN_CURRENCY = "(currency = '' OR ? = '' OR lower(currency) = lower(?))"


class Item(NamedTuple):
    """What a line of a statement is for, and who pays it."""

    place: Place
    """The job's account, and those that it was below."""
    user: str
    partition: str
    qos: str
    resource: str
    """One of `config.rates.RESOURCES`."""
    gpu_type: str
    """Empty but for `gpu_hour`."""
    refund: str
    """For a credit, the outcome that is refunded. Empty for a charge."""
    hourly_price: Optional[int]
    """As in HourlyPrices. A line with none is not printed, but shows when a price was added."""


class Line(NamedTuple):
    """A charge, a credit or an adjustment."""

    item: Item
    for_month: str
    """The month in which the usage, or the end of a refunded job, lies."""
    quantity: int
    """In seconds, or for memory in MiB-seconds. A credit's is below 0, like its cents."""
    cents: int
    cause: str = ""
    """Empty unless it is an adjustment."""


class Terms(Struct):
    """All that a month's statements say besides their lines."""

    currency: str = field(name="currency")
    refund: list[str] = field(name="refund")
    """`usage.refund`, which a closed month keeps."""
    budgets: list[BudgetUse] = field(name="budgets")
    """As they stood at the month's end."""
    notes: list[str] = field(name="notes")
    closed_on: str = field(name="closed_on", default="")
    """A day, or empty while the month is open."""


class _StoredLine(Struct, array_like=True, gc=False):
    """A Line without its month. It may only gain fields at its end."""

    place: int
    user: str
    partition: str
    qos: str
    resource: str
    gpu_type: str
    refund: str
    hourly_price: Optional[str]
    """As text, since it may have more than 64 bits."""
    quantity: int
    cents: int
    cause: str


class _StoredLines(Struct, array_like=True):
    places: list[tuple[int, str]]
    """The number of each place's parent, and its account. Root is 0, and these count from 1."""
    lines: list[_StoredLine]


class ClosedMonths:
    """`Ledger.closed`. Months are YYYY-MM. All that writes must be inside `Ledger.writing`."""

    def __init__(self, connection: sqlite3.Connection, has_tables: bool) -> None:
        self._sql = connection
        self._has_tables = has_tables

    def months(self) -> list[str]:
        """Return the closed months, in order."""
        if not self._has_tables:
            return []
        rows = self._sql.execute("SELECT month FROM usage_closed_months ORDER BY month")
        return [month for (month,) in rows]

    def terms(self, month: str) -> Terms:
        """Return the terms of a closed month."""
        statement = "SELECT terms FROM usage_closed_months WHERE month = ?"
        (data,) = self._sql.execute(statement, (month,)).fetchone()
        name = f"closing of {month}"
        return decode(decompress(data, name), Terms, name)

    def lines_in(self, month: str) -> Iterator[Line]:
        """Give the lines of a closed month's statements, with its adjustments of other months."""
        return self._lines("month = ?", month)

    def lines_for(self, month: str, currency: str) -> Iterator[Line]:
        """Give what its own statements and later ones have billed for a month, in one currency."""
        return self._lines(f"for_month = ? AND {_IS_IN_CURRENCY}", month, currency, currency)

    def billed_in_other_currencies(self, month: str, currency: str) -> list[str]:
        """Return the months whose statements have lines that `lines_for` leaves out."""
        if not self._has_tables:
            return []
        statement = (
            "SELECT DISTINCT month FROM usage_statement_lines"
            f" WHERE for_month = ? AND NOT {_IS_IN_CURRENCY}"
        )
        return [name for (name,) in self._sql.execute(statement, (month, currency, currency))]

    def adjustments_for(self, month: str) -> Iterator[Line]:
        """Give all the adjustments for a month, in its own statements and in later ones."""
        return self._lines("for_month = ? AND are_adjustments", month)

    def fingerprints(self) -> dict[str, str]:
        """Return the fingerprints that months had when they were last billed in full."""
        if not self._has_tables:
            return {}
        statement = "SELECT month, fingerprint FROM usage_closed_months WHERE fingerprint NOT NULL"
        return dict(self._sql.execute(statement))

    def put_fingerprints(self, fingerprints: Mapping[str, str]) -> None:
        """Note that these closed months have been billed in full."""
        self._sql.executemany(
            "UPDATE usage_closed_months SET fingerprint = ? WHERE month = ?",
            [(fingerprint, month) for month, fingerprint in fingerprints.items()],
        )

    def close(self, month: str, terms: Terms, lines: Iterable[Line]) -> None:
        """Store an open month's statements."""
        groups: dict[tuple[str, bool], list[Line]] = {}
        for line in lines:
            groups.setdefault((line.for_month, bool(line.cause)), []).append(line)
        self._sql.execute(
            "INSERT INTO usage_closed_months (month, terms) VALUES (?, ?)",
            (month, compress(terms)),
        )
        for (for_month, are_adjustments), group in groups.items():
            self._sql.execute(
                "INSERT INTO usage_statement_lines (month, for_month, are_adjustments, currency,"
                " lines) VALUES (?, ?, ?, ?, ?)",
                (month, for_month, are_adjustments, terms.currency, compress(_to_store(group))),
            )

    def reopen(self, month: str) -> None:
        """Forget a month's statements, and with them what they billed for other months."""
        self._sql.execute(
            "UPDATE usage_closed_months SET fingerprint = NULL"
            " WHERE month IN (SELECT for_month FROM usage_statement_lines WHERE month = ?)",
            (month,),
        )
        for table in ("usage_closed_months", "usage_statement_lines"):
            self._sql.execute(f"DELETE FROM {table} WHERE month = ?", (month,))

    def _lines(self, condition: str, *values: str) -> Iterator[Line]:
        if not self._has_tables:
            return
        statement = f"SELECT for_month, lines FROM usage_statement_lines WHERE {condition}"
        for for_month, data in self._sql.execute(statement, values).fetchall():
            name = f"statement for {for_month}"
            yield from _from_store(decode(decompress(data, name), _StoredLines, name), for_month)


def _to_store(lines: list[Line]) -> _StoredLines:
    stored = _StoredLines(places=[], lines=[])
    numbers = {ROOT_PLACE: 0}
    for place in reversed(from_the_bottom(line.item.place for line in lines)):
        if place.parent:
            stored.places.append((numbers[place.parent], place.account))
            numbers[place] = len(stored.places)
    for item, _, quantity, cents, cause in lines:
        stored_line = _StoredLine(
            place=numbers[item.place],
            user=item.user,
            partition=item.partition,
            qos=item.qos,
            resource=item.resource,
            gpu_type=item.gpu_type,
            refund=item.refund,
            hourly_price=None if item.hourly_price is None else str(item.hourly_price),
            quantity=quantity,
            cents=cents,
            cause=cause,
        )
        stored.lines.append(stored_line)
    return stored


def _from_store(stored: _StoredLines, for_month: str) -> Iterator[Line]:
    places = [ROOT_PLACE]
    for parent, account in stored.places:
        places.append(place_below(places[parent], account))
    for line in stored.lines:
        item = Item(
            places[line.place],
            line.user,
            line.partition,
            line.qos,
            line.resource,
            line.gpu_type,
            line.refund,
            None if line.hourly_price is None else int(line.hourly_price),
        )
        yield Line(item, for_month, line.quantity, line.cents, line.cause)
