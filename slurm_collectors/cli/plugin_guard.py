"""Keeps a site's plugins away from this process's streams, and from holding up its exit.

Whoever started us waits until our stdout and stderr are closed, and a plugin's child processes
inherit both. So the real streams move to descriptors that no child gets, and plugins get a pipe.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import sys
import threading
from typing import NoReturn, TextIO

# How long an exit waits for plugins' atexit handlers, and then for the last of what they printed.
EXIT_HANDLERS_SECONDS = 1.0
LAST_OUTPUT_SECONDS = 0.3

STDIN = 0
STDOUT = 1
STDERR = 2

log = logging.getLogger("slurm_collectors")


class PluginGuard:
    """A process has one, `guard`. It does nothing until it is started."""

    def __init__(self) -> None:
        self._private_streams: list[TextIO] = []
        self._relay: threading.Thread | None = None

    @property
    def is_started(self) -> bool:
        return self._relay is not None

    def private_copy(self, descriptor: int) -> TextIO:
        """Return a stream to where the descriptor leads now, which no child process gets."""
        stream = os.fdopen(os.dup(descriptor), "w", encoding="utf-8", errors="backslashreplace")
        self._private_streams.append(stream)
        return stream

    def start(self) -> None:
        """Give plugins an empty stdin, and a stdout and stderr that are copied to our stderr."""
        if self.is_started:
            return
        stderr = self.private_copy(STDERR)
        for handler in log.handlers:
            if isinstance(handler, logging.StreamHandler):
                handler.setStream(stderr)
        # A plugin that calls logging.basicConfig() would otherwise have each line logged twice.
        log.propagate = False
        reading, writing = os.pipe()
        os.dup2(writing, STDOUT)
        os.dup2(writing, STDERR)
        os.close(writing)
        _point_at_null(STDIN)
        # A child that forks and runs no other program, as in multiprocessing, keeps every file.
        os.register_at_fork(after_in_child=self._drop_private_streams)
        self._relay = threading.Thread(target=_copy, args=(reading, stderr.fileno()), daemon=True)
        self._relay.start()

    def flush(self) -> None:
        """Pass on what plugins have printed, which Python would otherwise hold until the exit."""
        if self.is_started:
            _flush_what_plugins_printed()

    def exit(self, status: int) -> NoReturn:
        """End the process. Python's own exit would wait for every thread, executor and handler."""
        handlers = threading.Thread(target=_run_exit_handlers, daemon=True)
        try:
            handlers.start()
            handlers.join(EXIT_HANDLERS_SECONDS)
            # The pipe then ends at once, unless a child still holds it.
            _point_at_null(STDOUT)
            _point_at_null(STDERR)
            if self._relay:
                self._relay.join(LAST_OUTPUT_SECONDS)
        finally:
            os._exit(status)

    def _drop_private_streams(self) -> None:
        for stream in self._private_streams:
            if not stream.closed:
                _point_at_null(stream.fileno())


def _point_at_null(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    is_standard_stream = descriptor <= STDERR
    os.dup2(null, descriptor, inheritable=is_standard_stream)
    os.close(null)


def _copy(source: int, target: int) -> None:
    """Copy a pipe to its end. What cannot be written is dropped, so that no writer is held up."""
    while True:
        chunk = os.read(source, 1 << 16)
        if not chunk:
            return
        with contextlib.suppress(OSError):
            while chunk:
                written = os.write(target, chunk)
                chunk = chunk[written:]


def _run_exit_handlers() -> None:
    """Do what Python does at exit, apart from waiting for threads."""
    _flush_what_plugins_printed()
    atexit._run_exitfuncs()
    _flush_what_plugins_printed()


def _flush_what_plugins_printed() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A plugin may have closed the stream, or put anything in its place.
        with contextlib.suppress(Exception):
            stream.flush()


guard = PluginGuard()
