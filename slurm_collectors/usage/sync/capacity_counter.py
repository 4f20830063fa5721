"""Sums slurmdbd's events and maintenance reservations up into configured and down time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from ... import hostlists
from ...errors import SourceError
from ...model.usage import Event
from ..ledger.records import CLUSTER, Capacity, CapacitySeconds, ClusterPart, NodeGroup
from .daily_charges import gpus_of
from .layouts import LayoutHistory
from .maintenance import Maintenance, MaintenanceSpan, Resource


class _EventSpan(NamedTuple):
    """The part of an event that lies in a span of time."""

    event: Event
    since: int
    until: int


class _Sums:
    """CPU-seconds and GPU-seconds, by the part of the cluster and by the state of its nodes."""

    def __init__(self) -> None:
        self._seconds: dict[Resource, Counter[str]] = defaultdict(Counter)

    def add(self, part: ClusterPart, state: str, cpu_seconds: int, gpu_seconds: int) -> None:
        self._seconds[part, "cpu"][state] += cpu_seconds
        self._seconds[part, "gpu"][state] += gpu_seconds

    def add_maintenance(self, unused: Mapping[Resource, int], outages: _Sums) -> None:
        """Count reserved time as planned down, in place of the outages that lie within it."""
        for resource, seconds in self._seconds.items():
            within = outages._seconds[resource]
            out_of_service = within["down"] + within["planned_down"]
            seconds["down"] -= within["down"]
            seconds["planned_down"] += within["down"]
            in_service = unused.get(resource, 0) - out_of_service
            # A node may have more than the cluster's event counts, such as GPUs that are no TRES.
            room = seconds["configured"] - seconds["down"] - seconds["planned_down"]
            seconds["planned_down"] += max(0, min(in_service, room))

    def by_part(self) -> dict[ClusterPart, CapacitySeconds]:
        """Return the sums. The cluster has its own even if nothing was added."""
        result = {}
        for part in (CLUSTER, *(part for part, _ in self._seconds)):
            cpu = self._seconds[part, "cpu"]
            gpu = self._seconds[part, "gpu"]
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

    def __init__(
        self,
        events: Iterable[Event],
        layouts: LayoutHistory,
        maintenance: Maintenance | None = None,
    ) -> None:
        self._layouts = layouts
        self._maintenance = maintenance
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
        if self._maintenance:
            for size in sizes:
                for reserved in self._maintenance.spans(size.event, size.since, size.until):
                    sums.add_maintenance(reserved.unused, self._outages_in(reserved))
        seconds_known = sum(size.until - size.since for size in sizes)
        return Capacity(read_at, end, is_assumed, sums.by_part()), seconds_known

    def _outages_in(self, reserved: MaintenanceSpan) -> _Sums:
        """Return the sums of the reserved nodes' events, for as long as they were reserved."""
        sums = _Sums()
        events = [event for event in self._node_events if event.node in reserved.nodes]
        for span in _within([(reserved.since, reserved.until)], events):
            _add_to_cluster_and_gpu_types(sums, span)
            self._add_to_partitions(sums, span)
        return sums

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
