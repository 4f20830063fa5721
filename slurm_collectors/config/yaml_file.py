"""Reads a YAML file into text, lists and mappings.

Every scalar stays text until its key's type is known, so that the cluster `1.10`, the group `no`
and the password `0755` mean what they say. No message quotes the file, which may hold secrets.
"""

from __future__ import annotations

import codecs
import re

import yaml

from ..errors import ConfigError

MAX_BYTES = 256 << 10
MAX_DEPTH = 20
MAX_VALUES = 20_000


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
        _check_depth(text)
        documents = [_Flattener().plain(node) for node in yaml.compose_all(text, yaml.SafeLoader)]
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_describe(error)) from None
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
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    # Pasted from a web page, an indent may be of no-break spaces, which YAML takes for a name.
    pasted = re.search("^ *\u00a0|:\u00a0", text, re.MULTILINE)
    if pasted:
        line = text.count("\n", 0, pasted.end()) + 1
        raise ConfigError(f"line {line} has a no-break space; type a plain space there")
    return text


def _check_depth(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ConfigError(f"is nested more than {MAX_DEPTH} deep")


def _describe(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or "not YAML"
    if "'\\t'" in problem:
        advice = "a tab is not allowed here; use spaces"
    else:
        unquoted = re.sub(r""" ?('[^']{2,}'|"[^"]{2,}")""", "", problem)
        advice = f"{unquoted}; check the indentation, and quote a value with : # [ {{ or *"
    return f"line {error.problem_mark.line + 1}: {advice}" if error.problem_mark else advice


class _Flattener:
    """Follows aliases, within a budget: a few lines of them can stand for billions of values."""

    def __init__(self) -> None:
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
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, object]:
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
                raise ConfigError(f"line {line}: {key.value[:40]} is given twice; keep one")
            else:
                own[key.value] = plain
        return {**merged, **own}
