"""Adds a node's jobs up: for the node, and by user, account, partition and job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model.local_jobs import Figures, LocalJob, summed
from . import cgroups
from .cgroups import Top
from .history import Counters, History
from .host import Host

CPU_TIME, OOM_KILLS = "cpu_used_seconds_total", "oom_kills_total"


class Counted(NamedTuple):
    job: LocalJob
    rises: Figures
    """Of its counters, in this sample."""


def count(counters: Counters, rises: Sequence[Figures], names: Sequence[str]) -> Figures:
    """The totals of those that every job gave. What only some gave is kept for later."""
    counters.add({name: sum(each.get(name, 0) for each in rises) for name in names})
    return {name: counters.totals[name] for name in summed(rises, names)}


def by_owner(
    node: str, tag: str, jobs: Sequence[Counted], names: Sequence[str], history: History
) -> Iterator[tuple[tuple[str, ...], Figures]]:
    members: dict[tuple[str, ...], list[Counted]] = defaultdict(list)
    for each in jobs:
        job = each.job
        owners = {"user": job.user, "account": job.account, "partition": job.partition}
        members[(job.id, job.user) if tag == "job" else (owners[tag],)].append(each)
    counters = [name for name in names if name.endswith("_total")]
    for owner, some in sorted(members.items()):
        sums = summed([each.job.figures for each in some], names)
        if tag != "job":
            rises = [each.rises for each in some]
            sums.update(count(history.counters(node, tag, *owner), rises, counters))
        yield owner, sums


def of_all_jobs(host: Host, tops: Sequence[Top], own: Counters, elapsed: float) -> Figures:
    """`cpus_used`, and the counters' rises, from the tops: so with jobs that have ended."""
    now, each_top = host.sample.uptime, []
    for top in tops:
        figures: Figures = {}
        path = top.paths.get("cpu")
        if path and (reading := cgroups.cpu_time(host, path, top.version)):
            amount, span = own.rise(path, reading, now, elapsed)
            for other in cgroups.daemons_in(host, top):
                if theirs := cgroups.cpu_time(host, other, top.version):
                    amount -= own.rise(other, theirs, now, elapsed).amount
            figures[CPU_TIME] = max(0, amount)
            if elapsed:
                figures["cpus_used"] = figures[CPU_TIME] / span
        if path and top.version == 2 and (reading := cgroups.oom_kills(host, path)):
            figures[OOM_KILLS] = own.rise(f"{path} oom", reading, now, 0).amount
        each_top.append(figures)
    return summed(each_top, ("cpus_used", CPU_TIME, OOM_KILLS))
