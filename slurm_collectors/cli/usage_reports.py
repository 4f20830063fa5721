"""The commands of `slurm-collectors usage` that read the ledger."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, Callable, TypeVar

import click

from ..config import load
from ..errors import CollectorError, ConfigError
from ..usage.days import parse_date
from ..usage.ledger.queries import GROUPINGS
from ..usage.reports import capacity, waits
from ..usage.reports.columns import WASTE
from ..usage.reports.hours import Hours
from ..usage.reports.options import period_of
from ..usage.reports.period import Period, made
from ..usage.reports.render import STREAMS, Report
from ..usage.reports.review import DEFAULT_DEPTH, Review
from .options import config_option, debug_option

T = TypeVar("T")
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Date(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> date:
        try:
            return parse_date(value, self.name)
        except ConfigError as error:
            self.fail(str(error), param, ctx)


DAY, MONTH = _Date("YYYY-MM-DD"), _Date("YYYY-MM")
_FORMAT = click.option("--format", "form", type=click.Choice(tuple(STREAMS)), default="table")


def _command(name: str, *own: Decorator) -> Callable[[Callable[..., None]], click.Command]:
    options: list[Decorator] = [
        click.option("--month", type=MONTH, help="One month."),
        click.option("--since", "--from", "first", type=DAY, help="The first day."),
        click.option("--until", "--to", "last", type=DAY, help="The last day, included."),
        *own,
        click.option("--demo", is_flag=True, help="Use a made-up cluster's ledger."),
        config_option,
        debug_option,
    ]

    def decorate(function: Callable[..., None]) -> click.Command:
        for option in reversed(options):
            function = option(function)
        return click.command(name)(function)

    return decorate


def _by(keys: Iterable[str], default: str) -> Decorator:
    text = f"Any of {', '.join(keys)}. Else {default}."
    return click.option("--by", multiple=True, metavar="KEY,...", help=text)


def _only(key: str, text: str) -> Decorator:
    return click.option(f"--{key}", multiple=True, metavar="NAME,...", help=f"Only these {text}.")


_WHERE = _only("partition", "partitions"), _only("qos", "QOS")
_CHOICE = (
    _only("account", "accounts, and all below them"),
    _only("user", "users"),
    *_WHERE,
    click.option("--depth", type=int, help="Roll accounts up to this level; 1 is just below root."),
    click.option("--sort", metavar="COLUMN", help="A figure, largest first, or a key."),
    click.option("--top", type=int, help="Only so many rows."),
    _FORMAT,
)


@_command("report", _by(GROUPINGS, "account"), *_CHOICE)
def report_command(**given: Any) -> None:
    """Prints hours, jobs and cost: for a month, a range of days, or all time."""
    _print(Hours, **given)


@_command("waste", _by(GROUPINGS, "user"), *_CHOICE)
def waste_command(**given: Any) -> None:
    """Prints CPU-hours held and not used, and time limits against run times."""
    _print(Hours, columns=WASTE, **given)


@_command("capacity", _by(capacity.KEYS, "cluster"), _FORMAT)
def capacity_command(**given: Any) -> None:
    """Prints configured, down and allocated hours."""
    _print(capacity.Capacities, **given)


@_command("waits", _by(waits.KEYS, "partition"), *_WHERE, _FORMAT)
def waits_command(**given: Any) -> None:
    """Prints the median and 90th percentile of jobs' waits."""
    _print(waits.Waits, **given)


@_command(
    "review",
    click.option("--depth", type=int, help=f"Levels of the account tree. Else {DEFAULT_DEPTH}."),
    click.option("--output", "-o", metavar="FILE", help="Where the page goes. Else to stdout."),
)
def review_command(output: str | None, **given: Any) -> None:
    """Writes one HTML page of all the reports, for last month unless you name the days."""
    if not output and sys.stdout.isatty():
        raise click.UsageError("give --output FILE, such as review.html")
    with _made(Review, **given) as page:
        if output in (None, "", "-"):
            sys.stdout.write(page)
            return
        try:
            Path(str(output)).write_text(page, "utf-8", "backslashreplace")
        except OSError as error:
            raise CollectorError(f"cannot write {output}: {error.strerror}") from None


COMMANDS = [report_command, waste_command, capacity_command, waits_command, review_command]


def _print(kind: Callable[..., Callable[[Period], Report]], form: str, **given: Any) -> None:
    with _made(kind, **given) as report:
        sys.stdout.writelines(STREAMS[form](report))
        sys.stdout.flush()


@contextlib.contextmanager
def _made(
    kind: Callable[..., Callable[[Period], T]],
    month: date | None,
    first: date | None,
    last: date | None,
    demo: bool,
    config_path: str | None,
    **given: Any,
) -> Iterator[T]:
    make, days = kind(**given), period_of(month, first, last)
    with contextlib.ExitStack() as stack:
        if demo:
            from ..usage import demo as made_up

            config, days = (
                stack.enter_context(made_up.config()),
                days if any(days) else made_up.MONTH,
            )
        else:
            config = load(config_path)
        yield stack.enter_context(made(config, *days, make))
