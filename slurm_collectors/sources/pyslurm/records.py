"""Turns the settings, jobs, licenses, reservations and statistics that dump.py prints into records.

Recordings keep these rows, so a field that is added needs a default.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, Optional, TypeVar, Union

from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import asdict

from ...errors import SourceError
from ...model.controller import License, Reservation, Scheduler, Settings
from ...model.jobs import JobGroup
from ...model.queue import QueuedJob
from ...model.snapshot import SectionStatus
from ..jobs import JobAggregator, JobWords, PreemptionFacts, group_of
from ..json_rows import decode_rows
from ..queue import JobRecord, add_to_queue
from ..rpc_tables import Calls
from ..scheduler_statistics import names_in, scheduler_of
from ..slurm_conf import hidden_from, settings_from
from ..tres import resources

T = TypeVar("T")


def only_record(records: list[T], status: SectionStatus) -> T:
    """Return the record of a dump that has just one. Raises SourceError for any other count."""
    if len(records) != 1:
        raise SourceError(status.partial or f"pyslurm gave {len(records)} records in place of one")
    return records[0]


class _SettingsRow(Struct):
    cluster_name: str
    version: str
    select_type_parameters: list[str]
    accounting_storage_tres: list[str]
    accounting_storage_type: Optional[str]
    gres_types: list[str]
    priority_type: Optional[str]
    priority_flags: list[str]
    private_data: list[str]
    slurm_user_id: int
    preempt_type: Union[str, UnsetType, None] = UNSET
    preempt_mode: Optional[str] = None
    # pyslurm 24.11 does not give these.
    preempt_parameters: Union[list[str], UnsetType] = UNSET


# {"cluster_name": "lab", "version": "25.11.7", "select_type_parameters": ["CR_CORE_MEMORY"],
#  "accounting_storage_type": "accounting_storage/slurmdbd", "gres_types": ["gpu", "shard"],
#  "priority_type": "priority/multifactor", "private_data": [], "slurm_user_id": 0, ...}
def parse_settings(uid: int, rows: Iterable[Raw], status: SectionStatus) -> Settings:
    """Return the cluster's settings, with what PrivateData hides from the user `uid`."""
    all_values = decode_rows(rows, _SettingsRow, _as_slurm_conf, status)
    values = only_record(all_values, status)
    settings = settings_from(values)
    # pyslurm cannot ask the controller who is an operator.
    settings.hidden = hidden_from(str(uid), values, is_operator=lambda: False)
    return settings


def _as_slurm_conf(row: _SettingsRow) -> dict[str, str]:
    """Return the row as `scontrol show config` has it, but for lower case in the keys."""
    values = {"slurm_version": row.version, "slurmuser": str(row.slurm_user_id)}
    for name, value in asdict(row).items():
        if value is UNSET:
            continue
        # pyslurm's `gres_types` is Slurm's GresTypes.
        key = name.replace("_", "")
        if isinstance(value, list):
            values[key] = ",".join(value)
        else:
            values[key] = str(value or "")
    return values


class _JobIds(Struct, gc=False):
    array_id: Optional[int]
    array_task_id: Optional[int]
    heterogeneous_id: Optional[int]
    heterogeneous_offset: Optional[int]
    priority: Optional[int]


class _JobRow(Struct, gc=False):
    state: str
    state_reason: Optional[str]
    partition: Optional[str]
    user_id: int
    user_name: str
    account: Optional[str]
    qos: Optional[str]
    reservation: Optional[str]
    tres: str
    array_tasks_waiting: Optional[str]
    submit_time: Optional[int]
    eligible_time: Optional[int]
    start_time: Optional[int]
    id: int = 0
    num_nodes: Optional[int] = None
    # Only with dump.py's option `ids`.
    ids: Optional[_JobIds] = None
    # Only with dump.py's option `places`.
    place: Optional[tuple[Optional[str], Optional[int]]] = None
    """The job's hostlist and its end time."""
    standing: tuple[Optional[int], Optional[int], Optional[str]] = (None, None, None)
    """The job's priority, its HetJobId and its HetJobIdSet."""


