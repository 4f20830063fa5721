"""`show --user`: what a user runs, what waits and why, their fair-share, and their limits."""

from __future__ import annotations

import pwd
from collections.abc import Iterator

from ....metrics.grouping import grouped
from ....metrics.workload import in_state, totals
from ....model.jobs import JobGroup
from ....model.snapshot import Snapshot
from ....model.users import canonical_user
from ....tables import GIB, Cell, Table
from ..brief import shortened
from ..limits import user_limits
from ..shares import user_paths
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
_MAX_UID_DIGITS = 10


def parts(reading: Reading, name: str) -> Iterator[Part]:
    snapshot = reading.snapshot
    with_jobs = {canonical_user(group.user) for group in snapshot.jobs or ()}
    with_association = {canonical_user(share.user) for share in snapshot.shares or ()}
    known = with_jobs | with_association
    # Without fair-share, the limits still list the associations.
    known.update(canonical_user(holder.user) for holder in snapshot.limit_holders or ())
    if name not in known:
        name = _login_of_uid(reading, name) or name
    user = find_name(reading, "user", name, known, ("jobs", "fairshare"))
    jobs = [group for group in snapshot.jobs or () if canonical_user(group.user) == user]

    yield f"User {user} on {snapshot.cluster}: {workload.job_counts(reading, jobs)}"
    yield _running(reading, jobs)
    waiting = workload.why_jobs_wait(reading, jobs)
    yield waiting
    yield workload.reasons_in_words(waiting)
    if user in with_association:
        yield from user_paths(snapshot, user, {group.account.lower() for group in jobs})
    elif reading.is_whole("fairshare"):
        yield ""
        yield _why_no_association(user)
    yield from user_limits(snapshot, user)


def _login_of_uid(reading: Reading, text: str) -> str | None:
    """Return this host's name for a uid, as `squeue -u` takes one. A recording has other hosts'."""
    is_number = text.isascii() and text.isdecimal() and len(text) <= _MAX_UID_DIGITS
    if not is_number or not reading.is_live:
        return None
    try:
        return pwd.getpwuid(int(text)).pw_name
    except KeyError:
        return None


def _why_no_association(user: str) -> str:
    if user.isdecimal():
        return (
            f"Slurm gave no name for uid {user}, and it lists associations by name. If you know"
            " the name, `show --user NAME` has the fair-share and the limits."
        )
    return f"{user} has no association, and so no fair-share."


def _running(reading: Reading, jobs: list[JobGroup]) -> Table:
    """Return what the running jobs hold, by partition, account and QOS."""
    by_place = grouped(
        in_state(jobs, "running"), lambda group: (group.partitions, group.account, group.qos)
    )
    rows: list[list[Cell]] = []
    for groups in sorted(by_place.values(), key=_cpus, reverse=True):
        first = groups[0]
        held = workload.sums_of(reading, groups)
        labels = [",".join(first.partitions), first.account or None, first.qos or None]
        figures = [held.jobs, held.cpus, held.gpus, round(held.memory / GIB)]
        rows.append([*labels, *figures, workload.some_ids(groups)])
    headings = ("Running in", "account", "QOS", ">jobs", ">CPUs", ">GPUs", ">GiB", "job ids")
    return shortened(Table(headings, rows))


def _cpus(groups: list[JobGroup]) -> int:
    _jobs, cpus, _gpus, _memory = totals(groups)
    return cpus
