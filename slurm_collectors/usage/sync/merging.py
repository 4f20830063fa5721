"""What a day keeps when it is read again, and Slurm has lost some of its records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Callable, NamedTuple

from ..ledger.records import Charge, Rows, Weights
from .daily_rows import (
    CPU_MEASURED_SECONDS,
    CPU_SECONDS,
    CPU_USED_SECONDS,
    GPU_SECONDS,
    JOBS_ENDED,
    JOBS_STARTED,
    add_rows,
    empty_row,
    jobs_ended,
    rows_of,
    with_canonical_user,
)

# A fall in one of these means that a job is missing. The others can fall for lesser reasons.
_SIGNS_OF_A_JOB = (CPU_SECONDS, GPU_SECONDS, JOBS_STARTED, *JOBS_ENDED)


class MergedDay(NamedTuple):
    """What is to be stored for a day."""

    rows: Rows
    charges: list[Charge]
    has_kept: bool = False
    """Whether the day holds something that Slurm no longer shows."""
    is_revised: bool = False
    """Whether Slurm now gives other hours, or another owner, for a job that had ended."""


def merge_charges(
    old_rows: Rows,
    old_charges: list[Charge],
    new_charges: list[Charge],
    weights: Sequence[Weights],
    ids_that_may_leave: Callable[[list[Charge]], set[str]],
) -> MergedDay:
    """Merge job by job: a record that Slurm shows replaces its charges, and a lost one keeps them.

    A job that was running may rightly have left the day, since its start can move and its end can
    arrive late. `ids_that_may_leave` is asked about such jobs.
    """
    shown = {(charge.id, charge.submit) for charge in new_charges}
    kept = [charge for charge in old_charges if (charge.id, charge.submit) not in shown]
    missing_running = [charge for charge in kept if charge.is_running]
    if missing_running:
        left = ids_that_may_leave(missing_running)
        kept = [charge for charge in kept if not (charge.is_running and charge.id in left)]
    charges = new_charges + kept
    # What the day held in format 1, which had no charges.
    rows_without_charges = _excess(old_rows, rows_of(old_charges, weights))

    had_ended = {(charge.id, charge.submit) for charge in old_charges if not charge.is_running}
    comparable = had_ended & shown
    billed_before = _billed_seconds(old_charges, comparable)
    billed_now = _billed_seconds(new_charges, comparable)
    return MergedDay(
        rows=add_rows(rows_of(charges, weights), rows_without_charges),
        charges=charges,
        has_kept=bool(kept or rows_without_charges),
        is_revised=billed_before != billed_now,
    )


def merge_totals(
    old_rows: Rows, new_charges: list[Charge], weights: Sequence[Weights], was_read_ahead: bool
) -> MergedDay:
    """Merge into a day that has only totals. No row falls, unless the fall has a plain cause.

    `was_read_ahead` says that the old rows are from a clock that ran ahead.
    """
    new_rows = rows_of(new_charges, weights)
    added_rows = {key: row for key, row in new_rows.items() if key not in old_rows}
    kept: Rows = {}
    for key, excess in _excess(old_rows, new_rows).items():
        old_row = old_rows[key]
        new_row = new_rows.get(key, empty_row())
        # A job that seemed to run on has turned out to have ended.
        has_ended = not excess[JOBS_STARTED] and _unfinished(new_row) < _unfinished(old_row)
        is_corrected = not jobs_ended(excess) and (has_ended or was_read_ahead)
        is_renamed = key not in new_rows and _has_new_name(key, old_row, added_rows)
        if not is_corrected and not is_renamed:
            kept[key] = excess
    return MergedDay(add_rows(new_rows, kept), new_charges, has_kept=bool(kept))


def without_charges(rows: Rows, wrong_charges: list[Charge], weights: Sequence[Weights]) -> Rows:
    """Return the rows less these charges. A row that cannot have had them stays as it is."""
    result = dict(rows)
    for key, wrong in rows_of(wrong_charges, weights).items():
        row = rows.get(key)
        if not row:
            continue
        if row[CPU_SECONDS] >= wrong[CPU_SECONDS] and row[GPU_SECONDS] >= wrong[GPU_SECONDS]:
            result[key] = [max(0, had - amount) for had, amount in zip(row, wrong)]
    return result


def keep_cpu_time(old_rows: Rows, new_rows: Rows) -> None:
    """Give the old CPU time back to each new row that has all its jobs, but has lost their steps.

    slurmdbd purges steps long before their jobs, and the CPU time is in the steps.
    """
    for key in old_rows.keys() & new_rows.keys():
        old_row = old_rows[key]
        new_row = new_rows[key]
        has_lost_steps = new_row[CPU_MEASURED_SECONDS] < old_row[CPU_MEASURED_SECONDS]
        if not has_lost_steps:
            continue
        has_its_jobs = all(new_row[at] >= old_row[at] for at in (CPU_SECONDS, *JOBS_ENDED))
        # Format 1 may hold the CPU time of a broken counter.
        is_believable = old_row[CPU_USED_SECONDS] <= old_row[CPU_MEASURED_SECONDS]
        if has_its_jobs and is_believable:
            new_row[CPU_USED_SECONDS] = old_row[CPU_USED_SECONDS]
            new_row[CPU_MEASURED_SECONDS] = old_row[CPU_MEASURED_SECONDS]


def _billed_seconds(charges: list[Charge], records: set[tuple[str, str]]) -> dict[object, int]:
    """Return the run time of these records, by who pays and what was held."""
    seconds: Counter[object] = Counter()
    for charge in charges:
        if charge.seconds and (charge.id, charge.submit) in records:
            held = (charge.cpus, charge.gpus, charge.billing, charge.memory_mib, charge.shards)
            seconds[with_canonical_user(charge.owner), held] += charge.seconds
    return dict(seconds)


def _excess(rows: Rows, other_rows: Rows) -> Rows:
    """Return how much more each row has than the other's, where that looks like a whole job."""
    result = {}
    for key, row in rows.items():
        other_row = other_rows.get(key) or empty_row()
        excess = [max(0, amount - other) for amount, other in zip(row, other_row)]
        if any(excess[column] for column in _SIGNS_OF_A_JOB):
            excess[CPU_USED_SECONDS] = min(excess[CPU_USED_SECONDS], excess[CPU_MEASURED_SECONDS])
            result[key] = excess
    return result


