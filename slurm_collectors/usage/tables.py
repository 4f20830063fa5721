"""The ledger's tables, and the migration that brings a file to the present format."""

from __future__ import annotations

import contextlib
import logging
import os
import sqlite3

from .. import state
from ..errors import StateError
from ..model.usage import DETAILS, KEYS, MEASURES, UNDETAILED
from ..state import permissions
from .records import CAPACITY

KEY_COLUMNS = ", ".join(f'"{key}"' for key in KEYS)

_TOTALS = (
    "(period TEXT, "
    + "".join(f'"{key}" TEXT, ' for key in KEYS)
    + "".join(f"{name} INTEGER, " for name in MEASURES if name not in (*DETAILS, UNDETAILED))
    + f"PRIMARY KEY (period, {KEY_COLUMNS})) WITHOUT ROWID"
)
_FORMAT_1 = {
    "usage_daily": _TOTALS,
    # The same, summed, so that a report over years reads few rows.
    "usage_monthly": _TOTALS,
    "usage_days": "(day TEXT PRIMARY KEY, read_at INTEGER, final_after INTEGER, records INTEGER,"
    " whole INTEGER, gpus_known INTEGER)",
    "usage_documents": "(name TEXT PRIMARY KEY, json TEXT)",
}
_FORMAT_2 = {
    "usage_charges": "(day TEXT PRIMARY KEY, read_at INTEGER, charges BLOB)",
    "usage_waits": "(day TEXT PRIMARY KEY, waits BLOB)",
    "usage_layouts": "(since INTEGER PRIMARY KEY, seen INTEGER, json TEXT)",
    "usage_capacity": "(day TEXT, kind TEXT, name TEXT, read_at INTEGER, until INTEGER,"
    f" assumed INTEGER, {''.join(f'{name}_seconds INTEGER, ' for name in CAPACITY)}"
    "PRIMARY KEY (day, kind, name)) WITHOUT ROWID",
}

log = logging.getLogger(__name__)


def format_of(connection: sqlite3.Connection) -> int:
    """That of the ledger's tables, or 0 if the file has none."""
    names = {row[0] for row in connection.execute("SELECT name FROM sqlite_master")}
    wanted = {*_FORMAT_1, *_FORMAT_2} if names & _FORMAT_2.keys() else {*_FORMAT_1}
    if not names & wanted:
        return 0
    if missing := wanted - names:
        raise sqlite3.DatabaseError(f"the ledger is malformed: it has no table {min(missing)}")
    return 2 if len(wanted) > len(_FORMAT_1) else 1


def sum_months(connection: sqlite3.Connection) -> None:
    sums = ", ".join(f"sum({measure})" for measure in MEASURES)
    connection.execute(
        f"INSERT OR REPLACE INTO usage_monthly SELECT substr(period, 1, 7) AS month, {KEY_COLUMNS},"
        f" {sums} FROM usage_daily GROUP BY month, {KEY_COLUMNS}"
    )


def migrate(connection: sqlite3.Connection, state_dir: str) -> None:
    """Creates what the file lacks, in one transaction. The caller has the ledger's lock."""
    found = format_of(connection)
    if found == state.FORMAT_VERSION:
        return
    backup = found and _back_up(connection, f"{state.path_in(state_dir)}.format-{found}")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for name, columns in ({} if found else _FORMAT_1).items():
            connection.execute(f"CREATE TABLE {name} {columns}")
        for name, columns in _FORMAT_2.items():
            connection.execute(f"CREATE TABLE {name} {columns}")
        for table in ("usage_daily", "usage_monthly"):
            for name in DETAILS:
                connection.execute(f"ALTER TABLE {table} ADD {name} INTEGER")
            connection.execute(f"ALTER TABLE {table} ADD {UNDETAILED} INTEGER DEFAULT 1")
        connection.execute("ALTER TABLE usage_days ADD shards_known INTEGER DEFAULT 1")
        sum_months(connection)
        connection.execute(f"PRAGMA user_version = {state.FORMAT_VERSION}")
    if backup:
        log.info("the ledger now has format %d; %s is its backup", state.FORMAT_VERSION, backup)


def _back_up(connection: sqlite3.Connection, path: str) -> str:
    """The copy gets its name only once it is whole."""
    partial = f"{path}.partial"
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
        permissions.make_file(partial)
        original = os.stat(os.path.splitext(path)[0])
        permissions.grant(partial, original.st_uid, original.st_gid, original.st_mode & 0o660)
        with contextlib.closing(sqlite3.connect(partial)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            connection.backup(copy)
        os.replace(partial, path)
    except (OSError, sqlite3.OperationalError) as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise StateError(
            f"cannot write {path} ({getattr(error, 'strerror', None) or error}), so the ledger was"
            " left in its old format; its folder needs room for a copy of it"
        ) from None
    return path
