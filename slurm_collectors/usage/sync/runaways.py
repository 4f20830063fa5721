"""Follows the jobs that were charged as running, since their ends can fall in days that are final.

A runaway job is one that slurmdbd shows as running, and slurmctld does not know. `sacctmgr show
runaway` lists them, but it also begins to fix them and then asks whether to commit. So it is never
run here.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from ...errors import SourceError
from ...sources.commands.accounting import Accounting
from ..days import Calendar, days_from
from ..ledger.records import Charge, RunningJob
from ..ledger.store import Ledger
from ..messages import job_list
from .context import SyncContext
from .purges import Purge
from .windows import due_days

log = logging.getLogger(__name__)


class Overcharge(NamedTuple):
    """A job that was charged beyond its end."""

    job: RunningJob
    end: int

    def days(self, calendar: Calendar) -> Iterable[date]:
        """Give the days that have some of the wrong charge."""
        return days_from(calendar.day_of(self.end), calendar.day_of(self.job.charged_until - 1))

    def charge(self, start: int, end: int) -> Charge:
        """Return the CPU and GPU time that it was wrongly charged in a span."""
        job = self.job
        since = max(start, self.end)
        seconds = max(0, min(end, job.charged_until) - since)
        return Charge(
            job.id,
            job.submit,
            since,
            job.owner,
            job.cpus,
            job.gpus,
            is_running=True,
            seconds=seconds,
        )


class FollowUp(NamedTuple):
    """What has become of jobs that were running at the last sync."""

    still_running: list[RunningJob]
    overcharges: list[Overcharge]
    lost_runaways: list[RunningJob]
    """slurmdbd has no record of them, and they come off all their days."""
    lost_jobs: list[RunningJob]
    """slurmdbd has no record of them, and they keep their hours."""


def follow_up(context: SyncContext, purge: Purge) -> FollowUp:
    """Ask slurmdbd for the ends of the jobs that the last sync charged as running."""
    jobs = _jobs_in_settled_days(context)
    ends = _ends(context.accounting, jobs, context.now)
    result = FollowUp(still_running=[], overcharges=[], lost_runaways=[], lost_jobs=[])
    for job in jobs:
        key = (job.id, job.submit)
        if key in ends:
            end = ends[key]
            if end is None:
                result.still_running.append(job)
            elif end < job.charged_until:
                result.overcharges.append(Overcharge(job, end))
        elif _was_surely_a_runaway(job, purge):
            result.lost_runaways.append(job)
            result.overcharges.append(Overcharge(job, job.start))
        else:
            result.lost_jobs.append(job)
    return result


def overcharged_days(context: SyncContext, result: FollowUp) -> set[date]:
    """Return the ledger's days, up to today, on which a job was charged beyond its end."""
    days: set[date] = set()
    for overcharge in result.overcharges:
        days.update(overcharge.days(context.calendar))
    today = context.today
    return {day for day in days & context.ledger.days().keys() if day <= today}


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


def jobs_to_follow(
    context: SyncContext, seen_running: Mapping[tuple[str, str], RunningJob], result: FollowUp
) -> list[RunningJob]:
    """Return the jobs that the next sync must follow up, with the suspected runaways flagged."""
    jobs = _with_controllers_word(context, list(seen_running.values()))
    # One that got its end while this sync ran may still be on days that were not read.
    for job in result.still_running:
        if (job.id, job.submit) not in seen_running:
            jobs.append(replace(job, is_past_limit=False, is_unknown_to_controller=False))
    return jobs


def earliest_submit(jobs: Iterable[Charge | RunningJob]) -> int:
    """Return a time from which sacct will find all these jobs, if it has them."""
    return min(int(job.submit) if job.submit.isdecimal() else 1 for job in jobs)


def _jobs_in_settled_days(context: SyncContext) -> list[RunningJob]:
    """Return the last sync's running jobs, but for those that the days due will settle anyway."""
    ledger = context.ledger
    stored = ledger.running_jobs()
    jobs = stored.jobs if stored else _find_running_jobs(ledger, context.calendar)
    settled_days = ledger.days().keys() - set(due_days(context, since=None))
    settled_until = context.calendar.end(max(settled_days)) if settled_days else 0
    return [job for job in jobs if job.start < settled_until or job.is_suspected()]


def _find_running_jobs(ledger: Ledger, calendar: Calendar) -> list[RunningJob]:
    """Find the jobs with no end in a ledger that has no list of them, by reading all its days."""
    jobs: dict[tuple[str, str], RunningJob] = {}
    for day, status in ledger.days().items():
        charged_until = min(status.read_at, calendar.end(day))
        for charge in ledger.charges(day) or ():
            key = (charge.id, charge.submit)
            if not charge.is_running:
                jobs.pop(key, None)
            elif key in jobs:
                jobs[key].charged_until = charged_until
            else:
                jobs[key] = RunningJob(
                    id=charge.id,
                    submit=charge.submit,
                    owner=charge.owner,
                    cpus=charge.cpus,
                    gpus=charge.gpus,
                    start=charge.since,
                    charged_until=charged_until,
                )
    return list(jobs.values())


def _was_surely_a_runaway(job: RunningJob, purge: Purge) -> bool:
    """Judge a job whose record is gone. A fix ends it at its start, where a purge may take it."""
    if job.is_past_limit:
        return True
    if job.start >= purge.cutoff:
        return False
    # Had it really run for so long, the purge would have spared it.
    return job.is_unknown_to_controller or purge.spares(job.charged_until)


def _with_controllers_word(context: SyncContext, jobs: list[RunningJob]) -> list[RunningJob]:
    """Return the jobs, with those flagged that slurmctld does not know, and no others.

    Where slurmctld's word cannot be had, the jobs past their time limits stay flagged.
    """
    if not jobs or not context.controller.shows_every_job:
        return jobs
    try:
        known_ids = context.accounting.controller_job_ids()
        unknown_jobs = [job for job in jobs if job.id not in known_ids]
        # A job may have ended, and been forgotten by slurmctld, while the sync ran.
        ends = _ends(context.accounting, unknown_jobs, context.now)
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
    since = min(earliest_submit(jobs), now - 1)
    runs = accounting.runs_of({job.id for job in jobs}, since, now)
    return {(run.id, run.submit): run.end for run in runs}
