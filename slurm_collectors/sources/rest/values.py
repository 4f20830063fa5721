"""Single values in slurmrestd's JSON, whose form differs between API versions and fields.

A number comes bare, or in an object that says whether it is set:

    22709
    {"set": true, "infinite": false, "number": 22765}

Words come as a list, or as one text with commas:

    ["MIXED", "DRAIN"]
    "cpu=64,mem=500G"
"""

from __future__ import annotations

from typing import Optional, Union

from msgspec import Struct


class WrappedNumber(Struct, gc=False):
    """A number that may be unset or infinite, from v0.0.39."""

    set: bool = False
    infinite: bool = False
    number: Union[int, float, dict[str, int]] = 0
    """decode.py puts empty braces in place of a number that is not finite."""


Number = Union[int, float, WrappedNumber, None]
Text = Optional[str]
Words = Union[str, list[str], None]

_NO_VAL = 0xFFFFFFFE
_INFINITE = 0xFFFFFFFF
_UNSET_32_BIT = (_NO_VAL, _INFINITE)
# NO_VAL64 and INFINITE64 come as they are, rounded, or wrapped round to negative.
_UNSET_64_BIT_FROM = 2**63


def parse_float(value: Number) -> float | None:
    """Return the number, or None if it is unset or infinite."""
    if isinstance(value, WrappedNumber):
        if not value.set or value.infinite or isinstance(value.number, dict):
            return None
        value = value.number
    if value is None or value in _UNSET_32_BIT:
        return None
    if value < 0 or value >= _UNSET_64_BIT_FROM:
        return None
    return value


def parse_int(value: Number) -> int | None:
    """Return the number without its fraction, or None if it is unset or infinite."""
    number = parse_float(value)
    return None if number is None else int(number)


def parse_words(value: Words) -> list[str]:
    """Return the words as a list, which is empty for null and for an empty text."""
    if isinstance(value, str):
        # Faster than a comprehension, and this runs for each job.
        return list(filter(None, value.split(",")))
    return value or []
