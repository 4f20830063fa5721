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
    return None if text in _UNSET else int(text)
