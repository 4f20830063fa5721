"""Single values in the commands' text."""

from __future__ import annotations

import math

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
