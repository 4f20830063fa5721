"""Sums of the ledger's rows, from whole months where it can and from days where it must."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Callable, NamedTuple

from ...model.usage import (
    DETAILS,
    KEYS,
    MEASURES,
    NODE_MEASURES,
    PRICED_MEASURES,
    UNDETAILED,
    WASTE_MEASURES,
)
from ...model.users import canonical_user
from ..days import ONE_DAY, first_day_of, month_of, month_text
from .usage_rows import KEY_COLUMNS, USAGE, WASTE, placeholders

if TYPE_CHECKING:
    from ..rates.price_list import PriceList

GROUPINGS = {
    "partition": '"partition"',
    "account": '"account"',
    # The rows keep Slurm's spelling of a user, of which there may be several.
    "user": 'canonical_user("user")',
    "qos": '"qos"',
    "gpu_type": '"gpu_type"',
    "day": "period",
    "month": "substr(period, 1, 7)",
    "quarter": "substr(period, 1, 4) || '-Q' || ((substr(period, 6, 2) + 2) / 3)",
    "year": "substr(period, 1, 4)",
}
"""What sums can be grouped by, and its SQL."""
PERIOD = "period"
"""Groups by the day or the month that was read. With prices, all of one has the same prices."""
OWN_ACCOUNT = "own_account"
"""Groups by the job's own account, whatever it is rolled up to."""
CENTS = "cents"
"""The name of the cost, where it stands among the measures."""

# With more months than this to be read by day, one pass over all the days is simpler.
_MOST_SPLIT_MONTHS = 20
# The ends of "all time". Both leave room for a step to the next month.
_EARLIEST_DAY = date(1970, 1, 1)
_LATEST_DAY = date(9000, 12, 31)


class Query(NamedTuple):
    """Which sums are wanted. With no first day and no last, it covers all time."""

    by: Sequence[str]
    """Some of GROUPINGS, PERIOD and OWN_ACCOUNT. With none, there is one row."""
    first: date | None = None
    last: date | None = None
    measures: Sequence[str] = MEASURES
    """Any of MEASURES and WASTE_MEASURES."""
    filters: Mapping[str, Sequence[str]] = {}
    """For some of KEYS, the values to keep."""
    roll_up: Callable[[str, str], str | None] | None = None
    """From a day and an account to the name that it counts under, or None to leave it out."""
    cuts: Collection[str] = ()
    """The days that must begin a PERIOD, such as those from which `roll_up` gives other answers."""
    prices: PriceList | None = None
    """With these, CENTS follows the measures."""


class _Span(NamedTuple):
    """A range of periods in one table, with both ends included."""

    table: str
    first: str
    last: str


_ALL_COSTS = _Span("costs", "0", "9999")


def add_functions(sql: sqlite3.Connection) -> None:
    """Give the connection the functions that GROUPINGS use."""
    sql.create_function("canonical_user", 1, canonical_user)


def sorted_sums(
    sql: sqlite3.Connection, query: Query, ledger_format: int
) -> Iterator[tuple[tuple[str, ...], list[int]]]:
    """Give the values of `query.by` with their sums, in order and one at a time.

    SQLite sorts on disk what outgrows its cache.
    """
    spans = _spans_of(query)
    waste_spans = [_in_waste_tables(span) for span in spans] if ledger_format >= 3 else []
    columns = [_column(measure, ledger_format) for measure in query.measures]
    sources = [(span, columns) for span in spans]
    if not set(query.measures).isdisjoint(WASTE_MEASURES):
        waste_columns = [name if name in WASTE_MEASURES else "0" for name in query.measures]
        sources.extend((span, waste_columns) for span in waste_spans)
    if query.roll_up:
        _add_roll_up(sql, query.roll_up)
    if query.prices:
        held = [f"ifnull({_column(name, ledger_format)}, 0)" for name in PRICED_MEASURES]
        _fill_costs(sql, query, query.prices, spans, ", ".join(held))
        # The ledger's rows bring no cents, and those of `costs` bring nothing else.
        zeros = ["0"] * len(columns)
        sources = [(span, [*span_columns, "0"]) for span, span_columns in sources]
        sources.append((_ALL_COSTS, [*zeros, CENTS]))

    statement, values = _statement(query, sources)
    width = len(query.by)
    for row in sql.execute(statement, values):
        yield row[:width], list(row[width:])


def _column(measure: str, ledger_format: int) -> str:
    """Return the SQL for a measure, or a constant for one that usage_daily has no column for."""
    if measure in WASTE_MEASURES:
        return "0"
    if measure in NODE_MEASURES and ledger_format < 4:
        return "0"
    if ledger_format >= 2:
        return measure
    if measure == UNDETAILED:
        return "1"
    if measure in DETAILS:
        return "0"
    return measure


def _add_roll_up(sql: sqlite3.Connection, roll_up: Callable[[str, str], str | None]) -> None:
    @cache
    def roll_up_in_period(period: str, account: str) -> str | None:
        return roll_up(first_day_of(period), account)

    sql.create_function("roll_up", 2, roll_up_in_period)


