"""The one SQLite file that holds whatever must outlive a run."""

from __future__ import annotations

import os
import sqlite3

from .errors import StateError

FILE_NAME = "state.db"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"SLCO", "big")


def path_in(state_dir: str) -> str:
    return os.path.join(state_dir, FILE_NAME)


def connect(state_dir: str, patience: float = 0.5) -> sqlite3.Connection:
    """Opens the file in autocommit mode, and creates it if need be.

    `patience` is the seconds to wait for another writer. Each user of the file creates its own
    tables. A file that is damaged, foreign or from a newer release is refused and left as it is.
    """
    path = path_in(state_dir)
    try:
        os.makedirs(state_dir, exist_ok=True)
        connection = sqlite3.connect(os.path.abspath(path), patience, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise explain(state_dir, error) from None
    try:
        _claim(connection, path)
    except (sqlite3.Error, StateError) as error:
        connection.close()
        raise error if isinstance(error, StateError) else explain(state_dir, error) from None
    return connection


def explain(state_dir: str, error: Exception) -> StateError:
    """An error from the file system or SQLite, with what to do about it."""
    cause = getattr(error, "strerror", None) or str(error)
    if "malformed" in cause or "not a database" in cause:
        advice = "it is damaged and was left as it is; restore a backup, or move it away"
    elif "locked" in cause:
        advice = "another process is writing to it; try again"
    elif "full" in cause or "space" in cause or "I/O" in cause:
        advice = "free some space on its disk"
    else:
        advice = "let this user write to the folder and its files, or set state_dir"
    return StateError(f"cannot use {path_in(state_dir)} ({cause}): {advice}")


def _claim(connection: sqlite3.Connection, path: str) -> None:
    owner, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (owner, version, tables) == (0, 0, 0):
        connection.executescript(
            f"BEGIN IMMEDIATE; PRAGMA application_id = {APPLICATION_ID};"
            f" PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
        )
    elif owner != APPLICATION_ID:
        raise StateError(f"{path} belongs to another program; move it away, or set state_dir")
    elif version > FORMAT_VERSION:
        raise StateError(
            f"{path} has format {version}, from a newer release, and was left as it is;"
            f" this release reads format {FORMAT_VERSION}: upgrade slurm-collectors"
        )
    # With a write-ahead log, a collection reads while a sync writes.
    connection.execute("PRAGMA journal_mode = WAL")
