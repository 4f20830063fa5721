"""The controller's two tables of RPCs, by type and by user, each of which has a fixed size.

Every call is counted in both, so one table tells what the other had no room for.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from msgspec import Struct

from ..model.controller import Rpc
from ..model.jobs import OTHER_NAME
from ..model.snapshot import SectionStatus
from ..model.users import canonical_user
from .jobs import user_of

# RPC_TYPE_SIZE and RPC_USER_SIZE in slurmctld, from 20.11 to 26.05.
TYPE_ROWS = 100
USER_ROWS = 200

_RESET = "`sdiag --reset` empties the tables"


class Calls(Struct):
    """A row of an RPC table. One with a `uid` is a user's."""

    name: str
    count: int
    microseconds: int = 0
    uid: Optional[int] = None
    queued: Optional[int] = None
    dropped: Optional[int] = None
    cycle_last: Optional[int] = None
    cycle_max: Optional[int] = None


def rpc_tables(
    calls: Sequence[Calls], pending: Sequence[Calls] | None, status: SectionStatus
) -> tuple[list[Rpc], list[Rpc]]:
    """Return the RPCs by type and by user, with `_other` for calls that a full table left out.

    `pending` is None where the source does not give the outgoing RPCs that wait.
    """
    types = [row for row in calls if row.uid is None]
    users = [row for row in calls if row.uid is not None]
    if len(users) > USER_ROWS:
        users = _without_overrun(users, types, status)
    elif not status.rejected:
        _add_missing_calls(types, users, status)
    return _by_type(types, pending), _by_user(users)


def _total(rows: list[Calls]) -> Calls:
    """Return the sum of a table, as one row."""
    count = sum(row.count for row in rows)
    microseconds = sum(row.microseconds for row in rows)
    return Calls(OTHER_NAME, count, microseconds)


def _without_overrun(users: list[Calls], types: list[Calls], status: SectionStatus) -> list[Calls]:
    """Return the rows of a table that is longer than Slurm's, or none if some are made up.

    From 24.05.0 to 25.11.6, slurmctld can send the memory that follows a full table as more rows.
    sdiag sorts them in among the real ones. A table that adds up is simply a larger one.
    """
    if _total(users).count == _total(types).count:
        return [row for row in users if row.count]
    status.partial = (
        f"RPCs by user are left out: slurmctld sent {len(users)} rows of a table that holds"
        f" {USER_ROWS}, as Slurm 24.05 to 25.11.6 can once it is full; {_RESET}"
    )
    return []


def _add_missing_calls(types: list[Calls], users: list[Calls], status: SectionStatus) -> None:
    """Add a row `_other` to the table that is full, or flag that its amount is unknown."""
    types_are_full = len(types) >= TYPE_ROWS
    users_are_full = len(users) >= USER_ROWS
    if types_are_full and users_are_full:
        status.partial = (
            f"slurmctld's tables of {TYPE_ROWS} RPC types and {USER_ROWS} users are both full,"
            f" so some calls may be in neither; {_RESET}"
        )
        return
    if users_are_full:
        full = users
        complete = types
    elif types_are_full:
        full = types
        complete = users
    else:
        return
    all_calls = _total(complete)
    listed = _total(full)
    count = all_calls.count - listed.count
    microseconds = all_calls.microseconds - listed.microseconds
    if count < 0:
        # Each count has 32 bits, and one has wrapped round.
        status.partial = f"one of slurmctld's RPC tables is full, and they do not add up; {_RESET}"
    elif count > 0:
        full.append(Calls(OTHER_NAME, count, max(0, microseconds)))


def _by_type(rows: list[Calls], pending: Sequence[Calls] | None) -> list[Rpc]:
    """Return one Rpc for each type that was received, or that waits to be sent."""
    none_pending = None if pending is None else 0
    by_name: dict[str, Rpc] = {}
    for row in rows:
        rpc = by_name.setdefault(row.name, Rpc(row.name, pending=none_pending))
        rpc.calls += row.count
        rpc.seconds += row.microseconds / 1e6
        rpc.queued = row.queued
        rpc.dropped = row.dropped
        rpc.cycle_last = row.cycle_last
        rpc.cycle_max = row.cycle_max
    for row in pending or ():
        by_name.setdefault(row.name, Rpc(row.name)).pending = row.count
    return list(by_name.values())


def _by_user(rows: list[Calls]) -> list[Rpc]:
    """Return one Rpc for each user. Rows with the same canonical name are added up."""
    by_name: dict[str, Rpc] = {}
    for row in rows:
        name = row.name
        if row.uid is not None:
            name = canonical_user(user_of(row.name, row.uid))
        rpc = by_name.setdefault(name, Rpc(name))
        rpc.calls += row.count
        rpc.seconds += row.microseconds / 1e6
    return list(by_name.values())
