"""The service's one loop: wait for a boundary, collect, feed the outputs, and heed signals."""

from __future__ import annotations

import contextlib
import gc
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
POLL_SECONDS = 0.25
# How long a stop waits for what is still queued.
FLUSH_SECONDS = 5
# With a fractional interval, a boundary divided by it may fall just short of a whole number.
ROUNDING_SECONDS = 1e-4

log = logging.getLogger(__name__)


class Boundaries:
    """When to collect: at each multiple of the interval, on the wall clock.

    The first collection is due at once, and gets the timestamp of the boundary before it.
    """

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._next_due = -math.inf
        self._index_at_begin = 0

    def seconds_left(self, now: float) -> float:
        """Return how long it is until the next collection, or 0 if that is due."""
        if self._next_due - now > 2 * self._interval:
            # The clock has stepped back, and waiting for it to catch up would leave a gap.
            self._next_due = (self._index(now) + 1) * self._interval
        return max(0, self._next_due - now)

    def begin(self, now: float) -> int:
        """Note that a collection starts, and return its timestamp."""
        self._index_at_begin = self._index(now)
        return int(self._index_at_begin * self._interval)

    def end(self, now: float) -> None:
        """Note that it has ended. Boundaries that went by are skipped, so slurmctld gets a rest."""
        last_index = max(self._index(now), self._index_at_begin)
        self._next_due = (last_index + 1) * self._interval

    def _index(self, now: float) -> int:
        """Return the number of whole intervals since the epoch."""
        return math.floor((now + ROUNDING_SECONDS) / self._interval)


class _Interrupted(BaseException):
    """Raised by the signal handler, so that a stop need not wait for a silent controller."""


class Service:
    """Collects on the clock, and feeds the outputs. It handles signals, so needs the main thread.

    `read_config` is called at the start, and at each SIGHUP.
    """

    def __init__(self, read_config: Callable[[], Config], io: LiveIO, once: bool) -> None:
        self._read_config = read_config
        self._io = io
        self._once = once
        self._outputs = Outputs()
        self._ledger_sync = LedgerSync()
        self._must_stop = False
        self._must_reload = False
        self._may_interrupt = False
        self._was_slow = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._handle_signal)
        self._configure()

    def __enter__(self) -> Service:
        return self

    def __exit__(self, *_: object) -> None:
        self._outputs.close(FLUSH_SECONDS)

    def run(self) -> None:
        """Collect at each boundary, until SIGTERM or SIGINT."""
        boundaries = Boundaries(self._config.interval)
        while not self._must_stop:
            if self._must_reload:
                old_config = self._config
                self._reload()
                if self._config != old_config:
                    boundaries = Boundaries(self._config.interval)
            seconds_left = boundaries.seconds_left(time.time())
            if seconds_left > 0:
                time.sleep(min(seconds_left, POLL_SECONDS))
                continue
            started = time.monotonic()
            try:
                self._collect(boundaries.begin(time.time()))
            except Exception as error:
                # One bad collection must not end the monitoring. Its values go stale instead.
                _log_failure("a collection failed", error)
            boundaries.end(time.time())
            self._warn_if_slow(time.monotonic() - started)
            # The program has Python search for cycles so seldom that they would pile up for days.
            gc.collect()

    def run_once(self) -> bool:
        """Collect, send, and wait for the ledger's sync. Return whether all of that worked."""
        collection = self._collect(int(time.time()))
        longest_timeout = max(
            output.timeout for output in self._config.outputs if isinstance(output, PushedOutput)
        )
        # A try may be under way, and a last one follows it.
        flush_seconds = 2 * longest_timeout + FLUSH_SECONDS
        is_sent = self._unless_stopped(lambda: self._outputs.close(flush_seconds))
        is_synced = self._unless_stopped(self._ledger_sync.wait)
        if not is_sent or not is_synced:
            return False
        if collection is None:
            # A host that is not in run_on has nothing to collect, which is no failure.
            return not self._must_stop
        return not collection.failures

    def _collect(self, timestamp: int) -> Collection | None:
        """Collect and feed the outputs. Return None if there is no section, or a stop came."""
        collector = self._collector
        if not collector.sections:
            return None
        if collector.needs_sync:
            self._ledger_sync.start_if_due(self._config.path)
        collection = self._unless_stopped(lambda: collector.collect(timestamp))
        if collection:
            add_health(collection, self._outputs.health(), collector)
            self._outputs.feed(collection.points, collection.snapshot, timestamp)
        return collection

    def _configure(self) -> None:
        """Read the config and switch to it. If that raises, nothing has changed."""
        config = with_outputs(self._read_config(), self._once)
        collector = collector_for(config, self._io)
        self._outputs.configure(config)
        self._config = config
        self._collector = collector
        if not collector.sections and not self._once:
            log.info("this host is not in run_on, so it collects nothing")

    def _reload(self) -> None:
        self._must_reload = False
        try:
            self._configure()
        except Exception as error:
            _log_failure("keeping the old config", error)
        else:
            log.info("reloaded the config")

    def _warn_if_slow(self, seconds: float) -> None:
        """Warn of the first in a row of collections that outlast the interval."""
        is_slow = seconds > self._config.interval
        if is_slow and not self._was_slow:
            log.warning("a collection took %.1f s, over the interval, so some are skipped", seconds)
        self._was_slow = is_slow

    def _unless_stopped(self, work: Callable[[], T]) -> T | None:
        """Return the result of `work`, or None if a stop comes before or during it."""
        # The signal may also come inside the `finally`, so it is caught outside of that.
        with contextlib.suppress(_Interrupted):
            try:
                self._may_interrupt = True
                if not self._must_stop:
                    return work()
            finally:
                self._may_interrupt = False
        return None

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGHUP:
            self._must_reload = True
            return
        self._must_stop = True
        if self._may_interrupt:
            self._may_interrupt = False
            raise _Interrupted


def _log_failure(outcome: str, error: Exception) -> None:
    cause = str(error) if isinstance(error, CollectorError) else unexpected(error)
    log.error("%s: %s", outcome, cause, exc_info=log.isEnabledFor(logging.DEBUG))
