"""Escapes names for Graphite and collectd, so that two different names never become one."""

from __future__ import annotations

import re
from functools import lru_cache

# Stands in a path for a tag that has no value.
NO_VALUE = "_none"
HASH_DIGITS = 20
# All else is changed by write_graphite, or is syntax to carbon or to graphite-web's queries.
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def percent_encode(match: re.Match[str]) -> str:
    """Return each UTF-8 byte of the match as %XX. It is meant for a pattern's `sub`."""
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


def escape(name: str) -> str:
    """Percent-encode all but letters, digits, `_` and `-`: `bio.lab` becomes `bio%2Elab`."""
    # Job ids never come back, and in a process that stays they would fill the cache with 6 MB.
    if name.isalnum() and name.isascii():
        return name
    return _escape_with_cache(name)


@lru_cache(maxsize=1 << 15)
def _escape_with_cache(name: str) -> str:
    if not name:
        return NO_VALUE
    if name == NO_VALUE:
        # A real name must not pass for the lack of one.
        return name.replace("_", "%5F", 1)
    return _UNSAFE.sub(percent_encode, name)


def shorten(escaped: str, limit: int) -> str:
    """Return an escaped name of `limit` characters at most.

    A longer one keeps its start, and ends in `%-` and a hash. No escaped name contains `%-`.
    """
    if len(escaped) <= limit:
        return escaped
    import hashlib

    digest = hashlib.sha256(escaped.encode()).hexdigest()
    ending = f"%-{digest[:HASH_DIGITS]}"
    return escaped[: limit - len(ending)] + ending
