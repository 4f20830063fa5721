"""`usage capacity`: what the cluster had, against what jobs held."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any, Optional

from ...errors import ConfigError
from ...model.usage import HOUR
from ..ledger.queries import Query
from ..ledger.records import CAPACITY, CLUSTER, Capacity
from .options import Names, keys_of
from .period import Period
from .render import Cell, Report

PARTS = ("cluster", "partition", "gpu_type")
KEYS = (*PARTS, "month", "day")
FIGURES = (
    *("cpu_hours_configured", "cpu_hours_down", "cpu_hours_allocated", "cpu_allocated_ratio"),
    *("gpu_hours_configured", "gpu_hours_down", "gpu_hours_allocated", "gpu_allocated_ratio"),
    *("cpu_hours_planned_down", "gpu_hours_planned_down", "days_assumed"),
)
_HELD = ("cpu_seconds", "gpu_seconds", "shard_seconds")
_UNKNOWN: list[Optional[int]] = [None] * len(CAPACITY)

Key = tuple[str, ...]


class Capacities:
    def __init__(self, by: Names = None) -> None:
        self._by = keys_of(by, KEYS, "cluster")
        self._part, *more = [key for key in self._by if key in PARTS] or ["cluster"]
        if more:
            raise ConfigError(f"--by takes one of {', '.join(PARTS)}, with or without month or day")
        self._times = [key for key in self._by if key not in PARTS]

    def __call__(self, period: Period) -> Report:
        period.note_gaps()
        part, gpus_known, days = self._part, period.knows_gpus(), _days(period, self._part)
        by = [part] * (part != "cluster") + self._times
        sums = period.book.sorted_sums(Query(by, period.first, period.last, _HELD))
        held = {("",) * (part == "cluster") + key: values for key, values in sums}
        spans: dict[Key, list[Capacity]] = defaultdict(list)
        for day, capacity in days.items():
            spans[tuple(str(day)[: 7 if key == "month" else 10] for key in self._times)].append(
                capacity
            )
        had = (
            (name, *when)
            for when, some in spans.items()
            for capacity in some
            for kind, name in capacity.seconds
            if kind == part
        )
        rows = []
        for name, *when in {*held, *had}:
            if name or part != "gpu_type":
                seconds = held.get((name, *when), [0, 0, 0])
                figures = _figures(spans[tuple(when)], (part, name), seconds, gpus_known)
                keys = {part: name or period.cluster, **dict(zip(self._times, when))}
                rows.append([*(keys[key] for key in self._by), *figures])
        rows.sort(key=lambda row: row[: len(self._by)])
        every = [sum(values[at] for values in held.values()) for at in range(len(_HELD))]
        whole = _figures(list(days.values()), CLUSTER, every, gpus_known)
        self._note(period, days, has_shards=bool(every[2]))
        if any(_is_overfull(dict(zip(FIGURES[::-1], row[::-1]))) for row in rows):
            period.note(
                "jobs held more than was configured, so a ratio was cut to 1: the nodes are"
                " oversubscribed, or their history is incomplete"
            )
        total = dict(zip(FIGURES, whole))
        hidden = [
            name
            for name in FIGURES
            if (name.startswith("cpu") and part == "gpu_type")
            or (
                name.startswith("gpu") and total["gpu_hours_configured"] == 0 and part != "gpu_type"
            )
            or (name.endswith(("planned_down", "assumed")) and not total[name])
        ]
        return Report(self._by, FIGURES, rows, whole, period.heading("Capacity"), hidden)

    def _note(self, period: Period, days: dict[date, Capacity], has_shards: bool) -> None:
        def dates(found: Sequence[date]) -> str:
            return f"{len(found):,} of these days, from {found[0]} to {found[-1]}"

        error = period.header and period.header.capacity_error
        if unread := [day for day, each in days.items() if not each.read_at]:
            why = f"the last sync failed to read it: {error}" if error else "`usage sync` reads it"
            period.note(f"the ledger lacks the capacity of {dates(unread)}; {why}")
        read = {day: each for day, each in days.items() if each.read_at}
        if lost := [day for day, each in read.items() if None in each.seconds[CLUSTER]]:
            period.note(f"slurmdbd had purged or never had the events of {dates(lost)}")
        assumed = [day for day, each in read.items() if each.is_assumed]
        if assumed and self._part == "partition":
            period.note(
                f"no sync saw which nodes the partitions had on {dates(assumed)}, so those that"
                " the nearest sync saw are assumed"
            )
        if has_shards:
            period.note("a GPU that ran only shards does not count as allocated")


def _is_overfull(row: dict[str, Any]) -> bool:
    pairs = ((row[f"{x}_hours_allocated"], row[f"{x}_hours_configured"]) for x in ("cpu", "gpu"))
    return any(had is not None and held > had for held, had in pairs)


def _days(period: Period, part: str) -> dict[date, Capacity]:
    """A day whose capacity was not read as far as its jobs has none."""
    stored = period.book.capacity(period.first, period.last, part)
    days = dict.fromkeys(period.days, Capacity(0, 0, False, {CLUSTER: _UNKNOWN}))
    for day, about in period.days.items():
        if day in stored and stored[day].until == min(about.read_at, period.calendar.end(day)):
            days[day] = stored[day]
    return days


def _figures(
    days: Sequence[Capacity], key: tuple[str, str], held: Sequence[int], gpus_known: bool
) -> list[Cell]:
    """A partition or a type that has jobs, but no node that we know of, has no known capacity."""
    own = [each.seconds[key] for each in days if key in each.seconds]
    cells: dict[str, Cell] = {}
    for at, resource in enumerate(("cpu", "gpu")):
        if (key[0] == "gpu_type", not gpus_known)[at]:
            continue
        configured, down, planned_down = (
            sum(each[part] or 0 for each in own)
            if own and all(each.seconds[CLUSTER][part] is not None for each in days)
            else None
            for part in range(at, len(CAPACITY), 2)
        )
        parts = {"configured": configured, "down": down, "planned_down": planned_down}
        for name, seconds in {**parts, "allocated": held[at]}.items():
            cells[f"{resource}_hours_{name}"] = (
                None if seconds is None else round(seconds / HOUR, 6)
            )
        if configured:
            cells[f"{resource}_allocated_ratio"] = round(min(1.0, held[at] / configured), 4)
    cells["days_assumed"] = sum(each.is_assumed for each in days) if key[0] == "partition" else 0
    return list(map(cells.get, FIGURES))
