"""Ties cards to jobs, by UUID and by their processes' cgroups, and gives each job's figures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from ...model.local_jobs import GPU_GAUGES, Figures, summed
from .cgroups import JobCgroup, processes
from .gpu_drivers import Card, Cards
from .host import Host

IDLE_BELOW = 0.01


class Holder(Struct):
    gpus: dict[str, str] | None
    """As in the Prolog's record, if there is one."""
    pids: set[int]
    """Those of its processes that are on a card."""


def pids_by_job(host: Host, jobs: Sequence[JobCgroup], cards: Cards, mount: str) -> list[set[int]]:
    found: list[set[int]] = [set() for _ in jobs]
    hidden = set()
    # A process's own file names its cgroups without the mount, or the folder of v1's controller.
    starts = [[_below_mount(path, mount, job.version) for path in job.paths] for job in jobs]
    for pid in {pid for card in cards.cards for pid in card.pids}:
        lines = (host.text(f"/proc/{pid}/cgroup") or "").splitlines()
        own = [f"{line.split(':', 2)[-1]}/" for line in lines]
        if not own or any(path.startswith("/..") for path in own):
            hidden.add(pid)
        for pids, some in zip(found, starts):
            if any(path.startswith(start) for start in some for path in own):
                pids.add(pid)
    # Under hidepid, or from another cgroup namespace, the cgroups still list their processes.
    for pids, job in zip(found, jobs) if hidden else ():
        pids.update(hidden.intersection(processes(host, job.paths[0])))
    return found


def _below_mount(path: str, mount: str, version: int) -> str:
    below = path.removeprefix(f"{mount}/")
    return f"/{below.partition('/')[2] if version == 1 else below}/"


def gpu_figures(
    holders: Sequence[Holder], cards: Cards, may_share: bool
) -> tuple[list[Figures], Figures]:
    """Each job's, and their node's. With `may_share`, any of their GPUs may be a mere shard."""
    claims = Counter(index for each in holders for index in each.gpus or ())
    held = _tie(holders, cards)
    users = Counter(card.id for some in held for card in some)
    jobs: list[Figures] = []
    for holder, some in zip(holders, held):
        gpus = holder.gpus
        if (may_share and (gpus or some)) or any(claims[index] > 1 for index in gpus or ()):
            jobs.append({})
        else:
            jobs.append(_figures(gpus, [card for card in some if users[card.id] == 1], len(some)))
        is_any_split = any(card.is_split for card in cards.cards)
        if gpus is None and (is_any_split or not _is_rest_idle(held, cards)):
            jobs[-1].pop("gpus_used", None)
    node = summed(jobs, GPU_GAUGES)
    if "gpus_used" not in node and all(each.gpus is not None for each in holders):
        # What cannot be split among the jobs can still be measured for all of them.
        gpus = {index: name for each in holders for index, name in (each.gpus or {}).items()}
        (some,) = _tie([Holder(gpus, {pid for each in holders for pid in each.pids})], cards)
        together = _figures(gpus, some, len(some))
        together.pop("gpus_idle", None)
        node = {**node, **together}
    return jobs, node


def _tie(holders: Sequence[Holder], cards: Cards) -> list[list[Card]]:
    """Slurm's indices need not be the driver's, so one is believed only where it does no harm."""
    whole = [card for card in cards.cards if not card.is_split]
    held = [
        [c for c in whole if c.id in (each.gpus or {}).values() or each.pids.intersection(c.pids)]
        for each in holders
    ]
    pool = [card for card in cards.cards if card.vendor == cards.cards[0].vendor]
    is_in_order = pool == sorted(pool, key=lambda card: card.minor or 0) and not cards.errors
    by_index = {
        str(n): card
        for n, card in enumerate(pool)
        if is_in_order and len(whole) == len(cards.cards)
    }

    def lacking(holder: Holder, some: list[Card]) -> int:
        names = (holder.gpus or {}).values()
        unseen = sum(not name.isdigit() and name not in {c.id for c in some} for name in names)
        return max(0, len(names) - unseen - len(some))

    def claim(holder: Holder, some: list[Card], candidates: Sequence[Card | None]) -> None:
        for card in candidates:
            if card and lacking(holder, some) and not any(card in each for each in held):
                some.append(card)

    # A card that works and shows no process runs short ones, which come and go.
    short = [(holder, some) for holder, some in zip(holders, held) if lacking(holder, some)]
    for holder, some in short if len(short) == 1 else ():
        named = (by_index.get(name) for name in (holder.gpus or {}).values())
        claim(holder, some, [card for card in named if card and not (card.pids or _is_idle(card))])
    # If every card that is left is idle, it does not matter which is whose.
    left = [card for card in pool if card in whole and not any(card in some for some in held)]
    # But an index may stand for one of AMD's partitions, or for a card that another job has opened.
    is_unsure = any(card.is_split and card.vendor == "amd" for card in cards.cards) or any(
        each.gpus is not None and len(some) > len(each.gpus) for each, some in zip(holders, held)
    )
    is_enough = sum(map(lacking, holders, held)) <= len(left)
    if _is_rest_idle(held, cards) and is_enough and not is_unsure:
        for holder, some in zip(holders, held):
            claim(holder, some, [by_index.get(name) for name in (holder.gpus or {}).values()])
        for holder, some in zip(holders, held):
            claim(holder, some, left)
    return held


def _is_rest_idle(held: list[list[Card]], cards: Cards) -> bool:
    rest = (c for c in cards.cards if not (c.is_split or any(c in some for some in held)))
    return bool(cards.cards) and not cards.errors and all(map(_is_idle, rest))


def _is_idle(card: Card) -> bool:
    return card.busy is not None and card.busy < IDLE_BELOW


def _figures(gpus: dict[str, str] | None, own: list[Card], touched: int) -> Figures:
    """`own` are the cards that are the job's alone, of the `touched` that it is tied to."""
    figures: Figures = {} if gpus is None else {"gpus_allocated": len(gpus)}
    if len(own) == touched >= len(gpus or ()):
        for name, values in (
            ("gpus_used", [card.busy for card in own]),
            ("gpu_memory_used_bytes", [card.memory for card in own]),
            ("gpu_watts", [card.watts for card in own]),
        ):
            if None not in values and (own or gpus is not None or name == "gpus_used"):
                figures[name] = sum(filter(None, values))
    idle = sum(map(_is_idle, own))
    if gpus is not None:
        # Without ConstrainDevices, a job can also open cards that it does not hold.
        idle = max(0, min(idle, len(gpus) - (len(own) - idle)))
    if idle or (gpus is not None and "gpus_used" in figures):
        figures["gpus_idle"] = idle
    return figures
