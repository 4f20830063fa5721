"""`usage capacity`: what the cluster had, against what jobs held."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, Optional

from ...errors import ConfigError
from ...model.usage import HOUR
from ..days import month_text
from ..ledger.queries import Query
from ..ledger.records import CLUSTER, Capacity, CapacitySeconds, ClusterPart
from .options import Names, parse_keys
from .period import Period
from .render import Cell, Report

KINDS = ("cluster", "partition", "gpu_type")
KEYS = (*KINDS, "month", "day")
FIGURES = (
    "cpu_hours_configured",
    "cpu_hours_down",
    "cpu_hours_allocated",
    "cpu_allocated_ratio",
    "gpu_hours_configured",
    "gpu_hours_down",
    "gpu_hours_allocated",
    "gpu_allocated_ratio",
    "cpu_hours_planned_down",
    "gpu_hours_planned_down",
    "days_assumed",
)
# What stands for a day whose capacity was not read as far as its jobs.
_UNREAD = Capacity(read_at=0, until=0, is_assumed=False, seconds={CLUSTER: CapacitySeconds()})

Figures = dict[str, Optional[float]]
"""By the names in FIGURES. One that does not apply is left out."""
Time = tuple[str, ...]
"""A row's month or day, or both, or neither, as `--by` has them."""


class Held(NamedTuple):
    """What jobs held. The fields have the order of _HELD_MEASURES."""

    cpu_seconds: int = 0
    gpu_seconds: int = 0
    shard_seconds: int = 0


_HELD_MEASURES = ("cpu_seconds", "gpu_seconds", "shard_seconds")


class CapacityReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(self, by: Names = None) -> None:
        self._by = parse_keys(by, KEYS, "cluster")
        kinds = [key for key in self._by if key in KINDS]
        if len(kinds) > 1:
            raise ConfigError(f"--by takes one of {', '.join(KINDS)}, with or without month or day")
        self._kind = kinds[0] if kinds else "cluster"
        self._time_keys = [key for key in self._by if key not in KINDS]

    def __call__(self, period: Period) -> Report:
        period.note_gaps()
        gpus_known = period.knows_gpus()
        days = _capacity_by_day(period, self._kind)
        days_by_time = self._days_by_time(days)
        held_by_row = self._held_by_row(period)

        rows: list[list[Cell]] = []
        is_overfull = False
        for name, time in {*held_by_row, *self._rows_with_nodes(days_by_time)}:
            if self._kind == "gpu_type" and not name:
                continue  # These are the jobs with no GPU.
            held = held_by_row.get((name, time), Held())
            figures = _figures(days_by_time[time], ClusterPart(self._kind, name), held, gpus_known)
            if _is_overfull(figures):
                is_overfull = True
            keys = dict(zip(self._time_keys, time))
            keys[self._kind] = name or period.cluster
            rows.append([keys[key] for key in self._by] + _cells(figures))
        rows.sort(key=lambda row: row[: len(self._by)])

        all_held = Held(*[sum(column) for column in zip(*held_by_row.values())])
        total = _figures(list(days.values()), CLUSTER, all_held, gpus_known)
        self._note_unknown_days(period, days)
        if all_held.shard_seconds:
            period.note("a GPU that ran only shards does not count as allocated")
        if is_overfull:
            period.note(
                "jobs held more than was configured, so a ratio was cut to 1: the nodes are"
                " oversubscribed, or their history is incomplete"
            )
        hidden = [name for name in FIGURES if self._is_hidden(name, total)]
        return Report(self._by, FIGURES, rows, _cells(total), period.heading("Capacity"), hidden)

    def _days_by_time(self, days: dict[date, Capacity]) -> dict[Time, list[Capacity]]:
        days_by_time: dict[Time, list[Capacity]] = defaultdict(list)
        for day, capacity in days.items():
            labels = {"day": str(day), "month": month_text(str(day))}
            days_by_time[tuple(labels[key] for key in self._time_keys)].append(capacity)
        return days_by_time

    def _held_by_row(self, period: Period) -> dict[tuple[str, Time], Held]:
        """Return what jobs held, by the name of the partition or GPU type and by time."""
        by = list(self._time_keys)
        if self._kind != "cluster":
            by.insert(0, self._kind)
        held_by_row = {}
        query = Query(by, period.first, period.last, _HELD_MEASURES)
        for key, seconds in period.ledger.sorted_sums(query):
            if self._kind == "cluster":
                key = (CLUSTER.name, *key)
            name, *time = key
            held_by_row[name, tuple(time)] = Held(*seconds)
        return held_by_row

    def _rows_with_nodes(self, days_by_time: dict[Time, list[Capacity]]) -> set[tuple[str, Time]]:
        """Return each name and time that has a capacity, even if no job ran there."""
        rows: set[tuple[str, Time]] = set()
        for time, days in days_by_time.items():
            for day in days:
                rows.update((part.name, time) for part in day.seconds if part.kind == self._kind)
        return rows

    def _is_hidden(self, column: str, total: Figures) -> bool:
        """Return whether a table leaves the column out, as having nothing to show."""
        if column.endswith(("planned_down", "assumed")) and not total.get(column):
            return True
        if self._kind == "gpu_type":
            return column.startswith("cpu")
        return column.startswith("gpu") and total.get("gpu_hours_configured") == 0

    def _note_unknown_days(self, period: Period, days: dict[date, Capacity]) -> None:
        unread = [day for day, capacity in days.items() if capacity is _UNREAD]
        if unread:
            advice = "`usage sync` reads it"
            if period.header and period.header.capacity_error:
                advice = f"the last sync failed to read it: {period.header.capacity_error}"
            period.note(f"the ledger lacks the capacity of {_some_days(unread)}; {advice}")

        read = {day: capacity for day, capacity in days.items() if capacity is not _UNREAD}
        lost = [day for day, capacity in read.items() if None in capacity.seconds[CLUSTER]]
        if lost:
            period.note(f"slurmdbd had purged or never had the events of {_some_days(lost)}")
        assumed = [day for day, capacity in read.items() if capacity.is_assumed]
        if assumed and self._kind == "partition":
            period.note(
                f"partition sizes on {_some_days(assumed)}, are assumed from the nearest day"
                " on which they were recorded"
            )


