"""The CPU and GPU time that maintenance reservations kept from jobs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ... import hostlists
from ...model.jobs import Resources
from ...model.nodes import UNTYPED, Node
from ...model.usage import Event, Run
from ...sources.commands.accounting import Accounting, TooWideError
from ...sources.commands.reservations import Reservation
from ..ledger.records import CLUSTER, ClusterPart, NodeGroup
from .daily_charges import gpus_of
from .layouts import LayoutHistory
from .windows import SHORTEST_WINDOW

Resource = tuple[ClusterPart, str]
"""A part of the cluster, and `cpu` or `gpu`."""
_Amounts = defaultdict[Resource, float]


class MaintenanceSpan(NamedTuple):
    """A time in which the same nodes were reserved."""

    since: int
    until: int
    nodes: set[str]
    unused: dict[Resource, int]
    """The reserved seconds that no job held, whether the nodes were up or down."""


class Maintenance:
    """Works out what the reservations cover, and asks sacct for the jobs that ran there."""

    def __init__(
        self,
        reservations: Sequence[Reservation],
        layouts: LayoutHistory,
        present_nodes: Iterable[Node],
        accounting: Accounting,
    ) -> None:
        self._reservations = reservations
        self._layouts = layouts
        self._present_nodes = {node.name: node for node in present_nodes}
        self._accounting = accounting

    def spans(self, cluster: Event, start: int, end: int) -> Iterator[MaintenanceSpan]:
        """Give the reserved spans of a time that one cluster event covers. No two overlap."""
        edges = {start, end}
        for reservation in self._reservations:
            edges.update(
                edge for edge in (reservation.start, reservation.end) if start < edge < end
            )
        ordered = sorted(edges)
        for since, next_edge in zip(ordered, ordered[1:]):
            active = [each for each in self._reservations if each.start <= since < each.end]
            if not active:
                continue
            for layout, seconds in self._layouts.seconds_by_layout(since, next_edge):
                groups = self._layouts.groups_by_node(layout)
                hardware = _Hardware(cluster, groups, self._present_nodes)
                yield self._span(hardware, active, since, since + seconds)
                since += seconds

    def _span(
        self, hardware: _Hardware, reservations: list[Reservation], since: int, until: int
    ) -> MaintenanceSpan:
        sizes: dict[str, _Size] = {}
        whole_nodes: set[str] = set()
        for reservation in reservations:
            sizes.update(hardware.sizes(reservation))
            if hardware.has_whole_nodes(reservation):
                whole_nodes.update(reservation.nodes)
        nodes = set(sizes)

        reserved = hardware.total({node: sizes[node] for node in whole_nodes})
        for reservation in reservations:
            # This adds the reservations of only some cores.
            shared_nodes = reservation.nodes - whole_nodes
            hardware.add(reserved, reservation.held, shared_nodes, 1 / len(reservation.nodes))

        held: _Amounts = defaultdict(float)
        for run, run_nodes, seconds in self._runs_on(nodes, since, until):
            hardware.add(held, run.held, run_nodes & nodes, seconds / len(run_nodes))

        unused = {}
        for resource, size in hardware.total(sizes).items():
            # Where only some cores are reserved, jobs are taken to fill the others first.
            free_seconds = size * (until - since) - held[resource]
            reserved_seconds = reserved[resource] * (until - since)
            unused[resource] = max(0, round(min(reserved_seconds, free_seconds)))
        return MaintenanceSpan(since, until, nodes, unused)

    def _runs_on(
        self, nodes: set[str], since: int, until: int
    ) -> list[tuple[Run, set[str], float]]:
        """Return each run on any of the nodes, with all its nodes and its seconds in the span."""
        found = []
        try:
            for run in self._accounting.runs_running(since, until):
                run_nodes = set(hostlists.of_job(run.nodes))
                if run.start is not None and not run_nodes.isdisjoint(nodes):
                    seconds = min(until, run.end or until) - max(since, run.start)
                    found.append((run, run_nodes, seconds))
        except TooWideError:
            if until - since <= SHORTEST_WINDOW:
                raise
            middle = (since + until) // 2
            return self._runs_on(nodes, since, middle) + self._runs_on(nodes, middle, until)

        suspended = [run for run, _, _ in found if run.was_suspended]
        pauses = self._accounting.suspended(suspended, since, until)
        paused = {(run.id, run.submit): pause for run, pause in zip(suspended, pauses)}
        return [
            (run, run_nodes, max(0, seconds - paused.get((run.id, run.submit), 0)))
            for run, run_nodes, seconds in found
        ]


class _Size(NamedTuple):
    """What one node has."""

    resources: Resources
    fraction: float = 1
    """Less than 1 if `resources` are those of several nodes, whose own sizes are not known."""


class _Hardware:
    """The cluster's nodes at one time. A reservation's record has only the sum of their CPUs."""

    def __init__(
        self, cluster: Event, groups: Mapping[str, NodeGroup], present_nodes: Mapping[str, Node]
    ) -> None:
        self._cluster = cluster
        self._groups = groups
        self._present_nodes = present_nodes
        self._tracked_types = dict(gpus_of(cluster.held.gpu_types))

    def has_whole_nodes(self, reservation: Reservation) -> bool:
        """Return whether the reservation has all of its nodes' CPUs, and so their GPUs too."""
        cpus_of_nodes = min(self._known_cpus(reservation), self._cluster.held.cpus)
        return reservation.held.cpus >= cpus_of_nodes

    def sizes(self, reservation: Reservation) -> dict[str, _Size]:
        """Return each node's size. Those that no sync saw share the CPUs that are left over."""
        unknown_nodes = [node for node in reservation.nodes if node not in self._groups]
        left_over = Resources(cpus=max(0, reservation.held.cpus - self._known_cpus(reservation)))
        sizes = {}
        for node in reservation.nodes:
            if node in self._groups:
                group = self._groups[node]
                gpu_types = self._gpu_types(node, group.gpus)
                sizes[node] = _Size(Resources(group.cpus, 0, group.gpus, gpu_types))
            else:
                sizes[node] = _Size(left_over, 1 / len(unknown_nodes))
        return sizes

    def total(self, sizes: Mapping[str, _Size]) -> _Amounts:
        """Return what these nodes have together."""
        amounts: _Amounts = defaultdict(float)
        for node, size in sizes.items():
            self.add(amounts, size.resources, [node], size.fraction)
        if self._is_whole_cluster(sizes):
            # Slurm's own figures also have the nodes that no sync saw.
            whole_cluster: _Amounts = defaultdict(float)
            self._add_to_cluster_and_gpu_types(whole_cluster, self._cluster.held, 1)
            amounts.update(whole_cluster)
        return amounts

    def add(self, amounts: _Amounts, held: Resources, nodes: Iterable[str], times: float) -> None:
        """Add `held` so many times for each node, to each part of the cluster that has the node."""
        for node in nodes:
            self._add_to_cluster_and_gpu_types(amounts, held, times)
            if node not in self._groups:
                continue
            for name in self._groups[node].partitions:
                amounts[ClusterPart("partition", name), "cpu"] += held.cpus * times
                amounts[ClusterPart("partition", name), "gpu"] += held.gpus * times

    def _add_to_cluster_and_gpu_types(
        self, amounts: _Amounts, held: Resources, times: float
    ) -> None:
        amounts[CLUSTER, "cpu"] += held.cpus * times
        amounts[CLUSTER, "gpu"] += held.gpus * times
        if not held.gpu_types:
            return
        for gpu_type, count in gpus_of(held.gpu_types):
            if gpu_type not in self._tracked_types:
                gpu_type = UNTYPED
            amounts[ClusterPart("gpu_type", gpu_type), "gpu"] += count * times

    def _is_whole_cluster(self, nodes: Mapping[str, _Size]) -> bool:
        cluster_nodes = hostlists.of_job(self._cluster.cluster_nodes)
        return bool(cluster_nodes) and all(node in nodes for node in cluster_nodes)

    def _known_cpus(self, reservation: Reservation) -> int:
        return sum(self._groups[node].cpus for node in reservation.nodes if node in self._groups)

    def _gpu_types(self, name: str, gpus: int) -> tuple[tuple[str, int], ...]:
        """Return the types of a node's GPUs, or none if they are not known.

        No layout has them, so they are today's, as long as the node still has as many.
        """
        if not gpus:
            return ()
        node = self._present_nodes.get(name)
        if node and sum(of_type.configured for of_type in node.gpus) == gpus:
            return tuple((of_type.type.lower(), of_type.configured) for of_type in node.gpus)
        if len(self._cluster.held.gpu_types) == 1:
            ((only_type, _),) = self._cluster.held.gpu_types
            return ((only_type, gpus),)
        return ()
