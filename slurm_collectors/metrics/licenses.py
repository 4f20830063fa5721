"""Licenses and their use."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import int_field, present
from .declare import Row, metric
from .view import View


@metric(
    "slurm_license",
    "Each license that `scontrol show licenses` lists, by name.",
    tags=("license",),
    sections=("licenses",),
    fields=(
        int_field("configured", "Licenses configured in all."),
        int_field("used", "Licenses allocated to jobs."),
        int_field("free", "Licenses that are not in use."),
        int_field("reserved", "Licenses set aside by reservations."),
    ),
)
def license_use(view: View) -> Iterator[Row]:
    for license in view.snapshot.licenses or ():
        fields = present(
            configured=license.configured,
            used=license.used,
            free=license.free,
            reserved=license.reserved,
        )
        yield (license.name,), fields
