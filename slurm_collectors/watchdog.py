"""A deadline for a whole exchange. Libraries time each read alone, which a trickle outlasts."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from collections.abc import Mapping
from typing import Any


class Watchdog:
    """Cuts the watched connection on time, and then ends its block with a TimeoutError.

    That replaces any other outcome, since a cut looks like the server's own end of an answer.
    """

    def __init__(self, seconds: float) -> None:
        self._socket: socket.socket | None = None
        self._is_late = False
        self._timer = threading.Timer(seconds, self._cut)
        self._timer.daemon = True

    def __enter__(self) -> Watchdog:
        self._timer.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._socket:
            self._socket.close()
        # Such as KeyboardInterrupt, or the service's stop.
        is_interrupted = error is not None and not isinstance(error, Exception)
        if self._is_late and not is_interrupted:
            raise TimeoutError("timed out") from None

    def watch(self, descriptor: int) -> None:
        """Name the socket that is to be cut at the deadline."""
        # A copy, since TLS takes the original over, and its owner may close it at any time.
        self._socket = socket.socket(fileno=os.dup(descriptor))
        if self._is_late:
            self._cut()

    def trace(self, event: str, details: Mapping[str, Any]) -> None:
        """Watch the socket that httpx opens. Pass this as a request's extension `trace`."""
        if event.endswith((".connect_tcp.complete", ".connect_unix_socket.complete")):
            self.watch(details["return_value"].get_extra_info("socket").fileno())

    def _cut(self) -> None:
        self._is_late = True
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
