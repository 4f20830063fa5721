"""Sums of the ledger's rows, from whole months where it can and from days where it must."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Callable, NamedTuple

from ...model.usage import DETAILS, KEYS, MEASURES, UNDETAILED
from ..days import ONE_DAY, month_of
from ..rates.price_list import PRICED, PriceList
from .upgrade import KEY_COLUMNS

GROUPINGS = {**{key: f'"{key}"' for key in KEYS}, "day": "period", "month": "substr(period, 1, 7)"}
CENTS = "cents"


class Query(NamedTuple):
    by: Sequence[str]
    first: date | None = None
    last: date | None = None
    measures: Sequence[str] = MEASURES
    only: Mapping[str, Sequence[str]] = {}
    """For some of KEYS, the values to keep."""
    place: Callable[[str, str], str | None] | None = None
    """From a day and an account to the name that it counts under, or None to leave it out."""
    moves: Collection[str] = ()
    """The days from which `place` gives other answers."""
    prices: PriceList | None = None
    """With these, CENTS follows the measures."""


class _Span(NamedTuple):
    table: str
    first: str
    last: str


def sorted_sums(
    sql: sqlite3.Connection, query: Query, has_details: bool
) -> Iterator[tuple[tuple[str, ...], list[int]]]:
    """In order, one at a time. SQLite sorts on disk what outgrows its cache."""

    def column(measure: str) -> str:
        if has_details or measure not in (*DETAILS, UNDETAILED):
            return measure
        return "1" if measure == UNDETAILED else "0"

    changes = [*query.moves, *(query.prices.changes if query.prices else ())]
    spans = _spans(query.first, query.last, changes, with_months="day" not in query.by)
    # The rows keep Slurm's spelling of a user, of which there may be several.
    keys = {**GROUPINGS, "user": "canonical_user(user)"}
    conditions = ["period BETWEEN ? AND ?"]
    if place := query.place:
        sql.create_function("place", 2, cache(lambda period, name: place(_day(period), name)))
        keys["account"] = "place(period, account)"
        conditions.append("place(period, account) IS NOT NULL")
    for key, allowed in query.only.items():
        column_name = keys["user"] if key == "user" else GROUPINGS[key]
        conditions.append(f"{column_name} IN ({', '.join('?' * len(allowed))})")
    measures = [*map(column, query.measures), *["0"] * bool(query.prices)]
    sources = [(span, measures) for span in spans]
    if query.prices:
        _price(sql, query.prices, spans, list(map(column, PRICED)))
        sources.append((_Span("costs", "0", "9999"), [*["0"] * len(query.measures), CENTS]))
    named = "".join(f"{keys[key]} AS k{n}, " for n, key in enumerate(query.by))
    parts = " UNION ALL ".join(
        f"SELECT {named}{', '.join(f'{value} AS m{n}' for n, value in enumerate(values))}"
        f" FROM {span.table} WHERE {' AND '.join(conditions)}"
        for span, values in sources
    )
    names = [f"k{n}" for n in range(len(query.by))]
    sums = [f"ifnull(sum(m{n}), 0)" for n in range(len(measures))]
    order = f" GROUP BY {', '.join(names)} ORDER BY {', '.join(names)}" if names else ""
    wanted = [value for values in query.only.values() for value in values]
    bound = [value for span, _ in sources for value in (span.first, span.last, *wanted)]
    for row in sql.execute(f"SELECT {', '.join(names + sums)} FROM ({parts}){order}", bound):
        yield row[: len(names)], list(row[len(names) :])


def _price(
    sql: sqlite3.Connection, prices: PriceList, spans: Sequence[_Span], measures: Sequence[str]
) -> None:
    """Fills the table `costs`. A day's cents depend on the earlier days of its month."""
    sql.execute(f"CREATE TEMP TABLE IF NOT EXISTS costs (period, {KEY_COLUMNS}, {CENTS})")
    sql.execute("DELETE FROM costs")
    amounts = ", ".join(f"ifnull({measure}, 0)" for measure in measures)
    for table, first, last in spans:
        rows = sql.execute(
            f"SELECT period, {KEY_COLUMNS}, {amounts} FROM {table} WHERE period BETWEEN ? AND ?"
            f" ORDER BY substr(period, 1, 7), {KEY_COLUMNS}, period",
            (first[:7], last),
        )
        sql.executemany(
            f"INSERT INTO costs (period, {KEY_COLUMNS}, {CENTS})"
            f" VALUES ({', '.join('?' * (len(KEYS) + 2))})",
            (row for row in prices.share_out(rows) if row[0] >= first),
        )


def _day(period: str) -> str:
    return f"{period}-01"[:10]


def _spans(
    first: date | None, last: date | None, changes: Collection[str], with_months: bool
) -> list[_Span]:
    """Tables and the periods in them that cover the days. A month with a change is read by day."""
    first = max(first or date.min, date(1970, 1, 1))
    last = min(last or date.max, date(9000, 12, 31))
    split = sorted({day[:7] for day in changes if day and not day.endswith("-01")})
    split = [month for month in split if str(first)[:7] <= month <= str(last)[:7]]
    # The first and last days of the whole months.
    since, until = month_of(first - ONE_DAY)[1] + ONE_DAY, month_of(last + ONE_DAY)[0] - ONE_DAY
    if not with_months or since > until or len(split) > 20:
        return [_Span("usage_daily", str(first), str(last))]
    spans = [
        _Span("usage_daily", str(first), str(since - ONE_DAY)),
        _Span("usage_daily", str(until + ONE_DAY), str(last)),
    ]
    for begins, ends in (month_of(date.fromisoformat(_day(month))) for month in split):
        if since <= begins <= until:
            spans.append(_Span("usage_monthly", str(since)[:7], str(begins - ONE_DAY)[:7]))
            spans.append(_Span("usage_daily", str(begins), str(ends)))
            since = ends + ONE_DAY
    spans.append(_Span("usage_monthly", str(since)[:7], str(until)[:7]))
    return [span for span in spans if span.first <= span.last]
