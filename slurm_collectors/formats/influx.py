"""InfluxDB's line protocol."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ..config import Config
from ..points import MAX_INTEGER, Point, Value
from .names import percent

# The protocol cannot escape these in a tag. `%` joins them, so that no two tags become one.
_UNESCAPABLE = re.compile(r"[\\%\x00-\x1f\x7f]")
_SYNTAX = re.compile(r"[, =]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    for point in points:
        tags = "".join([f",{key}={_tag(value)}" for key, value in point.tags.items() if value])
        fields = ",".join([f"{key}={_value(value)}" for key, value in point.fields.items()])
        yield f"{point.measurement}{tags} {fields} {point.timestamp}000000000\n"


@lru_cache(maxsize=1 << 15)
def _tag(value: str) -> str:
    if value.isalnum():
        return value
    return _SYNTAX.sub(r"\\\g<0>", _UNESCAPABLE.sub(percent, value))


def _value(value: Value) -> str:
    if isinstance(value, int):
        return f"{value if value < MAX_INTEGER else MAX_INTEGER}i"
    if isinstance(value, float):
        return repr(value)
    return '"' + _CONTROL.sub(" ", value).replace("\\", "\\\\").replace('"', '\\"') + '"'