# SELECT key0, ifnull(sum(measure0), 0) FROM (
#     SELECT "qos" AS key0, cpu_seconds AS measure0 FROM usage_daily WHERE ...
#     UNION ALL SELECT "qos" AS key0, cpu_seconds AS measure0 FROM usage_monthly WHERE ...
# ) GROUP BY key0 ORDER BY key0
def _statement(query: Query, sources: list[tuple[_Span, list[str]]]) -> tuple[str, list[str]]:
    """Return the SQL that sums these columns of these spans, and the values that it takes."""
    groupings = {**GROUPINGS, PERIOD: "period", OWN_ACCOUNT: '"account"'}
    if query.roll_up:
        groupings["account"] = "roll_up(period, account)"
    where, filter_values = _conditions(query)

    keys = [f"{groupings[key]} AS key{number}" for number, key in enumerate(query.by)]
    selects = []
    values: list[str] = []
    for span, columns in sources:
        measures = [f"{column} AS measure{number}" for number, column in enumerate(columns)]
        selects.append(f"SELECT {', '.join(keys + measures)} FROM {span.table} WHERE {where}")
        values.extend([span.first, span.last, *filter_values])

    measure_count = len(query.measures)
    if query.prices:
        measure_count += 1
    key_names = [f"key{number}" for number in range(len(query.by))]
    sums = [f"ifnull(sum(measure{number}), 0)" for number in range(measure_count)]
    statement = f"SELECT {', '.join(key_names + sums)} FROM ({' UNION ALL '.join(selects)})"
    if key_names:
        statement += f" GROUP BY {', '.join(key_names)} ORDER BY {', '.join(key_names)}"
    return statement, values


def _conditions(query: Query, with_roll_up: bool = True) -> tuple[str, list[str]]:
    """Return a WHERE clause, and the values that it takes after a span's first and last period."""
    conditions = ["period BETWEEN ? AND ?"]
    if query.roll_up and with_roll_up:
        conditions.append("roll_up(period, account) IS NOT NULL")
    values: list[str] = []
    for key, names in query.filters.items():
        conditions.append(f"{GROUPINGS[key]} IN ({placeholders(len(names))})")
        values.extend(names)
    return " AND ".join(conditions), values


def _fill_costs(
    sql: sqlite3.Connection, query: Query, prices: PriceList, spans: Sequence[_Span], amounts: str
) -> None:
    """Fill the temporary table `costs` with the cents of the query's rows in some spans.

    `amounts` is the SQL for a row's PRICED_MEASURES.
    """
    sql.execute(f"CREATE TEMP TABLE IF NOT EXISTS costs (period, {KEY_COLUMNS}, {CENTS})")
    sql.execute("DELETE FROM costs")
    # An account that moves within a month may be wanted on only some of its days.
    months_with_cuts = {month_text(day) for day in query.cuts if day and not day.endswith("-01")}
    for span in spans:
        has_cut = any(month_text(span.first) <= month <= span.last for month in months_with_cuts)
        conditions, filter_values = _conditions(query, with_roll_up=not has_cut)
        # A day's cents depend on the earlier days of its month, so those are priced too.
        rows = sql.execute(
            f"SELECT period, {KEY_COLUMNS}, {amounts} FROM {span.table}"
            f" WHERE {conditions}"
            f" ORDER BY substr(period, 1, 7), {KEY_COLUMNS}, period",
            (month_text(span.first), span.last, *filter_values),
        )
        sql.executemany(
            f"INSERT INTO costs (period, {KEY_COLUMNS}, {CENTS})"
            f" VALUES ({placeholders(len(KEYS) + 2)})",
            prices.cost_rows(rows, from_period=span.first),
        )


def _spans_of(query: Query) -> list[_Span]:
    """Return spans that cover each of the query's days once, with as few rows as may be."""
    first = max(query.first or _EARLIEST_DAY, _EARLIEST_DAY)
    last = min(query.last or _LATEST_DAY, _LATEST_DAY)
    split_months = [month for month in _split_months(query) if month_of(first)[0] <= month <= last]
    # The first and the last day of the months that lie wholly within the range.
    _, end_of_month_before = month_of(first - ONE_DAY)
    start_of_month_after, _ = month_of(last + ONE_DAY)
    since = end_of_month_before + ONE_DAY
    until = start_of_month_after - ONE_DAY
    if "day" in query.by or since > until or len(split_months) > _MOST_SPLIT_MONTHS:
        return [_days(first, last)]

    spans = [_days(first, since - ONE_DAY), _days(until + ONE_DAY, last)]
    for month in split_months:
        if since <= month <= until:
            _, end_of_month = month_of(month)
            spans.append(_months(since, month - ONE_DAY))
            spans.append(_days(month, end_of_month))
            since = end_of_month + ONE_DAY
    spans.append(_months(since, until))
    return [span for span in spans if span.first <= span.last]


def _split_months(query: Query) -> list[date]:
    """Return the first day of each month that has a cut or a change of prices in its middle."""
    changes = set(query.cuts)
    if query.prices:
        changes.update(query.prices.changes)
    days = [date.fromisoformat(day) for day in changes if day]
    return sorted({day.replace(day=1) for day in days if day.day != 1})


def _in_waste_tables(span: _Span) -> _Span:
    table = WASTE.daily if span.table == USAGE.daily else WASTE.monthly
    return span._replace(table=table)


def _days(first: date, last: date) -> _Span:
    return _Span(USAGE.daily, str(first), str(last))


def _months(first: date, last: date) -> _Span:
    return _Span(USAGE.monthly, month_text(str(first)), month_text(str(last)))
