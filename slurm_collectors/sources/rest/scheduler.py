"""`/diag`."""

from __future__ import annotations

from typing import Any, Optional, Union

from msgspec import Struct

from ...model.controller import Scheduler
from ...model.snapshot import Reading
from ..statistics import Calls, scheduler_of
from .decode import Envelope, Number, Text, member, rows, whole

_FIGURES = {
    "req_time_start": "reset_timestamp_seconds",
    "server_thread_count": "server_threads",
    "agent_queue_size": "agent_queue_size",
    "agent_count": "agents",
    "agent_thread_count": "agent_threads",
    "dbd_agent_queue_size": "dbd_agent_queue_size",
    "gettimeofday_latency": "gettimeofday_latency_seconds",
    "jobs_submitted": "jobs_submitted_total",
    "jobs_started": "jobs_started_total",
    "jobs_completed": "jobs_completed_total",
    "jobs_canceled": "jobs_canceled_total",
    "jobs_failed": "jobs_failed_total",
    "jobs_pending": "jobs_pending",
    "jobs_running": "jobs_running",
    "job_states_ts": "job_states_timestamp_seconds",
    "schedule_cycle_total": "main_cycles_total",
    "schedule_cycle_last": "main_cycle_last_seconds",
    "schedule_cycle_max": "main_cycle_max_seconds",
    "schedule_cycle_mean": "main_cycle_mean_seconds",
    "schedule_cycle_mean_depth": "main_depth_mean",
    "schedule_queue_length": "main_queue_length_last",
    "bf_active": "backfill_active",
    "bf_backfilled_jobs": "backfill_jobs_since_start_total",
    "bf_last_backfilled_jobs": "backfill_jobs_total",
    "bf_backfilled_het_jobs": "backfill_het_components_total",
    "bf_cycle_counter": "backfill_cycles_total",
    "bf_cycle_last": "backfill_cycle_last_seconds",
    "bf_cycle_max": "backfill_cycle_max_seconds",
    "bf_cycle_mean": "backfill_cycle_mean_seconds",
    "bf_when_last_cycle": "backfill_cycle_last_timestamp_seconds",
    "bf_last_depth": "backfill_depth_last",
    "bf_last_depth_try": "backfill_depth_tried_last",
    "bf_depth_mean": "backfill_depth_mean",
    "bf_depth_mean_try": "backfill_depth_tried_mean",
    "bf_queue_len": "backfill_queue_length_last",
    "bf_queue_len_mean": "backfill_queue_length_mean",
    "bf_table_size": "backfill_table_size_last",
    "bf_table_size_mean": "backfill_table_size_mean",
}
_EXITS = {
    "schedule_exit": {
        "end_job_queue": "main_exit_end_of_queue_total",
        "default_queue_depth": "main_exit_max_depth_total",
        "max_job_start": "main_exit_max_job_start_total",
        "licenses": "main_exit_licenses_total",
        "max_rpc_cnt": "main_exit_max_rpcs_total",
        "max_sched_time": "main_exit_timeout_total",
    },
    "bf_exit": {
        "end_job_queue": "backfill_exit_end_of_queue_total",
        "bf_max_job_start": "backfill_exit_max_job_start_total",
        "bf_max_job_test": "backfill_exit_max_job_test_total",
        "state_changed": "backfill_exit_state_changed_total",
        "bf_node_space_size": "backfill_exit_table_size_total",
        "bf_max_time": "backfill_exit_timeout_total",
    },
}


class _Rpc(Struct):
    count: int
    total_time: int = 0
    message_type: Text = None
    user: Text = None
    user_id: Optional[int] = None
    queued: Optional[int] = None
    dropped: Optional[int] = None
    cycle_last: Optional[int] = None
    cycle_max: Optional[int] = None


_FIGURE: Any = Union[bool, Number]


def parse_scheduler(members: Envelope, reading: Reading) -> Scheduler:
    statistics = member(members, "statistics", Envelope)
    raw = {ours: _figure(statistics, theirs) for theirs, ours in _FIGURES.items()}
    for table, names in _EXITS.items():
        exits = member(statistics, table, Envelope) if table in statistics else {}
        raw.update((ours, _figure(exits, theirs)) for theirs, ours in names.items())
    # From v0.0.39, which added bf_cycle_sum, bf_table_size_mean holds the mean queue length.
    if "bf_cycle_sum" in statistics:
        total, cycles = _figure(statistics, "bf_table_size_sum"), raw["backfill_cycles_total"]
        raw["backfill_table_size_mean"] = total // cycles if cycles and total is not None else None

    def table_of(name: str) -> list[Calls]:
        return list(rows(statistics, name, _Rpc, _calls, reading)) if name in statistics else []

    scheduler = scheduler_of(
        raw,
        _figure(statistics, "req_time"),
        table_of("rpcs_by_message_type") + table_of("rpcs_by_user"),
        table_of("pending_rpcs") if "pending_rpcs" in statistics else None,
    )
    reading.rows = 1 + len(scheduler.rpc_types) + len(scheduler.rpc_users)
    return scheduler


def _figure(members: Envelope, name: str) -> int | None:
    return whole(member(members, name, _FIGURE)) if name in members else None


def _calls(row: _Rpc) -> Calls:
    if row.user_id is None and not row.message_type:
        raise ValueError("RPC statistics of no type and no user")
    name = row.message_type or row.user or ""
    queue = row.queued, row.dropped, row.cycle_last, row.cycle_max
    return Calls(name, row.count, row.total_time, row.user_id, *queue)
