"""A report, and its three formats: table, CSV and JSON."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Union

BATCH_ROWS = 1000
_GIB = 1024**3

Cell = Union[str, int, float, None]
"""None is not known."""


class Report(NamedTuple):
    """A finished report, ready to be printed."""

    by: Sequence[str]
    """The names of the columns that say what a row stands for."""
    figures: Sequence[str]
    """The names of the other columns."""
    rows: Iterable[list[Cell]]
    """Each has the values of `by`, then of `figures`. They can be gone through again."""
    total: list[Cell]
    """The figures of all rows together."""
    heading: str
    hidden: Collection[str] = ()
    """The figures that a table leaves out, to fit a terminal."""
    others: list[Cell] | None = None
    """The figures of the rows below the top ones, together."""
    cost_decimals: int = 2
    """How many decimals a cost has in CSV."""
    table_breaks: Collection[str] = ()
    """The figures at which a wide table goes on below, with the names of its rows again."""
    footnotes: Sequence[str] = ()
    """What a table says below its rows."""
    decimal_columns: Collection[str] = ()
    """The figures, besides hours and costs, that a table shows with two decimals."""

    @property
    def columns(self) -> list[str]:
        return [*self.by, *self.figures]

    def dicts(self) -> Iterator[dict[str, Cell]]:
        """Give each row by the names of its columns."""
        columns = self.columns
        for row in self.rows:
            yield dict(zip(columns, row))


def csv_text(report: Report) -> Iterator[str]:
    """Give the report as CSV, a piece at a time."""
    for batch in batches(_csv_rows(report)):
        text = io.StringIO()
        csv.writer(text).writerows(batch)
        yield text.getvalue()


def _csv_rows(report: Report) -> Iterator[list[Cell]]:
    columns = report.columns
    cost_columns = [place for place, name in enumerate(columns) if _is_cost(name)]
    yield list(columns)
    for row in report.rows:
        cells = list(map(_kept_as_text, row))
        for place in cost_columns:
            if cells[place] is not None:
                cells[place] = f"{cells[place]:.{report.cost_decimals}f}"
        yield cells


def _is_cost(column: str) -> bool:
    return column.startswith("cost") or column == "amount"


def _kept_as_text(cell: Cell) -> Cell:
    """Put an apostrophe before a name that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def json_text(report: Report) -> Iterator[str]:
    """Give the report as a JSON list with an object on each line, a piece at a time."""
    yield "["
    separator = ""
    for row in report.dicts():
        yield f"{separator}\n{json.dumps(row)}"
        separator = ","
    yield "\n]\n"


def table_text(report: Report) -> Iterator[str]:
    """Give the report as an aligned table, a line at a time."""
    keys = list(enumerate(report.by))
    blocks: list[list[tuple[int, str]]] = [[]]
    for place, name in enumerate(report.figures, len(keys)):
        if name in report.table_breaks:
            blocks.append([])
        if name not in report.hidden:
            blocks[-1].append((place, name))

    yield f"{printable(report.heading)}\n"
    yield from _aligned_lines(report, keys + blocks[0])
    for figures in blocks[1:]:
        if figures:
            yield "\n"
            yield from _aligned_lines(report, keys + figures)
    if report.footnotes:
        yield "\n"
    for footnote in report.footnotes:
        yield f"{footnote}\n"


def _aligned_lines(report: Report, shown: list[tuple[int, str]]) -> Iterator[str]:
    # The rows are gone through twice, so that they need not be in memory.
    widths = [0] * len(shown)
    for line in _table_lines(report, shown):
        widths = list(map(max, widths, map(len, line)))
    cell_formats = []
    for place, width in enumerate(widths):
        alignment = "<" if place < len(report.by) else ">"
        cell_formats.append(f"{{:{alignment}{width}}}")
    line_format = "  ".join(cell_formats)
    for line in _table_lines(report, shown):
        yield line_format.format(*line).rstrip() + "\n"


def _table_lines(report: Report, shown: list[tuple[int, str]]) -> Iterator[list[str]]:
    """Give the text of each line's cells. `shown` has the place and the name of each column."""
    yield [name.removeprefix("jobs_").removesuffix("_bytes") for _, name in shown]
    for row in report.rows:
        yield [_cell_text(report, name, row[place]) for place, name in shown]
    blank_keys = [" "] * (len(report.by) - 1)
    for label, figures in (("(others)", report.others), ("total", report.total)):
        if figures:
            row = [label, *blank_keys, *figures]
            yield [_cell_text(report, name, row[place]) for place, name in shown]


def _cell_text(report: Report, column: str, cell: Cell) -> str:
    if cell is None or cell == "":
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    if column.endswith(("_efficiency", "_ratio")):
        return f"{cell:.1%}"
    if column.endswith("_bytes"):
        return f"{cell / _GIB:,.2f} GiB"
    if "_hours" in column or _is_cost(column) or column in report.decimal_columns:
        return f"{cell:,.2f}"
    return f"{cell:,.0f}"


FORMATS = {"table": table_text, "csv": csv_text, "json": json_text}


def batches(rows: Iterator[list[Cell]]) -> Iterator[list[list[Cell]]]:
    """Give the rows in lists of BATCH_ROWS."""
    while batch := list(islice(rows, BATCH_ROWS)):
        yield batch


def printable(text: str) -> str:
    """Return the text, quoted and escaped if it has a control character."""
    return text if text.isprintable() else ascii(text)
