"""Single values in the commands' text: numbers, durations and lists of names."""

from __future__ import annotations

import math
import re
from functools import lru_cache

_UNSET = frozenset(("", "N/A", "n/a", "n/s", "None", "NONE", "Unknown", "(null)", "UNLIMITED"))
# [[days-]hours:]minutes:seconds
_DURATION = re.compile(r"(?:(?:([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+(?:\.[0-9]+)?)")
# The digits of the largest 64-bit number.
_MAX_DIGITS = 20


def parse_float(text: str) -> float | None:
    """Return a number, or None for a blank, and for `inf` and `nan`, which no agent stores."""
    if text in _UNSET:
        return None
    value = float(text)
    return value if math.isfinite(value) else None


def parse_int(text: str) -> int | None:
    """Return a count or an epoch time, or None where Slurm has none."""
    if text in _UNSET:
        return None
    # This runs for each job, so it saves the call to `number` where it can.
    return int(text) if len(text) < _MAX_DIGITS else number(text)


def number(text: str) -> int:
    """Return a whole number. Raises ValueError for more digits than Slurm's 64 bits hold."""
    if len(text) > _MAX_DIGITS:
        raise ValueError(f"{text[:_MAX_DIGITS]}... is not a number")
    return int(text)


def parse_duration(text: str) -> float:
    """Return the seconds in `1-02:03:04`, `02:03:04` or `03:04.567`."""
    if text in ("00:00:00", ""):
        return 0
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:30]!r} is not a duration")
    days, hours, minutes, seconds = match.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds)


@lru_cache(maxsize=1024)
def names(text: str) -> tuple[str, ...]:
    """Return the names in a list with commas, each once and in order."""
    listed = [name for name in text.split(",") if name not in ("", "(null)")]
    return tuple(dict.fromkeys(listed))
