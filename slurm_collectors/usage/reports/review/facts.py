"""The figures on the page. They are the reports' own, so the page agrees with their CSV."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ....model.usage import MEASURES, Amounts
from ... import account_tree as tree
from ...ledger.queries import CENTS, Query
from .. import costs, hours
from ..capacity import Capacities
from ..columns import USAGE, WASTE
from ..period import Period
from ..render import Report
from ..waits import Waits

WASTE_ROWS = 8

Row = dict[str, Any]


class Table:
    def __init__(self, report: Report) -> None:
        self.rows: list[Row] = list(report.dicts())
        self.total: Row = dict(zip(report.figures, report.total))
        self.by_name = {row[report.by[0]]: row for row in self.rows}


@dataclass
class Facts:
    period: Period
    accounts: dict[tuple[str, ...], Row]
    """By path in the tree, each with all below it. The empty path has the total."""
    has_rates: bool
    tables: dict[str, Table] = field(default_factory=dict)


def facts_of(period: Period, depth: int, is_brief: bool = False) -> Facts:
    """With `is_brief`, only what the next period is compared with."""
    reports: dict[str, Any] = {
        "partitions": Capacities("partition"),
        "gpu_types": Capacities("gpu_type"),
        "partition_waits": Waits("partition"),
        "size_waits": Waits("size"),
    }
    if not is_brief:
        reports["days"] = Capacities("day")
        for key in ("user", "account"):
            reports[f"{key}_waste"] = hours.Hours(key, columns=WASTE, top=WASTE_ROWS)
    tables = {name: Table(make(period)) for name, make in reports.items()}
    return Facts(period, _accounts(period, depth), bool(period.config.usage.rates), tables)


def _accounts(period: Period, depth: int) -> dict[tuple[str, ...], Row]:
    """An account that moved in the period is under each of its parents, for its time there."""
    accounts = hours.tree_of(period)
    every_row = Query(())
    price_list = costs.price_list_of(period, every_row)
    query = Query(
        ["account"],
        period.first,
        period.last,
        place=lambda day, name: json.dumps(tree.path(accounts, day, name)[1 : 1 + depth] or [name]),
        moves=tree.moves(accounts),
        prices=price_list,
    )
    sums: dict[tuple[str, ...], Amounts] = defaultdict(lambda: dict.fromkeys((*MEASURES, CENTS), 0))
    for (text,), amounts in hours.amounts_of(period, query):
        path = tuple(json.loads(text))
        for level in range(len(path) + 1):
            hours.add(sums[path[:level]], amounts)
    hours.note_blanks(period, sums[()])
    if price_list:
        costs.note_free_hours(period, every_row, price_list)
    known = hours.known_in(period, price_list)
    rows: dict[tuple[str, ...], Row] = {
        path: dict(zip(USAGE.names, USAGE.of(amounts, known))) for path, amounts in sums.items()
    }

    def rank(path: tuple[str, ...]) -> list[tuple[float, float, str]]:
        above = (path[: level + 1] for level in range(len(path)))
        return [(-sums[each][CENTS], -sums[each]["cpu_seconds"], each[-1]) for each in above]

    return {path: rows[path] for path in sorted(rows, key=rank)}
