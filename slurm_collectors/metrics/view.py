"""A Snapshot together with the groupings that several measurements share, each made once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container
from functools import cache, cached_property
from operator import attrgetter
from typing import Callable, Literal

from ..config import Config
from ..model.jobs import JobGroup
from ..model.nodes import Node
from ..model.snapshot import Snapshot
from ..model.users import canonical_user
from .buckets import place, state_of
from .capacity import Capacity
from .grouping import grouped
from .preemption import Preemptible, preemptible
from .spread import Names, spread, without_owners

_SHARED_GRES = {"shards": "shard", "mps": "mps"}


class View:
    def __init__(self, snapshot: Snapshot, config: Config) -> None:
        self.snapshot, self.config = snapshot, config
        self.up = snapshot.up
        self.nodes = snapshot.nodes or []
        self.jobs = snapshot.jobs or []
        self.folded: dict[str, int] = defaultdict(int)
        """By section, how many series `max_series_per_tag` has folded so far."""
        self._jobs_by: dict[str, dict[str, list[JobGroup]]] = {}

    @cached_property
    def placed(self) -> list[tuple[Node, str]]:
        return place(self.nodes, self.snapshot.partitions or (), self.snapshot, self.config)

    @cached_property
    def partition_names(self) -> list[str]:
        declared = (partition.name for partition in self.snapshot.partitions or ())
        return sorted({*declared, *self.sums_by_partition})

    @cached_property
    def node_states(self) -> Counter[tuple[Names, str]]:
        """How many nodes there are with the same partitions and state."""
        return Counter(zip(map(attrgetter("partitions"), self.nodes), map(state_of, self.nodes)))

    @cached_property
    def _by_partitions(self) -> list[tuple[Names, list[Node], Capacity]]:
        """Nodes that are in the same partitions are summed once for all of them."""
        alike = defaultdict(list)
        for node, bucket in self.placed:
            alike[node.partitions, bucket].append(node)
        return [(names, nodes, Capacity(nodes, bucket)) for (names, bucket), nodes in alike.items()]

    @cached_property
    def capacity(self) -> Capacity:
        capacity = Capacity()
        for _, _, part in self._by_partitions:
            capacity.join(part)
        return capacity

    @cached_property
    def capacity_by_partition(self) -> dict[str, Capacity]:
        capacities: dict[str, Capacity] = defaultdict(Capacity)
        closed = {each.name for each in self.snapshot.partitions or () if not each.up}
        for names, nodes, part in self._by_partitions:
            for name in names:
                capacities[name].join(Capacity(nodes, "unavailable") if name in closed else part)
        return capacities

    @cached_property
    def preemptible(self) -> Preemptible | None:
        return preemptible(self.snapshot)

    @cached_property
    def jobs_by_partition(self) -> dict[str, list[JobGroup]]:
        groups = defaultdict(list)
        for group in self.jobs:
            for name in group.partitions:
                groups[name].append(group)
        return dict(groups)

    @cached_property
    def sums(self) -> list[JobGroup]:
        """Groups with the sums and waits of `jobs`, but far fewer, and no owners."""
        return without_owners(self.jobs)

    @cached_property
    def sums_by_partition(self) -> dict[str, list[JobGroup]]:
        """The same for each partition that a job names."""
        declared = {partition.name for partition in self.snapshot.partitions or ()}
        return self._spread(attrgetter("partitions"), declared)

    @cached_property
    def sums_by_qos(self) -> dict[str, list[JobGroup]]:
        """The same for each QOS that a job names."""
        return self._spread(_split("qos"))

    @cached_property
    def sums_by_reservation(self) -> dict[str, list[JobGroup]]:
        """The same for each reservation that a job names."""
        declared = {reservation.name for reservation in self.snapshot.reservations or ()}
        # Only those that exist get a series, so folding the others leaves none out.
        return spread(self.sums, _split("reservation"), 0, declared)[0]

    def _spread(
        self, names_of: Callable[[JobGroup], Names], known: Container[str] = ()
    ) -> dict[str, list[JobGroup]]:
        limit = self.config.max_series_per_tag
        groups, folded = spread(self.sums, names_of, limit, known, ranked_by=self.jobs)
        self.folded["jobs"] += folded
        return groups

    def jobs_by(
        self, attribute: Literal["user", "account", "qos", "reservation", "state", "reason"]
    ) -> dict[str, list[JobGroup]]:
        """Return the jobs by the value of one of JobGroup's attributes, in order of that value.

        Users are named as in the tag `user`, in lower case.
        """
        if attribute not in self._jobs_by:
            if attribute == "user":
                groups = self._jobs_by_canonical_user()
            else:
                groups = grouped(self.jobs, attrgetter(attribute))
            self._jobs_by[attribute] = dict(sorted(groups.items()))
        return self._jobs_by[attribute]

    def _jobs_by_canonical_user(self) -> dict[str, list[JobGroup]]:
        groups: dict[str, list[JobGroup]] = defaultdict(list)
        for login, jobs in self.jobs_by_login.items():
            groups[canonical_user(login)] += jobs
        return groups

    @cached_property
    def jobs_by_login(self) -> dict[str, list[JobGroup]]:
        """The jobs by their user as passwd spells the name, which is how a directory knows it."""
        return dict(sorted(grouped(self.jobs, attrgetter("user")).items()))

    @cached_property
    def jobs_by_group(self) -> dict[str, list[JobGroup]]:
        return {
            name: [group for login in members for group in self.jobs_by_login[login]]
            for name, members in (self.snapshot.groups or {}).items()
        }

    @cached_property
    def jobs_by_ldap(self) -> dict[str, list[JobGroup]]:
        groups: dict[str, list[JobGroup]] = defaultdict(list)
        for login, value in (self.snapshot.ldap or {}).items():
            groups[value] += self.jobs_by_login[login]
        return dict(sorted(groups.items()))

    @cached_property
    def gpus_known(self) -> bool:
        """Whether jobs show their GPUs, which Slurm does only for the TRES that it tracks."""
        settings = self.snapshot.settings
        kinds = {gpus.type for node in self.nodes for gpus in node.gpus}
        if settings.tres is None:
            has_none = bool(self.snapshot.nodes) and not kinds
            return has_none or any(group.each.gpus for group in self.jobs)
        if "gres/gpu" in settings.tres or "gpu" not in (settings.gres_types or ()):
            return True
        # A cluster that has scaled to zero does not show which types its nodes have.
        if not self.snapshot.nodes:
            return False
        return all(f"gres/gpu:{kind}" in settings.tres for kind in kinds)

    @cached_property
    def shared_gres(self) -> tuple[str, ...]:
        """Which of `shards` and `mps` the cluster has, and jobs show."""
        return tuple(name for name, gres in _SHARED_GRES.items() if self._shows(name, gres))

    def _shows(self, name: str, gres: str) -> bool:
        settings, configured = self.snapshot.settings, attrgetter(f"{name}_configured")
        if settings.tres is None:
            return any(getattr(group.each, name) for group in self.jobs)
        if self.snapshot.nodes is None:
            return f"gres/{gres}" in settings.tres and gres in (settings.gres_types or ())
        kinds = {gpus.type for node in self.nodes for gpus in node.gpus if configured(gpus)}
        if f"gres/{gres}" in settings.tres:
            return bool(kinds)
        return bool(kinds) and all(f"gres/{gres}:{kind}" in settings.tres for kind in kinds)


def _split(attribute: str) -> Callable[[JobGroup], Names]:
    text_of, names_in = attrgetter(attribute), cache(lambda text: tuple(text.split(",")))
    return lambda group: names_in(text_of(group))
