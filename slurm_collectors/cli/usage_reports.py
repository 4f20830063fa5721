"""The commands of `slurm-collectors usage` that read the ledger."""

from __future__ import annotations

import sys
from typing import Any

import click

from ..usage.reports import capacity, clusters, review, waits, waste
from ..usage.reports.hours import HoursReport
from ..usage.reports.jobs import JobsReport
from ..usage.reports.one_job import JobReport
from ..usage.reports.one_job import formats as job_formats
from ..usage.reports.one_job.screen import screen_text
from .options import config_option, debug_option
from .usage_options import (
    DEMO_OPTION,
    FORMAT_OPTION,
    by_option,
    filter_option,
    print_report,
    print_text,
    report_command,
    result_of,
    write_text,
)

_PARTITION_OPTION = filter_option("partition", "partitions")
_QOS_OPTION = filter_option("qos", "QOS")
_HOURS_OPTIONS = (
    filter_option("account", "accounts, and all below them"),
    filter_option("user", "users"),
    _PARTITION_OPTION,
    _QOS_OPTION,
    click.option("--depth", type=int, help="Roll accounts up to this level; 1 is just below root."),
    click.option("--sort", metavar="COLUMN", help="Sort by a figure, largest first, or by a key."),
    click.option("--top", type=int, metavar="N", help="Only the first N rows."),
    FORMAT_OPTION,
)


@report_command("report", by_option(clusters.KEYS, "account"), *_HOURS_OPTIONS)
def hours_command(**options: Any) -> None:
    """Prints hours, jobs and cost: for a month, a range of days, or all time.

    \b
    Example:
      slurm-collectors usage report --month 2025-10 --by account,user --format csv
    """
    print_report(HoursReport, **options)


@report_command(
    "jobs",
    click.option(
        "--by",
        multiple=True,
        metavar="KEY,...",
        help="Order by these keys of `usage report`. Times and gpu_type also split a run.",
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
    print_report(JobsReport, **options)


@click.command("job")
@click.argument("job", metavar="ID")
@click.option("--all", "shows_all", is_flag=True, help="Show every task, node and GPU.")
@FORMAT_OPTION
@DEMO_OPTION
@config_option
@debug_option
def job_command(job: str, shows_all: bool, format_name: str, **options: Any) -> None:
    """Prints what one job held and used, node by node, and what to ask for next time.

    ID is as sacct prints it: 12, 12_3 or 12+1.

    \b
    Example:
      slurm-collectors usage job 4711
    """
    with result_of(JobReport, job=job, is_all_time=True, **options) as figures:
        if format_name == "json":
            text = job_formats.json_text(figures)
        elif format_name == "csv":
            text = job_formats.csv_text(figures)
        else:
            text = screen_text(figures, shows_all)
        print_text(text)


@report_command("waste", by_option(waste.KEYS, "user"), *_HOURS_OPTIONS)
def waste_command(**options: Any) -> None:
    """Prints the CPUs, GPUs and memory that were held and not used, and their cost.

    \b
    Examples:
      slurm-collectors usage waste --month 2025-10 --top 10
      slurm-collectors usage waste --month 2025-10 --by job --sort cost_unused --top 10
    """
    print_report(waste.WasteReport, **options)


@report_command("capacity", by_option(capacity.KEYS, "cluster"), FORMAT_OPTION)
def capacity_command(**options: Any) -> None:
    """Prints configured, down and allocated hours.

    \b
    Example:
      slurm-collectors usage capacity --by gpu_type,month
    """
    print_report(capacity.CapacityReport, **options)


@report_command(
    "waits", by_option(waits.KEYS, "partition"), _PARTITION_OPTION, _QOS_OPTION, FORMAT_OPTION
)
def waits_command(**options: Any) -> None:
    """Prints the median and 90th percentile of jobs' waits.

    \b
    Example:
      slurm-collectors usage waits --by size --partition gpu
    """
    print_report(waits.WaitsReport, **options)


@report_command(
    "review",
    filter_option("account", "accounts, and all below them"),
    click.option(
        "--by",
        multiple=True,
        metavar="KEY,...",
        help=f"Add a table for each of these: {', '.join(clusters.SUBTOTAL_KEYS)}. Default: month"
        " and cluster, if the page has several.",
    ),
    click.option(
        "--depth", type=int, help=f"Levels of the account tree. Default: {review.DEFAULT_DEPTH}."
    ),
    click.option("--title", metavar="TEXT", help="The page's heading."),
    click.option("--names/--no-names", default=True, help="Name users, or leave them out."),
    click.option("--output", "-o", metavar="FILE", help="Where the page goes. Default: stdout."),
)
def review_command(output: str | None, **options: Any) -> None:
    """Writes one HTML page of all the reports, for last month unless you name the days.

    \b
    Examples:
      slurm-collectors usage review --month 2025-10 --output october.html
      slurm-collectors usage review --since 2025-01-01 --account physics --no-names -o physics.html
    """
    if not output and sys.stdout.isatty():
        raise click.UsageError("give --output FILE, such as review.html")
    with result_of(review.Review, **options) as page:
        write_text(output, [page])


COMMANDS = [
    hours_command,
    jobs_command,
    job_command,
    waste_command,
    capacity_command,
    waits_command,
    review_command,
]
