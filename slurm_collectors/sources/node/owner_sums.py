"""Adds a node's jobs up by user, account, partition or job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from ...model.local_jobs import Figures, FiguresByTags, LocalJob, sum_figures
from .history import Counters, History


class CountedJob(Struct):
    """A job, with what it adds to its owners' counters."""

    job: LocalJob
    deltas: Figures
    """By how much each of its counters rose in this sample."""


def add_to_counters(counters: Counters, deltas: Sequence[Figures], names: Sequence[str]) -> Figures:
    """Add each job's deltas, and return the totals of the counters that every job gave.

    What only some jobs gave is added too, and shows once all give it again.
    """
    sums = {}
    for name in names:
        sums[name] = sum(of_job.get(name, 0) for of_job in deltas)
    totals = counters.add(sums)
    return {name: totals[name] for name in sum_figures(deltas, names)}


def sum_by_owner(
    node: str, tag: str, jobs: Sequence[CountedJob], fields: Sequence[str], history: History
) -> FiguresByTags:
    """Return the `fields` of each user, account, partition or job, whichever `tag` names."""
    jobs_by_owner: dict[tuple[str, ...], list[CountedJob]] = defaultdict(list)
    for counted in jobs:
        jobs_by_owner[_tag_values(counted.job, tag)].append(counted)
    counter_names = [name for name in fields if name.endswith("_total")]
    rows = {}
    for owner, owners_jobs in sorted(jobs_by_owner.items()):
        figures = [counted.job.figures for counted in owners_jobs]
        rows[owner] = sum_figures(figures, fields)
        if tag == "job":
            continue
        deltas = [counted.deltas for counted in owners_jobs]
        if tag not in history.tags:
            # A tag that has just been turned on begins with all that its jobs have used so far.
            deltas = figures
        counters = history.counters(node, tag, *owner)
        rows[owner].update(add_to_counters(counters, deltas, counter_names))
    return rows


def _tag_values(job: LocalJob, tag: str) -> tuple[str, ...]:
    if tag == "job":
        return (job.id, job.user)
    if tag == "user":
        return (job.user,)
    if tag == "account":
        return (job.account,)
    return (job.partition,)
