"""What a queue needs of a server's protocol."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from msgspec import Struct

from ..errors import CollectorError
from ..model.snapshot import Snapshot
from ..points import Point

LINES_PER_BATCH = 5000


class Batch(Struct, frozen=True):
    """What is sent, and sent again, as one. Sending it twice stores it once."""

    records: int
    payload: bytes
    """Compressed, and free of the output's address and credentials, which a reload may change."""


class UnavailableError(CollectorError):
    """The server is away or busy. The batch waits."""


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
    import gzip

    rest = iter(lines)
    while some := list(islice(rest, LINES_PER_BATCH)):
        yield Batch(len(some), gzip.compress("".join(some).encode(errors="backslashreplace"), 3))
