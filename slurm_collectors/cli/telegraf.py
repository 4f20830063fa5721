"""`slurm-telegraf`: the program for Telegraf's execd and exec inputs."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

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


def main() -> None:
    replace_closed_streams()
    # These signals kill by default, and Telegraf may send one at once: catch them before the
    # core's slow imports.
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for name in SIGNALS:
        signal.signal(getattr(signal, name), lambda *_: None)
    run_program(command_for(signalled), "slurm-telegraf", LevelPrefix())


def command_for(signalled: int) -> click.Command:
    from .. import __version__
    from ..formats import influx
    from .options import reads_slurm

    @click.command(context_settings={"help_option_names": ["-h", "--help"]})
    @click.option("--once", is_flag=True, help="Collect once and exit, for the exec input.")
    @click.option(
        "--signal",
        "mode",
        type=click.Choice(["STDIN", *SIGNALS, "none"], case_sensitive=False),
        metavar="|".join(["STDIN", *SIGNALS, "none"]),
        default="STDIN",
        help="The input's `signal`. With none, collect every `interval` of the config file.",
    )
    @click.version_option(__version__, prog_name="slurm-telegraf")
    @reads_slurm
    def command(options: Options, once: bool, mode: str) -> None:
        """Print Slurm's metrics whenever Telegraf's execd input asks, until stdin closes.

        A failed section still exits 0, or Telegraf would discard the points that report it.
        """
        # A copy, since plugins get an empty stdin: a command of theirs would eat Telegraf's asking.
        stdin = os.dup(0)
        with claim_stdout() as output:
            serve(options.collector(), once, mode, stdin, output)

    def serve(collector: Collector, once: bool, mode: str, stdin: int, output: TextIO) -> None:
        config = collector.config
        if sys.__stdin__ is None and not once:
            log.warning(
                "stdin is closed, which is how Telegraf says stop; use --once without execd"
            )
        for _ in [None] if once else _turns(stdin, signalled, config.interval, mode == "none"):
            for line in influx.lines(collect_or_die(collector).points(), config):
                # One write a line: if we are killed, Telegraf would store half a line's numbers.
                output.write(line)
                output.flush()

    return command


def _turns(stdin: int, signalled: int, interval: float, own_clock: bool) -> Iterator[None]:
    """Yields when a collection is due. All that fall due during one are answered by the next."""
    due: float | None = time.monotonic() + (0 if own_clock else 2 * interval)
    while True:
        timeout = None if due is None else max(0, due - time.monotonic())
        ready = select.select([stdin, signalled], [], [], timeout)[0]
        if not all(os.read(pipe, 1 << 16) for pipe in ready):
            return
        if own_clock and due is not None:
            if not ready:
                due = max(due + interval, time.monotonic() + interval / 2)
                yield
            continue
        due = None
        if ready:
            yield
        else:
            log.warning(
                "Telegraf has not asked for a collection yet; unless the input's interval is that"
                ' long, set signal = "STDIN" there, or add --signal none to the command'
            )
