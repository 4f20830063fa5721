"""Slurm's daemons."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import int_field, present
from .declare import Row, metric
from .view import View


@metric(
    "slurm_daemon",
    "Each `slurmctld` and `slurmdbd`, as this host reaches it. `role` is `primary`, `backup`,"
    " `backup2` and so on.",
    tags=("daemon", "role"),
    sections=("daemons",),
    fields=(
        int_field("up", "1 if the daemon answers."),
        int_field("active", "1 for the controller that is in charge, and 0 for the others."),
    ),
)
def daemon(view: View) -> Iterator[Row]:
    for each in view.snapshot.daemons or ():
        active = None if each.active is None else int(each.active)
        yield (each.name, each.role), present(up=int(bool(each.up)), active=active)
