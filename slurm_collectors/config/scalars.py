"""Single values of the config, as people write them: `90s`, `2G`, `yes`, `REST`."""

from __future__ import annotations

import math
import os
import re
from datetime import date

from msgspec import inspect as types

from .advice import mistake, nearest
from .values import DAY, Secret

# What each suffix multiplies a number by, for plain numbers, times and sizes.
_FACTORS: dict[str, dict[str, float]] = {
    "": {"": 1},
    "seconds": {
        "ms": 0.001,
        **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
        **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
        **dict.fromkeys(("h", "hour", "hours"), 3600),
        **dict.fromkeys(("d", "day", "days"), DAY),
    },
    "bytes": {
        **dict.fromkeys(("", "b"), 1),
        **dict.fromkeys(("k", "kb", "kib"), 1 << 10),
        **dict.fromkeys(("m", "mb", "mib"), 1 << 20),
        **dict.fromkeys(("g", "gb", "gib"), 1 << 30),
        **dict.fromkeys(("t", "tb", "tib"), 1 << 40),
    },
}
_EXAMPLES = {"": "a number", "seconds": "a time such as 60 or 60s", "bytes": "a size such as 512M"}
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
# Such as `5_000`, `1.5m` or `2 gib`.
_DIGITS = r"[+-]?(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?"
_NUMBER = rf"(?P<digits>{_DIGITS})\s*(?P<suffix>[a-z]*)"


def convert_scalar(value: object, kind: types.Type, key: str, units: str) -> object:
    """Return the value in the type of its key. `units` is `seconds`, `bytes`, `name` or empty."""
    text = _as_text(value, key)
    if isinstance(kind, types.CustomType):
        return Secret(text)
    text = text.strip()
    if isinstance(kind, (types.IntType, types.FloatType)):
        return _number(text, kind, key, units)
    if isinstance(kind, types.BoolType):
        if text.lower() not in _BOOLEANS:
            raise mistake(key, f"{text[:40]!r} is neither true nor false")
        return _BOOLEANS[text.lower()]
    if isinstance(kind, types.LiteralType):
        choices = {str(choice).lower(): choice for choice in kind.values}
        if text.lower() not in choices:
            raise mistake(key, f"{text[:40]!r} is not known; {nearest(text, choices)}")
        return choices[text.lower()]
    if text.startswith(("\u201c", "\u2018")):
        raise mistake(key, 'has curly quotes; type plain ones (")')
    if units == "name":
        return text.lower()
    return text


def _as_text(value: object, key: str) -> str:
    """Return a value as a file would give it. The Python API may pass numbers, paths and dates."""
    if isinstance(value, Secret):
        return value.reveal()
    if not isinstance(value, (str, int, float, os.PathLike, date)):
        raise mistake(key, "needs one value, not a list, a mapping or nothing")
    if re.search("[\0\ud800-\udfff]", str(value)):
        raise mistake(key, "holds a character that is not text")
    return str(value)


def _number(text: str, kind: types.IntType | types.FloatType, key: str, units: str) -> float:
    factors = _FACTORS[units]
    parts = re.fullmatch(_NUMBER, text.lower()[:60])
    if not parts or parts["suffix"] not in factors:
        raise mistake(key, f"{text[:40]!r} is not {_EXAMPLES[units]}")
    number = float(parts["digits"].replace("_", "")) * factors[parts["suffix"]]
    _check_range(number, kind, key)
    if isinstance(kind, types.FloatType):
        return number
    # A size such as 1.1G is rounded down to whole bytes.
    if number != int(number) and units != "bytes":
        raise mistake(key, f"{text!r} is not a whole number")
    return int(number)


def _check_range(number: float, kind: types.IntType | types.FloatType, key: str) -> None:
    if kind.le is not None and number > kind.le:
        raise mistake(key, f"must be at most {kind.le:g}")
    if kind.ge is not None and number < kind.ge:
        raise mistake(key, f"must be at least {kind.ge:g}")
    if not math.isfinite(number):
        raise mistake(key, "is too large")
