"""Turns the rows that dump.py prints into records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Optional, TypeVar, Union

from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import asdict

from ...errors import SourceError, UnsupportedError
from ...model.controller import License, Reservation, Scheduler, Settings
from ...model.jobs import JobGroup
from ...model.nodes import Node, Partition
from ...model.snapshot import SectionStatus
from .. import gres
from ..jobs import JobAggregator, JobWords, Standing, group_of
from ..json_rows import decode_rows
from ..nodes import partition_from, split_state
from ..rpc_tables import Calls
from ..slurm_conf import hidden_from, settings_from
from ..statistics import names_in, scheduler_of
from ..tres import MIB, amount, resources

T = TypeVar("T")


class _Settings(Struct):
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


class _Node(Struct):
    name: str
    state: str
    partitions: list[str]
    total_cpus: int
    effective_cpus: Optional[int]
    allocated_cpus: int
    real_memory: Optional[int]
    allocated_memory: int
    memory_reserved_for_system: Optional[int]
    free_memory: Optional[int]
    cpu_load: float
    current_watts: Optional[int]
    reason: Optional[str]
    reason_time: Optional[int]
    configured_gres: dict[str, int]
    allocated_gres: dict[str, object]
    tracked_gres: list[str]
    # Older recordings lack these, and a partition's policies.
    has_owner: bool = False
    mcs_label: Optional[str] = None
    sockets: Optional[int] = None
    available_features: Optional[list[str]] = None


class _Partition(Struct):
    name: str
    state: str
    is_root_only: bool = False
    requires_reservation: bool = False
    is_user_exclusive: bool = False
    oversubscribe: Optional[str] = None
    total_nodes: Optional[int] = None
    max_cpus_per_node: Union[int, str, None] = None
    max_cpus_per_socket: Union[int, str, None] = None
    select_type_parameters: list[str] = []
    priority_tier: Union[int, str, None] = None
    preempt_mode: Optional[str] = None


class _Job(Struct, gc=False):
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
    place: Optional[tuple[Optional[str], Optional[int]]] = None
    standing: tuple[Optional[int], Optional[int], Optional[str]] = (None, None, None)


class _License(Struct):
    name: str
    total: int
    in_use: int
    available: int


class _Reservation(Struct):
    name: str
    start_time: Optional[int]
    end_time: Optional[int]
    node_count: Optional[int]
    tres: str


def only(records: list[T], status: SectionStatus) -> T:
    if len(records) != 1:
        raise SourceError(status.partial or f"pyslurm gave {len(records)} records in place of one")
    return records[0]


def parse_settings(uid: int, rows: Iterable[Raw], status: SectionStatus) -> Settings:
    row = only(decode_rows(rows, _Settings, lambda row: row, status), status)
    values = {
        key.replace("_", ""): ",".join(value) if isinstance(value, list) else str(value or "")
        for key, value in asdict(row).items()
        if value is not UNSET
    }
    values.update(slurm_version=row.version, slurmuser=str(row.slurm_user_id))
    settings = settings_from(values)
    # pyslurm cannot ask the controller who is an operator.
    settings.hidden = hidden_from(str(uid), values, is_operator=lambda: False)
    return settings


def parse_nodes(rows: Iterable[Raw], status: SectionStatus) -> list[Node]:
    return decode_rows(rows, _Node, _node, status)


def _node(row: _Node) -> Node:
    memory = row.real_memory or 0
    configured = ",".join(f"{name}:{count}" for name, count in row.configured_gres.items())
    return Node(
        row.name,
        *split_state(row.state),
        partitions=tuple(dict.fromkeys(row.partitions)),
        cpus=row.effective_cpus or row.total_cpus,
        cpus_allocated=row.allocated_cpus,
        memory=max(0, memory - (row.memory_reserved_for_system or 0)) * MIB,
        memory_allocated=row.allocated_memory * MIB,
        gpus=gres.gpus(configured, ",".join(_gres_used(row))),
        cpus_installed=row.total_cpus,
        memory_installed=memory * MIB,
        os_memory_free=None if row.free_memory is None else row.free_memory * MIB,
        load=row.cpu_load,
        # A node with no energy plugin reports 0.
        watts=row.current_watts or None,
        reason=row.reason or "",
        reason_time=row.reason_time if row.reason else None,
        owned=row.has_owner or bool(row.mcs_label),
        sockets=row.sockets or 1,
        features=None if row.available_features is None else tuple(row.available_features),
    )


def _gres_used(row: _Node) -> Iterator[str]:
    """GresUsed, from TRES: a total such as `gpu` includes its types, tracked or not."""
    # A type keeps its case in Gres, but not in TRES.
    in_tres = {kind.lower(): str(count) for kind, count in row.allocated_gres.items()}
    for name in ("gpu", "shard", "mps"):
        kinds = [kind for kind in row.configured_gres if kind.partition(":")[0] == name]
        typed = [kind for kind in kinds if kind != name and kind in row.tracked_gres]
        others = [kind for kind in kinds if kind not in typed]
        if len(others) > (name in row.tracked_gres):
            # Whatever is in use would read as free.
            missing = ",".join(f"gres/{kind}" for kind in others)
            raise UnsupportedError(
                f"pyslurm sees what is in use on {row.name} only if AccountingStorageTRES has"
                f" {missing}"
            )
        used = {kind: amount(in_tres.get(kind.lower(), "0")) for kind in (name, *typed)}
        yield from (f"{kind}:{used[kind]}" for kind in typed)
        rest = used[name] - sum(used[kind] for kind in typed)
        yield from (f"{kind}:{max(0, rest)}" for kind in others)


def parse_partitions(rows: Iterable[Raw], status: SectionStatus) -> list[Partition]:
    def build(row: _Partition) -> Partition:
        policies = {
            "RootOnly": row.is_root_only,
            "ReqResv": row.requires_reservation,
            "ExclusiveUser": row.is_user_exclusive,
            "PriorityTier": row.priority_tier or 0,
            "PreemptMode": row.preempt_mode,
            "OverSubscribe": row.oversubscribe,
            "MaxCPUsPerNode": row.max_cpus_per_node,
            "MaxCPUsPerSocket": row.max_cpus_per_socket,
            "SelectTypeParameters": ",".join(row.select_type_parameters),
            "TotalNodes": row.total_nodes,
        }
        return partition_from(row.name, row.state, policies)

    return decode_rows(rows, _Partition, build, status)


def parse_jobs(rows: Iterable[Raw], status: SectionStatus) -> list[JobGroup]:
    jobs = JobAggregator[JobWords, Optional[int]](status, group_of, lambda time: time)

    def add(job: _Job) -> None:
        key = (
            job.state,
            job.partition or "",
            job.user_id,
            job.user_name,
            job.account or "",
            job.qos or "",
            job.reservation or "",
            job.tres,
            job.state_reason or "",
        )
        place = job.place and (job.place[0] or "", job.place[1])
        times = job.submit_time, job.eligible_time, job.start_time
        jobs.add(key, job.array_tasks_waiting, *times, place, Standing(*job.standing))

    decode_rows(rows, _Job, add, status)
    return jobs.groups()


def parse_licenses(rows: Iterable[Raw], status: SectionStatus) -> list[License]:
    def build(row: _License) -> License:
        return License(row.name, row.total, row.in_use, row.available)

    return decode_rows(rows, _License, build, status)


def parse_reservations(rows: Iterable[Raw], status: SectionStatus) -> list[Reservation]:
    def build(row: _Reservation) -> Reservation:
        times = row.start_time or None, row.end_time or None
        return Reservation(row.name, *times, row.node_count or 0, resources(row.tres).cpus)

    return decode_rows(rows, _Reservation, build, status)


_QUEUE = ("queued", "dropped", "cycle_last", "cycle_max")


def parse_scheduler(rows: Iterable[Raw], status: SectionStatus) -> Scheduler:
    build = partial(_scheduler, status)
    scheduler = only(decode_rows(rows, dict[str, Any], build, status), status)
    status.rows = 1 + len(scheduler.rpc_types) + len(scheduler.rpc_users)
    return scheduler


def _scheduler(status: SectionStatus, row: dict[str, Any]) -> Scheduler:
    raw = {
        ours: int((row[table] if table else row)[name]) for ours, table, name in names_in("pyslurm")
    }
    calls = [
        Calls(name, each["count"], each["time"], None, *(each[key] for key in _QUEUE))
        for name, each in row["rpcs_by_type"].items()
    ]
    calls += [
        Calls(name, each["count"], each["time"], each["user_id"])
        for name, each in row["rpcs_by_user"].items()
    ]
    pending = [Calls(name, each["count"]) for name, each in row["rpcs_pending"].items()]
    return scheduler_of(raw, row["request_time"], calls, pending, status)
