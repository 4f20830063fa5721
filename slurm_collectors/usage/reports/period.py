"""A range of days in the ledger, and what a reader must know about those days."""

from __future__ import annotations

import contextlib
import copy
import logging
import time
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Callable, TypeVar

from ...config import Config
from ...errors import ConfigError
from ...model.users import canonical_user
from .. import guards, messages
from ..account_tree import Places
from ..days import ONE_DAY, days_from
from ..ledger.access import never_synced, reading
from ..ledger.known_names import KnownNames
from ..ledger.queries import Query
from ..ledger.records import RunningJob
from ..ledger.store import Ledger
from .words import some_days

T = TypeVar("T")

NOTHING_FITS = "no job in these days fits the filters; check the names"

log = logging.getLogger(__name__)


@contextlib.contextmanager
def run_report(
    configs: Config | Sequence[Config],
    first: date | None,
    last: date | None,
    report: Callable[..., T],
) -> Iterator[T]:
    """Give the report's result for these days, and afterwards log its notes as warnings.

    The report is called with a Period for each config. The ledgers are closed before the result is
    given, so that a slow reader holds no sync up.
    """
    if isinstance(configs, Config):
        configs = [configs]
    with contextlib.ExitStack() as temporary_files:
        with contextlib.ExitStack() as ledgers:
            periods = []
            for config in configs:
                ledger = ledgers.enter_context(reading(config.state_dir))
                periods.append(Period(config, ledger, first, last, temporary_files))
            _align(periods)
            result = report(*periods)
        yield result
    for period in periods:
        prefix = f"cluster {period.cluster}: " if len(periods) > 1 else ""
        for note in period.notes:
            log.warning("%s%s", prefix, note)


def _align(periods: Sequence[Period]) -> None:
    """Give several clusters the same days, so that each can say which of them it lacks."""
    if len(periods) == 1:
        return
    first = min(period.first for period in periods)
    last = max(period.last for period in periods)
    leader = periods[0]
    seen = set()
    for period in periods:
        if period.cluster in seen:
            raise ConfigError(
                f"two of the configs have a ledger of cluster {period.cluster}, which would count"
                " twice; name each cluster once"
            )
        seen.add(period.cluster)
        period.first = first
        period.last = last
        if not period.calendar.agrees_with(leader.calendar, first, last):
            zones = f"in {period.calendar.name}, and those of {leader.cluster} in"
            text = f"its days are {zones} {leader.calendar.name}"
            period.note(text, plain=f"Its days are {zones} {leader.calendar.name}.")


