"""A range of days in the ledger, and what a reader must know about those days."""

from __future__ import annotations

import contextlib
import copy
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Callable, TypeVar

from ...config import Config
from ...model.users import canonical_user
from .. import guards
from .. import messages as wording
from ..days import ONE_DAY, days_from
from ..ledger import store as ledger
from ..ledger.known_names import KnownNames
from ..ledger.queries import Query
from ..ledger.records import RunningJob

T = TypeVar("T")

log = logging.getLogger(__name__)


@contextlib.contextmanager
def made(
    config: Config, first: date | None, last: date | None, make: Callable[[Period], T]
) -> Iterator[T]:
    """Lets go of the ledger before it gives the result, and logs the notes at the end."""
    with contextlib.ExitStack() as files:
        with ledger.reading(config.state_dir) as book:
            period = Period(config, book, first, last, files)
            result = make(period)
        yield result
    for note in period.notes:
        log.warning("%s", note)


class Period:
    """With no first day and no last, that is all time."""

    def __init__(
        self,
        config: Config,
        book: ledger.Ledger,
        first: date | None,
        last: date | None,
        files: contextlib.ExitStack,
    ) -> None:
        self.config, self.book, self.files = config, book, files
        self.header, self.opening, self._days = book.header(), book.opening(), book.days()
        self.names = KnownNames(book)
        self._purged_days = book.purged_days()
        owner = self.header or self.opening
        if not (owner and (self._days or self.opening)):
            raise ledger.never_synced(config.state_dir)
        own = guards.own_cluster(config)
        guards.check_cluster(config, owner, own)
        self.cluster, self._now = owner.cluster or own or "unknown", int(time.time())
        self.calendar = guards.calendar_of(config, self.header, self._now)
        self.today = self.calendar.day_of(self._now)
        self._set_days(first, last)
        # The config's name may be a mere label, so it counts only where Slurm may have given none.
        is_unsure = not own or config.source == "rest"
        if (
            is_unsure
            and owner.cluster
            and (config.cluster or owner.cluster).lower() != owner.cluster
        ):
            self.note(f"this is the ledger of cluster {owner.cluster}, not of {config.cluster}")

    def other(self, first: date, last: date) -> Period:
        period = copy.copy(self)
        period._set_days(first, last)
        return period

    def note(self, text: str | None) -> None:
        """Says why the figures may not be what the reader takes them for."""
        if text and text not in self.notes:
            self.notes.append(text)

    def heading(self, noun: str, only: Mapping[str, Sequence[str]] | None = None) -> str:
        chosen = "".join(f", {key} {' or '.join(names)}" for key, names in (only or {}).items())
        return (
            f"{noun} of cluster {self.cluster} from {min(self.first, self.last)} to {self.last}"
            f" ({self.calendar.name}){chosen}"
        )

    def note_unknown_names(self, only: Mapping[str, Sequence[str]]) -> None:
        """Warn of each name in the filters that the ledger has never had."""
        for key, names in only.items():
            if key != "partition":
                names = [name.lower() for name in names]
            for name in names:
                text = self.names.describe_unknown(key, name)
                if text:
                    self.note(f"--{key}: {text}")

    def note_gaps(self, rows: Query | None = None) -> None:
        """Say what the days may lack, or have too much of. `rows` has the report's filters."""
        marks = {day: mark for day, mark in self._purged_days.items() if day in self.days}
        if marks:
            self.note(wording.purge_warning(marks))
        runaways = [job for job in self.book.runaways().jobs if self._is_charged(job, rows)]
        if runaways:
            self.note(f"{wording.runaway_warning(runaways, self.calendar)}; {wording.FIX_RUNAWAYS}")
        if any(guards.is_ahead(about.read_at, self._now) for about in self.days.values()):
            self.note(guards.RAN_AHEAD)
        if self.first > self.today:
            self.note(f"{self.first} is in the future")
        last = min(self.asked[1] or self.today, self.today)
        if missing := [day for day in days_from(self.first, last) if day not in self.days]:
            self.note(
                f"the ledger lacks {len(missing):,} of these days, from {missing[0]} to"
                f" {missing[-1]}; `usage sync --since {missing[0]}` reads them"
            )
        for day, about in self.days.items():
            if day <= last and not about.is_complete:
                minutes = (about.read_at - self.calendar.start(day)) // 60
                self.note(
                    f"{day} is counted for its first {minutes // 60} h {minutes % 60} min only"
                )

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
        if any(names[key] not in allowed for key, allowed in rows.only.items()):
            return False
        if rows.place is None:
            return True
        return any(rows.place(str(day), account) is not None for day in days_from(first, last))

    def is_whole(self) -> bool:
        """Return whether the ledger has all of each day, and no purge may have cut one short."""
        for day, mark in self._purged_days.items():
            if day in self.days and mark.missing_cpu_seconds != 0:
                return False
        complete = sum(about.is_complete for about in self.days.values())
        return complete == (self.last - self.first).days + 1

    def knows_gpus(self) -> bool:
        return self._knows("GPU", [day for day, about in self.days.items() if not about.gpus_known])

    def knows_shards(self) -> bool:
        unknown = [day for day, about in self.days.items() if not about.shards_known]
        return self._knows("shard", unknown)

    def _knows(self, noun: str, unknown: list[date]) -> bool:
        if unknown:
            self.note(
                f"{noun}-hours are not known from {unknown[0]} to {unknown[-1]}, when"
                f" AccountingStorageTRES did not have gres/{noun.lower()}"
            )
        return not unknown

    def _set_days(self, first: date | None, last: date | None) -> None:
        header, opening, today = self.header, self.opening, self.today
        starts = (header and header.first_day, opening and opening.through + ONE_DAY)
        self.asked = first, last
        self.first = first or min((day for day in starts if day), default=min(last or today, today))
        self.last = last or max([self.first, *self._days])
        self.days = {day: it for day, it in self._days.items() if self.first <= day <= self.last}
        self.notes: list[str] = []
