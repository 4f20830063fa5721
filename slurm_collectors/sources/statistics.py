"""The controller's statistics, from the raw figures that slurmrestd and pyslurm give."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Optional

from msgspec import Struct

from ..errors import SourceError
from ..model.controller import Rpc, Scheduler
from .jobs import user_of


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


def scheduler_of(
    raw: Mapping[str, int | None],
    now: int | None,
    calls: Iterable[Calls],
    pending: Iterable[Calls] | None,
) -> Scheduler:
    """`raw` has our names, but its durations are in microseconds."""
    given = {name: value for name, value in raw.items() if value is not None}
    if "server_threads" not in given:
        raise SourceError("the answer holds no statistics")
    figures: dict[str, float] = {}
    # What sdiag leaves out for want of anything to measure is 0 in the raw figures.
    for name, value in given.items():
        if "_mean" in name and not given.get(f"{name.partition('_')[0]}_cycles_total"):
            continue
        if name.endswith("_timestamp_seconds"):
            if value:
                figures[name] = value
        else:
            figures[name] = value / 1e6 if name.endswith("_seconds") else value
    age = (now or 0) - given.get("reset_timestamp_seconds", 0)
    if age > 60 and "main_cycles_total" in given:
        # Whole cycles in each whole minute, as sdiag has it. pyslurm rounds otherwise.
        figures["main_cycle_rate"] = given["main_cycles_total"] // (age // 60) / 60
    return Scheduler(figures, *_tables(list(calls), pending))


def _tables(calls: list[Calls], pending: Iterable[Calls] | None) -> tuple[list[Rpc], list[Rpc]]:
    types: dict[str, Rpc] = {}
    users: dict[str, Rpc] = {}
    # With the RPC queue off, its figures are all 0.
    has_queue = any(row.queued or row.dropped or row.cycle_max for row in calls)
    for row in calls:
        if row.uid is None:
            rpc = types.setdefault(row.name, Rpc(row.name, pending=None if pending is None else 0))
            if has_queue:
                rpc.queued, rpc.dropped = row.queued, row.dropped
                rpc.cycle_last, rpc.cycle_max = row.cycle_last, row.cycle_max
        else:
            name = user_of(row.name, row.uid)
            rpc = users.setdefault(name, Rpc(name))
        rpc.calls += row.count
        rpc.seconds += row.microseconds / 1e6
    for row in pending or ():
        types.setdefault(row.name, Rpc(row.name)).pending = row.count
    return list(types.values()), list(users.values())
