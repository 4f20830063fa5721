"""Single jobs in full: `squeue` for the record, and `scontrol` for what squeue cannot print.

A job's name, command and folder may hold any text, whole made-up rows included, and neither command
escapes it. So squeue ends those fields with a random mark, and what scontrol says is believed only
where it is unambiguous and fits squeue's record.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, NamedTuple

from ... import hostlists
from ...errors import SourceError
from ...model.job_detail import JobDetail
from ...model.snapshot import SectionStatus
from ..io import Chunks, lines_of
from ..jobs import unsigned_id, user_of
from .cells import parse_duration, parse_int
from .foreign import ForeignTextError
from .jobs import SEPARATOR

Opener = Callable[[str, Sequence[str]], contextlib.closing[Chunks]]
"""Runs a command, or replays the answer of that name."""

# squeue's fields that hold a whole number, and where each one goes.
_NUMBERS = {
    "NumCPUs": "cpus",
    "NumTasks": "tasks",
    "NTPerNode": "tasks_per_node",
    "cpus-per-task": "cpus_per_task",
    "PriorityLong": "priority",
    "Deadline": "deadline",
    "SubmitTime": "submit",
    "PreemptTime": "preempted",
    "EligibleTime": "eligible",
    "StartTime": "start",
    "EndTime": "end",
    "ResizeTime": "resized",
    "RestartCnt": "restarts",
    "NumNodes": "node_count",
}
_PLAIN = (
    *_NUMBERS,
    "ArrayJobID",
    "ArrayTaskID",
    "State",
    "UserID",
    "UserName",
    "GroupID",
    "Cluster",
    "Partition",
    "BatchFlag",
    "BatchHost",
    "NodeList",
    "TimeLimit",
    "exit_code",
    "DerivedEC",
)
_FREE_TEXT = ("Name", "Command", "WorkDir")
# One follows the job's id, one the plain fields, and one each free text.
_MARKS_PER_JOB = 2 + len(_FREE_TEXT)
# With | for SEPARATOR: |5f0c2a9be1d47733|
_MARK = re.compile(rf"{SEPARATOR}[0-9a-f]{{8,}}{SEPARATOR}")
_JOB_ID = re.compile(r"[1-9][0-9]{0,9}")

ALLOCATIONS = ("scontrol", "-a", "-d", "-o", "--local", "show", "job")
# JobId=18 ArrayJobId=17 ArrayTaskId=1 JobName=
_ROW_START = re.compile(r"JobId=(?P<id>[0-9]{1,10}) (?:\w+=\S+ )*?JobName=")
# SuspendTime=None
_SUSPENDED = re.compile(r" SuspendTime=(?P<time>[0-9]+|None) ")
# MinMemoryNode=1.50G, or MinMemoryCPU=1500M
_MEMORY = re.compile(
    r" MinMemory(?P<per>CPU|Node)=(?P<amount>[0-9]+(?:\.[0-9]+)?)(?P<unit>[MGTP]?) "
)
_BYTES_IN = {"": 1024**2, "M": 1024**2, "G": 1024**3, "T": 1024**4, "P": 1024**5}
# Nodes=c[1-2] CPU_IDs=0-3,8
_ALLOCATION = re.compile(r" Nodes=(\S+) CPU_IDs=([0-9,-]+) ")


def command() -> tuple[str, ...]:
    """Return the squeue command for every job's record, with a new random mark."""
    mark = f"{SEPARATOR}{os.urandom(8).hex()}{SEPARATOR}"
    # Each is a field's name, and the text that squeue prints after its value.
    fields = [f"JobID:{mark}"]
    fields += [f"{name}:{SEPARATOR}" for name in _PLAIN[:-1]]
    fields.append(f"{_PLAIN[-1]}:{mark}")
    fields += [f"{name}:{mark}" for name in _FREE_TEXT]
    return ("squeue", "-a", "-h", "--local", "--states=all", "--noconvert", "-O", ",".join(fields))


