"""For `doctor`: asks PostgreSQL whether this user could write MonSter's tables."""

from __future__ import annotations

from typing import Any

from psycopg import Connection

from .tables import ALL_TABLES, SERIES_COLUMNS


def is_standby(connection: Connection[Any]) -> bool:
    return _is_true(connection, "pg_is_in_recovery()")


def missing_privileges(connection: Connection[Any], adds_nodes: bool) -> list[str]:
    """Return what writing needs and the user lacks, as in `INSERT on slurm.jobs`."""
    absent_tables = [table for table in ALL_TABLES if not _exists(connection, table)]
    missing = []
    for table in ALL_TABLES:
        if table not in absent_tables:
            missing += _missing_on_table(connection, table, _needed_to_write(table, adds_nodes))
            continue
        for privilege in _missing_to_create(connection, table):
            if privilege not in missing:
                missing.append(privilege)
    # A new table of series gets a foreign key to `nodes`.
    creates_series = any(f"slurm.{name}" in absent_tables for name in SERIES_COLUMNS)
    if creates_series and "nodes" not in absent_tables:
        may_refer = _is_true(connection, "has_any_column_privilege('nodes', 'REFERENCES')")
        if not may_refer:
            missing.append("REFERENCES on nodes")
    return missing


def _needed_to_write(table: str, adds_nodes: bool) -> list[str]:
    if table == "nodes" and not adds_nodes:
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
