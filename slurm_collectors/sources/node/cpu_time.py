"""The CPU time of a job or a node in one interval, checked against what its CPUs can give."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from . import cgroups
from .history import CounterDelta, Counters
from .host import Host
from .trees import CgroupTree, daemon_cgroups

# The kernel charges CPU time a little late, and the last sample read its files after its time.
SLACK_SECONDS = 2.0


class CpuUse(Struct, gc=False):
    """What a job or a node used in one interval."""

    seconds: float
    """The CPU time to count."""
    mean: float | None
    """The CPUs that were kept busy."""
    is_impossible: bool = False
    """The reading was more than the CPUs can have given in the interval."""


def cpu_use(host: Host, delta: CounterDelta, age_if_new: float, cpus: int | None) -> CpuUse:
    """Return the use that a rise in CPU time stands for, if `cpus` CPUs can have given it.

    A cgroup that is read for the first time is taken to be `age_if_new` seconds old.
    """
    is_new = delta.seconds is None
    span = age_if_new if delta.seconds is None else delta.seconds
    slack = SLACK_SECONDS + host.seconds_since_sample()
    if cpus and is_new and delta.amount > cpus * (host.sample.uptime + slack):
        return CpuUse(0, None, is_impossible=True)
    if not span:
        return CpuUse(delta.amount, None)
    if not cpus or delta.amount <= cpus * (span + slack):
        return CpuUse(delta.amount, delta.amount / span)
    if is_new:
        # It may be older than we think, so its time is counted, but gives no mean.
        return CpuUse(delta.amount, None, is_impossible=True)
    return CpuUse(0, None, is_impossible=True)


def cpu_use_of_trees(
    host: Host, trees: Sequence[CgroupTree], readings: Counters, elapsed: float
) -> CpuUse | None:
    """Return the use of all jobs in these trees, even of ended ones, or None if one has no count.

    `readings` are the trees' last ones, which were taken `elapsed` seconds ago.
    """
    cpus = cgroups.cpus_of_host(host)
    uses = []
    for tree in trees:
        if delta := _delta_of_jobs(host, tree, readings):
            uses.append(cpu_use(host, delta, elapsed, cpus))
    if len(uses) < len(trees):
        return None
    known_means = [use.mean for use in uses if use.mean is not None]
    return CpuUse(
        seconds=sum(use.seconds for use in uses),
        mean=sum(known_means) if len(known_means) == len(uses) else None,
        is_impossible=any(use.is_impossible for use in uses),
    )


def _delta_of_jobs(host: Host, tree: CgroupTree, readings: Counters) -> CounterDelta | None:
    """Return the rise of a tree's CPU time, less that of Slurm's own daemons in it."""
    path = tree.paths.get("cpu")
    if not path:
        return None
    reading = cgroups.cpu_time(host, path, tree.version)
    if not reading:
        return None
    now = host.sample.uptime
    tree_delta = readings.delta(path, reading, now)
    amount = tree_delta.amount
    for daemon_path in daemon_cgroups(host, tree):
        if daemon_reading := cgroups.cpu_time(host, daemon_path, tree.version):
            amount -= readings.delta(daemon_path, daemon_reading, now).amount
    return CounterDelta(max(0, amount), tree_delta.seconds)
