"""`sdiag`: slurmctld's statistics on its schedulers and its RPCs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...errors import SourceError
from ...model.controller import Scheduler
from ...model.snapshot import SectionStatus
from ..rpc_tables import Calls, rpc_tables
from .cells import number
from .foreign import ForeignTextError

SCHEDULER = ("sdiag",)

_BACKFILL_ACTIVE = (
    "Backfilling stats (WARNING: data obtained in the middle of backfilling execution.)"
)
# The same label means different things under different headings.
_HEADINGS = {
    "Main schedule statistics (microseconds):": "main",
    "Main scheduler exit:": "main_exit",
    "Backfilling stats": "backfill",
    _BACKFILL_ACTIVE: "backfill",
    "Backfill exit": "backfill_exit",
    "Remote Procedure Call statistics by message type": "types",
    "Remote Procedure Call statistics by user": "users",
    "Pending RPC statistics": "pending",
    "Pending RPCs": "hosts",
}
_RPC_TABLES = ("types", "users", "pending")
# The labels that both schedulers have.
_CYCLES = {
    "Last cycle": "cycle_last_seconds",
    "Max cycle": "cycle_max_seconds",
    "Mean cycle": "cycle_mean_seconds",
    "Total cycles": "cycles_total",
    "Last queue length": "queue_length_last",
}
# Our name for each of sdiag's labels, by heading. Under one, the name starts with the heading's.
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
# Jobs running:   8
# <tab>Last cycle when: Fri Jan 15 08:00:00 2027 (1800000000)
# Data since      Fri Jan 15 00:00:00 2027 (1799971200)
_FIGURE = re.compile(r"(?P<tab>\t?)(?P<label>Data since(?= )|[^\t:]+(?=:)):?(?P<value>.*)")
# 33 microseconds
_NUMBER = re.compile(r" *([0-9]+)(?: microseconds)? *")
# Fri Dec 25 05:44:13 2026 (1798177453)
_TIME = re.compile(r"[^()]*\(([0-9]+)\)")
# <tab>root            (       0) count:13     ave_time:1961   total_time:25504
RPC_ROW = re.compile(
    r"\t(?P<name>[^\t]*)\( *(?P<id>[0-9]+)\) (?P<cells>count:[0-9]+(?: +\w+:[0-9]+)*) *"
)


class Line(NamedTuple):
    """A line of sdiag's that we read: a heading, a figure, or a row of RPCs."""

    part: str
    """Our name for the last heading, which is empty at the start."""
    text: str
    figure: str = ""
    """Our name for its figure, if it has one."""


# Data since      Fri Dec 25 05:44:13 2026 (1798177453)
# Server thread count:  2
# Main schedule statistics (microseconds):
# <tab>Last cycle:   130
# Remote Procedure Call statistics by message type
# <tab>REQUEST_SHARE_INFO                      ( 2022) count:57     ave_time:86     total_time:4931
def parse_scheduler(lines: Iterable[str], status: SectionStatus) -> Scheduler:
    """Return sdiag's figures and its tables of RPCs."""
    figures: dict[str, float] = {}
    calls: list[Calls] = []
    pending: list[Calls] = []
    for line in known_lines(lines):
        try:
            if line.text in _HEADINGS:
                if line.part == "backfill":
                    figures["backfill_active"] = 1 if line.text == _BACKFILL_ACTIVE else 0
            elif line.figure:
                _add_figure(line, figures)
            elif line.part == "pending":
                pending.append(_rpc_row(line))
            else:
                calls.append(_rpc_row(line))
        except ValueError as error:
            status.reject(line.text, error)
    if "server_threads" not in figures:
        raise SourceError("sdiag printed no statistics")
    types, users = rpc_tables(calls, pending, status)
    status.rows = 1 + len(types) + len(users)
    return Scheduler(figures, types, users)


