"""For `doctor`: whether PostgreSQL would take a collection, asked in a read-only transaction."""

from __future__ import annotations

from typing import Any

import psycopg

from ...errors import CollectorError
from ...watchdog import Watchdog
from . import Monster
from .tables import _TABLES


class CheckedMonster(Monster):
    def check(self) -> str:
        """Return what was found to work, or raise a CollectorError."""
        try:
            connection = psycopg.connect(self._dsn)
            connection.read_only = True
            with Watchdog(self._output.timeout) as watchdog, connection:
                watchdog.watch(connection.fileno())
                login = f"{connection.info.user} in the database {connection.info.dbname}"
                is_standby = _is_true(connection, "pg_is_in_recovery()")
                lacking = _lacking_rights(connection)
        except TimeoutError:
            raise CollectorError("PostgreSQL does not answer; check it and the network") from None
        except psycopg.Error as error:
            words = " ".join((error.diag.message_primary or str(error)).split())[:400]
            raise CollectorError(
                f"cannot use PostgreSQL ({words}); check that it runs, dsn, and that user's rights"
            ) from None
        if is_standby:
            raise CollectorError("this PostgreSQL is a standby, which takes no writes; check dsn")
        if lacking:
            raise CollectorError(f"PostgreSQL's user {login} needs {', '.join(lacking)}; grant it")
        return f"PostgreSQL accepts {login}, who has the rights for the tables"


def _is_true(connection: psycopg.Connection[Any], condition: str, *values: str) -> bool:
    """`condition` is one of this module's constants."""
    row = connection.execute(f"SELECT {condition}", values).fetchone()
    return bool(row and row[0])


def _lacking_rights(connection: psycopg.Connection[Any]) -> list[str]:
    """Return the rights that writing needs and the user lacks, in the words of GRANT."""
    lacking = []
    for table in _TABLES:
        if not _is_true(connection, "to_regclass(%s) IS NOT NULL", table):
            lacking += _lacking_to_create(connection, table)
            continue
        rights = {"nodes": ["SELECT"], "slurm.jobs": ["SELECT", "INSERT", "UPDATE"]}
        for right in rights.get(table, ["SELECT", "INSERT"]):
            if not _is_true(connection, "has_table_privilege(%s, %s)", table, right):
                lacking.append(f"{right} on {table}")
    return list(dict.fromkeys(lacking))


def _lacking_to_create(connection: psycopg.Connection[Any], table: str) -> list[str]:
    if table == "nodes":
        where = "its default schema"
        condition = "has_schema_privilege(current_schema(), 'CREATE')"
    elif _is_true(connection, "to_regnamespace('slurm') IS NOT NULL"):
        where = "the schema slurm"
        condition = "has_schema_privilege('slurm', 'CREATE')"
    else:
        where = "the database"
        condition = "has_database_privilege(current_database(), 'CREATE')"
    if _is_true(connection, condition):
        return []
    return [f"CREATE on {where}"]
