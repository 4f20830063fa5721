"""The one SQLite file that holds whatever must outlive a run."""

from __future__ import annotations

import contextlib
import errno
import os
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import StateError
from . import permissions

FILE_NAME = "state.db"
# usage/ledger/migrations.py lists the formats.
FORMAT_VERSION = 4
APPLICATION_ID = int.from_bytes(b"SLCO", "big")
_RETRY_PAUSE = 0.02
_TO_WRITE = "let this user write to the folder and its files, as with `chown -R`, or set state_dir"
_TO_READ = "run as its owner, or as a member of the group that has the folder and all its files"


class LockedError(StateError):
    """Another process keeps this one out of the file, probably for a moment."""


def path_in(state_dir: str) -> str:
    return os.path.join(state_dir, FILE_NAME)


def connect(state_dir: str, timeout: float = 0.5, *, is_cache: bool = True) -> sqlite3.Connection:
    """Open the file in autocommit mode, and create it if need be.

    `timeout` is the seconds to wait for another writer. Each user of the file creates its own
    tables. A file that is damaged, foreign or from a newer release is refused and left as it is.
    For a mere cache, root creates no file that might lock the agent's user out.
    """
    path = os.path.abspath(path_in(state_dir))
    try:
        permissions.make_folder(state_dir)
        if not os.path.lexists(path):
            _create(path, is_cache)
        elif not os.access(path, os.W_OK) and os.path.exists(path):
            # SQLite would open it all the same, and might leave side files that are this user's.
            raise PermissionError("this user may not write to it")
        # It is opened first, so that a file that is not ours is refused and left as it is.
        connection = _open(path, timeout)
        if permissions.needs_repair(path):
            connection.close()
            _repair_permissions(path)
            connection = _open(path, timeout)
    except (OSError, sqlite3.Error) as error:
        raise explain(state_dir, error) from None
    _share_side_files(path)
    return connection


def connect_to_read(state_dir: str, timeout: float) -> sqlite3.Connection:
    """Open the file in a transaction, with no need to write to it or to its folder."""
    path = os.path.abspath(path_in(state_dir))
    deadline = time.monotonic() + timeout
    if os.access(path, os.W_OK) and os.access(state_dir, os.W_OK):
        connection = connect(state_dir, timeout)
        connection.execute("BEGIN")
        return connection
    if not os.access(path, os.R_OK):
        raise explain(state_dir, PermissionError("Permission denied"), _TO_READ)
    while True:
        try:
            if _is_in_use(path):
                return _open_beside_writer(path, timeout)
            return _open_copy(path)
        except (OSError, sqlite3.Error) as error:
            # A writer that comes or goes meanwhile makes either way fail.
            if time.monotonic() > deadline:
                raise explain(state_dir, error, _TO_READ) from None
        time.sleep(_RETRY_PAUSE)


def query_at_rest(state_dir: str, query: str, parameters: Sequence[str]) -> list[Any] | None:
    """Return a query's rows without making SQLite's side files, which costs 32 KiB of writes.

    Return None if another process has the file open, or anything is amiss. `connect` knows what
    to do then.
    """
    path = os.path.abspath(path_in(state_dir))
    try:
        if not os.access(path, os.W_OK) or not os.access(state_dir, os.W_OK):
            return None
        if not permissions.is_plain_file(os.lstat(path)) or permissions.needs_repair(path):
            return None
        fingerprint = _fingerprint(path)
        if _is_in_use(path):
            return None
        address = f"{Path(path).as_uri()}?immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
            _check_owner_and_format(connection, path)
            rows = connection.execute(query, parameters).fetchall()
        if _is_in_use(path) or _fingerprint(path) != fingerprint:
            return None
    except (OSError, sqlite3.Error, StateError):
        return None
    return rows


def explain(state_dir: str, error: Exception, access_advice: str = _TO_WRITE) -> StateError:
    """Return an error from the file system or SQLite, with what to do about it."""
    advice = _advice(state_dir, error, access_advice)
    message = f"cannot use {path_in(state_dir)} ({cause_of(error)}): {advice}"
    if _is_lock(error):
        return LockedError(message)
    return StateError(message)


def _is_lock(error: Exception) -> bool:
    return isinstance(error, BlockingIOError) or "locked" in cause_of(error)


