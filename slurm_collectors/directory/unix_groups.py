"""Members of Unix groups."""

from __future__ import annotations

import contextlib
import grp
import pwd
from collections.abc import Sequence

from ..errors import SourceError
from ..memory import Memory
from ..model.snapshot import Reading

PRIMARY_KEPT_FOR = 3600


def members(
    groups: Sequence[str], users: Sequence[str], memory: Memory, now: int, reading: Reading
) -> dict[str, list[str]]:
    """Which of `users` each group has. A group's entry omits those whose primary group it is."""
    since, primary = memory.get("primary groups", tuple[int, dict[str, int]]) or (now, {})
    if not 0 <= now - since < PRIMARY_KEPT_FOR:
        since, primary = now, {}
    for user in set(users) - primary.keys():
        with contextlib.suppress(KeyError, ValueError):
            primary[user] = pwd.getpwnam(user).pw_gid
    memory.put("primary groups", (since, primary))
    found, unknown = {}, []
    for name in groups:
        try:
            entry = grp.getgrnam(name)
        except KeyError:
            unknown.append(name)
            continue
        listed = set(entry.gr_mem)
        found[name] = [
            user for user in users if user in listed or primary.get(user) == entry.gr_gid
        ]
    if unknown:
        reading.partial = f"this host knows no group {', '.join(unknown)}; try `getent group NAME`"
    if not found:
        raise SourceError(reading.partial)
    reading.rows = len(found)
    return found
