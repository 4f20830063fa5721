"""The section `groups`: members of Unix groups."""

from __future__ import annotations

import contextlib
import grp
import pwd

from ..errors import SourceError
from ..model.users import canonical_user
from ..sources.readers import Context

PRIMARY_KEPT_FOR = 3600


def read(context: Context) -> dict[str, list[str]]:
    """Which users with jobs each group has. Its entry omits those whose primary group it is."""
    cache, status, now = context.cache, context.status, context.snapshot.time
    users = sorted({group.user for group in context.snapshot.jobs or ()})
    since, primary = cache.get("primary groups", tuple[int, dict[str, int]]) or (now, {})
    if not 0 <= now - since < PRIMARY_KEPT_FOR:
        since, primary = now, {}
    for user in set(users) - primary.keys():
        with contextlib.suppress(KeyError, ValueError):
            primary[user] = pwd.getpwnam(user).pw_gid
    cache.put("primary groups", (since, primary))
    found, unknown = {}, []
    for name in context.config.groups:
        try:
            entry = grp.getgrnam(name)
        except KeyError:
            unknown.append(name)
            continue
        # A directory that ignores case may list a member with other capitals than passwd has.
        listed = {canonical_user(member) for member in entry.gr_mem}
        found[name] = [
            user
            for user in users
            if canonical_user(user) in listed or primary.get(user) == entry.gr_gid
        ]
    if unknown:
        status.partial = f"this host knows no group {', '.join(unknown)}; try `getent group NAME`"
    if not found:
        raise SourceError(status.partial)
    status.rows = len(found)
    return found
