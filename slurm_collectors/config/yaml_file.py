"""Reads the config file with PyYAML, within limits, and with every value left as text.

A value stays text until its key's type is known, so that the cluster `1.10`, the group `no` and
the password `0755` mean what they say. No message quotes the file, which may hold secrets.
"""

from __future__ import annotations

import codecs
import re
from typing import Any

import yaml

from ..errors import ConfigError
from . import unquoted_secrets

MAX_BYTES = 256 << 10
MAX_DEPTH = 20
MAX_VALUES = 20_000
_STANDARD_TAG = re.compile(r"!$|tag:yaml.org,2002:(str|int|float|bool|null|seq|map|merge)$")
_MERGE = "tag:yaml.org,2002:merge"
_NULL = "tag:yaml.org,2002:null"


def read(path: str) -> dict[str, object]:
    """Return a config file's settings, as text, lists and mappings."""
    try:
        with open(path, "rb") as file:
            return parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from None


def parse(data: bytes) -> dict[str, object]:
    """Return the settings in a config file's bytes, which are UTF-8 or UTF-16."""
    if len(data) > MAX_BYTES:
        raise ConfigError(f"is larger than {MAX_BYTES >> 10} KiB; is it the right file?")
    # PyYAML skips one byte order mark, and a file that was saved twice may have two.
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        loaded = list(yaml.load_all(data, _Loader))
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise ConfigError(_describe(error, data)) from None
    documents = [document for document in loaded if document is not None]
    if not documents:
        return {}
    if len(documents) > 1:
        raise ConfigError("holds several YAML documents; remove the `---` between them")
    if not isinstance(documents[0], dict):
        raise ConfigError("must hold lines like `key: value`, with a space after the colon")
    return documents[0]


def _describe(error: Exception, data: bytes) -> str:
    """Say what is wrong without PyYAML's own words, which quote the file."""
    if isinstance(error, yaml.reader.ReaderError) and error.encoding != "unicode":
        line = data.count(b"\n", 0, error.position) + 1
        return f"line {line} is not UTF-8; save the file as UTF-8"
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return "holds a control character or bad escape; save it as plain text"
    mark = error.problem_mark
    if unquoted_secrets.text_after(mark).startswith("\t"):
        return f"line {mark.line + 1}: a tab is not allowed here; use spaces"
    where = f"line {mark.line + 1}: not valid YAML"
    if error.context_mark and error.context_mark.line < mark.line:
        where += f", in what starts on line {error.context_mark.line + 1}"
    return (
        f"{where}; check the indentation, brackets and quotes,"
        " and put a value that has punctuation in single quotes"
    )


class _Loader(yaml.SafeLoader):
    """PyYAML's safe loader, with the limits and checks of a config file."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        _refuse_no_break_spaces(self.buffer)
        self._depth = 0
        self._value_count = 0
        self._values_in: dict[yaml.Node, int] = {}
        self._aliases: set[str] = set()
        self._mappings: list[yaml.MappingNode] = []

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Count each value as it is read. A few lines of aliases can stand for billions."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._check_event(event)
        count_before = self._value_count
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._aliases.add(str(event.anchor))
            # A node that has no count yet holds an alias of itself, and so has no end.
            self._value_count += self._values_in.get(node, MAX_VALUES + 1)
        else:
            is_key = isinstance(parent, yaml.MappingNode) and index is None
            if not is_key:
                self._value_count += 1
            self._values_in[node] = self._value_count - count_before
            _keep_as_text(node, is_key)
            if isinstance(node, yaml.MappingNode):
                self._mappings.append(node)
        if self._value_count > MAX_VALUES:
            raise ConfigError(f"has more than {MAX_VALUES:,} values, aliases included")
        return node

    def _check_event(self, event: Any) -> None:
        if isinstance(event, yaml.CollectionStartEvent) and self._depth >= MAX_DEPTH:
            raise ConfigError(f"is nested more than {MAX_DEPTH} deep")
        tag = getattr(event, "tag", None)
        if tag and not _STANDARD_TAG.match(tag):
            raise ConfigError(
                f"line {event.start_mark.line + 1}: YAML takes a leading ! for a tag;"
                " put the value in single quotes"
            )

    def construct_document(self, node: yaml.Node) -> Any:
        """Check the mappings as they were written, before PyYAML merges any."""
        for mapping in self._mappings:
            unquoted_secrets.check(mapping, self._aliases)
            _check_keys(mapping)
        self._mappings = []
        return super().construct_document(node)


def _refuse_no_break_spaces(text: str) -> None:
    """Name an indent that was pasted from a web page, which YAML would take for part of a key."""
    if pasted := re.search("^\ufeff? *\u00a0|:\u00a0", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.end()) + 1
        raise ConfigError(f"line {line} has a no-break space; type a plain space there")


def _keep_as_text(node: yaml.Node, is_key: bool) -> None:
    """Leave a node no type but list, mapping or text, except for a null value and the key `<<`."""
    if isinstance(node, yaml.SequenceNode):
        node.tag = _Loader.DEFAULT_SEQUENCE_TAG
    elif isinstance(node, yaml.MappingNode):
        node.tag = _Loader.DEFAULT_MAPPING_TAG
    elif node.tag != (_MERGE if is_key else _NULL):
        node.tag = _Loader.DEFAULT_SCALAR_TAG


def _check_keys(mapping: yaml.MappingNode) -> None:
    """Refuse a key that is given twice, of which PyYAML would silently keep the last."""
    seen = set()
    for key, _ in mapping.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"line {line}: a key must be a plain word")
        if key.tag == _MERGE:
            continue
        if key.value in seen:
            name = key.value if key.value in unquoted_secrets.key_names() else "a key"
            raise ConfigError(f"line {line}: {name} is given twice; keep one")
        seen.add(key.value)
