"""What the ledger stores.

A record that is stored as a JSON object spells out its keys, so an attribute may be renamed. One
that is stored as a JSON array (`array_like`, and Price) may only gain fields at its end.
"""

from __future__ import annotations

from datetime import date
from typing import NamedTuple, Optional

from msgspec import Struct, field

from ...config.rates import Price
from ...model.usage import Amounts, Totals
from ...model.users import canonical_user

Rows = dict[tuple[str, ...], list[int]]
"""From the values of KEYS to those of MEASURES."""
Waits = list[tuple[str, str, int, dict[int, int]]]
"""For a partition, a QOS and a size of job, how many jobs had each rounded wait."""


class Weights(Struct):
    since: int = field(name="since")
    by_type: dict[str, float] = field(name="by_type")

    def apply(self, kind: str, gpu_seconds: int) -> int:
        return round(gpu_seconds * self.by_type.get(kind.lower(), 1))


class Header(Struct):
    """What the first sync settles, and how far the syncs have come."""

    cluster: str = field(name="cluster")
    timezone: str = field(name="timezone")
    first_day: date = field(name="first_day")
    weights: list[Weights] = field(name="weights")
    synced: Optional[int] = field(name="synced", default=None)
    last_event: int = field(name="last_event", default=0)
    """The latest start or end of a job that has been read."""
    capacity_error: str = field(name="capacity_error", default="")
    """Why the last sync could not record the capacity or the account tree."""


class Opening(Struct):
    """Another tool's totals, which stand for all days up to and including `through`."""

    through: date = field(name="through")
    totals: Totals = field(name="totals")
    of_day: Totals = field(name="of_day")
    cluster: Optional[str] = field(name="cluster", default=None)

    def by_person(self) -> Opening:
        """Return the balance with the spellings of each user's name added together."""
        return Opening(self.through, _by_person(self.totals), _by_person(self.of_day), self.cluster)


def _by_person(totals: Totals) -> Totals:
    if "user" not in totals:
        return totals
    people: dict[str, Amounts] = {}
    for login, amounts in totals["user"].items():
        sums = people.setdefault(canonical_user(login), {})
        for measure, amount in amounts.items():
            sums[measure] = sums.get(measure, 0) + amount
    return {**totals, "user": people}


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
    parents: dict[str, list[tuple[str, str]]] = field(name="parents", default_factory=dict)
    """For each account, its parents with their first days. The first has no first day."""


class Rates(Struct):
    undated: list[tuple[str, list[Price]]] = field(name="undated", default_factory=list)
    """The prices that name no date, and those folded into them, from each day of a change."""
    dated: list[Price] = field(name="dated", default_factory=list)
    repriced_from: Optional[str] = field(name="repriced_from", default=None)
    """The first day whose price was changed afterwards, by an entry with a date."""
    currencies: list[tuple[str, str]] = field(name="currencies", default_factory=list)
    """What the money was called, from each day on which that changed."""


class PurgedDay(NamedTuple):
    """The mark of a day that was read when slurmdbd may have purged some of its jobs."""

    purge_job_after: str
    """slurmdbd's setting at the time, such as `30 days`."""
    was_rollup_asked: bool = False
    missing_cpu_seconds: Optional[int] = None
    """How much more sreport's rollup had than the ledger. None is not known."""
    missing_gpu_seconds: Optional[int] = None


class RunningJob(Struct, array_like=True, gc=False):
    """An accounting record that had no end when it was last read, and was charged up to then."""

    id: str
    submit: str
    owner: tuple[str, str, str, str]
    cpus: int
    gpus: tuple[tuple[str, int], ...]
    start: int
    charged_until: int
    is_past_limit: bool = False
    is_unknown_to_controller: bool = False


class Running(Struct):
    """All the records that the next sync must look for, since their ends may lie in final days."""

    jobs: list[RunningJob] = field(name="jobs", default_factory=list)


class Runaways(Struct):
    """The running records that the last sync took for runaway jobs."""

    jobs: list[RunningJob] = field(name="jobs", default_factory=list)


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
    """Configured and down time for one day."""

    read_at: int
    """That of the day's jobs."""
    until: int
    is_assumed: bool
    """Whether it is not known which nodes the partitions had."""
    seconds: dict[tuple[str, str], list[Optional[int]]]
    """CAPACITY, for CLUSTER and for each `partition` and `gpu_type`. None is not known."""
