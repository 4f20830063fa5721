"""Finds or creates MonSter's tables, and writes one collection into them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import datetime, timezone
from itertools import islice
from typing import Any

import msgspec
from psycopg import Connection

from ...config.outputs import MonsterOutput
from .rows import Row, Rows, job_row, state_number

ROWS_PER_STATEMENT = 2000
# The key of the advisory lock that each of our transactions takes.
LOCK_KEY = int.from_bytes(b"SLCO", "big")

# `{state}` and `{job_state}` are the types in which the two layouts differ.
_LAYOUTS = {
    "omnia": {"state": "INT", "job_state": "TEXT"},
    "monster": {"state": "TEXT[]", "job_state": "TEXT[]"},
}
# The tables with a row for each node and time, and their columns besides those two.
SERIES_COLUMNS = {
    "memoryusage": "value REAL",
    "memory_used": "value INT",
    "cpu_load": "value INT",
    "state": "value {state}",
    "node_jobs": "jobs INT[], cpus INT[]",
}
_JOB_COLUMNS = """
    job_id INT PRIMARY KEY, array_job_id INT, array_task_id INT, name TEXT, job_state {job_state},
    user_id INT, user_name TEXT, group_id INT, cluster TEXT, partition TEXT, command TEXT,
    current_working_directory TEXT, batch_flag BOOLEAN, batch_host TEXT, nodes TEXT[],
    node_count INT, cpus INT, tasks INT, tasks_per_node INT, cpus_per_task INT,
    memory_per_node INT, memory_per_cpu INT, priority INT, time_limit INT, deadline INT,
    submit_time INT, preempt_time INT, suspend_time INT, eligible_time INT, start_time INT,
    end_time INT, resize_time INT, restart_cnt INT, exit_code INT, derived_exit_code INT
