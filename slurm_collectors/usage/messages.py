"""The warnings that a sync, several reports and `doctor` share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date

from ..model.usage import HOUR
from ..model.users import canonical_user
from .days import Calendar
from .ledger.records import PurgedDay, RunningJob

MOST_JOBS_NAMED = 10
FIX_RUNAWAYS = (
    "check with `sacctmgr show runaway`, and the next sync takes each job that it fixes off all"
    " its days"
)


def hours_text(seconds: float, per_hour: int = HOUR) -> str:
    """Return hours such as `7,200` or `0.25`. A small amount is not rounded to 0."""
    hours = seconds / per_hour
    decimals = 2 if abs(hours) >= 0.01 else 7
    return f"{hours:,.{decimals}f}".rstrip("0").rstrip(".")


def purge_warning(marks: Mapping[date, PurgedDay]) -> str:
    """Return the warning for days that a purge may have left short."""
    settings = " or ".join(sorted({mark.purge_job_after for mark in marks.values()}))
    return (
        f"the hours of {len(marks):,} of the days from {min(marks)} to {max(marks)} may be short,"
        " since slurmdbd may have purged jobs before the ledger read them"
        f" (PurgeJobAfter = {settings}); {_missing_hours(list(marks.values()))}"
    )


def _missing_hours(marks: Sequence[PurgedDay]) -> str:
    counted = [mark for mark in marks if mark.missing_cpu_seconds is not None]
    if not counted:
        return "how many hours are missing is not known from sreport"
    cpu_seconds = sum(mark.missing_cpu_seconds or 0 for mark in counted)
    gpu_seconds = sum(mark.missing_gpu_seconds or 0 for mark in counted)
    amount = f"{hours_text(cpu_seconds)} CPU-hours"
    if gpu_seconds:
        amount += f" and {hours_text(gpu_seconds)} GPU-hours"
    text = f"by sreport's rollup, {amount} of the whole cluster are missing"
    if len(counted) < len(marks):
        text += f" on {len(counted):,} of those days, and for the others it is not known"
    return f"{text} (the rollup also counts idle time in reservations)"


def runaway_warning(jobs: Sequence[RunningJob], calendar: Calendar) -> str:
    """Return the warning that names suspected runaway jobs, and says why they are suspected."""
    if all(job.is_unknown_to_controller for job in jobs):
        evidence = "slurmctld did not know them"
    else:
        evidence = "they were past their time limits"
    return (
        "suspected runaway jobs are charged as if they still ran; at the last sync they had no"
        f" end in slurmdbd, but {evidence}: {job_list(jobs, calendar)}"
    )


def job_list(jobs: Sequence[RunningJob], calendar: Calendar) -> str:
    """Name the jobs that have been charged most, and count the others."""
    ordered = sorted(jobs, key=_charged_cpu_seconds, reverse=True)
    names = []
    for job in ordered[:MOST_JOBS_NAMED]:
        _, account, user, _ = job.owner
        names.append(
            f"job {job.id} (user {canonical_user(user)}, account {account},"
            f" cpu={job.cpus} since {calendar.day_of(job.start)})"
        )
    if len(ordered) > MOST_JOBS_NAMED:
        names.append(f"and {len(ordered) - MOST_JOBS_NAMED:,} more")
    return ", ".join(names)


def _charged_cpu_seconds(job: RunningJob) -> int:
    return job.cpus * (job.charged_until - job.start)


def why_no_details(keep_jobs_days: int) -> str:
    """Return the reasons for which the ledger may have only the charges of a job."""
    return (
        f"a job has no details if it ended more than usage.keep_jobs_days ({keep_jobs_days}) days"
        " ago, or was synced before the ledger kept single jobs, or slurmdbd has lost it"
    )