def read_job_details(open_answer: Opener, status: SectionStatus) -> list[JobDetail]:
    """Return every job that slurmctld has, from squeue and then scontrol."""
    with open_answer("job_details", command()) as chunks:
        jobs = parse_job_details(lines_of(chunks), status)
    if jobs:
        with open_answer("job_allocations", ALLOCATIONS) as chunks:
            add_allocations(lines_of(chunks), jobs)
    return jobs


# With | for SEPARATOR and <> for the mark:
# 1<>8|2|1|4|1|N/A|1798373075|N/A|1798373075|1798373075|1798378475|N/A|0|2|1|N/A|RUNNING|3001|user1|
#   3001|lab|cpu|0|localhost|c[1-2]|1:30:00|0:0|0:0<>train<>(null)<>/<>
def parse_job_details(lines: Iterable[str], status: SectionStatus) -> list[JobDetail]:
    """Return each job as squeue gives it, which is without what `add_allocations` adds."""
    jobs = []
    for cells in _records(lines, status):
        try:
            jobs.append(_job(cells))
        except ValueError as error:
            status.reject(" ".join(cells[:2]), error)
    status.rows = len(jobs)
    return jobs


def _records(lines: Iterable[str], status: SectionStatus) -> Iterator[list[str]]:
    """Yield the cells between each job's marks. A job may span lines.

    The mark is learnt from the first row, so that a recording can be read too.
    """
    mark = ""
    job_lines: list[str] = []
    marks_seen = 0
    for line in lines:
        if not mark:
            mark = _find_mark(line)
        if not job_lines and not _starts_job(line, mark):
            if line.strip():
                status.reject(line, "not a job")
            continue
        job_lines.append(line)
        marks_seen += line.count(mark)
        if marks_seen >= _MARKS_PER_JOB:
            yield "\n".join(job_lines).split(mark)
            job_lines = []
            marks_seen = 0
    if job_lines:
        raise SourceError("squeue's answer ends in the middle of a job, so it was cut off")


def _find_mark(line: str) -> str:
    """Return the first mark in a line, or the empty string."""
    match = _MARK.search(line)
    return match[0] if match else ""


def _starts_job(line: str, mark: str) -> bool:
    """Return whether a line starts a job. Raises ForeignTextError if text precedes the job's id."""
    if not mark or mark not in line:
        return False
    before_mark, _, _ = line.partition(mark)
    if not _JOB_ID.fullmatch(before_mark):
        raise ForeignTextError("squeue", before_mark)
    return True


def _job(cells: list[str]) -> JobDetail:
    """Return the job in the cells between its marks. Raises ValueError if it is unreadable."""
    job_id, plain, name, program, directory, _ = cells
    values = plain.split(SEPARATOR)
    if len(values) != len(_PLAIN):
        raise ValueError(f"{len(values)} fields instead of {len(_PLAIN)}")
    row = dict(zip(_PLAIN, values))
    numbers = {key: parse_int(row[field]) for field, key in _NUMBERS.items()}
    nodes = _node_names(row["NodeList"])
    task = row["ArrayTaskID"]
    # The time limit may be a word, such as UNLIMITED.
    limit = row["TimeLimit"]
    is_batch = row["BatchFlag"] != "0"
    if is_batch:
        batch_host = row["BatchHost"]
    elif nodes:
        # Here squeue's BatchHost is the host that the job was submitted from.
        batch_host = nodes[0]
    else:
        batch_host = ""
    job = JobDetail(
        id=int(job_id),
        array_id=None if task == "N/A" else int(row["ArrayJobID"]),
        array_task=int(task) if task.isdigit() else None,
        name=name,
        state=row["State"],
        uid=unsigned_id(int(row["UserID"])),
        user=user_of(row["UserName"], int(row["UserID"])),
        gid=unsigned_id(int(row["GroupID"])),
        cluster=row["Cluster"],
        partition=row["Partition"],
        command="" if program == "(null)" else program,
        directory=directory,
        is_batch=is_batch,
        batch_host="" if batch_host == "n/a" else batch_host,
        nodes=nodes,
        time_limit=int(parse_duration(limit)) if ":" in limit else None,
        wait_status=_wait_status(row["exit_code"]),
        derived_wait_status=_wait_status(row["DerivedEC"]),
        cpus_by_node={},
        **numbers,
    )
    job.cpus_by_node = job.scale_cpus_by_node({})
    return job


