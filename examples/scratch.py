"""A site's own section: each node's local scratch space. List this file under `plugins`."""

from collections.abc import Iterator
from typing import NamedTuple

from slurm_collectors.plugin import Context, Row, View, int_field, metric, run, section

FOLDER = "/tmp"


class Space(NamedTuple):
    size: int
    available: int


#    1B-blocks       Avail
# 270553174016 31210369024
@section("scratch", "This node's local scratch space.", scope="node")
def scratch(context: Context) -> Space:
    # Unlike os.statvfs, a command that hangs on a dead file system is killed at the deadline.
    _heading, row = run(context, "df", "--block-size=1", "--output=size,avail", FOLDER)
    size, available = row.split()
    context.status.rows = 1
    return Space(int(size), int(available))


@metric(
    "slurm_node_scratch",
    "Local scratch space.",
    tags=("node",),
    sections=("scratch",),
    fields=(
        int_field("size_bytes", "The size of the scratch file system."),
        int_field("available_bytes", "Scratch space that jobs can still use."),
    ),
)
def node_scratch(view: View) -> Iterator[Row]:
    space = view.snapshot.records(scratch)
    if space:
        yield (view.snapshot.host,), {"size_bytes": space.size, "available_bytes": space.available}
