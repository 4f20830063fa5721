"""What tables are made from and are, and the text of their amounts. cli/show/ draws them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Callable, NamedTuple, Union

from .model.snapshot import Snapshot
from .points import Point

GIB = 1 << 30
BRIEF_ROWS = 5
"""How many rows of each table a plain `show` prints."""

Values = Mapping[str, Any]
"""A point's tags and fields together."""
Cell = Union[str, int, float, None]
Column = Union[str, Callable[[Values], Cell]]
"""The name of a tag or a field, or a function that gives the cell."""


class Table(NamedTuple):
    """A table of `show`. One with no rows is left out."""

    headings: Sequence[str]
    """The first is its title too. One that starts with `>` heads a column of numbers."""
    rows: Sequence[Sequence[Cell]]


class Screen:
    """One collection, as `show` has it."""

    def __init__(
        self, snapshot: Snapshot, points: Sequence[Point], asked: Collection[str] = ()
    ) -> None:
        self.snapshot = snapshot
        self.points = points
        """Native points, under the default prefix."""
        self.asked = asked
        """The sections that `--only` names."""

    def values(self, measurement: str) -> list[Values]:
        """Return the tags and fields of each point of a measurement."""
        points = [point for point in self.points if point.measurement == measurement]
        return [{**point.tags, **point.fields} for point in points]

    def only_values(self, measurement: str) -> Values:
        """Return the tags and fields of a measurement's one point, or none if it is absent."""
        points = self.values(measurement)
        return points[0] if points else {}


def table_of(points: Iterable[Values], columns: Mapping[str, Column]) -> Table:
    """Return a table with a row for each point. `columns` are by their headings."""
    rows = []
    for point in points:
        rows.append([_cell(point, column) for column in columns.values()])
    return Table(list(columns), rows)


def _cell(point: Values, column: Column) -> Cell:
    if callable(column):
        return column(point)
    return point.get(column)


def formatted(field: str, form: str) -> Column:
    """Return a column that shows a field in a format such as `.1f`."""

    def cell(point: Values) -> Cell:
        return format(point[field], form) if field in point else None

    return cell


def largest_first(points: Iterable[Values], *fields: str) -> list[Values]:
    """Return the points sorted by these fields, of which an absent one counts as 0."""
    return sorted(points, key=lambda point: [-point.get(field, 0) for field in fields])


def duration(seconds: int | None) -> str | None:
    """Return a time in its largest whole unit, such as `3 h`."""
    if seconds is None:
        return None
    for length, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= length:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"


def counted(count: int, noun: str) -> str:
    """Return text such as `1 CPU` or `1,024 CPUs`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def clock(seconds: int) -> str:
    """Return a length of time as Slurm writes it, such as `1-02:03:04`."""
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    text = f"{hour:02}:{minute:02}:{second:02}"
    if days:
        return f"{days}-{text}"
    return text
