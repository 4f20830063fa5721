"""Tells the quick failures that are a node's fault from those of a broken job script."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Callable, NamedTuple

# A user counts against a node with this many failures on it.
FAILURES_PER_USER = 3
# This many such users are unlikely to share a mistake, so the node is a black hole.
BLACK_HOLE_USERS = 3
# With this many, the failures count even though a later job has run on the node.
SEVERAL_USERS = 2


class JobStart(NamedTuple):
    """The start of a job on one node."""

    node: str
    user: str
    name: str
    time: int


def failures_by_node(failed: Sequence[JobStart], ran: Sequence[JobStart]) -> dict[str, int]:
    """Return how many of the jobs that failed quickly count against each node.

    `ran` are the jobs that completed, or that ran too long to be a quick failure.
    """
    last_ran: dict[str, int] = {}
    for job in ran:
        last_ran[job.node] = max(job.time, last_ran.get(job.node, 0))

    def none_ran_since(job: JobStart) -> bool:
        return job.time >= last_ran.get(job.node, 0)

    # A node that swallows everyone's jobs may leave them none elsewhere to compare with.
    latest_failures = [job for job in failed if none_ran_since(job)]
    black_holes = _nodes_failing_for(BLACK_HOLE_USERS, latest_failures)

    comparable = [job for job in failed if job.node not in black_holes]
    users = _Outcomes(comparable, ran, attrgetter("user"))
    scripts = _Outcomes(comparable, ran, attrgetter("user", "name"))

    def is_owners_fault(job: JobStart) -> bool:
        return users.fail_elsewhere(job) or scripts.fail_elsewhere(job)

    suspect = [job for job in failed if job.node in black_holes or not is_owners_fault(job)]

    # One user's failures prove nothing once a later job has run there.
    failing_for_several = _nodes_failing_for(SEVERAL_USERS, suspect)
    counts: Counter[str] = Counter()
    for job in suspect:
        if job.node in failing_for_several or none_ran_since(job):
            counts[job.node] += 1
    return counts


def _nodes_failing_for(least_users: int, failed: Sequence[JobStart]) -> set[str]:
    """Return the nodes on which at least so many users had FAILURES_PER_USER failures each."""
    failures = Counter((job.node, job.user) for job in failed)
    users_by_node: Counter[str] = Counter()
    for (node, _), count in failures.items():
        if count >= FAILURES_PER_USER:
            users_by_node[node] += 1
    return {node for node, users in users_by_node.items() if users >= least_users}


class _Outcomes:
    """How each group of jobs, such as one user's, has fared on each node since it first failed."""

    def __init__(
        self,
        failed: Sequence[JobStart],
        ran: Sequence[JobStart],
        group_of: Callable[[JobStart], Hashable],
    ) -> None:
        self._group_of = group_of
        # By group and node, the jobs that failed less those that ran.
        self._net_failures: dict[Hashable, Counter[str]] = defaultdict(Counter)
        first_failure: dict[Hashable, int] = {}
        for job in failed:
            group = group_of(job)
            first_failure[group] = min(job.time, first_failure.get(group, job.time))
            self._net_failures[group][job.node] += 1
        for job in ran:
            group = group_of(job)
            if group in first_failure and job.time >= first_failure[group]:
                self._net_failures[group][job.node] -= 1
        # By group, the nodes on which at least half of its jobs failed.
        self._failing_nodes: dict[Hashable, set[str]] = {}
        for group, by_node in self._net_failures.items():
            self._failing_nodes[group] = {node for node, net in by_node.items() if net >= 0}

    def fail_elsewhere(self, job: JobStart) -> bool:
        """Return whether the group of a failed job also fails on most of its other nodes."""
        group = self._group_of(job)
        other_nodes = len(self._net_failures[group]) - 1
        other_failing_nodes = len(self._failing_nodes[group])
        if job.node in self._failing_nodes[group]:
            other_failing_nodes -= 1
        return other_failing_nodes > other_nodes / 2
