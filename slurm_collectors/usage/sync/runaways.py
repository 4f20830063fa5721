"""Follows the jobs that were charged as running, since their ends can fall in days that are final.

A runaway job is one that slurmdbd shows as running, and slurmctld does not know. `sacctmgr show
runaway` lists them, but it also begins to fix them and then asks whether to commit. So it is never
run here.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from ...errors import SourceError
from ...sources.commands.accounting import Accounting
from ..days import Calendar, days_from
from ..ledger.records import Charge, RunningJob
from ..ledger.store import Ledger
from ..messages import job_list
from .purges import Purge

log = logging.getLogger(__name__)


class Overcharge(NamedTuple):
    """A job that was charged beyond its end."""

    job: RunningJob
    end: int

    def days(self, calendar: Calendar) -> Iterable[date]:
        return days_from(calendar.day_of(self.end), calendar.day_of(self.job.charged_until - 1))

    def charge(self, start: int, end: int) -> Charge:
        """Return the CPU and GPU time that it was wrongly charged in a span."""
        job = self.job
        since = max(start, self.end)
        seconds = max(0, min(end, job.charged_until) - since)
        return Charge(job.id, job.submit, since, job.owner, job.cpus, job.gpus, True, seconds)


class FollowUp(NamedTuple):
    """What has become of jobs that were running at the last sync."""

    still_running: list[RunningJob]
    overcharges: list[Overcharge]
    lost_runaways: list[RunningJob]
    """slurmdbd has no record of them, and they come off all their days."""
    lost_jobs: list[RunningJob]
    """slurmdbd has no record of them, and they keep their hours."""


def running_in(ledger: Ledger, calendar: Calendar) -> list[RunningJob]:
    """Find the jobs with no end in a ledger that has no list of them, by reading all its days."""
    jobs: dict[tuple[str, str], RunningJob] = {}
    for day, about in ledger.days().items():
        until = min(about.read_at, calendar.end(day))
        for charge in ledger.charges(day) or ():
            key = charge.id, charge.submit
            if not charge.is_running:
                jobs.pop(key, None)
            elif key in jobs:
                jobs[key].charged_until = until
            else:
                start = charge.since
                jobs[key] = RunningJob(*key, charge.owner, charge.cpus, charge.gpus, start, until)
    return list(jobs.values())


def is_suspected(job: RunningJob) -> bool:
    return job.is_unknown_to_controller or job.is_past_limit


def follow_up(
    accounting: Accounting, jobs: Sequence[RunningJob], purge: Purge, now: int
) -> FollowUp:
    result = FollowUp([], [], [], [])
    ends = _ends(accounting, jobs, now)
    for job in jobs:
        key = job.id, job.submit
        end = ends.get(key)
        if key not in ends and _was_surely_a_runaway(job, purge):
            result.lost_runaways.append(job)
            result.overcharges.append(Overcharge(job, job.start))
        elif key not in ends:
            result.lost_jobs.append(job)
        elif end is None:
            result.still_running.append(job)
        elif end < job.charged_until:
            result.overcharges.append(Overcharge(job, end))
    return result


def _was_surely_a_runaway(job: RunningJob, purge: Purge) -> bool:
    """Judge a job whose record is gone. A fix ends it at its start, where a purge may take it."""
    if job.is_past_limit:
        return True
    if job.start >= purge.cutoff:
        return False
    # Had it really run for so long, the purge would have spared it.
    return job.is_unknown_to_controller or purge.spares(job.charged_until)


def warn_of_lost_jobs(result: FollowUp, calendar: Calendar) -> None:
    if result.lost_runaways:
        log.warning(
            "slurmdbd no longer has these runaway jobs, so they were taken off all their days: %s",
            job_list(result.lost_runaways, calendar),
        )
    if result.lost_jobs:
        log.warning(
            "slurmdbd no longer has these jobs, which were charged as running, so they keep their"
            " hours: %s; if they were runaway jobs, `usage sync --since %s --force` takes only what"
            " Slurm has",
            job_list(result.lost_jobs, calendar),
            calendar.day_of(min(job.start for job in result.lost_jobs)),
        )


def judged(
    accounting: Accounting, jobs: list[RunningJob], sees_every_job: bool, now: int
) -> list[RunningJob]:
    """Return the jobs, with the suspected runaways flagged.

    slurmctld's word decides. Where that cannot be had, a job past its time limit is suspected.
    """
    if not jobs or not sees_every_job:
        return jobs
    try:
        known = accounting.controller_job_ids()
        strangers = [job for job in jobs if job.id not in known]
        # A job may have ended, and been forgotten by slurmctld, while the sync ran.
        ends = _ends(accounting, strangers, now)
    except SourceError as error:
        log.debug("cannot ask slurmctld for its jobs, so time limits must tell: %s", error)
        return jobs
    endless = {key for key, end in ends.items() if end is None}
    result = []
    for job in jobs:
        if (job.id, job.submit) in endless:
            job = replace(job, is_unknown_to_controller=True)
        elif job.is_past_limit:
            job = replace(job, is_past_limit=False)
        result.append(job)
    return result


def _ends(
    accounting: Accounting, jobs: Sequence[RunningJob], now: int
) -> dict[tuple[str, str], int | None]:
    """Return the end, or None, of each of the jobs' records that slurmdbd has."""
    if not jobs:
        return {}
    since = min(int(job.submit) if job.submit.isdecimal() else 1 for job in jobs)
    runs = accounting.runs_of({job.id for job in jobs}, min(since, now - 1), now)
    return {(run.id, run.submit): run.end for run in runs}
