"""The ledger's formats, as the SQL that leads from each one to the next.

A released migration is never edited, and nothing in one is computed. To change what is stored,
append a migration and raise `state.FORMAT_VERSION`.
"""

from __future__ import annotations

from typing import NamedTuple


class Migration(NamedTuple):
    """The step from one format to the next."""

    format: int
    """The format that a file has afterwards."""
    new_tables: tuple[str, ...]
    script: str
    """SQL statements, with a semicolon after each and nowhere else."""

    def statements(self) -> list[str]:
        return [statement for statement in self.script.split(";") if statement.strip()]


# usage_monthly has the rows of usage_daily, summed, so that a report over years reads few rows.
_FORMAT_1 = """
CREATE TABLE usage_daily (
    period TEXT, "partition" TEXT, "account" TEXT, "user" TEXT, "qos" TEXT, "gpu_type" TEXT,
    cpu_seconds INTEGER, gpu_seconds INTEGER, gpu_weighted_seconds INTEGER,
    jobs_started INTEGER, wait_seconds INTEGER,
    jobs_completed INTEGER, jobs_failed INTEGER, jobs_cancelled INTEGER, jobs_timed_out INTEGER,
    jobs_out_of_memory INTEGER, jobs_node_failed INTEGER, jobs_preempted INTEGER,
    jobs_requeued INTEGER, jobs_other INTEGER,
    cpu_used_seconds INTEGER, cpu_measured_seconds INTEGER,
    PRIMARY KEY (period, "partition", "account", "user", "qos", "gpu_type")
) WITHOUT ROWID;
CREATE TABLE usage_monthly (
    period TEXT, "partition" TEXT, "account" TEXT, "user" TEXT, "qos" TEXT, "gpu_type" TEXT,
    cpu_seconds INTEGER, gpu_seconds INTEGER, gpu_weighted_seconds INTEGER,
    jobs_started INTEGER, wait_seconds INTEGER,
    jobs_completed INTEGER, jobs_failed INTEGER, jobs_cancelled INTEGER, jobs_timed_out INTEGER,
    jobs_out_of_memory INTEGER, jobs_node_failed INTEGER, jobs_preempted INTEGER,
    jobs_requeued INTEGER, jobs_other INTEGER,
    cpu_used_seconds INTEGER, cpu_measured_seconds INTEGER,
    PRIMARY KEY (period, "partition", "account", "user", "qos", "gpu_type")
) WITHOUT ROWID;
CREATE TABLE usage_days (
    day TEXT PRIMARY KEY, read_at INTEGER, final_after INTEGER, records INTEGER,
    whole INTEGER, gpus_known INTEGER
);
CREATE TABLE usage_documents (name TEXT PRIMARY KEY, json TEXT);
"""

_FORMAT_2 = """
CREATE TABLE usage_charges (day TEXT PRIMARY KEY, read_at INTEGER, charges BLOB);
CREATE TABLE usage_waits (day TEXT PRIMARY KEY, waits BLOB);
CREATE TABLE usage_layouts (since INTEGER PRIMARY KEY, seen INTEGER, json TEXT);
CREATE TABLE usage_capacity (
    day TEXT, kind TEXT, name TEXT, read_at INTEGER, until INTEGER, assumed INTEGER,
    cpu_configured_seconds INTEGER, gpu_configured_seconds INTEGER,
    cpu_down_seconds INTEGER, gpu_down_seconds INTEGER,
    cpu_planned_down_seconds INTEGER, gpu_planned_down_seconds INTEGER,
    PRIMARY KEY (day, kind, name)
) WITHOUT ROWID;
ALTER TABLE usage_daily ADD billing_seconds INTEGER;
ALTER TABLE usage_daily ADD memory_mib_seconds INTEGER;
ALTER TABLE usage_daily ADD shard_seconds INTEGER;
ALTER TABLE usage_daily ADD limit_seconds INTEGER;
ALTER TABLE usage_daily ADD limit_used_seconds INTEGER;
ALTER TABLE usage_daily ADD rows_without_details INTEGER DEFAULT 1;
ALTER TABLE usage_monthly ADD billing_seconds INTEGER;
ALTER TABLE usage_monthly ADD memory_mib_seconds INTEGER;
ALTER TABLE usage_monthly ADD shard_seconds INTEGER;
ALTER TABLE usage_monthly ADD limit_seconds INTEGER;
ALTER TABLE usage_monthly ADD limit_used_seconds INTEGER;
ALTER TABLE usage_monthly ADD rows_without_details INTEGER DEFAULT 1;
ALTER TABLE usage_days ADD shards_known INTEGER DEFAULT 1;
INSERT OR REPLACE INTO usage_monthly (
    period, "partition", "account", "user", "qos", "gpu_type",
    cpu_seconds, gpu_seconds, gpu_weighted_seconds, jobs_started, wait_seconds,
    jobs_completed, jobs_failed, jobs_cancelled, jobs_timed_out, jobs_out_of_memory,
    jobs_node_failed, jobs_preempted, jobs_requeued, jobs_other,
    cpu_used_seconds, cpu_measured_seconds, rows_without_details
)
SELECT
    substr(period, 1, 7) AS month, "partition", "account", "user", "qos", "gpu_type",
    sum(cpu_seconds), sum(gpu_seconds), sum(gpu_weighted_seconds),
    sum(jobs_started), sum(wait_seconds),
    sum(jobs_completed), sum(jobs_failed), sum(jobs_cancelled), sum(jobs_timed_out),
    sum(jobs_out_of_memory), sum(jobs_node_failed), sum(jobs_preempted),
    sum(jobs_requeued), sum(jobs_other),
    sum(cpu_used_seconds), sum(cpu_measured_seconds), sum(rows_without_details)
FROM usage_daily GROUP BY month, "partition", "account", "user", "qos", "gpu_type";
"""

