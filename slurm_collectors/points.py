"""What every format and output receives: points, and the declarations that describe them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable, Union

from msgspec import Struct

Value = Union[int, float, str]
Fields = dict[str, Value]
# No store takes more, and a user's arrays can ask for more.
MAX_INTEGER = (1 << 63) - 1


class Field(Struct, frozen=True):
    name: str
    type: type[Value]
    unit: str
    help: str
    summable: bool = False
    """Whether the sum over several users or accounts means anything."""

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_total")


class Measurement(Struct, frozen=True):
    name: str
    help: str
    tags: tuple[str, ...]
    fields: Mapping[str, Field]
    native: bool = True
    """Native points get the tag `cluster` and follow `prefix`; a replaced tool's do not."""
    graphite_path: Callable[[Point, str], str] | None = None
    """The exact path of a field, for a replaced tool that had its own."""


class Point(Struct, gc=False):
    measurement: str
    tags: dict[str, str]
    """In declared order, after `cluster`. A tag with no value is the empty string."""
    fields: Fields
    timestamp: int
    """Seconds since the epoch."""
    declaration: Measurement
    is_local: bool = False
    """It is of this host, so every host reports its own."""

    def __repr__(self) -> str:
        return f"Point({self.measurement!r}, {self.tags!r}, {self.fields!r}, {self.timestamp})"


def count_field(name: str, help: str, unit: str = "") -> Field:
    """An integer that `max_series_per_tag` may sum into `_other`."""
    return Field(name, int, "bytes" if name.endswith("_bytes") else unit, help, summable=True)


def int_field(name: str, help: str, unit: str = "") -> Field:
    """An integer that is never summed."""
    return Field(name, int, _unit(name, unit), help)


def float_field(name: str, help: str, unit: str = "") -> Field:
    return Field(name, float, _unit(name, unit), help)


def text_field(name: str, help: str) -> Field:
    return Field(name, str, "", help)


def present(**values: int | float | str | None) -> Fields:
    """The fields that have a value."""
    return {name: value for name, value in values.items() if value is not None}


def _unit(name: str, unit: str) -> str:
    return next((known for known in ("bytes", "seconds", "ratio") if known in name), unit)
