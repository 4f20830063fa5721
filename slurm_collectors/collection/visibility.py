"""What Slurm's settings say about an answer that looks complete: it may be partial, or void."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace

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
    """Return the status with what PrivateData hides of the section.

    `doubt` is why the settings are not known, for a user to whom PrivateData could apply.
    """
    words = tuple(word for word in section.private_data if word in settings.hidden)
    if words:
        status = replace(status, private_data=words)
        setting = f"PrivateData={','.join(words)}"
        if status.error:
            return replace(status, error=f"{status.error}; {setting} hides data from this user")
        return replace(status, partial=f"{setting} hides part of this from this user")
    if doubt and section.private_data and not status.error:
        return replace(status, partial=f"cannot tell whether PrivateData hides some: {doubt}")
    return status


def flag_stale(results: Results) -> None:
    """Mark this host's node as partial if Slurm's figures for it are out of date."""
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
            from ..sources.nodes import repeats_in

            total -= repeats_in(partition.hostlist)
        if total > listed[partition.name]:
            missing.append(f"{total - listed[partition.name]:,} of {total:,} in {partition.name}")
    if len(missing) > MAX_NAMED_PARTITIONS:
        missing[MAX_NAMED_PARTITIONS:] = ["and more"]
    return ", ".join(missing)


def flag_own_view(results: Results, viewer: str) -> None:
    """Mark as partial what shows no user but `viewer`, for a source that cannot read PrivateData.

    Only another user's row, or as many jobs as sdiag counts, shows that nothing is hidden.
    """
    all_jobs = None
    scheduler = results.of(Snapshot.scheduler).records
    if scheduler:
        # sdiag counts everyone's jobs, whoever asks.
        figures = scheduler.figures
        all_jobs = figures.get("jobs_pending", 0) + figures.get("jobs_running", 0)
    for result, expected_rows in (
        (results.of(Snapshot.jobs), all_jobs),
        (results.of(Snapshot.job_details), all_jobs),
        (results.of(Snapshot.shares), None),
    ):
        status = result.status
        if status.error or status.partial:
            continue
        if expected_rows is not None and status.rows >= expected_rows:
            continue
        # sshare spells the viewer in lower case.
        users = {canonical_user(row.user) for row in result.records or ()}
        if users <= {"", canonical_user(viewer)}:
            status.partial = (
                f"it shows no user but {viewer}, and this slurmrestd cannot tell whether"
                " PrivateData hides the others; use the token of root or of an operator"
            )
