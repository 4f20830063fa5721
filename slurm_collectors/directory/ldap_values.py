"""One LDAP attribute of each user, cached in the state file."""

from __future__ import annotations

from collections.abc import Sequence

from ..config.ldap import Ldap
from ..errors import SourceError
from ..memory import Memory
from ..model.snapshot import Reading

UNKNOWN = "unknown"
# A value outlives its refresh by this long, so that it can serve while the directory is down.
KEPT_FOR = 30 * 86400

_Cache = dict[str, tuple[str, int]]


def values_of(
    config: Ldap, users: Sequence[str], memory: Memory, now: int, deadline: float, reading: Reading
) -> dict[str, str]:
    """While the directory is down, this gives the cached users and sets the reading's error."""
    key = f"ldap {config.base} {config.user_attribute} {config.attribute}"
    cache = memory.get(key, _Cache) or {}
    due = [u for u in users if u not in cache or not 0 <= now - cache[u][1] < config.refresh]
    try:
        if due:
            from .ldap_search import search

            for user, value in search(config, due, deadline):
                cache[user] = (value or UNKNOWN, now)
    except SourceError as error:
        reading.error = str(error)
    limit = config.refresh + KEPT_FOR
    memory.put(key, {user: entry for user, entry in cache.items() if now - entry[1] < limit})
    values = {user: cache[user][0] for user in users if user in cache}
    if reading.error and values:
        reading.partial = f"the cache serves {len(values):,} of {len(users):,} users"
    reading.rows = len(values)
    return values
