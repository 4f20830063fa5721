"""The limits that bind a user or an account, and the one that blocks a job.

Each function yields tables and sentences, among them what could not be read or is hidden.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...model.limits import JobRequest
from ...model.snapshot import Snapshot
from ...tables import Table


def user_limits(snapshot: Snapshot, user: str) -> Iterator[Table | str]:
    """Yield the group limits on a user's own associations."""
    rows = [limit for limit in snapshot.limits or () if limit.user == user]
    yield Table(("Limits", ">used", ">limit"), [(row.kind, row.used, row.limit) for row in rows])


def account_limits(snapshot: Snapshot, account: str) -> Iterator[Table | str]:
    """Yield the group limits on an account and its users."""
    rows = [limit for limit in snapshot.limits or () if limit.account == account]
    yield Table(("Limits", ">used", ">limit"), [(row.kind, row.used, row.limit) for row in rows])


def blocking_limit(snapshot: Snapshot, job: JobRequest) -> Iterator[Table | str]:
    """Yield the group limits of the job's account, if its Reason names an association's."""
    if job.reason.startswith("AssocGrp"):
        yield from account_limits(snapshot, job.account)
