"""The figures on the page. They are the reports' own, so the page agrees with their CSV."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...account_tree import Place
from ..capacity import CapacityReport
from ..hours import HoursReport
from ..period import Period
from ..render import Report
from ..selection import Selection
from ..waits import WaitsReport
from ..waste import WasteReport
from .accounts import AccountRow, account_rows

USER_ROWS = 20
WASTE_ROWS = 8
# The first of these that is known ranks the rows.
_OTHER_WASTE = ("cost_unused", "gpu_hours_unused", "memory_gib_hours_unused")

Row = dict[str, Any]
"""A report's cells, by the names of their columns."""


class Table:
    """A report, as the template looks things up in it."""

    def __init__(self, report: Report) -> None:
        self.rows: list[Row] = list(report.dicts())
        self.total: Row = dict(zip(report.figures, report.total))
        key = report.by[0]
        self.by_name = {row[key]: row for row in self.rows}


class Scope(NamedTuple):
    """What the page is to show."""

    accounts: Sequence[str]
    """With any, only these and those below them."""
    depth: int
    by: Sequence[str]
    """The keys that each get a table, such as `month`."""
    shows_names: bool


class Facts(NamedTuple):
    """All that the page shows of one range of days."""

    periods: Sequence[Period]
    """One for each cluster."""
    scope: Scope
    accounts: dict[Place, AccountRow]
    """In the page's order."""
    has_rates: bool
    currency: str
    tables: dict[str, Table]


def facts_of(periods: Sequence[Period], scope: Scope, only_to_compare: bool = False) -> Facts:
    """Run the page's reports. `only_to_compare` leaves out those that show no change."""
    account = list(scope.accounts) or None
    tables = {
        "usage": Table(HoursReport("cluster", account=account)(*periods)),
        "partitions": Table(CapacityReport("partition")(*periods)),
        "gpu_types": Table(CapacityReport("gpu_type")(*periods)),
        "partition_waits": Table(WaitsReport("partition")(*periods)),
        "size_waits": Table(WaitsReport("size")(*periods)),
    }
    if not only_to_compare:
        tables["days"] = Table(CapacityReport("day")(*periods))
        for key in scope.by:
            tables[f"usage_by_{key}"] = Table(HoursReport(key, account=account)(*periods))
            tables[f"capacity_by_{key}"] = Table(CapacityReport(key)(*periods))
        if account and scope.shows_names:
            tables["users"] = Table(HoursReport("user", account=account, top=USER_ROWS)(*periods))
        tables.update(_waste_tables(periods, scope))
    filters = {"account": scope.accounts} if account else {}
    selection = Selection(periods, (), filters, depth=None)
    accounts = account_rows(selection, scope.accounts, scope.depth)
    return Facts(periods, scope, accounts, selection.has_rates, selection.currency, tables)


def _waste_tables(periods: Sequence[Period], scope: Scope) -> dict[str, Table]:
    """Return the largest waste of CPUs, then of the rest if any is known, then of single jobs."""
    account = list(scope.accounts) or None

    def largest(key: str, column: str) -> Table:
        return Table(WasteReport(key, sort=column, top=WASTE_ROWS, account=account)(*periods))

    keys = ["user", "account"] if scope.shows_names else ["account"]
    tables = {f"{key}_waste": largest(key, "cpu_hours_unused") for key in keys}
    total = tables["account_waste"].total
    known = [column for column in _OTHER_WASTE if total[column] is not None]
    if known:
        for key in (*keys, "partition"):
            tables[f"{key}_other_waste"] = largest(key, known[0])

    # Only money puts CPUs and GPUs on one scale.
    job_columns = ["cost_unused"]
    if total["cost_unused"] is None:
        job_columns = ["cpu_hours_unused", "gpu_hours_unused"]
    for column in job_columns:
        if total[column] is not None:
            tables[f"jobs_by_{column}"] = largest("job", column)
    return tables
