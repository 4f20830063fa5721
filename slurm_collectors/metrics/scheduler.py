"""The controller's own statistics, as sdiag gives them."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.controller import Rpc
from ..points import Field, Fields, float_field, int_field, present
from .declare import Row, metric
from .view import View

_EXITS = {
    "main": {
        "end_of_queue": "the end of the queue",
        "max_depth": "default_queue_depth",
        "max_job_start": "sched_max_job_start",
        "licenses": "a job blocked on licenses",
        "max_rpcs": "max_rpc_cnt",
        "timeout": "max_sched_time",
    },
    "backfill": {
        "end_of_queue": "the end of the queue",
        "max_job_start": "bf_max_job_start",
        "max_job_test": "bf_max_job_test",
        "state_changed": "a change of the system's state",
        "table_size": "bf_node_space_size",
        "timeout": "bf_max_time",
    },
}


def _cycle_fields(name: str) -> Iterator[Field]:
    yield int_field(f"{name}_cycles_total", f"Cycles of the {name} scheduler.")
    for which, word in (("last", "last"), ("max", "longest"), ("mean", "mean")):
        yield float_field(f"{name}_cycle_{which}_seconds", f"The {word} {name} cycle.")
    yield int_field(f"{name}_depth_mean", f"Jobs considered in a {name} cycle, on average.")
    yield int_field(f"{name}_queue_length_last", f"Jobs in the queue at the last {name} cycle.")
    for exit_name, cause in _EXITS[name].items():
        yield int_field(
            f"{name}_exit_{exit_name}_total", f"{name.title()} cycles ended by {cause}."
        )


@metric(
    "slurm_scheduler",
    "Slurm resets these counters, means and maxima at midnight UTC, unless noted. A mean over no"
    " cycles is absent, as is what a release does not report. So is the mean main cycle while"
    " Slurm's sum for it may have overflowed.",
    sections=("scheduler",),
    fields=(
        int_field("reset_timestamp_seconds", "When the scheduler's counters were last reset."),
        int_field("server_threads", "The controller's threads that are serving requests."),
        int_field("rpc_queue_enabled", "1 if the RPC queue is on."),
        int_field("agent_queue_size", "Outgoing messages that wait to be sent."),
        int_field("agents", "The controller's agents that are sending messages."),
        int_field("agent_threads", "Threads of the agents that send messages."),
        int_field("dbd_agent_queue_size", "Messages that wait for slurmdbd."),
        *(
            int_field(f"jobs_{event}_total", f"Jobs {event} since the statistics were reset.")
            for event in ("submitted", "started", "completed", "canceled", "failed")
        ),
        int_field("jobs_pending", "Pending jobs, as the controller counts them about every 30 s."),
        int_field("jobs_running", "Running jobs, as the controller counts them about every 30 s."),
        int_field(
            "job_states_timestamp_seconds", "When the controller last counted jobs by state."
        ),
        float_field(
            "gettimeofday_latency_seconds", "The time of 1,000 calls to the clock, at start-up."
        ),
        *_cycle_fields("main"),
        float_field("main_cycle_rate", "Main cycles a second."),
        *_cycle_fields("backfill"),
        int_field("backfill_active", "1 during a backfill cycle."),
        int_field("backfill_cycle_last_timestamp_seconds", "When the last backfill cycle ran."),
        int_field("backfill_jobs_total", "Jobs started by backfill."),
        int_field(
            "backfill_jobs_since_start_total", "Jobs backfilled since the controller started."
        ),
        int_field("backfill_het_components_total", "Heterogeneous components started by backfill."),
        int_field("backfill_depth_last", "Jobs considered in the last backfill cycle."),
        int_field("backfill_depth_tried_last", "Jobs that the last backfill cycle tried to start."),
        int_field(
            "backfill_depth_tried_mean", "Jobs that a backfill cycle tried to start, on average."
        ),
        int_field(
            "backfill_queue_length_mean", "Jobs in the queue at a backfill cycle, on average."
        ),
        int_field("backfill_table_size_last", "Time slots in the last backfill plan."),
        int_field("backfill_table_size_mean", "Time slots in a backfill plan, on average."),
    ),
)
def scheduler(view: View) -> Iterator[Row]:
    if view.snapshot.scheduler:
        yield (), dict(view.snapshot.scheduler.figures)


_CALLS = (
    int_field("calls_total", "RPCs since the controller started, or since `sdiag --reset`."),
    float_field("time_seconds_total", "The controller's time spent on these RPCs."),
    float_field("time_mean_seconds", "The controller's mean time for one RPC."),
)


@metric(
    "slurm_rpc",
    "RPCs by type. slurmctld lists 100 types, and the calls of any further one are `_other`.",
    tags=("type",),
    sections=("scheduler",),
    fields=(
        *_CALLS,
        int_field("pending", "Outgoing RPCs that wait to be sent."),
        int_field("queued", "RPCs in the RPC queue, where that is on."),
        int_field("dropped_total", "RPCs that the queue dropped."),
        int_field("cycle_last", "RPCs handled in the queue's last cycle."),
        int_field("cycle_max", "The most RPCs handled in one cycle of the queue."),
    ),
)
def rpc(view: View) -> Iterator[Row]:
    for each in view.snapshot.scheduler.rpc_types if view.snapshot.scheduler else ():
        queue = present(
            pending=each.pending,
            queued=each.queued,
            dropped_total=each.dropped,
            cycle_last=each.cycle_last,
            cycle_max=each.cycle_max,
        )
        yield (each.name,), {**_calls(each), **queue}


@metric(
    "slurm_rpc_user",
    "RPCs by the user who made them. slurmctld lists the first 200 users to call since its start or"
    " `sdiag --reset`, and the calls of all later ones are `_other`.",
    tags=("user",),
    sections=("scheduler",),
    fields=_CALLS,
    fold=("user", "time_seconds_total"),
)
def rpc_user(view: View) -> Iterator[Row]:
    for each in view.snapshot.scheduler.rpc_users if view.snapshot.scheduler else ():
        yield (each.name,), _calls(each)


def _calls(each: Rpc) -> Fields:
    mean = each.seconds / each.calls if each.calls else None
    return present(calls_total=each.calls, time_seconds_total=each.seconds, time_mean_seconds=mean)
