"""Why a pending job waits: Slurm's reason, with the figures that bear on it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....model import limits
from ....model.nodes import Partition
from ....model.queue import JobRequest
from ....model.reasons import CAUSES
from ....model.snapshot import Snapshot
from ....sources.jobs import reason_of
from ....tables import Cell, Table, clock
from ..limits import blocking_limit
from .job_dependencies import dependency_facts
from .job_fit import asked_and_free, takes_whole_nodes
from .job_nodes import NODE_REASONS, unavailable_nodes
from .job_place import has_place, place_and_priority
from .job_reasons import in_plain_words
from .job_spread import on_fewest_nodes
from .job_words import amounts, moment, owner_facts
from .parts import Fact, Facts, Part
from .reading import Reading

# The reasons for which only an association's or a QOS's limits have the figures.
_ACCOUNTING_PREFIXES = ("Assoc", "QOS", "Max", "AccountingPolicy")


def why_it_waits(reading: Reading, job: JobRequest, wanted: str) -> Iterator[Part]:
    """Read what bears on the job's reason, and yield the view below its headline."""
    reason = reason_of(job.reason_text)
    reading.read_more(_sections_for(reason))
    now = reading.snapshot.time
    job = on_fewest_nodes(job, reading.snapshot.nodes or ())

    yield in_plain_words(reason) or f"Slurm gives this reason: {job.reason_text}"
    rows: list[Fact] = [("Reason", job.reason_text)]
    rows += _cause_facts(reading, job, reason)
    rows += owner_facts(job)
    rows.append(("Asks for", _request(job)))
    rows.append(("Submitted", moment(job.submit, now)))
    rows.append(("Start", _estimate(job, now)))
    yield Facts(rows)

    if _is_accounting_limit(reason):
        yield from _limit(reading, job, reason)
    if reason == "Licenses":
        yield _licenses(reading, job)
    if reason in NODE_REASONS:
        yield from unavailable_nodes(reading, job)
    yield from place_and_priority(reading, job, wanted)
    yield from asked_and_free(reading, job)


def _is_accounting_limit(reason: str) -> bool:
    return CAUSES[reason] == "limit" and reason.startswith(_ACCOUNTING_PREFIXES)


def _sections_for(reason: str) -> list[str]:
    sections = ["nodes"]
    if has_place(reason):
        # Reading every job is by far the dearest step, for slurmctld too.
        sections += ["jobs", Snapshot.queue]
    if _is_accounting_limit(reason):
        sections += [Snapshot.limit_holders, Snapshot.qos_options]
    if reason == "Licenses":
        sections.append("licenses")
    if reason == "Reservation" or reason in NODE_REASONS:
        sections.append("reservations")
    return sections


def _cause_facts(reading: Reading, job: JobRequest, reason: str) -> Iterator[Fact]:
    """Yield the dependency, the time or the nodes that the job waits for."""
    now = reading.snapshot.time
    yield from dependency_facts(reading, job)
    if job.eligible and job.eligible > now:
        yield "Not before", moment(job.eligible, now)
    if reason == "JobArrayTaskLimit" and job.array_throttle:
        yield "At once", f"at most {job.array_throttle:,} of its array's tasks"
    if reason == "Reservation":
        for reservation in reading.snapshot.reservations or ():
            if reservation.name in job.reservation.split(","):
                start = moment(reservation.start, now)
                yield "Reserved", f"{reservation.name}, from {start}"
    for partition in reading.snapshot.partitions or ():
        if partition.name in job.partitions:
            yield "Limit", _partition_limit(partition, reason)
    yield "Needs nodes", job.required_nodes
    yield "Not on", job.excluded_nodes
    yield "Constraint", job.features


def _partition_limit(partition: Partition, reason: str) -> str | None:
    """Return the partition's settings that the reason refers to, as scontrol names them."""
    settings = []
    if reason == "PartitionTimeLimit" and partition.max_time is not None:
        settings.append(f"MaxTime={clock(partition.max_time)}")
    if reason == "PartitionNodeLimit":
        counts = {
            "MinNodes": partition.min_nodes,
            "MaxNodes": partition.max_nodes,
            "TotalNodes": partition.nodes,
        }
        settings += [f"{name}={count}" for name, count in counts.items() if count is not None]
    if not settings:
        return None
    return f"{partition.name} has {' '.join(settings)}"


def _request(job: JobRequest) -> str:
    words = [amounts(job.each, job.nodes)]
    if takes_whole_nodes(job):
        words.append("as whole nodes")
    if job.licenses:
        words.append(f"licenses {job.licenses}")
    if job.time_limit is not None:
        words.append(f"for {clock(job.time_limit)}")
    text = ", ".join(words)
    if "[" in job.id:
        text += " (each task)"
    return text


def _estimate(job: JobRequest, now: int) -> str:
    if not job.start:
        return "Slurm has no estimate"
    text = f"Slurm estimates {moment(job.start, now)}"
    if "[" in job.id:
        text += " for the array's next task"
    if job.scheduled_nodes:
        text += f", on {job.scheduled_nodes}"
    return text


def _limit(reading: Reading, job: JobRequest, reason: str) -> Iterator[Part]:
    request = limits.JobRequest(
        user=job.user,
        account=job.account,
        qos=job.qos,
        partitions=job.partitions,
        reason=reason,
        tres=job.tres,
        time_limit=job.time_limit,
    )
    return blocking_limit(reading.snapshot, request)


def _licenses(reading: Reading, job: JobRequest) -> Table:
    """Return the counts of the licenses in a request such as `matlab:2,ansys@db*1|comsol`."""
    names = [re.split("[:*(]", item)[0] for item in re.split("[,;|]", job.licenses)]
    rows: list[list[Cell]] = []
    for license in reading.snapshot.licenses or ():
        # Slurm finds a remote license by its name alone too.
        if license.name in names or license.name.partition("@")[0] in names:
            rows.append(
                [license.name, license.configured, license.used, license.reserved, license.free]
            )
    return Table(("License", ">total", ">used", ">reserved", ">free"), rows)
