"""What is set aside or capped: licences, reservations and limits."""

from __future__ import annotations

from collections.abc import Iterator

from .declare import Row, metric, present, real, whole
from .view import View
from .workload import job_fields


@metric(
    "slurm_license",
    "Licences.",
    tags=("license",),
    sections=("licenses",),
    fields=(
        whole("configured", "Licences in all."),
        whole("used", "Held by jobs."),
        whole("free", "Not in use."),
        whole("reserved", "In reservations."),
    ),
)
def license_use(view: View) -> Iterator[Row]:
    for each in view.snapshot.licenses or ():
        fields = present(
            configured=each.configured, used=each.used, free=each.free, reserved=each.reserved
        )
        yield (each.name,), fields


_USE = ("jobs_running", "jobs_pending", "cpus_running", "gpus_running")


@metric(
    "slurm_reservation",
    "Reservations, active or yet to start. Their use needs the section `jobs` too. A pending job"
    " counts in each one that it names. While a running job names several, Slurm does not say which"
    " it uses, and their running fields are absent.",
    tags=("reservation",),
    sections=("reservations",),
    fields=(
        whole("active", "1 between its start and its end."),
        whole("nodes", "Nodes reserved."),
        whole("cpus", "CPUs reserved."),
        whole("start_timestamp_seconds", "When it starts."),
        whole("end_timestamp_seconds", "When it ends."),
        *(whole(name, f"`{name}` of the jobs that use it.") for name in _USE),
    ),
    ended=lambda view: {"active": 0, "nodes": 0, "cpus": 0},
)
def reservation(view: View) -> Iterator[Row]:
    now = view.snapshot.time
    lists = {group.reservation for group in view.jobs if group.state == "running"}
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


@metric(
    "slurm_limit",
    "Each group limit that is set, on an association or on a QOS. `kind` is `tres` (GrpTRES),"
    " `tres_seconds` (GrpTRESMins), `tres_running_seconds` (GrpTRESRunMins), `jobs_running`"
    " (GrpJobs), `jobs_accruing` (GrpJobsAccrue), `jobs_submitted` (GrpSubmitJobs) or"
    " `wall_seconds` (GrpWall). `resource` is the TRES, or `jobs`. Memory is in bytes.",
    tags=("account", "user", "partition", "qos", "kind", "resource"),
    sections=("limits",),
    fields=(real("limit", "The limit."), real("used", "What counts against it now.")),
    fold=("user", "used"),
)
def limit(view: View) -> Iterator[Row]:
    for each in view.snapshot.limits or ():
        tags = (each.account, each.user, each.partition, each.qos, each.kind, each.resource)
        yield tags, {"limit": each.limit, "used": each.used}
