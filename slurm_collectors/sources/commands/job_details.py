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
    *("ArrayJobID", "ArrayTaskID", "State", "UserID", "UserName", "GroupID", "Cluster"),
    *("Partition", "BatchFlag", "BatchHost", "NodeList", "TimeLimit", "exit_code", "DerivedEC"),
)
_FREE_TEXT = ("Name", "Command", "WorkDir")
_MARKS_PER_JOB = 2 + len(_FREE_TEXT)
_MARK = re.compile(rf"{SEPARATOR}[0-9a-f]{{8,}}{SEPARATOR}")
_JOB_ID = re.compile(r"[1-9][0-9]{0,9}")

ALLOCATIONS = ("scontrol", "-a", "-d", "-o", "--local", "show", "job")
_HEAD = re.compile(r"JobId=([0-9]{1,10}) (?:\w+=\S+ )*?JobName=")
_SUSPENDED = re.compile(r" SuspendTime=([0-9]+|None) ")
_MEMORY = re.compile(r" MinMemory(CPU|Node)=([0-9]+(?:\.[0-9]+)?)([MGTP]?) ")
_ALLOCATION = re.compile(r" Nodes=(\S+) CPU_IDs=([0-9,-]+) ")


def command() -> tuple[str, ...]:
    mark = f"{SEPARATOR}{os.urandom(8).hex()}{SEPARATOR}"
    plain = (f"{field}:{SEPARATOR}" for field in _PLAIN[:-1])
    marked = (f"{field}:{mark}" for field in (_PLAIN[-1], *_FREE_TEXT))
    fields = ",".join((f"JobID:{mark}", *plain, *marked))
    return ("squeue", "-a", "-h", "--local", "--states=all", "--noconvert", "-O", fields)


def read_job_details(open_answer: Opener, status: SectionStatus) -> list[JobDetail]:
    with open_answer("job_details", command()) as chunks:
        jobs = parse_job_details(lines_of(chunks), status)
    if jobs:
        with open_answer("job_allocations", ALLOCATIONS) as chunks:
            add_allocations(lines_of(chunks), jobs)
    return jobs


def parse_job_details(lines: Iterable[str], status: SectionStatus) -> list[JobDetail]:
    jobs = []
    for cells in _records(lines, status):
        try:
            jobs.append(_job(cells))
        except ValueError as error:
            status.reject(" ".join(cells[:2]), error)
    status.rows = len(jobs)
    return jobs


def _records(lines: Iterable[str], status: SectionStatus) -> Iterator[list[str]]:
    """Yield each job's cells between marks, from a row such as `17 MARK 8|2|N/A|... MARK name ...`.

    The mark is learnt from the first row, so that a recording can be read too.
    """
    mark = ""
    held: list[str] = []
    marks = 0
    for line in lines:
        if not mark and (found := _MARK.search(line)):
            mark = found[0]
        if not held:
            if not mark or mark not in line:
                if line.strip():
                    status.reject(line, "not a job")
                continue
            before_mark = line.partition(mark)[0]
            if not _JOB_ID.fullmatch(before_mark):
                raise ForeignTextError("squeue", before_mark)
        held.append(line)
        marks += line.count(mark)
        if marks >= _MARKS_PER_JOB:
            yield "\n".join(held).split(mark)
            held = []
            marks = 0
    if held:
        raise SourceError("squeue's answer ends in the middle of a job, so it was cut off")


def _job(cells: list[str]) -> JobDetail:
    job_id, plain, name, program, directory, _ = cells
    values = plain.split(SEPARATOR)
    if len(values) != len(_PLAIN):
        raise ValueError(f"{len(values)} fields instead of {len(_PLAIN)}")
    row = dict(zip(_PLAIN, values))
    numbers = {key: parse_int(row[field]) for field, key in _NUMBERS.items()}
    nodes, task = _names(row["NodeList"]), row["ArrayTaskID"]
    # The time limit may be a word, such as UNLIMITED.
    limit, is_batch = row["TimeLimit"], row["BatchFlag"] != "0"
    # For other jobs, squeue prints the host that they were submitted from.
    batch_host = row["BatchHost"] if is_batch else nodes[0] if nodes else ""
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
    job.cpus_by_node = job.spread({})
    return job


def _names(hostlist: str) -> list[str]:
    return hostlists.expand(hostlist) if re.search(r"[\[,]", hostlist) else hostlist.split()


def _wait_status(text: str) -> int | None:
    """22.05 prints the status itself, and later releases `code:signal`."""
    code, colon, number = text.partition(":")
    return int(code) << 8 | int(number) if colon else parse_int(text)


class _Extras(NamedTuple):
    cpus_by_node: tuple[tuple[str, int], ...]
    memory_per_node: int | None
    memory_per_cpu: int | None
    suspended: int | None


def add_allocations(lines: Iterable[str], jobs: list[JobDetail]) -> None:
    """Adds CPUs by node, memory and the time of suspension, from scontrol's answer."""
    by_id = {job.id: job for job in jobs}
    claims: dict[int, set[_Extras]] = defaultdict(set)
    for job_id, text in _entries(lines):
        job = by_id.get(job_id)
        # The name is the only free text that comes before the fields that we want.
        if job and text.startswith(f"{job.name} "):
            with contextlib.suppress(ValueError):
                claims[job_id].add(_extras(text[len(job.name) :], job))
    for job_id, claimed in claims.items():
        if len(claimed) == 1:
            job = by_id[job_id]
            cpus, job.memory_per_node, job.memory_per_cpu, job.suspended = claimed.pop()
            job.cpus_by_node = dict(cpus)


def _entries(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each thing that looks like a job: its id, and its text from the name on."""
    job_id = 0
    held: list[str] = []
    for line in lines:
        head = _HEAD.match(line)
        # After the first job's id, the same may be a user's own text.
        if not job_id and not head and _HEAD.search(line):
            raise ForeignTextError("scontrol", line.partition("JobName=")[0])
        if head:
            yield job_id, "\n".join(held)
            job_id, held = int(head[1]), []
        held.append(line[head.end() :] if head else line)
    yield job_id, "\n".join(held)


def _extras(text: str, job: JobDetail) -> _Extras:
    memory = _MEMORY.search(text)
    suspended = memory and _SUSPENDED.search(text, 0, memory.start())
    if not memory or not suspended:
        raise ValueError("not a whole job")
    size = round(float(memory[2]) * 1024 ** (2 + "MGTP".index(memory[3] or "M")))
    per_node, per_cpu = (size, None) if memory[1] == "Node" else (None, size)
    cpus = _cpus_by_node(text[: memory.start()], job)
    return _Extras(tuple(cpus.items()), per_node, per_cpu, parse_int(suspended[1]))


def _cpus_by_node(text: str, job: JobDetail) -> dict[str, int]:
    counts: dict[str, int] = {}
    for hostlist, ids in _ALLOCATION.findall(text):
        spans = (span.split("-") for span in ids.split(","))
        count = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
        counts.update(dict.fromkeys(_names(hostlist), count))
    return job.spread(counts)
