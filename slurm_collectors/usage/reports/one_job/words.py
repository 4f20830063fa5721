"""Amounts as `usage job` writes them."""

from __future__ import annotations

from ....config.values import DAY

MIB = 1024**2
GIB = 1024**3


def count_text(count: int, noun: str) -> str:
    """Return `1 GPU` or `2 GPUs`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def size_text(size_bytes: float) -> str:
    """Return `250 MiB`, `4 GiB` or `1.5 GiB`."""
    if size_bytes < GIB:
        return f"{size_bytes / MIB:,.0f} MiB"
    return f"{size_bytes / GIB:,.1f}".removesuffix(".0") + " GiB"


def duration_text(seconds: int) -> str:
    """Return a time as Slurm writes it and `--time` takes it: `02:30:00` or `1-00:00:00`."""
    days, seconds = divmod(seconds, DAY)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    clock = f"{hours:02}:{minutes:02}:{seconds:02}"
    return f"{days}-{clock}" if days else clock


def percent_text(share: float) -> str:
    """Return a whole percentage, which is 0% or 100% only if the share is nearly that."""
    if 0.0005 <= share < 0.01 or 0.99 < share < 0.9995:
        return f"{share:.1%}"
    return f"{share:.0%}"
