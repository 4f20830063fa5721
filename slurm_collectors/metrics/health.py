"""The collector's own health."""

from __future__ import annotations

from collections.abc import Iterator

from .declare import Row, metric, present, real, whole
from .view import View


@metric(
    "slurm_collector",
    "How each section's read went. `groups` and `ldap` count as sections here. Only `local_node`"
    " has the tag `node`, since many hosts report it.",
    tags=("section", "node"),
    sections=(),
    fields=(
        whole("up", "1 if the section was read. If 0, its values are absent."),
        whole("last_success_timestamp_seconds", "When it was last read."),
        real("duration_seconds", "How long it took to read the section and compute its metrics."),
        whole("rows", "Rows read."),
        whole("rows_rejected", "Rows that could not be read."),
        whole("partial", "1 if the values are not the whole: rejected rows, PrivateData, a cache."),
        whole("series_folded", "Series that `max_series_per_tag` summed or left out."),
        whole("unsupported", "1, in place of all other fields, if there is no such data here."),
    ),
)
def collector(view: View) -> Iterator[Row]:
    snapshot = view.snapshot
    for section, reading in snapshot.health.items():
        tags = (section, snapshot.host) if section == "local_node" else (section,)
        fields = present(
            up=int(not reading.error),
            last_success_timestamp_seconds=snapshot.last_success.get(section),
            duration_seconds=round(reading.duration, 4),
            rows=reading.rows,
            rows_rejected=reading.rejected,
            partial=int(bool(reading.partial)),
            series_folded=view.folded[section],
        )
        yield tags, {"unsupported": 1} if reading.unsupported else fields
