"""Answers from slurmdbd, which is asked only now and then."""

from __future__ import annotations

from typing import Callable, Generic, Optional, TypeVar

from msgspec import Struct

from ..errors import SourceError, UnsupportedError
from ..state.cache import StateCache

T = TypeVar("T")

KEPT_FOR = 300


class _Kept(Struct, Generic[T]):
    time: int
    answer: Optional[T]
    error: str = ""


def remembered(
    cache: StateCache, key: str, kind: type[T], now: int, ask: Callable[[], T], lasts: bool = False
) -> T:
    """A failure is remembered too. With `lasts`, the answer before it stands in."""
    kept = cache.get(key, _Kept[kind])  # type: ignore[valid-type]
    if not (kept and 0 <= now - kept.time < KEPT_FOR):
        before = kept.answer if kept and lasts else None
        # First, since a reader that runs into the deadline can store nothing afterwards.
        cache.put(key, _Kept(now, before, "slurmdbd did not answer in time"))
        try:
            kept = _Kept(now, ask())
        except UnsupportedError:
            cache.put(key, None)
            raise
        except SourceError as error:
            kept = _Kept(now, before, str(error))
        cache.put(key, kept)
    answer: T | None = kept.answer
    if answer is None:
        raise SourceError(kept.error)
    return answer
