"""Which quick failures are a node's doing, and which those of a broken script."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Callable, NamedTuple

# So many users, with so many failures each, are unlikely to share a mistake.
USERS, EACH = 3, 3


class Start(NamedTuple):
    """Of a job, on one node."""

    node: str
    user: str
    name: str
    time: int


def blame(failed: Sequence[Start], ran: Sequence[Start]) -> dict[str, int]:
    """How many of the jobs that failed quickly count against each node."""
    last_ran: dict[str, int] = {}
    for each in ran:
        last_ran[each.node] = max(each.time, last_ran.get(each.node, 0))

    def is_recent(job: Start) -> bool:
        return job.time >= last_ran.get(job.node, 0)

    # A node that swallows everyone's jobs may leave them none elsewhere to compare with.
    holes = _failing(list(filter(is_recent, failed)), USERS)
    others = [job for job in failed if job.node not in holes]
    by_user = _excuse(others, ran, lambda job: job.user)
    by_name = _excuse(others, ran, lambda job: (job.user, job.name))
    left = [job for job in failed if job.node in holes or not (by_user(job) or by_name(job))]
    # One user's failures prove nothing once a later job has run there.
    shared = _failing(left, 2)
    return Counter(job.node for job in left if job.node in shared or is_recent(job))


def _failing(failed: Sequence[Start], users: int) -> set[str]:
    counts = Counter((job.node, job.user) for job in failed)
    often = Counter(node for (node, _), count in counts.items() if count >= EACH)
    return {node for node, count in often.items() if count >= users}


def _excuse(
    failed: Sequence[Start], ran: Sequence[Start], owner: Callable[[Start], Hashable]
) -> Callable[[Start], bool]:
    """Whether, since their first failure, its owner's jobs fail on most of their other nodes."""
    since: dict[Hashable, int] = {}
    balance: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for job in failed:
        since[owner(job)] = min(job.time, since.get(owner(job), job.time))
        balance[owner(job)][job.node] += 1
    for job in ran:
        if job.time >= since.get(owner(job), job.time + 1):
            balance[owner(job)][job.node] -= 1
    failing = {who: sum(n >= 0 for n in nodes.values()) for who, nodes in balance.items()}

    def is_excused(job: Start) -> bool:
        nodes = balance[owner(job)]
        return 2 * (failing[owner(job)] - (nodes[job.node] >= 0)) > len(nodes) - 1

    return is_excused
