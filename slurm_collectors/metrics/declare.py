"""How a measurement is declared."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Callable

from msgspec import Struct

from .. import points
from ..points import Field, Fields, Measurement, Point
from ..sections import check_declared
from .view import View

Row = tuple[tuple[str, ...], Fields]
"""The values of the declared tags, and the fields."""
Compute = Callable[[View], Iterable[Row]]


class Metric(Struct, frozen=True):
    measurement: Measurement
    compute: Compute
    sections: tuple[str, ...]
    """It is computed when any of these is up. With none, it always is."""
    ended: Callable[[View], Fields] | None = None
    """What a series reads for a while after `compute` stops giving it."""
    fold: tuple[str, str] | None = None
    """The tag that `max_series_per_tag` bounds, and the field by which its values are ranked."""


def metric(
    name: str,
    help: str,
    *,
    tags: Sequence[str] = (),
    sections: Sequence[str],
    fields: Iterable[Field],
    ended: Callable[[View], Fields] | None = None,
    fold: tuple[str, str] | None = None,
    native: bool = True,
    graphite_path: Callable[[Point, str], str] | None = None,
) -> Callable[[Compute], Metric]:
    """Decorates the function that computes the measurement's rows."""
    check_declared(sections)
    by_name = {field.name: field for field in fields}
    measurement = Measurement(name, help, tuple(tags), by_name, native, graphite_path)
    return lambda compute: Metric(measurement, compute, tuple(sections), ended, fold)


def declared_in(*modules: object) -> list[Metric]:
    """Every metric in these modules, in the order written."""
    found = (value for module in modules for value in vars(module).values())
    return [value for value in found if isinstance(value, Metric)]


# The names of release 1.0.
count, whole, real, text = (
    points.count_field,
    points.int_field,
    points.float_field,
    points.text_field,
)
present = points.present
