"""Days in the site's time zone."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from ..errors import ConfigError

ONE_DAY = timedelta(1)
LOCALTIME, TIMEZONE = Path("/etc/localtime"), Path("/etc/timezone")


class Calendar:
    def __init__(self, zone: str) -> None:
        self.name = zone
        try:
            self._zone = ZoneInfo(zone)
        except (KeyError, OSError, ValueError):
            raise ConfigError(f"the time zone {zone!r} is not known; install tzdata") from None

    def day_of(self, moment: int) -> date:
        return datetime.fromtimestamp(moment, self._zone).date()

    def start(self, day: date) -> int:
        return int(datetime.combine(day, time(), self._zone).timestamp())

    def end(self, day: date) -> int:
        return self.start(day + ONE_DAY)

    def agrees_with(self, other: Calendar, first: date, last: date) -> bool:
        """Whether two names, such as UTC and Etc/UTC, give the same days."""
        days = days_from(first, last)
        return self.name == other.name or all(self.start(d) == other.start(d) for d in days)


def parse_date(value: str | date, form: str = "YYYY-MM-DD") -> date:
    with contextlib.suppress(ValueError):
        pattern = form.replace("YYYY", "%Y").replace("MM", "%m").replace("DD", "%d")
        day = value if isinstance(value, date) else datetime.strptime(str(value).strip(), pattern)
        if 2000 <= day.year < 3000:
            return date(day.year, day.month, day.day)
    raise ConfigError(f"{str(value)!r} is not a date from the year 2000 on, written {form}")


def days_from(first: date, last: date) -> Iterator[date]:
    return (first + timedelta(n) for n in range((last - first).days + 1))


def month_of(day: date) -> tuple[date, date]:
    """Its first day and its last."""
    first = day.replace(day=1)
    return first, (first + timedelta(31)).replace(day=1) - ONE_DAY


def months_before(day: date, months: int) -> date:
    """The first day of an earlier month."""
    year, month = divmod(12 * day.year + day.month - 1 - months, 12)
    return date(year, month + 1, 1)


def host_zone() -> str:
    name = os.environ.get("TZ", "").lstrip(":") or str(LOCALTIME)
    if name == str(LOCALTIME) and not LOCALTIME.is_symlink():
        if not LOCALTIME.exists():
            return "UTC"
        with contextlib.suppress(OSError):
            name = TIMEZONE.read_text().strip()
    if os.path.isabs(name):
        name = os.path.realpath(name).rpartition("/zoneinfo/")[2]
    try:
        return Calendar(name).name
    except ConfigError:
        raise ConfigError(
            f"cannot name this host's time zone from {name!r}; set usage.timezone"
        ) from None