class Period:
    """The days that a report covers. With no first day and no last, that is all time."""

    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        first: date | None,
        last: date | None,
        temporary_files: contextlib.ExitStack,
    ) -> None:
        self.config = config
        self.ledger = ledger
        self.temporary_files = temporary_files
        """Closes what a report's rows wait in, once they have been printed."""
        self.header = ledger.header()
        self.opening_balance = ledger.opening_balance()
        self.known_names = KnownNames(ledger)
        self.places = Places(ledger.account_tree())
        self._all_days = ledger.days()
        self._purged_days = ledger.purged_days()

        stored = self.header or self.opening_balance
        if stored is None or not (self._all_days or self.opening_balance):
            raise never_synced(config.state_dir)
        configured_cluster = guards.configured_cluster(config)
        guards.check_cluster(config, stored, configured_cluster)
        self.cluster = stored.cluster or configured_cluster or "unknown"

        self._now = int(time.time())
        self.calendar = guards.calendar_of(config, self.header, self._now)
        self.today = self.calendar.day_of(self._now)
        self._set_range(first, last)
        # The config's `cluster` may be a mere label, so it counts only where Slurm may have given
        # no name.
        if not configured_cluster or config.source == "rest":
            self._note_other_cluster(stored.cluster)

    def _set_range(self, first: date | None, last: date | None) -> None:
        self.asked_first = first
        self.asked_last = last
        self.is_all_time = first is None and last is None
        self.first = first or self._first_day_of_ledger(last)
        self.last = last or max([self.first, *self._all_days])
        self.days = {
            day: status for day, status in self._all_days.items() if self.first <= day <= self.last
        }
        self.notes: list[str] = []
        """For the administrator, who reads them on stderr."""
        self.plain_notes: list[str] = []
        """For the reader of a page. They name no command, setting, person or account."""

    def _first_day_of_ledger(self, last: date | None) -> date:
        first_days = []
        if self.header:
            first_days.append(self.header.first_day)
        if self.opening_balance:
            first_days.append(self.opening_balance.through + ONE_DAY)
        return min(first_days, default=min(last or self.today, self.today))

    def with_range(self, first: date, last: date) -> Period:
        """Return other days of the same ledger, with no notes yet."""
        period = copy.copy(self)
        period._set_range(first, last)
        return period

    def part(self, first: date, last: date) -> Period:
        """Return other days of the same ledger, whose notes are added to this period's."""
        period = self.with_range(first, last)
        period.notes = self.notes
        period.plain_notes = self.plain_notes
        return period

    def unsettled_days(self) -> list[date]:
        """Return the days that a sync will read again, for records that arrive late."""
        return [day for day, status in self.days.items() if status.read_at < status.final_after]

    def is_whole(self) -> bool:
        """Return whether the ledger has all of each day, and no purge may have cut one short."""
        for day, mark in self._purged_days.items():
            if day in self.days and mark.may_be_short:
                return False
        complete_days = [day for day, status in self.days.items() if status.is_complete]
        return len(complete_days) == (self.last - self.first).days + 1

    def knows_gpus(self) -> bool:
        """Return whether accounting tracked GPUs on all the days, with a note if it did not."""
        untracked = [day for day, status in self.days.items() if not status.gpus_known]
        self._note_untracked("GPU", untracked)
        return not untracked

    def knows_shards(self) -> bool:
        """Return whether accounting tracked shards on all the days, with a note if it did not."""
        untracked = [day for day, status in self.days.items() if not status.shards_known]
        self._note_untracked("shard", untracked)
        return not untracked

    def note(self, text: str | None, plain: str = "") -> None:
        """Say, once, why the figures may not be what they seem.

        `plain` is a sentence for a reader who has never run Slurm, if that reader should know too.
        """
        if not text:
            return
        if text not in self.notes:
            self.notes.append(text)
        if plain and plain not in self.plain_notes:
            self.plain_notes.append(plain)

    def note_gaps(self, rows: Query | None = None) -> None:
        """Say what the days may lack, or have too much of. `rows` has the report's filters."""
        self.note_short_days()
        self.note_runaways(rows)

    def note_runaways(self, rows: Query | None = None) -> None:
        """Name the suspected runaway jobs that have hours in these days and rows."""
        runaways = [job for job in self.ledger.runaways().jobs if self._is_charged(job, rows)]
        if runaways:
            warning = messages.runaway_warning(runaways, self.calendar)
            self.note(
                f"{warning}; {messages.FIX_RUNAWAYS}",
                plain="Some jobs are counted as still running, although they have probably"
                " stopped, so the hours may be too high.",
            )

    def note_short_days(self) -> None:
        """Name the days that the ledger lacks, has in part, or may have short."""
        marks = {day: mark for day, mark in self._purged_days.items() if day in self.days}
        if marks:
            self.note(
                messages.purge_warning(marks),
                plain=f"The hours of {some_days(list(marks))} may be too low, since the cluster"
                " had begun to delete its old records when they were read.",
            )
        if any(guards.is_in_the_future(day.read_at, self._now) for day in self.days.values()):
            self.note(
                guards.SYNCED_IN_THE_FUTURE,
                plain="A clock was wrong when the records were read, so the hours may be too high.",
            )
        if self.first > self.today:
            self.note(f"{self.first} is in the future")
        self._note_unread_time()

    def _note_unread_time(self) -> None:
        """Name the days up to today that the ledger lacks, or has only in part."""
        last = min(self.asked_last or self.today, self.today)
        missing = [day for day in days_from(self.first, last) if day not in self.days]
        if missing:
            self.note(
                f"the ledger lacks {len(missing):,} of these days, from {missing[0]} to"
                f" {missing[-1]}; `usage sync --since {missing[0]}` reads them",
                plain=f"There are no records of {some_days(missing)}, so the hours are too low.",
            )
        for day, status in self.days.items():
            if day <= last and not status.is_complete:
                minutes_read = (status.read_at - self.calendar.start(day)) // 60
                hours, minutes = divmod(minutes_read, 60)
                self.note(
                    f"{day} is counted for its first {hours} h {minutes} min only",
                    plain=f"Only a part of {some_days([day])} is counted.",
                )

    def _note_untracked(self, noun: str, days: list[date]) -> None:
        if days:
            things = "GPUs" if noun == "GPU" else "shared GPUs"
            self.note(
                f"{noun}-hours are not known from {days[0]} to {days[-1]}, when"
                f" AccountingStorageTRES did not have gres/{noun.lower()}",
                plain=f"The cluster did not record the use of {things} on {some_days(days)}.",
            )

    def _note_other_cluster(self, stored_cluster: str | None) -> None:
        label = self.config.cluster
        if stored_cluster and label and label.lower() != stored_cluster:
            self.note(f"this is the ledger of cluster {stored_cluster}, not of {label}")

    def _is_charged(self, job: RunningJob, rows: Query | None) -> bool:
        """Return whether the job has hours in these days that pass the filters."""
        first = max(self.first, self.calendar.day_of(job.start))
        last = min(self.last, self.calendar.day_of(job.charged_until - 1))
        if first > last:
            return False
        if rows is None:
            return True
        partition, account, user, qos = job.owner
        names = {"partition": partition, "user": canonical_user(user), "qos": qos}
        if any(names[key] not in allowed for key, allowed in rows.filters.items()):
            return False
        if rows.roll_up is None:
            return True
        return any(rows.roll_up(str(day), account) is not None for day in days_from(first, last))
