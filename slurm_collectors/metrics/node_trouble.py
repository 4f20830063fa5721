"""Nodes that flap, fail jobs quickly, or stay completing."""

from __future__ import annotations

from collections.abc import Iterator

from .. import hostlists
from ..points import Fields, int_field, present
from .declare import Row, metric
from .view import View


def _figures(view: View, node: str, completing: dict[str, int] | None) -> Fields:
    history = view.snapshot.node_history
    assert history
    counts = {
        "down_events": history.down_events,
        "jobs_failed_quickly": history.jobs_failed_quickly,
        "jobs_ended": history.jobs_ended,
        "completing_seconds": completing,
    }
    return present(**{name: of.get(node, 0) for name, of in counts.items() if of is not None})


def _completing(view: View) -> dict[str, int] | None:
    """Slurm lists a completing job with only the nodes that have not yet finished it."""
    lacks_nodes = any(group.state == "completing" and not group.places for group in view.jobs)
    if view.snapshot.jobs is None or lacks_nodes:
        return None
    seconds: dict[str, int] = {}
    for group in view.jobs:
        for nodes, end in group.places or ():
            for node in hostlists.of_job(nodes) if end else ():
                seconds[node] = max(seconds.get(node, 0), view.snapshot.time - (end or 0))
    return seconds


@metric(
    "slurm_node_trouble",
    "Nodes that [are in trouble](trouble.md#nodes-in-trouble). The counts are over"
    " `node_trouble.window`, and up to five minutes old.",
    tags=("node",),
    sections=("node_trouble",),
    fields=(
        int_field("down_events", "How often the node went down or was drained."),
        int_field(
            "jobs_failed_quickly", "Jobs that failed at once there, unless they do so elsewhere."
        ),
        int_field("jobs_ended", "Jobs that ended there, however."),
        int_field("completing_seconds", "The time since the end of its oldest completing job."),
    ),
    ended=lambda view: _figures(view, "", None if view.snapshot.jobs is None else {}),
)
def node_trouble(view: View) -> Iterator[Row]:
    history, least, completing = (
        view.snapshot.node_history,
        view.config.node_trouble,
        _completing(view),
    )
    assert history
    failed, ended = history.jobs_failed_quickly or {}, history.jobs_ended or {}
    troubled = {
        *(history.down_events or ()),
        *(node for node, n in failed.items() if n >= max(least.failures, ended[node] / 2)),
        *(node for node, seconds in (completing or {}).items() if seconds >= least.completing),
    }
    for node in sorted(troubled):
        yield (node,), _figures(view, node, completing)
