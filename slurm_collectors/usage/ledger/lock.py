"""The lock that lets one process at a time update the ledger."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator

from ... import state
from ...state import permissions

LOCK_NAME = "usage.lock"
_OPEN_TO_GROUP_OR_OTHERS = stat.S_IRGRP | stat.S_IWGRP | stat.S_IROTH | stat.S_IWOTH


def is_exposed(state_dir: str) -> bool:
    """Return whether a user who may not write the ledger can open the lock, and so hold it."""
    try:
        mode = stat.S_IMODE(os.lstat(os.path.join(state_dir, LOCK_NAME)).st_mode)
    except FileNotFoundError:
        return False
    ledger_file = os.stat(state.path_in(state_dir))
    surplus_rights = mode & ~_lock_mode(ledger_file)
    return bool(surplus_rights & _OPEN_TO_GROUP_OR_OTHERS)


def discard(state_dir: str) -> None:
    """Delete the lock file. After a mere chmod, whoever has it open could still hold it."""
    os.unlink(os.path.join(state_dir, LOCK_NAME))


@contextlib.contextmanager
def holding(state_dir: str, wait: bool) -> Iterator[bool]:
    """Take the lock, and give whether this process got it. With `wait` it always does."""
    path = os.path.join(state_dir, LOCK_NAME)
    ledger_file = os.stat(state.path_in(state_dir))
    operation = fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        permissions.grant(path, ledger_file.st_uid, ledger_file.st_gid, _lock_mode(ledger_file))
        try:
            fcntl.flock(descriptor, operation)
            has_lock = True
        except BlockingIOError:
            has_lock = False
        yield has_lock
    finally:
        os.close(descriptor)


def _lock_mode(ledger_file: os.stat_result) -> int:
    """Return the mode that opens the lock only to those who may write the ledger."""
    return 0o660 if ledger_file.st_mode & stat.S_IWGRP else 0o600
