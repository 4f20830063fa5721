"""A report, and its three forms: table, CSV and JSON."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, Union

BATCH_ROWS = 1000

Cell = Union[str, int, float, None]


class Report(NamedTuple):
    by: Sequence[str]
    figures: Sequence[str]
    rows: Iterable[list[Cell]]
    """The values of `by`, then of `figures`. None is not known. They can be gone through again."""
    total: list[Cell]
    heading: str
    """The cluster and the period."""
    hidden: Collection[str] = ()
    """The figures that a table leaves out, to fit a terminal."""
    others: list[Cell] | None = None
    """The figures of the rows below the top ones."""

    def dicts(self) -> Iterator[dict[str, Cell]]:
        columns = (*self.by, *self.figures)
        return (dict(zip(columns, row)) for row in self.rows)


def csv_text(report: Report) -> Iterator[str]:
    width, columns = len(report.by), [*report.by, *report.figures]

    def cells(row: list[Cell]) -> list[Cell]:
        if columns[-1] == "cost" and row[-1] is not None:
            row = [*row[:-1], f"{row[-1]:.2f}"]
        return [*map(_inert, row[:width]), *row[width:]]

    for batch in batches(chain([list[Cell](columns)], map(cells, report.rows))):
        text = io.StringIO()
        csv.writer(text).writerows(batch)
        yield text.getvalue()


def json_text(report: Report) -> Iterator[str]:
    yield "["
    for at, row in enumerate(report.dicts()):
        yield f"{',' if at else ''}\n{json.dumps(row)}"
    yield "\n]\n"


def table_text(report: Report) -> Iterator[str]:
    width = len(report.by)
    sums: list[list[Cell]] = [
        [name, *[" "] * (width - 1), *figures]
        for name, figures in (("(others)", report.others), ("total", report.total))
        if figures
    ]
    columns = [
        (at, name)
        for at, name in enumerate((*report.by, *report.figures))
        if name not in report.hidden
    ]

    def lines() -> Iterator[list[str]]:
        yield [name.removeprefix("jobs_") for _, name in columns]
        for row in chain(report.rows, sums):
            yield [_shown(name, row[at]) for at, name in columns]

    sizes = [0] * len(columns)
    for line in lines():
        sizes = list(map(max, sizes, map(len, line)))
    form = "  ".join(f"{{:{'<' if at < width else '>'}{size}}}" for at, size in enumerate(sizes))
    yield f"{printable(report.heading)}\n"
    for line in lines():
        yield form.format(*line) + "\n"


STREAMS = {"table": table_text, "csv": csv_text, "json": json_text}


def batches(rows: Iterator[list[Cell]]) -> Iterator[list[list[Cell]]]:
    return iter(lambda: list(islice(rows, BATCH_ROWS)), [])


def printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _shown(column: str, cell: Cell) -> str:
    if cell is None or cell == "":
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    if column.endswith(("_efficiency", "_ratio")):
        return f"{cell:.1%}"
    return f"{cell:,.2f}" if "_hours" in column or column == "cost" else f"{cell:,.0f}"
