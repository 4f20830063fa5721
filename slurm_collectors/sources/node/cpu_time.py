"""The CPU time of a job or a node in one interval, held against what its CPUs can give."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from . import cgroups
from .history import Counters, Rise
from .host import Host
from .trees import CgroupTree

# The kernel charges CPU time a little late, and the last sample read its files after its time.
SLACK_SECONDS = 2.0


class CpuUse(Struct, gc=False):
    seconds: float
    """The CPU time to count."""
    mean: float | None
    """The CPUs that were kept busy."""
    is_impossible: bool = False
    """The reading was more than the CPUs can have given in the interval."""


def cpu_use(host: Host, rise: Rise, first_span: float, cpus: int | None) -> CpuUse:
    """Judge a rise on at most `cpus`. A cgroup that is new to us is `first_span` seconds old."""
    span = first_span if rise.seconds is None else rise.seconds
    slack = SLACK_SECONDS + host.seconds_since_sample()
    if cpus and rise.seconds is None and rise.amount > cpus * (host.sample.uptime + slack):
        return CpuUse(0, None, is_impossible=True)
    if not span:
        return CpuUse(rise.amount, None)
    if not cpus or rise.amount <= cpus * (span + slack):
        return CpuUse(rise.amount, rise.amount / span)
    # A new cgroup may be older than we think, so its time is counted, but gives no mean.
    seconds = rise.amount if rise.seconds is None else 0
    return CpuUse(seconds, None, is_impossible=True)


def cpu_use_of_trees(
    host: Host, trees: Sequence[CgroupTree], readings: Counters, elapsed: float, cpus: int | None
) -> CpuUse | None:
    """Return the use of all jobs in these trees, even of ended ones, if it is counted."""
    rises = [_jobs_rise(host, tree, readings) for tree in trees]
    uses = [cpu_use(host, rise, elapsed, cpus) for rise in rises if rise]
    if len(uses) < len(trees):
        return None
    means = [use.mean for use in uses if use.mean is not None]
    return CpuUse(
        sum(use.seconds for use in uses),
        sum(means) if len(means) == len(uses) else None,
        any(use.is_impossible for use in uses),
    )


def _jobs_rise(host: Host, tree: CgroupTree, readings: Counters) -> Rise | None:
    """Return the rise of a tree's CPU time, less that of Slurm's own daemons in it."""
    path = tree.paths.get("cpu")
    reading = cgroups.cpu_time(host, path, tree.version) if path else None
    if not path or not reading:
        return None
    now = host.sample.uptime
    whole = readings.rise(path, reading, now)
    amount = whole.amount
    for daemon in cgroups.daemons_in(host, tree):
        if daemons_reading := cgroups.cpu_time(host, daemon, tree.version):
            amount -= readings.rise(daemon, daemons_reading, now).amount
    return Rise(max(0, amount), whole.seconds)
