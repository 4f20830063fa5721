"""One job as JSON, which has everything, and as CSV, which has a row for each run and node."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from .. import render
from ..render import Cell, Report
from .figures import JobFigures, NodeFigures

_CSV_NAMES = ("job", "user", "account", "partition", "qos", "start", "end", "outcome", "node")
_CSV_FIGURES = (
    "observed_ratio",
    "cpus",
    "cpus_busy",
    "memory_allocated_bytes",
    "memory_peak_bytes",
    "oom_kills",
    "gpus_observed",
    "gpus_busy",
)


def as_dict(job: JobFigures) -> dict[str, Any]:
    figures: dict[str, Any] = msgspec.to_builtins(job)
    return figures


def json_text(job: JobFigures) -> Iterator[str]:
    yield json.dumps(as_dict(job), indent=2) + "\n"


def csv_text(job: JobFigures) -> Iterator[str]:
    rows = []
    for run in (*job.earlier_runs, *job.runs):
        names = [run.job, run.user, run.account, run.partition, run.qos, run.start, run.end]
        for node in run.nodes or [NodeFigures("")]:
            rows.append([*names, run.outcome, node.node, *_node_cells(node)])
    return render.csv_text(Report(_CSV_NAMES, _CSV_FIGURES, rows, total=[], heading=""))


def _node_cells(node: NodeFigures) -> list[Cell]:
    loads = [gpu.efficiency for gpu in node.gpus if gpu.efficiency is not None]
    return [
        node.observed_ratio,
        node.cpus,
        node.cpus_busy,
        node.memory_allocated_bytes,
        node.memory_peak_bytes,
        node.oom_kills,
        len(loads),
        round(sum(loads), 4) if loads else None,
    ]
