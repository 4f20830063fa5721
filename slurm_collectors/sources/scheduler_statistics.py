"""The controller's statistics, from the raw figures that slurmrestd and pyslurm give."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ..errors import SourceError
from ..model.controller import Scheduler
from ..model.snapshot import SectionStatus
from .rpc_tables import Calls, rpc_tables

# Each figure's name here, in slurmrestd and in pyslurm. A dash means that the source lacks it.
_NAMES = """\
reset_timestamp_seconds               req_time_start             data_since
server_threads                        server_thread_count        server_thread_count
rpc_queue_enabled                     -                          rpc_queue_enabled
agent_queue_size                      agent_queue_size           agent_queue_size
agents                                agent_count                agent_count
agent_threads                         agent_thread_count         agent_thread_count
dbd_agent_queue_size                  dbd_agent_queue_size       dbd_agent_queue_size
gettimeofday_latency_seconds          gettimeofday_latency       gettimeofday_latency
jobs_submitted_total                  jobs_submitted             jobs_submitted
jobs_started_total                    jobs_started               jobs_started
jobs_completed_total                  jobs_completed             jobs_completed
jobs_canceled_total                   jobs_canceled              jobs_canceled
jobs_failed_total                     jobs_failed                jobs_failed
jobs_pending                          jobs_pending               jobs_pending
jobs_running                          jobs_running               jobs_running
job_states_timestamp_seconds          job_states_ts              -
main_cycles_total                     schedule_cycle_total       schedule_cycle_counter
main_cycle_last_seconds               schedule_cycle_last        schedule_cycle_last
main_cycle_max_seconds                schedule_cycle_max         schedule_cycle_max
main_cycle_mean_seconds               schedule_cycle_mean        schedule_cycle_mean
main_depth_mean                       schedule_cycle_mean_depth  schedule_cycle_mean_depth
main_queue_length_last                schedule_queue_length      schedule_queue_length
backfill_active                       bf_active                  backfill_active
backfill_jobs_since_start_total       bf_backfilled_jobs         backfilled_jobs
backfill_jobs_total                   bf_last_backfilled_jobs    last_backfilled_jobs
backfill_het_components_total         bf_backfilled_het_jobs     backfilled_het_jobs
backfill_cycles_total                 bf_cycle_counter           backfill_cycle_counter
backfill_cycle_last_seconds           bf_cycle_last              backfill_cycle_last
backfill_cycle_max_seconds            bf_cycle_max               backfill_cycle_max
backfill_cycle_mean_seconds           bf_cycle_mean              backfill_cycle_mean
backfill_cycle_last_timestamp_seconds bf_when_last_cycle         backfill_cycle_last_when
backfill_depth_last                   bf_last_depth              backfill_last_depth
backfill_depth_tried_last             bf_last_depth_try          backfill_last_depth_try
backfill_depth_mean                   bf_depth_mean              backfill_mean_depth
backfill_depth_tried_mean             bf_depth_mean_try          backfill_mean_depth_try
backfill_queue_length_last            bf_queue_len               backfill_queue_length
backfill_queue_length_mean            bf_queue_len_mean          backfill_queue_length_mean
backfill_table_size_last              bf_table_size              backfill_table_size
backfill_table_size_mean              bf_table_size_mean         backfill_table_size_mean
main_exit_end_of_queue_total          end_job_queue              end_of_job_queue
main_exit_max_depth_total             default_queue_depth        default_queue_depth
main_exit_max_job_start_total         max_job_start              max_job_start
main_exit_licenses_total              licenses                   blocked_on_licenses
main_exit_max_rpcs_total              max_rpc_cnt                max_rpc_count
main_exit_timeout_total               max_sched_time             max_time
backfill_exit_end_of_queue_total      end_job_queue              end_of_job_queue
backfill_exit_max_job_start_total     bf_max_job_start           max_job_start
backfill_exit_max_job_test_total      bf_max_job_test            max_job_test
backfill_exit_state_changed_total     state_changed              state_changed
backfill_exit_table_size_total        bf_node_space_size         node_space_size
backfill_exit_timeout_total           bf_max_time                max_time
"""
# The counts of why a scheduler's cycles ended are in a nested table. This is its name by source.
_MAIN_EXIT_TABLE = {"rest": "schedule_exit", "pyslurm": "schedule_exit"}
_BACKFILL_EXIT_TABLE = {"rest": "bf_exit", "pyslurm": "backfill_exit"}


class FigureName(NamedTuple):
    """Where a source keeps one of the scheduler's figures."""

    name: str
    """Our name for it."""
    table: str | None
    """The nested table that it is in, or None if it is at the top level."""
    source_name: str


def names_in(source: Literal["rest", "pyslurm"]) -> Iterator[FigureName]:
    """Yield the names of each figure that a source has."""
    for line in _NAMES.splitlines():
        name, rest_name, pyslurm_name = line.split()
        source_name = pyslurm_name if source == "pyslurm" else rest_name
        if source_name == "-":
            continue
        table = None
        if name.startswith("main_exit_"):
            table = _MAIN_EXIT_TABLE[source]
        elif name.startswith("backfill_exit_"):
            table = _BACKFILL_EXIT_TABLE[source]
        yield FigureName(name, table, source_name)


# {"server_threads": 2, "reset_timestamp_seconds": 1798177453, "main_cycle_last_seconds": 130, ...}
def scheduler_of(
    raw: Mapping[str, int | None],
    now: int | None,
    calls: Sequence[Calls],
    pending: Sequence[Calls] | None,
    status: SectionStatus,
) -> Scheduler:
    """Return the statistics as sdiag would give them.

    `raw` has our names, but its durations are in microseconds. `now` is slurmctld's time.
    """
    given = {name: value for name, value in raw.items() if value is not None}
    if "server_threads" not in given:
        raise SourceError("the answer holds no statistics")
    figures = _figures(given)

    seconds_since_reset = (now or 0) - given.get("reset_timestamp_seconds", 0)
    if seconds_since_reset > 60 and "main_cycles_total" in given:
        # Whole cycles in each whole minute, as sdiag has it. pyslurm rounds otherwise.
        cycles_per_minute = given["main_cycles_total"] // (seconds_since_reset // 60)
        figures["main_cycle_rate"] = cycles_per_minute / 60

    types, users = rpc_tables(_without_unused_queue(calls), pending, status)
    return Scheduler(figures, types, users)


def _figures(given: dict[str, int]) -> dict[str, float]:
    """Return the figures in our units, without the zeros that stand for nothing measured yet."""
    figures: dict[str, float] = {}
    for name, value in given.items():
        scheduler, _, _ = name.partition("_")
        if "_mean" in name and not given.get(f"{scheduler}_cycles_total"):
            continue
        if name.endswith("_timestamp_seconds"):
            if value:
                figures[name] = value
        elif name.endswith("_seconds"):
            figures[name] = value / 1e6
        else:
            figures[name] = value
    return figures


def _without_unused_queue(calls: Sequence[Calls]) -> Sequence[Calls]:
    """Drop the RPC queue's figures if all are 0. With the queue off, sdiag leaves them out."""
    if any(row.queued or row.dropped or row.cycle_max for row in calls):
        return calls
    return [Calls(row.name, row.count, row.microseconds, row.uid) for row in calls]
