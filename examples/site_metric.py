"""A site's own metric: running jobs by size. List this file under `plugins`."""

import sys
from collections.abc import Iterator

from slurm_collectors.plugin import Row, View, count_field, metric, totals

SIZES = {"serial": range(2), "small": range(2, 17), "large": range(17, sys.maxsize)}


@metric(
    "slurm_job_size",
    "Running jobs by their number of CPUs.",
    tags=("size",),
    sections=("jobs",),
    fields=(
        count_field("jobs", "Running jobs of this size."),
        count_field("cpus", "CPUs that running jobs of this size hold."),
    ),
)
def job_size(view: View) -> Iterator[Row]:
    running = view.jobs_by("state").get("running", [])
    for size, span in SIZES.items():
        jobs, cpus, _gpus, _memory = totals(group for group in running if group.each.cpus in span)
        yield (size,), {"jobs": jobs, "cpus": cpus}
