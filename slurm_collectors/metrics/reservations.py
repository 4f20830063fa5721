"""Reservations, and the jobs that use them."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.controller import Reservation
from ..points import Fields, int_field, present
from .declare import Row, metric
from .view import View
from .workload import job_fields

_USE_FIELDS = (
    int_field("jobs_running", "Jobs running in the reservation."),
    int_field("jobs_pending", "Pending jobs that request the reservation."),
    int_field("cpus_running", "CPUs allocated to jobs running in the reservation."),
    int_field("gpus_running", "GPUs allocated to jobs running in the reservation."),
)


@metric(
    "slurm_reservation",
    "Reservations, active or yet to start. The fields about jobs need the section `jobs` too. A"
    " pending job counts in each reservation that it names. If a running job names several, Slurm"
    " does not say which one it uses, so their `*_running` fields are absent.",
    tags=("reservation",),
    sections=("reservations",),
    fields=(
        int_field("active", "1 between the reservation's StartTime and EndTime, and otherwise 0."),
        int_field("nodes", "Nodes in the reservation."),
        int_field("cpus", "CPUs in the reservation."),
        int_field("start_timestamp_seconds", "The reservation's StartTime, as a Unix time."),
        int_field("end_timestamp_seconds", "The reservation's EndTime, as a Unix time."),
        *_USE_FIELDS,
    ),
    ended=lambda view: {"active": 0, "nodes": 0, "cpus": 0},
)
def reservations(view: View) -> Iterator[Row]:
    in_doubt = _named_with_others_by_running_jobs(view)
    for reservation in view.snapshot.reservations or ():
        fields = present(
            active=1 if _is_active(reservation, view.snapshot.time) else 0,
            nodes=reservation.nodes,
            cpus=reservation.cpus,
            start_timestamp_seconds=reservation.start,
            end_timestamp_seconds=reservation.end,
        )
        if view.up("jobs"):
            use = _use_fields(view, reservation.name)
            if reservation.name in in_doubt:
                fields["jobs_pending"] = use["jobs_pending"]
            else:
                fields.update(use)
        yield (reservation.name,), fields


def _is_active(reservation: Reservation, now: int) -> bool:
    if reservation.start and now < reservation.start:
        return False
    return not reservation.end or now < reservation.end


def _named_with_others_by_running_jobs(view: View) -> set[str]:
    """Return the reservations that a running job lists among several, of which it uses only one."""
    names = set()
    for group in view.merged_jobs:
        if group.state == "running" and "," in group.reservation:
            names.update(group.reservation.split(","))
    return names


def _use_fields(view: View, reservation: str) -> Fields:
    jobs = view.merged_jobs_by_reservation.get(reservation, [])
    sums = job_fields(jobs, view.gpus_known)
    return {field.name: sums[field.name] for field in _USE_FIELDS if field.name in sums}
