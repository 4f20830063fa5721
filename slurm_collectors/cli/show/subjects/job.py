"""`show --job`: finds the job, and says what it holds or how it ended.

job_pending.py says why one waits.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....errors import CollectorError, ConfigError
from ....model.queue import JOB_ID, JobRequest, QueuedJob, find_job
from ....model.snapshot import Snapshot
from ....sections import Section
from ....sources.jobs import ENDED, STATE_OF
from ....tables import Cell, Table, clock, counted
from ..drawing import printable
from .job_pending import why_it_waits
from .job_words import amounts, count_by_state, count_of, is_pending, moment, owner_facts
from .names import not_found, quoted
from .parts import Facts, Part, first_rows
from .reading import Reading

# Whether the queue is needed depends on the job. So the first step reads only the settings, which
# come with any dataset; this one costs no RPC.
_VISIBILITY = Section("job", "", datasets=(Snapshot.job_nodes,), private_data=("jobs",))
SECTIONS = (_VISIBILITY,)
DETAILS = "the job's details"
_NOT_IN_QUEUE = "the job's name, nodes, time limit and dependency"
MAX_ROWS = 10


def parts(reading: Reading, name: str) -> Iterator[Part]:
    """Yield the view of a job. For several tasks or components, that of the one which says most."""
    wanted = _job_id(name)
    jobs = _find(reading, wanted)
    if len(jobs) == 1:
        job = jobs[0]
    else:
        job = min(jobs, key=_interest)
        yield f"Job {wanted}: {count_by_state(jobs)}"
        yield first_rows(_table_of_rows(jobs), MAX_ROWS)
        yield ""
    yield _headline(job, wanted)
    if is_pending(job):
        yield from why_it_waits(reading, job, wanted)
    else:
        yield from _what_it_holds(job, reading.snapshot.time)


def _job_id(typed: str) -> str:
    """Return the id as Slurm prints it. Raises ConfigError for text that is no job's id."""
    wanted = typed.lstrip("0") or "0"
    if "_[" in wanted and not wanted.endswith("]"):
        # squeue's default format cuts an id at 18 characters.
        wanted += "]"
    if not JOB_ID.fullmatch(wanted):
        raise ConfigError(
            f"--job: {quoted(typed)} is not a job's id; write one as squeue prints it,"
            " such as 15, 9_3 or 15+1"
        )
    return wanted


def _find(reading: Reading, wanted: str) -> list[JobRequest]:
    """Return the rows of squeue that the id stands for, or raise CollectorError."""
    answer = reading.job_lookup.requests(wanted)
    reading.note(DETAILS, answer.status)
    # The section `jobs` says the same about PrivateData, where that matters.
    del reading.snapshot.health[_VISIBILITY.name]
    if answer.records:
        return sorted(answer.records, key=_order_of_ids)
    if answer.status.error and not answer.status.unsupported:
        raise not_found(reading, "job", wanted, [DETAILS])

    reading.read_more(["jobs", Snapshot.queue])
    queue = reading.snapshot.queue
    if queue is None:
        raise not_found(reading, "job", wanted, [Snapshot.queue])
    rows = find_job(queue, wanted)
    if rows:
        # The rest of the view is there, so the frame names only what the queue does not have.
        reading.note(_NOT_IN_QUEUE, reading.snapshot.health.pop(DETAILS))
        return sorted(map(_request_of, rows), key=_order_of_ids)
    raise _unknown_job(reading, wanted, queue)


def _unknown_job(reading: Reading, wanted: str, queue: list[QueuedJob]) -> CollectorError:
    base = _numbers_of(wanted)[0]
    advice = []
    if queue:
        nearest = min(queue, key=lambda job: abs(_base_of(job) - base))
        advice.append(f"the nearest in the queue is {nearest.id}")
    advice.append(f"for one that has ended, try `sacct -j {base}`")
    if reading.up(DETAILS):
        return not_found(reading, "job", wanted, ["jobs", DETAILS], "; ".join(advice))
    if not reading.is_whole("jobs"):
        return not_found(reading, "job", wanted, ["jobs"], "; ".join(advice))
    # The queue has no ended jobs, so slurmctld may still have this one.
    cause = reading.snapshot.health[DETAILS].error
    clauses = [
        f"job {quoted(wanted)} is not pending or running",
        f"ended jobs cannot be looked up, as {cause}",
        *advice,
    ]
    return CollectorError(printable("; ".join(clauses)))


def _base_of(job: QueuedJob) -> int:
    if job.id.isdecimal():
        return job.raw_id
    return _numbers_of(job.id)[0]


