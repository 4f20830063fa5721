"""A node's GPUs and its other GRES, from its `Gres` and `GresUsed`.

Shards and MPS are Slurm's two ways to share a GPU. Here, a unit is one shard, or one count of MPS.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ..model.nodes import UNTYPED, Gpus, Gres
from .tres import amount

# gpu:a100:4(S:0-1), or gpu:a100:2(IDX:0,3). Commas inside the parentheses do not separate entries.
_ENTRY = re.compile(r"(?P<fields>[^,()]+)(?:\((?P<detail>[^()]*)\))?(?:,|$)")
# 4, or 1K
_COUNT = re.compile(r"[0-9]+[KMGTP]?")
# Each item of 0/4,3/4,-/4: a card's units in use, and how many it has.
_UNITS_ON_CARD = re.compile(r"(?:^|,)([0-9]+|-)/[0-9]+")
_SHARING_GRES = ("shard", "mps")


class _Entry(NamedTuple):
    """One entry of a GRES list, such as `gpu:a100:4(S:0-1)`."""

    name: str
    type: str
    amount: int
    detail: str
    """The text in its parentheses."""
    is_consumable: bool
    """False for `no_consume`. Slurm 22.05 and older do not print that word."""


class _Sharing:
    """A node's shards, or its MPS, by GPU type."""

    def __init__(self) -> None:
        self.configured: Counter[str] = Counter()
        self.used: Counter[str] = Counter()
        self.is_use_known = True

    def allocated(self, gpu_type: str) -> int | None:
        return self.used[gpu_type] if self.is_use_known else None


# Gres=gpu:a100:4(S:0-1),shard:a100:16(S:0-1)
# GresUsed=gpu:a100:1(IDX:0),shard:a100:3(0/4,3/4,0/4,0/4)
@lru_cache(maxsize=8192)
def gpus(gres: str, gres_used: str) -> tuple[Gpus, ...]:
    """Return the node's GPUs by type. Raises ValueError for text that is not GRES."""
    entries = _parse_entries(gres)
    cards: Counter[str] = Counter()
    for entry in entries:
        if entry.name == "gpu" and entry.amount:
            cards[entry.type] += entry.amount
    if not cards:
        return ()

    sharing = {name: _Sharing() for name in _SHARING_GRES}
    for entry in entries:
        if entry.name in sharing:
            sharing[entry.name].configured += _spread_evenly(entry, cards)
    busy_cards = _count_use(_parse_entries(gres_used), cards, sharing)

    return tuple(
        Gpus(
            type=gpu_type,
            configured=count,
            allocated=min(count, busy_cards[gpu_type]),
            shards_configured=sharing["shard"].configured[gpu_type],
            shards_allocated=sharing["shard"].allocated(gpu_type),
            mps_configured=sharing["mps"].configured[gpu_type],
            mps_allocated=sharing["mps"].allocated(gpu_type),
        )
        for gpu_type, count in cards.items()
    )


# Gres=fpga:U250:2(S:0),scratch:10G,lustre:no_consume:4T
# GresUsed=fpga:U250:1(IDX:0),scratch:1073741824,lustre:0
@lru_cache(maxsize=8192)
def other_gres(gres: str, gres_used: str) -> tuple[Gres, ...]:
    """Return the node's consumable GRES other than GPUs. Raises ValueError as `gpus` does."""
    entries = _parse_entries(gres)
    # Slurm takes `no_consume` on one type for all types of that name.
    left_out = {entry.name for entry in entries if not entry.is_consumable}
    left_out.update(("gpu", *_SHARING_GRES))
    configured: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        if entry.name not in left_out and entry.amount:
            configured[entry.name][entry.type] += entry.amount

    records = _sharing_gres(gpus(gres, gres_used))
    for name, by_type in configured.items():
        used = _used_by_type(name, by_type, gres_used)
        for gres_type, count in by_type.items():
            full_name = name if gres_type == UNTYPED else f"{name}:{gres_type}"
            allocated = None if used is None else used[gres_type]
            records.append(Gres(full_name, count, allocated))
    return tuple(records)


def _sharing_gres(cards: tuple[Gpus, ...]) -> list[Gres]:
    """Return the shards and the MPS units of each type of card that has any."""
    records = []
    for card in cards:
        if card.shards_configured:
            records.append(Gres("shard", card.shards_configured, card.shards_allocated))
        if card.mps_configured:
            records.append(Gres("mps", card.mps_configured, card.mps_allocated))
    return records