def _unfinished(row: list[int]) -> int:
    return row[JOBS_STARTED] - jobs_ended(row)


def _has_new_name(old_key: tuple[str, ...], old_row: list[int], added_rows: Rows) -> bool:
    """Return whether one of the added rows is the old one under another name."""
    for key, row in added_rows.items():
        has_same_cpu_time = row[CPU_SECONDS] == old_row[CPU_SECONDS]
        has_same_gpu_time = row[GPU_SECONDS] == old_row[GPU_SECONDS]
        if has_same_cpu_time and has_same_gpu_time and _may_be_the_same(old_key, key):
            return True
    return False


def _may_be_the_same(old_key: tuple[str, ...], new_key: tuple[str, ...]) -> bool:
    """Return whether two keys may stand for the same jobs.

    sacct shows a user who has left by uid, and a QOS that was deleted by no name.
    """
    old_partition, old_account, old_user, old_qos, old_type = with_canonical_user(old_key)
    new_partition, new_account, new_user, new_qos, new_type = with_canonical_user(new_key)
    if (old_partition, old_account, old_type) != (new_partition, new_account, new_type):
        return False
    may_be_same_user = old_user == new_user or old_user.isdecimal() or new_user.isdecimal()
    may_be_same_qos = old_qos == new_qos or not old_qos or not new_qos
    return may_be_same_user and may_be_same_qos
