"""Draws tables with rich, in such a way that a name cannot steer the terminal."""

from __future__ import annotations

import os
import re
from typing import IO, TextIO

import rich.table
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.text import Text

from ...tables import Cell, Table

# Wider than any table, so that a pipe gets every cell whole and on one line.
UNBOUNDED_WIDTH = 1_000_000
_GAP = 2
# The indent of a row in a tree belongs to its first word.
_WORD = re.compile(r"^ *\S+|\S+")


def has_no_width(output: IO[str]) -> bool:
    """Return whether the output is a pipe or a file, for which $COLUMNS gives no width."""
    return not output.isatty() and "COLUMNS" not in os.environ


def new_console(output: TextIO) -> Console:
    """Return a console as wide as the terminal, or as $COLUMNS. A pipe has no bound."""
    console = Console(file=output, highlight=False, markup=False, emoji=False)
    if has_no_width(output):
        console.width = UNBOUNDED_WIDTH
    elif "COLUMNS" not in os.environ:
        # rich asks the standard streams, which may be the plugins' pipe.
        console.width = os.get_terminal_size(output.fileno()).columns or console.width
    return console


class Grouped(Table):
    """A table whose first column has the owner of each row, and whose second has the row's name.

    Where it is too wide for the screen, each owner gets a line of its own above its rows.
    """


def draw(table: Table, max_rows: int | None) -> RenderableType:
    """Return the table's first rows. Its title says so if there are more."""
    title, *headings = table.headings
    if max_rows and len(table.rows) > max_rows:
        title += f" ({max_rows} of {len(table.rows):,})"
    return _Fitted(type(table)([title, *headings], table.rows[:max_rows]))


class _Fitted:
    """A table that is laid out once the width of the screen is known."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        table = self._table
        if isinstance(table, Grouped) and _excess(table, options.max_width) > 0:
            table = _with_owners_above(table)
        drawn = new_table(*table.headings)
        for row in table.rows:
            add_row(drawn, *row)
        if options.max_width < UNBOUNDED_WIDTH:
            _wrap_between_words(drawn, table, options.max_width)
        yield drawn


def _texts_of(table: Table, column: int) -> list[str]:
    """Return a column's heading and its cells, as they are printed."""
    heading = table.headings[column].removeprefix(">")
    return [heading, *(_text(row[column]).plain for row in table.rows if column < len(row))]


def _excess(table: Table, screen_width: int) -> int:
    """Return how much wider than the screen a table is while no cell wraps."""
    columns = range(len(table.headings))
    widths = [_widest(_texts_of(table, column)) for column in columns]
    return sum(widths) + _GAP * (len(widths) - 1) - screen_width


def _with_owners_above(table: Grouped) -> Table:
    title, _name, *headings = table.headings
    rows: list[list[Cell]] = []
    last_owner = None
    for owner, name, *cells in table.rows:
        if owner != last_owner:
            rows.append([owner])
            last_owner = owner
        rows.append([f" {name}", *cells])
    return Table([title, *headings], rows)


def _wrap_between_words(drawn: rich.table.Table, table: Table, screen_width: int) -> None:
    """Narrow the columns of text until the table fits, or a word would break.

    Headings wrap first, and then cells, from the last column on. By itself rich narrows the widest
    column, which is often one long name.
    """
    excess = _excess(table, screen_width)
    if excess <= 0:
        return
    for may_wrap_cells in (False, True):
        for index in reversed(range(len(table.headings))):
            if table.headings[index].startswith(">"):
                continue
            heading, *cells = _texts_of(table, index)
            unbroken = heading.split()
            for cell in cells:
                unbroken += _WORD.findall(cell) if may_wrap_cells else [cell]
            column = drawn.columns[index]
            width = column.max_width or _widest([heading, *cells])
            taken = min(excess, width - _widest(unbroken))
            if taken > 0:
                column.max_width = width - taken
                column.no_wrap = False
                excess -= taken


def _widest(texts: list[str]) -> int:
    return max(map(cell_len, texts), default=0)


def new_table(*headings: str) -> rich.table.Table:
    """Return an empty table. A heading that starts with `>` heads a column of numbers."""
    table = rich.table.Table(box=None, pad_edge=False, padding=(0, 0, 0, _GAP), header_style="bold")
    for heading in map(printable, headings):
        if heading.startswith(">"):
            table.add_column(Text(heading.removeprefix(">")), justify="right", no_wrap=True)
        else:
            table.add_column(Text(heading), overflow="fold", no_wrap=not heading)
    return table


def add_row(table: rich.table.Table, *cells: Cell | Text) -> None:
    table.add_row(*map(_text, cells))


def _text(cell: Cell | Text) -> Text:
    if isinstance(cell, Text):
        return cell
    if cell is None:
        return Text("-")
    if isinstance(cell, int):
        return Text(f"{cell:,}")
    if isinstance(cell, float):
        return Text(f"{cell:,.4f}")
    return Text(printable(cell))


def printable(text: str) -> str:
    """Return the text with `?` for each control character."""
    return "".join(character if character.isprintable() else "?" for character in text)
