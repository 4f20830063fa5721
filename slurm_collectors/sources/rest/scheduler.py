"""`/diag`, which has the statistics that sdiag prints."""

from __future__ import annotations

from typing import Any, Optional, Union

from msgspec import Struct

from ...model.controller import Scheduler
from ...model.snapshot import SectionStatus
from ..rpc_tables import Calls
from ..scheduler_statistics import names_in, scheduler_of
from .decode import Envelope, read_member, read_rows
from .values import Number, Text, parse_int

# `bf_active` is true or false, and every other statistic a number.
_Statistic: Any = Union[bool, Number]


class _RpcRow(Struct):
    """A row of any of the three RPC tables. One with a `user_id` is a user's."""

    count: int
    total_time: int = 0
    message_type: Text = None
    user: Text = None
    user_id: Optional[int] = None
    queued: Optional[int] = None
    dropped: Optional[int] = None
    cycle_last: Optional[int] = None
    cycle_max: Optional[int] = None


# {"statistics": {
#     "req_time": {"number": 1798372145}, "server_thread_count": 1, "jobs_submitted": 65,
#     "schedule_cycle_last": 241, "schedule_exit": {"end_job_queue": 1}, "bf_active": false,
#     "rpcs_by_message_type": [{"message_type": "REQUEST_PING", "count": 1, "total_time": 172}],
#     "rpcs_by_user": [{"user_id": 0, "user": "root", "count": 108, "total_time": 42075}]}}
def parse_scheduler(answer: Envelope, status: SectionStatus) -> Scheduler:
    """Return the controller's statistics and its RPC tables."""
    statistics = read_member(answer, "statistics", Envelope)
    figures = _figures(statistics)
    request_time = _figure(statistics, "req_time")
    by_type = _rpc_table(statistics, "rpcs_by_message_type", status) or []
    by_user = _rpc_table(statistics, "rpcs_by_user", status) or []
    pending = _rpc_table(statistics, "pending_rpcs", status)
    scheduler = scheduler_of(figures, request_time, by_type + by_user, pending, status)
    status.rows = 1 + len(scheduler.rpc_types) + len(scheduler.rpc_users)
    return scheduler


def _figures(statistics: Envelope) -> dict[str, int | None]:
    """Return each statistic under our name for it. It is None if this API version lacks it."""
    figures: dict[str, int | None] = {}
    for our_name, table, rest_name in names_in("rest"):
        if table is None:
            figures[our_name] = _figure(statistics, rest_name)
        elif table in statistics:
            figures[our_name] = _figure(read_member(statistics, table, Envelope), rest_name)
        else:
            figures[our_name] = None

    # From v0.0.39, which added bf_cycle_sum, bf_table_size_mean holds the mean queue length.
    if "bf_cycle_sum" in statistics:
        size_sum = _figure(statistics, "bf_table_size_sum")
        cycles = figures["backfill_cycles_total"]
        if cycles and size_sum is not None:
            figures["backfill_table_size_mean"] = size_sum // cycles
        else:
            figures["backfill_table_size_mean"] = None
    return figures


def _figure(members: Envelope, name: str) -> int | None:
    if name not in members:
        return None
    return parse_int(read_member(members, name, _Statistic))


def _rpc_table(statistics: Envelope, name: str, status: SectionStatus) -> list[Calls] | None:
    """Return the rows of an RPC table, or None if this API version lacks the table."""
    if name not in statistics:
        return None
    return read_rows(statistics, name, _RpcRow, _calls, status)


def _calls(row: _RpcRow) -> Calls:
    if row.user_id is None and not row.message_type:
        raise ValueError("RPC statistics of no type and no user")
    return Calls(
        name=row.message_type or row.user or "",
        count=row.count,
        microseconds=row.total_time,
        uid=row.user_id,
        queued=row.queued,
        dropped=row.dropped,
        cycle_last=row.cycle_last,
        cycle_max=row.cycle_max,
    )