def _used_by_type(name: str, configured: Counter[str], gres_used: str) -> Counter[str] | None:
    """Return how much of one GRES is in use by type, or None if GresUsed does not say."""
    try:
        entries = [entry for entry in _parse_entries(gres_used) if entry.name == name]
    except ValueError:
        return None
    if not entries:
        return None
    used: Counter[str] = Counter()
    for entry in entries:
        if entry.type in configured:
            used[entry.type] += entry.amount
        elif len(configured) == 1:
            # Only one of slurm.conf and gres.conf names the type.
            (only_type,) = configured
            used[only_type] += entry.amount
        elif entry.amount:
            return None
    return used


def _parse_entries(text: str) -> list[_Entry]:
    if text in ("(null)", "N/A"):
        return []
    text = text.replace(":(null)", "")
    entries = []
    position = 0
    while position < len(text):
        match = _ENTRY.match(text, position)
        if not match:
            raise ValueError(f"{text[:60]!r} is not GRES")
        position = match.end()
        words = match["fields"].split(":")
        is_consumable = "no_consume" not in words
        name, *fields = [word for word in words if word != "no_consume"]
        count = 1
        if fields and _COUNT.fullmatch(fields[-1]):
            count = amount(fields.pop())
        # Slurm keeps a type's case here, but lowers it in TRES.
        gpu_type = ":".join(fields).lower() or UNTYPED
        entries.append(_Entry(name, gpu_type, count, match["detail"] or "", is_consumable))
    return entries


def _count_use(
    used: list[_Entry], cards: Counter[str], sharing: dict[str, _Sharing]
) -> Counter[str]:
    """Return the cards in use by type, and add the units in use to `sharing`."""
    busy_cards: Counter[str] = Counter()
    for entry in used:
        if entry.name == "gpu":
            busy_cards += _fill_in_order(entry, cards - busy_cards)
        elif entry.name in sharing and entry.amount:
            shared = sharing[entry.name]
            if entry.detail.startswith("IDX:"):
                # Before 23.11 this is the number of cards that are shared, not of units in use.
                busy_cards += _fill_in_order(entry, cards - busy_cards)
                shared.is_use_known = False
            else:
                units, occupied_cards = _shared_use(entry, cards, shared.configured)
                shared.used += units
                busy_cards += occupied_cards
    return busy_cards


def _fill_in_order(entry: _Entry, room: Counter[str]) -> Counter[str]:
    """Return an entry's amount by type. With no type, it fills the node's types one by one."""
    if entry.type != UNTYPED or entry.type in room:
        return Counter({entry.type: entry.amount})
    placed: Counter[str] = Counter()
    left = entry.amount
    for gpu_type, free in room.items():
        placed[gpu_type] = min(left, free)
        left -= placed[gpu_type]
    return placed


def _spread_evenly(entry: _Entry, cards: Counter[str]) -> Counter[str]:
    """Return an entry's units by type. Slurm divides those with no type evenly among the cards."""
    if entry.type in cards:
        return Counter({entry.type: entry.amount})
    all_cards = sum(cards.values())
    units: Counter[str] = Counter()
    for gpu_type, count in cards.items():
        units[gpu_type] = entry.amount * count // all_cards
    first_type = next(iter(cards))
    units[first_type] += entry.amount - sum(units.values())
    return units


def _shared_use(
    entry: _Entry, cards: Counter[str], configured: Counter[str]
) -> tuple[Counter[str], Counter[str]]:
    """Return the units in use, and the cards that they occupy, both by type."""
    used_by_card = _UNITS_ON_CARD.findall(entry.detail)
    if not used_by_card:
        units = _fill_in_order(entry, configured) or _spread_evenly(entry, cards)
        return units, _fewest_cards(units, cards, configured)

    card_types: Iterable[str] = cards.elements()
    if entry.type in cards:
        card_types = [entry.type] * len(used_by_card)
    units = Counter()
    occupied_cards: Counter[str] = Counter()
    for gpu_type, used in zip(card_types, used_by_card):
        if used != "-" and int(used) > 0:
            units[gpu_type] += int(used)
            occupied_cards[gpu_type] += 1
    return units, occupied_cards


def _fewest_cards(
    units: Counter[str], cards: Counter[str], configured: Counter[str]
) -> Counter[str]:
    """Return the fewest cards of each type that could hold the units in use."""
    fewest: Counter[str] = Counter()
    for gpu_type, used in units.items():
        if not configured[gpu_type]:
            fewest[gpu_type] = 1
            continue
        full_cards, remainder = divmod(used * cards[gpu_type], configured[gpu_type])
        fewest[gpu_type] = full_cards + 1 if remainder else full_cards
    return fewest
