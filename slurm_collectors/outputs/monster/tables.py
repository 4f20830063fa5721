"""Finds or creates MonSter's tables, and writes one collection into them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timezone
from itertools import islice
from typing import Any

import msgspec
from psycopg import Connection

from ...config.outputs import MonsterOutput
from .rows import Row, Rows, job_row, state_number

ROWS_PER_STATEMENT = 2000
LOCK = int.from_bytes(b"SLCO", "big")

# `{state}` and `{job_state}` are the types in which the two layouts differ.
_LAYOUTS = {
    "omnia": {"state": "INT", "job_state": "TEXT"},
    "monster": {"state": "TEXT[]", "job_state": "TEXT[]"},
}
_SERIES = {
    "memoryusage": "value REAL",
    "memory_used": "value INT",
    "cpu_load": "value INT",
    "state": "value {state}",
    "node_jobs": "jobs INT[], cpus INT[]",
}
_JOBS = """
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
_TABLES = ["nodes", "slurm.jobs", *(f"slurm.{name}" for name in _SERIES)]


class Tables:
    """Every name in a statement is one of this package's constants. Values are parameters."""

    def __init__(self, connection: Connection[Any], output: MonsterOutput) -> None:
        self._run, self._output = connection.execute, output
        self._is_unicode = connection.info.parameter_status("server_encoding") in (
            "UTF8",
            "SQL_ASCII",
        )
        self._columns: dict[str, dict[str, bool]] = {}
        """For each table that exists, whether each of its columns is an array."""

    def write(self, rows: Rows) -> set[str]:
        """Returns the nodes that have no id, and so were left out."""
        limit = str(math.ceil(self._output.timeout * 1000))
        self._run("SELECT set_config('statement_timeout', %s, true)", [limit])
        # An earlier try, which we gave up on, may still be about to commit.
        self._run("SELECT pg_advisory_xact_lock(%s)", [LOCK])
        self._look()
        if len(self._columns) < len(_TABLES):
            self._create()
            self._look()
        names = {name for table in rows.by_node.values() for name in table}
        ids = self._node_ids(names)
        when = datetime.fromtimestamp(rows.timestamp, timezone.utc)
        for table, by_name in rows.by_node.items():
            by_id = {ids[name]: row for name, row in by_name.items() if name in ids}
            self._write_series(f"slurm.{table}", when, by_id)
        has_arrays = self._columns["slurm.jobs"].get("job_state", False)
        jobs = (job_row(job, self._output.hostnames, has_arrays) for job in rows.jobs)
        self._insert("slurm.jobs", jobs, key="job_id")
        return names - ids.keys()

    def _look(self) -> None:
        found = self._run(
            "SELECT name, attname, typcategory = 'A' FROM unnest(%s::text[]) AS name"
            " JOIN pg_attribute ON attrelid = to_regclass(name) AND attnum > 0"
            " JOIN pg_type ON pg_type.oid = atttypid",
            [_TABLES],
        )
        self._columns = defaultdict(dict)
        for table, column, is_array in found:
            self._columns[table][column] = is_array

    def _create(self) -> None:
        """Only what is missing, since even IF NOT EXISTS needs the right to create."""
        types = _LAYOUTS[self._output.layout]
        if "nodes" not in self._columns:
            self._run("CREATE TABLE nodes (nodeid SERIAL PRIMARY KEY, hostname TEXT UNIQUE)")
        if not self._holds("pg_namespace WHERE nspname = 'slurm'"):
            self._run("CREATE SCHEMA slurm")
        if "slurm.jobs" not in self._columns:
            self._run(f"CREATE TABLE slurm.jobs ({_JOBS.format(**types)})")
        has_timescale = self._holds("pg_extension WHERE extname = 'timescaledb'")
        for name, columns in _SERIES.items():
            table = f"slurm.{name}"
            if table in self._columns:
                continue
            self._run(
                f"CREATE TABLE {table} (timestamp TIMESTAMPTZ NOT NULL,"
                f" nodeid INT NOT NULL REFERENCES nodes (nodeid), {columns.format(**types)})"
            )
            if has_timescale:
                self._run(f"SELECT create_hypertable('{table}', 'timestamp')")
            else:
                self._run(f"CREATE INDEX ON {table} (timestamp DESC)")

    def _holds(self, rows: str, *values: object) -> bool:
        return self._run(f"SELECT 1 FROM {rows} LIMIT 1", values).fetchone() is not None

    def _node_ids(self, names: set[str]) -> dict[str, int]:
        """A table with more columns is a site's inventory, which is not ours to add to."""
        columns = [column for column in _NAME_COLUMNS if column in self._columns["nodes"]]
        known: dict[str, int] = {}
        for column in reversed(columns):
            # As text, an address of type inet ends in its mask.
            query = f"SELECT split_part({column}::text, '/', 1), nodeid FROM nodes ORDER BY 2 DESC"
            known.update(self._run(query).fetchall())
        wanted = {name: self._output.hostnames.get(name, name) for name in names}
        missing = sorted(set(wanted.values()) - known.keys())
        is_ours = self._columns["nodes"].keys() == {"nodeid", "hostname"}
        if missing and (is_ours or self._output.add_nodes):
            add = (
                "INSERT INTO nodes (hostname) SELECT unnest(%s::text[]) RETURNING hostname, nodeid"
            )
            known.update(self._run(add, [missing]).fetchall())
        return {name: known[alias] for name, alias in wanted.items() if alias in known}

    def _write_series(self, table: str, when: datetime, by_id: dict[int, Row]) -> None:
        # These tables have no key, and a commit may have gone through with its answer lost.
        if self._holds(f"{table} WHERE timestamp = %s AND nodeid = ANY(%s)", when, list(by_id)):
            return
        if table == "slurm.state" and not self._columns[table].get("value"):
            by_id = {node: {"value": state_number(row["value"])} for node, row in by_id.items()}
        stamp = when.isoformat()
        self._insert(table, ({"timestamp": stamp, "nodeid": n, **row} for n, row in by_id.items()))

    def _insert(self, table: str, rows: Iterable[Row], key: str | None = None) -> None:
        """With a key, rows that are there are updated, but only if they have changed."""
        rest = iter(rows)
        while some := list(islice(rest, ROWS_PER_STATEMENT)):
            columns = ", ".join(some[0])
            statement = (
                f"INSERT INTO {table} AS stored ({columns})"
                f" SELECT {columns} FROM json_populate_recordset(NULL::{table}, %s::json)"
            )
            if key:
                some = list({row[key]: row for row in some}.values())
                old, new = (", ".join(f"{t}.{c}" for c in some[0]) for t in ("stored", "excluded"))
                statement += (
                    f" ON CONFLICT ({key}) DO UPDATE SET ({columns}) = ({new})"
                    f" WHERE ({old}) IS DISTINCT FROM ({new})"
                )
            text = msgspec.json.encode(some).decode()
            # One job's name that the database cannot spell would lose every collection.
            self._run(statement, [text if self._is_unicode else _ascii(text)])


def _ascii(text: str) -> str:
    return text.encode("ascii", "replace").decode()
