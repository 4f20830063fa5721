"""Clock boundaries: the multiples of the interval since the epoch."""

from __future__ import annotations

import math


class Boundaries:
    """The first is due at once, and has the time of the boundary before it."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._due = -math.inf
        self._last = 0

    def seconds_left(self, now: float) -> float:
        if self._due - now > 2 * self._interval:
            # The clock has stepped back, and waiting for it to catch up would leave a gap.
            self._due = (self._number(now) + 1) * self._interval
        return max(0, self._due - now)

    def begin(self, now: float) -> int:
        """The timestamp of a collection that starts now."""
        self._last = self._number(now)
        return int(self._last * self._interval)

    def end(self, now: float) -> None:
        """Boundaries that went by meanwhile are skipped, which gives a slow controller a rest."""
        self._due = (max(self._number(now), self._last) + 1) * self._interval

    def _number(self, now: float) -> int:
        # With a fractional interval, a boundary divided by it may fall just short of a whole.
        return math.floor((now + 1e-4) / self._interval)
