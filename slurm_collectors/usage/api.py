"""The library's calls for the ledger's reports."""

from __future__ import annotations

from typing import Callable

from ..config import ConfigLike, resolve
from .reports.capacity import Capacities
from .reports.columns import WASTE
from .reports.hours import Hours
from .reports.options import Day, Names, period_of
from .reports.period import Period, made
from .reports.render import Cell, Report
from .reports.review import Review
from .reports.waits import Waits


def usage_report(
    config: ConfigLike = None,
    *,
    by: Names = "account",
    month: Day = None,
    since: Day = None,
    until: Day = None,
    account: Names = None,
    user: Names = None,
    partition: Names = None,
    qos: Names = None,
    depth: int | None = None,
    sort: str | None = None,
    top: int | None = None,
) -> list[dict[str, Cell]]:
    """The rows of `usage report --format json`. Its notes go to the logger, as warnings.

    Raises ConfigError for a wrong argument, and StateError if the ledger cannot be read.
    """
    report = Hours(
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


def usage_waste(
    config: ConfigLike = None,
    *,
    by: Names = None,
    month: Day = None,
    since: Day = None,
    until: Day = None,
    account: Names = None,
    user: Names = None,
    partition: Names = None,
    qos: Names = None,
    depth: int | None = None,
    sort: str | None = None,
    top: int | None = None,
) -> list[dict[str, Cell]]:
    """The same for `usage waste`."""
    report = Hours(
        by,
        columns=WASTE,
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
    month: Day = None,
    since: Day = None,
    until: Day = None,
) -> list[dict[str, Cell]]:
    """The same for `usage capacity`."""
    return _rows(config, Capacities(by), month, since, until)


def usage_waits(
    config: ConfigLike = None,
    *,
    by: Names = "partition",
    month: Day = None,
    since: Day = None,
    until: Day = None,
    partition: Names = None,
    qos: Names = None,
) -> list[dict[str, Cell]]:
    """The same for `usage waits`."""
    return _rows(config, Waits(by, partition=partition, qos=qos), month, since, until)


def usage_review(
    config: ConfigLike = None,
    *,
    month: Day = None,
    since: Day = None,
    until: Day = None,
    depth: int | None = None,
) -> str:
    """The HTML of `usage review`."""
    with made(resolve(config), *period_of(month, since, until), Review(depth)) as page:
        return page


def _rows(
    config: ConfigLike, make: Callable[[Period], Report], month: Day, since: Day, until: Day
) -> list[dict[str, Cell]]:
    with made(resolve(config), *period_of(month, since, until), make) as report:
        return list(report.dicts())
