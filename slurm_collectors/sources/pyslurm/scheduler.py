"""`pyslurm.slurmctld.diag()`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from ...model.controller import Scheduler
from ...model.snapshot import Reading
from ..statistics import Calls, scheduler_of
from .records import built, only

_FIGURES = {
    "data_since": "reset_timestamp_seconds",
    "server_thread_count": "server_threads",
    "rpc_queue_enabled": "rpc_queue_enabled",
    "agent_queue_size": "agent_queue_size",
    "agent_count": "agents",
    "agent_thread_count": "agent_threads",
    "dbd_agent_queue_size": "dbd_agent_queue_size",
    "gettimeofday_latency": "gettimeofday_latency_seconds",
    **{
        f"jobs_{event}": f"jobs_{event}_total"
        for event in ("submitted", "started", "completed", "canceled", "failed")
    },
    "jobs_pending": "jobs_pending",
    "jobs_running": "jobs_running",
    "schedule_cycle_counter": "main_cycles_total",
    "schedule_cycle_last": "main_cycle_last_seconds",
    "schedule_cycle_max": "main_cycle_max_seconds",
    "schedule_cycle_mean": "main_cycle_mean_seconds",
    "schedule_cycle_mean_depth": "main_depth_mean",
    "schedule_queue_length": "main_queue_length_last",
    "backfill_active": "backfill_active",
    "backfilled_jobs": "backfill_jobs_since_start_total",
    "last_backfilled_jobs": "backfill_jobs_total",
    "backfilled_het_jobs": "backfill_het_components_total",
    "backfill_cycle_counter": "backfill_cycles_total",
    "backfill_cycle_last": "backfill_cycle_last_seconds",
    "backfill_cycle_max": "backfill_cycle_max_seconds",
    "backfill_cycle_mean": "backfill_cycle_mean_seconds",
    "backfill_cycle_last_when": "backfill_cycle_last_timestamp_seconds",
    "backfill_last_depth": "backfill_depth_last",
    "backfill_last_depth_try": "backfill_depth_tried_last",
    "backfill_mean_depth": "backfill_depth_mean",
    "backfill_mean_depth_try": "backfill_depth_tried_mean",
    "backfill_queue_length": "backfill_queue_length_last",
    "backfill_queue_length_mean": "backfill_queue_length_mean",
    "backfill_table_size": "backfill_table_size_last",
    "backfill_table_size_mean": "backfill_table_size_mean",
}
_EXITS = {
    "schedule_exit": {
        "end_of_job_queue": "main_exit_end_of_queue_total",
        "default_queue_depth": "main_exit_max_depth_total",
        "max_job_start": "main_exit_max_job_start_total",
        "blocked_on_licenses": "main_exit_licenses_total",
        "max_rpc_count": "main_exit_max_rpcs_total",
        "max_time": "main_exit_timeout_total",
    },
    "backfill_exit": {
        "end_of_job_queue": "backfill_exit_end_of_queue_total",
        "max_job_start": "backfill_exit_max_job_start_total",
        "max_job_test": "backfill_exit_max_job_test_total",
        "state_changed": "backfill_exit_state_changed_total",
        "node_space_size": "backfill_exit_table_size_total",
        "max_time": "backfill_exit_timeout_total",
    },
}
_QUEUE = ("queued", "dropped", "cycle_last", "cycle_max")


def parse_scheduler(rows: Iterable[Raw], reading: Reading) -> Scheduler:
    scheduler = only(built(rows, dict[str, Any], _scheduler, reading), reading)
    reading.rows = 1 + len(scheduler.rpc_types) + len(scheduler.rpc_users)
    return scheduler


def _scheduler(row: dict[str, Any]) -> Scheduler:
    raw = {ours: int(row[theirs]) for theirs, ours in _FIGURES.items()}
    for table, names in _EXITS.items():
        raw.update((ours, row[table][theirs]) for theirs, ours in names.items())
    calls = [
        Calls(name, each["count"], each["time"], None, *(each[key] for key in _QUEUE))
        for name, each in row["rpcs_by_type"].items()
    ]
    calls += [
        Calls(name, each["count"], each["time"], each["user_id"])
        for name, each in row["rpcs_by_user"].items()
    ]
    pending = [Calls(name, each["count"]) for name, each in row["rpcs_pending"].items()]
    return scheduler_of(raw, row["request_time"], calls, pending)
