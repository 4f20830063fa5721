"""Jobs by partition, QOS or reservation, where one pending job may name many.

A user can queue 100,000 jobs that each name 100 partitions. To list every job under every name
would take too long. So such jobs are summed first, and each name gets a few stand-in groups that
have the same sums, the same oldest wait and the same largest request.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Callable

from msgspec import Struct
from msgspec.structs import replace

from ..model.jobs import OTHER_NAME, JobGroup, Resources
from .grouping import grouped

Names = tuple[str, ...]
_DemandKey = tuple[str, Names]
"""What pending jobs must have in common to be summed: their reason, and their GPU types."""

# Stands for the eligible time of jobs that have none. It is later than any real time.
_NEVER = 1 << 63
# The width of one amount in a packed integer. No sum over a queue comes near it.
_AMOUNT_BITS = 128
_ALL_BUT_OWNER = attrgetter(
    "state", "slurm_state", "partitions", "qos", "reservation", "reason", "each", "nodes"
)


class _Demand(Struct, gc=False):
    """The sum of some pending jobs that all give the same list of names."""

    names: Names
    eligible_since: int = _NEVER
    packed_amounts: int = 0
    """The number of jobs and all that they ask for, as `_pack` lays them out."""
    most_nodes: int = 0
    most_cpus: int = 0
    most_gpus: int = 0


def without_owners(jobs: list[JobGroup]) -> list[JobGroup]:
    """Return the jobs with the groups that differ only in user and account merged into one."""
    merged_groups: dict[object, JobGroup] = {}
    for group in jobs:
        key = _ALL_BUT_OWNER(group)
        merged = merged_groups.get(key)
        if merged is None:
            waits = group.waits.copy()
            merged_groups[key] = replace(group, user="", account="", waits=waits, node_lists=None)
            continue
        merged.count += group.count
        merged.waits += group.waits
        merged.queued_seconds += group.queued_seconds
        if group.eligible_since:
            merged.eligible_since = min(group.eligible_since, merged.eligible_since or _NEVER)
    return list(merged_groups.values())


def spread(
    jobs: list[JobGroup],
    names_of: Callable[[JobGroup], Names],
    limit: int,
    known: Container[str] = (),
    ranked_by: list[JobGroup] | None = None,
) -> tuple[dict[str, list[JobGroup]], int]:
    """Return the jobs of each name, and the number of names that were folded into OTHER_NAME.

    The groups are fit only for sums and waits. The `known` names are never folded, nor are the
    `limit` largest of the rest. If `jobs` are merged, pass the original groups as `ranked_by`.
    """
    by_name_list = grouped(jobs, names_of)
    all_names = set().union(*by_name_list)
    unknown = [name for name in all_names - {"", OTHER_NAME} if name not in known]
    folded = []
    if len(unknown) > limit:
        folded = _largest_first(unknown, ranked_by or jobs, names_of)[limit:]
    kept = all_names.difference(folded, [OTHER_NAME])

    by_name: dict[str, list[JobGroup]] = defaultdict(list)
    demands: dict[_DemandKey, list[_Demand]] = defaultdict(list)
    for names, groups in by_name_list.items():
        if folded and not kept.issuperset(names):
            kept_names = [name for name in names if name in kept]
            names = (*kept_names, OTHER_NAME)
        if len(names) == 1:
            by_name[names[0]] += groups
            continue
        for group in groups:
            if group.state != "pending":
                for name in names:
                    by_name[name].append(group)
        for key, demand in _sum_pending(groups, names).items():
            demands[key].append(demand)

    for key, alike in demands.items():
        for name, stand_ins in _stand_ins_by_name(key, alike):
            by_name[name] += stand_ins
    return dict(sorted(by_name.items())), len(folded)


def _largest_first(
    names: list[str], jobs: list[JobGroup], names_of: Callable[[JobGroup], Names]
) -> list[str]:
    """Return the names in order of running CPUs, then of how many groups give them, then A to Z."""
    mentions = Counter(chain.from_iterable(map(names_of, jobs)))
    running_cpus: dict[str, int] = defaultdict(int)
    for group in jobs:
        if group.state == "running":
            for name in names_of(group):
                running_cpus[name] += group.count * group.each.cpus
    # Each sort keeps the order of its ties, so the last one matters most.
    ranked = sorted(names)
    ranked.sort(key=lambda name: mentions[name], reverse=True)
    ranked.sort(key=lambda name: running_cpus.get(name, 0), reverse=True)
    return ranked


def _sum_pending(groups: list[JobGroup], names: Names) -> dict[_DemandKey, _Demand]:
    """Return the sums of the pending ones among groups that all give these names."""
    demands: dict[_DemandKey, _Demand] = {}
    for group in groups:
        if group.state != "pending":
            continue
        gpu_types = tuple([gpu_type for gpu_type, _gpus in group.each.gpu_types])
        key = (group.reason, gpu_types)
        demand = demands.get(key)
        if demand is None:
            demand = _Demand(names)
            demands[key] = demand
        demand.packed_amounts += _pack(group)
        if group.eligible_since and group.eligible_since < demand.eligible_since:
            demand.eligible_since = group.eligible_since
        if group.nodes and group.nodes > demand.most_nodes:
            demand.most_nodes = group.nodes
        if group.each.cpus > demand.most_cpus:
            demand.most_cpus = group.each.cpus
        if group.each.gpus > demand.most_gpus:
            demand.most_gpus = group.each.gpus
    return demands


def _stand_ins_by_name(
    key: _DemandKey, demands: list[_Demand]
) -> Iterator[tuple[str, list[JobGroup]]]:
    """Yield each name that these demands give, with two pending groups that stand for its jobs.

    The first group is one job that asks for the whole sum. The second is the rest of the jobs,
    which ask for nothing.
    """
    packed_by_name: dict[str, int] = defaultdict(int)
    # The oldest demand comes first, so a name's oldest time is that of the first demand to give it.
    # This list has one time for each name in `packed_by_name`, in the same order.
    oldest_times: list[int] = []
    for demand in sorted(demands, key=attrgetter("eligible_since")):
        packed = demand.packed_amounts
        for name in demand.names:
            packed_by_name[name] += packed
        new_names = len(packed_by_name) - len(oldest_times)
        oldest_times += [demand.eligible_since] * new_names

    most_nodes = _most_by_name(demands, attrgetter("most_nodes"), packed_by_name)
    most_cpus = _most_by_name(demands, attrgetter("most_cpus"), packed_by_name)
    most_gpus = _most_by_name(demands, attrgetter("most_gpus"), packed_by_name)

    reason, gpu_types = key
    for name, oldest in zip(packed_by_name, oldest_times):
        jobs, resources = _unpack(packed_by_name[name], gpu_types)
        first = JobGroup(
            state="pending",
            partitions=(),
            user="",
            account="",
            qos="",
            reservation="",
            each=resources,
            reason=reason,
            count=1,
            eligible_since=None if oldest == _NEVER else oldest,
            nodes=most_nodes[name] or None,
            largest=Resources(cpus=most_cpus[name], gpus=most_gpus[name]),
        )
        rest = replace(first, each=Resources(), count=jobs - 1)
        yield name, [first, rest]


def _most_by_name(
    demands: list[_Demand], amount_of: Callable[[_Demand], int], names: Iterable[str]
) -> dict[str, int]:
    """Return for each name the largest amount among the demands that give it."""
    most = dict.fromkeys(names, 0)
    unseen = set(most)
    # The largest demand comes first, so the first to give a name decides it.
    for demand in sorted(demands, key=amount_of, reverse=True):
        amount = amount_of(demand)
        if not amount or not unseen:
            break
        for name in unseen.intersection(demand.names):
            most[name] = amount
            unseen.remove(name)
    return most


def _pack(group: JobGroup) -> int:
    """Return a group's number of jobs and all that they ask for, side by side in one integer.

    From the lowest bits up: jobs, CPUs, memory, shards, MPS units, and the GPUs of each type.
    Adding two such integers adds all their amounts at once, which matters in a loop that may run
    ten million times.
    """
    job = group.each
    amounts = [1, job.cpus, job.memory, job.shards, job.mps]
    for _gpu_type, gpus in job.gpu_types:
        amounts.append(gpus)
    packed = 0
    for amount in reversed(amounts):
        packed = (packed << _AMOUNT_BITS) | amount
    return packed * group.count


def _unpack(packed: int, gpu_types: Names) -> tuple[int, Resources]:
    """Return the number of jobs and the resources in a sum of integers from `_pack`."""
    amounts = []
    for _name in ("jobs", "cpus", "memory", "shards", "mps", *gpu_types):
        packed, amount = divmod(packed, 1 << _AMOUNT_BITS)
        amounts.append(amount)
    jobs, cpus, memory, shards, mps, *gpus = amounts
    gpus_by_type = tuple(zip(gpu_types, gpus))
    return jobs, Resources(cpus, memory, sum(gpus), gpus_by_type, shards, mps)
