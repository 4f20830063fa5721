"""What every command needs of its process: signals, encodings, logging and the exit status."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import math
import os
import signal
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, TextIO

import click

from ..errors import CollectorError, ConfigError, unexpected
from .plugin_guard import STDERR, STDOUT, guard

if TYPE_CHECKING:
    from ..collection import Collection, Collector

# Seconds past a collection's own deadline after which the process counts as stuck.
OVERTIME = 30

log = logging.getLogger("slurm_collectors")


class _ClosedStdout(io.TextIOBase):
    """Stands in for a closed stdout, so that only a command with something to print fails."""

    def write(self, text: str) -> int:
        raise CollectorError("cannot print, as stdout is closed; to discard it, use >/dev/null")


class LevelPrefix(logging.Formatter):
    """Starts each line with `E! `, `W! `, `I! ` or `D! `: its level in an agent's log."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname[0]}! "
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def collect_or_die(collector: Collector) -> Collection:
    """Collect, but end the process if it is stuck far past the deadline, as on a dead file system.

    Telegraf then starts a new one, and an agent that has stopped leaves none behind.
    """
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(math.ceil(collector.longest_seconds) + OVERTIME)
    try:
        return collector.collect()
    finally:
        signal.alarm(0)


def claim_stdout() -> AbstractContextManager[TextIO]:
    """Return stdout, for the values alone. Whatever else is printed from here on goes to stderr."""
    if sys.stdout is not sys.__stdout__:
        return nullcontext(sys.stdout)
    output = guard.private_copy(STDOUT)
    os.dup2(STDERR, STDOUT)
    return output


def replace_closed_streams() -> None:
    """Put /dev/null in the place of a closed stdin, stdout or stderr.

    Call it before opening any file, which would otherwise get the closed stream's descriptor.
    """
    # Each open takes the lowest free descriptor.
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= STDERR:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)
    # Python has None for a stream that was closed at its start.
    sys.stdin = sys.stdin or io.StringIO()
    sys.stdout = sys.stdout or _ClosedStdout()
    sys.stderr = sys.stderr or os.fdopen(STDERR, "w", closefd=False)


def run_program(
    command: click.Command, name: str, log_format: logging.Formatter | None = None
) -> None:
    """Set the process up, run the command, and exit with its status."""
    replace_closed_streams()
    # collectd ignores SIGCHLD and its children inherit that, so every command would seem to work.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    spare_the_garbage_collector()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    _log_to_stderr(log_format or logging.Formatter(f"{name}: %(message)s"))
    status = _run(command, name)
    if guard.is_started:
        guard.exit(status)
    sys.exit(status)


def spare_the_garbage_collector() -> None:
    """Make Python search for cycles less often in this process."""
    # A collection makes many records and almost no cycles, so Python's usual searches are wasted.
    gc.set_threshold(100_000)
    # So is the last one, at exit, which takes an eighth of a small collection's time.
    atexit.register(gc.freeze)


def _log_to_stderr(log_format: logging.Formatter) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(log_format)
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def _run(command: click.Command, name: str) -> int:
    """Run the command, and return its exit status."""
    try:
        try:
            command.main(prog_name=name)
        finally:
            # Under the guard, this stream is the plugins'.
            if not guard.is_started:
                sys.stdout.flush()
    except SystemExit as ending:
        return int(ending.code or 0)
    except Exception as error:
        if not isinstance(error, BrokenPipeError):
            log.error("%s", _describe(error), exc_info=log.isEnabledFor(logging.DEBUG))
        # Python flushes stdout once more on the way out, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)
        return 2 if isinstance(error, ConfigError) else 1
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, (CollectorError, OSError)):
        return str(error)
    return unexpected(error)
