"""TRES strings, such as `cpu=8,mem=1.50G,gres/gpu=2,gres/gpu:a100=2`."""

from __future__ import annotations

import re
from functools import lru_cache

from ..model.jobs import ANY_GPU, Resources

MIB = 1 << 20
MAX_AMOUNT = 1 << 62

# 8, 12000M or 1.50G
_AMOUNT = re.compile(r"([0-9]{1,20})(?:\.([0-9]{1,9}))?([KMGTP]?)")
_SUFFIXES = {"K": 1024, "M": 1024**2, "G": 1024**3, "T": 1024**4, "P": 1024**5}
# The 8 in cpu=4,billing=8
_BILLING = re.compile("(?:^|,)billing=([^,]*)")
# The 2 in cpu=4,node=2
_NODES = re.compile("(?:^|,)node=([^,]*)")
# The TRES that we count, each with several times the amount that the largest clusters have.
_LARGEST_REQUEST = {
    "cpu": 1 << 26,
    "mem": 1 << 55,
    "gres/gpu": 1 << 22,
    "gres/shard": 1 << 30,
    "gres/mps": 1 << 30,
}
_ZEROS = dict.fromkeys(_LARGEST_REQUEST, 0)


def amount(text: str, unit: int = 1) -> int:
    """Return the value of a count with an optional binary suffix, such as `1.50G`.

    `unit` is what a number with no suffix counts. Raises ValueError if it is unreadable or huge.
    """
    value = _unbounded_amount(text, unit)
    if value > MAX_AMOUNT:
        raise ValueError(f"{text!r} is too large")
    return value


def _unbounded_amount(text: str, unit: int) -> int:
    match = _AMOUNT.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:30]!r} is not an amount")
    integer, decimals, suffix = match.groups("")
    scale = _SUFFIXES[suffix] if suffix else unit
    # In whole numbers, since a float would round a large amount.
    value: int = int(integer + decimals) * scale // 10 ** len(decimals)
    return value


@lru_cache(maxsize=8192)
def resources(tres: str) -> Resources:
    """Return what is allocated. Raises ValueError for a string that is not TRES."""
    return _parse_tres(tres, is_request=False)


@lru_cache(maxsize=8192)
def requested(tres: str) -> Resources:
    """Return what a pending job asks for, without any amount that no cluster has.

    Slurm queues `sbatch -H --mem=9000000T`, which would drown every sum that it is part of.
    """
    return _parse_tres(tres, is_request=True)


@lru_cache(maxsize=8192)
def billing(tres: str) -> int:
    """Return the amount of the TRES `billing`, or 0 if the string has none."""
    match = _BILLING.search(tres)
    return amount(match[1]) if match else 0


@lru_cache(maxsize=8192)
def node_count(tres: str) -> int:
    """Return the amount of the TRES `node`, or 0 if the string has none."""
    match = _NODES.search(tres)
    return amount(match[1]) if match else 0


# cpu=8,mem=100G,node=1,billing=8,gres/gpu=3,gres/gpu:a100=3
def _parse_tres(tres: str, is_request: bool) -> Resources:
    if tres in ("", "N/A", "(null)"):
        return Resources()
    totals = _ZEROS.copy()
    by_type: dict[str, dict[str, int]] = {}
    for item in tres.split(","):
        parsed = _parse_item(item, is_request)
        if parsed is None:
            continue
        name, gres_type, value = parsed
        if gres_type:
            by_type.setdefault(name, {})[gres_type] = value
        else:
            totals[name] = value
    # A total includes the typed amounts, and is missing where only types are tracked.
    for name, amounts in by_type.items():
        totals[name] = max(totals[name], sum(amounts.values()))
    # These are in the order of _LARGEST_REQUEST.
    cpus, memory, gpus, shards, mps = totals.values()
    if not gpus:
        return Resources(cpus, memory, 0, (), shards, mps)
    return Resources(cpus, memory, gpus, _gpu_types(gpus, by_type.get("gres/gpu", {})), shards, mps)


def _gpu_types(total: int, typed: dict[str, int]) -> tuple[tuple[str, int], ...]:
    """Return each GPU type with its count, sorted. GPUs with no type are under ANY_GPU."""
    untyped = total - sum(typed.values())
    typed[ANY_GPU] = typed.get(ANY_GPU, 0) + untyped
    return tuple(sorted([(gpu_type, count) for gpu_type, count in typed.items() if count]))


@lru_cache(maxsize=8192)
def _parse_item(item: str, is_request: bool) -> tuple[str, str, int] | None:
    """Return the name, type and amount in `gres/gpu:a100=2`, or None if we do not count it."""
    key, text = item.rsplit("=", 1)
    name, _, gres_type = key.partition(":")
    if name not in _LARGEST_REQUEST:
        return None
    unit = MIB if name == "mem" else 1
    if is_request:
        # Slurm's suffix for anything past P is a question mark.
        is_absurd = text.endswith("?") or _unbounded_amount(text, unit) > _LARGEST_REQUEST[name]
        if is_absurd:
            return None
    return name, gres_type.lower(), amount(text, unit)
