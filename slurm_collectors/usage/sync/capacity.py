"""Each day's configured and down time, from slurmdbd's events."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from ... import hostlists
from ...config.values import DAY
from ...errors import SourceError
from ...model.usage import Event
from ..days import by_month
from ..ledger.records import CLUSTER, Capacity, CapacitySeconds, ClusterPart, NodeGroup
from .context import SyncContext
from .daily_charges import gpus_of
from .daily_rows import CPU_SECONDS
from .layouts import LayoutHistory
from .purges import cutoff_at

log = logging.getLogger(__name__)


def record(context: SyncContext, forced_days: set[date]) -> None:
    """Store the capacity of each day whose jobs have been read anew, up to that reading.

    A day keeps its old capacity if Slurm has lost events, unless it is one of `forced_days`.
    """
    ledger = context.ledger
    calendar = context.calendar
    days = ledger.days()
    known = ledger.capacity(date.min, date.max)
    due = [day for day in days if day not in known or known[day].read_at != days[day].read_at]
    purge_cutoff = cutoff_at(context.accounting.events_kept_for(), calendar, context.now)
    kept_days = []
    for month in by_month(due):
        start = calendar.start(month[0])
        events = context.accounting.events(start, calendar.end(month[-1]))
        counter = CapacityCounter(events, LayoutHistory(ledger.layouts(start)))
        old_capacities = ledger.capacity(month[0], month[-1], "partition", "gpu_type")
        with ledger.writing():
            for day in month:
                is_purged = calendar.start(day) < purge_cutoff
                capacity = _capacity_of(context, counter, day, days[day].read_at, is_purged)
                old = None if day in forced_days else old_capacities.get(day)
                if old and _is_settled(context, day, old, is_purged) and _has_lost(old, capacity):
                    capacity = old._replace(read_at=capacity.read_at)
                    kept_days.append(day)
                ledger.put_capacity(day, capacity)
    if kept_days:
        log.warning(
            "Slurm no longer has all the events of %d of the days from %s to %s, so the ledger"
            " kept their capacity; --force takes only what Slurm has",
            len(kept_days),
            kept_days[0],
            kept_days[-1],
        )


def _capacity_of(
    context: SyncContext, counter: CapacityCounter, day: date, read_at: int, is_purged: bool
) -> Capacity:
    """Return the day's capacity, with None for what slurmdbd's events cannot tell."""
    start = context.calendar.start(day)
    end = min(context.calendar.end(day), read_at)
    capacity, seconds_known = counter.capacity(start, end, read_at)
    # Before its first event the cluster had no capacity, but no jobs either.
    if seconds_known < end - start and (is_purged or _jobs_exceed(context, day, capacity)):
        return capacity._replace(seconds={CLUSTER: CapacitySeconds()})
    if is_purged:
        # The nodes' events may be gone, although the cluster's, which has not ended, is not.
        for part, seconds in capacity.seconds.items():
            capacity.seconds[part] = CapacitySeconds(seconds.cpu_configured, seconds.gpu_configured)
    return capacity


def _jobs_exceed(context: SyncContext, day: date, capacity: Capacity) -> bool:
    held = sum(row[CPU_SECONDS] for row in context.ledger.rows(day).values())
    return held > (capacity.seconds[CLUSTER].cpu_configured or 0)


def _is_settled(context: SyncContext, day: date, old: Capacity, is_purged: bool) -> bool:
    """Return whether the old capacity covers the whole day, and no late event could lower it."""
    end = context.calendar.end(day)
    was_read_whole = old.until == end and end <= old.read_at <= context.now
    is_final = old.read_at >= end + context.config.late_days * DAY
    return was_read_whole and (is_purged or is_final)


def _has_lost(old: Capacity, new: Capacity) -> bool:
    """Return whether any of the cluster's figures has fallen, or is no longer known."""
    for old_seconds, new_seconds in zip(old.seconds[CLUSTER], new.seconds[CLUSTER]):
        if old_seconds is None:
            continue
        if new_seconds is None or new_seconds < old_seconds:
            return True
    return False


class _EventSpan(NamedTuple):
    """The part of an event that lies in a span of time."""

    event: Event
    since: int
    until: int


