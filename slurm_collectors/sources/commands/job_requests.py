"""`squeue --jobs`: all that the view of one job shows, which would slow the whole queue's squeue.

Many of these fields are a user's text, which squeue does not escape. So every field ends with a
mark that holds a random token.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from ...errors import SourceError
from ...model.queue import JOB_ID, JobRequest, is_meant_by
from ...model.snapshot import SectionStatus
from ..jobs import STATE_OF, names_of, qos_of, user_of
from ..tres import MIB, amount, requested, resources
from .cells import parse_duration, parse_int
from .foreign import ForeignTextError
from .jobs import SEPARATOR

FIELDS = (
    "JobID",
    "JobArrayID",
    "State",
    "UserID",
    "UserName",
    "PriorityLong",
    "Nice",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "EndTime",
    "TimeLimit",
    "TimeUsed",
    "NumNodes",
    "MinCpus",
    "MinMemory",
    "OverSubscribe",
    "exit_code",
    "tres-alloc",
    "NodeList",
    "SchedNodes",
    "ReqNodes",
    "ExcNodes",
    "Partition",
    "Account",
    "QOS",
    "Reservation",
    "Reason",
    "Dependency",
    "Feature",
    "Licenses",
    "tres-per-node",
    "Name",
)
# squeue's words for a job that slurmctld does not have, or hides.
UNKNOWN_JOB = "Invalid job id specified"
# With | for SEPARATOR: |~9ac436526074
_MARK = re.compile(rf"{SEPARATOR}~[0-9a-f]{{12}}")
_RAW_ID = re.compile(r"[1-9][0-9]{0,9}")
_FIRST_WITH_EXCLUDED_NODES = "24.05"
# From this release, OverSubscribe is NO for any ordinary job, and Exclusive tells the rest.
_FIRST_WITH_EXCLUSIVE = "26.05"
_OVER_SUBSCRIBE_OF_EXCLUSIVE = {"NODE": "NO", "TOPO": "NO", "USER": "USER", "MCS": "MCS"}
_UNSET = ("(null)", "N/A")

Row = dict[str, str]
"""A job's cells, by the names in FIELDS."""


def command(base_id: int | None, version: str | None) -> tuple[str, ...]:
    """Return the squeue command for a job with all its tasks or components, or for every job.

    `version` is Slurm's. An older squeue complains of a field that it lacks, and leaves it empty.
    """
    mark = f"{SEPARATOR}~{os.urandom(6).hex()}"
    argv = ["squeue", "-a", "-h", "--local", "--states=all", "--noconvert"]
    if base_id is not None:
        argv.append(f"--jobs={base_id}")
    # Each is a field's name, and the text that squeue prints after its value.
    fields: list[str] = []
    for name in FIELDS:
        if name == "OverSubscribe" and _may_have(version, _FIRST_WITH_EXCLUSIVE):
            fields.append("Exclusive:/")
        if name == "ExcNodes" and not _may_have(version, _FIRST_WITH_EXCLUDED_NODES):
            # A second mark makes an empty cell.
            fields[-1] += mark
        else:
            fields.append(f"{name}:{mark}")
    return (*argv, "-O", ",".join(fields))


def _may_have(version: str | None, first_release: str) -> bool:
    return version is None or version >= first_release


# With | for the mark:
# 12|12|PENDING|3003|user3|1000|0|1798177454|N/A|N/A|N/A|1:30:00|0:00|1|1|1024M|OK|0:0|
#   cpu=1,mem=1G,node=1||(null)|||cpu|bio.lab|normal|(null)|Dependency|afterok:2(unfulfilled)|
#   (null)|(null)|N/A|dep|
def parse_job_requests(
    lines: Iterable[str], status: SectionStatus, wanted: str | None = None
) -> list[JobRequest]:
    """Return the jobs that the id `wanted` stands for, or with None all of them."""
    jobs = []
    for cells in job_cells(lines):
        raw_id, printed_id = cells[:2]
        if wanted is not None and not is_meant_by(wanted, printed_id, int(raw_id)):
            continue
        try:
            jobs.append(job_request(row_of(cells)))
        except ValueError as error:
            status.reject(f"job {raw_id}", error)
    status.rows = len(jobs)
    return jobs


