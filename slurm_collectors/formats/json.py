"""A JSON array with one point a line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from ..config import Config
from ..points import Point


def lines(points: Sequence[Point], config: Config) -> Iterator[str]:
    yield "[\n"
    for number, point in enumerate(points, 1):
        entry = {
            "measurement": point.measurement,
            "tags": {key: value for key, value in point.tags.items() if value},
            "fields": point.fields,
            "timestamp": point.timestamp,
        }
        ending = ",\n" if number < len(points) else "\n"
        yield msgspec.json.encode(entry).decode() + ending
    yield "]\n"