def _numbers_of(job_id: str) -> list[int]:
    """Return the numbers in an id: [9, 3] for `9_3`."""
    return [int(digits) for digits in re.findall("[0-9]{1,10}", job_id)]


def _order_of_ids(job: JobRequest) -> list[int]:
    return _numbers_of(job.id)


def _request_of(job: QueuedJob) -> JobRequest:
    """Return what the queue tells of a job, for a source that has no more about it."""
    group = job.group
    return JobRequest(
        id=job.id,
        raw_id=job.raw_id,
        name="",
        slurm_state=group.slurm_state,
        reason_text=job.reason_text,
        user=group.user,
        account=group.account,
        qos=group.qos,
        partitions=group.partitions,
        reservation=group.reservation,
        priority=job.priority,
        nice=None,
        submit=job.submit,
        eligible=job.eligible,
        start=job.start,
        end=None,
        time_limit=None,
        time_used=None,
        tres="",
        each=group.each,
        nodes=group.nodes,
        node_list="",
        scheduled_nodes="",
        required_nodes="",
        excluded_nodes="",
        features="",
        dependency="",
        licenses="",
        min_cpus=None,
        min_memory=None,
        tres_per_node="",
        over_subscribe="",
        exit_code=None,
        exit_signal=None,
        array_throttle=None,
    )


def _interest(job: JobRequest) -> int:
    """Return a rank that is lowest for the row that best answers why a job waits."""
    if is_pending(job):
        # Of a heterogeneous job, only the component that holds up the others may have a reason.
        return 1 if job.reason_text == "None" else 0
    return 3 if job.slurm_state in ENDED else 2


def _table_of_rows(jobs: list[JobRequest]) -> Table:
    rows: list[list[Cell]] = []
    for job in sorted(jobs, key=_interest):
        place = job.reason_text if is_pending(job) else job.node_list
        rows.append([job.id, job.slurm_state, ",".join(job.partitions), job.each.cpus, place])
    return Table(("Job", "state", "partition", ">CPUs", "nodes or reason"), rows)


def _headline(job: JobRequest, wanted: str) -> str:
    count = count_of(job)
    if "[" not in job.id:
        return f"Job {job.id}: {job.slurm_state}"
    if "_" in wanted and "[" not in wanted:
        return f"Job {wanted}: {job.slurm_state}, in {job.id}"
    return f"Job {job.id}: {job.slurm_state}, {counted(count, 'task')}"


def _what_it_holds(job: JobRequest, now: int) -> Iterator[Part]:
    """Yield the view of a job that is not pending."""
    state = STATE_OF.get(job.slurm_state)
    is_over = job.slurm_state in ENDED or state == "completing"
    # Slurm gives a job that is cancelled while pending a start time too.
    never_ran = job.slurm_state in ENDED and not job.node_list
    resources_label = "Holds"
    if job.slurm_state == "REVOKED":
        yield "A sibling cluster of the federation has started it."
        resources_label = "Asked for"
    elif never_ran:
        yield "It ended before it started."
        resources_label = "Asked for"
    elif job.slurm_state in ENDED:
        yield "It has ended, and holds nothing."
        resources_label = "Held"
    elif state == "completing":
        yield "It has ended, and keeps these nodes until its processes and the Epilog have too."
    elif state == "suspended":
        yield "It is suspended: other jobs may have its CPUs, but it keeps its memory and GPUs."
        resources_label = "Allocated"

    rows = owner_facts(job)
    rows.append((resources_label, amounts(job.each, job.nodes)))
    rows.append(("Nodes", job.node_list))
    rows.append(("Licenses", job.licenses))
    rows.append(("Submitted", moment(job.submit, now)))
    if not never_ran:
        rows.append(("Started", moment(job.start, now)))
        rows.append(("Run time", _run_time(job)))
    if is_over:
        rows.append(("Ended", moment(job.end, now)))
        rows.append(("Exit", None if never_ran else _exit(job)))
    elif state == "running" and job.time_limit is not None:
        rows.append(("Ends by", moment(job.end, now)))
    # A job that is cancelled while pending keeps the reason for which it waited.
    if job.reason_text != "None" and job.slurm_state != "CANCELLED":
        rows.append(("Reason", job.reason_text))
    yield Facts(rows)


def _run_time(job: JobRequest) -> str | None:
    if job.time_used is None:
        return None
    if job.time_limit is None:
        return f"{clock(job.time_used)}, with no time limit"
    return f"{clock(job.time_used)} of {clock(job.time_limit)}"


def _exit(job: JobRequest) -> str | None:
    if job.exit_signal:
        return f"signal {job.exit_signal}"
    if job.exit_code is None:
        return None
    return f"code {job.exit_code}"
