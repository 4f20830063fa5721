"""The library's calls for the ledger's reports.

Each logs the report's notes as warnings. It raises ConfigError for a wrong argument, and StateError
if the ledger cannot be read.
"""

from __future__ import annotations

from typing import Any, Callable

from ..config import ConfigLike, resolve
from .reports.capacity import CapacityReport
from .reports.hours import HoursReport
from .reports.jobs import JobsReport
from .reports.one_job import JobReport
from .reports.one_job.formats import as_dict
from .reports.options import DateLike, Names, parse_range
from .reports.period import Period, run_report
from .reports.render import Cell, Report
from .reports.review import Review
from .reports.waits import WaitsReport
from .reports.waste import WasteReport


def usage_report(
    config: ConfigLike = None,
    *,
    by: Names = "account",
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
    account: Names = None,
    user: Names = None,
    partition: Names = None,
    qos: Names = None,
    depth: int | None = None,
    sort: str | None = None,
    top: int | None = None,
) -> list[dict[str, Cell]]:
    """Return the hours, jobs and cost that `usage report --format json` prints."""
    report = HoursReport(
        by,
        depth=depth,
        sort=sort,
        top=top,
        account=account,
        user=user,
        partition=partition,
        qos=qos,
    )
    return _rows(config, report, month, since, until)


def usage_jobs(
    config: ConfigLike = None,
    *,
    by: Names = None,
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
    job: int | Names = None,
    account: Names = None,
    user: Names = None,
    partition: Names = None,
    qos: Names = None,
    depth: int | None = None,
    sort: str | None = None,
    top: int | None = None,
) -> list[dict[str, Cell]]:
    """Return a row for each run of a job, as `usage jobs --format json` prints them."""
    report = JobsReport(
        by,
        job=str(job) if isinstance(job, int) else job,
        depth=depth,
        sort=sort,
        top=top,
        account=account,
        user=user,
        partition=partition,
        qos=qos,
    )
    return _rows(config, report, month, since, until)


def usage_job(config: ConfigLike = None, *, job: int | str) -> dict[str, Any]:
    """Return what `usage job --format json` prints. Raises UnknownJobError if there is no job."""
    with run_report(resolve(config), None, None, JobReport(str(job))) as figures:
        return as_dict(figures)


def usage_waste(
    config: ConfigLike = None,
    *,
    by: Names = None,
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
    account: Names = None,
    user: Names = None,
    partition: Names = None,
    qos: Names = None,
    depth: int | None = None,
    sort: str | None = None,
    top: int | None = None,
) -> list[dict[str, Cell]]:
    """Return the unused hours and their cost that `usage waste --format json` prints."""
    report = WasteReport(
        by,
        depth=depth,
        sort=sort,
        top=top,
        account=account,
        user=user,
        partition=partition,
        qos=qos,
    )
    return _rows(config, report, month, since, until)


def usage_capacity(
    config: ConfigLike = None,
    *,
    by: Names = "cluster",
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
) -> list[dict[str, Cell]]:
    """Return the configured, down and held hours that `usage capacity --format json` prints."""
    return _rows(config, CapacityReport(by), month, since, until)


def usage_waits(
    config: ConfigLike = None,
    *,
    by: Names = "partition",
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
    partition: Names = None,
    qos: Names = None,
) -> list[dict[str, Cell]]:
    """Return the percentiles of waits that `usage waits --format json` prints."""
    return _rows(config, WaitsReport(by, partition=partition, qos=qos), month, since, until)


def usage_review(
    config: ConfigLike = None,
    *,
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
    depth: int | None = None,
) -> str:
    """Return the HTML page that `usage review` writes."""
    config = resolve(config)
    first, last = parse_range(month, since, until)
    with run_report(config, first, last, Review(depth)) as page:
        return page


def _rows(
    config: ConfigLike,
    report: Callable[[Period], Report],
    month: DateLike,
    since: DateLike,
    until: DateLike,
) -> list[dict[str, Cell]]:
    config = resolve(config)
    first, last = parse_range(month, since, until)
    with run_report(config, first, last, report) as result:
        return list(result.dicts())
