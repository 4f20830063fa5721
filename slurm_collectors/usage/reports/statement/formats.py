"""A statement as a table, CSV, JSON or a page, and the name of its file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Callable
from urllib.parse import quote

from .. import render
from ..html import number, template_of
from ..render import Cell, Report, printable
from . import wording
from .rows import KINDS, Row, Statement

COLUMNS = (
    "cluster",
    "month",
    "account",
    "user",
    "kind",
    "resource",
    "quantity",
    "unit_price",
    "amount",
    "currency",
    "job_account",
    "partition",
    "qos",
    "gpu_type",
    "for_month",
    "refund",
    "cause",
    "status",
)
# A file's name has at most 255 bytes.
_LONGEST_NAME = 200


def as_report(statement: Statement) -> Report:
    """Return the rows with COLUMNS, each of which stands alone."""
    rows = [_cells(statement, row) for row in statement.rows]
    return Report(by=(), figures=COLUMNS, rows=rows, total=[], heading="")


def _cells(statement: Statement, row: Row) -> list[Cell]:
    key = row.key
    return [
        row.month.cluster,
        row.month.month,
        statement.account,
        key.user,
        key.kind,
        f"{key.resource}s",
        row.hours,
        float(wording.exact_price(row)),
        row.cents / 100,
        statement.currency or None,
        key.job_account,
        _names(row.partitions),
        _names(row.qos),
        key.gpu_type or None,
        key.for_month,
        key.refund or None,
        key.cause or None,
        "final" if row.month.is_closed else "provisional",
    ]


def _names(names: tuple[str, ...]) -> str:
    return ",".join(sorted(names))


def _names_of_row(row: Row) -> dict[str, str]:
    """Return the cells that say whose a row is, and where it ran."""
    return {
        "month": row.month.month,
        "cluster": row.month.cluster,
        "account": row.key.job_account,
        "user": row.key.user,
        "partition": _names(row.partitions),
        "qos": _names(row.qos),
    }


def _telling_names(statement: Statement) -> list[str]:
    """Return the columns of `_names_of_row` that are worth showing to a reader."""
    all_names = [_names_of_row(row) for row in statement.rows]
    columns = []
    for column in ("month", "cluster", "account", "user", "partition", "qos"):
        values = {names[column] for names in all_names}
        if column == "account":
            values.add(statement.account)
        if column == "user" or len(values) > 1:
            columns.append(column)
    return columns


def table_text(statement: Statement) -> Iterator[str]:
    """Give the statement as text, a line at a time."""
    if statement.title:
        yield f"{printable(statement.title)}\n"
    yield printable(f"Statement for account {statement.account}: {wording.subject(statement)}")
    yield "\n"
    columns = _telling_names(statement)
    rows: list[list[Cell]] = []
    for row in statement.rows:
        names = _names_of_row(row)
        what = [row.key.kind, *[names[column] for column in columns], wording.resource(row)]
        rows.append([*what, row.hours, wording.unit_price(row), row.cents / 100, _cause(row)])
    yield from render.table_text(
        Report(
            by=["kind", *columns, "resource"],
            figures=("quantity", "unit_price", "amount", "cause"),
            rows=rows,
            total=[" ", " ", statement.cents / 100, " "],
            heading=f"{wording.status(statement)} {wording.coverage(statement)}",
            hidden=[] if any(row.key.kind != "charge" for row in statement.rows) else ["cause"],
            footnotes=[printable(text) for text in _footnotes(statement)],
            decimal_columns=["quantity"],
        )
    )


def _cause(row: Row) -> str:
    """Return text such as `node_failed` for a credit, or `2025-09 price` for an adjustment."""
    key = row.key
    words = [key.for_month, key.cause, key.refund] if key.cause else [key.refund]
    return " ".join(words).strip() or " "


def _footnotes(statement: Statement) -> Iterator[str]:
    for label, cents in wording.subtotals(statement).items():
        yield f"{label}: {cents / 100:,.2f}"
    yield f"Total: {statement.cents / 100:,.2f} {statement.currency}".rstrip()
    for name, budget in wording.budgets(statement):
        if budget.used is None:
            yield f"Budget in {name}: {budget.budget:,.2f}; its use is not known"
        else:
            used = f"{budget.used:,.2f} of {budget.budget:,.2f} used"
            yield f"Budget in {name}: {used}, {budget.left:,.2f} left"
    yield from wording.notes(statement)


def html_text(statement: Statement) -> Iterator[str]:
    """Give the statement as one page, which needs no network and no script."""
    yield template_of(__package__).render(
        statement=statement,
        wording=wording,
        columns=_telling_names(statement),
        names_of=_names_of_row,
        rows_by_kind={
            kind: [row for row in statement.rows if row.key.kind == kind] for kind in KINDS
        },
        money=lambda cents: number(cents / 100, ",.2f"),
    )


FORMATS: dict[str, Callable[[Statement], Iterator[str]]] = {
    "table": table_text,
    "csv": lambda statement: render.csv_text(as_report(statement)),
    "json": lambda statement: render.json_text(as_report(statement)),
    "html": html_text,
}
SUFFIXES = {"table": ".txt", "csv": ".csv", "json": ".json", "html": ".html"}


def file_name(statement: Statement, format_name: str) -> str:
    """Return a name such as `2025-10-physics.html`. No two accounts get the same one."""
    months = statement.months[0].month
    if statement.months[-1].month != months:
        months += f"-to-{statement.months[-1].month}"
    # So a slash in an account's name is no folder, and a line break no line break.
    account = quote(statement.account, safe="", errors="backslashreplace")
    if len(account) > _LONGEST_NAME:
        digest = hashlib.sha256(account.encode()).hexdigest()[:16]
        account = f"{account[:_LONGEST_NAME]}+{digest}"
    return f"{months}-{account}{SUFFIXES[format_name]}"
