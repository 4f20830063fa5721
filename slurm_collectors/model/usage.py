"""Accounting records, and the totals of the usage ledger."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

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
MEASURES = (*HOURS.values(), *COUNTS, "cpu_used_seconds", "cpu_measured_seconds")
"""The last is the CPU time held by the jobs for which Slurm recorded the CPU time used."""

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


class Usage(Struct):
    """What the last sync or import left for collections to read."""

    totals: Totals = {}
    """Over all time. An amount falls only at a rebuild, or after a clock that ran ahead."""
    day: Optional[str] = None
    """The last day that is complete."""
    of_day: Totals = {}
    gpus_known: bool = True
    gpus_known_on_day: bool = True
    synced: Optional[int] = None
    is_yesterday: bool = False
    """Whether `day` is yesterday, at the time of the collection."""


def hours(amounts: Amounts, gpus_known: bool) -> dict[str, float]:
    return {
        name: round(amounts[measure] / HOUR, 6)
        for name, measure in HOURS.items()
        if measure in amounts and (gpus_known or name == "cpu_hours")
    }
