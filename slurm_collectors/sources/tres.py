"""TRES strings, such as `cpu=8,mem=1.50G,gres/gpu=2,gres/gpu:a100=2`."""

from __future__ import annotations

import re
from functools import lru_cache

from ..model.jobs import ANY_GPU, Resources

MIB = 1 << 20
MAX_AMOUNT = 1 << 62
_AMOUNT = re.compile(r"([0-9]{1,19})(?:\.([0-9]{1,9}))?([KMGTP]?)")


def amount(text: str, unit: int = 1) -> int:
    """A count with an optional binary suffix. `unit` is what a bare number counts."""
    parts = _AMOUNT.fullmatch(text)
    if not parts:
        raise ValueError(f"{text[:30]!r} is not an amount")
    whole, fraction, suffix = parts.groups("")
    scale = 1 << 10 * ("KMGTP".index(suffix) + 1) if suffix else unit
    value: int = int(whole + fraction) * scale // 10 ** len(fraction)
    if value > MAX_AMOUNT:
        raise ValueError(f"{text!r} is too large")
    return value


@lru_cache(maxsize=8192)
def resources(tres: str) -> Resources:
    """Raises ValueError for a string that is not TRES."""
    if tres in ("", "N/A", "(null)"):
        return Resources()
    cpus = memory = gpus = 0
    typed: dict[str, int] = {}
    for item in tres.split(","):
        name, value = item.rsplit("=", 1)
        if name == "cpu":
            cpus = amount(value)
        elif name == "mem":
            memory = amount(value, MIB)
        elif name == "gres/gpu":
            gpus = amount(value)
        elif name.startswith("gres/gpu:"):
            typed[name[len("gres/gpu:") :].lower()] = amount(value)
    # The total includes the typed ones, and is missing where only types are tracked.
    untyped = gpus - sum(typed.values())
    if untyped > 0:
        typed[ANY_GPU] = typed.get(ANY_GPU, 0) + untyped
    by_type = tuple(sorted(pair for pair in typed.items() if pair[1]))
    return Resources(cpus, memory, sum(typed.values()), by_type)
