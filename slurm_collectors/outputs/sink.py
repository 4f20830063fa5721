"""What the queue needs of an output that sends to a server: batches, and three ways to fail."""

from __future__ import annotations

import gzip
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from msgspec import Struct

from ..errors import CollectorError
from ..model.snapshot import Snapshot
from ..points import Point

LINES_PER_BATCH = 5000
COMPRESSION_LEVEL = 3


class Batch(Struct, frozen=True):
    """Records that are sent, and retried, together. Sending a batch twice stores it once."""

    records: int
    payload: bytes
    """Compressed, and free of the output's address and credentials, which a reload may change."""


class ServerUnavailableError(CollectorError):
    """The server is down or busy. The batch waits for as long as the queue has room."""


class RetryableWriteError(CollectorError):
    """The write failed, and the batch itself may be the cause. It gets a few more tries."""


class PermanentWriteError(CollectorError):
    """The server will never take the batch. If it took a part, `records` counts the rest."""

    def __init__(self, message: str, records: int | None = None) -> None:
        super().__init__(message)
        self.records = records


class Sink(Protocol):
    """The client of one server: carbon, InfluxDB or PostgreSQL."""

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        """Return one collection as batches, without any I/O."""

    def send(self, batch: Batch) -> None:
        """Return once the server has the batch, or raise one of this module's errors."""


def batches_of(lines: Iterable[str]) -> Iterator[Batch]:
    """Split lines of text into batches whose payload is gzip."""
    remaining = iter(lines)
    while batch_lines := list(islice(remaining, LINES_PER_BATCH)):
        text = "".join(batch_lines).encode(errors="backslashreplace")
        yield Batch(len(batch_lines), gzip.compress(text, COMPRESSION_LEVEL))
