"""Records as compressed JSON, and one error for all the ways in which that can be damaged."""

from __future__ import annotations

import sqlite3
import zlib
from typing import TypeVar

import msgspec

T = TypeVar("T")

_ZLIB_LEVEL = 3


def compress(record: object) -> bytes:
    return zlib.compress(msgspec.json.encode(record), _ZLIB_LEVEL)


def decompress(data: bytes, name: str) -> bytes:
    """Return the JSON in a blob. `name` is what to call it if it is damaged."""
    try:
        return zlib.decompress(data)
    except (TypeError, zlib.error):
        raise sqlite3.DatabaseError(f"the ledger's {name} is malformed") from None


def decode(text: bytes, kind: type[T], name: str) -> T:
    """Return stored JSON as a record. `name` is what to call it if it is damaged."""
    try:
        return msgspec.json.decode(text, type=kind)
    except (TypeError, ValueError, msgspec.DecodeError):
        raise sqlite3.DatabaseError(f"the ledger's {name} is malformed") from None
