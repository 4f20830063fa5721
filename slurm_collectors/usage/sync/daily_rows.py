"""A day's rows from its charges, and the arithmetic of rows."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ...model.usage import KEYS, MEASURES, OUTCOMES
from ...model.users import canonical_user
from ..ledger.records import Charge, Rows, Weights

# Where each measure is in a row. Rows are lists, since `rows_of` adds to one for every job.
CPU_SECONDS = MEASURES.index("cpu_seconds")
GPU_SECONDS = MEASURES.index("gpu_seconds")
GPU_WEIGHTED_SECONDS = MEASURES.index("gpu_weighted_seconds")
JOBS_STARTED = MEASURES.index("jobs_started")
WAIT_SECONDS = MEASURES.index("wait_seconds")
JOBS_BY_OUTCOME = {outcome: MEASURES.index(f"jobs_{outcome}") for outcome in OUTCOMES}
JOBS_ENDED = tuple(JOBS_BY_OUTCOME.values())
CPU_USED_SECONDS = MEASURES.index("cpu_used_seconds")
CPU_MEASURED_SECONDS = MEASURES.index("cpu_measured_seconds")
BILLING_SECONDS = MEASURES.index("billing_seconds")
MEMORY_MIB_SECONDS = MEASURES.index("memory_mib_seconds")
SHARD_SECONDS = MEASURES.index("shard_seconds")
LIMIT_SECONDS = MEASURES.index("limit_seconds")
LIMIT_USED_SECONDS = MEASURES.index("limit_used_seconds")
NODE_SECONDS = MEASURES.index("node_seconds")
CPU_SECONDS_WITH_NODES = MEASURES.index("cpu_seconds_with_nodes")
# Where these are in a row's key.
USER = KEYS.index("user")
GPU_TYPE = KEYS.index("gpu_type")

HeldSeconds = dict[tuple[str, ...], tuple[int, int]]
"""From a row's key to its CPU-seconds and GPU-seconds."""


def empty_row() -> list[int]:
    return [0] * len(MEASURES)


def rows_of(charges: Iterable[Charge], weights: Sequence[Weights]) -> Rows:
    """Sum the charges up, each under the weights of its time. No row is all zeros."""
    weight_changes = [change.since for change in weights]
    rows_by_weights: dict[int, Rows] = defaultdict(lambda: defaultdict(empty_row))
    for charge in charges:
        rows = rows_by_weights[bisect_right(weight_changes, charge.since) - 1]
        seconds = charge.seconds
        main_gpu_type, _ = charge.gpus[0]
        row = rows[(*charge.owner, main_gpu_type)]
        row[CPU_SECONDS] += charge.cpus * seconds
        for gpu_type, count in charge.gpus:
            rows[(*charge.owner, gpu_type)][GPU_SECONDS] += count * seconds
        if charge.wait is not None:
            row[JOBS_STARTED] += 1
            row[WAIT_SECONDS] += charge.wait
        if charge.outcome:
            row[JOBS_BY_OUTCOME[charge.outcome]] += charge.jobs_ended
        row[CPU_USED_SECONDS] += charge.cpu_used_seconds
        row[CPU_MEASURED_SECONDS] += charge.cpu_measured_seconds
        row[BILLING_SECONDS] += charge.billing * (seconds + charge.suspended_seconds)
        row[MEMORY_MIB_SECONDS] += charge.memory_mib * (seconds + charge.suspended_seconds)
        row[SHARD_SECONDS] += charge.shards * seconds
        row[LIMIT_SECONDS] += charge.limit_seconds
        row[LIMIT_USED_SECONDS] += charge.limit_used_seconds
        if charge.nodes:
            row[NODE_SECONDS] += charge.nodes * seconds
            row[CPU_SECONDS_WITH_NODES] += charge.cpus * seconds

    total: Rows = {}
    for number, rows in rows_by_weights.items():
        for key, row in rows.items():
            row[GPU_WEIGHTED_SECONDS] = weights[number].apply(key[GPU_TYPE], row[GPU_SECONDS])
        total = add_rows(total, rows)
    return {key: row for key, row in total.items() if any(row)}


def add_rows(rows: Rows, more_rows: Rows) -> Rows:
    """Return the sum of two sets of rows."""
    total = dict(rows)
    for key, row in more_rows.items():
        if key in total:
            row = [first + second for first, second in zip(total[key], row)]
        total[key] = row
    return total


def by_person(rows: Rows) -> Rows:
    """Return the rows with the spellings of each user's name added together."""
    result: Rows = {}
    for key, row in rows.items():
        person = with_canonical_user(key)
        if person in result:
            row = [first + second for first, second in zip(result[person], row)]
        result[person] = row
    return result


def with_canonical_user(key: tuple[str, ...]) -> tuple[str, ...]:
    """Return a row's key, or a job's owner, with the user spelled as reports show it."""
    return (*key[:USER], canonical_user(key[USER]), *key[USER + 1 :])


def held_seconds(rows: Rows) -> HeldSeconds:
    """Return the CPU-seconds and GPU-seconds of the rows that have any, by person."""
    return {
        key: (row[CPU_SECONDS], row[GPU_SECONDS])
        for key, row in by_person(rows).items()
        if row[CPU_SECONDS] or row[GPU_SECONDS]
    }


def any_falls(before: HeldSeconds, after: HeldSeconds) -> bool:
    """Return whether any row has less CPU time or less GPU time afterwards."""
    for key, (cpu_before, gpu_before) in before.items():
        cpu_after, gpu_after = after.get(key, (0, 0))
        if cpu_after < cpu_before or gpu_after < gpu_before:
            return True
    return False


def jobs_ended(row: list[int]) -> int:
    """Return how many jobs ended in the row, with any outcome."""
    return sum(row[column] for column in JOBS_ENDED)


def has_starts_or_ends(rows: Rows) -> bool:
    """Return whether any job started or ended in the rows."""
    return any(row[JOBS_STARTED] or jobs_ended(row) for row in rows.values())
