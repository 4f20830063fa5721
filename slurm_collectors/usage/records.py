"""What the ledger stores."""

from __future__ import annotations

from datetime import date
from typing import NamedTuple, Optional

from msgspec import Struct

from ..config.rates import Price
from ..model.usage import Totals

Rows = dict[tuple[str, ...], list[int]]
"""From the values of KEYS to those of MEASURES."""
Waits = list[tuple[str, str, int, dict[int, int]]]
"""For a partition, a QOS and a size of job, how many jobs had each rounded wait."""


class Weights(Struct):
    since: int
    by_type: dict[str, float]

    def apply(self, kind: str, gpu_seconds: int) -> int:
        return round(gpu_seconds * self.by_type.get(kind.lower(), 1))


class Header(Struct):
    """What the first sync settles, and how far the syncs have come."""

    cluster: str
    timezone: str
    first_day: date
    weights: list[Weights]
    synced: Optional[int] = None
    last_event: int = 0
    """The latest start or end of a job that has been read."""
    capacity_error: str = ""
    """Why the last sync could not record the capacity or the account tree."""


class Opening(Struct):
    """Another tool's totals, which stand for all days up to and including `through`."""

    through: date
    totals: Totals
    of_day: Totals
    cluster: Optional[str] = None


class Charge(Struct, array_like=True, gc=False):
    """What one accounting record adds to one day, or to its part under one set of weights."""

    id: str
    submit: str
    since: int
    """When that day or part begins."""
    owner: tuple[str, str, str, str]
    cpus: int
    gpus: tuple[tuple[str, int], ...]
    """By type. The CPUs and the counts go with the first."""
    is_running: bool
    seconds: int = 0
    wait: Optional[int] = None
    """None unless the job started here."""
    outcome: str = ""
    ended: int = 0
    cpu_used: int = 0
    cpu_measured: int = 0
    billing: int = 0
    memory_mib: int = 0
    shards: int = 0
    suspended: int = 0
    """Seconds besides `seconds`, in which it held only its memory and its billing."""
    limit: int = 0
    limit_used: int = 0


class Day(NamedTuple):
    read_at: int
    final_after: int
    """Once it has been read after this time, it is not read again."""
    records: int
    is_complete: bool
    gpus_known: bool
    shards_known: bool = True


class Tree(Struct):
    parents: dict[str, list[tuple[str, str]]] = {}
    """For each account, its parents with their first days. The first has no first day."""


class Rates(Struct):
    undated: list[tuple[str, list[Price]]] = []
    """The prices that name no date, from each day on which they changed."""
    dated: list[Price] = []


class NodeGroup(Struct, array_like=True, frozen=True):
    """Nodes that are alike."""

    nodes: str
    partitions: tuple[str, ...]
    cpus: int
    gpus: int


class Layout(NamedTuple):
    """The nodes, as syncs saw them from one time to another."""

    since: int
    seen: int
    groups: list[NodeGroup]


CAPACITY = tuple(
    f"{resource}_{part}"
    for part in ("configured", "down", "planned_down")
    for resource in ("cpu", "gpu")
)
CLUSTER = ("cluster", "")


class Capacity(NamedTuple):
    """One day's."""

    read_at: int
    """That of the day's jobs."""
    until: int
    is_assumed: bool
    """Whether it is not known which nodes the partitions had."""
    seconds: dict[tuple[str, str], list[Optional[int]]]
    """CAPACITY, for CLUSTER and for each `partition` and `gpu_type`. None is not known."""
