"""The health of the outputs that `run` pushes to. No Snapshot holds it, so `run` fills it in."""

from ..points import Measurement
from .declare import whole

_FIELDS = (
    whole("up", "1 if the server took the last batch. Absent until one has been tried."),
    whole("records_queued", "Records that wait to be sent."),
    whole("queued_bytes", "The memory that they take, of `queue_size`."),
    whole("records_sent_total", "Records that the server took."),
    whole("records_dropped_total", "Records given up because the queue was full."),
    whole("records_rejected_total", "Records given up because the server refused them."),
)
OUTPUT = Measurement(
    "slurm_output",
    "Each output that `run` pushes to, as it stood before this collection. A record is a Graphite"
    " value, an InfluxDB line or a table's row. Only hosts outside `run_on` have the tag `node`.",
    ("output", "node"),
    {field.name: field for field in _FIELDS},
)
