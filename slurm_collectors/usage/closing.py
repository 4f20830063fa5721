"""`usage close` and `usage reopen`. Each is one transaction, under the lock that a sync takes."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from ..config import Config
from ..errors import CollectorError, ConfigError
from .days import month_of
from .ledger.access import reading, updating
from .reports.period import Period
from .reports.statement.months import billed_month

log = logging.getLogger(__name__)


class Closed(NamedTuple):
    """What all the statements of a month that has just been closed come to."""

    cluster: str
    cents: int
    adjustment_cents: int
    currency: str


def close_month(config: Config, day: date, force: bool = False) -> Closed | None:
    """Freeze the statements of the day's month. Return None if it was closed already.

    Without `force`, a month with missing or short days, or with a runaway job, is refused.
    """
    month = f"{day:%Y-%m}"
    with _month_to_change(config, day) as period:
        ledger = period.ledger
        if month in ledger.closed.months():
            return None
        if period.first > period.today:
            raise ConfigError(f"{month} has not begun, so it cannot be closed")
        if not force:
            _check_is_ready(period, month)
        billed, lines = billed_month(period, month)
        billed.terms.closed_on = str(period.today)
        with ledger.writing():
            ledger.closed.close(month, billed.terms, lines)
            ledger.closed.put_fingerprints(billed.fingerprints)
    for note in period.notes:
        log.warning("%s", note)
    if billed.unsettled_days:
        log.info(
            "records of %d of its days may still arrive; they would be adjustments next month",
            billed.unsettled_days,
        )
    return Closed(
        cluster=period.cluster,
        cents=sum(line.cents for line in lines),
        adjustment_cents=sum(line.cents for line in lines if line.cause),
        currency=billed.terms.currency,
    )


def reopen_month(config: Config, day: date) -> bool:
    """Let the statements of the day's month follow the ledger again. Return if it was closed."""
    month = f"{day:%Y-%m}"
    with _month_to_change(config, day) as period:
        ledger = period.ledger
        if month not in ledger.closed.months():
            return False
        with ledger.writing():
            ledger.closed.reopen(month)
    return True


def _check_is_ready(period: Period, month: str) -> None:
    """Raise CollectorError if the month's statements would be too low, or too high."""
    period = period.with_range(period.first, period.last)
    if not period.is_whole():
        period.note_short_days()
    period.note_runaways()
    reasons = list(period.notes)
    if period.last >= period.today:
        reasons.insert(0, "it has not ended")
    if reasons:
        raise CollectorError(
            f"{month} was not closed, since its statements may be wrong: {'; '.join(reasons)}."
            " --force closes it as it is, and any correction is then an adjustment"
        )


@contextlib.contextmanager
def _month_to_change(config: Config, day: date) -> Iterator[Period]:
    """Give the day's month, in a ledger that no sync changes meanwhile."""
    # This raises if there is no ledger, where `updating` would make one.
    with reading(config.state_dir):
        pass
    with contextlib.ExitStack() as stack:
        ledger = stack.enter_context(updating(config.state_dir, wait=False))
        if ledger is None:
            log.info("waiting for the sync that is running")
            ledger = stack.enter_context(updating(config.state_dir, wait=True))
        assert ledger
        first, last = month_of(day)
        yield Period(config, ledger, first, last, stack)
