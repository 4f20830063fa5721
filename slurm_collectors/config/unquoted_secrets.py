"""Finds secrets that YAML took for its own syntax, for want of quotes.

Such a secret would be lost without a word, or a piece of it would be shown as a key. What cannot
be meant is refused, and what may be meant gets a warning. Messages name only our own keys.
"""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import inspect as types

from ..errors import ConfigError
from . import legacy
from .keys import Config

# Each key that holds a secret, and the keys that call for it.
SECRETS = {
    "password": ("username",),
    "token": ("bucket",),
    "dsn": (),
    "influxdb_password": ("influxdb_username",),
    "ldap_password": ("ldap_username",),
}
_LOGINS = ("password", "password_file", "token", "token_file")
_SECRET_KEY_IN_A_VALUE = re.compile(rf"\s({'|'.join(SECRETS)})[:=]")
_QUOTE = "put the value in single quotes"

Pair = tuple[yaml.Node, yaml.Node]

log = logging.getLogger(__name__)


def check(mapping: yaml.MappingNode, aliases: set[str]) -> None:
    """Raise ConfigError, or warn, for a spoiled secret. `aliases` are the anchors in use."""
    pairs = [(key, value) for key, value in mapping.value if isinstance(key, yaml.ScalarNode)]
    if mapping.flow_style:
        for pair, next_pair in zip(pairs, pairs[1:]):
            if _is_cut_at_a_comma(pair, next_pair):
                raise ConfigError(
                    f"{_line_of(pair[0])}: what follows a comma is not a known `key: value`;"
                    f" if the comma is part of a value, {_QUOTE}"
                )
    given = {key.value for key, value in pairs if value.value and not _is_null(value)}
    for key, value in pairs:
        if not isinstance(value, yaml.ScalarNode):
            continue
        if key.value in SECRETS:
            _check_secret(key, value, given, aliases)
        elif not key.value.endswith("_command"):
            _check_plain_value(key, value)


def _check_plain_value(key: yaml.Node, value: yaml.ScalarNode) -> None:
    """Refuse a value that took in the secret's line below it, since a message may show it."""
    if swallowed := _SECRET_KEY_IN_A_VALUE.search(value.value):
        raise ConfigError(
            f"{_line_of(key)}: the value runs on into `{swallowed[1]}`;"
            " check the indentation, quotes and commas, and write `key: value`"
        )


def _check_secret(
    key: yaml.Node, value: yaml.ScalarNode, given: set[str], aliases: set[str]
) -> None:
    """`given` are the keys beside it that have a value."""
    where = f"{_line_of(key)}: {key.value}"
    is_quoted = bool(value.style)
    is_cut_at_hash = not is_quoted and re.match(r"[ \t]+#\S", text_after(value.end_mark))
    is_empty_block = not value.value and value.style in ("|", ">")
    if _has_tag_or_anchor(value, aliases) or is_empty_block or (is_cut_at_hash and not value.value):
        raise ConfigError(f"{where} starts with a character that YAML reserves; {_QUOTE}")
    is_needed = given.intersection(SECRETS[key.value]) and given.isdisjoint(_LOGINS)
    if is_cut_at_hash and not _is_null(value):
        log.warning(
            "config %s is read only up to the `#`; %s, with any comment outside them", where, _QUOTE
        )
    elif is_needed and value.value and _is_null(value):
        log.warning("config %s is YAML's word for no value; %s, or remove the key", where, _QUOTE)
    elif not is_quoted and re.fullmatch("[\u201c\u2018].*[\u201d\u2019]", value.value):
        log.warning("config %s has curly quotes, which count as part of it; type plain ones", where)


def _has_tag_or_anchor(value: yaml.Node, aliases: set[str]) -> bool:
    """Return whether YAML took a leading `!word` or `&word` away that was not meant for it."""
    length = value.end_mark.index - value.start_mark.index
    written = text_after(value.start_mark)[:length]
    if anchor := re.match(r"&(\S+)", written):
        return anchor[1] not in aliases
    return written.startswith("!") and not re.match(r"!!str\s+\S", written)


def _is_cut_at_a_comma(pair: Pair, next_pair: Pair) -> bool:
    """Return whether two pairs between braces are one value, as in `{password: ab,cd}`."""
    if _is_lone_word(pair):
        return False
    key, value = pair
    next_key = next_pair[0].value
    is_unquoted = isinstance(value, yaml.ScalarNode) and not value.style
    is_next_key_unknown = next_key not in key_names() and next_key != "<<"
    if key.value in SECRETS:
        # Quotes or brackets may be the secret's own, as in `"ab",cd`.
        return _is_lone_word(next_pair) or (is_unquoted and is_next_key_unknown)
    # Any value may hold a secret, as a URL can. But `user:ann` gets better advice later.
    starts_with_our_key = re.split("[:=]", next_key)[0] in key_names()
    return is_unquoted and _is_lone_word(next_pair) and not starts_with_our_key


def _is_lone_word(pair: Pair) -> bool:
    """Return whether the key has no colon after it."""
    key, value = pair
    return _is_null(value) and not text_after(key.end_mark).lstrip().startswith(":")


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _line_of(node: yaml.Node) -> str:
    return f"line {node.start_mark.line + 1}"


def text_after(mark: Any) -> str:
    """Return the file's text from one of PyYAML's marks on."""
    return str(mark.buffer[mark.pointer :])


@functools.cache
def key_names() -> frozenset[str]:
    """Return the keys of every block of the config. Only these may appear in a message."""
    return frozenset([*legacy.KEYS, "type", *_field_names(types.type_info(Config))])


def _field_names(kind: types.Type) -> Iterator[str]:
    if isinstance(kind, types.StructType):
        for field in kind.fields:
            yield field.name
            yield from _field_names(field.type)
    elif isinstance(kind, types.UnionType):
        for choice in kind.types:
            yield from _field_names(choice)
    elif isinstance(kind, types.VarTupleType):
        yield from _field_names(kind.item_type)
    elif isinstance(kind, types.Metadata):
        yield from _field_names(kind.type)
