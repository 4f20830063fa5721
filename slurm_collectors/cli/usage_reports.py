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
from ..usage.reports import capacity, waits, waste
from ..usage.reports.hours import HoursReport
from ..usage.reports.jobs import JobsReport
from ..usage.reports.one_job import JobReport
from ..usage.reports.one_job import formats as job_formats
from ..usage.reports.one_job.screen import screen_text
from ..usage.reports.options import parse_range
from ..usage.reports.period import Period, run_report
from ..usage.reports.render import FORMATS, Report
from ..usage.reports.review import DEFAULT_DEPTH, Review
from .options import config_option, debug_option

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
_DEMO_OPTION = click.option("--demo", is_flag=True, help="Use a made-up cluster's ledger.")


def _report_command(
    name: str, *report_options: Decorator
) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator that makes a command with these options and those of every report."""
    options: list[Decorator] = [
        click.option("--month", type=MONTH, help="One month."),
        click.option("--since", "--from", "first", type=DAY, help="The first day."),
        click.option("--until", "--to", "last", type=DAY, help="The last day, included."),
        *report_options,
        _DEMO_OPTION,
        config_option,
        debug_option,
    ]

    def decorate(function: Callable[..., None]) -> click.Command:
        for option in reversed(options):
            function = option(function)
        return click.command(name)(function)

    return decorate


def _by_option(keys: Iterable[str], default: str) -> Decorator:
    text = f"What a row stands for: any of {', '.join(keys)}. Default: {default}."
    return click.option("--by", multiple=True, metavar="KEY,...", help=text)


def _filter_option(key: str, plural: str) -> Decorator:
    return click.option(f"--{key}", multiple=True, metavar="NAME,...", help=f"Only these {plural}.")


_FORMAT_OPTION = click.option(
    "--format",
    "format_name",
    type=click.Choice(tuple(FORMATS)),
    default="table",
    help="Default: table.",
)
_PARTITION_OPTION = _filter_option("partition", "partitions")
_QOS_OPTION = _filter_option("qos", "QOS")
_HOURS_OPTIONS = (
    _filter_option("account", "accounts, and all below them"),
    _filter_option("user", "users"),
    _PARTITION_OPTION,
    _QOS_OPTION,
    click.option("--depth", type=int, help="Roll accounts up to this level; 1 is just below root."),
    click.option("--sort", metavar="COLUMN", help="Sort by a figure, largest first, or by a key."),
    click.option("--top", type=int, metavar="N", help="Only the first N rows."),
    _FORMAT_OPTION,
)


@_report_command("report", _by_option(GROUPINGS, "account"), *_HOURS_OPTIONS)
def report_command(**options: Any) -> None:
    """Prints hours, jobs and cost: for a month, a range of days, or all time.

    \b
    Example:
      slurm-collectors usage report --month 2025-10 --by account,user --format csv
    """
    _print_report(HoursReport, **options)


@_report_command(
    "jobs",
    click.option(
        "--by",
        multiple=True,
        metavar="KEY,...",
        help="Order by these keys of `usage report`. day, month and gpu_type also split a run.",
    ),
    click.option("--job", multiple=True, metavar="ID,...", help="Only these jobs: 12, 12_3, 12+1."),
    *_HOURS_OPTIONS,
)
def jobs_command(**options: Any) -> None:
    """Prints the jobs behind a report: a row for each run, with its hours and cost in the range.

    \b
    Example:
      slurm-collectors usage jobs --month 2025-10 --account physics --top 20
    """
    _print_report(JobsReport, **options)


@click.command("job")
@click.argument("job", metavar="ID")
@click.option("--all", "shows_all", is_flag=True, help="Show every task, node and GPU.")
@_FORMAT_OPTION
@_DEMO_OPTION
@config_option
@debug_option
def job_command(job: str, shows_all: bool, format_name: str, **options: Any) -> None:
    """Prints what one job held and used, node by node, and what to ask for next time.

    ID is as sacct prints it: 12, 12_3 or 12+1.

    \b
    Example:
      slurm-collectors usage job 4711
    """
    with _result_of(JobReport, None, None, None, job=job, is_all_time=True, **options) as figures:
        if format_name == "json":
            text = job_formats.json_text(figures)
        elif format_name == "csv":
            text = job_formats.csv_text(figures)
        else:
            text = screen_text(figures, shows_all)
        _print(text)


@_report_command("waste", _by_option(waste.KEYS, "user"), *_HOURS_OPTIONS)
def waste_command(**options: Any) -> None:
    """Prints the CPUs, GPUs and memory that were held and not used, and their cost.

    \b
    Examples:
      slurm-collectors usage waste --month 2025-10 --top 10
      slurm-collectors usage waste --month 2025-10 --by job --sort cost_unused --top 10
    """
    _print_report(waste.WasteReport, **options)


@_report_command("capacity", _by_option(capacity.KEYS, "cluster"), _FORMAT_OPTION)
def capacity_command(**options: Any) -> None:
    """Prints configured, down and allocated hours.

    \b
    Example:
      slurm-collectors usage capacity --by gpu_type,month
    """
    _print_report(capacity.CapacityReport, **options)


@_report_command(
    "waits", _by_option(waits.KEYS, "partition"), _PARTITION_OPTION, _QOS_OPTION, _FORMAT_OPTION
)
def waits_command(**options: Any) -> None:
    """Prints the median and 90th percentile of jobs' waits.

    \b
    Example:
      slurm-collectors usage waits --by size --partition gpu
    """
    _print_report(waits.WaitsReport, **options)


@_report_command(
    "review",
    click.option(
        "--depth", type=int, help=f"Levels of the account tree. Default: {DEFAULT_DEPTH}."
    ),
    click.option("--output", "-o", metavar="FILE", help="Where the page goes. Default: stdout."),
)
def review_command(output: str | None, **options: Any) -> None:
    """Writes one HTML page of all the reports, for last month unless you name the days.

    \b
    Example:
      slurm-collectors usage review --month 2025-10 --output october.html
    """
    if not output and sys.stdout.isatty():
        raise click.UsageError("give --output FILE, such as review.html")
    with _result_of(Review, **options) as page:
        if not output or output == "-":
            sys.stdout.write(page)
            return
        try:
            Path(output).write_text(page, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise CollectorError(f"cannot write {output}: {error.strerror}") from None


COMMANDS = [
    report_command,
    jobs_command,
    job_command,
    waste_command,
    capacity_command,
    waits_command,
    review_command,
]


def _print_report(
    report_class: Callable[..., Callable[[Period], Report]], format_name: str, **options: Any
) -> None:
    with _result_of(report_class, **options) as report:
        _print(FORMATS[format_name](report))


def _print(text: Iterable[str]) -> None:
    sys.stdout.writelines(text)
    # The notes follow on stderr, and must not come before the rows.
    sys.stdout.flush()


@contextlib.contextmanager
def _result_of(
    report_class: Callable[..., Callable[[Period], T]],
    month: date | None,
    first: date | None,
    last: date | None,
    demo: bool,
    config_path: str | None,
    is_all_time: bool = False,
    **report_options: Any,
) -> Iterator[T]:
    """Give a report's result, from the config's ledger or from the demo's.

    With no days, the demo gives its last month, unless `is_all_time`.
    """
    report = report_class(**report_options)
    first, last = parse_range(month, first, last)
    with contextlib.ExitStack() as stack:
        if demo:
            from ..usage import demo as demo_ledger

            config = stack.enter_context(demo_ledger.config())
            if not first and not last and not is_all_time:
                first = demo_ledger.FIRST_OF_MONTH
                last = demo_ledger.LAST_OF_MONTH
        else:
            config = load(config_path)
        yield stack.enter_context(run_report(config, first, last, report))
