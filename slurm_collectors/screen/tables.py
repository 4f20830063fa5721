"""Plain tables, in which a name cannot steer the terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Union

from rich.table import Table
from rich.text import Text

TOP = 5

Row = Mapping[str, Any]
"""A point's tags and fields together."""
Rows = Mapping[str, Sequence[Row]]
"""By measurement."""
Cell = Union[Text, str, int, None]


def new_table(*headings: str) -> Table:
    """A heading that starts with `>` is of a column of numbers."""
    table = Table(box=None, pad_edge=False, padding=(0, 0, 0, 2), header_style="bold")
    for heading in headings:
        if heading.startswith(">"):
            table.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            table.add_column(Text(heading), overflow="fold", no_wrap=not heading)
    return table


def add_row(table: Table, *cells: Cell) -> None:
    def shown(cell: str | int | None) -> str:
        return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else plain(cell)

    table.add_row(*(cell if isinstance(cell, Text) else Text(shown(cell)) for cell in cells))


def plain(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def duration(seconds: int | None) -> str | None:
    if seconds is None:
        return None
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    return next((f"{seconds // n} {unit}" for n, unit in units if seconds >= n), f"{seconds} s")
