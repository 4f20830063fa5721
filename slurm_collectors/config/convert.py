"""Turns the lists and mappings of a config into typed blocks.

A `kind` is msgspec's description of a key's type, and `key` is the path that a message names.
"""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Mapping
from typing import Any, Callable, TypeVar, cast

from msgspec import NODEFAULT
from msgspec import inspect as types

from . import advice
from .advice import mistake
from .scalars import convert_scalar

T = TypeVar("T")
_type_info: Callable[[Any], types.Type] = functools.cache(types.type_info)

log = logging.getLogger(__name__)


def convert(value: object, kind: type[T] | Any, key: str = "") -> T:
    """Return the value as this type, or raise a ConfigError that names the key and the fix."""
    return cast(T, _convert(value, _type_info(kind), key))


def convert_field(block: Any, name: str, value: object) -> object:
    """Convert one argument of a block that is built in code. A blank one gets its default."""
    fields = cast(types.StructType, _type_info(block)).fields
    field = next(field for field in fields if field.name == name)
    if value in (None, "") and not field.required:
        # msgspec gives no default for a mapping, since it makes a new one each time.
        return {} if field.default is NODEFAULT else field.default
    if not _is_key(field):
        return value
    return _convert(value, field.type, name)


def _convert(value: object, kind: types.Type, key: str, units: str = "") -> object:
    if isinstance(kind, types.Metadata):
        extra = kind.extra or {}
        return _convert(value, kind.type, key, extra.get("units", ""))
    if isinstance(kind, types.UnionType):
        return _convert(value, _choose(value, kind, key), key, units)
    if isinstance(kind, types.StructType):
        return _block(value, kind, key)
    if isinstance(kind, types.VarTupleType):
        is_list_of_names = isinstance(kind.item_type, (types.LiteralType, types.VarTupleType))
        if is_list_of_names and isinstance(value, Mapping):
            raise mistake(key, "needs a list with commas, such as `[a, b]`, not `a: b`")
        items = enumerate(_items(value, kind.item_type), 1)
        return tuple(_convert(item, kind.item_type, f"{key}[{number}]") for number, item in items)
    if isinstance(kind, types.DictType):
        pairs = _mapping(value, key).items()
        return {name: _convert(item, kind.value_type, f"{key}.{name}") for name, item in pairs}
    return convert_scalar(value, kind, key, units)


def _choose(value: object, union: types.UnionType, key: str) -> types.Type:
    """Return the type that a value has, where its key allows several."""
    choices = [choice for choice in union.types if not isinstance(choice, types.NoneType)]
    for choice in choices:
        # A GPU's price is one number, or a mapping by type.
        if isinstance(choice, types.DictType) and isinstance(value, Mapping):
            return choice
    blocks = [choice for choice in choices if isinstance(choice, types.StructType)]
    if len(blocks) > 1:
        return _choose_by_type(value, blocks, key)
    return choices[0]


def _choose_by_type(value: object, blocks: list[types.StructType], key: str) -> types.StructType:
    """Return the kind of output that an entry's `type` names."""
    for block in blocks:
        if type(value) is block.cls:
            return block
    by_type = {str(block.tag): block for block in blocks}
    name = str(_mapping(value, key).get("type") or "").lower()
    if name not in by_type:
        raise mistake(f"{key}.type", advice.for_unknown_type(name, by_type))
    return by_type[name]


def _items(value: object, item_kind: types.Type) -> list[object]:
    """Return a list's items. It may also be written as one item, or as one text with commas."""
    if isinstance(value, (list, tuple)):
        return [item for item in value if item is not None]
    if not isinstance(value, str):
        return [value]
    if isinstance(item_kind, (types.LiteralType, types.Metadata)):
        # The names of sections and schemas have no spaces, so those separate them too.
        return list(value.replace(",", " ").split())
    # Commas inside brackets belong to a hostlist.
    parts = re.findall(r"(?:\[[^\[\]]*\]|[^,\n])+", value)
    return [part for part in parts if part.strip()]


def _mapping(value: object, key: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise mistake(key, "needs `key: value` lines, indented beneath it")
    return {str(name): item for name, item in value.items()}


def _block(value: object, kind: types.StructType, key: str) -> object:
    if type(value) is kind.cls:
        return value
    given = _mapping(value, key)
    if kind.tag_field:
        given.pop(kind.tag_field, None)
    prefix = f"{key}." if key else ""
    fields = _keys_of(kind)
    _check_names(given, kind, prefix)
    _check_blanks(given, kind, prefix)
    values = {}
    for name, item in given.items():
        if item is not None and item != "":
            values[name] = _convert(item, fields[name].type, prefix + name)
    for name, field in fields.items():
        if field.required and name not in values:
            raise mistake(prefix + name, "is required; add it")
    try:
        return kind.cls(**values)
    except ValueError as error:
        raise mistake(key, str(error)) from None


def _check_names(given: dict[str, object], kind: types.StructType, prefix: str) -> None:
    """Refuse a key that the block does not have."""
    fields = _keys_of(kind)
    for name in given:
        if name not in fields:
            shown = advice.safe_to_show(name)
            blocks = {field.name: _keys_below(field.type) for field in fields.values()}
            raise mistake(prefix + shown, advice.for_unknown_key(shown, fields, blocks))


def _check_blanks(given: dict[str, object], kind: types.StructType, prefix: str) -> None:
    """Refuse, or warn of, a blank key whose default would change a bill."""
    for name, value in given.items():
        if value not in (None, "", {}):
            continue
        key = prefix + name
        if name in getattr(kind.cls, "NEVER_BLANK", ()):
            raise mistake(key, "is blank; give a number, such as 0, or remove the key")
        if name in getattr(kind.cls, "WARN_IF_BLANK", ()):
            log.warning(
                "config: %s is blank, so it restricts nothing; fill it in or remove it", key
            )


def _keys_of(kind: types.StructType) -> dict[str, types.Field]:
    return {field.name: field for field in kind.fields if _is_key(field)}


def _is_key(field: types.Field) -> bool:
    """Return whether a file may set this field, which is so if it has a description."""
    return isinstance(field.type, types.Metadata)


def _keys_below(kind: types.Type) -> set[str]:
    """Return the keys of the block, or list of blocks, that a key of this type holds."""
    if isinstance(kind, types.Metadata):
        return _keys_below(kind.type)
    if isinstance(kind, types.VarTupleType):
        return _keys_below(kind.item_type)
    if isinstance(kind, types.UnionType):
        return {name for choice in kind.types for name in _keys_below(choice)}
    if isinstance(kind, types.StructType):
        return set(_keys_of(kind))
    return set()
