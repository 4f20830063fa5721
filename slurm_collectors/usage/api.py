"""The library's calls for the ledger's reports.

Each logs the report's notes as warnings. It raises ConfigError for a wrong argument, and StateError
if the ledger cannot be read. With a list of configs, a report covers all their clusters.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, Union

from ..config import Config, ConfigLike, resolve
from ..errors import ConfigError
from .reports.budgets import BudgetsReport
from .reports.capacity import CapacityReport
from .reports.hours import HoursReport
from .reports.jobs import JobsReport
from .reports.one_job import JobReport
from .reports.one_job.formats import as_dict
from .reports.options import DateLike, Names, parse_range
from .reports.period import run_report
from .reports.render import Cell, Report
from .reports.review import Review
from .reports.statement import Statements
from .reports.statement.formats import as_report
from .reports.waits import WaitsReport
from .reports.waste import WasteReport

Configs = Union[ConfigLike, Sequence[ConfigLike]]


def usage_report(
    config: Configs = None,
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
    config: Configs = None,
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
    config: Configs = None,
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
    config: Configs = None,
    *,
    by: Names = "cluster",
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
) -> list[dict[str, Cell]]:
    """Return the configured, down and held hours that `usage capacity --format json` prints."""
    return _rows(config, CapacityReport(by), month, since, until)


def usage_waits(
    config: Configs = None,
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
    config: Configs = None,
    *,
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
    depth: int | None = None,
    account: Names = None,
    by: Names = None,
    title: str | None = None,
    names: bool = True,
) -> str:
    """Return the HTML page that `usage review` writes."""
    review = Review(depth, account=account, by=by, title=title, names=names)
    first, last = parse_range(month, since, until)
    with run_report(_resolve_all(config), first, last, review) as page:
        return page


def usage_statement(
    config: Configs = None,
    *,
    account: str | None = None,
    month: DateLike = None,
    since: DateLike = None,
    until: DateLike = None,
    depth: int | None = None,
) -> list[dict[str, Cell]]:
    """Return the rows of `usage statement --format json`: with no `account`, those of all."""
    report = Statements(account, depth=depth)
    first, last = parse_range(month, since, until)
    rows: list[dict[str, Cell]] = []
    with run_report(_resolve_all(config), first, last, report) as statements:
        for statement in statements:
            rows.extend(as_report(statement).dicts())
    return rows


def usage_budgets(
    config: Configs = None, *, account: Names = None, until: DateLike = None
) -> list[dict[str, Cell]]:
    """Return the rows that `usage budgets --format json` prints."""
    return _rows(config, BudgetsReport(account), None, None, until)


def _rows(
    config: Configs,
    report: Callable[..., Report],
    month: DateLike,
    since: DateLike,
    until: DateLike,
) -> list[dict[str, Cell]]:
    configs = _resolve_all(config)
    first, last = parse_range(month, since, until)
    with run_report(configs, first, last, report) as result:
        return list(result.dicts())


def _resolve_all(config: Configs) -> list[Config]:
    if isinstance(config, str) or not isinstance(config, Sequence):
        return [resolve(config)]
    if not config:
        raise ConfigError("the list of configs is empty")
    return [resolve(each) for each in config]
