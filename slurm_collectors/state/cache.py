"""Small values kept between collections: in the state file, or else in the process."""

from __future__ import annotations

import contextlib
import copy
import math
import sqlite3
import time
from binascii import crc32
from collections.abc import Iterable
from typing import Callable, TypeVar

import msgspec

from .. import state
from ..errors import StateError
from .changes import Changes, ChangesFiles

T = TypeVar("T")

# Stands for a deleted value until the file has been told. No JSON is empty.
_DELETED = b""
_CREATE_TABLE = (
    "CREATE TABLE IF NOT EXISTS memory (scope TEXT, key TEXT, value BLOB, PRIMARY KEY (scope, key))"
)
_GET_ROWS = "SELECT key, value FROM memory WHERE scope = ?"
_PUT_ROW = "INSERT OR REPLACE INTO memory (scope, key, value) VALUES (?, ?, ?)"
_DELETE_ROW = "DELETE FROM memory WHERE scope = ? AND key = ?"


def success_key(section: str) -> str:
    """Return the key of the time at which a section was last read."""
    return f"success {section}"


class StateCache:
    """JSON values by key. Only `load` and `save` touch the state file, and neither raises.

    The file is open only during those calls, so it may be moved or restored between them. What
    changes often goes into small files beside it; see changes.py.

    `scope` keeps clusters that share a file apart. With no `state_dir`, nothing is stored.
    """

    def __init__(self, state_dir: str | None = None, scope: str = "") -> None:
        self._state_dir = state_dir
        self._scope = scope
        self._values: dict[str, bytes] = {}
        self._unsaved: set[str] = set()
        self._keys_in_file: set[str] = set()
        self._kept_out_of_file: set[str] = set()
        self._changes: dict[str, Changes] = {}
        self._deadline = math.inf
        self.decoded: dict[str, object] = {}
        """What callers have made of large values, by key, so as not to decode them each time."""
        self.problem = ""
        """Why the file could not be used the last time, if so."""
        self.is_locked = False
        """That problem is another process's lock, so the file may have values that are not here."""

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
        if encoded != self._values.get(key) or key not in self._keys_in_file:
            self._change(key, encoded)

    def keep_out_of_file(self, key: str, value: object) -> None:
        """Keep a value that the caller stores in its own way. No later `put` of it is saved."""
        if time.monotonic() <= self._deadline:
            self._kept_out_of_file.add(key)
            self.put(key, value)

    def delete(self, key: str) -> None:
        """Forget a value, which the next `save` removes from the file."""
        self._change(key, _DELETED)

    def _change(self, key: str, encoded: bytes) -> None:
        if time.monotonic() <= self._deadline:
            self._values[key] = encoded
            if key not in self._kept_out_of_file:
                self._unsaved.add(key)

    def forget(self) -> None:
        """Drop all that this process holds, saved or not, as if it had just started."""
        self._values.clear()
        self._unsaved.clear()
        self._keys_in_file.clear()
        self._kept_out_of_file.clear()
        self._changes.clear()
        self.decoded.clear()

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
        if self._state_dir is None:
            return
        rows = state.query_at_rest(self._state_dir, _GET_ROWS, (self._scope,))
        if rows is None:
            self._keys_in_file.clear()
            self._use_file(self._read_rows)
        else:
            self._take_rows(rows)
            self._note_problem(None)

    def save(self) -> None:
        """Write the changed values to the file. If that fails, the next call tries again."""
        if self._unsaved:
            self._use_file(self._write_rows)

    def load_changes(self, key: str) -> bytes | None:
        """Return what any process last gave `save_changes` for the key's present value.

        Raises StateError if there may be such changes, and this process cannot know them.
        """
        if self._state_dir is None or key not in self._values:
            return None
        base = crc32(self._values[key])
        # The process has its own too, in case the files have been deleted or taken from it.
        candidates = [self._changes[key]] if key in self._changes else []
        try:
            candidates += self._changes_files(self._state_dir, key).read()
        except OSError as error:
            if not candidates and key not in self._unsaved:
                raise StateError(
                    f"cannot read {error.filename or self._state_dir} ({state.cause_of(error)}):"
                    " let this user read and write it, or delete it"
                ) from None
        of_this_value = [changes for changes in candidates if changes.base == base]
        if not of_this_value:
            return None
        latest = max(of_this_value, key=lambda changes: changes.serial)
        self._changes[key] = latest
        return latest.data

    def save_changes(self, key: str, data: bytes) -> bool:
        """Write at once all that has changed since the key's value, which is cheaper than `save`.

        Call `load_changes` first. If this returns False, `put` and `save` the whole value instead.
        """
        if self._state_dir is None or time.monotonic() > self._deadline:
            return False
        if key in self._unsaved or key not in self._keys_in_file:
            return False
        base = crc32(self._values[key])
        last = self._changes.get(key)
        serial = last.serial + 1 if last and last.base == base else 1
        changes = Changes(base, serial, data)
        try:
            self._changes_files(self._state_dir, key).write(changes)
        except OSError:
            return False
        self._changes[key] = changes
        return True

    def get_changing(self, key: str, kind: type[T]) -> T | None:
        """Like `get`, for a value that was given to `put_changing`."""
        try:
            return msgspec.json.decode(self._latest(key), type=kind)
        except (TypeError, ValueError, msgspec.DecodeError):
            return None

    def put_changing(self, key: str, value: object) -> None:
        """Like `put`, for a small value that changes often. It is written as changes, at once."""
        encoded = msgspec.json.encode(value)
        if encoded == self._latest(key) and key in self._keys_in_file:
            return
        if not self.save_changes(key, encoded):
            self.put(key, value)

    def _latest(self, key: str) -> bytes:
        """Return the JSON last given to `put_changing`, or an earlier one if that is unreadable."""
        with contextlib.suppress(StateError):
            if changes := self.load_changes(key):
                return changes
        return self._values.get(key, _DELETED)

    def _changes_files(self, state_dir: str, key: str) -> ChangesFiles:
        return ChangesFiles(state.path_in(state_dir), self._scope, key)

    def _use_file(self, action: Callable[[sqlite3.Connection], None]) -> None:
        """Run `action` on the state file, and note in `problem` whether that failed."""
        if self._state_dir is None:
            return
        try:
            with contextlib.closing(state.connect(self._state_dir)) as connection:
                # With NORMAL, a power cut may undo a commit if another process has the file open.
                connection.execute("PRAGMA synchronous = FULL")
                connection.execute(_CREATE_TABLE)
                action(connection)
            self._note_problem(None)
        except StateError as error:
            self._note_problem(error)
        except sqlite3.Error as error:
            self._note_problem(state.explain(self._state_dir, error))

    def _note_problem(self, error: StateError | None) -> None:
        self.problem = str(error) if error else ""
        self.is_locked = isinstance(error, state.LockedError)

    def _read_rows(self, connection: sqlite3.Connection) -> None:
        self._take_rows(connection.execute(_GET_ROWS, (self._scope,)))

    def _take_rows(self, rows: Iterable[tuple[str, bytes]]) -> None:
        self._keys_in_file.clear()
        for key, value in rows:
            self._keys_in_file.add(key)
            if key not in self._unsaved and key not in self._kept_out_of_file:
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
            if value == _DELETED:
                self._note_deleted(key)
            else:
                self._keys_in_file.add(key)
            # Another thread may have put a newer value meanwhile.
            if self._values[key] is value:
                self._unsaved.discard(key)

    def _note_deleted(self, key: str) -> None:
        self._keys_in_file.discard(key)
        self._changes.pop(key, None)
        if self._state_dir is not None:
            self._changes_files(self._state_dir, key).remove()
