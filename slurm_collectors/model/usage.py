"""Accounting records, and the totals of the usage ledger."""

from __future__ import annotations

from typing import Literal, NamedTuple, Optional, get_args

from msgspec import Struct, field

from .jobs import Resources

HOUR = 3600
MIB_PER_GIB = 1024


class TresUnit(NamedTuple):
    """How the ledger keeps the time of one TRES."""

    measure: str
    per_hour: int
    """How much of the measure makes one of the hours that are shown."""


Outcome = Literal[
    "completed",
    "failed",
    "cancelled",
    "timed_out",
    "out_of_memory",
    "node_failed",
    "preempted",
    "requeued",
    "other",
]
OUTCOMES: tuple[str, ...] = get_args(Outcome)
KEYS = ("partition", "account", "user", "qos", "gpu_type")
"""The columns that tell one of a day's rows from another."""
HOURS = {
    "cpu_hours": "cpu_seconds",
    "gpu_hours": "gpu_seconds",
    "gpu_weighted_hours": "gpu_weighted_seconds",
}
"""CPU and GPU time as it is shown, and the measure that it is kept as."""
TRES_HOURS = {
    "billing_hours": TresUnit("billing_seconds", HOUR),
    "memory_gib_hours": TresUnit("memory_mib_seconds", MIB_PER_GIB * HOUR),
    "shard_hours": TresUnit("shard_seconds", HOUR),
}
"""The time of the other TRES as it is shown, and how it is kept."""
COUNTS = (
    "jobs_started",
    "wait_seconds",
    "jobs_completed",
    "jobs_failed",
    "jobs_cancelled",
    "jobs_timed_out",
    "jobs_out_of_memory",
    "jobs_node_failed",
    "jobs_preempted",
    "jobs_requeued",
    "jobs_other",
)
"""The measures that are shown as they are kept."""
DETAILS = (
    "billing_seconds",
    "memory_mib_seconds",
    "shard_seconds",
    "limit_seconds",
    "limit_used_seconds",
)
"""The measures that format 1 lacks."""
UNDETAILED = "rows_without_details"
"""The measure that counts the daily rows of a sum that hold usage read in format 1."""
NODE_MEASURES = ("node_seconds", "cpu_seconds_with_nodes")
"""The measures that formats 1 to 3 lack. The second is the CPU time of the jobs in the first."""
MEASURES = (
    "cpu_seconds",
    "gpu_seconds",
    "gpu_weighted_seconds",
    *COUNTS,
    "cpu_used_seconds",
    # The CPU time held by the jobs for which Slurm recorded the CPU time used.
    "cpu_measured_seconds",
    *DETAILS,
    UNDETAILED,
    *NODE_MEASURES,
)
"""The columns of figures in the ledger's rows. A new one needs a migration in usage/ledger."""
WASTE_MEASURES = (
    "gpu_measured_seconds",
    "gpu_used_seconds",
    "memory_measured_mib_seconds",
    "memory_used_mib_seconds",
)
"""The sums of what nodes or jobstats measured, with each run whole on the day of its end.

They have tables of their own, so that no measurement can change a bill.
"""
PRICED_MEASURES = (
    "cpu_seconds",
    "gpu_seconds",
    "memory_mib_seconds",
    "billing_seconds",
    "shard_seconds",
    "node_seconds",
)
"""The measures that can have a price, in the order of `config.rates.RESOURCES`."""

Amounts = dict[str, float]
"""Figures by measure. One that is not known is left out."""
Totals = dict[str, dict[str, Amounts]]
"""Amounts by one of KEYS, and then by a name: `totals["user"]["ann"]`."""
Owner = tuple[str, str, str, str]
"""A job's partition, account, user and QOS. A plain tuple, since a sync makes one for each job."""
GpuCounts = tuple[tuple[str, int], ...]
"""Pairs of a GPU type and how many of it are held."""


