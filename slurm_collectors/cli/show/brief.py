"""Shortens a table without losing what stands out in it."""

from __future__ import annotations

from collections.abc import Sequence

from ...tables import BRIEF_ROWS, Cell, Table

DOMINANT_PART = 0.25
"""A row that has this much of a column's sum is never left out."""


class Ranking(Table):
    """A table with its most important rows first, whose columns of whole numbers add up."""


def shortened(table: Table, max_rows: int = BRIEF_ROWS) -> Table:
    """Return about `max_rows` rows of a ranking, and a last row with the sums of all others.

    The largest row of each column is kept, as is any row that dominates a column. The first rows
    fill the places that are left.
    """
    # A row of sums for a single row would save nothing.
    if len(table.rows) <= max_rows + 1:
        return Table(table.headings, table.rows)
    kept = {0}
    for column in range(len(table.headings)):
        kept |= _outstanding_rows([row[column] for row in table.rows])
    for index in range(len(table.rows)):
        if len(kept) >= max_rows:
            break
        kept.add(index)
    left_out = [row for index, row in enumerate(table.rows) if index not in kept]
    if len(left_out) <= 1:
        return Table(table.headings, table.rows)
    rows = [table.rows[index] for index in sorted(kept)]
    return Table(table.headings, [*rows, _row_of_sums(left_out)])


def _outstanding_rows(cells: Sequence[Cell]) -> set[int]:
    """Return the indices of a column's largest number, and of those that dominate it."""
    numbers = {index: cell for index, cell in enumerate(cells) if isinstance(cell, int)}
    total = sum(numbers.values())
    if not total:
        return set()
    indices = {index for index, number in numbers.items() if number >= total * DOMINANT_PART}
    indices.add(max(numbers, key=lambda index: numbers[index]))
    return indices


def _row_of_sums(rows: Sequence[Sequence[Cell]]) -> list[Cell]:
    """Return a row such as `(12 others)`, with the sum of each column of whole numbers."""
    sums: list[Cell] = [f"({len(rows):,} others)"]
    for column in range(1, len(rows[0])):
        cells = [row[column] for row in rows]
        numbers = [cell for cell in cells if isinstance(cell, int)]
        if numbers:
            sums.append(sum(numbers))
        else:
            sums.append("")
    return sums
