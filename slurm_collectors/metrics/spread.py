"""Jobs by partition or by QOS, where one job may name many.

A user can queue 100,000 jobs that each name 100 partitions. So such jobs are summed first, and each
name gets a few groups with the same sums in their place.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from itertools import chain, filterfalse
from operator import attrgetter, itemgetter
from typing import Callable

from msgspec.structs import replace

from ..model.jobs import OTHER_NAME, JobGroup, Resources
from .grouping import grouped

Names = tuple[str, ...]
_Demand = tuple[int, Names, int]
"""Eligible since, the names, and the packed amounts."""
_NEVER = 1 << 63
# Jobs, CPUs, memory, shards, MPS and each type's GPUs lie side by side in one integer, so that one
# addition sums them all.
_BITS = 128
_OWNERLESS = attrgetter("state", "word", "partitions", "qos", "reservation", "reason", "each")


def without_owners(jobs: list[JobGroup]) -> list[JobGroup]:
    """Joins the groups that differ only in user and account, for sums and waits."""
    joined: dict[object, JobGroup] = {}
    for key, group in zip(map(_OWNERLESS, jobs), jobs):
        into = joined.get(key)
        if into is None:
            joined[key] = replace(group, user="", account="", waits=[*group.waits], places=None)
            continue
        into.count += group.count
        into.waits += group.waits
        into.queued_seconds += group.queued_seconds
        if group.eligible_since:
            into.eligible_since = min(group.eligible_since, into.eligible_since or _NEVER)
    return list(joined.values())


def spread(
    jobs: list[JobGroup],
    names_of: Callable[[JobGroup], Names],
    limit: int,
    known: Container[str] = (),
    ranked_by: list[JobGroup] | None = None,
) -> tuple[dict[str, list[JobGroup]], int]:
    """Each name's jobs, fit only for sums and waits, and the number of names that were folded.

    Besides the `known` names, the `limit` largest stay, and the rest become OTHER_NAME. Where
    `jobs` have no owners, `ranked_by` are those that do.
    """
    by_names = grouped(jobs, names_of)
    every = set().union(*by_names)
    unknown = [name for name in every - {"", OTHER_NAME} if name not in known]
    folded = []
    if len(unknown) > limit:
        folded = _largest_first(unknown, grouped(ranked_by or jobs, names_of))[limit:]
    kept = every.difference(folded, [OTHER_NAME])
    result: dict[str, list[JobGroup]] = defaultdict(list)
    demands: dict[tuple[str, Names], list[_Demand]] = defaultdict(list)
    for names, groups in by_names.items():
        if folded and not kept.issuperset(names):
            names = (*filter(kept.__contains__, names), OTHER_NAME)
        alike: dict[tuple[str, Names], tuple[int, int]] = {}
        for group in groups:
            if len(names) > 1 and group.state == "pending":
                key = group.reason, tuple([kind for kind, _ in group.each.gpu_types])
                since, packed = alike.get(key, (_NEVER, 0))
                alike[key] = min(since, group.eligible_since or _NEVER), packed + _packed(group)
            else:
                for name in names:
                    result[name].append(group)
        for key, (since, packed) in alike.items():
            demands[key].append((since, names, packed))
    for (reason, kinds), each in demands.items():
        for name, since, packed in _by_name(each):
            result[name] += _groups_of(since, packed, reason, kinds)
    return dict(sorted(result.items())), len(folded)


def _largest_first(names: list[str], by_names: dict[Names, list[JobGroup]]) -> list[str]:
    """By running CPUs, then by how many groups name it, then by name."""
    cpus: Counter[str] = Counter()
    for each, groups in by_names.items():
        running = sum(group.count * group.each.cpus for group in groups if group.state == "running")
        if running:
            cpus.update(dict.fromkeys(each, running))
    mentions = Counter(chain.from_iterable(each * len(groups) for each, groups in by_names.items()))
    ranked = sorted(sorted(names), key=mentions.__getitem__, reverse=True)
    busy = sorted(filter(cpus.__contains__, ranked), key=cpus.__getitem__, reverse=True)
    return [*busy, *filterfalse(cpus.__contains__, ranked)]


def _by_name(demands: list[_Demand]) -> Iterator[tuple[str, int, int]]:
    sums: dict[str, int] = defaultdict(int)
    # The oldest come first, so a name's time is that of the demand that brings it into `sums`.
    oldest: list[int] = []
    for since, names, packed in sorted(demands, key=itemgetter(0)):
        for name in names:
            sums[name] += packed
        oldest += [since] * (len(sums) - len(oldest))
    return zip(sums, oldest, sums.values())


def _packed(group: JobGroup) -> int:
    each, packed = group.each, 0
    amounts = (1, each.cpus, each.memory, each.shards, each.mps, *[n for _, n in each.gpu_types])
    for amount in reversed(amounts):
        packed = packed << _BITS | amount
    return packed * group.count


def _groups_of(since: int, packed: int, reason: str, kinds: Names) -> list[JobGroup]:
    """One job that asks for it all, and the rest of the jobs with nothing."""
    amounts = ((packed >> n * _BITS) % (1 << _BITS) for n in range(5 + len(kinds)))
    jobs, cpus, memory, shards, mps, *gpus = amounts
    everything = Resources(cpus, memory, sum(gpus), tuple(zip(kinds, gpus)), shards, mps)
    first = JobGroup("pending", (), "", "", "", "", everything, reason, 1)
    first.eligible_since = None if since == _NEVER else since
    return [first, replace(first, each=Resources(), count=jobs - 1)]
