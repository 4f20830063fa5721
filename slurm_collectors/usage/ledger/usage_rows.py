"""The tables of daily and monthly totals. A month's rows are always the sums of its days'."""

from __future__ import annotations

import sqlite3
from datetime import date
from typing import NamedTuple

from ...model.usage import KEYS, MEASURES, WASTE_MEASURES
from .records import Rows, Weights

# `partition` is a keyword of SQL, so the keys are quoted.
KEY_COLUMNS = ", ".join(f'"{key}"' for key in KEYS)
_ALL_COLUMNS = f"period, {KEY_COLUMNS}, {', '.join(MEASURES)}"
_HAS_KEYS = " AND ".join(f'"{key}" = ?' for key in KEYS)


class Tables(NamedTuple):
    """Two tables that have KEYS and the same measures, by day and by month."""

    daily: str
    monthly: str
    measures: tuple[str, ...]


USAGE = Tables("usage_daily", "usage_monthly", MEASURES)
WASTE = Tables("usage_waste_daily", "usage_waste_monthly", WASTE_MEASURES)


def placeholders(count: int) -> str:
    """Return `?, ?, ?` for so many values of a statement."""
    return ", ".join(["?"] * count)


def read_day(sql: sqlite3.Connection, day: date, tables: Tables = USAGE) -> Rows:
    """Return the day's rows. A measure that format 1 did not have reads 0."""
    measures = ", ".join(f"ifnull({measure}, 0)" for measure in tables.measures)
    statement = f"SELECT {KEY_COLUMNS}, {measures} FROM {tables.daily} WHERE period = ?"
    width = len(KEYS)
    return {row[:width]: list(row[width:]) for row in sql.execute(statement, (str(day),))}


def replace_day(sql: sqlite3.Connection, day: date, rows: Rows, tables: Tables = USAGE) -> None:
    """Make these the day's rows, by adding the differences to the day and to its month."""
    measures = tables.measures
    old_rows = read_day(sql, day, tables)
    if old_rows:
        differences = _differences(old_rows, rows, len(measures))
        fallen_keys = [key for key, difference in differences.items() if min(difference) < 0]
    else:
        # As on every day of a backfill, whose rows are nearly as many as its jobs.
        differences = {key: row for key, row in rows.items() if any(row)}
        fallen_keys = []
    marks = placeholders(1 + len(KEYS) + len(measures))
    columns = f"period, {KEY_COLUMNS}, {', '.join(measures)}"
    additions = ", ".join(f"{name} = ifnull({name}, 0) + excluded.{name}" for name in measures)
    is_empty = " AND ".join(f"{name} = 0" for name in measures)
    for table, period in ((tables.daily, str(day)), (tables.monthly, f"{day:%Y-%m}")):
        sql.executemany(
            f"INSERT INTO {table} ({columns}) VALUES ({marks})"
            f" ON CONFLICT (period, {KEY_COLUMNS}) DO UPDATE SET {additions}",
            ((period, *key, *difference) for key, difference in differences.items()),
        )
        sql.executemany(
            f"DELETE FROM {table} WHERE period = ? AND {_HAS_KEYS} AND {is_empty}",
            ((period, *key) for key in fallen_keys),
        )


def _differences(old_rows: Rows, new_rows: Rows, width: int) -> Rows:
    """Return what must be added to each old row that is not yet the new one."""
    zeros = [0] * width
    differences = {}
    for key in {**old_rows, **new_rows}:
        old_row = old_rows.get(key, zeros)
        new_row = new_rows.get(key, zeros)
        if new_row != old_row:
            differences[key] = [new - old for new, old in zip(new_row, old_row)]
    return differences


def reweigh(sql: sqlite3.Connection, weights: Weights) -> None:
    """Compute every day's weighted GPU time anew, and sum the months again."""
    sql.create_function("weigh", 2, weights.apply)
    sql.execute(
        "UPDATE usage_daily SET gpu_weighted_seconds = weigh(gpu_type, gpu_seconds)"
        " WHERE gpu_seconds > 0"
    )
    sums = ", ".join(f"sum({measure})" for measure in MEASURES)
    sql.execute(
        f"INSERT OR REPLACE INTO usage_monthly ({_ALL_COLUMNS})"
        f" SELECT substr(period, 1, 7) AS month, {KEY_COLUMNS}, {sums}"
        f" FROM usage_daily GROUP BY month, {KEY_COLUMNS}"
    )