def job_cells(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield the cells between each job's marks. A job may span lines.

    The mark is learnt from the first row, so that a recording can be read too.
    """
    mark = ""
    job_lines: list[str] = []
    marks_seen = 0
    for line in lines:
        if not mark:
            first_mark = _MARK.search(line)
            if not first_mark:
                continue
            mark = first_mark[0]
        if not job_lines and mark not in line:
            # A notice from a site's wrapper.
            continue
        job_lines.append(line)
        marks_seen += line.count(mark)
        if marks_seen < len(FIELDS):
            continue
        cells = "\n".join(job_lines).split(mark)
        if not _RAW_ID.fullmatch(cells[0]):
            raise ForeignTextError("squeue", cells[0])
        yield cells[:-1]
        job_lines = []
        marks_seen = 0
    if job_lines:
        raise SourceError("squeue's answer ends in the middle of a job, so it was cut off")


def row_of(cells: list[str]) -> Row:
    """Return a job's cells by name. Raises ValueError if there are too many."""
    if len(cells) != len(FIELDS):
        raise ValueError(f"{len(cells)} fields instead of {len(FIELDS)}")
    return dict(zip(FIELDS, cells))


def job_request(row: Row) -> JobRequest:
    """Return the job in a row. Raises ValueError if it is unreadable."""
    printed_id = JOB_ID.fullmatch(row["JobArrayID"])
    if not printed_id:
        raise ValueError(f"{row['JobArrayID'][:30]!r} is not a job's id")
    _, _, throttle = (printed_id["tasks"] or "").partition("%")
    tres = _text(row["tres-alloc"])
    is_pending = STATE_OF.get(row["State"]) == "pending"
    exit_code, exit_signal = _exit_of(row["exit_code"])
    return JobRequest(
        id=row["JobArrayID"],
        raw_id=int(row["JobID"]),
        name=row["Name"],
        slurm_state=row["State"],
        reason_text=row["Reason"],
        user=user_of(row["UserName"], int(row["UserID"])),
        account=_text(row["Account"]),
        qos=qos_of(_text(row["QOS"])),
        partitions=names_of(_text(row["Partition"])),
        reservation=_text(row["Reservation"]),
        priority=parse_int(row["PriorityLong"]),
        nice=parse_int(row["Nice"]),
        submit=parse_int(row["SubmitTime"]),
        eligible=parse_int(row["EligibleTime"]),
        start=parse_int(row["StartTime"]),
        end=parse_int(row["EndTime"]),
        time_limit=_seconds(row["TimeLimit"]),
        time_used=_seconds(row["TimeUsed"]),
        tres=tres,
        each=requested(tres) if is_pending else resources(tres),
        nodes=parse_int(row["NumNodes"]),
        node_list=_text(row["NodeList"]),
        scheduled_nodes=_text(row["SchedNodes"]),
        required_nodes=_text(row["ReqNodes"]),
        excluded_nodes=_text(row["ExcNodes"]),
        features=_text(row["Feature"]),
        dependency=_text(row["Dependency"]),
        licenses=_text(row["Licenses"]),
        min_cpus=parse_int(row["MinCpus"]),
        min_memory=_memory(row["MinMemory"]),
        tres_per_node=_text(row["tres-per-node"]),
        over_subscribe=_over_subscribe(row["OverSubscribe"]),
        exit_code=exit_code,
        exit_signal=exit_signal,
        array_throttle=parse_int(throttle),
    )


def _text(cell: str) -> str:
    return "" if cell in _UNSET else cell


# NO, or from 26.05 NODE/NO
def _over_subscribe(cell: str) -> str:
    exclusive, _, over_subscribe = cell.rpartition("/")
    if exclusive:
        return _OVER_SUBSCRIBE_OF_EXCLUSIVE.get(exclusive, "OK")
    if over_subscribe in ("NO", "USER", "MCS"):
        return over_subscribe
    return "OK"


def _seconds(cell: str) -> int | None:
    """Return the seconds in `1-02:03:04`, or None for a word such as UNLIMITED or NOT_SET."""
    if ":" not in cell:
        return None
    return int(parse_duration(cell))


def _memory(cell: str) -> int | None:
    """Return the bytes in `1024M`, or None for more than any machine has, which Slurm queues."""
    try:
        return amount(cell, MIB)
    except ValueError:
        return None


def _exit_of(cell: str) -> tuple[int | None, int | None]:
    """Return the exit code and the signal. Up to 22.05, squeue prints the status of wait(2)."""
    if ":" in cell:
        code, _, signal = cell.partition(":")
        return int(code), int(signal)
    wait_status = parse_int(cell)
    if wait_status is None:
        return None, None
    return (wait_status >> 8) & 0xFF, wait_status & 0x7F
