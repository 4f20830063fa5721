"""A bounded queue of batches, and the thread that empties it into one server."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque

from ..config.outputs import PushedOutput
from ..errors import CollectorError, unexpected
from ..points import Fields
from .sink import Batch, PermanentWriteError, RetryableWriteError, ServerUnavailableError, Sink

# Seconds between tries. The pause doubles with each failure.
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0
# For one batch. Tries while the server is unavailable do not count.
MAX_TRIES = 10

log = logging.getLogger(__name__)


class SendQueue:
    """Sends batches, oldest first. No method but `join` waits for the server."""

    def __init__(self, name: str, output: PushedOutput, sink: Sink, interval: float) -> None:
        # It guards all the attributes below, and wakes the thread.
        self._changed = threading.Condition()

        self._waiting: deque[Batch] = deque()
        self._waiting_bytes = 0
        self._last_timestamp: int | None = None
        self._is_overflowing = False
        self._is_closing = False

        self._sending: Batch | None = None
        self._sending_since = 0.0
        self._retry_at = 0.0
        self._pause = 0.0
        self._failed_tries = 0
        self._is_up: bool | None = None
        """Whether the last try worked. None before the first."""
        self._logged_error = ""

        self._records_sent = 0
        self._records_dropped = 0
        self._records_rejected = 0

        self.configure(name, output, sink, interval)
        self._thread = threading.Thread(target=self._send_until_closed, name=name, daemon=True)
        self._thread.start()

    def configure(self, name: str, output: PushedOutput, sink: Sink, interval: float) -> None:
        """Switch to a new sink. It gets what is waiting, so a corrected password loses nothing."""
        with self._changed:
            self.name = name
            self.output = output
            self.sink = sink
            self._longest_pause = min(LONGEST_PAUSE, interval)
            self._retry_at = 0.0
            self._pause = 0.0
            self._failed_tries = 0
            self._changed.notify()

    def offer(self, timestamp: int, batches: list[Batch]) -> None:
        """Add one collection, which is kept whole even if it is larger than the queue."""
        with self._changed:
            if timestamp == self._last_timestamp:
                return
            self._last_timestamp = timestamp
            self._waiting.extend(batches)
            self._waiting_bytes += sum(len(batch.payload) for batch in batches)
            self._drop_oldest(keep=len(batches))
            self._changed.notify()

    def health(self) -> Fields:
        """Return the fields of this output's health point. `up` is absent before the first try."""
        with self._changed:
            fields: Fields = {}
            if self._is_stuck():
                fields["up"] = 0
            elif self._is_up is not None:
                fields["up"] = 1 if self._is_up else 0
            unsent = self._unsent()
            fields["records_queued"] = sum(batch.records for batch in unsent)
            fields["queued_bytes"] = sum(len(batch.payload) for batch in unsent)
            fields["records_sent_total"] = self._records_sent
            fields["records_dropped_total"] = self._records_dropped
            fields["records_rejected_total"] = self._records_rejected
            return fields

    def close(self) -> None:
        """Have the thread send the rest without pauses, and give up at the first failure."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()

    def join(self, deadline: float) -> bool:
        """After `close`, wait until `deadline` at most. Return whether no record was ever lost."""
        self._thread.join(max(0, deadline - time.monotonic()))
        with self._changed:
            unsent_records = sum(batch.records for batch in self._unsent())
            self._waiting.clear()
        if unsent_records:
            log.error("%s: %s records were not sent, and are lost", self.name, unsent_records)
        return unsent_records + self._records_dropped + self._records_rejected == 0

    def _unsent(self) -> list[Batch]:
        batches = list(self._waiting)
        if self._sending:
            batches.append(self._sending)
        return batches

    def _is_stuck(self) -> bool:
        """Return whether a send has outlasted its timeout, as one to a frozen database does."""
        if self._sending is None:
            return False
        return time.monotonic() - self._sending_since > self.output.timeout

    def _drop_oldest(self, keep: int) -> None:
        """Drop batches until the queue fits `queue_size`, but never the newest `keep` of them."""
        while len(self._waiting) > keep and self._waiting_bytes > self.output.queue_size:
            self._records_dropped += self._take_oldest().records
            if not self._is_overflowing:
                log.warning("%s: queue_size is reached, so the oldest are dropped", self.name)
                self._is_overflowing = True

    def _take_oldest(self) -> Batch:
        batch = self._waiting.popleft()
        self._waiting_bytes -= len(batch.payload)
        return batch

    def _put_back(self, batch: Batch) -> None:
        self._waiting.appendleft(batch)
        self._waiting_bytes += len(batch.payload)

    def _send_until_closed(self) -> None:
        while batch := self._wait_for_batch():
            is_last_try = self._is_closing
            error = self._try_sending(batch)
            with self._changed:
                self._log_outcome(error)
                must_retry = self._count_outcome(batch, error)
                self._sending = None
                if must_retry:
                    self._put_back(batch)
            if is_last_try and must_retry:
                return

    def _wait_for_batch(self) -> Batch | None:
        """Return the next batch once it is due, or None if the queue is closed and empty."""
        with self._changed:
            while not self._is_closing:
                pause_left = self._retry_at - time.monotonic()
                if not self._waiting:
                    self._changed.wait()
                elif pause_left > 0:
                    self._changed.wait(pause_left)
                else:
                    break
            if not self._waiting:
                return None
            self._sending = self._take_oldest()
            self._sending_since = time.monotonic()
            return self._sending

    def _try_sending(self, batch: Batch) -> CollectorError | None:
        """Send the batch, and return the error if that fails."""
        try:
            self.sink.send(batch)
        except CollectorError as error:
            # Its traceback would keep the batch's text in memory through the pause.
            return error.with_traceback(None)
        except Exception as error:
            log.debug("%s failed", self.name, exc_info=True)
            return RetryableWriteError(unexpected(error))
        return None

    def _log_outcome(self, error: CollectorError | None) -> None:
        """Log an error once, however often it repeats, and then the recovery."""
        if error is None:
            if self._logged_error:
                log.info("%s: sending again", self.name)
            self._logged_error = ""
        elif str(error) != self._logged_error:
            log.error("%s: %s", self.name, error)
            self._logged_error = str(error)

    def _count_outcome(self, batch: Batch, error: CollectorError | None) -> bool:
        """Update the counters and the pause. Return whether the batch must be sent again."""
        self._is_up = error is None
        if error is None:
            self._records_sent += batch.records
            self._pause = 0.0
            self._is_overflowing = False
        elif isinstance(error, PermanentWriteError):
            rejected = min(error.records or batch.records, batch.records)
            self._records_rejected += rejected
            self._records_sent += batch.records - rejected
        else:
            self._back_off()
            if not isinstance(error, ServerUnavailableError):
                self._failed_tries += 1
            if self._failed_tries < MAX_TRIES:
                return True
            self._records_rejected += batch.records
        self._failed_tries = 0
        return False

    def _back_off(self) -> None:
        pause = 2 * self._pause if self._pause else FIRST_PAUSE
        self._pause = min(pause, self._longest_pause)
        self._retry_at = time.monotonic() + self._pause
