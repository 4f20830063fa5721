"""`show --account`: who uses an account and those below it, its subtree, and its limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ....model.limits import accounts_below
from ....model.snapshot import Snapshot
from ..limits import account_limits
from ..shares import account_subtree
from . import workload
from .names import find_name
from .parts import Part
from .reading import Reading

SECTIONS = (
    "jobs",
    "fairshare",
    Snapshot.partitions,
    Snapshot.limit_holders,
    Snapshot.qos_options,
)
# With the users and the limits, this is what one screen has room for.
SUBTREE_ROWS = 8
ACCOUNT_ROWS = 3
REASON_ROWS = 3


def parts(reading: Reading, name: str) -> Iterator[Part]:
    snapshot = reading.snapshot
    parents = _parents(snapshot)
    known = {group.account for group in snapshot.jobs or ()}
    known.update(share.account for share in snapshot.shares or ())
    known.update(parents)
    account = find_name(reading, "account", name, known, ("jobs", "fairshare"))
    family = _with_accounts_below(account, parents)
    jobs = [group for group in snapshot.jobs or () if group.account.lower() in family]

    subject = f"Account {account}"
    if len(family) > 1:
        subject += f" and {len(family) - 1:,} below it"
    yield f"{subject} on {snapshot.cluster}: {workload.job_counts(reading, jobs)}"
    if not reading.is_whole("fairshare") and not reading.is_whole(Snapshot.limit_holders):
        yield "Without the whole tree of accounts, the jobs of any below this one may be missing."
    yield workload.users(reading, jobs)
    if len(family) > 1:
        yield workload.accounts(reading, jobs, ACCOUNT_ROWS)
    yield workload.why_jobs_wait(reading, jobs, REASON_ROWS)
    if any(share.account.lower() in family for share in snapshot.shares or ()):
        yield from account_subtree(snapshot, account, SUBTREE_ROWS)
    elif reading.is_whole("fairshare"):
        yield ""
        yield f"Jobs name the account {account}, but it has no association, and so no fair-share."
    yield from account_limits(snapshot, account)


def _parents(snapshot: Snapshot) -> dict[str, str]:
    """Return the account above each account. Without fair-share, the limits still have the tree."""
    parents = {}
    for holder in snapshot.limit_holders or ():
        if holder.account and not holder.user:
            parents[holder.account] = holder.parent
    for share in snapshot.shares or ():
        if not share.user:
            parents[share.account] = share.parent
    return parents


def _with_accounts_below(account: str, parents: dict[str, str]) -> set[str]:
    """Return the names of an account and all below it, in lower case, since Slurm ignores case."""
    children = defaultdict(list)
    for child, parent in parents.items():
        children[parent.lower()].append(child.lower())
    return set(accounts_below(account.lower(), children))
