"""Names for Graphite and collectd, escaped so that two different names never become one."""

from __future__ import annotations

import re
from functools import lru_cache

NO_VALUE = "_none"
# All else is changed by write_graphite, or is syntax to carbon or to graphite-web's queries.
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def percent(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


@lru_cache(maxsize=1 << 15)
def escape(name: str) -> str:
    """Percent-encodes all but letters, digits, `_` and `-`."""
    if name == NO_VALUE:
        return "%5F" + name[1:]
    return _UNSAFE.sub(percent, name) or NO_VALUE


def shorten(escaped: str, limit: int) -> str:
    """Past `limit`, keeps the start and adds `%-` and a hash, which no escaped name contains."""
    if len(escaped) <= limit:
        return escaped
    import hashlib

    digest = hashlib.sha256(escaped.encode()).hexdigest()[:20]
    return f"{escaped[: limit - len(digest) - 2]}%-{digest}"
