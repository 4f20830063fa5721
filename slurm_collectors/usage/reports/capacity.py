"""`usage capacity`: what the cluster had, against what jobs held."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, Optional

from ...errors import ConfigError
from ...model.usage import HOUR
from ..days import TIME_KEYS, time_labels
from ..ledger.queries import Query
from ..ledger.records import CLUSTER, Capacity, CapacitySeconds, ClusterPart
from . import clusters
from .options import Names, parse_keys
from .period import Period
from .render import Cell, Report
from .words import some_days

PARTS = ("partition", "gpu_type")
KEYS = ("cluster", *PARTS, *TIME_KEYS)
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
    "cpu_available_ratio",
    "gpu_available_ratio",
)
# What stands for a day whose capacity was not read as far as its jobs.
_UNREAD = Capacity(read_at=0, until=0, is_assumed=False, seconds={CLUSTER: CapacitySeconds()})

Figures = dict[str, Optional[float]]
"""By the names in FIGURES. One that does not apply is left out."""
Time = tuple[str, ...]
"""A row's values of those TIME_KEYS that `--by` has."""


class Held(NamedTuple):
    """What jobs held. The fields have the order of _HELD_MEASURES."""

    cpu_seconds: int = 0
    gpu_seconds: int = 0
    shard_seconds: int = 0


_HELD_MEASURES = ("cpu_seconds", "gpu_seconds", "shard_seconds")


class _Share(NamedTuple):
    """What one cluster adds to a row."""

    seconds: CapacitySeconds
    held: Held
    days_assumed: int


