"""Reads a YAML file into text, lists and mappings.

Every scalar stays text until its key's type is known, so that the cluster `1.10`, the group `no`
and the password `0755` mean what they say. No message quotes the file, which may hold secrets.
"""

from __future__ import annotations

import re

import yaml

from ..errors import ConfigError
from ..files import decode_text
from . import unquoted

MAX_BYTES = 256 << 10
MAX_DEPTH = 20
MAX_VALUES = 20_000
_STANDARD_TAG = re.compile(r"!$|tag:yaml.org,2002:(str|int|float|bool|null|seq|map|merge)$")


def read(path: str) -> dict[str, object]:
    try:
        with open(path, "rb") as file:
            return parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from None


def parse(data: bytes) -> dict[str, object]:
    if len(data) > MAX_BYTES:
        raise ConfigError(f"is larger than {MAX_BYTES >> 10} KiB; is it the right file?")
    text = _decode(data)
    try:
        aliases = _survey(text)
        nodes = yaml.compose_all(text, yaml.SafeLoader)
        documents = [_Flattener(text, aliases).plain(node) for node in nodes]
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_describe(error, text)) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise ConfigError(
            "holds a control character or bad escape; save it as plain text"
        ) from None
    settings, *others = [document for document in documents if document is not None] or [{}]
    if others:
        raise ConfigError("holds several YAML documents; remove the `---` between them")
    if not isinstance(settings, dict):
        raise ConfigError("must hold lines like `key: value`, with a space after the colon")
    return settings


def _decode(data: bytes) -> str:
    try:
        text = decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    # Pasted from a web page, an indent may be of no-break spaces, which YAML takes for a name.
    pasted = re.search("^ *\u00a0|:\u00a0", text, re.MULTILINE)
    if pasted:
        line = text.count("\n", 0, pasted.end()) + 1
        raise ConfigError(f"line {line} has a no-break space; type a plain space there")
    return text


def _survey(text: str) -> set[str]:
    """Checks the depth and the tags, and returns the anchors that aliases use."""
    depth, aliases = 0, set()
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ConfigError(f"is nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            aliases.add(str(event.anchor))
        elif (tag := getattr(event, "tag", None)) and not _STANDARD_TAG.match(tag):
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ConfigError(
                f"line {line}: YAML takes a leading ! for a tag; put the value in single quotes"
            )
    return aliases


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    """PyYAML's own words quote the file."""
    mark, start = error.problem_mark, error.context_mark
    if not mark:
        return "is not valid YAML"
    if text[mark.index : mark.index + 1] == "\t":
        return f"line {mark.line + 1}: a tab is not allowed here; use spaces"
    within = (
        f", in what starts on line {start.line + 1}" if start and start.line < mark.line else ""
    )
    return (
        f"line {mark.line + 1}: not valid YAML{within}; check the indentation, brackets and quotes,"
        " and put a value that has punctuation in single quotes"
    )


class _Flattener:
    """Follows aliases, within a budget: a few lines of them can stand for billions of values."""

    def __init__(self, text: str, aliases: set[str]) -> None:
        self._text, self._aliases = text, aliases
        self._values = 0

    def plain(self, node: yaml.Node, depth: int = 0) -> object:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise ConfigError(
                f"has more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, aliases included"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        return None if unquoted.is_null(node) else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, object]:
        unquoted.check(node, self._text, self._aliases)
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, value in node.value:
            line, plain = key.start_mark.line + 1, self.plain(value, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"line {line}: a key must be a plain word")
            if key.tag.endswith(":merge"):
                for block in reversed(plain) if isinstance(plain, list) else [plain]:
                    if not isinstance(block, dict):
                        raise ConfigError(f"line {line}: `<<` must merge a mapping")
                    merged.update(block)
            elif key.value in own:
                name = key.value if key.value in unquoted.key_names() else "a key"
                raise ConfigError(f"line {line}: {name} is given twice; keep one")
            else:
                own[key.value] = plain
        return {**merged, **own}
