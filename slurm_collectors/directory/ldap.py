"""The section `ldap`: one attribute of each user, such as a department, cached in the state file.

The search itself is in ldap_search.py, which runs as a child process.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from ..config.ldap import Ldap
from ..config.values import Secret
from ..errors import SourceError
from ..sources.io import lines_of
from ..sources.process import python_command, stream
from ..sources.readers import Context
from . import ldap_search

# The value of a user who is not in the directory, or who lacks the attribute.
UNKNOWN = "unknown"
# A value outlives its refresh by this long, so that it can serve while the directory is down.
KEPT_FOR = 30 * 86400


class _LookUp(NamedTuple):
    """A user's value, and when it was looked up. The state file keeps these fields by position."""

    value: str
    time: int


def read(context: Context) -> dict[str, str]:
    """Return the attribute's value for each user with jobs.

    While the directory is down, this returns the cached users and sets the status's error.
    """
    config = context.config.ldap
    assert config
    status = context.status
    now = context.snapshot.time
    users = sorted({job_group.user for job_group in context.snapshot.jobs or ()})

    cache_key = f"ldap {config.base} {config.user_attribute} {config.attribute}"
    look_ups = context.cache.get(cache_key, dict[str, _LookUp]) or {}
    stale_users = [user for user in users if _is_stale(look_ups.get(user), now, config.refresh)]
    if stale_users:
        try:
            for user, value in search(config, stale_users, context.deadline):
                look_ups[user] = _LookUp(value or UNKNOWN, now)
        except SourceError as error:
            status.error = str(error)

    expired = now - config.refresh - KEPT_FOR
    unexpired = {user: look_up for user, look_up in look_ups.items() if look_up.time > expired}
    context.cache.put(cache_key, unexpired)

    values = {user: look_ups[user].value for user in users if user in look_ups}
    if status.error and values:
        status.partial = f"the cache serves {len(values):,} of {len(users):,} users"
    status.rows = len(values)
    return values


def _is_stale(look_up: _LookUp | None, now: int, refresh: float) -> bool:
    """Return whether a user is to be looked up again, as also after the clock was set back."""
    if look_up is None:
        return True
    return not 0 <= now - look_up.time < refresh


def search(config: Ldap, users: Sequence[str], deadline: float) -> Iterator[tuple[str, str]]:
    """Yield each user with the first value of the attribute, or with "" if there is none.

    The child process prints a line for each: `["ann", "Physics"]`.
    """
    env = dict(os.environ)
    env[ldap_search.CONFIG_VARIABLE] = json.dumps(asdict(config), default=Secret.reveal)
    argv = python_command(ldap_search.__name__, *users)
    try:
        with contextlib.closing(stream(argv, env, deadline, name="the search")) as chunks:
            for line in lines_of(chunks):
                user, value = json.loads(line)
                yield user, value
    except SourceError as error:
        raise SourceError(f"LDAP at {config.url}: {error}") from None