def _node_names(hostlist: str) -> list[str]:
    if "[" in hostlist or "," in hostlist:
        return hostlists.expand(hostlist)
    # Most jobs have one node or none, which needs no hostlist parser.
    return hostlist.split()


def _wait_status(text: str) -> int | None:
    """Return the wait(2) status. 22.05 prints that, and later releases `code:signal`."""
    if ":" not in text:
        return parse_int(text)
    exit_code, _, signal = text.partition(":")
    return (int(exit_code) << 8) | int(signal)


class _Allocation(NamedTuple):
    """What scontrol says of a job that squeue cannot print."""

    cpus_by_node: tuple[tuple[str, int], ...]
    memory_per_node: int | None
    memory_per_cpu: int | None
    suspended: int | None


# JobId=1 JobName=train ... SuspendTime=None ... Nodes=c[1-2] CPU_IDs=0-3 Mem=1536 GRES=
#   MinCPUsNode=4 MinMemoryNode=1.50G ...
def add_allocations(lines: Iterable[str], jobs: list[JobDetail]) -> None:
    """Add CPUs by node, memory and the time of suspension to the jobs, from scontrol's answer."""
    by_id = {job.id: job for job in jobs}
    # A user's text can imitate another job's row, so an id may have more than one allocation.
    candidates: dict[int, set[_Allocation]] = defaultdict(set)
    for job_id, text in _scontrol_rows(lines):
        job = by_id.get(job_id)
        # The name is the only free text that comes before the fields that we want.
        if job and text.startswith(f"{job.name} "):
            with contextlib.suppress(ValueError):
                candidates[job_id].add(_allocation(text.removeprefix(job.name), job))
    for job_id, allocations in candidates.items():
        if len(allocations) != 1:
            continue
        allocation = allocations.pop()
        job = by_id[job_id]
        job.cpus_by_node = dict(allocation.cpus_by_node)
        job.memory_per_node = allocation.memory_per_node
        job.memory_per_cpu = allocation.memory_per_cpu
        job.suspended = allocation.suspended


def _scontrol_rows(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the id, and the text from the name on, of everything that looks like a job."""
    job_id = 0
    job_lines: list[str] = []
    for line in lines:
        start = _ROW_START.match(line)
        if start:
            yield job_id, "\n".join(job_lines)
            job_id = int(start["id"])
            job_lines = [line[start.end() :]]
        elif not job_id and _ROW_START.search(line):
            # After the first job's id, the same could be a user's own text.
            before_name, _, _ = line.partition("JobName=")
            raise ForeignTextError("scontrol", before_name)
        else:
            job_lines.append(line)
    yield job_id, "\n".join(job_lines)


def _allocation(text: str, job: JobDetail) -> _Allocation:
    """Return the allocation in the text after a job's name. Raises ValueError if it has none."""
    memory = _MEMORY.search(text)
    if not memory:
        raise ValueError("not a whole job")
    before_memory = text[: memory.start()]
    suspended = _SUSPENDED.search(before_memory)
    if not suspended:
        raise ValueError("not a whole job")
    size = round(float(memory["amount"]) * _BYTES_IN[memory["unit"]])
    return _Allocation(
        cpus_by_node=tuple(_cpus_by_node(before_memory, job).items()),
        memory_per_node=size if memory["per"] == "Node" else None,
        memory_per_cpu=size if memory["per"] == "CPU" else None,
        suspended=parse_int(suspended["time"]),
    )


def _cpus_by_node(text: str, job: JobDetail) -> dict[str, int]:
    counts: dict[str, int] = {}
    for hostlist, cpu_ids in _ALLOCATION.findall(text):
        count = _count_ids(cpu_ids)
        for node in _node_names(hostlist):
            counts[node] = count
    return job.scale_cpus_by_node(counts)


def _count_ids(ranges: str) -> int:
    """Return how many numbers a list such as `0-3,8` holds."""
    count = 0
    for item in ranges.split(","):
        bounds = item.split("-")
        count += int(bounds[-1]) - int(bounds[0]) + 1
    return count
