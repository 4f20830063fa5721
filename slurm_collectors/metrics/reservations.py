"""Reservations, and the jobs that use them."""

from __future__ import annotations

from collections.abc import Iterator

from ..points import int_field, present
from .declare import Row, metric
from .view import View
from .workload import job_fields

_USE = ("jobs_running", "jobs_pending", "cpus_running", "gpus_running")


@metric(
    "slurm_reservation",
    "Reservations, active or yet to start. Their use needs the section `jobs` too. A pending job"
    " counts in each one that it names. While a running job names several, Slurm does not say which"
    " it uses, and their running fields are absent.",
    tags=("reservation",),
    sections=("reservations",),
    fields=(
        int_field("active", "1 between the reservation's start and its end."),
        int_field("nodes", "Nodes in the reservation."),
        int_field("cpus", "CPUs in the reservation."),
        int_field("start_timestamp_seconds", "When the reservation starts."),
        int_field("end_timestamp_seconds", "When the reservation ends."),
        *(int_field(name, f"`{name}` of the jobs that use the reservation.") for name in _USE),
    ),
    ended=lambda view: {"active": 0, "nodes": 0, "cpus": 0},
)
def reservation(view: View) -> Iterator[Row]:
    now = view.snapshot.time
    lists = {group.reservation for group in view.sums if group.state == "running"}
    in_doubt = {name for names in lists if "," in names for name in names.split(",")}
    for each in view.snapshot.reservations or ():
        fields = present(
            active=int((each.start or 0) <= now < (each.end or now + 1)),
            nodes=each.nodes,
            cpus=each.cpus,
            start_timestamp_seconds=each.start,
            end_timestamp_seconds=each.end,
        )
        if view.up("jobs"):
            use = job_fields(view.sums_by_reservation.get(each.name, []), view.gpus_known)
            known = ("jobs_pending",) if each.name in in_doubt else _USE
            fields.update((name, use[name]) for name in known if name in use)
        yield (each.name,), fields
