"""Checks what a report is asked for, in the same way for the command and the library."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from typing import Union

from ...config.advice import nearest
from ...errors import ConfigError
from ...model.users import canonical_user
from ..days import month_of, parse_date

Names = Union[str, Sequence[str], None]
"""A list, or text with commas."""
DateLike = Union[str, date, None]

# 12, 12+1, 12_3, or 12_[4-9,11%2] for tasks that were cancelled together
_JOB_ID = re.compile(r"[0-9]+([_+][0-9]+|_\[[-0-9,:%.]+\]?)?")
# A comma that is not in brackets.
_COMMA_BETWEEN_IDS = re.compile(r",(?![^\[]*\])")


def parse_keys(
    given: Names, known: Collection[str], default: str | None = None, option: str = "--by"
) -> list[str]:
    """Return the keys of an option such as `--by user,gpu-type`, each once, or any default."""
    keys = []
    for key in " ".join(_split_names(given)).lower().replace("-", "_").split():
        if key == "type":
            key = "gpu_type"
        if key not in known:
            raise ConfigError(f"{option}: {key!r} is not known; {nearest(key, known)}")
        keys.append(key)
    if not keys and default:
        return [default]
    return _each_once(keys)


def parse_filters(**given: Names) -> dict[str, list[str]]:
    """Return the names to keep for each filter that was given, such as `user`."""
    filters = {}
    for key, value in given.items():
        if value is None or value == ():
            continue
        names = _split_names(value)
        if not names:
            # A script's unset variable must not select everyone.
            raise ConfigError(f"--{key} needs a name")
        if key == "user":
            names = _each_once(canonical_user(name) for name in names)
        elif key in ("account", "qos"):
            # Slurm takes these in any case, and keeps them in lower case unless it is set not to.
            names = _each_once(names + [name.lower() for name in names])
        filters[key] = names
    return filters


def parse_job_ids(given: Names) -> list[str]:
    """Return the ids that `--job` names, or none if it was not given."""
    if given is None or given == ():
        return []
    text = given if isinstance(given, str) else ",".join(map(str, given))
    ids = [job.strip() for job in _COMMA_BETWEEN_IDS.split(text) if job.strip()]
    if not ids:
        raise ConfigError("--job needs an id")
    for job in ids:
        check_job_id(job)
    return _each_once(ids)


def check_job_id(job: str) -> None:
    """Raise ConfigError unless this is a job's id as sacct prints it."""
    if not _JOB_ID.fullmatch(job):
        raise ConfigError(f"{job!r} is not a job id, such as 12, 12_3 or 12+1")


def parse_range(
    month: DateLike, since: DateLike, until: DateLike
) -> tuple[date | None, date | None]:
    """Return the first and the last day that the options name. None is an open end."""
    if month and (since or until):
        raise ConfigError("give --month, or --since and --until, not both")
    if month:
        return month_of(parse_date(month, "YYYY-MM"))
    first = parse_date(since) if since else None
    last = parse_date(until) if until else None
    if first and last and first > last:
        raise ConfigError(f"--since {first} is after --until {last}")
    return first, last


def check_positive(option: str, number: int | None) -> None:
    """Raise ConfigError unless the option is a whole number above 0, or was not given."""
    if number is None:
        return
    if not isinstance(number, int) or number < 1:
        raise ConfigError(f"{option} must be a whole number from 1 on")


def _split_names(given: Names) -> list[str]:
    text = given if isinstance(given, str) else ",".join(given or ())
    return [name.strip() for name in text.split(",") if name.strip()]


def _each_once(names: Iterable[str]) -> list[str]:
    """Return the names in their order, without repeats."""
    return list(dict.fromkeys(names))
