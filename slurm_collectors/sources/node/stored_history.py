"""Stores a history with few writes: the whole of it now and then, and else what has changed since.

The whole is a value in the state file, and the changes are in files beside it (state/changes.py).
Both are JSON, compressed with zlib.
"""

# No `from __future__ import annotations`: msgspec would compile each one in every collection.
import zlib
from typing import Optional, TypeVar

import msgspec
from msgspec import Struct, structs

from ...state.cache import StateCache
from .history import History

T = TypeVar("T")

# A job that has ended is written again with each set of changes, until the whole is written. That
# is done once they have cost as much as it does, which is about as much as this many jobs.
MAX_WASTE = 2000
_COMPRESSION_LEVEL = 4


class _Changes(Struct):
    """How a history differs from the whole one in the state file."""

    history: History
    """It has only those jobs and sums that differ."""
    dropped_jobs: list[str]
    dropped_sums: list[str]
    waste: int
    """How many ended jobs have been written since the whole was, plus 1 for each collection."""


class _Decoded(Struct):
    """A stored history, and what it was decoded from."""

    packed_whole: bytes
    packed_changes: Optional[bytes]
    whole: History
    latest: History
    """It shares nothing with `whole`, since a collection moves it on in place."""
    waste: int


class StoredHistory:
    """The history under one key of the cache, for one collection."""

    def __init__(self, cache: StateCache, key: str) -> None:
        self._cache = cache
        self._key = key
        self._loaded: Optional[_Decoded] = None

    def load(self) -> Optional[History]:
        """Return the latest history, if any. Raises StateError if its changes cannot be read."""
        packed_whole = self._cache.get(self._key, bytes)
        if not packed_whole:
            # Format 1 is not compressed.
            return self._cache.get(self._key, History)
        packed_changes = self._cache.load_changes(self._key)
        self._loaded = self._take_last_saved(packed_whole, packed_changes)
        if not self._loaded:
            self._loaded = _unpack(packed_whole, packed_changes)
        return self._loaded.latest if self._loaded else None

    def _take_last_saved(
        self, packed_whole: bytes, packed_changes: Optional[bytes]
    ) -> Optional[_Decoded]:
        """Return what this process saved last, if the files still have just that."""
        # It is taken out, since a collection that fails leaves it half moved on.
        last = self._cache.decoded.pop(self._key, None)
        if not isinstance(last, _Decoded):
            return None
        if last.packed_whole != packed_whole or last.packed_changes != packed_changes:
            return None
        return last

    def save(self, history: History) -> bool:
        """Store the history, and return whether the disk has it."""
        if self._loaded and self._save_changes(history, self._loaded):
            return True
        self._cache.put(self._key, _compress(history))
        self._cache.save()
        return not self._cache.problem

    def _save_changes(self, history: History, loaded: _Decoded) -> bool:
        """Store only the changes, unless it is time for the whole. Return whether that was done."""
        changes = _difference(history, loaded.whole, loaded.waste)
        if changes.waste > MAX_WASTE:
            return False
        packed_changes = _compress(changes)
        if not self._cache.save_changes(self._key, packed_changes):
            return False
        self._cache.decoded[self._key] = _Decoded(
            loaded.packed_whole, packed_changes, loaded.whole, history, changes.waste
        )
        return True


def _unpack(packed_whole: bytes, packed_changes: Optional[bytes]) -> Optional[_Decoded]:
    """Return the history in these stored bytes, or None if the whole is damaged."""
    whole_json = _decompress(packed_whole)
    whole = _decode(whole_json, History)
    # Decoding again is the quickest way to a deep copy.
    latest = _decode(whole_json, History)
    if not whole or not latest:
        return None
    waste = 0
    if changes := _decode(_decompress(packed_changes), _Changes):
        latest = _apply(changes, latest)
        waste = changes.waste
    return _Decoded(packed_whole, packed_changes, whole, latest, waste)


def _difference(history: History, whole: History, waste_so_far: int) -> _Changes:
    """Return the changes that turn `whole` into `history`."""
    jobs = {key: job for key, job in history.jobs.items() if job != whole.jobs.get(key)}
    sums = {key: sums for key, sums in history.sums.items() if sums != whole.sums.get(key)}
    ended_jobs = [job for job in jobs.values() if job.seen != history.uptime]
    return _Changes(
        history=structs.replace(history, jobs=jobs, sums=sums),
        dropped_jobs=[key for key in whole.jobs if key not in history.jobs],
        dropped_sums=[key for key in whole.sums if key not in history.sums],
        waste=waste_so_far + len(ended_jobs) + 1,
    )


def _apply(changes: _Changes, whole: History) -> History:
    """Return the history that the changes were taken from. This uses `whole` up."""
    for key in changes.dropped_jobs:
        whole.jobs.pop(key, None)
    whole.jobs.update(changes.history.jobs)
    # Sums that have changed are taken out and put back, since the most recently used are last.
    for key in (*changes.dropped_sums, *changes.history.sums):
        whole.sums.pop(key, None)
    whole.sums.update(changes.history.sums)
    return structs.replace(changes.history, jobs=whole.jobs, sums=whole.sums)


def _compress(value: Struct) -> bytes:
    return zlib.compress(msgspec.json.encode(value), _COMPRESSION_LEVEL)


def _decompress(compressed: Optional[bytes]) -> bytes:
    """Return the JSON, or nothing if there is none or it is damaged."""
    try:
        return zlib.decompress(compressed or b"")
    except zlib.error:
        return b""


def _decode(json: bytes, kind: type[T]) -> Optional[T]:
    try:
        return msgspec.json.decode(json, type=kind)
    except (ValueError, msgspec.DecodeError):
        return None
