"""The controller's own statistics, as sdiag gives them."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.controller import Rpc
from ..points import Field, Fields
from .declare import Row, metric, present, real, whole
from .view import View

_EXITS = {
    "main": {
        "end_of_queue": "the end of the queue",
        "max_depth": "default_queue_depth",
        "max_job_start": "sched_max_job_start",
        "licenses": "a job blocked on licences",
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
    yield whole(f"{name}_cycles_total", f"Cycles of the {name} scheduler.")
    for which, word in (("last", "last"), ("max", "longest"), ("mean", "mean")):
        yield real(f"{name}_cycle_{which}_seconds", f"The {word} {name} cycle.")
    yield whole(f"{name}_depth_mean", f"Jobs considered in a {name} cycle, on average.")
    yield whole(f"{name}_queue_length_last", f"Jobs in the queue at the last {name} cycle.")
    for exit_name, cause in _EXITS[name].items():
        yield whole(f"{name}_exit_{exit_name}_total", f"{name.title()} cycles ended by {cause}.")


@metric(
    "slurm_scheduler",
    "Slurm resets these counters, means and maxima at midnight UTC, unless noted. A mean over no"
    " cycles is absent, as is what a release does not report.",
    sections=("scheduler",),
    fields=(
        whole("reset_timestamp_seconds", "When the counters were last reset."),
        whole("server_threads", "Threads serving requests."),
        whole("rpc_queue_enabled", "1 if the RPC queue is on."),
        whole("agent_queue_size", "Outgoing messages that wait to be sent."),
        whole("agents", "Agents sending messages."),
        whole("agent_threads", "Threads of those agents."),
        whole("dbd_agent_queue_size", "Messages that wait for slurmdbd."),
        *(
            whole(f"jobs_{event}_total", f"Jobs {event}.")
            for event in ("submitted", "started", "completed", "canceled", "failed")
        ),
        whole("jobs_pending", "Pending jobs, as the controller counts them about every 30 s."),
        whole("jobs_running", "Running jobs, counted likewise."),
        whole("job_states_timestamp_seconds", "When it last counted them."),
        real("gettimeofday_latency_seconds", "The time of 1,000 calls to the clock, at start-up."),
        *_cycle_fields("main"),
        real("main_cycle_rate", "Main cycles a second."),
        *_cycle_fields("backfill"),
        whole("backfill_active", "1 during a backfill cycle."),
        whole("backfill_cycle_last_timestamp_seconds", "When the last backfill cycle ran."),
        whole("backfill_jobs_total", "Jobs started by backfill."),
        whole("backfill_jobs_since_start_total", "The same since the controller started."),
        whole("backfill_het_components_total", "Heterogeneous components started by backfill."),
        whole("backfill_depth_last", "Jobs considered in the last backfill cycle."),
        whole("backfill_depth_tried_last", "Of those, the jobs that had a chance to start."),
        whole("backfill_depth_tried_mean", "The same, on average."),
        whole("backfill_queue_length_mean", "Jobs in the queue at a backfill cycle, on average."),
        whole("backfill_table_size_last", "Time slots in the last backfill plan."),
        whole("backfill_table_size_mean", "The same, on average."),
    ),
)
def scheduler(view: View) -> Iterator[Row]:
    if view.snapshot.scheduler:
        yield (), dict(view.snapshot.scheduler.figures)


_CALLS = (
    whole("calls_total", "Calls since the controller started, or since `sdiag --reset`."),
    real("time_seconds_total", "The time spent on them."),
    real("time_mean_seconds", "The mean time of one."),
)


@metric(
    "slurm_rpc",
    "RPCs by type.",
    tags=("type",),
    sections=("scheduler",),
    fields=(
        *_CALLS,
        whole("pending", "Outgoing calls that wait to be sent."),
        whole("queued", "Calls in the RPC queue, where that is on."),
        whole("dropped_total", "Calls that the queue dropped."),
        whole("cycle_last", "Calls handled in the queue's last cycle."),
        whole("cycle_max", "The most handled in one cycle."),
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
    "RPCs by the user who made them.",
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
