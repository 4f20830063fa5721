"""`/diag`."""

from __future__ import annotations

from typing import Any, Optional, Union

from msgspec import Struct

from ...model.controller import Scheduler
from ...model.snapshot import SectionStatus
from ..rpc_tables import Calls
from ..statistics import names_in, scheduler_of
from .decode import Envelope, Number, Text, member, parse_int, rows


class _Rpc(Struct):
    count: int
    total_time: int = 0
    message_type: Text = None
    user: Text = None
    user_id: Optional[int] = None
    queued: Optional[int] = None
    dropped: Optional[int] = None
    cycle_last: Optional[int] = None
    cycle_max: Optional[int] = None


_FIGURE: Any = Union[bool, Number]


def parse_scheduler(members: Envelope, status: SectionStatus) -> Scheduler:
    statistics = member(members, "statistics", Envelope)
    raw = {}
    for ours, table, theirs in names_in("rest"):
        within = member(statistics, table, Envelope) if table and table in statistics else {}
        raw[ours] = _figure(within if table else statistics, theirs)
    # From v0.0.39, which added bf_cycle_sum, bf_table_size_mean holds the mean queue length.
    if "bf_cycle_sum" in statistics:
        total, cycles = _figure(statistics, "bf_table_size_sum"), raw["backfill_cycles_total"]
        raw["backfill_table_size_mean"] = total // cycles if cycles and total is not None else None

    def table_of(name: str) -> list[Calls]:
        return rows(statistics, name, _Rpc, _calls, status) if name in statistics else []

    scheduler = scheduler_of(
        raw,
        _figure(statistics, "req_time"),
        table_of("rpcs_by_message_type") + table_of("rpcs_by_user"),
        table_of("pending_rpcs") if "pending_rpcs" in statistics else None,
        status,
    )
    status.rows = 1 + len(scheduler.rpc_types) + len(scheduler.rpc_users)
    return scheduler


def _figure(members: Envelope, name: str) -> int | None:
    return parse_int(member(members, name, _FIGURE)) if name in members else None


def _calls(row: _Rpc) -> Calls:
    if row.user_id is None and not row.message_type:
        raise ValueError("RPC statistics of no type and no user")
    name = row.message_type or row.user or ""
    queue = row.queued, row.dropped, row.cycle_last, row.cycle_max
    return Calls(name, row.count, row.total_time, row.user_id, *queue)