class CapacityReport:
    """Checks the options when it is made, and makes the report when it is called."""

    def __init__(self, by: Names = None) -> None:
        self._by = parse_keys(by, KEYS, "cluster")
        parts = [key for key in self._by if key in PARTS]
        if len(parts) > 1:
            raise ConfigError("--by takes one of partition and gpu_type, not both")
        self._kind = parts[0] if parts else "cluster"
        self._time_keys = [key for key in self._by if key in TIME_KEYS]

    def __call__(self, *periods: Period) -> Report:
        gpus_known = True
        shares_by_row: dict[tuple[str, ...], list[_Share]] = defaultdict(list)
        total_shares = []
        for period in periods:
            period.note_gaps()
            if not period.knows_gpus():
                gpus_known = False
            if period.days:
                total_shares.append(self._add_shares(period, shares_by_row))

        rows: list[list[Cell]] = []
        for key, shares in sorted(shares_by_row.items()):
            rows.append([*key, *_cells(_figures(shares, self._kind, gpus_known))])
        total = _figures(total_shares, "cluster", gpus_known)
        hidden = [name for name in FIGURES if self._is_hidden(name, total)]
        heading = clusters.heading(periods, "Capacity")
        return Report(self._by, FIGURES, rows, _cells(total), heading, hidden)

    def _add_shares(
        self, period: Period, shares_by_row: dict[tuple[str, ...], list[_Share]]
    ) -> _Share:
        """Add one cluster to the rows, and return its share of the total."""
        days = _capacity_by_day(period, self._kind)
        days_by_time = self._days_by_time(days)
        held_by_row = self._held_by_row(period)
        is_overfull = False
        for name, time in {*held_by_row, *self._rows_with_nodes(days_by_time)}:
            if self._kind == "gpu_type" and not name:
                continue  # These are the jobs with no GPU.
            held = held_by_row.get((name, time), Held())
            share = _share(days_by_time[time], ClusterPart(self._kind, name), held)
            if _is_overfull(_figures([share], self._kind, period.knows_gpus())):
                is_overfull = True
            keys = dict(zip(self._time_keys, time))
            keys[self._kind] = name
            keys["cluster"] = period.cluster
            shares_by_row[tuple(keys[key] for key in self._by)].append(share)

        all_held = Held(*[sum(column) for column in zip(*held_by_row.values())])
        self._note_unknown_days(period, days)
        if all_held.shard_seconds:
            period.note(
                "a GPU that ran only shards does not count as allocated",
                plain="A GPU that several small jobs shared counts as idle.",
            )
        if is_overfull:
            period.note(
                "jobs held more than was configured, so a ratio was cut to 1: the nodes are"
                " oversubscribed, or their history is incomplete",
                plain="Jobs held more than the cluster is recorded to have had, as happens when"
                " they share CPUs. A share above 100% is shown as 100%.",
            )
        return _share(list(days.values()), CLUSTER, all_held)

    def _days_by_time(self, days: dict[date, Capacity]) -> dict[Time, list[Capacity]]:
        days_by_time: dict[Time, list[Capacity]] = defaultdict(list)
        for day, capacity in days.items():
            labels = time_labels(str(day))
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
            period.note(
                f"the ledger lacks the capacity of {_some_days(unread)}; {advice}",
                plain=f"The size of the cluster is not on record for {some_days(unread)}.",
            )

        read = {day: capacity for day, capacity in days.items() if capacity is not _UNREAD}
        lost = [day for day, capacity in read.items() if capacity.seconds[CLUSTER].cpu_down is None]
        if lost:
            period.note(
                f"slurmdbd had purged or never had the events of {_some_days(lost)}",
                plain="It is not wholly on record which machines were in service on"
                f" {some_days(lost)}.",
            )
        unreserved = []
        for day, capacity in read.items():
            seconds = capacity.seconds[CLUSTER]
            if seconds.cpu_down is not None and seconds.cpu_planned_down is None:
                unreserved.append(day)
        if unreserved:
            period.note(
                f"planned down time is not known on {_some_days(unreserved)}: slurmdbd had purged"
                " its reservations (PurgeResvAfter), or hides them from the user who syncs"
                " (PrivateData)",
                plain=f"Maintenance is not on record for {some_days(unreserved)}, so any is shown"
                " as idle time.",
            )
        assumed = [day for day, capacity in read.items() if capacity.is_assumed]
        if assumed and self._kind == "partition":
            period.note(
                f"partition sizes on {_some_days(assumed)}, are assumed from the nearest day"
                " on which they were recorded",
                plain=f"The sizes of the partitions on {some_days(assumed)} are estimated from"
                " those of other days.",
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


def _share(days: Sequence[Capacity], part: ClusterPart, held: Held) -> _Share:
    days_assumed = len([day for day in days if day.is_assumed])
    return _Share(_summed_seconds(days, part), held, days_assumed)


def _figures(shares: Sequence[_Share], kind: str, gpus_known: bool) -> Figures:
    """Return a row's figures. One that any of its clusters does not know is not known."""
    sums = []
    for values in zip(*[share.seconds for share in shares]):
        sums.append(None if None in values else sum(values))
    seconds = CapacitySeconds(*sums)
    figures: Figures = {"days_assumed": 0}
    if kind != "gpu_type":
        held = sum(share.held.cpu_seconds for share in shares)
        figures.update(
            _figures_of(
                "cpu", seconds.cpu_configured, seconds.cpu_down, seconds.cpu_planned_down, held
            )
        )
    if gpus_known:
        held = sum(share.held.gpu_seconds for share in shares)
        figures.update(
            _figures_of(
                "gpu", seconds.gpu_configured, seconds.gpu_down, seconds.gpu_planned_down, held
            )
        )
    if kind == "partition":
        figures["days_assumed"] = max(share.days_assumed for share in shares)
    return figures


def _figures_of(
    resource: str, configured: int | None, down: int | None, planned_down: int | None, held: int
) -> Figures:
    """Return the figures of `cpu` or of `gpu`, from their seconds."""
    available_ratio = None
    if configured and down is not None and planned_down is not None:
        available_ratio = _ratio(max(0, configured - down - planned_down), configured)
    return {
        f"{resource}_hours_configured": _in_hours(configured),
        f"{resource}_hours_down": _in_hours(down),
        f"{resource}_hours_planned_down": _in_hours(planned_down),
        f"{resource}_hours_allocated": _in_hours(held),
        f"{resource}_allocated_ratio": _ratio(held, configured),
        f"{resource}_available_ratio": available_ratio,
    }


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


def _ratio(seconds: int, configured: int | None) -> float | None:
    if not configured:
        return None
    return round(min(1.0, seconds / configured), 4)


def _cells(figures: Figures) -> list[Cell]:
    return [figures.get(name) for name in FIGURES]


def _some_days(days: Sequence[date]) -> str:
    return f"{len(days):,} of these days, from {days[0]} to {days[-1]}"
