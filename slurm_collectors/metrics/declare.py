"""`@metric`, which declares a measurement beside the function that computes it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Callable

from msgspec import Struct

from .. import points
from ..points import Field, Fields, Measurement, Point
from ..sections import check_declared
from .view import View

Row = tuple[tuple[str, ...], Fields]
"""One series: the values of the declared tags, in their order, and its fields."""
Compute = Callable[[View], Iterable[Row]]


class Metric(Struct, frozen=True):
    """A measurement's declaration, and the function that computes its rows."""

    measurement: Measurement
    compute: Compute
    sections: tuple[str, ...]
    """The metric is computed when any of these sections is up. With none, it is always computed."""
    ended: Callable[[View], Fields] | None = None
    """Returns the fields that a series reads for ten minutes after its last row."""
    fold: tuple[str, str] | None = None
    """The tag that `max_series_per_tag` bounds, and the field by which its values are ranked."""
    fold_series_by: tuple[str, ...] = ()
    """The fields that rank whole series, if `max_series_per_tag` bounds those and not one tag."""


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
    """Return a decorator that makes a Metric of the function that computes a measurement's rows.

    docs/reference/plugins.md explains the arguments.
    `native` and `graphite_path` are for the schemas that imitate another tool; see Measurement.
    """
    check_declared(sections)
    fields_by_name = {field.name: field for field in fields}
    measurement = Measurement(name, help, tuple(tags), fields_by_name, native, graphite_path)

    def decorate(compute: Compute) -> Metric:
        return Metric(measurement, compute, tuple(sections), ended, fold)

    return decorate


def declared_in(*modules: object) -> list[Metric]:
    """Return every metric that these modules declare, in the order written."""
    metrics = []
    for module in modules:
        metrics += [value for value in vars(module).values() if isinstance(value, Metric)]
    return metrics


# Plugins written for release 1.0 import these names from here.
count = points.count_field
whole = points.int_field
real = points.float_field
text = points.text_field
present = points.present
