"""Nodes that flap, fail jobs quickly, or stay completing."""

from __future__ import annotations

from collections.abc import Iterator

from .. import hostlists
from ..points import Fields, int_field
from .declare import Row, metric
from .view import View


def _zeros(view: View) -> Fields:
    """Return the fields of a node that has recovered: 0 in each one that is known."""
    completing: dict[str, int] | None = None
    if view.snapshot.jobs is not None:
        completing = {}
    return dict.fromkeys(_figures_by_node(view, completing), 0)


@metric(
    "slurm_node_trouble",
    "Nodes that [are in trouble](trouble.md#nodes-in-trouble). The counts are over"
    " `node_trouble.window`, and up to five minutes old.",
    tags=("node",),
    sections=("node_trouble",),
    fields=(
        int_field(
            "down_events", "Times that the node went DOWN or was drained, in `node_trouble.window`."
        ),
        int_field(
            "jobs_failed_quickly",
            "Jobs that failed on the node within `node_trouble.quick` of their start, in"
            " `node_trouble.window`, not counting failures that seem to be the job's own fault.",
        ),
        int_field(
            "jobs_ended", "Jobs that ended on the node in any state, in `node_trouble.window`."
        ),
        int_field(
            "completing_seconds", "The time since the end of the node's oldest COMPLETING job."
        ),
    ),
    ended=_zeros,
)
def node_trouble(view: View) -> Iterator[Row]:
    figures = _figures_by_node(view, _seconds_completing(view))
    thresholds = view.config.node_trouble

    troubled = set(figures.get("down_events", {}))
    for node, failures in figures.get("jobs_failed_quickly", {}).items():
        jobs_ended = figures["jobs_ended"][node]
        if failures >= thresholds.failures and failures >= jobs_ended / 2:
            troubled.add(node)
    for node, seconds in figures.get("completing_seconds", {}).items():
        if seconds >= thresholds.completing:
            troubled.add(node)

    for node in sorted(troubled):
        yield (node,), {field: by_node.get(node, 0) for field, by_node in figures.items()}


def _figures_by_node(view: View, completing: dict[str, int] | None) -> dict[str, dict[str, int]]:
    """Return, for each field that is known, its value by node. A node that reads 0 is left out."""
    history = view.snapshot.node_history
    assert history
    figures = {
        "down_events": history.down_events,
        "jobs_failed_quickly": history.jobs_failed_quickly,
        "jobs_ended": history.jobs_ended,
        "completing_seconds": completing,
    }
    return {field: by_node for field, by_node in figures.items() if by_node is not None}


def _seconds_completing(view: View) -> dict[str, int] | None:
    """Return how long each node's oldest completing job has been so, or None if that is unknown.

    Slurm lists a completing job with only the nodes that have not yet finished it.
    """
    if view.snapshot.jobs is None:
        return None
    seconds_by_node: dict[str, int] = {}
    for group in view.jobs:
        if group.state != "completing":
            continue
        if not group.node_lists:
            # The jobs were read without their nodes.
            return None
        for hostlist, end_time in group.node_lists:
            if not end_time:
                continue
            seconds = view.snapshot.time - end_time
            for node in hostlists.of_job(hostlist):
                seconds_by_node[node] = max(seconds_by_node.get(node, 0), seconds)
    return seconds_by_node
