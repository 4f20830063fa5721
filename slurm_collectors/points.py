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
    """The declaration of one field of a measurement."""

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
    """The declaration of a measurement, such as `slurm_partition`: its tags and its fields."""

    name: str
    help: str
    tags: tuple[str, ...]
    fields: Mapping[str, Field]
    native: bool = True
    """Native points get the tag `cluster` and follow `prefix`; a replaced tool's do not."""
    graphite_path: Callable[[Point, str], str] | None = None
    """The exact path of a field, for a replaced tool that had its own."""


class Point(Struct, gc=False):
    """The values of one series at one time: a line of InfluxDB's line protocol."""

    measurement: str
    tags: dict[str, str]
    """In declared order, after `cluster`. A tag with no value is the empty string."""
    fields: Fields
    timestamp: int
    """Seconds since the epoch."""
    declaration: Measurement
    is_local: bool = False
    """Whether it describes this host and not the cluster, so that every host has its own."""

    def __repr__(self) -> str:
        return f"Point({self.measurement!r}, {self.tags!r}, {self.fields!r}, {self.timestamp})"


def count_field(name: str, help: str, unit: str = "") -> Field:
    """Declare an integer that `max_series_per_tag` may sum into `_other`."""
    if name.endswith("_bytes"):
        unit = "bytes"
    return Field(name, int, unit, help, summable=True)


def int_field(name: str, help: str, unit: str = "") -> Field:
    """Declare an integer that is never summed."""
    return Field(name, int, _unit(name, unit), help)


def float_field(name: str, help: str, unit: str = "") -> Field:
    """Declare a number with a fraction. It is never summed."""
    return Field(name, float, _unit(name, unit), help)


def text_field(name: str, help: str) -> Field:
    """Declare a field that holds text, for the stores that can keep it."""
    return Field(name, str, "", help)


def present(**values: int | float | str | None) -> Fields:
    """Return the fields whose value is not None. What is unknown is absent, never 0."""
    return {name: value for name, value in values.items() if value is not None}


def _unit(name: str, unit: str) -> str:
    """Return the unit that a field's name has in it, or else the given one."""
    for known in ("bytes", "seconds", "ratio"):
        if known in name:
            return known
    return unit
