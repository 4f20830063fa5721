"""Finds secrets that YAML took for its own syntax, for want of quotes.

Such a secret would be lost without a word, or a piece of it would be shown as a key. What cannot
be meant is refused, and what may be meant gets a warning. Messages name only our own keys.
"""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Iterator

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
_OTHER_LOGINS = ("password", "password_file", "token", "token_file")
_SWALLOWED = re.compile(rf"\s({'|'.join(SECRETS)})[:=]")
_QUOTE = "put the value in single quotes"

log = logging.getLogger(__name__)


@functools.cache
def key_names() -> frozenset[str]:
    """The keys of every block."""
    return frozenset([*legacy.KEYS, "type", *_names(types.type_info(Config))])


def _names(kind: object) -> Iterator[str]:
    for field in getattr(kind, "fields", ()):
        yield field.name
        yield from _names(field.type)
    inner = [getattr(kind, name, None) for name in ("type", "item_type", "value_type")]
    for each in filter(None, [*inner, *getattr(kind, "types", ())]):
        yield from _names(each)


def check(mapping: yaml.MappingNode, text: str, aliases: set[str]) -> None:
    """`text` is the file, and `aliases` are the anchors that it uses."""
    pairs = [(key, value) for key, value in mapping.value if isinstance(key, yaml.ScalarNode)]
    given = {key.value for key, value in pairs if value.value and not is_null(value)}
    for (key, value), following in zip(pairs, [*pairs[1:], None]):
        line = f"line {key.start_mark.line + 1}"
        if following and mapping.flow_style and _is_cut(key, value, *following, text):
            raise ConfigError(
                f"{line}: what follows a comma is not a known `key: value`;"
                f" if the comma is part of a value, {_QUOTE}"
            )
        if not isinstance(value, yaml.ScalarNode):
            continue
        if key.value in SECRETS:
            is_needed = given.intersection(SECRETS[key.value]) and given.isdisjoint(_OTHER_LOGINS)
            _check_secret(value, text, aliases, bool(is_needed), f"{line}: {key.value}")
        elif not key.value.endswith("_command") and (found := _SWALLOWED.search(value.value)):
            raise ConfigError(
                f"{line}: the value runs on into `{found[1]}`;"
                " check the indentation, quotes and commas, and write `key: value`"
            )


def is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _is_cut(
    key: yaml.Node, value: yaml.Node, next_key: yaml.Node, next_value: yaml.Node, text: str
) -> bool:
    """Between braces, a comma ends a value that has no quotes."""
    if _is_bare(key, value, text):
        return False
    is_secret, is_bare = key.value in SECRETS, _is_bare(next_key, next_value, text)
    if not isinstance(value, yaml.ScalarNode) or value.style:
        # The quotes or brackets may be the secret's own, as in `"ab",cd`.
        return is_secret and is_bare
    if next_key.value in key_names() or next_key.value == "<<":
        return is_secret and is_bare
    # Any value may hold a secret, as a URL can. But `user:ann` gets better advice later.
    return is_secret or (is_bare and re.split("[:=]", next_key.value)[0] not in key_names())


def _is_bare(key: yaml.Node, value: yaml.Node, text: str) -> bool:
    """Whether it is a word with no colon after it."""
    return is_null(value) and not text[key.end_mark.index :].lstrip().startswith(":")


def _check_secret(
    value: yaml.ScalarNode, text: str, aliases: set[str], is_needed: bool, where: str
) -> None:
    written = text[value.start_mark.index : value.end_mark.index]
    has_comment = not value.style and re.match(r"[ \t]+#\S", text[value.end_mark.index :])
    anchor = re.match(r"&(\S+)", written)
    if (
        (written.startswith("!") and not re.match(r"!!str\s+\S", written))
        or (anchor and anchor[1] not in aliases)
        or (not value.value and (has_comment or value.style in ("|", ">")))
    ):
        raise ConfigError(f"{where} starts with a character that YAML reserves; {_QUOTE}")
    if has_comment and not is_null(value):
        log.warning(
            "config %s is read only up to the `#`; %s, with any comment outside them", where, _QUOTE
        )
    elif is_needed and value.value and is_null(value):
        log.warning("config %s is YAML's word for no value; %s, or remove the key", where, _QUOTE)
    elif not value.style and re.fullmatch("[\u201c\u2018].*[\u201d\u2019]", value.value):
        log.warning("config %s has curly quotes, which count as part of it; type plain ones", where)
