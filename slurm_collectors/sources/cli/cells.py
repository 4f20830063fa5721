"""Rows and single values in the commands' text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

_UNSET = frozenset(("", "N/A", "n/a", "n/s", "None", "NONE", "Unknown", "(null)", "UNLIMITED"))


def real(text: str) -> float | None:
    """None for a blank, and for `inf` and `nan`, which no host stores."""
    if text in _UNSET:
        return None
    value = float(text)
    return value if math.isfinite(value) else None


def whole(text: str) -> int | None:
    """A count or an epoch time, or None where Slurm has none."""
    return None if text in _UNSET else number(text)


def number(text: str) -> int:
    """Raises ValueError for more digits than Slurm's 64 bits hold."""
    if len(text) > 20:
        raise ValueError(f"{text[:20]}... is not a number")
    return int(text)


@lru_cache(maxsize=1024)
def names(text: str) -> tuple[str, ...]:
    """A list with commas, each name once."""
    return tuple(dict.fromkeys(name for name in text.split(",") if name not in ("", "(null)")))


def records_in(lines: Iterable[str], start: str, later: str) -> Iterator[str]:
    """The rows of `scontrol -o show`, each of which has `start`, then `later`.

    Leaves out the further lines of a comment, which scontrol passes on as they are.
    """
    in_comment = False
    for line in lines:
        if not line.strip() or (line.startswith("No ") and line.endswith(" in the system")):
            continue
        if not in_comment or (line.startswith(start) and later in line):
            in_comment = " Comment=" in line or " Extra=" in line
            yield line
