"""For `doctor`: asks PostgreSQL whether this user could write MonSter's tables."""

from __future__ import annotations

from typing import Any

from psycopg import Connection

from .tables import ALL_TABLES


def is_standby(connection: Connection[Any]) -> bool:
    return _is_true(connection, "pg_is_in_recovery()")


def missing_privileges(connection: Connection[Any]) -> list[str]:
    """Return what writing needs and the user lacks, as in `INSERT on slurm.jobs`."""
    missing = []
    for table in ALL_TABLES:
        if _exists(connection, table):
            missing += _missing_on_table(connection, table, _needed_to_write(table))
            continue
        for privilege in _missing_to_create(connection, table):
            if privilege not in missing:
                missing.append(privilege)
    return missing


def _needed_to_write(table: str) -> list[str]:
    if table == "nodes":
        return ["SELECT"]
    if table == "slurm.jobs":
        return ["SELECT", "INSERT", "UPDATE"]
    return ["SELECT", "INSERT"]


def _missing_on_table(connection: Connection[Any], table: str, needed: list[str]) -> list[str]:
    missing = []
    for privilege in needed:
        if not _is_true(connection, "has_table_privilege(%s, %s)", table, privilege):
            missing.append(f"{privilege} on {table}")
    return missing


def _missing_to_create(connection: Connection[Any], table: str) -> list[str]:
    if table == "nodes":
        parent = "its default schema"
        may_create = "has_schema_privilege(current_schema(), 'CREATE')"
    elif _is_true(connection, "to_regnamespace('slurm') IS NOT NULL"):
        parent = "the schema slurm"
        may_create = "has_schema_privilege('slurm', 'CREATE')"
    else:
        parent = "the database"
        may_create = "has_database_privilege(current_database(), 'CREATE')"
    missing = []
    if not _is_true(connection, may_create):
        missing.append(f"CREATE on {parent}")
    return missing


def _exists(connection: Connection[Any], table: str) -> bool:
    return _is_true(connection, "to_regclass(%s) IS NOT NULL", table)


def _is_true(connection: Connection[Any], condition: str, *values: str) -> bool:
    """Evaluate an SQL condition, which must be a constant. `values` are its parameters."""
    row = connection.execute(f"SELECT {condition}", values).fetchone()
    return row is not None and row[0] is True
