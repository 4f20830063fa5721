"""`show --job`: what a job holds, or why it waits."""

from __future__ import annotations

from collections.abc import Iterator

from .names import not_found
from .parts import Part
from .reading import Reading

SECTIONS = ("jobs",)


def parts(reading: Reading, name: str) -> Iterator[Part]:
    raise not_found(reading, "job", name, SECTIONS)
