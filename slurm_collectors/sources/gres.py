"""A node's `Gres` and `GresUsed`, such as `gpu:a100:4(S:0-1),shard:a100:16(S:0-1)`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from ..model.nodes import UNTYPED, Gpus
from .tres import amount

# Commas inside the parentheses do not separate entries.
_ENTRY = re.compile(r"([^,()]+)(?:\(([^()]*)\))?(?:,|$)")
_COUNT = re.compile(r"[0-9]+[KMGTP]?")


@lru_cache(maxsize=8192)
def gpus(gres: str, gres_used: str) -> tuple[Gpus, ...]:
    """The node's GPUs by type. Raises ValueError for text that is not GRES."""
    cards: Counter[str] = Counter()
    for name, kind, count, _ in _entries(gres):
        if name == "gpu" and count:
            cards[kind] += count
    if not cards:
        return ()
    totals = {name: Counter[str]() for name in ("shard", "mps")}
    for name, kind, count, _ in _entries(gres):
        if name in totals:
            totals[name] += _spread(count, kind, cards)
    busy: Counter[str] = Counter()
    shared = {name: Counter[str]() for name in totals}
    uncounted = set()
    for name, kind, count, detail in _entries(gres_used):
        if name == "gpu":
            busy += _fill(count, kind, cards - busy)
        elif name in shared and count and detail.startswith("IDX:"):
            # Before 23.11 this is the number of cards that are shared, not of units in use.
            busy += _fill(count, kind, cards - busy)
            uncounted.add(name)
        elif name in shared and count:
            units, in_use = _shared_use(count, kind, detail, cards, totals[name])
            shared[name] += units
            busy += in_use
    return tuple(
        Gpus(
            kind,
            count,
            min(count, busy[kind]),
            totals["shard"][kind],
            None if "shard" in uncounted else shared["shard"][kind],
            totals["mps"][kind],
            None if "mps" in uncounted else shared["mps"][kind],
        )
        for kind, count in cards.items()
    )


def _entries(text: str) -> Iterator[tuple[str, str, int, str]]:
    """Each entry's name, type, count and the text in its parentheses."""
    text = "" if text in ("(null)", "N/A") else text.replace(":(null)", "")
    position = 0
    while position < len(text):
        entry = _ENTRY.match(text, position)
        if not entry:
            raise ValueError(f"{text[:60]!r} is not GRES")
        position = entry.end()
        name, *parts = (part for part in entry[1].split(":") if part != "no_consume")
        count = amount(parts.pop()) if parts and _COUNT.fullmatch(parts[-1]) else 1
        # Slurm keeps a type's case here, but lowers it in TRES.
        yield name, ":".join(parts).lower() or UNTYPED, count, entry[2] or ""


def _fill(count: int, kind: str, room: Counter[str]) -> Counter[str]:
    """Use under a type that the node does not list goes to its types, in order."""
    if kind != UNTYPED or kind in room:
        return Counter({kind: count})
    placed: Counter[str] = Counter()
    for each, free in room.items():
        placed[each] = min(count, free)
        count -= placed[each]
    return placed


def _spread(count: int, kind: str, cards: Counter[str]) -> Counter[str]:
    """Slurm divides shards and MPS that name no type evenly among the cards."""
    if kind in cards:
        return Counter({kind: count})
    total = sum(cards.values())
    shares = Counter({each: count * number // total for each, number in cards.items()})
    shares[next(iter(cards))] += count - sum(shares.values())
    return shares


def _shared_use(
    count: int, kind: str, detail: str, cards: Counter[str], configured: Counter[str]
) -> tuple[Counter[str], Counter[str]]:
    """The shards or MPS units in use, and the cards that they occupy, by type."""
    units: Counter[str] = Counter()
    in_use: Counter[str] = Counter()
    per_card = re.findall(r"(?:^|,)([0-9]+|-)/[0-9]+", detail)
    if per_card:
        in_order = [kind] * len(per_card) if kind in cards else cards.elements()
        for each, used in zip(in_order, per_card):
            if used != "-" and int(used):
                units[each] += int(used)
                in_use[each] += 1
        return units, in_use
    # With no figure for each card, count the fewest cards that could hold the units.
    units = _fill(count, kind, configured) or _spread(count, kind, cards)
    for each, used in units.items():
        in_use[each] = -(-used * cards[each] // configured[each]) if configured[each] else 1
    return units, in_use