def _capacity_by_day(period: Period, kind: str) -> dict[date, Capacity]:
    stored = period.ledger.capacity(period.first, period.last, kind)
    days = {}
    for day, status in period.days.items():
        jobs_read_until = min(status.read_at, period.calendar.end(day))
        if day in stored and stored[day].until == jobs_read_until:
            days[day] = stored[day]
        else:
            days[day] = _UNREAD
    return days


def _figures(days: Sequence[Capacity], part: ClusterPart, held: Held, gpus_known: bool) -> Figures:
    """Return the figures of one part of the cluster over these days."""
    seconds = _summed_seconds(days, part)
    figures: Figures = {"days_assumed": 0}
    if part.kind != "gpu_type":
        figures["cpu_hours_configured"] = _in_hours(seconds.cpu_configured)
        figures["cpu_hours_down"] = _in_hours(seconds.cpu_down)
        figures["cpu_hours_planned_down"] = _in_hours(seconds.cpu_planned_down)
        figures["cpu_hours_allocated"] = _in_hours(held.cpu_seconds)
        figures["cpu_allocated_ratio"] = _ratio(held.cpu_seconds, seconds.cpu_configured)
    if gpus_known:
        figures["gpu_hours_configured"] = _in_hours(seconds.gpu_configured)
        figures["gpu_hours_down"] = _in_hours(seconds.gpu_down)
        figures["gpu_hours_planned_down"] = _in_hours(seconds.gpu_planned_down)
        figures["gpu_hours_allocated"] = _in_hours(held.gpu_seconds)
        figures["gpu_allocated_ratio"] = _ratio(held.gpu_seconds, seconds.gpu_configured)
    if part.kind == "partition":
        figures["days_assumed"] = len([day for day in days if day.is_assumed])
    return figures


def _summed_seconds(days: Sequence[Capacity], part: ClusterPart) -> CapacitySeconds:
    """Sum a part's capacity up. A figure is known only if the cluster's is known on every day.

    A partition or a GPU type that has jobs, but no node that we know of, has no known capacity.
    """
    of_part = [day.seconds[part] for day in days if part in day.seconds]
    if not of_part:
        return CapacitySeconds()
    of_cluster = [day.seconds[CLUSTER] for day in days]
    sums: list[int | None] = []
    # Each step takes one field of CapacitySeconds, with its value on every day.
    for part_values, cluster_values in zip(zip(*of_part), zip(*of_cluster)):
        if None in cluster_values:
            sums.append(None)
        else:
            sums.append(sum(value or 0 for value in part_values))
    return CapacitySeconds(*sums)


def _is_overfull(figures: Figures) -> bool:
    for resource in ("cpu", "gpu"):
        allocated = figures.get(f"{resource}_hours_allocated") or 0
        configured = figures.get(f"{resource}_hours_configured")
        if configured is not None and allocated > configured:
            return True
    return False


def _in_hours(seconds: int | None) -> float | None:
    return None if seconds is None else round(seconds / HOUR, 6)


def _ratio(allocated: int, configured: int | None) -> float | None:
    if not configured:
        return None
    return round(min(1.0, allocated / configured), 4)


def _cells(figures: Figures) -> list[Cell]:
    return [figures.get(name) for name in FIGURES]


def _some_days(days: Sequence[date]) -> str:
    return f"{len(days):,} of these days, from {days[0]} to {days[-1]}"
