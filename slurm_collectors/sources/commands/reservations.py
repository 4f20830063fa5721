"""`sacctmgr show reservation`: which nodes were reserved for maintenance, and when."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ... import hostlists
from ...model.jobs import Resources
from ..tres import resources
from .sacctmgr import not_slurms

# The cluster's name shows up a notice with no newline that has become part of the row.
# The reservation's name and comment are any text, so they are not asked for.
_FORMAT = "format=Cluster,Start,End,Flags,TRES,NodeName"
_ROW = re.compile(
    r"(?P<cluster>[^|]*)\|(?P<start>[0-9]{1,20})\|(?P<end>[0-9]{1,20})\|(?P<flags>[^|]*)"
    r"\|(?P<tres>[^|]*)\|(?P<nodes>[^\s|]*)"
)
# A line with fewer cannot hold a row. It is a notice.
_LEAST_DELIMITERS = 5


class Reservation(NamedTuple):
    """One record of a maintenance reservation. Each change and each recurrence has its own."""

    start: int
    end: int
    nodes: frozenset[str]
    held: Resources
    """Its CPUs. GPUs are there only if it asked for them, and not for whole nodes."""


def reservations_command(cluster: str, start: int, end: int) -> tuple[str, ...]:
    """Return the command for a cluster's reservations between two times."""
    return (
        *("sacctmgr", "-nP", "show", "reservation"),
        f"cluster={cluster}",
        f"start=uts{start}",
        f"end=uts{end}",
        _FORMAT,
    )


# lab|1798364028|1798536828|MAINT,SPEC_NODES|cpu=64|c[01-02]
def parse_maintenance(lines: Iterable[str], cluster: str) -> list[Reservation]:
    """Return the reservations that have nodes and the flag MAINT.

    Raises SourceError for a row that cannot be read.
    """
    reservations = []
    for line in lines:
        if line.count("|") < _LEAST_DELIMITERS:
            continue
        row = _ROW.fullmatch(line)
        if not row or row["cluster"].lower() != cluster.lower():
            raise not_slurms("sacctmgr", line)
        if "MAINT" not in row["flags"].split(",") or not row["nodes"]:
            continue
        try:
            nodes = frozenset(hostlists.expand(row["nodes"]))
            held = resources(row["tres"])
        except ValueError:
            raise not_slurms("sacctmgr", line) from None
        reservations.append(Reservation(int(row["start"]), int(row["end"]), nodes, held))
    return reservations
