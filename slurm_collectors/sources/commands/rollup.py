"""`sreport cluster utilization`: slurmdbd's rolled-up hours, which outlast purged jobs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from .sacctmgr import not_slurms

_ROW = re.compile(r"(cpu|gres/gpu)\|([0-9]{1,20})\|([0-9]{1,20})")


class Rollup(NamedTuple):
    """What was allocated on the whole cluster. It includes the idle time of reservations."""

    cpu_seconds: int
    gpu_seconds: int | None


def rollup_command(cluster: str, start: int, end: int) -> tuple[str, ...]:
    return (
        *("sreport", "-nP", "-t", "seconds", "--tres=cpu,gres/gpu", "cluster", "utilization"),
        f"cluster={cluster}",
        f"start=uts{start}",
        f"end=uts{end}",
        "format=TRESName,Allocated,Reported",
    )


# cpu|6624000|17280000
def parse_rollup(lines: Iterable[str]) -> Rollup | None:
    """Return None if the rollup has nothing for the span. A wrapper's line is skipped whole."""
    allocated = {}
    for line in lines:
        row = _ROW.search(line)
        if not row:
            continue
        if row[0] != line:
            raise not_slurms("sreport", line)
        tres, seconds, reported = row.groups()
        if int(reported):
            allocated[tres] = int(seconds)
    if "cpu" not in allocated:
        return None
    return Rollup(allocated["cpu"], allocated.get("gres/gpu"))
