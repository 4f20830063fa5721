"""Sends to Graphite's carbon, by its pickle or its plaintext protocol."""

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
from .sink import Batch, ServerUnavailableError, batches_of

# carbon closes the connection at a message of over 1 MiB. A value's pickle is at most three times
# as long as its line.
TEXT_PER_PICKLE = 64 << 10
# The newest that a carbon on Python 2 reads.
PICKLE_PROTOCOL = 2


class Carbon:
    """The sink of a `carbon` output. Its batches hold plaintext, whichever protocol is set."""

    def __init__(self, output: CarbonOutput, config: Config) -> None:
        self._output = output
        self._config = config

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        return list(batches_of(graphite.lines(points, self._config)))

    def send(self, batch: Batch) -> None:
        text = gzip.decompress(batch.payload)
        if self._output.protocol == "pickle":
            self._send_messages(_pickles(text))
        else:
            self._send_messages([text])

    def check(self) -> str:
        """Connect and send nothing. Return what was found to work, or raise a CollectorError."""
        self._send_messages([])
        host, port = self._output.address
        return f"{host}:{port} takes connections"

    def _send_messages(self, messages: Iterable[bytes]) -> None:
        """Send over a new connection, and return once carbon has read it all.

        carbon acknowledges nothing, and a write to a dead peer succeeds. But it closes its side
        once it has read to the end of ours, which serves as the acknowledgement.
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
            raise ServerUnavailableError(
                f"cannot send to {host}:{port} ({cause}); check that carbon listens there"
            ) from None
        if answer:
            raise ServerUnavailableError(
                f"{host}:{port} answers, which carbon never does; check port"
            )


def _pickles(text: bytes) -> Iterator[bytes]:
    """Turn plaintext lines into pickle messages that are each small enough for carbon."""
    start = 0
    while start < len(text):
        newline = text.find(b"\n", start + TEXT_PER_PICKLE)
        end = len(text) if newline == -1 else newline + 1
        yield _pickle_message(text[start:end])
        start = end


# slurm.lab.cluster.cpus_free 229 1798370000
def _pickle_message(text: bytes) -> bytes:
    """Return a length of four bytes, and then the pickled list of (path, (time, value))."""
    datapoints = []
    for line in text.splitlines():
        path, value, timestamp = line.split(b" ")
        datapoints.append((path.decode(), (int(timestamp), float(value))))
    pickled = pickle.dumps(datapoints, PICKLE_PROTOCOL)
    return struct.pack("!L", len(pickled)) + pickled
