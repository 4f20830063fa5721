"""What the steps of one sync share."""

from __future__ import annotations

from datetime import date, timedelta
from typing import NamedTuple

from ...config.usage import UsageConfig
from ...sources.commands.accounting import Accounting
from ..days import Calendar
from ..ledger.records import Header
from ..ledger.store import Ledger
from .preflight import Controller


class SyncContext(NamedTuple):
    config: UsageConfig
    ledger: Ledger
    accounting: Accounting
    controller: Controller
    calendar: Calendar
    header: Header
    """The steps update it, and the sync stores it at its end."""
    now: int
    """When the sync began. Running jobs are charged up to then."""

    @property
    def today(self) -> date:
        return self.calendar.day_of(self.now)

    @property
    def first_day_with_runs(self) -> date:
        """Single runs that ended before this day are not kept."""
        return self.today - timedelta(days=self.config.keep_jobs_days)
