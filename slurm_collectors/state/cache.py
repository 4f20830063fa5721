"""Small values kept between collections: in the state file, or else in the process."""

from __future__ import annotations

import contextlib
import copy
import math
import sqlite3
import time
from typing import Callable, TypeVar

import msgspec

from .. import state
from ..errors import StateError

T = TypeVar("T")

# Stands for a deleted value until the file has been told. No JSON is empty.
_DELETED = b""
_CREATE_TABLE = (
    "CREATE TABLE IF NOT EXISTS memory (scope TEXT, key TEXT, value BLOB, PRIMARY KEY (scope, key))"
)
_PUT_ROW = "INSERT OR REPLACE INTO memory (scope, key, value) VALUES (?, ?, ?)"
_DELETE_ROW = "DELETE FROM memory WHERE scope = ? AND key = ?"


class StateCache:
    """JSON values by key. Only `load` and `save` touch the state file, and neither raises.

    `scope` keeps clusters that share a file apart. With no `state_dir`, nothing is stored.
    """

    def __init__(self, state_dir: str | None = None, scope: str = "") -> None:
        self._state_dir = state_dir
        self._scope = scope
        self._values: dict[str, bytes] = {}
        self._unsaved: set[str] = set()
        self._deadline = math.inf
        self.problem = ""
        """Why the file could not be used the last time, if so."""

    def until(self, deadline: float) -> StateCache:
        """Return a view of this cache that ignores writes after a time on the monotonic clock.

        It is for a thread that may be abandoned.
        """
        limited = copy.copy(self)
        limited._deadline = deadline
        return limited

    def get(self, key: str, kind: type[T]) -> T | None:
        """Return a value, or None if there is none or it is not of the type `kind`."""
        try:
            return msgspec.json.decode(self._values[key], type=kind)
        except (KeyError, TypeError, ValueError, msgspec.DecodeError):
            return None

    def put(self, key: str, value: object) -> None:
        """Keep a copy of a value, which the next `save` writes to the file."""
        encoded = msgspec.json.encode(value)
        if encoded != self._values.get(key):
            self._change(key, encoded)

    def delete(self, key: str) -> None:
        """Forget a value, which the next `save` removes from the file."""
        self._change(key, _DELETED)

    def _change(self, key: str, encoded: bytes) -> None:
        if time.monotonic() <= self._deadline:
            self._values[key] = encoded
            self._unsaved.add(key)

    def forget(self) -> None:
        """Drop all that this process holds, saved or not, as if it had just started."""
        self._values.clear()
        self._unsaved.clear()

    def stored_keys(self) -> list[str]:
        """Return the keys of all values, saved or not."""
        # A copy, since other threads may put meanwhile.
        values = self._values.copy()
        return [key for key, value in values.items() if value != _DELETED]

    def is_unsaved(self, key: str) -> bool:
        """Return whether only this process has the key's latest value."""
        return key in self._unsaved

    def load(self) -> None:
        """Take the file's values, but for those that this process has changed and not saved."""
        self._use_file(self._read_rows)

    def save(self) -> None:
        """Write the changed values to the file. If that fails, the next call tries again."""
        if self._unsaved:
            self._use_file(self._write_rows)

    def _use_file(self, action: Callable[[sqlite3.Connection], None]) -> None:
        """Run `action` on the state file, and note in `problem` whether that failed."""
        if self._state_dir is None:
            return
        try:
            with contextlib.closing(state.connect(self._state_dir)) as connection:
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute(_CREATE_TABLE)
                action(connection)
            self.problem = ""
        except StateError as error:
            self.problem = str(error)
        except sqlite3.Error as error:
            self.problem = str(state.explain(self._state_dir, error))

    def _read_rows(self, connection: sqlite3.Connection) -> None:
        rows = connection.execute("SELECT key, value FROM memory WHERE scope = ?", (self._scope,))
        for key, value in rows:
            if key not in self._unsaved:
                self._values[key] = value

    def _write_rows(self, connection: sqlite3.Connection) -> None:
        changes = {key: self._values[key] for key in self._unsaved.copy()}
        connection.execute("BEGIN IMMEDIATE")
        for key, value in changes.items():
            if value == _DELETED:
                connection.execute(_DELETE_ROW, (self._scope, key))
            else:
                connection.execute(_PUT_ROW, (self._scope, key, value))
        connection.execute("COMMIT")
        for key, value in changes.items():
            # Another thread may have put a newer value meanwhile.
            if self._values[key] is value:
                self._unsaved.discard(key)
