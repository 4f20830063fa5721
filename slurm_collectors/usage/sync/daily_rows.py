"""A day's rows from its charges, and what a day keeps when Slurm has lost some of its records."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Callable, NamedTuple

from ...model.usage import DETAILS, KEYS, MEASURES, OUTCOMES
from ...model.users import canonical_user
from ..ledger.records import Charge, Rows, Weights

_CPU, _GPU, _WEIGHTED, _STARTED, _WAIT = range(5)
_USED, _MEASURED = MEASURES.index("cpu_used_seconds"), MEASURES.index("cpu_measured_seconds")
_BILLING, _MEMORY, _SHARDS, _LIMIT, _LIMIT_USED = map(MEASURES.index, DETAILS)
_ENDED = {outcome: MEASURES.index(f"jobs_{outcome}") for outcome in OUTCOMES}
_GUARDED = (_CPU, _GPU, _STARTED, *_ENDED.values())
_USER, _QOS = KEYS.index("user"), KEYS.index("qos")


class Merged(NamedTuple):
    rows: Rows
    charges: list[Charge]
    has_kept: bool = False
    """Whether the day holds something that Slurm no longer shows."""
    is_revised: bool = False
    """Whether Slurm now gives other hours, or another owner, for a job that had ended."""


def rows_of(charges: Iterable[Charge], weights: Sequence[Weights]) -> Rows:
    changes = [each.since for each in weights]
    parts: dict[int, Rows] = defaultdict(lambda: defaultdict(_zeros))
    for charge in charges:
        part = parts[bisect_right(changes, charge.since) - 1]
        row = part[(*charge.owner, charge.gpus[0][0])]
        row[_CPU] += charge.cpus * charge.seconds
        for kind, count in charge.gpus:
            part[(*charge.owner, kind)][_GPU] += count * charge.seconds
        if charge.wait is not None:
            row[_STARTED] += 1
            row[_WAIT] += charge.wait
        if charge.outcome:
            row[_ENDED[charge.outcome]] += charge.ended
        row[_USED] += charge.cpu_used
        row[_MEASURED] += charge.cpu_measured
        row[_BILLING] += charge.billing * (charge.seconds + charge.suspended)
        row[_MEMORY] += charge.memory_mib * (charge.seconds + charge.suspended)
        row[_SHARDS] += charge.shards * charge.seconds
        row[_LIMIT] += charge.limit
        row[_LIMIT_USED] += charge.limit_used
    rows: Rows = {}
    for at, part in parts.items():
        for key, row in part.items():
            row[_WEIGHTED] = weights[at].apply(key[-1], row[_GPU])
        rows = _sum(rows, part)
    return {key: row for key, row in rows.items() if any(row)}


def merge(
    old_rows: Rows,
    old: list[Charge],
    new: list[Charge],
    weights: Sequence[Weights],
    still_recorded: Callable[[list[Charge]], set[str]],
) -> Merged:
    """A record that Slurm shows replaces its charges, and one that Slurm has lost keeps them.

    A job that was running may rightly have left the day, since its start can move and its end can
    arrive late. `still_recorded` gives the ids of those that Slurm has not lost.
    """
    shown = {(each.id, each.submit) for each in new}
    missing = [each for each in old if (each.id, each.submit) not in shown]
    running = [each for each in missing if each.is_running]
    moved = still_recorded(running) if running else set()
    kept = [each for each in missing if not (each.is_running and each.id in moved)]
    # What the day held from before it had charges.
    rest = _excess(old_rows, rows_of(old, weights))
    ended = {(each.id, each.submit) for each in old if not each.is_running} & shown
    return Merged(
        _sum(rows_of(new + kept, weights), rest),
        new + kept,
        bool(kept or rest),
        _billed(old, ended) != _billed(new, ended),
    )


def merge_totals(
    old_rows: Rows,
    new: list[Charge],
    weights: Sequence[Weights],
    was_read_ahead: bool,
) -> Merged:
    """For a day that has only totals: no row falls, unless the fall has a plain cause."""
    rows = rows_of(new, weights)
    fresh = {key: row for key, row in rows.items() if key not in old_rows}
    rest: Rows = {}
    for key, excess in _excess(old_rows, rows).items():
        was = old_rows[key]
        now = rows.get(key, _zeros())
        lacks_ends = any(excess[at] for at in _ENDED.values())
        has_ended = not excess[_STARTED] and _unfinished(now) < _unfinished(was)
        is_corrected = not lacks_ends and (has_ended or was_read_ahead)
        is_renamed = key not in rows and any(
            _is_alias(key, other) and row[:_WEIGHTED] == was[:_WEIGHTED]
            for other, row in fresh.items()
        )
        if not (is_corrected or is_renamed):
            rest[key] = excess
    return Merged(_sum(rows, rest), new, bool(rest))


def without(rows: Rows, wrong: list[Charge], weights: Sequence[Weights]) -> Rows:
    """Return the rows less these charges. A row that cannot have had them stays as it is."""
    result = dict(rows)
    for key, amounts in rows_of(wrong, weights).items():
        row = rows.get(key)
        if row and row[_CPU] >= amounts[_CPU] and row[_GPU] >= amounts[_GPU]:
            result[key] = [max(0, had - amount) for had, amount in zip(row, amounts)]
    return result


def by_person(rows: Rows) -> Rows:
    """Return the rows with the spellings of each user's name added together."""
    result: Rows = {}
    for key, row in rows.items():
        person = _with_canonical_user(key)
        if person in result:
            row = [a + b for a, b in zip(result[person], row)]
        result[person] = row
    return result


