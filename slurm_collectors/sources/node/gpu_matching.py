"""Works out which GPU card each job holds.

A UUID from the Prolog, or a job's process on a card, is proof. Slurm's indices need not be the
driver's, so an index is believed only where a mistake would change no job's load.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from .gpu_drivers import Card, Cards

# A card that works for less than this part of the time is idle.
IDLE_BELOW = 0.01


class GpuJob(Struct):
    """What is known of one job's GPUs."""

    gpus: dict[str, str] | None
    """From the Prolog, if it ran: for each of Slurm's indices the UUID, or the index again."""
    pids: set[int]
    """The job's processes that are on some card."""
    cards: list[Card] = []
    """The whole cards that `match_cards` has given it."""
    own_cards: list[Card] = []
    """Those of them that it is known not to share, which `gauges_of_jobs` fills in."""

    @property
    def gpu_names(self) -> list[str]:
        """The UUID, or else the index, of each GPU that it holds."""
        return list(self.gpus.values()) if self.gpus else []

    def missing_cards(self) -> int:
        """Return how many more cards it may be given.

        A UUID that is no whole card's, such as a MIG slice's, is never replaced by another card.
        """
        matched_ids = {card.id for card in self.cards}
        matchable = [name for name in self.gpu_names if name.isdigit() or name in matched_ids]
        return max(0, len(matchable) - len(self.cards))


def is_idle(card: Card) -> bool:
    """Return whether the card is known to have done no work."""
    return card.busy is not None and card.busy < IDLE_BELOW


def match_cards(jobs: Sequence[GpuJob], driver: Cards) -> None:
    """Fill in each job's `cards`. Two jobs may get the same one, if both have proof."""
    for job in jobs:
        job.cards = [card for card in driver.cards if _has_proof(job, card)]
    cards_by_index = _cards_by_index(driver)
    _match_working_cards_by_index(jobs, cards_by_index)
    _match_idle_cards(jobs, driver, cards_by_index)


def are_unmatched_cards_idle(jobs: Sequence[GpuJob], driver: Cards) -> bool:
    """Return whether the driver has answered in full, and each card of no job is idle."""
    if not driver.cards or driver.errors:
        return False
    return all(is_idle(card) for card in _unmatched(driver.cards, jobs))


def _has_proof(job: GpuJob, card: Card) -> bool:
    if card.is_split:
        return False
    return card.id in job.gpu_names or not job.pids.isdisjoint(card.pids)


def _cards_of_first_vendor(driver: Cards) -> list[Card]:
    """Return the cards that Slurm's indices are taken to count."""
    return [card for card in driver.cards if card.vendor == driver.cards[0].vendor]


def _cards_by_index(driver: Cards) -> dict[str, Card]:
    """Return the card that each of Slurm's indices likely means, or nothing if that is unclear.

    Slurm counts in the order of the PCI bus or of the device files, so these two must agree.
    """
    if driver.errors or any(card.is_split for card in driver.cards):
        return {}
    in_bus_order = _cards_of_first_vendor(driver)
    minors = [card.minor or 0 for card in in_bus_order]
    if minors != sorted(minors):
        return {}
    return {str(index): card for index, card in enumerate(in_bus_order)}


def _match_working_cards_by_index(jobs: Sequence[GpuJob], cards_by_index: dict[str, Card]) -> None:
    """If just one job lacks cards, give it those of its indices that work and show no process.

    Such a card runs short processes, which come and go.
    """
    jobs_lacking_cards = [job for job in jobs if job.missing_cards()]
    if len(jobs_lacking_cards) != 1:
        return
    (job,) = jobs_lacking_cards
    indexed = _indexed_cards(job, cards_by_index)
    working = [card for card in indexed if not card.pids and not is_idle(card)]
    _give(job, _unmatched(working, jobs))


def _match_idle_cards(
    jobs: Sequence[GpuJob], driver: Cards, cards_by_index: dict[str, Card]
) -> None:
    """Share out the remaining cards if all are idle, since it does not matter which is whose."""
    remaining = _unmatched(_cards_of_first_vendor(driver), jobs)
    if sum(job.missing_cards() for job in jobs) > len(remaining):
        return
    if not are_unmatched_cards_idle(jobs, driver) or _may_index_mean_a_busy_card(jobs, driver):
        return
    for job in jobs:
        _give(job, _unmatched(_indexed_cards(job, cards_by_index), jobs))
    for job in jobs:
        _give(job, _unmatched(remaining, jobs))


def _may_index_mean_a_busy_card(jobs: Sequence[GpuJob], driver: Cards) -> bool:
    """Return whether an index may mean an AMD partition, or a card that another job has opened."""
    if any(card.is_split and card.vendor == "amd" for card in driver.cards):
        return True
    return any(job.gpus is not None and len(job.cards) > len(job.gpus) for job in jobs)


def _indexed_cards(job: GpuJob, cards_by_index: dict[str, Card]) -> list[Card]:
    return [cards_by_index[name] for name in job.gpu_names if name in cards_by_index]


def _unmatched(cards: Sequence[Card], jobs: Sequence[GpuJob]) -> list[Card]:
    """Return those of the cards that are whole, and that no job has been given."""
    matched = []
    for job in jobs:
        matched += job.cards
    return [card for card in cards if not card.is_split and card not in matched]


def _give(job: GpuJob, cards: Sequence[Card]) -> None:
    """Give the job as many of these cards as it lacks."""
    for card in cards:
        if job.missing_cards() and card not in job.cards:
            job.cards.append(card)
