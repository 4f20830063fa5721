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


def is_exposed(state_dir: str) -> bool:
    """Whether a user who may not write the ledger can open the lock, which is enough to hold it."""
    try:
        mode = stat.S_IMODE(os.lstat(os.path.join(state_dir, LOCK_NAME)).st_mode)
    except FileNotFoundError:
        return False
    return bool(mode & 0o066 & ~_mode(os.stat(state.path_in(state_dir))))


def discard(state_dir: str) -> None:
    """A new mode would not do, since whoever has the file open could still hold it."""
    os.unlink(os.path.join(state_dir, LOCK_NAME))


@contextlib.contextmanager
def holding(state_dir: str, wait: bool) -> Iterator[bool]:
    """Gives whether this process has the lock."""
    path, ledger = os.path.join(state_dir, LOCK_NAME), os.stat(state.path_in(state_dir))
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        permissions.grant(path, ledger.st_uid, ledger.st_gid, _mode(ledger))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_ours = True
        except BlockingIOError:
            is_ours = False
        yield is_ours
    finally:
        os.close(descriptor)


def _mode(ledger: os.stat_result) -> int:
    return 0o660 if ledger.st_mode & stat.S_IWGRP else 0o600
