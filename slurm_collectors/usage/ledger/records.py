"""What the ledger stores.

A record that is stored as a JSON object spells out its keys, so an attribute may be renamed. One
that is stored as a JSON array (`array_like`, and Price) may only gain fields at its end. Times are
in seconds since the epoch.
"""

from __future__ import annotations

from datetime import date
from typing import NamedTuple, Optional

from msgspec import Struct, field

from ...config.rates import Price
from ...model.usage import Amounts, GpuCounts, Owner, Totals
from ...model.users import canonical_user

Rows = dict[tuple[str, ...], list[int]]
"""From the values of KEYS to those of MEASURES.

A row is a plain list, since a sync adds to one for every job, and SQLite takes it as it is.
"""
WaitHistogram = list[tuple[str, str, int, dict[int, int]]]
"""For a partition, a QOS and a size of job, how many jobs had each rounded wait."""


class Weights(Struct):
    """`usage.gpu_weights`, as it was from one time on."""

    since: int = field(name="since")
    by_type: dict[str, float] = field(name="by_type")

    def apply(self, gpu_type: str, gpu_seconds: int) -> int:
        """Return the weighted seconds. A type with no weight counts 1."""
        return round(gpu_seconds * self.by_type.get(gpu_type.lower(), 1))


class Header(Struct):
    """What the first sync settles, and how far the syncs have come."""

    cluster: str = field(name="cluster")
    timezone: str = field(name="timezone")
    first_day: date = field(name="first_day")
    weights: list[Weights] = field(name="weights")
    """In order of time."""
    synced: Optional[int] = field(name="synced", default=None)
    """When the last sync that finished began."""
    last_event: int = field(name="last_event", default=0)
    """The latest start or end of a job that has been read."""
    capacity_error: str = field(name="capacity_error", default="")
    """Why the last sync could not record the capacity or the account tree."""
    jobs_forgotten_through: Optional[date] = field(name="jobs_forgotten_through", default=None)
    """The last day whose single jobs were deleted, after `usage.keep_jobs_days`."""
    summaries_error: str = field(name="summaries_error", default="")
    """What the last sync could not read of the folder `job_summaries`, and why."""
    bad_comments: int = field(name="bad_comments", default=0)
    """How many of the runs that the last sync read had an unreadable summary of jobstats."""


class OpeningBalance(Struct):
    """Another tool's totals, which stand for all days up to and including `through`."""

    through: date = field(name="through")
    totals: Totals = field(name="totals")
    of_day: Totals = field(name="of_day")
    """The usage of the day `through` alone."""
    cluster: Optional[str] = field(name="cluster", default=None)

    def by_person(self) -> OpeningBalance:
        """Return the balance with the spellings of each user's name added together."""
        totals = _by_person(self.totals)
        of_day = _by_person(self.of_day)
        return OpeningBalance(self.through, totals, of_day, self.cluster)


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
    owner: Owner
    cpus: int
    gpus: GpuCounts
    """The CPUs and the counts of jobs go with the first type. No GPU is `(("", 0),)`."""
    is_running: bool
    """Whether the record had no end when it was read."""
    seconds: int = 0
    wait: Optional[int] = None
    """Seconds from eligible to start. None unless the job started here."""
    outcome: str = ""
    """Empty unless the job ended here. The fields about its whole run are then set too."""
    jobs_ended: int = 0
    cpu_used_seconds: int = 0
    cpu_measured_seconds: int = 0
    billing: int = 0
    memory_mib: int = 0
    shards: int = 0
    suspended_seconds: int = 0
    """Time besides `seconds`, in which it held only its memory and its billing."""
    limit_seconds: int = 0
    limit_used_seconds: int = 0
    nodes: int = 0
    """How many nodes it ran on, or 0 if that is not known, as before format 4."""

    def priced_amounts(self) -> list[tuple[str, tuple[int, ...]]]:
        """Return its PRICED_MEASURES for each GPU type. All but GPUs go with the first type."""
        seconds = self.seconds
        held_seconds = seconds + self.suspended_seconds
        main_type, main_count = self.gpus[0]
        main_amounts = (
            self.cpus * seconds,
            main_count * seconds,
            self.memory_mib * held_seconds,
            self.billing * held_seconds,
            self.shards * seconds,
            self.nodes * seconds,
        )
        amounts: list[tuple[str, tuple[int, ...]]] = [(main_type, main_amounts)]
        for gpu_type, count in self.gpus[1:]:
            amounts.append((gpu_type, (0, count * seconds, 0, 0, 0, 0)))
        return amounts


