"""`sdiag`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...errors import SourceError
from ...model.controller import Rpc, Scheduler
from ...model.snapshot import SectionStatus
from ..jobs import user_of
from .cells import number

SCHEDULER = ("sdiag",)

# The same label means different things under different headings.
_HEADINGS = {
    "Main schedule statistics": "main",
    "Main scheduler exit": "main_exit",
    "Backfilling stats": "backfill",
    "Backfill exit": "backfill_exit",
    "Latency for": "",
    "Remote Procedure Call statistics by message type": "types",
    "Remote Procedure Call statistics by user": "users",
    "Pending RPC statistics": "pending",
    "Pending RPCs": "hosts",
}
_CYCLES = {
    "Last cycle": "cycle_last_seconds",
    "Max cycle": "cycle_max_seconds",
    "Mean cycle": "cycle_mean_seconds",
    "Total cycles": "cycles_total",
    "Last queue length": "queue_length_last",
}
_LABELS = {
    "": {
        "Data since": "reset_timestamp_seconds",
        "Server thread count": "server_threads",
        "RPC queue enabled": "rpc_queue_enabled",
        "Agent queue size": "agent_queue_size",
        "Agent count": "agents",
        "Agent thread count": "agent_threads",
        "DBD Agent queue size": "dbd_agent_queue_size",
        "Jobs submitted": "jobs_submitted_total",
        "Jobs started": "jobs_started_total",
        "Jobs completed": "jobs_completed_total",
        "Jobs canceled": "jobs_canceled_total",
        "Jobs failed": "jobs_failed_total",
        "Job states ts": "job_states_timestamp_seconds",
        "Jobs pending": "jobs_pending",
        "Jobs running": "jobs_running",
        "Latency for 1000 calls to gettimeofday()": "gettimeofday_latency_seconds",
    },
    "main": {**_CYCLES, "Mean depth cycle": "depth_mean", "Cycles per minute": "cycle_rate"},
    "main_exit": {
        "End of job queue": "end_of_queue_total",
        "Hit default_queue_depth": "max_depth_total",
        "Hit sched_max_job_start": "max_job_start_total",
        "Blocked on licenses": "licenses_total",
        "Hit max_rpc_cnt": "max_rpcs_total",
        "Timeout (max_sched_time)": "timeout_total",
    },
    "backfill": {
        **_CYCLES,
        "Total backfilled jobs (since last slurm start)": "jobs_since_start_total",
        "Total backfilled jobs (since last stats cycle start)": "jobs_total",
        "Total backfilled heterogeneous job components": "het_components_total",
        "Last cycle when": "cycle_last_timestamp_seconds",
        "Last depth cycle": "depth_last",
        "Last depth cycle (try sched)": "depth_tried_last",
        "Depth Mean": "depth_mean",
        "Depth Mean (try depth)": "depth_tried_mean",
        "Queue length mean": "queue_length_mean",
        "Last table size": "table_size_last",
        "Mean table size": "table_size_mean",
    },
    "backfill_exit": {
        "End of job queue": "end_of_queue_total",
        "Hit bf_max_job_start": "max_job_start_total",
        "Hit bf_max_job_test": "max_job_test_total",
        "System state changed": "state_changed_total",
        "Hit table size limit (bf_node_space_size)": "table_size_total",
        "Timeout (bf_max_time)": "timeout_total",
    },
}
RPC_ROW = re.compile(r"\t(.*?) *\( *(\d+)\) (count:.*)")


def by_part(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each line, after our name for the heading that it is under."""
    part = ""
    for line in lines:
        if not line.startswith("\t"):
            part = next((new for start, new in _HEADINGS.items() if line.startswith(start)), part)
        yield part, line


def parse_scheduler(lines: Iterable[str], status: SectionStatus) -> Scheduler:
    figures: dict[str, float] = {}
    rpcs: dict[str, dict[str, Rpc]] = {"types": {}, "users": {}}
    for part, line in by_part(lines):
        try:
            if line.startswith("Backfilling stats"):
                figures["backfill_active"] = int("WARNING" in line)
            elif part in _LABELS:
                figures.update(_figure(part, line.strip()))
            elif part != "hosts" and line.startswith("\t") and not line.startswith("\tNo "):
                _add_rpc(part, line, rpcs["users" if part == "users" else "types"])
        except (KeyError, ValueError) as error:
            status.reject(line, error)
    if "server_threads" not in figures:
        raise SourceError("sdiag printed no statistics")
    types, users = (list(table.values()) for table in rpcs.values())
    status.rows = 1 + len(types) + len(users)
    return Scheduler(figures, types, users)


def _figure(part: str, line: str) -> dict[str, float]:
    label, _, text = line.replace("Data since", "Data since:").partition(":")
    name = _LABELS[part].get(label)
    if name is None or text.strip() == "N/A":
        return {}
    name = f"{part}_{name}" if part else name
    if name.endswith("_timestamp_seconds"):
        when = number(text.rpartition("(")[2].rstrip(")"))
        return {name: when} if when else {}
    value = number(text.removesuffix("microseconds").strip())
    if name.endswith("_seconds"):
        return {name: value / 1e6}
    return {name: value / 60 if name == "main_cycle_rate" else value}


def _add_rpc(part: str, line: str, table: dict[str, Rpc]) -> None:
    row = RPC_ROW.match(line)
    if not row:
        raise ValueError("not a row of RPC statistics")
    name = user_of(row[1], int(row[2])) if part == "users" else row[1]
    cells = {key: number(value) for key, value in re.findall(r"(\w+):(\d+)", row[3])}
    if part == "pending":
        table.setdefault(name, Rpc(name)).pending = cells["count"]
        return
    calls, seconds = cells["count"], cells["total_time"] / 1e6
    rpc = table.setdefault(name, Rpc(name, pending=0 if part == "types" else None))
    rpc.calls += calls
    rpc.seconds += seconds
    rpc.queued, rpc.dropped = cells.get("queued"), cells.get("dropped")
    rpc.cycle_last, rpc.cycle_max = cells.get("cycle_last"), cells.get("cycle_max")
