"""slurmctld's own statistics, as sdiag gives them."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.controller import Rpc
from ..points import Field, Fields, float_field, int_field, present
from .declare import Row, metric
from .view import View

_SINCE_RESET = "since sdiag's statistics were reset"
# For each scheduler, why a cycle may end: the word in the field's name, and the words of its HELP.
_CYCLE_EXITS = {
    "main": {
        "end_of_queue": "the end of the job queue",
        "max_depth": "default_queue_depth",
        "max_job_start": "sched_max_job_start",
        "licenses": "a job blocked on licenses",
        "max_rpcs": "max_rpc_cnt",
        "timeout": "max_sched_time",
    },
    "backfill": {
        "end_of_queue": "the end of the job queue",
        "max_job_start": "bf_max_job_start",
        "max_job_test": "bf_max_job_test",
        "state_changed": "a change of the system's state",
        "table_size": "bf_node_space_size",
        "timeout": "bf_max_time",
    },
}


def _declare_cycles(name: str) -> Iterator[Field]:
    """Yield the fields that both schedulers have. `name` is `main` or `backfill`."""
    cycle = f"{name} scheduling cycle"
    yield int_field(f"{name}_cycles_total", f"Cycles of the {name} scheduler {_SINCE_RESET}.")
    yield float_field(f"{name}_cycle_last_seconds", f"The duration of the last {cycle}.")
    yield float_field(
        f"{name}_cycle_max_seconds", f"The duration of the longest {cycle} {_SINCE_RESET}."
    )
    yield float_field(
        f"{name}_cycle_mean_seconds", f"The mean duration of a {cycle} {_SINCE_RESET}."
    )
    yield int_field(f"{name}_depth_mean", f"Jobs considered in a {cycle}, on average.")
    yield int_field(f"{name}_queue_length_last", f"Jobs in the queue at the last {cycle}.")
    for exit_name, cause in _CYCLE_EXITS[name].items():
        yield int_field(
            f"{name}_exit_{exit_name}_total", f"Cycles of the {name} scheduler ended by {cause}."
        )


_SLURMCTLD_FIELDS = (
    int_field(
        "reset_timestamp_seconds", "When sdiag's statistics were last reset, as a Unix time."
    ),
    int_field("server_threads", "slurmctld's threads that are serving RPCs."),
    int_field("rpc_queue_enabled", "1 if slurmctld's RPC queue is enabled, and 0 if not."),
    int_field("agent_queue_size", "Outgoing RPCs that wait in slurmctld's agent queue."),
    int_field("agents", "slurmctld's agents that are sending RPCs."),
    int_field("agent_threads", "Threads of slurmctld's agents that are sending RPCs."),
    int_field("dbd_agent_queue_size", "Messages that slurmctld has queued for slurmdbd."),
    int_field("jobs_submitted_total", f"Jobs submitted {_SINCE_RESET}."),
    int_field("jobs_started_total", f"Jobs started {_SINCE_RESET}."),
    int_field("jobs_completed_total", f"Jobs completed {_SINCE_RESET}."),
    int_field("jobs_canceled_total", f"Jobs canceled {_SINCE_RESET}."),
    int_field("jobs_failed_total", f"Jobs that sdiag counts as failed {_SINCE_RESET}."),
    int_field("jobs_pending", "Pending jobs, as slurmctld counts them about every 30 seconds."),
    int_field("jobs_running", "Running jobs, as slurmctld counts them about every 30 seconds."),
    int_field(
        "job_states_timestamp_seconds",
        "When slurmctld last counted its pending and running jobs, as a Unix time.",
    ),
    float_field(
        "gettimeofday_latency_seconds",
        "The time that 1,000 calls to gettimeofday() took when slurmctld started.",
    ),
)
_MAIN_FIELDS = (
    *_declare_cycles("main"),
    float_field("main_cycle_rate", "Cycles of the main scheduler per second."),
)
_BACKFILL_FIELDS = (
    *_declare_cycles("backfill"),
    int_field("backfill_active", "1 while a backfill cycle runs, and otherwise 0."),
    int_field(
        "backfill_cycle_last_timestamp_seconds", "When the last backfill cycle ran, as a Unix time."
    ),
    int_field("backfill_jobs_total", f"Jobs started by backfill {_SINCE_RESET}."),
    int_field(
        "backfill_jobs_since_start_total", "Jobs started by backfill since slurmctld started."
    ),
    int_field(
        "backfill_het_components_total", "Components of heterogeneous jobs started by backfill."
    ),
    int_field("backfill_depth_last", "Jobs considered in the last backfill cycle."),
    int_field("backfill_depth_tried_last", "Jobs that the last backfill cycle tried to start."),
    int_field(
        "backfill_depth_tried_mean", "Jobs that a backfill cycle tried to start, on average."
    ),
    int_field("backfill_queue_length_mean", "Jobs in the queue at a backfill cycle, on average."),
    int_field("backfill_table_size_last", "Time slots in the last backfill cycle's table."),
    int_field("backfill_table_size_mean", "Time slots in a backfill cycle's table, on average."),
)


@metric(
    "slurm_scheduler",
    "slurmctld's statistics, as `sdiag` gives them. Slurm resets the counters, means and maxima at"
    " midnight UTC, unless noted. A field is absent if your Slurm release does not report it, or"
    " if it is a mean over no cycles. `main_cycle_mean_seconds` is also absent while Slurm's sum of"
    " cycle times may have overflowed.",
    sections=("scheduler",),
    fields=(*_SLURMCTLD_FIELDS, *_MAIN_FIELDS, *_BACKFILL_FIELDS),
)
def scheduler(view: View) -> Iterator[Row]:
    if view.snapshot.scheduler:
        yield (), dict(view.snapshot.scheduler.figures)


_CALL_FIELDS = (
    int_field("calls_total", "RPCs to slurmctld since it started, or since `sdiag --reset`."),
    float_field(
        "time_seconds_total",
        "The time that slurmctld has spent on RPCs since it started, or since `sdiag --reset`.",
    ),
    float_field("time_mean_seconds", "The mean time that slurmctld spends on one RPC."),
)


@metric(
    "slurm_rpc",
    "RPCs by message type. slurmctld lists 100 types, and the calls of any further type are"
    " `_other`.",
    tags=("type",),
    sections=("scheduler",),
    fields=(
        *_CALL_FIELDS,
        int_field("pending", "Outgoing RPCs that wait in slurmctld's agent queue, by type."),
        int_field("queued", "Incoming RPCs that wait in slurmctld's RPC queue, if it is enabled."),
        int_field("dropped_total", "RPCs that slurmctld's RPC queue has dropped."),
        int_field("cycle_last", "RPCs handled in the last cycle of slurmctld's RPC queue."),
        int_field("cycle_max", "The most RPCs handled in one cycle of slurmctld's RPC queue."),
    ),
)
def rpc_by_type(view: View) -> Iterator[Row]:
    if view.snapshot.scheduler is None:
        return
    for rpc in view.snapshot.scheduler.rpc_types:
        queue_fields = present(
            pending=rpc.pending,
            queued=rpc.queued,
            dropped_total=rpc.dropped,
            cycle_last=rpc.cycle_last,
            cycle_max=rpc.cycle_max,
        )
        yield (rpc.name,), {**_call_fields(rpc), **queue_fields}


@metric(
    "slurm_rpc_user",
    "RPCs by the user who made them. slurmctld lists the first 200 users to call since its start or"
    " `sdiag --reset`, and the calls of all later ones are `_other`.",
    tags=("user",),
    sections=("scheduler",),
    fields=_CALL_FIELDS,
    fold=("user", "time_seconds_total"),
)
def rpc_by_user(view: View) -> Iterator[Row]:
    if view.snapshot.scheduler is None:
        return
    for rpc in view.snapshot.scheduler.rpc_users:
        yield (rpc.name,), _call_fields(rpc)


def _call_fields(rpc: Rpc) -> Fields:
    fields: Fields = {"calls_total": rpc.calls, "time_seconds_total": rpc.seconds}
    if rpc.calls:
        fields["time_mean_seconds"] = rpc.seconds / rpc.calls
    return fields