class _Sums:
    """CPU-seconds and GPU-seconds, by the part of the cluster and by the state of its nodes."""

    def __init__(self) -> None:
        self._cpu: dict[ClusterPart, Counter[str]] = defaultdict(Counter)
        self._gpu: dict[ClusterPart, Counter[str]] = defaultdict(Counter)

    def add(self, part: ClusterPart, state: str, cpu_seconds: int, gpu_seconds: int) -> None:
        self._cpu[part][state] += cpu_seconds
        self._gpu[part][state] += gpu_seconds

    def by_part(self) -> dict[ClusterPart, CapacitySeconds]:
        """Return the sums. The cluster has its own even if nothing was added."""
        result = {}
        for part in (CLUSTER, *self._cpu):
            cpu = self._cpu[part]
            gpu = self._gpu[part]
            result[part] = CapacitySeconds(
                cpu_configured=cpu["configured"],
                gpu_configured=gpu["configured"],
                cpu_down=cpu["down"],
                gpu_down=gpu["down"],
                cpu_planned_down=cpu["planned_down"],
                gpu_planned_down=gpu["planned_down"],
            )
        return result


class CapacityCounter:
    """Sums events up for any span of time that they cover."""

    def __init__(self, events: Iterable[Event], layouts: LayoutHistory) -> None:
        self._layouts = layouts
        # The event of a node that is in service only ends the one before it.
        events = [event for event in _one_at_a_time(events) if not event.is_in_service]
        self._cluster_events = [event for event in events if not event.node]
        self._node_events = [event for event in events if event.node]
        self._nodes_by_group = lru_cache(maxsize=64)(self._count_nodes_by_group)

    def capacity(self, start: int, end: int, read_at: int) -> tuple[Capacity, int]:
        """Return the span's capacity, and for how many of its seconds the cluster is known."""
        sizes = list(_within([(start, end)], self._cluster_events))
        # As in sreport, a node can be down only while the cluster is known to exist.
        outages = list(_within([(size.since, size.until) for size in sizes], self._node_events))
        sums = _Sums()
        is_assumed = self._layouts.is_assumed(start, end)
        for span in sizes + outages:
            _add_to_cluster_and_gpu_types(sums, span)
            knows_every_node = self._add_to_partitions(sums, span)
            if not knows_every_node:
                is_assumed = True
        seconds_known = sum(size.until - size.since for size in sizes)
        return Capacity(read_at, end, is_assumed, sums.by_part()), seconds_known

    def _add_to_partitions(self, sums: _Sums, span: _EventSpan) -> bool:
        """Add the event's nodes to their partitions. Return whether the layouts have them all."""
        event = span.event
        state = _state_of(event)
        knows_every_node = True
        for layout, seconds in self._layouts.seconds_by_layout(span.since, span.until):
            if event.node:
                nodes_by_group = {self._layouts.groups_by_node(layout).get(event.node): 1}
            else:
                nodes_by_group = self._nodes_by_group(layout, event.cluster_nodes)
            for group, nodes in nodes_by_group.items():
                if group is None:
                    knows_every_node = False
                    continue
                node_seconds = nodes * seconds
                for name in group.partitions:
                    part = ClusterPart("partition", name)
                    sums.add(part, state, group.cpus * node_seconds, group.gpus * node_seconds)
        return knows_every_node

    def _count_nodes_by_group(self, layout: int, host_list: str) -> dict[NodeGroup | None, int]:
        """Return how many of the nodes each group has. Those in no group count under None."""
        try:
            groups = self._layouts.groups_by_node(layout)
            return Counter(map(groups.get, hostlists.expand(host_list)))
        except ValueError as error:
            raise SourceError(f"cannot read the nodes of a cluster event: {error}") from None


def _state_of(event: Event) -> str:
    if not event.node:
        return "configured"
    return "planned_down" if event.is_planned else "down"


def _add_to_cluster_and_gpu_types(sums: _Sums, span: _EventSpan) -> None:
    held = span.event.held
    state = _state_of(span.event)
    seconds = span.until - span.since
    sums.add(CLUSTER, state, held.cpus * seconds, held.gpus * seconds)
    if held.gpus:
        for gpu_type, count in gpus_of(held.gpu_types):
            sums.add(ClusterPart("gpu_type", gpu_type), state, 0, count * seconds)


def _one_at_a_time(events: Iterable[Event]) -> Iterator[Event]:
    """Give the events, each cut where its node's next starts, even if slurmdbd left it open."""
    ordered = sorted(events, key=attrgetter("node", "start"))
    for event, following in zip(ordered, [*ordered[1:], None]):
        if following and following.node == event.node:
            overlaps = not event.end or following.start < event.end
            if overlaps:
                event = replace(event, end=following.start)
        yield event


def _within(spans: Sequence[tuple[int, int]], events: Iterable[Event]) -> Iterator[_EventSpan]:
    """Give the parts of the events that lie in the spans, which are pairs of a start and an end."""
    for event in events:
        for start, end in spans:
            since = max(start, event.start)
            until = min(end, event.end or end)
            if since < until:
                yield _EventSpan(event, since, until)
