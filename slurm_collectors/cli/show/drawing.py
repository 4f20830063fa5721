"""Draws tables with rich, in such a way that a name cannot steer the terminal."""

from __future__ import annotations

import os
from typing import IO, TextIO

import rich.table
from rich.console import Console
from rich.text import Text

from ...tables import Cell, Table

# Wider than any table, so that a pipe gets every cell whole and on one line.
UNBOUNDED_WIDTH = 1_000_000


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


def draw(table: Table, max_rows: int | None) -> rich.table.Table:
    """Return the table's first rows. Its title says so if there are more."""
    title, *headings = table.headings
    if max_rows and len(table.rows) > max_rows:
        title += f" ({max_rows} of {len(table.rows):,})"
    drawn = new_table(title, *headings)
    for row in table.rows[:max_rows]:
        add_row(drawn, *row)
    return drawn


def new_table(*headings: str) -> rich.table.Table:
    """Return an empty table. A heading that starts with `>` heads a column of numbers."""
    table = rich.table.Table(box=None, pad_edge=False, padding=(0, 0, 0, 2), header_style="bold")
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
