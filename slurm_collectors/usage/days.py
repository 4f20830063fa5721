"""Days and months in the site's time zone."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import groupby
from pathlib import Path
from typing import TypeVar
from zoneinfo import ZoneInfo

from ..errors import ConfigError

T = TypeVar("T")

ONE_DAY = timedelta(days=1)
ALWAYS = ""
"""The first day of a history. As text, it sorts before every YYYY-MM-DD."""
TIME_KEYS = ("day", "month", "quarter", "year")
LOCALTIME = Path("/etc/localtime")
TIMEZONE = Path("/etc/timezone")

_STRPTIME_PATTERNS = {"YYYY-MM-DD": "%Y-%m-%d", "YYYY-MM": "%Y-%m"}


class Calendar:
    """Converts between the days of one time zone and seconds since the epoch."""

    def __init__(self, zone: str) -> None:
        self.name = zone
        try:
            self._zone = ZoneInfo(zone)
        except (KeyError, OSError, ValueError):
            raise ConfigError(f"the time zone {zone!r} is not known; install tzdata") from None

    def day_of(self, moment: int) -> date:
        return datetime.fromtimestamp(moment, self._zone).date()

    def time_text(self, moment: int) -> str:
        """Return the local time with its offset, such as `2025-06-01T22:00:00+01:00`."""
        return datetime.fromtimestamp(moment, self._zone).isoformat()

    def start(self, day: date) -> int:
        """Return the midnight at which the day begins."""
        return int(datetime.combine(day, time(), self._zone).timestamp())

    def end(self, day: date) -> int:
        """Return the midnight at which the next day begins."""
        return self.start(day + ONE_DAY)

    def agrees_with(self, other: Calendar, first: date, last: date) -> bool:
        """Return whether two zones, such as UTC and Etc/UTC, give the same days in a range."""
        if self.name == other.name:
            return True
        return all(self.start(day) == other.start(day) for day in days_from(first, last))


def parse_date(value: str | date, form: str = "YYYY-MM-DD") -> date:
    """Return the date that a user gave. In the form YYYY-MM, that is the month's first day."""
    with contextlib.suppress(ValueError):
        if isinstance(value, date):
            day = value
        else:
            day = datetime.strptime(str(value).strip(), _STRPTIME_PATTERNS[form])
        if 2000 <= day.year < 3000:
            # Not `day` itself, which may be a datetime.
            return date(day.year, day.month, day.day)
    raise ConfigError(f"{str(value)!r} is not a date from the year 2000 on, written {form}")


def days_from(first: date, last: date) -> Iterator[date]:
    """Give each day of a range, with both ends included."""
    for offset in range((last - first).days + 1):
        yield first + timedelta(days=offset)


def month_of(day: date) -> tuple[date, date]:
    """Return the first and the last day of the day's month."""
    first = day.replace(day=1)
    first_of_next = (first + timedelta(days=31)).replace(day=1)
    return first, first_of_next - ONE_DAY


def months_before(day: date, months: int) -> date:
    """Return the first day of the month that is so many months before the day's."""
    year, months_into_year = divmod(12 * day.year + day.month - 1 - months, 12)
    return date(year, months_into_year + 1, 1)


def by_month(days: Iterable[date]) -> Iterator[list[date]]:
    """Give the days of one month at a time. The days must be in order."""
    for _, its_days in groupby(days, lambda day: (day.year, day.month)):
        yield list(its_days)


def month_text(period: str) -> str:
    """Return `2025-02` for `2025-02-14`, and for `2025-02`."""
    return period[: len("YYYY-MM")]


def time_labels(day: str) -> dict[str, str]:
    """Return the day's value of each of TIME_KEYS, such as the quarter `2025-Q1`."""
    year, month, _ = day.split("-")
    quarter = (int(month) + 2) // 3
    return {"day": day, "month": f"{year}-{month}", "quarter": f"{year}-Q{quarter}", "year": year}


def days_of_month(month: str) -> tuple[date, date]:
    """Return the first and the last day of a month such as `2025-02`."""
    return month_of(date.fromisoformat(first_day_of(month)))


def first_day_of(period: str) -> str:
    """Return `2025-02-01` for the month `2025-02`. A day is returned as it is."""
    return f"{period}-01" if len(period) == len("YYYY-MM") else period


def value_on(history: Sequence[tuple[str, T]], day: str) -> T:
    """Return what held on the day, from pairs of a first day and a value that begin at ALWAYS."""
    values_so_far = [value for since, value in history if since <= day]
    return values_so_far[-1]


def host_zone() -> str:
    """Return the name of this host's time zone, such as `Europe/London`."""
    name = os.environ.get("TZ", "").lstrip(":") or str(LOCALTIME)
    if name == str(LOCALTIME) and not LOCALTIME.is_symlink():
        if not LOCALTIME.exists():
            return "UTC"
        # A copy of a zone's file does not say its name.
        with contextlib.suppress(OSError):
            name = TIMEZONE.read_text().strip()
    if os.path.isabs(name):
        _, _, name = os.path.realpath(name).rpartition("/zoneinfo/")
    try:
        return Calendar(name).name
    except ConfigError:
        raise ConfigError(
            f"cannot name this host's time zone from {name!r}; set usage.timezone"
        ) from None
