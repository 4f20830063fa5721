"""Amounts as `usage job` writes them."""

from __future__ import annotations

MIB = 1024**2
GIB = 1024**3


def size_text(size_bytes: float) -> str:
    """Return `250 MiB`, `4 GiB` or `1.5 GiB`."""
    if size_bytes < GIB:
        return f"{size_bytes / MIB:,.0f} MiB"
    return f"{size_bytes / GIB:,.1f}".removesuffix(".0") + " GiB"


def percent_text(share: float) -> str:
    """Return a whole percentage, which is 0% or 100% only if the share is nearly that."""
    if 0.0005 <= share < 0.01 or 0.99 < share < 0.9995:
        return f"{share:.1%}"
    return f"{share:.0%}"
