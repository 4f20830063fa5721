"""A site's own section: each node's local scratch space. List this file under `plugins`."""

from collections.abc import Iterator

from slurm_collectors.plugin import Context, Row, View, int_field, metric, run, section

FOLDER = "/tmp"


@section("scratch", "This node's local scratch space.", scope="node")
def scratch(context: Context) -> tuple[int, int]:
    # Unlike os.statvfs, a command that hangs on a dead file system is killed at the deadline.
    _heading, row = run(context, "df", "--block-size=1", "--output=size,avail", FOLDER)
    size, available = map(int, row.split())
    context.status.rows = 1
    return size, available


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
    if space := view.snapshot.records(scratch):
        yield (view.snapshot.host,), {"size_bytes": space[0], "available_bytes": space[1]}
