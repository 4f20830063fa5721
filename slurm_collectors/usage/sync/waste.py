"""Works out each run's use from its nodes' measurements, and sums the waste of the days."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from ...model.usage import WASTE_MEASURES
from ..ledger.job_records import JobRun, RunUse
from ..ledger.records import Rows
from .context import SyncContext
from .run_use import use_of
from .run_writer import forget_day

_GPU_MEASURED = WASTE_MEASURES.index("gpu_measured_seconds")
_GPU_USED = WASTE_MEASURES.index("gpu_used_seconds")
_MEMORY_MEASURED = WASTE_MEASURES.index("memory_measured_mib_seconds")
_MEMORY_USED = WASTE_MEASURES.index("memory_used_mib_seconds")


def settle_stale_days(context: SyncContext) -> None:
    """Work out anew each day whose runs or measurements have changed, in a transaction each."""
    ledger = context.ledger
    forgotten_through = context.header.jobs_forgotten_through or date.min
    for day in ledger.jobs.stale_days():
        uses = []
        rows: Rows = defaultdict(_empty_row)
        for run, node_uses in ledger.jobs.runs_with_node_uses(day):
            use = use_of(run, node_uses)
            if use:
                uses.append(((run.id, run.submit), use))
                _add_run(rows, run, use)
        waste = _without_empty_rows(rows)
        if day <= forgotten_through:
            _keep_what_was_measured(waste, ledger.jobs.waste(day), ledger.rows(day))
        with ledger.writing():
            if uses and day < context.first_day_with_runs:
                # In a backfill, this spares writing uses that the same sync would delete.
                forget_day(context, day)
                uses = []
            ledger.jobs.settle_day(day, uses, waste)


def waste_rows(runs: Iterable[tuple[JobRun, RunUse]]) -> Rows:
    """Return the WASTE_MEASURES of runs that ended on one day."""
    rows: Rows = defaultdict(_empty_row)
    for run, use in runs:
        _add_run(rows, run, use)
    return _without_empty_rows(rows)


def _add_run(rows: Rows, run: JobRun, use: RunUse) -> None:
    """Add a run's figures to the rows that have its hours.

    A measurement does not name a card's type in Slurm, so two types share by their numbers.
    """
    main_gpu_type, _ = run.gpus[0]
    main_row = rows[(*run.owner, main_gpu_type)]
    main_row[_MEMORY_MEASURED] += use.memory_measured_mib_seconds
    main_row[_MEMORY_USED] += use.memory_used_mib_seconds

    measured_left = use.gpu_measured_seconds
    used_left = use.gpu_used_seconds
    for gpu_type, count in run.gpus[1:]:
        measured = use.gpu_measured_seconds * count // run.gpu_count
        used = used_left * measured // measured_left if measured else 0
        row = rows[(*run.owner, gpu_type)]
        row[_GPU_MEASURED] += measured
        row[_GPU_USED] += used
        measured_left -= measured
        used_left -= used
    main_row[_GPU_MEASURED] += measured_left
    main_row[_GPU_USED] += used_left


def _keep_what_was_measured(waste: Rows, old_waste: Rows, billed_rows: Rows) -> None:
    """Give a day whose measurements were forgotten its old figures, where those cover more."""
    # A key is an owner and a GPU type.
    billed_owners = {key[:-1] for key in billed_rows}
    for key, old_row in old_waste.items():
        if key[:-1] not in billed_owners:
            continue
        row = waste.setdefault(key, _empty_row())
        for measured, used in ((_GPU_MEASURED, _GPU_USED), (_MEMORY_MEASURED, _MEMORY_USED)):
            if old_row[measured] >= row[measured]:
                row[measured] = old_row[measured]
                row[used] = old_row[used]


def _empty_row() -> list[int]:
    return [0] * len(WASTE_MEASURES)


def _without_empty_rows(rows: Rows) -> Rows:
    return {key: row for key, row in rows.items() if any(row)}
