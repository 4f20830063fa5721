"""The words for a mistake in the config: which key, and what was probably meant."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ..errors import ConfigError

# What people call an output, where that is not its `type`.
_OTHER_NAMES = {
    "graphite": "carbon",
    "postgres": "monster",
    "postgresql": "monster",
    "timescale": "monster",
    "timescaledb": "monster",
}


def mistake(key: str, advice: str) -> ConfigError:
    """Return the error for a key such as `outputs[1].port`, or for the whole file if empty."""
    if key:
        return ConfigError(f"{key}: {advice}")
    return ConfigError(advice)


def nearest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return advice for a word that is not among the known ones."""
    import difflib

    choices = sorted(known)
    close_matches = difflib.get_close_matches(word.lower(), choices, 1)
    if close_matches:
        return f"did you mean {close_matches[0]}?"
    return otherwise or f"use one of: {', '.join(choices)}"


def for_unknown_type(name: str, known: Iterable[str]) -> str:
    """Return advice for an output's `type` that is missing or not known."""
    return "is missing or not known; " + nearest(_OTHER_NAMES.get(name, name), known)


def safe_to_show(key: str) -> str:
    """Return the start of an unknown key. `password:secret`, with no space, is one key to YAML."""
    return re.split(r"[:=\s]", key)[0][:40]


def for_unknown_key(key: str, known: Iterable[str], blocks: Mapping[str, Iterable[str]]) -> str:
    """Return advice for an unknown key. `blocks` has the keys of each block at the same level."""
    if key in known:
        return "unknown key; write `key: value`"
    homes = [f"`{block}`" for block, keys in blocks.items() if key in keys]
    if homes:
        return f"unknown key here; put it under {' or '.join(homes)}"
    return f"unknown key; {nearest(key, known)}"
