"""TRES strings, such as `cpu=8,mem=1.50G,gres/gpu=2,gres/gpu:a100=2`."""

from __future__ import annotations

import re
from functools import lru_cache

from ..model.jobs import ANY_GPU, Resources

MIB = 1 << 20
MAX_AMOUNT = 1 << 62
_AMOUNT = re.compile(r"([0-9]{1,20})(?:\.([0-9]{1,9}))?([KMGTP]?)")
# Several times what the largest clusters have.
_MOST = {
    "cpu": 1 << 26,
    "mem": 1 << 55,
    "gres/gpu": 1 << 22,
    "gres/shard": 1 << 30,
    "gres/mps": 1 << 30,
}
_NONE = dict.fromkeys(_MOST, 0)


def amount(text: str, unit: int = 1) -> int:
    """A count with an optional binary suffix. `unit` is what a bare number counts."""
    value = _any_amount(text, unit)
    if value > MAX_AMOUNT:
        raise ValueError(f"{text!r} is too large")
    return value


def _any_amount(text: str, unit: int) -> int:
    parts = _AMOUNT.fullmatch(text)
    if not parts:
        raise ValueError(f"{text[:30]!r} is not an amount")
    integer, fraction, suffix = parts.groups("")
    scale = 1 << 10 * ("KMGTP".index(suffix) + 1) if suffix else unit
    value: int = int(integer + fraction) * scale // 10 ** len(fraction)
    return value


@lru_cache(maxsize=8192)
def resources(tres: str) -> Resources:
    """What is allocated. Raises ValueError for a string that is not TRES."""
    return _resources(tres, is_request=False)


@lru_cache(maxsize=8192)
def billing(tres: str) -> int:
    found = re.search("(?:^|,)billing=([^,]*)", tres)
    return amount(found[1]) if found else 0


@lru_cache(maxsize=8192)
def requested(tres: str) -> Resources:
    """What a pending job asks for, without any amount that no cluster has.

    Slurm queues `sbatch -H --mem=9000000T`, which would drown every sum that it is part of.
    """
    return _resources(tres, is_request=True)


def _resources(tres: str, is_request: bool) -> Resources:
    if tres in ("", "N/A", "(null)"):
        return Resources()
    totals = _NONE.copy()
    typed: dict[str, dict[str, int]] = {}
    for item in tres.split(","):
        if entry := _entry(item, is_request):
            name, kind, value = entry
            if kind:
                typed.setdefault(name, {})[kind] = value
            else:
                totals[name] = value
    # The total includes the typed ones, and is missing where only types are tracked.
    for name, kinds in typed.items():
        totals[name] = max(totals[name], sum(kinds.values()))
    cpus, memory, gpus, shards, mps = totals.values()
    if not gpus:
        return Resources(cpus, memory, 0, (), shards, mps)
    kinds = typed.get("gres/gpu", {})
    kinds[ANY_GPU] = kinds.get(ANY_GPU, 0) + gpus - sum(kinds.values())
    by_type = tuple(sorted(pair for pair in kinds.items() if pair[1]))
    return Resources(cpus, memory, gpus, by_type, shards, mps)


@lru_cache(maxsize=8192)
def _entry(item: str, is_request: bool) -> tuple[str, str, int] | None:
    """The name, type and amount in `gres/gpu:a100=2`, if it counts."""
    key, text = item.rsplit("=", 1)
    name, _, kind = key.partition(":")
    if name not in _MOST:
        return None
    unit = MIB if name == "mem" else 1
    # Slurm's suffix for anything past P is a question mark.
    if is_request and (text.endswith("?") or _any_amount(text, unit) > _MOST[name]):
        return None
    return name, kind.lower(), amount(text, unit)