def _with_canonical_user(key: tuple[str, ...]) -> tuple[str, ...]:
    return (*key[:_USER], canonical_user(key[_USER]), *key[_USER + 1 :])


def keep_cpu_time(old_rows: Rows, rows: Rows) -> None:
    """slurmdbd purges steps long before their jobs, and the CPU time is in the steps."""
    for key in old_rows.keys() & rows.keys():
        was, now = old_rows[key], rows[key]
        has_its_jobs = all(now[at] >= was[at] for at in (_CPU, *_ENDED.values()))
        if has_its_jobs and now[_MEASURED] < was[_MEASURED] >= was[_USED]:
            now[_USED], now[_MEASURED] = was[_USED], was[_MEASURED]


def hours_of(rows: Rows) -> Rows:
    """Return the CPU-seconds and GPU-seconds of the rows that have any."""
    return {key: row[:_WEIGHTED] for key, row in by_person(rows).items() if any(row[:_WEIGHTED])}


def falls(was: Rows, now: Rows) -> bool:
    """Takes what `hours_of` gives."""
    return any(a > b for key, row in was.items() for a, b in zip(row, now.get(key, (0, 0))))


def has_events(rows: Rows) -> bool:
    """Whether any job started or ended."""
    return any(row[at] for row in rows.values() for at in (_STARTED, *_ENDED.values()))


def _billed(charges: list[Charge], records: set[tuple[str, str]]) -> dict[object, int]:
    seconds: Counter[object] = Counter()
    for each in charges:
        if each.seconds and (each.id, each.submit) in records:
            held = each.cpus, each.gpus, each.billing, each.memory_mib, each.shards
            seconds[_with_canonical_user(each.owner), held] += each.seconds
    return dict(seconds)


def _excess(rows: Rows, over: Rows) -> Rows:
    found = {}
    for key, row in rows.items():
        excess = [max(0, a - b) for a, b in zip(row, over.get(key) or _zeros())]
        if any(excess[at] for at in _GUARDED):
            excess[_USED] = min(excess[_USED], excess[_MEASURED])
            found[key] = excess
    return found


def _unfinished(row: list[int]) -> int:
    return row[_STARTED] - sum(row[at] for at in _ENDED.values())


def _is_alias(key: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """sacct shows a user who has left by uid, and a QOS that was deleted by no name."""
    return all(
        a == b
        or (at == _USER and (a.isdecimal() or b.isdecimal()))
        or (at == _QOS and not (a and b))
        for at, (a, b) in enumerate(zip(_with_canonical_user(key), _with_canonical_user(other)))
    )


def _sum(rows: Rows, more: Rows) -> Rows:
    total = dict(rows)
    for key, row in more.items():
        total[key] = [a + b for a, b in zip(total[key], row)] if key in total else row
    return total


def _zeros() -> list[int]:
    return [0] * len(MEASURES)
