"""Stores the single runs that a sync reads, and forgets them after `usage.keep_jobs_days`."""

from __future__ import annotations

import logging
from datetime import date

from ...model.usage import Run
from ..ledger.job_records import JobRun, NodeUse
from ..ledger.job_store import RunRead
from ..ledger.records import RunningJob
from ..summaries import jobstats
from .context import SyncContext
from .daily_charges import gpus_of

# So many runs wait in memory for one transaction.
BATCH_RUNS = 5000

log = logging.getLogger(__name__)


class RunWriter:
    """Takes runs as sacct prints them. Call `flush` before their day is stored as read."""

    def __init__(self, context: SyncContext) -> None:
        self._context = context
        self._runs: list[RunRead] = []
        self._node_uses: list[NodeUse] = []
        self._cluster_nodes = {node.name for node in context.controller.nodes or ()}
        self._bad_comments = 0
        self._first_bad_comment = ""

    def add(self, run: Run, cpu_used_seconds: int) -> None:
        """Store the run, now or at the next `flush`. A run may come more than once."""
        day = None if run.end is None else self._context.calendar.day_of(run.end)
        job_run = _job_run(run)
        self._runs.append(RunRead(job_run, day, cpu_used_seconds))
        if jobstats.MARK in run.comment:
            self._add_jobstats(job_run, run.comment)
        if len(self._runs) + len(self._node_uses) >= BATCH_RUNS:
            self.flush()

    def flush(self) -> None:
        if not self._runs:
            return
        ledger = self._context.ledger
        with ledger.writing():
            ledger.jobs.put_runs(self._runs)
            ledger.jobs.put_node_uses(self._node_uses)
        self._runs = []
        self._node_uses = []

    def note_bad_comments(self) -> None:
        """Count the comments that were skipped. Recent days are read often, so warn of a rise."""
        header = self._context.header
        if self._bad_comments > header.bad_comments:
            log.warning(
                "jobstats' summary in AdminComment was skipped for %d of the jobs, such as %s",
                self._bad_comments,
                self._first_bad_comment,
            )
        header.bad_comments = self._bad_comments

    def _add_jobstats(self, run: JobRun, comment: str) -> None:
        try:
            self._node_uses.extend(jobstats.node_uses(run, comment, self._cluster_nodes))
        except ValueError as error:
            self._bad_comments += 1
            if not self._first_bad_comment:
                self._first_bad_comment = f"{run.job}: {error}"


def _job_run(run: Run) -> JobRun:
    held = run.held
    return JobRun(
        id=run.id,
        submit=run.submit,
        job=run.job,
        owner=run.owner,
        start=run.start,
        end=run.end,
        outcome=run.outcome,
        elapsed=run.elapsed,
        cpus=held.cpus,
        memory_bytes=held.memory,
        gpus=gpus_of(held.gpu_types),
        nodes=run.nodes,
        wait=run.wait,
        limit=run.limit,
        billing=run.billing,
        shards=held.shards,
    )


def forget_old_runs(context: SyncContext, running_jobs: list[RunningJob]) -> None:
    """Delete the runs that ended too long ago, and those with no end that slurmdbd has lost.

    The waste of their days must have been worked out.
    """
    ledger = context.ledger
    for day in ledger.jobs.days_before(context.first_day_with_runs):
        # A day at a time, since a transaction needs room for all that it changes.
        with ledger.writing():
            forget_day(context, day)
    with ledger.writing():
        ledger.jobs.keep_only(None, {(job.id, job.submit) for job in running_jobs})
        ledger.jobs.forget_waiting(before=context.calendar.start(context.first_day_with_runs))


def forget_day(context: SyncContext, day: date) -> None:
    """Delete a day's runs, and note that in the header. Call it in a transaction."""
    header = context.header
    header.jobs_forgotten_through = max(day, header.jobs_forgotten_through or day)
    context.ledger.put(header)
    context.ledger.jobs.forget_day(day)
