"""Checks what a report is asked for, in the same way for the command and the library."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import date
from typing import Union

from ...config.advice import nearest
from ...errors import ConfigError
from ...model.users import canonical_user
from ..days import month_of, parse_date

Names = Union[str, Sequence[str], None]
"""A list, or text with commas."""
Day = Union[str, date, None]


def names_of(given: Names) -> list[str]:
    text = given if isinstance(given, str) else ",".join(given or ())
    return [name.strip() for name in text.split(",") if name.strip()]


def keys_of(given: Names, known: Collection[str], default: str, option: str = "--by") -> list[str]:
    words = " ".join(names_of(given)).lower().replace("-", "_").split()
    keys = ["gpu_type" if word == "type" else word for word in words]
    for key in keys:
        if key not in known:
            raise ConfigError(f"{option}: {key!r} is not known; {nearest(key, known)}")
    return list(dict.fromkeys(keys)) or [default]


def filters(**given: Names) -> dict[str, list[str]]:
    """An empty name is refused, since a script's unset variable must not select everyone."""
    for key, names in given.items():
        if names not in (None, ()) and not names_of(names):
            raise ConfigError(f"--{key} needs a name")
    chosen = {key: names_of(names) for key, names in given.items() if names}
    # Slurm takes these in any case, and keeps them in lower case unless it is set not to.
    for key in chosen.keys() & {"account", "qos"}:
        chosen[key] = list(dict.fromkeys([*chosen[key], *map(str.lower, chosen[key])]))
    if "user" in chosen:
        chosen["user"] = list(dict.fromkeys(map(canonical_user, chosen["user"])))
    return chosen


def at_least(least: int, option: str, number: int | None) -> None:
    if number is not None and (not isinstance(number, int) or number < least):
        raise ConfigError(f"{option} must be a whole number from {least} on")


def period_of(month: Day, since: Day, until: Day) -> tuple[date | None, date | None]:
    if month and (since or until):
        raise ConfigError("give --month, or --since and --until, not both")
    if month:
        return month_of(parse_date(month, "YYYY-MM"))
    first, last = (parse_date(day) if day else None for day in (since, until))
    if first and last and first > last:
        raise ConfigError(f"--since {first} is after --until {last}")
    return first, last
