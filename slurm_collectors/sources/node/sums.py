"""Adds a node's jobs up: for the node, and by user, account, partition and job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ...model.local_jobs import Figures, LocalJob, summed
from . import cgroups
from .history import Counters, History
from .host import Host
from .trees import CgroupTree

CPU_TIME = "cpu_used_seconds_total"
OOM_KILLS = "oom_kills_total"


class Counted(Struct):
    job: LocalJob
    rises: Figures
    """Of its counters, in this sample."""


def count(counters: Counters, rises: Sequence[Figures], names: Sequence[str]) -> Figures:
    """Return the totals of those that every job gave. What only some gave is kept for later."""
    counters.add({name: sum(each.get(name, 0) for each in rises) for name in names})
    return {name: counters.totals[name] for name in summed(rises, names)}


def by_owner(
    node: str, tag: str, jobs: Sequence[Counted], names: Sequence[str], history: History
) -> Iterator[tuple[tuple[str, ...], Figures]]:
    """Yield the tags' values and the figures of each user, account, partition or job."""
    jobs_by_owner: dict[tuple[str, ...], list[Counted]] = defaultdict(list)
    for counted in jobs:
        jobs_by_owner[_owner(counted.job, tag)].append(counted)
    counter_names = [name for name in names if name.endswith("_total")]
    for owner, own_jobs in sorted(jobs_by_owner.items()):
        figures = [counted.job.figures for counted in own_jobs]
        sums = summed(figures, names)
        if tag != "job":
            # A tag that has just been turned on begins with all that its jobs have used so far.
            rises = [counted.rises for counted in own_jobs] if tag in history.tags else figures
            sums.update(count(history.counters(node, tag, *owner), rises, counter_names))
        yield owner, sums


def _owner(job: LocalJob, tag: str) -> tuple[str, ...]:
    if tag == "job":
        return job.id, job.user
    owners = {"user": job.user, "account": job.account, "partition": job.partition}
    return (owners[tag],)


def new_oom_kills(host: Host, trees: Sequence[CgroupTree], readings: Counters) -> float | None:
    """Return the kills since the last sample, also in jobs that have ended. v1 counts none."""
    kills = []
    for tree in trees:
        if tree.version == 2 and (reading := cgroups.oom_kills(host, tree.paths["cpu"])):
            name = f"{tree.paths['cpu']} oom"
            kills.append(readings.rise(name, reading, host.sample.uptime).amount)
    return sum(kills) if len(kills) == len(trees) else None
