"""Rows and single values in the commands' text."""

from __future__ import annotations

import math
import re
from functools import lru_cache

_UNSET = frozenset(("", "N/A", "n/a", "n/s", "None", "NONE", "Unknown", "(null)", "UNLIMITED"))
_DURATION = re.compile(r"(?:(?:([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+(?:\.[0-9]+)?)")


def parse_float(text: str) -> float | None:
    """None for a blank, and for `inf` and `nan`, which no agent stores."""
    if text in _UNSET:
        return None
    value = float(text)
    return value if math.isfinite(value) else None


def parse_int(text: str) -> int | None:
    """A count or an epoch time, or None where Slurm has none."""
    if text in _UNSET:
        return None
    # This is called for each job, so it saves the call where it can.
    return int(text) if len(text) < 20 else number(text)


def number(text: str) -> int:
    """Raises ValueError for more digits than Slurm's 64 bits hold."""
    if len(text) > 20:
        raise ValueError(f"{text[:20]}... is not a number")
    return int(text)


def parse_duration(text: str) -> float:
    """The seconds in `1-02:03:04`, `02:03:04` or `03:04.567`."""
    if text in ("00:00:00", ""):
        return 0
    parts = _DURATION.fullmatch(text)
    if not parts:
        raise ValueError(f"{text[:30]!r} is not a duration")
    days, hours, minutes, seconds = parts.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds)


@lru_cache(maxsize=1024)
def names(text: str) -> tuple[str, ...]:
    """A list with commas, each name once."""
    return tuple(dict.fromkeys(name for name in text.split(",") if name not in ("", "(null)")))
