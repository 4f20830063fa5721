"""The paths of FASRC's SlurmSchedStatsCollector for Diamond."""

from __future__ import annotations

from collections.abc import Iterator

from ..metrics.declare import Row, metric
from ..metrics.view import View
from ..points import int_field

SECTIONS = ("scheduler",)
# Its names, and those in `slurm_scheduler`.
_NAMES = {
    "server_thread_count": "server_threads",
    "agent_queue_size": "agent_queue_size",
    **{
        f"jobs_{x}": f"jobs_{x}_total"
        for x in ("submitted", "started", "completed", "canceled", "failed")
    },
    **{f"main_{x}_cycle": f"main_cycle_{x}_seconds" for x in ("last", "max", "mean")},
    "main_total_cycles": "main_cycles_total",
    "main_mean_depth_cycle": "main_depth_mean",
    "main_cycles_per_minute": "main_cycle_rate",
    "main_last_queue_length": "main_queue_length_last",
    "bf_total_jobs_since_slurm_start": "backfill_jobs_since_start_total",
    "bf_total_jobs_since_cycle_start": "backfill_jobs_total",
    "bf_total_cycles": "backfill_cycles_total",
    **{f"bf_{x}_cycle": f"backfill_cycle_{x}_seconds" for x in ("last", "max", "mean")},
    "bf_queue_length": "backfill_queue_length_last",
    "bf_queue_length_mean": "backfill_queue_length_mean",
    "bf_depth_mean": "backfill_depth_mean",
    "bf_depth_mean_try": "backfill_depth_tried_mean",
    "bf_last_depth_cycle": "backfill_depth_last",
    "bf_last_depth_cycle_try": "backfill_depth_tried_last",
}
_FACTORS = {"seconds": 10**6, "rate": 60}


@metric(
    "sdiag",
    "sdiag's figures, with times in microseconds.",
    sections=SECTIONS,
    fields=(int_field(name, f"sdiag's figure for {ours}.") for name, ours in _NAMES.items()),
    native=False,
    graphite_path=lambda _, field: f"servers.{{host}}.sdiag.{field}",
)
def sdiag(view: View) -> Iterator[Row]:
    figures = view.snapshot.scheduler.figures if view.snapshot.scheduler else {}
    known = ((name, ours) for name, ours in _NAMES.items() if ours in figures)
    yield (), {name: round(figures[x] * _FACTORS.get(x.split("_")[-1], 1)) for name, x in known}


METRICS = [sdiag]
