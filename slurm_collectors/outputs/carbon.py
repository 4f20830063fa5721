"""Graphite's carbon, by its pickle or its plaintext protocol."""

from __future__ import annotations

import gzip
import pickle
import socket
import struct
from collections.abc import Iterable, Iterator, Sequence

from ..config import Config
from ..config.outputs import CarbonOutput
from ..formats import graphite
from ..model.snapshot import Snapshot
from ..points import Point
from ..watchdog import Watchdog
from .queue import Batch, UnavailableError, batches_of

# carbon closes the connection at a message of over 1 MiB. A value's pickle is at most three times
# as long as its line.
TEXT_PER_PICKLE = 64 << 10


class Carbon:
    def __init__(self, output: CarbonOutput, config: Config) -> None:
        self._output, self._config = output, config

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        return list(batches_of(graphite.lines(points, self._config)))

    def send(self, batch: Batch) -> None:
        text = gzip.decompress(batch.payload)
        self._send(_pickles(text) if self._output.protocol == "pickle" else [text])

    def check(self) -> str:
        """Connect and send nothing. Return what was found to work, or raise a CollectorError."""
        self._send([])
        host, port = self._output.address
        return f"{host}:{port} takes connections"

    def _send(self, messages: Iterable[bytes]) -> None:
        """carbon acknowledges nothing, and a write to a dead peer succeeds. But it closes its side
        once it has read to the end of ours, so each batch gets a connection of its own.
        """
        address = self._output.address
        host, port = address
        timeout = self._output.timeout
        try:
            with Watchdog(timeout) as watchdog, socket.create_connection(address, timeout) as peer:
                watchdog.watch(peer.fileno())
                for message in messages:
                    peer.sendall(message)
                peer.shutdown(socket.SHUT_WR)
                answer = peer.recv(1)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise UnavailableError(
                f"cannot send to {host}:{port} ({cause}); check that carbon listens there"
            ) from None
        if answer:
            raise UnavailableError(f"{host}:{port} answers, which carbon never does; check port")


def _pickles(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + TEXT_PER_PICKLE) + 1 or len(text)
        cells = (line.split(b" ") for line in text[start:end].split(b"\n")[:-1])
        values = [(path.decode(), (int(when), float(value))) for path, value, when in cells]
        # The newest protocol that a carbon on Python 2 reads.
        message = pickle.dumps(values, 2)
        yield struct.pack("!L", len(message)) + message
        start = end
