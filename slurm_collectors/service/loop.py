"""The service's one loop: wait for a boundary, collect, feed the outputs, and heed signals."""

from __future__ import annotations

import contextlib
import logging
import math
import signal
import time
from types import FrameType
from typing import Callable, TypeVar

from ..collection import Collection
from ..config import Config
from ..config.outputs import PushedOutput
from ..errors import CollectorError, unexpected
from ..outputs.running import Outputs
from ..sources.io import LiveIO
from .ledger import LedgerSync
from .plan import add_health, collector_for, with_outputs

T = TypeVar("T")

# How soon a signal, or a step of the clock, is noticed.
NAP = 0.25
# For what is still queued at a stop.
LAST_SECONDS = 5

log = logging.getLogger(__name__)


class Boundaries:
    """Multiples of the interval. The first is due at once, with the time of the one before."""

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


class _Interrupted(BaseException):
    """A stop does not wait for a controller that may never answer."""


class Service:
    """Make it in the main thread. `read_config` is called now, and at each SIGHUP."""

    def __init__(self, read_config: Callable[[], Config], io: LiveIO, once: bool) -> None:
        self._read_config, self._io, self._once = read_config, io, once
        self._outputs, self._ledger = Outputs(), LedgerSync()
        self._must_stop = self._must_reload = self._may_interrupt = self._is_late = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._note_signal)
        self._configure()

    def __enter__(self) -> Service:
        return self

    def __exit__(self, *_: object) -> None:
        self._outputs.close(LAST_SECONDS)

    def run(self) -> None:
        boundaries = Boundaries(self._config.interval)
        while not self._must_stop:
            if self._must_reload and self._reload():
                boundaries = Boundaries(self._config.interval)
            left = boundaries.seconds_left(time.time())
            if left:
                time.sleep(min(left, NAP))
                continue
            started = time.monotonic()
            try:
                self._collect(boundaries.begin(time.time()))
            except Exception as error:
                # One bad collection must not end the monitoring. Its values go stale instead.
                _report("a collection failed", error)
            boundaries.end(time.time())
            self._note_duration(time.monotonic() - started)

    def run_once(self) -> bool:
        """Returns whether all was read, and all was sent."""
        collection = self._collect(int(time.time()))
        outputs = (each for each in self._config.outputs if isinstance(each, PushedOutput))
        timeout = 2 * max(each.timeout for each in outputs) + LAST_SECONDS
        is_sent = self._interruptibly(lambda: self._outputs.close(timeout))
        is_synced = self._interruptibly(self._ledger.wait)
        has_failed = collection.failures if collection else self._must_stop
        return bool(is_sent and is_synced and not has_failed)

    def _collect(self, timestamp: int) -> Collection | None:
        collector = self._collector
        if not collector.sections:
            return None
        if collector.needs_sync:
            self._ledger.start_if_due(self._config.path)
        collection = self._interruptibly(lambda: collector.collect(timestamp))
        if collection:
            add_health(collection, self._outputs.health(), collector)
            self._outputs.feed(collection.points, collection.snapshot, timestamp)
        return collection

    def _configure(self) -> None:
        config = with_outputs(self._read_config(), self._once)
        collector = collector_for(config, self._io)
        self._outputs.configure(config)
        self._config, self._collector = config, collector
        if not collector.sections and not self._once:
            log.info("this host is not in run_on, so it collects nothing")

    def _reload(self) -> bool:
        """Returns whether the config has changed."""
        self._must_reload, before = False, self._config
        try:
            self._configure()
        except Exception as error:
            _report("keeping the old config", error)
            return False
        log.info("reloaded the config")
        return self._config != before

    def _note_duration(self, seconds: float) -> None:
        is_late = seconds > self._config.interval
        if is_late and not self._is_late:
            log.warning("a collection took %.1f s, over the interval, so some are skipped", seconds)
        self._is_late = is_late

    def _interruptibly(self, work: Callable[[], T]) -> T | None:
        """None if a stop came first."""
        with contextlib.suppress(_Interrupted):
            try:
                self._may_interrupt = True
                return None if self._must_stop else work()
            finally:
                self._may_interrupt = False
        return None

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGHUP:
            self._must_reload = True
            return
        self._must_stop = True
        if self._may_interrupt:
            self._may_interrupt = False
            raise _Interrupted


def _report(outcome: str, error: Exception) -> None:
    is_worded = isinstance(error, CollectorError)
    cause = error if is_worded else unexpected(error)
    log.error("%s: %s", outcome, cause, exc_info=log.isEnabledFor(logging.DEBUG))