def known_lines(lines: Iterable[str]) -> Iterator[Line]:
    """Yield the headings, figures and rows of RPCs, and skip all else."""
    part = ""
    headings = set()
    figures = set()
    unread = []
    for text in lines:
        if text in _HEADINGS:
            part = _HEADINGS[text]
            if part in headings:
                raise ForeignTextError("sdiag", text)
            headings.add(part)
            yield Line(part, text)
            continue
        if _ends_in_heading_or_row(part, text):
            raise ForeignTextError("sdiag", text)
        figure = _figure_name(part, text)
        if figure:
            line = Line(part, text, figure)
            value = _value_of(line)
            if _NUMBER.fullmatch(value) or _TIME.fullmatch(value):
                figures.add(figure)
            else:
                unread.append(text)
            yield line
        elif part in _RPC_TABLES and text.startswith("\t") and ") count:" in text:
            yield Line(part, text)
        else:
            unread.append(text)
    _refuse_joined_figures(unread, figures)


def _refuse_joined_figures(unread: list[str], figures: set[str]) -> None:
    """Raise ForeignTextError if a figure under no heading is missing, and is inside a line."""
    # Only a figure's absence tells its line with text before it from a notice that quotes it.
    for label, figure in _LABELS[""].items():
        if figure in figures:
            continue
        for text in unread:
            after_start = text[1:]
            if f"{label}:" in after_start or f"{label}  " in after_start:
                raise ForeignTextError("sdiag", text)


def _figure_name(part: str, text: str) -> str:
    """Return our name for the figure on a line, or else the empty string."""
    match = _FIGURE.fullmatch(text)
    if match is None:
        return ""
    # Only the figures under a heading are indented.
    if not match["tab"]:
        return _LABELS[""].get(match["label"], "")
    name = _LABELS.get(part, {}).get(match["label"])
    if part and name:
        return f"{part}_{name}"
    return ""


def _ends_in_heading_or_row(part: str, text: str) -> bool:
    """Return whether a line is one of sdiag's with other text before it."""
    if text.endswith(tuple(_HEADINGS)):
        return True
    last_tab = text.rfind("\t")
    if last_tab <= 0:
        return False
    row = text[last_tab:]
    return bool(_figure_name(part, row) or RPC_ROW.fullmatch(row))


def without_free_text(line: Line) -> str:
    """Return a line that reads the same, and holds nothing but sdiag's own words and numbers."""
    if line.text in _HEADINGS or RPC_ROW.fullmatch(line.text):
        return line.text
    if not line.figure:
        return "\t? (?) count:?"
    value = _value_of(line)
    if value.strip() == "N/A" or _NUMBER.fullmatch(value):
        return line.text
    label = line.text.removesuffix(value)
    time = _TIME.fullmatch(value)
    return f"{label} ({time[1]})" if time else f"{label} ?"


def _value_of(line: Line) -> str:
    """Return the text after a figure's label."""
    match = _FIGURE.fullmatch(line.text)
    assert match
    return match["value"]


def _add_figure(line: Line, figures: dict[str, float]) -> None:
    """Add a line's figure in our units, unless Slurm has none. Raises ValueError if unreadable."""
    name = line.figure
    text = _value_of(line)
    if text.strip() == "N/A":
        return
    is_time = name.endswith("_timestamp_seconds")
    match = _TIME.fullmatch(text) if is_time else _NUMBER.fullmatch(text)
    if match is None:
        raise ValueError("not a figure of sdiag")
    if name in figures:
        # sdiag gives each figure once, and nothing tells which of the two is its own.
        raise ForeignTextError("sdiag", line.text)
    value = number(match[1])
    if is_time:
        if value:
            figures[name] = value
    elif name.endswith("_seconds"):
        figures[name] = value / 1e6
    elif name == "main_cycle_rate":
        figures[name] = value / 60
    else:
        figures[name] = value


def _rpc_row(line: Line) -> Calls:
    """Return a row of an RPC table. Raises ValueError if it is unreadable."""
    row = RPC_ROW.fullmatch(line.text)
    if row is None:
        raise ValueError("not a row of RPC statistics")
    cells = {}
    for cell in row["cells"].split():
        key, _, value = cell.partition(":")
        cells[key] = number(value)
    if line.part != "pending" and "total_time" not in cells:
        raise ValueError("a row of RPC statistics with no total_time")
    return Calls(
        name=row["name"].rstrip(" "),
        count=cells["count"],
        microseconds=cells.get("total_time", 0),
        uid=number(row["id"]) if line.part == "users" else None,
        queued=cells.get("queued"),
        dropped=cells.get("dropped"),
        cycle_last=cells.get("cycle_last"),
        cycle_max=cells.get("cycle_max"),
    )
