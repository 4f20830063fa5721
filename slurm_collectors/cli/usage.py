"""`slurm-collectors usage`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config import load
from . import usage_billing, usage_reports
from .options import config_option, debug_option
from .program import log
from .usage_options import DAY

if TYPE_CHECKING:
    from ..usage.sync.run import Progress


@click.group(commands=[*usage_reports.COMMANDS, *usage_billing.COMMANDS])
def command() -> None:
    """The ledger: hours, cost, waits, waste, statements and budgets.

    \b
    Example:
      slurm-collectors usage report --demo
    """


@command.command("sync")
@click.option("--since", type=DAY, help="Read every day from this one on, even if read before.")
@click.option("--rebuild", is_flag=True, help="Apply the present weights to all days.")
@click.option("--reprice", is_flag=True, help="Apply the present rates to all days.")
@click.option("--reparent", is_flag=True, help="Apply the present account tree to all days.")
@click.option("--force", is_flag=True, help="Drop what Slurm no longer has from the days read.")
@config_option
@debug_option
def sync_command(since: date | None, config_path: str | None, **flags: Any) -> None:
    """Reads new and late records from sacct.

    The first sync starts on the first of last month, or after the opening balance.

    \b
    Example:
      slurm-collectors usage sync --since 2025-01-01
    """
    from ..usage.sync.run import sync

    config = load(config_path)
    with _progress_bar() as progress:
        days_read = sync(config, since=since, progress=progress, **flags)
    # Under a timer or the service, a sync that went well prints nothing.
    if not sys.stderr.isatty():
        return
    if days_read is None:
        log.info("another sync is running, so this one has nothing to do")
    else:
        log.info("the ledger is up to date; days read: %d", days_read)


@command.command("import")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--until", "--through", type=DAY, required=True, help="The last day that the files include."
)
@config_option
@debug_option
def import_command(folder: Path, until: date, config_path: str | None) -> None:
    """Takes the gpu-hours tool's six CSV files as the opening balance.

    \b
    Example:
      slurm-collectors usage import /path/to/old/files --until 2025-01-31
    """
    from ..usage.opening_balance import import_balance

    balance, previous = import_balance(load(config_path), folder, until)
    if balance == previous:
        log.info("the ledger has this opening balance already")
        return
    counts = ", ".join(f"{key}s: {len(names):,}" for key, names in balance.totals.items())
    log.info("imported the balance through %s (%s)", until, counts)
    if previous:
        log.info("it replaces the last one; exported totals fall only at `usage sync --rebuild`")


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress | None]:
    """Give a function that moves a bar on the terminal, or None if there is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        *progress.Progress.get_default_columns(),
        progress.MofNCompleteColumn(),
        "days",
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("Reading sacct", total=None)

        def advance(day: date, days_read: int, days_due: int) -> None:
            bar.update(task, description=f"Read back to {day}", completed=days_read, total=days_due)

        yield advance
