"""The paths of FASRC's SlurmSchedStatsCollector for Diamond."""

from __future__ import annotations

from collections.abc import Iterator

from ..metrics.declare import Row, metric
from ..metrics.view import View
from ..points import Fields, Point, int_field
from .as_printed import in_sdiag_units

SECTIONS = ("scheduler",)
# Each of the collector's names, with the field of `slurm_scheduler` that has its value.
_NATIVE_FIELDS = {
    "server_thread_count": "server_threads",
    "agent_queue_size": "agent_queue_size",
    "jobs_submitted": "jobs_submitted_total",
    "jobs_started": "jobs_started_total",
    "jobs_completed": "jobs_completed_total",
    "jobs_canceled": "jobs_canceled_total",
    "jobs_failed": "jobs_failed_total",
    "main_last_cycle": "main_cycle_last_seconds",
    "main_max_cycle": "main_cycle_max_seconds",
    "main_mean_cycle": "main_cycle_mean_seconds",
    "main_total_cycles": "main_cycles_total",
    "main_mean_depth_cycle": "main_depth_mean",
    "main_cycles_per_minute": "main_cycle_rate",
    "main_last_queue_length": "main_queue_length_last",
    "bf_total_jobs_since_slurm_start": "backfill_jobs_since_start_total",
    "bf_total_jobs_since_cycle_start": "backfill_jobs_total",
    "bf_total_cycles": "backfill_cycles_total",
    "bf_last_cycle": "backfill_cycle_last_seconds",
    "bf_max_cycle": "backfill_cycle_max_seconds",
    "bf_mean_cycle": "backfill_cycle_mean_seconds",
    "bf_queue_length": "backfill_queue_length_last",
    "bf_queue_length_mean": "backfill_queue_length_mean",
    "bf_depth_mean": "backfill_depth_mean",
    "bf_depth_mean_try": "backfill_depth_tried_mean",
    "bf_last_depth_cycle": "backfill_depth_last",
    "bf_last_depth_cycle_try": "backfill_depth_tried_last",
}


def _graphite_path(_point: Point, field: str) -> str:
    return f"servers.{{host}}.sdiag.{field}"


@metric(
    "sdiag",
    "sdiag's figures, with times in microseconds.",
    sections=SECTIONS,
    fields=(
        int_field(name, f"sdiag's figure for {native_field}.")
        for name, native_field in _NATIVE_FIELDS.items()
    ),
    native=False,
    graphite_path=_graphite_path,
)
def sdiag(view: View) -> Iterator[Row]:
    fields: Fields = {}
    for name, native_field in _NATIVE_FIELDS.items():
        value = in_sdiag_units(view.snapshot.scheduler, native_field)
        if value is not None:
            fields[name] = value
    yield (), fields


METRICS = [sdiag]
