"""Records by a key."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Callable, TypeVar

K = TypeVar("K")
T = TypeVar("T")


def grouped(records: Iterable[T], key_of: Callable[[T], K]) -> dict[K, list[T]]:
    """In order of first appearance. A key that no record has gives an empty list."""
    groups: dict[K, list[T]] = defaultdict(list)
    for record in records:
        groups[key_of(record)].append(record)
    return groups