"""
# Where MonSter's releases look for a node, in the order in which we do.
_NAME_COLUMNS = ("hostname", "os_ip_addr", "bmc_ip_addr")
ALL_TABLES = ["nodes", "slurm.jobs", *(f"slurm.{name}" for name in SERIES_COLUMNS)]


class Tables:
    """MonSter's tables, as one transaction sees them.

    Every name in a statement is one of this package's constants. Values are parameters.
    """

    def __init__(self, connection: Connection[Any], output: MonsterOutput) -> None:
        self._execute = connection.execute
        self._output = output
        encoding = connection.info.parameter_status("server_encoding")
        self._takes_unicode = encoding in ("UTF8", "SQL_ASCII")
        self._columns: dict[str, dict[str, bool]] = {}
        """For each table that exists, whether each of its columns is an array."""

    def write(self, rows: Rows) -> set[str]:
        """Write one collection. Return the nodes that have no id, and so were left out."""
        milliseconds = str(math.ceil(self._output.timeout * 1000))
        self._execute("SELECT set_config('statement_timeout', %s, true)", [milliseconds])
        # An earlier try, which we gave up on, may still be about to commit.
        self._execute("SELECT pg_advisory_xact_lock(%s)", [LOCK_KEY])
        self._read_columns()
        if len(self._columns) < len(ALL_TABLES):
            self._create_missing_tables()
            self._read_columns()

        node_names: set[str] = set()
        for rows_by_name in rows.by_node.values():
            node_names.update(rows_by_name)
        node_ids = self._node_ids(node_names)
        when = datetime.fromtimestamp(rows.timestamp, timezone.utc)
        for table, rows_by_name in rows.by_node.items():
            rows_by_id = {
                node_ids[name]: row for name, row in rows_by_name.items() if name in node_ids
            }
            self._write_series(f"slurm.{table}", when, rows_by_id)

        has_arrays = self._is_array("slurm.jobs", "job_state")
        job_rows = (job_row(job, self._output.hostnames, has_arrays) for job in rows.jobs)
        self._insert("slurm.jobs", job_rows, key="job_id")
        return node_names - node_ids.keys()

    def _read_columns(self) -> None:
        columns = self._execute(
            "SELECT name, attname, typcategory = 'A' FROM unnest(%s::text[]) AS name"
            " JOIN pg_attribute ON attrelid = to_regclass(name) AND attnum > 0"
            " JOIN pg_type ON pg_type.oid = atttypid",
            [ALL_TABLES],
        )
        self._columns = {}
        for table, column, is_array in columns:
            self._columns.setdefault(table, {})[column] = is_array

    def _is_array(self, table: str, column: str) -> bool:
        return self._columns[table].get(column, False)

    def _has_rows(self, table_and_condition: str, *values: object) -> bool:
        query = f"SELECT 1 FROM {table_and_condition} LIMIT 1"
        return self._execute(query, values).fetchone() is not None

    def _create_missing_tables(self) -> None:
        # Not with IF NOT EXISTS, which needs the right to create even what is there.
        types = _LAYOUTS[self._output.layout]
        if "nodes" not in self._columns:
            self._execute("CREATE TABLE nodes (nodeid SERIAL PRIMARY KEY, hostname TEXT UNIQUE)")
        if not self._has_rows("pg_namespace WHERE nspname = 'slurm'"):
            self._execute("CREATE SCHEMA slurm")
        if "slurm.jobs" not in self._columns:
            self._execute(f"CREATE TABLE slurm.jobs ({_JOB_COLUMNS.format(**types)})")
        has_timescale = self._has_rows("pg_extension WHERE extname = 'timescaledb'")
        for name, columns in SERIES_COLUMNS.items():
            table = f"slurm.{name}"
            if table in self._columns:
                continue
            self._execute(
                f"CREATE TABLE {table} (timestamp TIMESTAMPTZ NOT NULL,"
                f" nodeid INT NOT NULL REFERENCES nodes (nodeid), {columns.format(**types)})"
            )
            if has_timescale:
                self._execute(f"SELECT create_hypertable('{table}', 'timestamp')")
            else:
                self._execute(f"CREATE INDEX ON {table} (timestamp DESC)")

    def _node_ids(self, node_names: set[str]) -> dict[str, int]:
        """Return the ids of Slurm's nodes, after adding the missing ones if that is allowed."""
        id_by_hostname = self._stored_node_ids()
        hostnames = {name: self._output.hostnames.get(name, name) for name in node_names}
        missing = sorted(set(hostnames.values()) - id_by_hostname.keys())
        # A table with more columns is a site's inventory, which is not ours to add to.
        is_our_table = self._columns["nodes"].keys() == {"nodeid", "hostname"}
        if missing and (is_our_table or self._output.add_nodes):
            added = self._execute(
                "INSERT INTO nodes (hostname) SELECT unnest(%s::text[]) RETURNING hostname, nodeid",
                [missing],
            )
            id_by_hostname.update(added.fetchall())
        return {
            name: id_by_hostname[hostname]
            for name, hostname in hostnames.items()
            if hostname in id_by_hostname
        }

    def _stored_node_ids(self) -> dict[str, int]:
        """Return the id for each name and address in `nodes`. Of several, the lowest counts."""
        ids: dict[str, int] = {}
        for column in _NAME_COLUMNS:
            if column not in self._columns["nodes"]:
                continue
            # As text, an address of type inet ends in its mask.
            query = f"SELECT split_part({column}::text, '/', 1), nodeid FROM nodes ORDER BY nodeid"
            for name, node_id in self._execute(query).fetchall():
                ids.setdefault(name, node_id)
        return ids

    def _write_series(self, table: str, when: datetime, rows_by_id: dict[int, Row]) -> None:
        """Add the nodes' rows for one time, unless an earlier try has stored them."""
        # These tables have no key, and a commit may have gone through with its answer lost.
        earlier_rows = f"{table} WHERE timestamp = %s AND nodeid = ANY(%s)"
        if self._has_rows(earlier_rows, when, list(rows_by_id)):
            return
        stores_state_numbers = table == "slurm.state" and not self._is_array(table, "value")
        timestamp = when.isoformat()
        rows = []
        for node_id, values in rows_by_id.items():
            row: Row = {"timestamp": timestamp, "nodeid": node_id, **values}
            if stores_state_numbers:
                row["value"] = state_number(row["value"])
            rows.append(row)
        self._insert(table, rows)

    def _insert(self, table: str, rows: Iterable[Row], key: str | None = None) -> None:
        """Insert rows that all have the same columns. With a key, update those that are there."""
        remaining = iter(rows)
        while chunk := list(islice(remaining, ROWS_PER_STATEMENT)):
            columns = list(chunk[0])
            statement = _insert_statement(table, columns)
            if key:
                statement += _update_if_changed(key, columns)
                # One statement may not touch a row twice.
                last_by_key = {row[key]: row for row in chunk}
                chunk = list(last_by_key.values())
            text = msgspec.json.encode(chunk).decode()
            if not self._takes_unicode:
                # One job's name that the database cannot spell would lose every collection.
                text = text.encode("ascii", "replace").decode()
            self._execute(statement, [text])


def _insert_statement(table: str, columns: list[str]) -> str:
    """Return an INSERT whose one parameter is the rows, as a JSON array of objects."""
    names = ", ".join(columns)
    return (
        f"INSERT INTO {table} AS stored ({names})"
        f" SELECT {names} FROM json_populate_recordset(NULL::{table}, %s::json)"
    )


def _update_if_changed(key: str, columns: list[str]) -> str:
    """Return an ON CONFLICT clause that leaves unchanged rows alone, to spare the vacuum."""
    names = ", ".join(columns)
    old = ", ".join(f"stored.{column}" for column in columns)
    new = ", ".join(f"excluded.{column}" for column in columns)
    return (
        f" ON CONFLICT ({key}) DO UPDATE SET ({names}) = ({new})"
        f" WHERE ({old}) IS DISTINCT FROM ({new})"
    )
