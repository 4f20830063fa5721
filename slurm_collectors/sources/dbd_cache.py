"""Keeps slurmdbd's answers in the state file's cache, so that it is asked only now and then."""

from __future__ import annotations

from typing import Callable, Generic, Optional, TypeVar

from msgspec import Struct

from ..errors import SourceError, UnsupportedError
from ..state.cache import StateCache

T = TypeVar("T")

MAX_AGE_SECONDS = 300


class _CacheEntry(Struct, Generic[T]):
    """The outcome of one query. The names of these fields are stored in the state file."""

    time: int
    answer: Optional[T]
    error: str = ""


def cached_query(
    cache: StateCache,
    key: str,
    answer_type: type[T],
    now: int,
    query: Callable[[], T],
    keep_last_answer: bool = False,
) -> T:
    """Return the cached answer, or that of `query` if the cached one is too old.

    A failure is cached too, and raised again. With `keep_last_answer`, the last one stands in.
    """
    entry = cache.get(key, _CacheEntry[answer_type])  # type: ignore[valid-type]
    is_fresh = entry is not None and 0 <= now - entry.time < MAX_AGE_SECONDS
    if entry is None or not is_fresh:
        fallback = None
        if entry is not None and keep_last_answer:
            fallback = entry.answer
        entry = _refresh(cache, key, now, query, fallback)
    answer: T | None = entry.answer
    if answer is None:
        raise SourceError(entry.error)
    return answer


def _refresh(
    cache: StateCache, key: str, now: int, query: Callable[[], T], fallback: T | None
) -> _CacheEntry[T]:
    """Run the query, and cache and return its answer, or its error with `fallback`."""
    # This is stored first, since a reader that runs into the deadline can store nothing afterwards.
    cache.put(key, _CacheEntry(now, fallback, "slurmdbd did not answer in time"))
    try:
        entry = _CacheEntry(now, query())
    except UnsupportedError:
        cache.put(key, None)
        raise
    except SourceError as error:
        entry = _CacheEntry(now, fallback, str(error))
    cache.put(key, entry)
    return entry
