"""The jobs that are very large for their cluster, which a row of totals would hide."""

from __future__ import annotations

from ...model.jobs import JobGroup
from ...model.reasons import CAUSES
from ...model.users import canonical_user
from ...tables import BRIEF_ROWS, Cell, Screen, Table, Values

LARGE_PART = 0.25
"""A job on several nodes is very large if it has this much of the cluster."""
WIDE_NODES = 8
WIDE_PART = 0.1
"""This much of the cluster is enough for a job on WIDE_NODES or more."""
WIDE_FACTOR = 4
"""So is having this many times the nodes of every job but the BRIEF_ROWS widest."""
MAX_ID_LENGTH = 16


def large_jobs(screen: Screen) -> Table:
    """Return the very large jobs that run or wait, with the widest first and held ones last."""
    cluster = screen.only_values("slurm_cluster")
    groups = []
    for group in screen.snapshot.jobs or ():
        if _nodes(group) > 1 and group.state in ("running", "pending", "suspended"):
            groups.append(group)
    groups.sort(key=_nodes, reverse=True)
    usual_width = _usual_width(groups)
    large = [group for group in groups if _is_very_large(group, cluster, usual_width)]
    large.sort(key=lambda group: CAUSES.get(group.reason) == "held")

    title = "Very large jobs"
    if not screen.asked and len(large) > BRIEF_ROWS:
        total = _count(large)
        large = large[:BRIEF_ROWS]
        title += f" ({_count(large):,} of {total:,})"
    headings = [title, "user", "partition", ">nodes", ">CPUs", ">GPUs", "state"]
    has_gpus = "gpus_running" in cluster
    rows = [_row(group, has_gpus) for group in large]
    if any(group.count > 1 for group in large):
        headings.insert(1, ">jobs")
        for row, group in zip(rows, large):
            row.insert(1, group.count)
    return Table(headings, rows)


def _nodes(group: JobGroup) -> int:
    """Return each job's number of nodes, or 0 if the recording does not have it."""
    return group.nodes or 0


def _count(groups: list[JobGroup]) -> int:
    return sum(group.count for group in groups)


def _usual_width(widest_first: list[JobGroup]) -> int:
    """Return the nodes of the widest job that is not among the BRIEF_ROWS widest."""
    jobs = 0
    for group in widest_first:
        jobs += group.count
        if jobs > BRIEF_ROWS:
            return _nodes(group)
    return 1


def _is_very_large(group: JobGroup, cluster: Values, usual_width: int) -> bool:
    part = _part_of_cluster(group, cluster)
    if part >= LARGE_PART:
        return True
    if _nodes(group) < WIDE_NODES:
        return False
    return part >= WIDE_PART or _nodes(group) >= WIDE_FACTOR * usual_width


def _part_of_cluster(group: JobGroup, cluster: Values) -> float:
    """Return the largest part that one of these jobs has of the nodes, the CPUs or the GPUs."""
    amounts = {
        "nodes_configured": _nodes(group),
        "cpus_configured": group.each.cpus,
        "gpus_configured": group.each.gpus,
    }
    parts = [amount / cluster[field] for field, amount in amounts.items() if cluster.get(field)]
    return float(max(parts, default=0))


def _row(group: JobGroup, has_gpus: bool) -> list[Cell]:
    """Return the row of jobs that are alike. Its figures are those of each one."""
    label = short_id(group.job_id)
    state = group.state
    if group.state == "pending":
        state += f": {group.reason}"
    gpus = group.each.gpus if has_gpus else None
    user = canonical_user(group.user)
    return [label, user, ",".join(group.partitions), group.nodes, group.each.cpus, gpus, state]


def short_id(job_id: str) -> str:
    """Return a job's id, with `...` for a long list of array tasks. `show --job` takes that too."""
    array_id, bracket, _tasks = job_id.partition("[")
    if bracket and len(job_id) > MAX_ID_LENGTH:
        return f"{array_id}[...]"
    return job_id
