"""Whether each slurmctld and slurmdbd answers."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import Fields, int_field
from .declare import Row, metric
from .view import View


@metric(
    "slurm_daemon",
    "Each `slurmctld` and `slurmdbd`, as this host reaches it. `role` is `primary`, `backup`,"
    " `backup2` and so on.",
    tags=("daemon", "role"),
    sections=("daemons",),
    fields=(
        int_field("up", "1 if the slurmctld or slurmdbd answers a ping, and 0 if not."),
        int_field("active", "1 for the slurmctld that is in control, and 0 for the others."),
    ),
)
def daemons(view: View) -> Iterator[Row]:
    for daemon in view.snapshot.daemons or ():
        fields: Fields = {"up": 1 if daemon.up else 0}
        if daemon.active is not None:
            fields["active"] = 1 if daemon.active else 0
        yield (daemon.name, daemon.role), fields
