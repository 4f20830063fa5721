"""The health of the collector's sections and outputs."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import Measurement, float_field, int_field, present
from .declare import Row, metric
from .view import View


@metric(
    "slurm_collector",
    "The health of each section and each plugin. Only the sections that report on their own host,"
    " such as `local_node`, have the tag `node`.",
    tags=("section", "node"),
    sections=(),
    fields=(
        int_field("up", "1 if the section was read. If 0, its values are absent."),
        int_field("last_success_timestamp_seconds", "When the section was last read."),
        float_field(
            "duration_seconds", "How long it took to read the section and compute its metrics."
        ),
        int_field("rows", "Rows that the section read."),
        int_field("rows_rejected", "Rows that could not be read."),
        int_field(
            "partial",
            "1 if the section is incomplete, as when rows were rejected, PrivateData hides some,"
            " or values came from a cache.",
        ),
        int_field("series_folded", "Series that `max_series_per_tag` summed or left out."),
        int_field(
            "unsupported",
            "1 if this cluster or source cannot give the section. Other fields are then absent.",
        ),
    ),
)
def collector(view: View) -> Iterator[Row]:
    snapshot = view.snapshot
    for section, status in snapshot.health.items():
        tags = (section, snapshot.host) if status.is_local else (section,)
        if status.unsupported:
            yield tags, {"unsupported": 1}
            continue
        fields = present(
            up=0 if status.error else 1,
            last_success_timestamp_seconds=snapshot.last_success.get(section),
            duration_seconds=round(status.duration, 4),
            rows=status.rows,
            rows_rejected=status.rejected,
            partial=1 if status.partial else 0,
            series_folded=view.folded[section],
        )
        yield tags, fields


# No Snapshot holds these, so `run` fills them in.
_OUTPUT_FIELDS = (
    int_field("up", "1 if the server took the last batch. Absent until one has been tried."),
    int_field("records_queued", "Records that wait to be sent."),
    int_field("queued_bytes", "The memory that queued records take, of `queue_size`."),
    int_field("records_sent_total", "Records that the server took."),
    int_field("records_dropped_total", "Records dropped because the queue was full."),
    int_field("records_rejected_total", "Records dropped because the server refused them."),
)
OUTPUT = Measurement(
    "slurm_output",
    "The health of each output that `run` pushes to, just before this collection. A record is a"
    " Graphite value, an InfluxDB line or a table's row. Only hosts outside `run_on` have the tag"
    " `node`.",
    ("output", "node"),
    {field.name: field for field in _OUTPUT_FIELDS},
)
