"""What the commands of `slurm-collectors usage` share: their options, and running a report."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Callable, TypeVar

import click

from ..config import CLUSTERS, load, path_of_cluster
from ..errors import CollectorError, ConfigError
from ..usage.days import parse_date
from ..usage.reports.options import parse_range
from ..usage.reports.period import run_report
from ..usage.reports.render import FORMATS, Report
from .options import CONFIG_HELP, debug_option

T = TypeVar("T")
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Date(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """An option's value that is a day or a month. Its name is the form that it is written in."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> date:
        try:
            return parse_date(value, self.name)
        except ConfigError as error:
            self.fail(str(error), param, ctx)


DAY = _Date("YYYY-MM-DD")
MONTH = _Date("YYYY-MM")
DEMO_OPTION = click.option("--demo", is_flag=True, help="Use a made-up cluster's ledger.")
FORMAT_OPTION = click.option(
    "--format",
    "format_name",
    type=click.Choice(tuple(FORMATS)),
    default="table",
    help="Default: table.",
)
_RANGE_OPTIONS = (
    click.option("--month", type=MONTH, help="One month."),
    click.option("--since", "--from", "first", type=DAY, help="The first day."),
    click.option("--until", "--to", "last", type=DAY, help="The last day, included."),
)
_LEDGER_OPTIONS = (
    DEMO_OPTION,
    click.option("--config", "config_path", metavar="FILE", help=CONFIG_HELP),
    click.option(
        "--cluster",
        "clusters",
        metavar="NAME,...",
        help=f"Use the config {CLUSTERS}/NAME.yaml of each of these clusters.",
    ),
    debug_option,
)


def report_command(
    name: str, *report_options: Decorator, has_range: bool = True
) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator that makes a command with these options and those of every report."""
    options: list[Decorator] = [*report_options, *_LEDGER_OPTIONS]
    if has_range:
        options = [*_RANGE_OPTIONS, *options]

    def decorate(function: Callable[..., None]) -> click.Command:
        for option in reversed(options):
            function = option(function)
        return click.command(name)(function)

    return decorate


def by_option(keys: Iterable[str], default: str) -> Decorator:
    text = f"What a row stands for: any of {', '.join(keys)}. Default: {default}."
    return click.option("--by", multiple=True, metavar="KEY,...", help=text)


def filter_option(key: str, plural: str) -> Decorator:
    return click.option(f"--{key}", multiple=True, metavar="NAME,...", help=f"Only these {plural}.")


def print_report(
    report_class: Callable[..., Callable[..., Report]], format_name: str, **options: Any
) -> None:
    with result_of(report_class, **options) as report:
        print_text(FORMATS[format_name](report))


def print_text(text: Iterable[str]) -> None:
    sys.stdout.writelines(text)
    # The notes follow on stderr, and must not come before the rows.
    sys.stdout.flush()


def write_text(path: str | Path | None, text: Iterable[str]) -> None:
    """Write to the file, or with None or `-` to stdout."""
    if not path or path == "-":
        print_text(text)
        return
    whole_text = "".join(text)
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(whole_text)
    except OSError as error:
        raise CollectorError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def result_of(
    report_class: Callable[..., Callable[..., T]],
    *,
    demo: bool,
    config_path: str | None,
    clusters: str | None = None,
    month: date | None = None,
    first: date | None = None,
    last: date | None = None,
    is_all_time: bool = False,
    **report_options: Any,
) -> Iterator[T]:
    """Give a report's result, from the configs' ledgers or from the demo's.

    With no days, the demo gives its last month, unless `is_all_time`.
    """
    report = report_class(**report_options)
    first, last = parse_range(month, first, last)
    paths = _config_paths(config_path, clusters)
    with contextlib.ExitStack() as stack:
        if demo:
            from ..usage import demo as demo_ledger

            configs = [stack.enter_context(demo_ledger.config())]
            if not first and not last and not is_all_time:
                first = demo_ledger.FIRST_OF_MONTH
                last = demo_ledger.LAST_OF_MONTH
        else:
            configs = [load(path) for path in paths]
        yield stack.enter_context(run_report(configs, first, last, report))


def _config_paths(path: str | None, clusters: str | None) -> Sequence[str | None]:
    """Return the files that --config or --cluster name. None stands for the usual one."""
    if clusters is None:
        return [path]
    if path:
        raise click.UsageError("give --config or --cluster, not both")
    names = [name.strip() for name in clusters.split(",")]
    return [path_of_cluster(name) for name in dict.fromkeys(names)]
