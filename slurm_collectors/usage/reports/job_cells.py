"""The columns of one run of a job that do not depend on a report's range."""

from __future__ import annotations

from ..ledger.job_records import SACCT, JobRun, MeasuredRun, RunUse
from ..ledger.records import Charge
from .render import Cell

_MIB = 1024 * 1024


def cells_of(charge: Charge, measured: MeasuredRun | None) -> dict[str, Cell]:
    """Return the columns from the run if the ledger has kept it, and else from its last charge."""
    if measured is None:
        return _charge_cells(charge)
    return {**_run_cells(measured.run), **_use_cells(measured.use), **measured_ratios(*measured)}


def one_cell(column: str, charge: Charge, measured: MeasuredRun | None) -> Cell:
    """Return one figure of `cells_of`, without the work for most of the others."""
    if measured is None:
        return _charge_cells(charge)[column]
    if column == "memory_allocated_bytes":
        return _run_cells(measured.run)[column]
    if column.endswith("_measured_ratio"):
        return measured_ratios(*measured)[column]
    return _use_cells(measured.use)[column]


def outcome_of(run: JobRun) -> str:
    """Return one of OUTCOMES, or `running`, or `resized` if the job goes on in another run."""
    if run.outcome:
        return run.outcome
    return "running" if run.end is None else "resized"


def _run_cells(run: JobRun) -> dict[str, Cell]:
    return {
        "job": run.job,
        "start": run.start,
        "end": run.end,
        "outcome": outcome_of(run),
        "memory_allocated_bytes": run.memory_bytes or None,
    }


def _charge_cells(charge: Charge) -> dict[str, Cell]:
    """Return what is known of a run that the ledger has only the charges of."""
    use = None
    if charge.cpu_measured_seconds:
        use = RunUse(
            SACCT,
            cpu_measured_seconds=charge.cpu_measured_seconds,
            cpu_used_seconds=charge.cpu_used_seconds,
        )
    return {
        "job": charge.id,
        "start": None,
        "end": None,
        "outcome": charge.outcome or None,
        "memory_allocated_bytes": charge.memory_mib * _MIB or None,
        **_use_cells(use),
        "cpu_measured_ratio": 1 if use else None,
        "memory_measured_ratio": None,
        "gpu_measured_ratio": None,
    }


def _use_cells(use: RunUse | None) -> dict[str, Cell]:
    if use is None:
        use = RunUse(measured_by="")
    return {
        "cpu_efficiency": ratio(use.cpu_used_seconds, use.cpu_measured_seconds),
        "memory_peak_bytes": use.memory_peak_bytes,
        "gpu_efficiency": ratio(use.gpu_used_seconds, use.gpu_measured_seconds),
        "gpu_memory_peak_bytes": use.gpu_memory_peak_bytes,
        "measured_by": use.measured_by or None,
    }


def measured_ratios(run: JobRun, use: RunUse | None) -> dict[str, float | None]:
    """Return how much of the run's CPU, memory and GPU time was measured. None if it held none."""
    if use is None:
        use = RunUse(measured_by="")
    mib_seconds = run.memory_bytes // _MIB * run.elapsed
    return {
        "cpu_measured_ratio": ratio(use.cpu_measured_seconds, run.cpus * run.elapsed),
        "memory_measured_ratio": ratio(use.memory_measured_mib_seconds, mib_seconds),
        "gpu_measured_ratio": ratio(use.gpu_measured_seconds, run.gpu_count * run.elapsed),
    }


def ratio(part: int, whole: int) -> float | None:
    """Return a share, or None if there is no whole."""
    return round(part / whole, 4) if whole else None
