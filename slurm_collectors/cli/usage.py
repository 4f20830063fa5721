"""`slurm-collectors usage`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..config import load
from ..errors import ConfigError
from ..usage.days import parse_date
from ..usage.ledger import GROUPINGS
from .options import config_option, debug_option
from .program import log

if TYPE_CHECKING:
    from ..usage.sync import Progress


class _Date(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> date:
        try:
            return parse_date(value, self.name)
        except ConfigError as error:
            self.fail(str(error), param, ctx)


DAY, MONTH = _Date("YYYY-MM-DD"), _Date("YYYY-MM")


@click.group()
def command() -> None:
    """The ledger of GPU-hours and CPU-hours."""


@command.command("sync")
@click.option("--since", type=DAY, help="Read every day from this one on, even if read before.")
@click.option("--rebuild", is_flag=True, help="Apply the present weights to all days.")
@click.option("--force", is_flag=True, help="Drop what Slurm no longer has from the days read.")
@config_option
@debug_option
def sync_command(since: date | None, rebuild: bool, force: bool, config_path: str | None) -> None:
    """Reads new and late records from sacct.

    The first sync starts on the first of last month, or after the opening balance.
    """
    from ..usage.sync import sync

    config = load(config_path)
    with _progress() as progress:
        days = sync(config, since=since, rebuild=rebuild, force=force, progress=progress)
    if progress and days is None:
        log.info("another sync is running, so this one has nothing to do")
    elif progress:
        log.info("the ledger is up to date; days read: %d", days)


@command.command("report")
@click.option("--month", type=MONTH, help="One month.")
@click.option("--since", "--from", "first", type=DAY, help="The first day.")
@click.option("--until", "--to", "last", type=DAY, help="The last day, included.")
@click.option(
    "--by",
    multiple=True,
    metavar="KEY,...",
    help=f"Any of {', '.join(GROUPINGS)}. Else account.",
)
@click.option("--format", "form", type=click.Choice(("table", "csv", "json")), default="table")
@config_option
@debug_option
def report_command(
    month: date | None,
    first: date | None,
    last: date | None,
    by: tuple[str, ...],
    form: str,
    config_path: str | None,
) -> None:
    """Prints hours, jobs, waits and CPU efficiency: for a month, a range of days, or all time."""
    from ..usage.report import STREAMS, keys_of, period_of, streamed

    with streamed(load(config_path), keys_of(by), *period_of(month, first, last)) as report:
        sys.stdout.writelines(STREAMS[form](report))
        sys.stdout.flush()


@command.command("import")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--until", "--through", type=DAY, required=True, help="The last day that the files include."
)
@config_option
@debug_option
def import_command(folder: Path, until: date, config_path: str | None) -> None:
    """Takes the gpu-hours tool's six CSV files as the opening balance."""
    from ..usage.opening import import_balance

    opening, before = import_balance(load(config_path), folder, until)
    if opening == before:
        log.info("the ledger has this opening balance already")
        return
    counts = ", ".join(f"{key}s: {len(names):,}" for key, names in opening.totals.items())
    log.info("imported the balance through %s (%s)", until, counts)
    if before:
        log.info("it replaces the last one; exported totals fall only at `usage sync --rebuild`")


@contextlib.contextmanager
def _progress() -> Iterator[Progress | None]:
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
        yield lambda day, done, due: bar.update(
            task, description=f"Read back to {day}", completed=done, total=due
        )
