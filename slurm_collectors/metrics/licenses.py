"""Licenses and their use."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import int_field, present
from .declare import Row, metric
from .view import View


@metric(
    "slurm_license",
    "Licenses, by name.",
    tags=("license",),
    sections=("licenses",),
    fields=(
        int_field("configured", "Licenses in all."),
        int_field("used", "Licenses held by jobs."),
        int_field("free", "Licenses not in use."),
        int_field("reserved", "Licenses in reservations."),
    ),
)
def license_use(view: View) -> Iterator[Row]:
    for each in view.snapshot.licenses or ():
        fields = present(
            configured=each.configured, used=each.used, free=each.free, reserved=each.reserved
        )
        yield (each.name,), fields
