"""Each day's configured and down time, from slurmdbd's events."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from ... import hostlists
from ...config.values import DAY
from ...errors import SourceError
from ...model.usage import Event
from ...sources.commands.accounting import Accounting
from ..days import Calendar
from ..ledger.records import CAPACITY, CLUSTER, Capacity, NodeGroup, Rows
from ..ledger.store import Ledger
from .daily_charges import gpus_of
from .daily_rows import hours_of
from .layouts import LayoutHistory
from .purges import cutoff_at

_CONFIGURED, _DOWN, _PLANNED_DOWN = 0, 2, 4
"""Where the CPUs' seconds are in CAPACITY. The GPUs' follow."""

log = logging.getLogger(__name__)


def record(
    ledger: Ledger,
    accounting: Accounting,
    calendar: Calendar,
    now: int,
    late_days: int,
    forced_days: set[date],
) -> None:
    """Gives each day whose jobs were read since the last time its capacity, up to that reading."""
    days, known = ledger.days(), ledger.capacity(date.min, date.max)
    due = [day for day in days if day not in known or known[day].read_at != days[day].read_at]
    purged_before = cutoff_at(accounting.events_kept_for(), calendar, now)
    kept = []
    for _, grouped in groupby(due, lambda day: (day.year, day.month)):
        month = list(grouped)
        start, end = calendar.start(month[0]), calendar.end(month[-1])
        history = LayoutHistory(ledger.layouts(start))
        counter = CapacityCounter(accounting.events(start, end), history)
        olds = ledger.capacity(month[0], month[-1], "partition", "gpu_type")
        with ledger.writing():
            for day in month:
                start, end, read_at = calendar.start(day), calendar.end(day), days[day].read_at
                new, covered = counter.capacity(start, min(end, read_at), read_at)
                is_purged = start < purged_before
                # Before its first event the cluster had no capacity, but no jobs either.
                if covered < new.until - start and (is_purged or _exceeds(ledger.rows(day), new)):
                    new = new._replace(seconds={CLUSTER: [None] * len(CAPACITY)})
                for seconds in new.seconds.values() if is_purged else ():
                    seconds[_DOWN:] = [None] * len(seconds[_DOWN:])
                old = None if day in forced_days else olds.get(day)
                if old and old.until == end and end <= old.read_at <= now:
                    is_final = old.read_at >= end + late_days * DAY
                    if (is_purged or is_final) and _has_lost(old, new):
                        new = old._replace(read_at=read_at)
                        kept.append(day)
                ledger.put_capacity(day, new)
    if kept:
        log.warning(
            "Slurm no longer has all the events of %d of the days from %s to %s, so the ledger"
            " kept their capacity; --force takes only what Slurm has",
            *(len(kept), kept[0], kept[-1]),
        )


def _exceeds(rows: Rows, capacity: Capacity) -> bool:
    held = sum(cpu_seconds for cpu_seconds, _ in hours_of(rows).values())
    return held > (capacity.seconds[CLUSTER][_CONFIGURED] or 0)


def _has_lost(old: Capacity, new: Capacity) -> bool:
    pairs = zip(old.seconds[CLUSTER], new.seconds[CLUSTER])
    return any(was is not None and (now is None or now < was) for was, now in pairs)


class CapacityCounter:
    def __init__(self, events: Iterable[Event], history: LayoutHistory) -> None:
        self._history = history
        # The event of a node that is in service only ends the one before it.
        self._events = [event for event in _one_at_a_time(events) if not event.is_in_service]
        self._groups = lru_cache(64)(self._count_groups)

    def capacity(self, start: int, end: int, read_at: int) -> tuple[Capacity, int]:
        """Also gives for how many of these seconds slurmdbd knows the cluster's size."""
        sums: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(CAPACITY))
        sums[CLUSTER], is_assumed = sums[CLUSTER], self._history.is_assumed(start, end)

        def add(key: tuple[str, str], part: int, cpus: int, gpus: int, seconds: int) -> None:
            sums[key][part] += cpus * seconds
            sums[key][part + 1] += gpus * seconds

        registered = list(_within([(start, end)], (e for e in self._events if not e.node)))
        spans = [(since, until) for _, since, until in registered]
        # As in sreport, a node can be down only while the cluster is known to exist.
        down = _within(spans, (e for e in self._events if e.node))
        for event, since, until in (*registered, *down):
            part = (_PLANNED_DOWN if event.is_planned else _DOWN) if event.node else _CONFIGURED
            add(CLUSTER, part, event.held.cpus, event.held.gpus, until - since)
            for kind, count in gpus_of(event.held.gpu_types) if event.held.gpus else ():
                add(("gpu_type", kind), part, 0, count, until - since)
            for at, seconds in self._history.cut(since, until):
                if event.node:
                    groups = {self._history.nodes(at).get(event.node): 1}
                else:
                    groups = self._groups(at, event.cluster_nodes)
                is_assumed = is_assumed or None in groups
                for group, count in groups.items():
                    for name in group.partitions if group else ():
                        assert group
                        add(("partition", name), part, group.cpus, group.gpus, count * seconds)
        capacity = Capacity(read_at, end, is_assumed, {key: [*each] for key, each in sums.items()})
        return capacity, sum(until - since for since, until in spans)

    def _count_groups(self, at: int, nodes: str) -> dict[NodeGroup | None, int]:
        try:
            return Counter(map(self._history.nodes(at).get, hostlists.expand(nodes)))
        except ValueError as error:
            raise SourceError(f"cannot read the nodes of a cluster event: {error}") from None


def _one_at_a_time(events: Iterable[Event]) -> Iterator[Event]:
    """An event ends where the node's next one starts, even if slurmdbd never closed it."""
    ordered = sorted(events, key=attrgetter("node", "start"))
    for event, after in zip(ordered, [*ordered[1:], None]):
        if after and after.node == event.node and after.start < (event.end or after.start + 1):
            event = replace(event, end=after.start)
        yield event


def _within(
    spans: Sequence[tuple[int, int]], events: Iterable[Event]
) -> Iterator[tuple[Event, int, int]]:
    for event in events:
        for start, end in spans:
            since, until = max(start, event.start), min(end, event.end or end)
            if since < until:
                yield event, since, until
