"""Turns plain values into typed config blocks, taking them as people write them."""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Callable, TypeVar, cast

from msgspec import NODEFAULT
from msgspec import inspect as types

from ..errors import ConfigError
from .values import DAY, Secret

T = TypeVar("T")
_type_info: Callable[[Any], types.Type] = functools.cache(types.type_info)

_UNITS: dict[str, dict[str, float]] = {
    "": {"": 1},
    "seconds": {
        "ms": 0.001,
        **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
        **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
        **dict.fromkeys(("h", "hour", "hours"), 3600),
        **dict.fromkeys(("d", "day", "days"), DAY),
    },
    "bytes": {
        "": 1,
        "b": 1,
        **{p + end: 1024**n for n, p in enumerate("kmgt", 1) for end in ("", "b", "ib")},
    },
}
_EXAMPLES = {"": "a number", "seconds": "a time such as 60 or 60s", "bytes": "a size such as 512M"}
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def convert(value: object, kind: type[T] | Any, key: str = "") -> T:
    """Raises a ConfigError that names the key and the fix."""
    return cast(T, _convert(value, _type_info(kind), key))


def convert_field(block: Any, name: str, value: object) -> object:
    """As in a file, a key that has no value has its default."""
    field = next(f for f in cast(types.StructType, _type_info(block)).fields if f.name == name)
    if value in (None, "") and not field.required:
        return {} if field.default is NODEFAULT else field.default
    return _convert(value, field.type, name) if isinstance(field.type, types.Metadata) else value


def nearest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Advice for a word that is not among the known ones."""
    import difflib

    choices = sorted(known)
    close = difflib.get_close_matches(word.lower(), choices, 1)
    return (
        f"did you mean {close[0]}?" if close else otherwise or f"use one of: {', '.join(choices)}"
    )


def _fail(key: str, advice: str) -> ConfigError:
    return ConfigError(f"{key}: {advice}" if key else advice)


def _convert(value: object, kind: types.Type, key: str, units: str = "") -> object:
    if isinstance(kind, types.Metadata):
        return _convert(value, kind.type, key, (kind.extra or {}).get("units", ""))
    if isinstance(kind, types.UnionType):
        choices = [each for each in kind.types if not isinstance(each, types.NoneType)]
        if isinstance(choices[-1], types.DictType) and isinstance(value, Mapping):
            return _convert(value, choices[-1], key, units)
        if not isinstance(choices[0], types.StructType):
            return _convert(value, choices[0], key, units)
        return _block(value, cast("list[types.StructType]", choices), key)
    if isinstance(kind, types.StructType):
        return _block(value, [kind], key)
    if isinstance(kind, types.VarTupleType):
        items = enumerate(_items(value, kind.item_type), 1)
        return tuple(_convert(item, kind.item_type, f"{key}[{n}]") for n, item in items)
    if isinstance(kind, types.DictType):
        pairs = _mapping(value, key).items()
        return {name: _convert(item, kind.value_type, f"{key}.{name}") for name, item in pairs}
    return _scalar(_text(value, key), kind, key, units)


def _scalar(text: str, kind: types.Type, key: str, units: str) -> object:
    if isinstance(kind, types.CustomType):
        return Secret(text)
    text = text.strip()
    if isinstance(kind, (types.IntType, types.FloatType)):
        return _number(text, kind, key, units)
    if isinstance(kind, types.BoolType):
        if text.lower() not in _BOOLEANS:
            raise _fail(key, f"{text[:40]!r} is neither true nor false")
        return _BOOLEANS[text.lower()]
    if isinstance(kind, types.LiteralType):
        words = {str(word).lower(): word for word in kind.values}
        if text.lower() not in words:
            raise _fail(key, f"{text[:40]!r} is not known; {nearest(text, words)}")
        return words[text.lower()]
    if text.startswith(("\u201c", "\u2018")):
        raise _fail(key, 'has curly quotes; type plain ones (")')
    return text.lower() if units == "name" else text


def _text(value: object, key: str) -> str:
    if isinstance(value, Secret):
        return value.reveal()
    if not isinstance(value, (str, int, float, os.PathLike, date)):
        raise _fail(key, "needs one value, not a list, a mapping or nothing")
    if re.search("[\0\ud800-\udfff]", str(value)):
        raise _fail(key, "holds a character that is not text")
    return str(value)


def _number(text: str, kind: types.IntType | types.FloatType, key: str, units: str) -> float:
    parts = re.fullmatch(
        r"([+-]?(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)\s*([a-z]*)", text.lower()[:60]
    )
    if not parts or parts[2] not in _UNITS[units]:
        raise _fail(key, f"{text[:40]!r} is not {_EXAMPLES[units]}")
    number = float(parts[1].replace("_", "")) * _UNITS[units][parts[2]]
    if not math.isfinite(number) or (kind.le is not None and number > kind.le):
        raise _fail(key, "is too large" if kind.le is None else f"must be at most {kind.le:g}")
    if kind.ge is not None and number < kind.ge:
        raise _fail(key, f"must be at least {kind.ge:g}")
    if isinstance(kind, types.FloatType):
        return number
    if number != int(number) and units != "bytes":
        raise _fail(key, f"{text!r} is not a whole number")
    return int(number)


def _items(value: object, item: types.Type) -> list[object]:
    """A list may be one mapping, or one text: split at commas, and for fixed words at spaces."""
    if isinstance(value, (list, tuple)):
        return [each for each in value if each is not None]
    if not isinstance(value, str):
        return [value]
    if isinstance(item, (types.LiteralType, types.Metadata)):
        return list(value.replace(",", " ").split())
    # Commas inside brackets belong to a hostlist.
    parts = re.findall(r"(?:\[[^\[\]]*\]|[^,\n])+", value)
    return [part for part in parts if part.strip()]


def _mapping(value: object, key: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise _fail(key, "needs `key: value` lines, indented beneath it")
    return {str(name): item for name, item in value.items()}


def _block(value: object, choices: list[types.StructType], key: str) -> object:
    if any(type(value) is choice.cls for choice in choices):
        return value
    given, kind = _mapping(value, key), choices[0]
    within = f"{key}." if key else ""
    if kind.tag_field:
        by_tag = {str(choice.tag): choice for choice in choices}
        tag = str(given.pop(kind.tag_field, None) or "").lower()
        if tag not in by_tag:
            raise _fail(within + kind.tag_field, f"is missing or not known; {nearest(tag, by_tag)}")
        kind = by_tag[tag]
    # Only what has a description is a key.
    fields = {field.name: field for field in kind.fields if isinstance(field.type, types.Metadata)}
    for name in given:
        if name not in fields:
            # `password:secret`, with no space, is one key to YAML.
            shown = re.split(r"[:=\s]", name)[0][:40]
            advice = "write `key: value`" if shown in fields else nearest(shown, fields)
            raise _fail(within + shown, f"unknown key; {advice}")
    for name in getattr(kind.cls, "NEVER_BLANK", ()):
        if name in given and given[name] in (None, "", {}):
            raise _fail(within + name, "is blank; give a number, such as 0, or remove the key")
    values = {
        name: _convert(item, fields[name].type, within + name)
        for name, item in given.items()
        if item is not None and item != ""
    }
    for name, field in fields.items():
        if field.required and name not in values:
            raise _fail(within + name, "is required; add it")
    try:
        return kind.cls(**values)
    except ValueError as error:
        raise _fail(key, str(error)) from None
