"""Small values kept between collections: in the state file, or else in the process."""

from __future__ import annotations

import contextlib
import copy
import math
import sqlite3
import time
from typing import TypeVar

import msgspec

from .. import state
from ..errors import StateError

T = TypeVar("T")

_DELETED = b""
_TABLE = (
    "CREATE TABLE IF NOT EXISTS memory (scope TEXT, key TEXT, value BLOB, PRIMARY KEY (scope, key))"
)


class StateCache:
    """`scope` keeps clusters that share a file apart. With no `state_dir`, nothing is stored."""

    def __init__(self, state_dir: str | None = None, scope: str = "") -> None:
        self._state_dir, self._scope = state_dir, scope
        self._values: dict[str, bytes] = {}
        self._unsaved: set[str] = set()
        self._deadline = math.inf
        self.problem = ""
        """Why the file could not be used the last time, if so."""

    def until(self, deadline: float) -> StateCache:
        """The same cache, for a thread that may be abandoned: later writes are ignored."""
        limited = copy.copy(self)
        limited._deadline = deadline
        return limited

    def get(self, key: str, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self._values[key], type=kind)
        except (KeyError, TypeError, ValueError, msgspec.DecodeError):
            return None

    def put(self, key: str, value: object) -> None:
        encoded = msgspec.json.encode(value)
        if encoded != self._values.get(key) and time.monotonic() <= self._deadline:
            self._values[key] = encoded
            self._unsaved.add(key)

    def delete(self, key: str) -> None:
        if time.monotonic() <= self._deadline:
            self._values[key] = _DELETED
            self._unsaved.add(key)

    def stored_keys(self) -> list[str]:
        return [key for key, value in list(self._values.items()) if value != _DELETED]

    def is_unsaved(self, key: str) -> bool:
        return key in self._unsaved

    def load(self) -> None:
        self._exchange(save=False)

    def save(self) -> None:
        if self._unsaved:
            self._exchange(save=True)

    def _exchange(self, save: bool) -> None:
        if self._state_dir is None:
            return
        try:
            with contextlib.closing(state.connect(self._state_dir)) as connection:
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute(_TABLE)
                (self._write if save else self._read)(connection)
            self.problem = ""
        except StateError as error:
            self.problem = str(error)
        except sqlite3.Error as error:
            self.problem = str(state.explain(self._state_dir, error))

    def _read(self, connection: sqlite3.Connection) -> None:
        rows = connection.execute("SELECT key, value FROM memory WHERE scope = ?", (self._scope,))
        self._values.update(row for row in rows if row[0] not in self._unsaved)

    def _write(self, connection: sqlite3.Connection) -> None:
        rows = [(self._scope, key, self._values[key]) for key in list(self._unsaved)]
        connection.execute("BEGIN IMMEDIATE")
        connection.executemany("INSERT OR REPLACE INTO memory VALUES (?, ?, ?)", rows)
        deleted = [(scope, key) for scope, key, value in rows if value == _DELETED]
        connection.executemany("DELETE FROM memory WHERE scope = ? AND key = ?", deleted)
        connection.execute("COMMIT")
        # A reader may save while other threads put.
        self._unsaved.difference_update(key for _, key, value in rows if self._values[key] is value)
