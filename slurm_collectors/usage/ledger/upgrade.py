"""Tells a ledger's format, and brings the file to the present one."""

from __future__ import annotations

import contextlib
import logging
import os
import sqlite3

from ... import state
from ...errors import StateError
from ...state import permissions
from .migrations import MIGRATIONS

log = logging.getLogger(__name__)


def format_of(connection: sqlite3.Connection) -> int:
    """Return the ledger's format version, or 0 if the file has no ledger."""
    present = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if present.isdisjoint(tables_of(state.FORMAT_VERSION)):
        return 0
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version < 1:
        raise sqlite3.DatabaseError("the ledger is malformed: it has no format version")
    missing = tables_of(version) - present
    if missing:
        raise sqlite3.DatabaseError(f"the ledger is malformed: it has no table {min(missing)}")
    return version


def tables_of(version: int) -> set[str]:
    """Return the names of the tables that a ledger of this format has."""
    tables: set[str] = set()
    for migration in MIGRATIONS:
        if migration.format <= version:
            tables.update(migration.new_tables)
    return tables


def migrate(connection: sqlite3.Connection, state_dir: str) -> None:
    """Apply the migrations that the file lacks, in one transaction. The caller has the lock."""
    version = format_of(connection)
    pending = [migration for migration in MIGRATIONS if migration.format > version]
    if not pending:
        return
    backup = None
    if version:
        backup = _back_up(connection, state.path_in(state_dir), version)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for migration in pending:
            # One at a time, since executescript would commit first.
            for statement in migration.statements():
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {migration.format}")
    if backup:
        log.info("the ledger now has format %d; %s is its backup", pending[-1].format, backup)


def _back_up(connection: sqlite3.Connection, ledger_path: str, version: int) -> str:
    """Copy the file, and return the copy's path. The copy gets its name only once it is whole."""
    path = f"{ledger_path}.format-{version}"
    partial = f"{path}.partial"
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
        permissions.make_file(partial)
        original = os.stat(ledger_path)
        permissions.grant(partial, original.st_uid, original.st_gid, original.st_mode & 0o660)
        with contextlib.closing(sqlite3.connect(partial)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            connection.backup(copy)
        os.replace(partial, path)
    except (OSError, sqlite3.OperationalError) as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise StateError(
            f"cannot write {path} ({state.cause_of(error)}), so the ledger was left in its old"
            " format; its folder needs room for a copy of it"
        ) from None
    return path
