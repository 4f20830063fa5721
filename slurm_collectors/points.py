"""What every format and output receives: points, and the declarations that describe them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable, Union

from msgspec import Struct

Value = Union[int, float, str]
Fields = dict[str, Value]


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

    def __repr__(self) -> str:
        return f"Point({self.measurement!r}, {self.tags!r}, {self.fields!r}, {self.timestamp})"
