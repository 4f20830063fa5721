"""The commands of `slurm-collectors usage` for statements, closed months and budgets."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import click

from ..config import load
from ..errors import CollectorError
from ..usage.reports import html
from ..usage.reports.budgets import BudgetsReport
from ..usage.reports.clusters import SUBTOTAL_KEYS
from ..usage.reports.statement import Statements
from ..usage.reports.statement.formats import FORMATS, SUFFIXES, file_name
from ..usage.reports.statement.rows import Statement
from .options import config_option, debug_option
from .program import log
from .usage_options import (
    DAY,
    FORMAT_OPTION,
    MONTH,
    filter_option,
    print_report,
    report_command,
    result_of,
    write_text,
)


@report_command(
    "statement",
    click.option("--account", metavar="NAME", help="The account, with all below it."),
    click.option("--all", "is_for_all", is_flag=True, help="Write a file for each account."),
    click.option("--depth", type=int, help="With --all, roll accounts up to this level."),
    click.option(
        "--by",
        multiple=True,
        metavar="KEY,...",
        help=f"Give subtotals by any of {', '.join(SUBTOTAL_KEYS)}. Default: month and cluster, if"
        " the statement has several.",
    ),
    click.option("--title", metavar="TEXT", help="A line above the heading, such as the sender."),
    click.option(
        "--format",
        "format_name",
        type=click.Choice(tuple(FORMATS)),
        help="Default: as the file's name says; else html with --all, and table without.",
    ),
    click.option(
        "--output", "-o", metavar="PATH", help="A file, or with --all a folder. Default: stdout."
    ),
)
def statement_command(
    is_for_all: bool, format_name: str | None, output: str | None, **options: Any
) -> None:
    """Prints what an account owes, for last month unless you name the months.

    \b
    Examples:
      slurm-collectors usage statement --month 2025-10 --account physics
      slurm-collectors usage statement --month 2025-10 --all --depth 1 --output statements
    """
    if is_for_all == (options["account"] is not None):
        raise click.UsageError("give either --account NAME or --all")
    if is_for_all and output in (None, "", "-"):
        raise click.UsageError("--all writes a file for each account, so give --output DIR")
    if not format_name:
        format_name = "html" if is_for_all else _format_of_file(output)
    if format_name == "html":
        html.check_installed("a statement in HTML", "jinja2")
        if not output and sys.stdout.isatty():
            raise click.UsageError("give --output FILE, such as statement.html")
    with result_of(Statements, **options) as statements:
        if is_for_all:
            _write_all(statements, Path(output or ""), format_name)
        else:
            write_text(output, FORMATS[format_name](statements[0]))


def _format_of_file(path: str | None) -> str:
    suffix = Path(path or "").suffix.lower()
    if not suffix:
        return "table"
    for format_name, its_suffix in SUFFIXES.items():
        if suffix == its_suffix:
            return format_name
    raise click.UsageError(
        f"give --format, or a file that ends in one of {', '.join(SUFFIXES.values())};"
        " for a PDF, print the HTML from a browser"
    )


def _write_all(statements: Sequence[Statement], folder: Path, format_name: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CollectorError(f"cannot make the folder {folder}: {error.strerror}") from None
    for statement in statements:
        write_text(folder / file_name(statement, format_name), FORMATS[format_name](statement))
    cents = sum(statement.cents for statement in statements)
    currency = statements[0].currency if statements else ""
    log.info("statements in %s: %d, for %s", folder, len(statements), _money(cents, currency))


@click.command("close")
@click.option("--month", type=MONTH, required=True, help="The month.")
@click.option("--force", is_flag=True, help="Close it even if days are missing or may be short.")
@config_option
@debug_option
def close_command(month: date, force: bool, config_path: str | None) -> None:
    """Freezes a month's statements. What changes later is an adjustment in a later month.

    \b
    Example:
      slurm-collectors usage close --month 2025-10
    """
    from ..usage.closing import close_month

    closed = close_month(load(config_path), month, force)
    if closed is None:
        log.info("%s is closed already", f"{month:%Y-%m}")
        return
    total = _money(closed.cents, closed.currency)
    text = f"{month:%Y-%m} of cluster {closed.cluster} is closed; its statements come to {total}"
    if closed.adjustment_cents:
        text += f", of which {_money(closed.adjustment_cents, closed.currency)} are adjustments"
    log.info("%s", text)


@click.command("reopen")
@click.option("--month", type=MONTH, required=True, help="The month.")
@config_option
@debug_option
def reopen_command(month: date, config_path: str | None) -> None:
    """Discards a closed month's statements, so that they follow the ledger again.

    \b
    Example:
      slurm-collectors usage reopen --month 2025-10
    """
    from ..usage.closing import reopen_month

    if reopen_month(load(config_path), month):
        log.info("%s is open again; its new statements replace any sent before", f"{month:%Y-%m}")
    else:
        log.info("%s is open already", f"{month:%Y-%m}")


@report_command(
    "budgets",
    filter_option("account", "accounts"),
    click.option("--until", "last", type=DAY, help="As they stood at the end of this day."),
    FORMAT_OPTION,
    has_range=False,
)
def budgets_command(**options: Any) -> None:
    """Prints each budget: what is used, what is left, and when it runs out.

    \b
    Example:
      slurm-collectors usage budgets --account physics
    """
    print_report(BudgetsReport, **options)


def _money(cents: int, currency: str) -> str:
    return f"{cents / 100:,.2f} {currency}".rstrip()


COMMANDS = [statement_command, close_command, reopen_command, budgets_command]
