"""Adds a node's jobs up by user, account, partition or job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...model.local_jobs import Figures, FiguresByTags, LocalJob, sum_figures
from .history import History


def sum_by_owner(
    node: str,
    tag: str,
    jobs: Sequence[LocalJob],
    deltas_by_job: Sequence[Figures],
    fields: Sequence[str],
    history: History,
) -> FiguresByTags:
    """Return the `fields` of each user, account, partition or job, whichever `tag` names.

    `deltas_by_job` says by how much each job's counters rose in this sample.
    """
    figures_by_owner: dict[tuple[str, ...], list[Figures]] = defaultdict(list)
    deltas_by_owner: dict[tuple[str, ...], list[Figures]] = defaultdict(list)
    for job, deltas in zip(jobs, deltas_by_job):
        owner = _tag_values(job, tag)
        figures_by_owner[owner].append(job.figures)
        deltas_by_owner[owner].append(deltas)
    if tag not in history.tags:
        # A tag that has just been turned on begins with all that its jobs have used so far.
        deltas_by_owner = figures_by_owner
    counter_names = [name for name in fields if name.endswith("_total")]
    rows = {}
    for owner in sorted(figures_by_owner):
        rows[owner] = sum_figures(figures_by_owner[owner], fields)
        if tag != "job":
            counters = history.counters(node, tag, *owner)
            rows[owner].update(counters.add_jobs(deltas_by_owner[owner], counter_names))
    return rows


def _tag_values(job: LocalJob, tag: str) -> tuple[str, ...]:
    if tag == "job":
        return (job.id, job.user)
    if tag == "user":
        return (job.user,)
    if tag == "account":
        return (job.account,)
    return (job.partition,)
