"""What Slurm's settings say about an answer that looks complete: it may be partial, or void."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace

from .. import hostlists
from ..model.controller import Settings
from ..model.snapshot import Results, SectionStatus, Snapshot
from ..model.users import canonical_user
from ..sections import Section

MAX_NAMED_PARTITIONS = 5
STALE = (
    "Slurm's figures for this node's allocated CPUs and memory are out of date;"
    " keep one host collecting `nodes`, which refreshes them"
)


def apply_private_data(
    section: Section, status: SectionStatus, settings: Settings, doubt: str = ""
) -> SectionStatus:
    """`doubt` is why the settings are not known, for a user to whom PrivateData could apply."""
    words = tuple(word for word in section.private_data if word in settings.hidden)
    if words:
        status, setting = replace(status, private_data=words), f"PrivateData={','.join(words)}"
        if status.error:
            return replace(status, error=f"{status.error}; {setting} hides data from this user")
        return replace(status, partial=f"{setting} hides part of this from this user")
    if doubt and section.private_data and not status.error:
        return replace(status, partial=f"cannot tell whether PrivateData hides some: {doubt}")
    return status


def flag_stale(results: Results) -> None:
    local = results.of(Snapshot.local_node)
    if local.records and local.records.is_stale:
        local.status.partial = STALE


def flag_hidden_nodes(results: Results, settings: Settings, source: str) -> None:
    """Mark the nodes as partial if a partition counts more of them than Slurm listed."""
    nodes = results.of(Snapshot.nodes)
    if nodes.records is None or nodes.status.partial:
        return
    # A partition also counts its FUTURE nodes, which only the commands list. From Slurm 23.02
    # no others are hidden, so that is all that the other sources can lack.
    lists_future_nodes = source == "cli"
    if not lists_future_nodes and (settings.version or "") >= "23.02":
        return
    if missing := unlisted_nodes(results):
        nodes.status.partial = f"Slurm does not list some nodes, such as cloud nodes: {missing}"


def unlisted_nodes(results: Results) -> str:
    """Return how many of its nodes each partition lacks, such as `3 of 8 in cloud`, or nothing."""
    nodes = results.of(Snapshot.nodes).records or ()
    listed = Counter(name for node in nodes for name in node.partitions)
    missing = []
    for partition in results.of(Snapshot.partitions).records or ():
        total = partition.nodes or 0
        # Expanding a hostlist is slow, so it is done only where nodes seem to be missing.
        if total > listed[partition.name]:
            total -= _repeats_in(partition.hostlist)
        if total > listed[partition.name]:
            missing.append(f"{total - listed[partition.name]:,} of {total:,} in {partition.name}")
    if len(missing) > MAX_NAMED_PARTITIONS:
        missing[MAX_NAMED_PARTITIONS:] = ["and more"]
    return ", ".join(missing)


def _repeats_in(hostlist: str) -> int:
    """Return how many names are repeats. Before Slurm 22.05, TotalNodes counts each of them."""
    try:
        names = hostlists.expand(hostlist, keep_duplicates=True)
    except ValueError:
        return 0
    return len(names) - len(set(names))


def flag_own_view(results: Results, viewer: str) -> None:
    """Where PrivateData cannot be read, only another user's row shows that it hides nothing."""
    scheduler = results.of(Snapshot.scheduler).records
    # sdiag counts everyone's jobs, whoever asks.
    names = ("jobs_pending", "jobs_running")
    jobs = sum(scheduler.figures.get(name, 0) for name in names) if scheduler else None
    for result, expected in (
        (results.of(Snapshot.jobs), jobs),
        (results.of(Snapshot.job_details), jobs),
        (results.of(Snapshot.shares), None),
    ):
        status = result.status
        has_all = expected is not None and expected <= status.rows
        # sshare spells the viewer in lower case.
        users = {canonical_user(row.user) for row in result.records or ()}
        has_others = bool(users - {"", canonical_user(viewer)})
        if not (status.error or status.partial or has_all or has_others):
            status.partial = (
                f"it shows no user but {viewer}, and this slurmrestd cannot tell whether"
                " PrivateData hides the others; use the token of root or of an operator"
            )
