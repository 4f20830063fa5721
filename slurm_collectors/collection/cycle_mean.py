"""The main scheduler's mean cycle, whose sum overflows before Slurm 25.11.

slurmctld adds up the day's cycles in 32 bits of microseconds, which hold 71.6 minutes. After that
sdiag's mean starts again from 0. The scheduler cannot run for longer than the clock does, so the
sum at an earlier collection tells how often it has overflowed since.
"""

from __future__ import annotations

import math
import re

from msgspec import Struct

from ..model.snapshot import Snapshot
from ..state.cache import StateCache

# In seconds.
OVERFLOW = 2**32 / 1e6
# Allows for the time that a collection takes, and for clocks that differ a little.
_CLOCK_MARGIN = 600
_CACHE_KEY = "main scheduler's time"
_FIGURES = (
    "reset_timestamp_seconds",
    "main_cycles_total",
    "main_cycle_mean_seconds",
    "main_cycle_max_seconds",
)


class _Sum(Struct):
    """What the main scheduler had done at one time, since its statistics were reset."""

    reset: float
    time: float
    cycles: float = 0
    seconds: float = 0


def correct_cycle_mean(snapshot: Snapshot, cache: StateCache) -> None:
    """Correct `main_cycle_mean_seconds`, or leave it out where its overflows cannot be counted."""
    scheduler = snapshot.scheduler
    if scheduler is None or _has_64_bit_sum(snapshot.settings.version):
        return
    figures = scheduler.figures
    if not all(name in figures for name in _FIGURES):
        return
    reset = figures["reset_timestamp_seconds"]
    cycles = figures["main_cycles_total"]
    mean = figures["main_cycle_mean_seconds"]
    longest = figures["main_cycle_max_seconds"]
    if not cycles:
        return
    if cycles * longest < OVERFLOW:
        cache.put(_CACHE_KEY, _Sum(reset, snapshot.time, cycles, mean * cycles))
        return
    # A sum that needs more than 32 bits cannot come from an affected release.
    if mean * cycles >= OVERFLOW:
        return
    earlier = cache.get(_CACHE_KEY, _Sum)
    if earlier is None or earlier.reset != reset or earlier.cycles > cycles:
        earlier = _Sum(reset, time=reset)
    # The mean is rounded down to a microsecond, so a sum is known to a microsecond for each cycle.
    rounding = cycles / 1e6
    elapsed = max(0, snapshot.time - earlier.time) + _CLOCK_MARGIN
    most_added = min(elapsed + longest, (cycles - earlier.cycles) * longest)
    most = earlier.seconds + most_added + rounding
    least = max(earlier.seconds, longest) - rounding
    overflows = max(0, math.ceil((least - mean * cycles) / OVERFLOW))
    seconds = mean * cycles + overflows * OVERFLOW
    if seconds > most or seconds + OVERFLOW <= most:
        # The section's other figures are whole, so it is not partial.
        del figures["main_cycle_mean_seconds"]
        return
    figures["main_cycle_mean_seconds"] = round(seconds / cycles, 6)
    cache.put(_CACHE_KEY, _Sum(reset, snapshot.time, cycles, seconds))


def _has_64_bit_sum(version: str | None) -> bool:
    """Return whether this is Slurm 25.11 or later. slurm.conf does not tell the version."""
    # The 24 and the 11 of 24.11.5
    release = re.match(r"([0-9]+)\.([0-9]+)", version or "")
    return release is not None and (int(release[1]), int(release[2])) >= (25, 11)
