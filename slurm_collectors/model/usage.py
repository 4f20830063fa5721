"""Accounting records, and the totals of the usage ledger."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct, field

from .jobs import Resources

HOUR = 3600
OUTCOMES = (
    "completed",
    "failed",
    "cancelled",
    "timed_out",
    "out_of_memory",
    "node_failed",
    "preempted",
    "requeued",
    "other",
)
KEYS = ("partition", "account", "user", "qos", "gpu_type")
HOURS = {
    "cpu_hours": "cpu_seconds",
    "gpu_hours": "gpu_seconds",
    "gpu_weighted_hours": "gpu_weighted_seconds",
}
"""What is shown in hours, and the measure that it is kept as."""
COUNTS = ("jobs_started", "wait_seconds", *(f"jobs_{outcome}" for outcome in OUTCOMES))
TRES_HOURS = {
    "billing_hours": ("billing_seconds", HOUR),
    "memory_gib_hours": ("memory_mib_seconds", 1024 * HOUR),
    "shard_hours": ("shard_seconds", HOUR),
}
"""The same for the other TRES, with how much of the measure makes an hour."""
DETAILS = (*(measure for measure, _ in TRES_HOURS.values()), "limit_seconds", "limit_used_seconds")
"""The measures that format 1 lacks."""
UNDETAILED = "rows_without_details"
"""How many daily rows of a sum hold usage that was read in format 1."""
MEASURES = (
    *HOURS.values(),
    *COUNTS,
    "cpu_used_seconds",
    # The CPU time held by the jobs for which Slurm recorded the CPU time used.
    "cpu_measured_seconds",
    *DETAILS,
    UNDETAILED,
)
"""The columns of figures in the ledger's rows. A new one needs a migration."""

Amounts = dict[str, float]
"""By measure. One that is not known is left out."""
Totals = dict[str, dict[str, Amounts]]
"""By one of KEYS, then by its value."""


class Run(Struct, gc=False):
    """One accounting record. A job that was requeued or resized has several."""

    id: str
    submit: str
    """With `id`, tells the record from all others."""
    owner: tuple[str, str, str, str]
    """Partition, account, user and QOS."""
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
    billing: int = 0
    limit: int = 0
    """The time limit in seconds, or 0 if it has none of its own."""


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
    is_in_service: bool = False
    """The node could take jobs. `slurmctld -c` gives every node such an event."""
    is_maintenance: bool = False
    """It is planned, since the node was down or drained in a maintenance reservation."""
    is_down_while_off: bool = False
    """It is planned, since the node was powered down, but the node was also down or drained."""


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


def hours(amounts: Amounts, gpus_known: bool) -> dict[str, float]:
    return {
        name: round(amounts[measure] / HOUR, 6)
        for name, measure in HOURS.items()
        if measure in amounts and (gpus_known or name == "cpu_hours")
    }


def tres_hours(amounts: Amounts) -> dict[str, float]:
    return {
        name: round(amounts[measure] / hour, 6)
        for name, (measure, hour) in TRES_HOURS.items()
        if measure in amounts
    }
