"""A node's state as text, such as `MIXED+DRAIN`."""

from __future__ import annotations

from functools import lru_cache


@lru_cache(maxsize=1024)
def split_state(text: str) -> tuple[str, frozenset[str]]:
    base, *flags = text.upper().split("+")
    if base.endswith("*"):
        base, flags = base[:-1], [*flags, "NOT_RESPONDING"]
    return base, frozenset(flags)
