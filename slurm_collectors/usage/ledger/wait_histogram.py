"""The histogram of waits. A wait is rounded to two significant digits, so by at most 5%."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from .records import Charge, Waits

# The ledger stores a size as its place in this list.
SIZES = (
    *("1 CPU", "2-8 CPUs", "9-64 CPUs", "65-512 CPUs", "513+ CPUs"),
    *("1 GPU", "2-4 GPUs", "5+ GPUs"),
)
_MOST_CPUS, _MOST_GPUS = (1, 8, 64, 512), (1, 4)


def histogram(charges: Iterable[Charge]) -> Waits:
    counts: dict[tuple[str, str, int], Counter[int]] = defaultdict(Counter)
    for charge in charges:
        if charge.wait is not None:
            wait = round(charge.wait, 2 - len(str(charge.wait)))
            counts[charge.owner[0], charge.owner[3], _size(charge)][wait] += 1
    return [(*key, dict(sorted(waits.items()))) for key, waits in sorted(counts.items())]


def percentile(counts: Mapping[int, int], percent: int) -> int | None:
    """The least wait that so many percent of the jobs did not exceed."""
    left = sum(counts.values()) * percent
    for wait in sorted(counts):
        left -= 100 * counts[wait]
        if left <= 0:
            return wait
    return None


def _size(charge: Charge) -> int:
    if charge.gpus[0][1]:
        return len(_MOST_CPUS) + 1 + bisect_left(_MOST_GPUS, sum(n for _, n in charge.gpus))
    return bisect_left(_MOST_CPUS, charge.cpus)
