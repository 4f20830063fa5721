"""How a measurement is declared."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Callable

from msgspec import Struct

from ..points import Field, Fields, Measurement, Point

if TYPE_CHECKING:
    from .view import View

Row = tuple[tuple[str, ...], Fields]
"""The values of the declared tags, and the fields."""
Compute = Callable[["View"], Iterable[Row]]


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
    by_name = {field.name: field for field in fields}
    measurement = Measurement(name, help, tuple(tags), by_name, native, graphite_path)
    return lambda compute: Metric(measurement, compute, tuple(sections), ended, fold)


def declared_in(*modules: object) -> list[Metric]:
    """Every metric in these modules, in the order written."""
    found = (value for module in modules for value in vars(module).values())
    return [value for value in found if isinstance(value, Metric)]


def count(name: str, help: str, unit: str = "") -> Field:
    """A whole number that may be summed."""
    return Field(name, int, "bytes" if name.endswith("_bytes") else unit, help, summable=True)


def whole(name: str, help: str, unit: str = "") -> Field:
    """A whole number that may not."""
    return Field(name, int, _unit(name, unit), help)


def real(name: str, help: str, unit: str = "") -> Field:
    return Field(name, float, _unit(name, unit), help)


def text(name: str, help: str) -> Field:
    return Field(name, str, "", help)


def present(**values: int | float | str | None) -> Fields:
    """The fields that have a value."""
    return {name: value for name, value in values.items() if value is not None}


def _unit(name: str, unit: str) -> str:
    return next((known for known in ("bytes", "seconds", "ratio") if known in name), unit)
