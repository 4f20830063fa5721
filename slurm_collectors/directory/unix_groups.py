"""The section `groups`: which of the users with jobs belong to each configured Unix group."""

from __future__ import annotations

import contextlib
import grp
import pwd
from typing import NamedTuple

from ..errors import SourceError
from ..model.users import canonical_user
from ..sources.readers import Context
from ..state.cache import StateCache

PRIMARY_GROUPS_KEPT_FOR = 3600
_CACHE_KEY = "primary groups"


class _PrimaryGroups(NamedTuple):
    """The cached passwd look-ups. The state file keeps these fields by position."""

    since: int
    gid_by_user: dict[str, int]


def read(context: Context) -> dict[str, list[str]]:
    """Return the users with jobs in each group of the config's `groups`."""
    status = context.status
    users = sorted({job_group.user for job_group in context.snapshot.jobs or ()})
    primary_gids = _primary_gids(users, context.cache, context.snapshot.time)

    members_by_group = {}
    unknown_groups = []
    for name in context.config.groups:
        try:
            group = grp.getgrnam(name)
        except KeyError:
            unknown_groups.append(name)
        else:
            members_by_group[name] = _members(group, users, primary_gids)

    if unknown_groups:
        names = ", ".join(unknown_groups)
        status.partial = f"this host knows no group {names}; try `getent group NAME`"
    if not members_by_group:
        raise SourceError(status.partial)
    status.rows = len(members_by_group)
    return members_by_group


def _primary_gids(users: list[str], cache: StateCache, now: int) -> dict[str, int]:
    """Return the primary gid of each user who has a passwd entry, looked up once an hour."""
    cached = cache.get(_CACHE_KEY, _PrimaryGroups)
    if cached is None or not 0 <= now - cached.since < PRIMARY_GROUPS_KEPT_FOR:
        cached = _PrimaryGroups(since=now, gid_by_user={})
    for user in users:
        if user not in cached.gid_by_user:
            with contextlib.suppress(KeyError, ValueError):
                cached.gid_by_user[user] = pwd.getpwnam(user).pw_gid
    cache.put(_CACHE_KEY, cached)
    return cached.gid_by_user


def _members(group: grp.struct_group, users: list[str], primary_gids: dict[str, int]) -> list[str]:
    """Return the users in the group, whose own entry omits those whose primary group it is."""
    # A directory that ignores case may list a member with other capitals than passwd has.
    listed = {canonical_user(member) for member in group.gr_mem}
    members = []
    for user in users:
        if canonical_user(user) in listed or primary_gids.get(user) == group.gr_gid:
            members.append(user)
    return members