class Run(Struct, gc=False):
    """One accounting record. A job that was requeued or resized has several."""

    id: str
    submit: str
    """With `id`, tells the record from all others."""
    owner: Owner
    held: Resources
    start: int | None
    """None if it never ran."""
    end: int | None
    wait: int | None
    """Seconds from eligible to start; None if it never ran, or carries on a resized job."""
    outcome: str
    """One of OUTCOMES, or empty while the job goes on."""
    jobs: int
    """More than 1 for the tasks of an array that were cancelled while pending."""
    elapsed: int
    """Seconds run, without those spent suspended."""
    was_suspended: bool
    cpu_used: float
    """sacct's TotalCPU in seconds, or 0 if it was not measured."""
    billing: int = 0
    limit: int = 0
    """The time limit in seconds, or 0 if it has none of its own."""
    job: str = ""
    """sacct's JobID, such as `12_3` for a task of an array or `12+1` for a component."""
    nodes: str = ""
    """A host list. Empty if it never ran."""
    comment: str = ""
    """AdminComment, which is any text."""
    node_count: int = 0


class Event(Struct, gc=False):
    """From slurmdbd: a time in which a node was out of service, or the cluster had one size."""

    node: str
    """Empty for the cluster."""
    start: int
    end: int | None
    held: Resources
    """What the node or the cluster has."""
    is_planned: bool = False
    """Whether the node was powered down, FUTURE or in maintenance."""
    cluster_nodes: str = ""
    """For the cluster's event, its nodes as a host list."""
    is_in_service: bool = False
    """The node could take jobs. `slurmctld -c` gives every node such an event."""
    is_maintenance: bool = False
    """It is planned, since the node was down or drained in a maintenance reservation."""
    is_down_while_off: bool = False
    """It is planned, since the node was powered down, but the node was also down or drained."""


class BudgetUse(Struct):
    """How much of one budget has been used. Days are YYYY-MM-DD, and empty for an open end."""

    account: str = field(name="account")
    resource: str = field(name="resource")
    """`cost`, `cpu_hours`, `gpu_hours` or `billing_hours`."""
    since: str = field(name="since")
    until: str = field(name="until")
    budget: float = field(name="budget")
    used: Optional[float] = field(name="used", default=None)
    """Less what was refunded. None is not known."""
    days_missing: int = field(name="days_missing", default=0)
    """How many of its past days the ledger lacks, or may have short after a purge."""
    runs_out_at: Optional[int] = field(name="runs_out_at", default=None)
    """When it was spent, or will be at the recent rate. None if it lasts."""

    @property
    def left(self) -> float | None:
        return None if self.used is None else round(self.budget - self.used, 6)

    @property
    def used_ratio(self) -> float | None:
        if self.used is None or not self.budget:
            return None
        return round(self.used / self.budget, 4)

    def overlaps(self, first: str, last: str) -> bool:
        """Return whether any day from one to another is in the budget's period."""
        return self.since <= last and (not self.until or first <= self.until)


class Usage(Struct):
    """What the last sync or import left for collections to read."""

    totals: Totals = field(name="totals", default_factory=dict)
    """Over all time. An amount falls only at a rebuild, or after a clock that ran ahead."""
    day: Optional[str] = field(name="day", default=None)
    """The last day that is complete."""
    of_day: Totals = field(name="of_day", default_factory=dict)
    gpus_known: bool = field(name="gpus_known", default=True)
    gpus_known_on_day: bool = field(name="gpus_known_on_day", default=True)
    synced: Optional[int] = field(name="synced", default=None)
    is_yesterday: bool = field(name="is_yesterday", default=False)
    """Whether `day` is yesterday, at the time of the collection."""
    budgets: list[BudgetUse] = field(name="budgets", default_factory=list)
    """A sync stores those that have not ended, and a collection keeps those of its day."""


def hours(amounts: Amounts, gpus_known: bool) -> dict[str, float]:
    """Return the CPU-hours and GPU-hours that the amounts have, by their names in HOURS."""
    return {
        name: round(amounts[measure] / HOUR, 6)
        for name, measure in HOURS.items()
        if measure in amounts and (gpus_known or name == "cpu_hours")
    }


def tres_hours(amounts: Amounts) -> dict[str, float]:
    """Return the billing, memory and shard hours that the amounts have, named as in TRES_HOURS."""
    return {
        name: round(amounts[measure] / per_hour, 6)
        for name, (measure, per_hour) in TRES_HOURS.items()
        if measure in amounts
    }


def lacks_nodes(amounts: Amounts) -> bool:
    """Return whether some of this usage was read before the ledger counted nodes."""
    return amounts.get("cpu_seconds", 0) != amounts.get("cpu_seconds_with_nodes", 0)
