"""Members of Unix groups."""

from __future__ import annotations

import grp
import pwd
from collections.abc import Sequence

from ..errors import SourceError
from ..model.snapshot import Reading


def members(groups: Sequence[str], users: Sequence[str], reading: Reading) -> dict[str, list[str]]:
    """Which of `users` each group has. A group's entry omits those whose primary group it is."""
    primary = {user: _primary_group(user) for user in users}
    found, unknown = {}, []
    for name in groups:
        try:
            entry = grp.getgrnam(name)
        except KeyError:
            unknown.append(name)
            continue
        listed = set(entry.gr_mem)
        found[name] = [user for user in users if user in listed or primary[user] == entry.gr_gid]
    if unknown:
        reading.partial = f"this host knows no group {', '.join(unknown)}; try `getent group NAME`"
    if not found:
        raise SourceError(reading.partial)
    reading.rows = len(found)
    return found


def _primary_group(user: str) -> int | None:
    try:
        return pwd.getpwnam(user).pw_gid
    except (KeyError, ValueError):
        return None
