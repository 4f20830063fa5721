"""The View that every metric is computed from."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container
from functools import cache, cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Callable, Literal

from msgspec import Struct

from ..config import Config
from ..model.jobs import JobGroup
from ..model.nodes import Node
from ..model.snapshot import Snapshot
from ..model.users import canonical_user

# A compute node's collection needs none of the modules that group nodes and jobs, so each
# method imports what it uses.
if TYPE_CHECKING:
    from .capacity import Capacity
    from .preemption import Preemptible
    from .spread import Names

# The GRES that share a GPU among jobs: our name in fields and attributes, and Slurm's.
_SHARED_GRES = {"shards": "shard", "mps": "mps"}


class _NodeSet(Struct):
    """Nodes that are in the same partitions and the same bucket, with their capacity."""

    partitions: Names
    nodes: list[Node]
    capacity: Capacity


class View:
    """A Snapshot, with the groupings of its nodes and jobs that several measurements share.

    Each grouping is worked out when it is first used, and only once.
    """

    def __init__(self, snapshot: Snapshot, config: Config) -> None:
        self.snapshot = snapshot
        self.config = config
        self.up = snapshot.up
        self.nodes = snapshot.nodes or []
        self.jobs = snapshot.jobs or []
        self.folded: dict[str, int] = defaultdict(int)
        """By section, how many series `max_series_per_tag` has folded so far."""
        self._jobs_by: dict[str, dict[str, list[JobGroup]]] = {}

    @cached_property
    def partition_names(self) -> list[str]:
        """The partitions that Slurm lists or that a job names, sorted."""
        return sorted(self._listed_partitions.union(self.merged_jobs_by_partition))

    @cached_property
    def _listed_partitions(self) -> set[str]:
        return {partition.name for partition in self.snapshot.partitions or ()}

    # Nodes

    @cached_property
    def nodes_with_buckets(self) -> list[tuple[Node, str]]:
        """Each node that is not FUTURE, with the bucket of what jobs do not hold on it."""
        from .buckets import assign_buckets

        partitions = self.snapshot.partitions or ()
        return assign_buckets(self.nodes, partitions, self.snapshot.settings, self.config)

    @cached_property
    def node_states(self) -> Counter[tuple[Names, str]]:
        """The number of nodes, by their partitions and their state."""
        from .buckets import state_of

        return Counter([(node.partitions, state_of(node)) for node in self.nodes])

    @cached_property
    def _node_sets(self) -> list[_NodeSet]:
        """The nodes in sets, so that each is summed once, however many partitions it is in."""
        from .capacity import Capacity

        alike = defaultdict(list)
        for node, bucket in self.nodes_with_buckets:
            alike[node.partitions, bucket].append(node)
        return [
            _NodeSet(partitions, nodes, Capacity(nodes, bucket))
            for (partitions, bucket), nodes in alike.items()
        ]

    @cached_property
    def capacity(self) -> Capacity:
        """The capacity of the whole cluster."""
        from .capacity import Capacity

        capacity = Capacity()
        for node_set in self._node_sets:
            capacity.merge(node_set.capacity)
        return capacity

    @cached_property
    def capacity_by_partition(self) -> dict[str, Capacity]:
        """The capacity of each partition. In one that is not UP, what is left is unavailable."""
        from .capacity import Capacity

        partitions = self.snapshot.partitions or ()
        not_up = {partition.name for partition in partitions if not partition.up}
        capacities: dict[str, Capacity] = defaultdict(Capacity)
        for node_set in self._node_sets:
            for name in node_set.partitions:
                if name in not_up:
                    capacities[name].add(node_set.nodes, "unavailable")
                else:
                    capacities[name].merge(node_set.capacity)
        return capacities

    @cached_property
    def preemptible(self) -> Preemptible | None:
        """What preempting jobs would free, or None if there is no preemption or that is unknown."""
        from .preemption import preemptible

        return preemptible(self.snapshot)

    # Jobs, with their users and accounts

    def jobs_by(
        self, attribute: Literal["user", "account", "qos", "reservation", "state", "reason"]
    ) -> dict[str, list[JobGroup]]:
        """Return the jobs by the value of one of JobGroup's attributes, in order of that value.

        Users are named as in the tag `user`, in lower case.
        """
        from .grouping import grouped

        if attribute not in self._jobs_by:
            if attribute == "user":
                groups = self._jobs_by_canonical_user()
            else:
                groups = grouped(self.jobs, attrgetter(attribute))
            self._jobs_by[attribute] = dict(sorted(groups.items()))
        return self._jobs_by[attribute]

    def _jobs_by_canonical_user(self) -> dict[str, list[JobGroup]]:
        by_user: dict[str, list[JobGroup]] = defaultdict(list)
        for login, jobs in self.jobs_by_login.items():
            by_user[canonical_user(login)] += jobs
        return by_user

    @cached_property
    def jobs_by_partition(self) -> dict[str, list[JobGroup]]:
        """The jobs by partition. A job that is pending in several is under each of them."""
        by_partition = defaultdict(list)
        for group in self.jobs:
            for name in group.partitions:
                by_partition[name].append(group)
        return dict(by_partition)

    @cached_property
    def jobs_by_login(self) -> dict[str, list[JobGroup]]:
        """The jobs by their user as passwd spells the name, which is how a directory knows it."""
        from .grouping import grouped

        by_login = grouped(self.jobs, attrgetter("user"))
        return dict(sorted(by_login.items()))

    @cached_property
    def jobs_by_group(self) -> dict[str, list[JobGroup]]:
        """The jobs of the members of each Unix group in the config's `groups`."""
        by_group: dict[str, list[JobGroup]] = {}
        for name, members in (self.snapshot.groups or {}).items():
            by_group[name] = []
            for login in members:
                by_group[name] += self.jobs_by_login[login]
        return by_group

    @cached_property
    def jobs_by_ldap(self) -> dict[str, list[JobGroup]]:
        """The jobs by their user's value of the config's `ldap.attribute`."""
        by_value: dict[str, list[JobGroup]] = defaultdict(list)
        for login, value in (self.snapshot.ldap or {}).items():
            by_value[value] += self.jobs_by_login[login]
        return dict(sorted(by_value.items()))

    # Jobs, merged into far fewer groups. These are fit only for sums and waits: see spread.py.

    @cached_property
    def merged_jobs(self) -> list[JobGroup]:
        """All jobs, in groups that have no user and no account."""
        from .spread import without_owners

        return without_owners(self.jobs)

    @cached_property
    def merged_jobs_by_partition(self) -> dict[str, list[JobGroup]]:
        """The merged jobs of each partition that a job names."""
        return self._spread(attrgetter("partitions"), known=self._listed_partitions)

    @cached_property
    def merged_jobs_by_qos(self) -> dict[str, list[JobGroup]]:
        """The merged jobs of each QOS that a job names."""
        split = cache(_split_at_commas)
        return self._spread(lambda group: split(group.qos))

    @cached_property
    def merged_jobs_by_reservation(self) -> dict[str, list[JobGroup]]:
        """The merged jobs of each reservation that exists and that a job names."""
        from .spread import spread

        existing = {reservation.name for reservation in self.snapshot.reservations or ()}
        split = cache(_split_at_commas)
        # Only a reservation that exists gets a series, so folding all other names loses none.
        by_reservation, _folded = spread(
            self.merged_jobs, lambda group: split(group.reservation), limit=0, known=existing
        )
        return by_reservation

    def _spread(
        self, names_of: Callable[[JobGroup], Names], known: Container[str] = ()
    ) -> dict[str, list[JobGroup]]:
        """Return the merged jobs by name, and count the names that `max_series_per_tag` folds."""
        from .spread import spread

        limit = self.config.max_series_per_tag
        by_name, folded = spread(self.merged_jobs, names_of, limit, known, ranked_by=self.jobs)
        self.folded["jobs"] += folded
        return by_name

    # What Slurm shows of a job's GRES

    @cached_property
    def gpus_known(self) -> bool:
        """Whether jobs show their GPUs, which Slurm does only for the TRES that it tracks."""
        tracked = self.snapshot.settings.tres
        gres_types = self.snapshot.settings.gres_types or ()
        gpu_types = {gpus.type for node in self.nodes for gpus in node.gpus}
        if tracked is None:
            # AccountingStorageTRES is not known, so go by what the nodes and the jobs show.
            if self.nodes and not gpu_types:
                return True
            return any(group.each.gpus for group in self.jobs)
        if "gres/gpu" in tracked or "gpu" not in gres_types:
            return True
        # A cluster that has scaled to zero does not show which types its nodes have.
        if not self.nodes:
            return False
        return all(f"gres/gpu:{gpu_type}" in tracked for gpu_type in gpu_types)

    @cached_property
    def shared_gres(self) -> tuple[str, ...]:
        """The ways of sharing a GPU, `shards` or `mps`, that the cluster has and its jobs show."""
        return tuple(name for name in _SHARED_GRES if self._jobs_show_shared_gres(name))

    def _jobs_show_shared_gres(self, name: str) -> bool:
        gres = _SHARED_GRES[name]
        tracked = self.snapshot.settings.tres
        if tracked is None:
            return any(getattr(group.each, name) for group in self.jobs)
        if self.snapshot.nodes is None:
            gres_types = self.snapshot.settings.gres_types or ()
            return f"gres/{gres}" in tracked and gres in gres_types

        units_configured = attrgetter(f"{name}_configured")
        gpu_types = set()
        for node in self.nodes:
            for gpus in node.gpus:
                if units_configured(gpus):
                    gpu_types.add(gpus.type)
        if not gpu_types:
            return False
        if f"gres/{gres}" in tracked:
            return True
        return all(f"gres/{gres}:{gpu_type}" in tracked for gpu_type in gpu_types)


def _split_at_commas(names: str) -> Names:
    return tuple(names.split(","))
