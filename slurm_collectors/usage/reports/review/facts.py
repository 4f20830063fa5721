"""The figures on the page. They are the reports' own, so the page agrees with their CSV."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any, Callable, NamedTuple

from ....model.usage import Amounts
from ... import account_tree
from ...ledger.queries import CENTS, Query
from .. import costs, hours
from ..capacity import CapacityReport
from ..columns import USAGE
from ..period import Period
from ..ranking import add_amounts, no_amounts
from ..render import Report
from ..waits import WaitsReport
from ..waste import WasteReport

WASTE_ROWS = 8
# The first of these that is known ranks the rows.
_OTHER_WASTE = ("cost_unused", "gpu_hours_unused", "memory_gib_hours_unused")

Row = dict[str, Any]
"""A report's cells, by the names of their columns."""
AccountPath = tuple[str, ...]
"""The accounts from just below root down to one. The empty path is the whole cluster."""


class Table:
    """A report, as the template looks things up in it."""

    def __init__(self, report: Report) -> None:
        self.rows: list[Row] = list(report.dicts())
        self.total: Row = dict(zip(report.figures, report.total))
        key = report.by[0]
        self.by_name = {row[key]: row for row in self.rows}


class Facts(NamedTuple):
    """All that the page shows of one period."""

    period: Period
    accounts: dict[AccountPath, Row]
    """Each account with all below it, in the page's order."""
    has_rates: bool
    tables: dict[str, Table]


def facts_of(period: Period, depth: int, only_to_compare: bool = False) -> Facts:
    """Run the page's reports. `only_to_compare` leaves out those that show no change."""
    reports: dict[str, Callable[[Period], Report]] = {
        "partitions": CapacityReport("partition"),
        "gpu_types": CapacityReport("gpu_type"),
        "partition_waits": WaitsReport("partition"),
        "size_waits": WaitsReport("size"),
    }
    if not only_to_compare:
        reports["days"] = CapacityReport("day")
    tables = {name: Table(report(period)) for name, report in reports.items()}
    if not only_to_compare:
        tables.update(_waste_tables(period))
    has_rates = bool(period.config.usage.rates)
    return Facts(period, _accounts(period, depth), has_rates, tables)


def _waste_tables(period: Period) -> dict[str, Table]:
    """Return the largest waste of CPUs, then of the rest if any is known, then of single jobs."""

    def largest(key: str, column: str) -> Table:
        return Table(WasteReport(key, sort=column, top=WASTE_ROWS)(period))

    tables = {f"{key}_waste": largest(key, "cpu_hours_unused") for key in ("user", "account")}
    total = tables["user_waste"].total
    known = [column for column in _OTHER_WASTE if total[column] is not None]
    if known:
        for key in ("user", "account", "partition"):
            tables[f"{key}_other_waste"] = largest(key, known[0])

    # Only money puts CPUs and GPUs on one scale.
    job_columns = ["cost_unused"]
    if total["cost_unused"] is None:
        job_columns = ["cpu_hours_unused", "gpu_hours_unused"]
    for column in job_columns:
        if total[column] is not None:
            tables[f"jobs_by_{column}"] = largest("job", column)
    return tables


def _accounts(period: Period, depth: int) -> dict[AccountPath, Row]:
    """Return the account tree's rows, down to `depth`.

    An account that moved in the period is under each of its parents, for its time there.
    """
    tree = hours.tree_of(period)
    every_row = Query(())
    price_list = costs.price_list_of(period, every_row)

    def path_as_json(day: str, account: str) -> str:
        # SQLite groups by text. Jobs of root itself get a row of their own.
        below_root = account_tree.path_to(tree, day, account)[1:]
        return json.dumps(below_root[:depth] or [account])

    query = Query(
        ["account"],
        period.first,
        period.last,
        roll_up=path_as_json,
        account_moves=account_tree.days_of_moves(tree),
        prices=price_list,
    )
    sums: dict[AccountPath, Amounts] = defaultdict(no_amounts)
    total = sums[()]
    for (text,), amounts in hours.sums_of(period, query):
        add_amounts(total, amounts)
        for path in _with_ancestors(tuple(json.loads(text))):
            add_amounts(sums[path], amounts)

    hours.note_blanks(period, total)
    if price_list:
        costs.note_free_hours(period, every_row, price_list)
    known = hours.known_in(period, price_list)
    in_order = sorted(sums, key=lambda path: _place_on_page(path, sums))
    return {path: dict(zip(USAGE.names, USAGE.cells(sums[path], known))) for path in in_order}


def _with_ancestors(path: AccountPath) -> list[AccountPath]:
    """Return the paths of the accounts above this one, from the top, and then its own."""
    return [path[:length] for length in range(1, len(path) + 1)]


def _place_on_page(
    path: AccountPath, sums: dict[AccountPath, Amounts]
) -> list[tuple[float, float, AccountPath]]:
    """Return a sort key that puts each account below its parent, and the dearest sibling first."""
    place = []
    for ancestor in _with_ancestors(path):
        amounts = sums[ancestor]
        place.append((-amounts[CENTS], -amounts["cpu_seconds"], ancestor))
    return place
