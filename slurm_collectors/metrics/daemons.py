"""Whether each slurmctld and slurmdbd answers."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import Fields, int_field, text_field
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
        text_field(
            "version",
            "The version of the slurmctld that is in control, such as `24.11.5`, or only its"
            " release, `24.11`. See [Slurm's version](#slurms-version).",
        ),
    ),
)
def daemons(view: View) -> Iterator[Row]:
    for daemon in view.snapshot.daemons or ():
        fields: Fields = {"up": 1 if daemon.up else 0}
        if daemon.active is not None:
            fields["active"] = 1 if daemon.active else 0
        # Only the controller that is in control answers a request for the settings.
        version = view.snapshot.settings.controller_version or daemon.release
        if daemon.active and version:
            fields["version"] = version
        yield (daemon.name, daemon.role), fields
