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
from .. import guards, ledger
from ..days import ONE_DAY, days_from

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

    def note(self, text: str) -> None:
        """Says why the figures may not be what the reader takes them for."""
        if text not in self.notes:
            self.notes.append(text)

    def heading(self, noun: str, only: Mapping[str, Sequence[str]] | None = None) -> str:
        chosen = "".join(f", {key} {' or '.join(names)}" for key, names in (only or {}).items())
        return (
            f"{noun} of cluster {self.cluster} from {min(self.first, self.last)} to {self.last}"
            f" ({self.calendar.name}){chosen}"
        )

    def note_gaps(self) -> None:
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

    def is_whole(self) -> bool:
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
