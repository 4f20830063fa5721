"""A bounded queue, the thread that empties it into one server, and that server's interface."""

from __future__ import annotations

import gzip
import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from msgspec import Struct

from ..config.outputs import PushedOutput
from ..errors import CollectorError, unexpected
from ..model.snapshot import Snapshot
from ..points import Fields, Point

FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0
MAX_REFUSALS = 10

log = logging.getLogger(__name__)


LINES_PER_BATCH = 5000


class Batch(Struct, frozen=True):
    """What is sent, and sent again, as one. Sending it twice stores it once."""

    records: int
    payload: bytes
    """Compressed, and free of the output's address and credentials, which a reload may change."""


class UnavailableError(CollectorError):
    """The server is down or busy. The batch waits."""


class RefusedError(CollectorError):
    """The fault may be the batch's or the set-up's. The batch gets a few more tries."""


class RejectedError(CollectorError):
    """The server will never take the batch, or this many of its records."""

    def __init__(self, message: str, records: int | None = None) -> None:
        super().__init__(message)
        self.records = records


class Sink(Protocol):
    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        """Does no I/O."""

    def send(self, batch: Batch) -> None:
        """Returns once the server has the batch. Else raises one of the errors above."""


def batches_of(lines: Iterable[str]) -> Iterator[Batch]:
    """Lines of text, in gzip."""
    rest = iter(lines)
    while some := list(islice(rest, LINES_PER_BATCH)):
        yield Batch(len(some), gzip.compress("".join(some).encode(errors="backslashreplace"), 3))


class SendQueue:
    """Sends oldest first. No method but `join` waits for the server."""

    def __init__(self, name: str, output: PushedOutput, sink: Sink, interval: float) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[Batch] = deque()
        self._sending: Batch | None = None
        self._sending_since = self._retry_at = self._pause = 0.0
        self._waiting_bytes = self._refusals = 0
        self._sent = self._dropped = self._rejected = 0
        self._last_timestamp: int | None = None
        self._problem: str | None = None
        """Of the last try. Empty after a success, and None before the first."""
        self._is_closing = self._is_overflowing = False
        self.configure(name, output, sink, interval)
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def configure(self, name: str, output: PushedOutput, sink: Sink, interval: float) -> None:
        """What is waiting goes to the new sink, so a mended address or password loses nothing."""
        with self._changed:
            self.name, self.output, self.sink = name, output, sink
            self._longest_pause = min(LONGEST_PAUSE, interval)
            self._retry_at, self._pause, self._refusals = 0.0, 0.0, 0
            self._changed.notify()

    def offer(self, timestamp: int, batches: list[Batch]) -> None:
        """Adds one collection, which is kept whole even if it is larger than the queue."""
        with self._changed:
            if timestamp == self._last_timestamp:
                return
            self._last_timestamp = timestamp
            self._waiting.extend(batches)
            self._waiting_bytes += sum(len(batch.payload) for batch in batches)
            dropped = 0
            while len(self._waiting) > len(batches) and self._is_too_full():
                dropped += self._take().records
            self._dropped += dropped
            if dropped and not self._is_overflowing:
                log.warning("%s: queue_size is reached, so the oldest are dropped", self.name)
                self._is_overflowing = True
            self._changed.notify()

    def health(self) -> Fields:
        with self._changed:
            held = [*self._waiting, *([self._sending] if self._sending else [])]
            fields: Fields = {
                "records_queued": sum(batch.records for batch in held),
                "queued_bytes": sum(len(batch.payload) for batch in held),
                "records_sent_total": self._sent,
                "records_dropped_total": self._dropped,
                "records_rejected_total": self._rejected,
            }
            # A frozen database holds a send for longer than any time-out that it would enforce.
            if self._sending and time.monotonic() - self._sending_since > self.output.timeout:
                return {"up": 0, **fields}
            return fields if self._problem is None else {"up": int(not self._problem), **fields}

    def close(self) -> None:
        """From now on it sends without pauses, and gives up at the first failure."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()

    def join(self, deadline: float) -> bool:
        """After `close`, waits until `deadline` at most. Returns whether nothing was ever lost."""
        self._thread.join(max(0, deadline - time.monotonic()))
        with self._changed:
            unsent = self.health()["records_queued"]
            self._waiting.clear()
        if unsent:
            log.error("%s: %s records were not sent, and are lost", self.name, unsent)
        return not (unsent or self._dropped or self._rejected)

    def _is_too_full(self) -> bool:
        return self._waiting_bytes > self.output.queue_size

    def _take(self) -> Batch:
        batch = self._waiting.popleft()
        self._waiting_bytes -= len(batch.payload)
        return batch

    def _work(self) -> None:
        while batch := self._next():
            is_last_try = self._is_closing
            error = self._send(batch)
            with self._changed:
                is_settled = self._settle(batch, error)
                self._sending = None
                if not is_settled:
                    self._put_back(batch)
            if is_last_try and not is_settled:
                return

    def _next(self) -> Batch | None:
        with self._changed:
            while not self._is_closing:
                pause = self._retry_at - time.monotonic()
                if self._waiting and pause <= 0:
                    break
                self._changed.wait(pause if self._waiting else None)
            self._sending = self._take() if self._waiting else None
            self._sending_since = time.monotonic()
            return self._sending

    def _send(self, batch: Batch) -> CollectorError | None:
        try:
            self.sink.send(batch)
        except CollectorError as error:
            # Its traceback would keep the batch's text in memory through the pause.
            return error.with_traceback(None)
        except Exception as error:
            log.debug("%s failed", self.name, exc_info=True)
            return RefusedError(unexpected(error))
        return None

    def _settle(self, batch: Batch, error: CollectorError | None) -> bool:
        """Counts and logs the outcome. Returns whether the batch is done with."""
        problem = str(error or "")
        if problem and problem != self._problem:
            log.error("%s: %s", self.name, problem)
        elif self._problem and not problem:
            log.info("%s: sending again", self.name)
        self._problem = problem
        if error is None:
            self._sent += batch.records
            self._pause, self._is_overflowing = 0.0, False
        elif isinstance(error, RejectedError):
            rejected = min(error.records or batch.records, batch.records)
            self._rejected += rejected
            self._sent += batch.records - rejected
        else:
            self._pause = min(2 * self._pause or FIRST_PAUSE, self._longest_pause)
            self._retry_at = time.monotonic() + self._pause
            self._refusals += not isinstance(error, UnavailableError)
            if self._refusals < MAX_REFUSALS:
                return False
            self._rejected += batch.records
        self._refusals = 0
        return True

    def _put_back(self, batch: Batch) -> None:
        self._waiting.appendleft(batch)
        self._waiting_bytes += len(batch.payload)