class DayStatus(NamedTuple):
    """When a day was last read from sacct, and what that reading could know."""

    read_at: int
    final_after: int
    """Once the day has been read after this time, it is not read again."""
    records: int
    """How many starts, ends and crossings of midnight it has, as a measure of how busy it was."""
    is_complete: bool
    """Whether it was read after its end."""
    gpus_known: bool
    shards_known: bool = True


class AccountTree(Struct):
    """Every account that a sync has seen, and where it was."""

    parents: dict[str, list[tuple[str, str]]] = field(name="parents", default_factory=dict)
    """For each account, pairs of a first day and a parent. The first pair's day is empty."""


class Rates(Struct):
    """`usage.rates`, as the syncs have seen it over time. A history's first day is empty."""

    undated: list[tuple[str, list[Price]]] = field(name="undated", default_factory=list)
    """The prices that name no date, and those folded into them, from each day of a change."""
    dated: list[Price] = field(name="dated", default_factory=list)
    """The prices that have a `since`."""
    repriced_from: Optional[str] = field(name="repriced_from", default=None)
    """The first day whose price was changed afterwards, by an entry with a date."""
    currencies: list[tuple[str, str]] = field(name="currencies", default_factory=list)
    """`usage.currency`, from each day on which it changed."""


class PurgedDay(NamedTuple):
    """The mark of a day that was read when slurmdbd may have purged some of its jobs."""

    purge_job_after: str
    """slurmdbd's setting at the time, such as `30 days`."""
    was_rollup_asked: bool = False
    missing_cpu_seconds: Optional[int] = None
    """How much more sreport's rollup had than the ledger. None is not known."""
    missing_gpu_seconds: Optional[int] = None

    @property
    def may_be_short(self) -> bool:
        """True unless the rollup has shown that nothing is missing."""
        return self.missing_cpu_seconds != 0


class RunningJob(Struct, array_like=True, gc=False):
    """An accounting record that had no end when it was last read, and was charged up to then."""

    id: str
    submit: str
    owner: Owner
    cpus: int
    gpus: GpuCounts
    start: int
    charged_until: int
    is_past_limit: bool = False
    is_unknown_to_controller: bool = False

    def is_suspected(self) -> bool:
        """Return whether it looks like a runaway job."""
        return self.is_unknown_to_controller or self.is_past_limit


class RunningJobs(Struct):
    """All the records that the next sync must look for, since their ends may lie in final days."""

    jobs: list[RunningJob] = field(name="jobs", default_factory=list)


class Runaways(Struct):
    """The running records that the last sync took for runaway jobs."""

    jobs: list[RunningJob] = field(name="jobs", default_factory=list)


class NodeGroup(Struct, array_like=True, frozen=True):
    """Nodes that have the same partitions and size."""

    nodes: str
    """A host list, such as `c[01-40]`."""
    partitions: tuple[str, ...]
    cpus: int
    """Of each node, like `gpus`."""
    gpus: int


class Layout(NamedTuple):
    """The partitions' nodes, as syncs saw them from one time to another."""

    since: int
    last_seen: int
    groups: list[NodeGroup]


class CapacitySeconds(NamedTuple):
    """The CPU-seconds and GPU-seconds of some nodes. None is not known."""

    cpu_configured: Optional[int] = None
    gpu_configured: Optional[int] = None
    cpu_down: Optional[int] = None
    gpu_down: Optional[int] = None
    cpu_planned_down: Optional[int] = None
    gpu_planned_down: Optional[int] = None


class ClusterPart(NamedTuple):
    """What a capacity is that of."""

    kind: str
    """`cluster`, `partition` or `gpu_type`."""
    name: str


CLUSTER = ClusterPart("cluster", "")


class Capacity(NamedTuple):
    """Configured and down time for one day."""

    read_at: int
    """When the day's jobs were read."""
    until: int
    """The day's end, or `read_at` if that is earlier."""
    is_assumed: bool
    """Whether it is not known which nodes the partitions had."""
    seconds: dict[ClusterPart, CapacitySeconds]
