"""Names the accounts whose jobs wait for an allocation. The queue alone tells that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache

from ...model.blocking_limits import named_limit
from ...tables import BRIEF_ROWS, Screen


def alerts(screen: Screen) -> Iterator[str]:
    """Yield a line for each account with jobs that GrpTRESMins or GrpWall keeps from starting.

    Under AccountingStorageEnforce=safe that can happen while almost nothing has been used.
    """
    waiting: Counter[tuple[str, str]] = Counter()
    for group in screen.snapshot.jobs or ():
        if group.state != "pending":
            continue
        allocation = _allocation_of(group.reason)
        if allocation:
            waiting[group.account, allocation] += group.count
    for (account, allocation), count in waiting.most_common(BRIEF_ROWS):
        jobs = "1 job" if count == 1 else f"{count:,} jobs"
        yield f"account {account} has {jobs} held back by {allocation}"
    others = sum(count for _, count in waiting.most_common()[BRIEF_ROWS:])
    if others:
        yield f"other jobs held back by GrpTRESMins or GrpWall: {others:,}"


@cache
def _allocation_of(reason: str) -> str:
    """Return the limit on minutes that a Reason names, or nothing."""
    named = named_limit(reason)
    if named is None or named.name not in ("GrpTRESMins", "GrpWall"):
        return ""
    if named.is_of_qos:
        return f"a QOS's {named.name}"
    return named.name