def cause_of(error: Exception) -> str:
    """Return the system's or SQLite's own words, without an OSError's number and path."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error)


def _advice(state_dir: str, error: Exception, access_advice: str) -> str:
    """Return what to try. `access_advice` is for an error that a lack of permission caused."""
    # Before Python 3.11, only SQLite's own words tell its errors apart.
    cause = cause_of(error)
    # SQLite raises this class itself only for a file that is corrupt, or is no database.
    if type(error) is sqlite3.DatabaseError:
        return "it is damaged and was left as it is; restore a backup, or move it away"
    if _is_lock(error):
        return "another process is writing to it; try again"
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return "free some space on its disk"
    if "disk is full" in cause or "I/O" in cause:
        return "free some space on its disk"
    cannot_open = "unable to open" in cause or "readonly" in cause
    if isinstance(error, sqlite3.Error) and not cannot_open:
        return (
            "SQLite refused a statement; if the tables were changed by hand, restore a backup,"
            " and else report this as a bug"
        )
    if access_advice == _TO_WRITE and _is_mounted_read_only(state_dir):
        return "its file system is mounted read-only; set state_dir to a folder that is not"
    if isinstance(error, PermissionError) or (cannot_open and _is_denied(state_dir)):
        return access_advice
    return "check that state_dir is a folder on a local disk, and that this is a plain file"


def _is_mounted_read_only(state_dir: str) -> bool:
    folder = os.path.abspath(state_dir)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    try:
        return bool(os.statvfs(folder).f_flag & os.ST_RDONLY)
    except OSError:
        return False


def _is_denied(state_dir: str) -> bool:
    """Return whether this user may not read and write the folder, or one of SQLite's files."""
    path = path_in(state_dir)
    if not os.access(state_dir, os.X_OK):
        return True
    for name in (state_dir, path, *_side_files(path)):
        if os.path.exists(name) and not os.access(name, os.R_OK | os.W_OK):
            return True
    return False


def _side_files(path: str) -> list[str]:
    """Return the files that SQLite keeps beside this one while any process has it open."""
    return [f"{path}-wal", f"{path}-shm"]


def _create(path: str, is_cache: bool) -> None:
    if is_cache and os.geteuid() == 0 and permissions.is_public(os.path.dirname(path)):
        raise StateError(
            f"root creates no {path}, since anyone may write to that folder and the file"
            " would lock them out; give the folder to the agent's user, with mode 750"
        )
    permissions.make_file(path)


def _repair_permissions(path: str) -> None:
    permissions.repair(path)
    for side_file in _side_files(path):
        with contextlib.suppress(FileNotFoundError):
            permissions.repair(side_file)


def _open(path: str, timeout: float) -> sqlite3.Connection:
    with contextlib.ExitStack() as on_failure:
        connection = sqlite3.connect(path, timeout=timeout, isolation_level=None)
        on_failure.callback(connection.close)
        is_blank = _check_owner_and_format(connection, path)
        if is_blank:
            connection.executescript(
                f"BEGIN IMMEDIATE; PRAGMA application_id = {APPLICATION_ID};"
                f" PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            )
        # With a write-ahead log, a collection reads while a sync writes.
        connection.execute("PRAGMA journal_mode = WAL")
        # The side files appear at the first read.
        connection.execute("PRAGMA user_version").fetchall()
        on_failure.pop_all()
    return connection


def _share_side_files(path: str) -> None:
    """Give the side files the file's group. SQLite gives them the writer's, which bars readers."""
    for side_file in _side_files(path):
        with contextlib.suppress(OSError):
            group = os.stat(path).st_gid
            if os.lstat(side_file).st_gid != group:
                os.chown(side_file, -1, group, follow_symlinks=False)


def _is_in_use(path: str) -> bool:
    return os.path.exists(path + "-wal")


def _open_beside_writer(path: str, timeout: float) -> sqlite3.Connection:
    """Read through the side files that a writer made, which then stay until this closes."""
    with contextlib.ExitStack() as on_failure:
        address = f"{Path(path).as_uri()}?mode=ro&readonly_shm=1"
        connection = sqlite3.connect(address, timeout=timeout, isolation_level=None, uri=True)
        on_failure.callback(connection.close)
        connection.execute("BEGIN")
        _check_owner_and_format(connection, path)
        on_failure.pop_all()
    return connection


def _open_copy(path: str) -> sqlite3.Connection:
    """Open a private, temporary copy, since without side files nothing keeps a writer off."""
    with contextlib.ExitStack() as on_failure:
        copy = sqlite3.connect("", isolation_level=None)
        on_failure.callback(copy.close)
        fingerprint = _fingerprint(path)
        was_in_use = _is_in_use(path)
        address = f"{Path(path).as_uri()}?immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as source:
            source.backup(copy)
        if was_in_use or _fingerprint(path) != fingerprint:
            raise BlockingIOError("it changed while it was read")
        _check_owner_and_format(copy, path)
        on_failure.pop_all()
    return copy


def _fingerprint(path: str) -> tuple[int, int, int]:
    """Return something that changes when the file is written or replaced."""
    file = os.stat(path)
    return file.st_ino, file.st_size, file.st_mtime_ns


def _check_owner_and_format(connection: sqlite3.Connection, path: str) -> bool:
    """Raise StateError unless the file is blank, or ours to read. Return whether it is blank."""
    owner, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (owner, version, tables) == (0, 0, 0):
        return True
    if owner != APPLICATION_ID:
        raise StateError(f"{path} belongs to another program; move it away, or set state_dir")
    if version > FORMAT_VERSION:
        raise StateError(
            f"{path} has format {version}, from a newer release, and was left as it is;"
            f" this release reads format {FORMAT_VERSION}: upgrade slurm-collectors"
        )
    return False
