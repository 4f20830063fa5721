"""What keeps nodes from a job whose Reason is ReqNodeNotAvail: faults, and reservations."""

from __future__ import annotations

from collections.abc import Iterator

from .... import hostlists
from ....model.controller import Reservation
from ....model.queue import JobRequest
from ....tables import Cell, Table
from ..problem_nodes import problem_table
from .job_words import moment
from .parts import Part, first_rows
from .reading import Reading

NODE_REASONS = ("ReqNodeNotAvail", "NodeDown")
MAX_ROWS = 3


def unavailable_nodes(reading: Reading, job: JobRequest) -> Iterator[Part]:
    """Yield the job's possible nodes that are out of service, and the reservations in its time."""
    snapshot = reading.snapshot
    partitions = set(job.partitions)
    nodes = [node for node in snapshot.nodes or () if not partitions.isdisjoint(node.partitions)]
    required = set(hostlists.of_job(job.required_nodes))
    # A shorter list leaves Slurm to choose the other nodes.
    if len(required) >= (job.nodes or 1):
        nodes = [node for node in nodes if node.name in required]
    yield from problem_table(nodes, snapshot.time, MAX_ROWS)

    reservations = []
    for reservation in snapshot.reservations or ():
        if _would_overlap(reservation, job, snapshot.time):
            reservations.append(reservation)
    if not reservations:
        return
    reservations.sort(key=lambda reservation: -reservation.nodes)
    rows: list[list[Cell]] = []
    for reservation in reservations:
        start = moment(reservation.start, snapshot.time)
        rows.append([reservation.name, reservation.nodes, start])
    yield first_rows(Table(("Reservations", ">nodes", "from"), rows), MAX_ROWS)
    yield (
        "A job starts on nodes only if its time limit is up before they are reserved. These"
        " reservations begin sooner, on nodes that it may need."
    )


def _would_overlap(reservation: Reservation, job: JobRequest, now: int) -> bool:
    """Return whether others' reservation of nodes would be active while the job, begun now, ran."""
    if not reservation.nodes or reservation.name in job.reservation.split(","):
        return False
    if reservation.end is not None and reservation.end <= now:
        return False
    if job.time_limit is None or reservation.start is None:
        return True
    return reservation.start < now + job.time_limit
