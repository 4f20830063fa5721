"""`slurm-telegraf`: the program for Telegraf's execd and exec inputs."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, TextIO

import click

from .program import (
    LevelPrefix,
    claim_stdout,
    collect_or_die,
    log,
    replace_closed_streams,
    run_program,
)

if TYPE_CHECKING:
    from ..collection import Collector
    from .options import Options

SIGNALS = ("SIGHUP", "SIGUSR1", "SIGUSR2")
# The values of the execd input's setting `signal`.
SIGNAL_SETTINGS = ["STDIN", *SIGNALS, "none"]


def main() -> None:
    replace_closed_streams()
    # These signals kill by default, and Telegraf may send one at once: catch them before the
    # core's slow imports.
    signal_pipe = _catch_signals()
    run_program(make_command(signal_pipe), "slurm-telegraf", LevelPrefix())


def _catch_signals() -> int:
    """Return a descriptor that becomes readable whenever one of SIGNALS arrives."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for name in SIGNALS:
        signal.signal(getattr(signal, name), lambda *_: None)
    return reading


def make_command(signal_pipe: int) -> click.Command:
    """Return the command. It is made in a function, since its options import the core."""
    from .. import __version__
    from .options import reads_slurm

    @click.command(context_settings={"help_option_names": ["-h", "--help"]})
    @click.option("--once", is_flag=True, help="Collect once and exit, for the exec input.")
    @click.option(
        "--signal",
        "signal_setting",
        type=click.Choice(SIGNAL_SETTINGS, case_sensitive=False),
        metavar="|".join(SIGNAL_SETTINGS),
        default="STDIN",
        help="The execd input's `signal` setting. With none, collect at the config's `interval`."
        " Default: STDIN.",
    )
    @click.version_option(__version__, prog_name="slurm-telegraf")
    @reads_slurm
    def command(options: Options, once: bool, signal_setting: str) -> None:
        """Print Slurm's metrics whenever Telegraf's execd input asks, until stdin closes.

        It exits 0 even if a section failed, since Telegraf would otherwise discard all the output.

        \b
        Example:
          slurm-telegraf --once --demo
        """
        # A copy, since plugins get an empty stdin, lest their commands read Telegraf's requests.
        stdin = os.dup(0)
        with claim_stdout() as output:
            collector = options.collector()
            if once:
                _print_collection(collector, output)
                return
            if sys.__stdin__ is None:
                log.warning(
                    "stdin is closed, which is how Telegraf says stop; use --once without execd"
                )
            schedule = _on_own_clock if signal_setting == "none" else _on_request
            for _ in schedule([stdin, signal_pipe], collector.config.interval):
                _print_collection(collector, output)

    return command


def _print_collection(collector: Collector, output: TextIO) -> None:
    from ..formats import influx

    collection = collect_or_die(collector)
    for line in influx.lines(collection.points(), collector.config):
        # One write a line: if we are killed, Telegraf would store half a line's numbers.
        output.write(line)
        output.flush()


def _on_request(pipes: list[int], interval: float) -> Iterator[None]:
    """Yield when Telegraf asks, until stdin closes. Requests during a collection count as one."""
    event = _wait(pipes, timeout=2 * interval)
    if event == "timeout":
        log.warning(
            "Telegraf has not asked for a collection yet; unless the input's interval is that"
            ' long, set signal = "STDIN" there, or add --signal none to the command'
        )
        event = _wait(pipes, timeout=None)
    while event == "request":
        yield
        event = _wait(pipes, timeout=None)


def _on_own_clock(pipes: list[int], interval: float) -> Iterator[None]:
    """Yield at once and then every `interval`, until stdin closes. Requests are ignored."""
    due = time.monotonic()
    while True:
        event = _wait(pipes, timeout=max(0, due - time.monotonic()))
        if event == "closed":
            return
        if event == "timeout":
            # After a slow collection, the ones that were missed are not made up.
            due = max(due + interval, time.monotonic() + interval / 2)
            yield


def _wait(pipes: list[int], timeout: float | None) -> Literal["request", "timeout", "closed"]:
    """Wait for a line on stdin or a signal, empty those pipes, and return what happened."""
    readable, _, _ = select.select(pipes, [], [], timeout)
    if not readable:
        return "timeout"
    for pipe in readable:
        if not os.read(pipe, 1 << 16):
            return "closed"
    return "request"