# This format also has the documents `running` and `runaways`, and more keys in `rates`
# and `header`.
_FORMAT_3 = """
CREATE TABLE IF NOT EXISTS usage_purged_days (
    day TEXT PRIMARY KEY, purge_job_after TEXT, rollup_asked INTEGER,
    missing_cpu_seconds INTEGER, missing_gpu_seconds INTEGER
);
CREATE TABLE usage_runs (
    id TEXT, submit TEXT, parent_id TEXT, day TEXT, run TEXT, sacct_cpu_seconds INTEGER,
    run_use TEXT,
    PRIMARY KEY (id, submit)
) WITHOUT ROWID;
CREATE INDEX usage_runs_by_day ON usage_runs (day);
CREATE INDEX usage_runs_by_parent ON usage_runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE TABLE usage_node_uses (
    id TEXT, node TEXT, since INTEGER, cgroup TEXT, submit TEXT, node_use TEXT,
    PRIMARY KEY (id, node, since, cgroup)
) WITHOUT ROWID;
CREATE INDEX usage_node_uses_waiting ON usage_node_uses (submit) WHERE submit = '';
CREATE TABLE usage_summary_files (
    day TEXT, name TEXT, summary_file TEXT,
    PRIMARY KEY (day, name)
) WITHOUT ROWID;
CREATE TABLE usage_stale_days (day TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE usage_waste_daily (
    period TEXT, "partition" TEXT, "account" TEXT, "user" TEXT, "qos" TEXT, "gpu_type" TEXT,
    gpu_measured_seconds INTEGER, gpu_used_seconds INTEGER,
    memory_measured_mib_seconds INTEGER, memory_used_mib_seconds INTEGER,
    PRIMARY KEY (period, "partition", "account", "user", "qos", "gpu_type")
) WITHOUT ROWID;
CREATE TABLE usage_waste_monthly (
    period TEXT, "partition" TEXT, "account" TEXT, "user" TEXT, "qos" TEXT, "gpu_type" TEXT,
    gpu_measured_seconds INTEGER, gpu_used_seconds INTEGER,
    memory_measured_mib_seconds INTEGER, memory_used_mib_seconds INTEGER,
    PRIMARY KEY (period, "partition", "account", "user", "qos", "gpu_type")
) WITHOUT ROWID;
"""
_FORMAT_3_TABLES = (
    "usage_purged_days",
    "usage_runs",
    "usage_node_uses",
    "usage_summary_files",
    "usage_stale_days",
    "usage_waste_daily",
    "usage_waste_monthly",
)

# In this format a charge also has its number of nodes, a price its account, and the document
# `usage` the budgets.
_FORMAT_4 = """
ALTER TABLE usage_daily ADD node_seconds INTEGER DEFAULT 0;
ALTER TABLE usage_daily ADD cpu_seconds_with_nodes INTEGER DEFAULT 0;
ALTER TABLE usage_monthly ADD node_seconds INTEGER DEFAULT 0;
ALTER TABLE usage_monthly ADD cpu_seconds_with_nodes INTEGER DEFAULT 0;
CREATE TABLE usage_closed_months (month TEXT PRIMARY KEY, terms BLOB, fingerprint TEXT);
CREATE TABLE usage_statement_lines (
    month TEXT, for_month TEXT, are_adjustments INTEGER, currency TEXT, lines BLOB,
    PRIMARY KEY (month, for_month, are_adjustments)
);
"""

MIGRATIONS = (
    Migration(1, ("usage_daily", "usage_monthly", "usage_days", "usage_documents"), _FORMAT_1),
    Migration(2, ("usage_charges", "usage_waits", "usage_layouts", "usage_capacity"), _FORMAT_2),
    Migration(3, _FORMAT_3_TABLES, _FORMAT_3),
    Migration(4, ("usage_closed_months", "usage_statement_lines"), _FORMAT_4),
)
