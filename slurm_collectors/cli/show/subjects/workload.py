"""What the views of a user, an account and a partition say about their jobs."""

from __future__ import annotations

from operator import attrgetter
from typing import Callable, NamedTuple

from ....metrics.grouping import grouped
from ....metrics.workload import count_jobs, eligible, in_state, totals
from ....model.jobs import JobGroup
from ....model.users import canonical_user
from ....tables import BRIEF_ROWS, Cell, Table, counted, duration
from ..brief import shortened
from ..large_jobs import short_id
from .job_reasons import in_plain_words
from .parts import Facts
from .reading import Reading

MAX_IDS = 2


class Sums(NamedTuple):
    """What some jobs hold or ask for together."""

    jobs: int
    cpus: int
    gpus: int | None
    """None if Slurm does not show the GPUs of jobs."""
    memory: int


def sums_of(reading: Reading, groups: list[JobGroup]) -> Sums:
    jobs, cpus, gpus, memory = totals(groups)
    if not reading.view.gpus_known:
        return Sums(jobs, cpus, None, memory)
    return Sums(jobs, cpus, gpus, memory)


def job_counts(reading: Reading, groups: list[JobGroup]) -> str:
    """Return words for a headline, such as `2 jobs running, 53 pending (1 eligible)`."""
    if not reading.up("jobs"):
        return "jobs unknown"
    if not groups:
        return "no jobs" if reading.is_whole("jobs") else "no jobs in what could be read"
    running = count_jobs(in_state(groups, "running"))
    pending = count_jobs(in_state(groups, "pending"))
    words = f"{counted(running, 'job')} running, {pending:,} pending"
    if pending:
        words += f" ({count_jobs(eligible(groups)):,} eligible)"
    for state in ("suspended", "completing"):
        jobs = count_jobs(in_state(groups, state))
        if jobs:
            words += f", {jobs:,} {state}"
    in_other_states = count_jobs(in_state(groups, "other"))
    if in_other_states:
        words += f", {in_other_states:,} in other states"
    return words


def users(reading: Reading, groups: list[JobGroup]) -> Table:
    """Return the users with most CPUs, and any who stands out by another column."""
    return shortened(_ranking(reading, "Users", groups, lambda group: canonical_user(group.user)))


def accounts(reading: Reading, groups: list[JobGroup], max_rows: int) -> Table:
    """Return the accounts with most CPUs, and any that stands out by another column."""
    return shortened(_ranking(reading, "Accounts", groups, attrgetter("account")), max_rows)


def _ranking(
    reading: Reading, title: str, groups: list[JobGroup], name_of: Callable[[JobGroup], str]
) -> Table:
    ranked = []
    for name, jobs in grouped(groups, name_of).items():
        running = sums_of(reading, in_state(jobs, "running"))
        pending = count_jobs(in_state(jobs, "pending"))
        if running.jobs or pending:
            row: list[Cell] = [name, running.cpus, running.gpus, running.jobs, pending]
            ranked.append(((-running.cpus, -pending, name), row))
    rows = [row for _rank, row in sorted(ranked)]
    return Table((title, ">CPUs", ">GPUs", ">running", ">pending"), rows)


def why_jobs_wait(reading: Reading, groups: list[JobGroup], max_rows: int = BRIEF_ROWS) -> Table:
    """Return the pending jobs by their reason, with the ids of some."""
    by_reason = grouped(in_state(groups, "pending"), attrgetter("reason"))
    rows: list[list[Cell]] = []
    for reason in sorted(by_reason, key=lambda reason: (-count_jobs(by_reason[reason]), reason)):
        jobs = by_reason[reason]
        asked = sums_of(reading, jobs)
        longest = _longest_wait(jobs, reading.snapshot.time)
        rows.append([reason, asked.jobs, asked.cpus, asked.gpus, longest, some_ids(jobs)])
    headings = ("Why jobs wait", ">jobs", ">CPUs", ">GPUs", ">longest", "job ids")
    return shortened(Table(headings, rows), max_rows)


def reasons_in_words(waiting: Table) -> Facts:
    """Return what each reason in the table of `why_jobs_wait` means for a job."""
    reasons = [str(row[0]) for row in waiting.rows]
    return Facts([(reason, in_plain_words(reason)) for reason in reasons])


def _longest_wait(groups: list[JobGroup], now: int) -> str | None:
    """Return the longest time since a job's EligibleTime, or None if none has passed it."""
    times = [group.eligible_since for group in groups if group.eligible_since]
    if not times or min(times) > now:
        return None
    return duration(now - min(times))


def some_ids(groups: list[JobGroup]) -> str | None:
    """Return the ids of the largest jobs, or None if the recording has no ids."""
    largest_first = sorted(groups, key=lambda group: -group.each.cpus)
    ids = [short_id(group.job_id) for group in largest_first[:MAX_IDS] if group.job_id]
    return " ".join(ids) or None
