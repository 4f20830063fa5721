"""The histogram of waits. A wait is rounded to two significant digits, so by at most 5%."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from .records import Charge, WaitHistogram

# The ledger stores a size as its place in this list, so the order must stay.
SIZES = (
    "1 CPU",
    "2-8 CPUs",
    "9-64 CPUs",
    "65-512 CPUs",
    "513+ CPUs",
    "1 GPU",
    "2-4 GPUs",
    "5+ GPUs",
)
_CPU_SIZE_LIMITS = (1, 8, 64, 512)
_GPU_SIZE_LIMITS = (1, 4)
_FIRST_GPU_SIZE = SIZES.index("1 GPU")
_SIGNIFICANT_DIGITS = 2


def histogram_of(charges: Iterable[Charge]) -> WaitHistogram:
    """Count the waits of the jobs that started in these charges."""
    counts: dict[tuple[str, str, int], Counter[int]] = defaultdict(Counter)
    for charge in charges:
        if charge.wait is not None:
            partition, _, _, qos = charge.owner
            rounded_wait = round(charge.wait, _SIGNIFICANT_DIGITS - len(str(charge.wait)))
            counts[partition, qos, _size_of(charge)][rounded_wait] += 1
    return [(*key, dict(sorted(waits.items()))) for key, waits in sorted(counts.items())]


def percentile(jobs_by_wait: Mapping[int, int], percent: int) -> int | None:
    """Return the least wait that so many percent of the jobs did not exceed, or None for no job."""
    all_jobs = sum(jobs_by_wait.values())
    jobs_so_far = 0
    for wait in sorted(jobs_by_wait):
        jobs_so_far += jobs_by_wait[wait]
        if 100 * jobs_so_far >= percent * all_jobs:
            return wait
    return None


def _size_of(charge: Charge) -> int:
    """Return the place in SIZES of the job's size."""
    gpus = 0
    for _, count in charge.gpus:
        gpus += count
    if gpus:
        return _FIRST_GPU_SIZE + bisect_left(_GPU_SIZE_LIMITS, gpus)
    return bisect_left(_CPU_SIZE_LIMITS, charge.cpus)