# {"state": "RUNNING", "state_reason": "None", "partition": "cpu", "user_id": 3001,
#  "account": "physics", "qos": "normal", "reservation": null, "array_tasks_waiting": null,
#  "submit_time": 1798180158, "eligible_time": 1798180158, "start_time": 1798180158,
#  "user_name": "user1", "tres": "cpu=32,mem=65536"}
def parse_jobs(
    rows: Iterable[Raw], status: SectionStatus, queue: list[QueuedJob] | None = None
) -> list[JobGroup]:
    """Return the jobs in groups of those that are alike, and add each job to `queue`."""
    # The times are numbers already.
    jobs = JobAggregator[JobWords, Optional[int]](status, group_of, lambda time: time)

    def add(row: _JobRow) -> None:
        # A plain tuple in the order of JobWords, since one is made for each job.
        key = (
            row.state,
            row.partition or "",
            row.user_id,
            row.user_name,
            row.account or "",
            row.qos or "",
            row.reservation or "",
            row.tres,
            row.state_reason or "",
            row.num_nodes,
        )
        place = None
        standing = None
        if row.place:
            hostlist, end_time = row.place
            place = (hostlist or "", end_time)
            standing = PreemptionFacts(*row.standing)
        tasks = row.array_tasks_waiting
        group = jobs.add(
            key, tasks, row.submit_time, row.eligible_time, row.start_time, place, standing
        )
        if row.id and not group.job_id:
            group.job_id = str(row.id)
        if queue is not None and row.ids:
            add_to_queue(queue, group, _job_record(row, row.ids))

    decode_rows(rows, _JobRow, add, status)
    return jobs.groups()


def _job_record(row: _JobRow, ids: _JobIds) -> JobRecord:
    return JobRecord(
        raw_id=row.id,
        array_job_id=ids.array_id,
        array_task_id=ids.array_task_id,
        pending_tasks=row.array_tasks_waiting,
        het_job_id=ids.heterogeneous_id,
        het_job_offset=ids.heterogeneous_offset,
        priority=ids.priority,
        reason_text=row.state_reason or "",
        submit=row.submit_time,
        eligible=row.eligible_time,
        start=row.start_time,
    )


class _LicenseRow(Struct):
    name: str
    total: int
    in_use: int
    available: int


# {"name": "matlab", "total": 10, "in_use": 3, "available": 7, "remote": 0}
def parse_licenses(rows: Iterable[Raw], status: SectionStatus) -> list[License]:
    """Return the counts of each license. pyslurm does not say how many are reserved."""
    return decode_rows(rows, _LicenseRow, _license, status)


def _license(row: _LicenseRow) -> License:
    return License(name=row.name, configured=row.total, used=row.in_use, free=row.available)


class _ReservationRow(Struct):
    name: str
    start_time: Optional[int]
    end_time: Optional[int]
    node_count: Optional[int]
    tres: str


# {"name": "course", "start_time": 1798180159, "end_time": 1829716159, "node_count": 1,
#  "tres": "cpu=32"}
def parse_reservations(rows: Iterable[Raw], status: SectionStatus) -> list[Reservation]:
    """Return the reservations, those that have not begun included."""
    return decode_rows(rows, _ReservationRow, _reservation, status)


def _reservation(row: _ReservationRow) -> Reservation:
    return Reservation(
        name=row.name,
        start=row.start_time or None,
        end=row.end_time or None,
        nodes=row.node_count or 0,
        cpus=resources(row.tres).cpus,
    )


# {"request_time": 1798180225, "jobs_submitted": 65, "backfill_active": false,
#  "backfill_cycle_last": 446, "backfill_exit": {"end_of_job_queue": 2, ...},
#  "rpcs_by_type": {"REQUEST_PING": {"count": 3, "time": 151, "queued": 0, ...}},
#  "rpcs_by_user": {...}, "rpcs_pending": {}, ...}
def parse_scheduler(rows: Iterable[Raw], status: SectionStatus) -> Scheduler:
    """Return the controller's statistics and its RPC tables, which are one row."""
    schedulers = decode_rows(rows, dict[str, Any], partial(_scheduler, status), status)
    scheduler = only_record(schedulers, status)
    status.rows = 1 + len(scheduler.rpc_types) + len(scheduler.rpc_users)
    return scheduler


def _scheduler(status: SectionStatus, row: dict[str, Any]) -> Scheduler:
    figures = {}
    for our_name, table, pyslurm_name in names_in("pyslurm"):
        members = row[table] if table else row
        figures[our_name] = int(members[pyslurm_name])

    calls = []
    for rpc_type, rpc in row["rpcs_by_type"].items():
        calls.append(
            Calls(
                name=rpc_type,
                count=rpc["count"],
                microseconds=rpc["time"],
                queued=rpc["queued"],
                dropped=rpc["dropped"],
                cycle_last=rpc["cycle_last"],
                cycle_max=rpc["cycle_max"],
            )
        )
    for user, rpc in row["rpcs_by_user"].items():
        calls.append(Calls(user, rpc["count"], microseconds=rpc["time"], uid=rpc["user_id"]))
    pending = [Calls(rpc_type, rpc["count"]) for rpc_type, rpc in row["rpcs_pending"].items()]
    return scheduler_of(figures, row["request_time"], calls, pending, status)
