"""InfluxDB's line protocol: `slurm_partition,cluster=alpha,partition=gpu cpus_free=8i TIME`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ..config import Config
from ..points import MAX_INTEGER, Point, Value
from .escaping import percent_encode

# The protocol cannot escape these in a tag. `%` joins them, so that no two tags become one.
_UNESCAPABLE = re.compile(r"[\\%\x00-\x1f\x7f]")
_NEEDS_BACKSLASH = re.compile(r"[, =]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def lines(points: Iterable[Point], config: Config) -> Iterator[str]:
    """Yield a line for each point, with its time in nanoseconds. Empty tags are left out."""
    for point in points:
        tags = ""
        for key, value in point.tags.items():
            if value:
                tags += f",{key}={_tag_value(value)}"
        fields = ",".join([f"{key}={_field_value(value)}" for key, value in point.fields.items()])
        yield f"{point.measurement}{tags} {fields} {point.timestamp}000000000\n"


@lru_cache(maxsize=1 << 15)
def _tag_value(value: str) -> str:
    if value.isalnum():
        return value
    encoded = _UNESCAPABLE.sub(percent_encode, value)
    return _NEEDS_BACKSLASH.sub(r"\\\g<0>", encoded)


def _field_value(value: Value) -> str:
    if isinstance(value, int):
        if value > MAX_INTEGER:
            value = MAX_INTEGER
        return f"{value}i"
    if isinstance(value, float):
        return repr(value)
    text = _CONTROL.sub(" ", value)
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
