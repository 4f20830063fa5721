"""sacct's command line, and its rows as accounting records."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ...errors import SourceError
from ...model.usage import Run
from ..jobs import array_tasks, user_of
from ..tres import billing, node_count, resources
from .cells import parse_duration

FIELDS = (
    "JobIDRaw",
    "Submit",
    "JobID",
    "Eligible",
    "Start",
    "End",
    "ElapsedRaw",
    "Suspended",
    "TotalCPU",
    "State",
    "AllocTRES",
    "Partition",
    "QOS",
    "UID",
    "User",
    "TimelimitRaw",
    "NodeList",
    # These come last, since they are any text, line breaks included. An account is so unless
    # associations are enforced.
    "AdminComment",
    "Account",
)
"""The fields that `parse_runs` reads."""

_JOB_ID = FIELDS.index("JobID")
_ELIGIBLE = FIELDS.index("Eligible")
_ADMIN_COMMENT = FIELDS.index("AdminComment")
_OUTCOMES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timed_out",
    "DEADLINE": "timed_out",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_failed",
    "BOOT_FAIL": "node_failed",
    "PREEMPTED": "preempted",
    "REQUEUED": "requeued",
    # The job carries on in another record.
    "RESIZING": "",
}
_NO_TIME = ("Unknown", "None", "", "0")
_NO_DURATION = "00:00:00"
# 7.batch, 7.extern, 7.0 or 7.0+1
_STEP_ID = re.compile(r"[0-9]+\.[\w+-]+")
# The digits of a 64-bit number.
_LONGEST_NUMBER = 20
_MINUTES_PER_YEAR = 365 * 24 * 60


def sacct_command(
    cluster: str, fields: Sequence[str], start: int, end: int, delimiter: str
) -> list[str]:
    """Return the command for every user's records in a span. With no `cluster`, the local one's."""
    return [
        "sacct",
        "--allusers",
        "--duplicates",
        "--noheader",
        "--parsable",
        "--noconvert",
        f"--clusters={cluster}" if cluster else "--local",
        # Seconds since the epoch, since a local time is ambiguous when the clocks go back.
        f"--starttime=uts{start}",
        f"--endtime=uts{end}",
        f"--delimiter={delimiter}",
        f"--format={','.join(fields)}",
    ]


# 7|100|7|110|150|400|250|00:00:00|04:10|COMPLETED|cpu=2|gpu|normal|3001|ann|5|c01||physics|
def job_rows(lines: Iterable[str], delimiter: str, width: int) -> Iterator[list[str]]:
    """Give the cells of each job, and one empty cell more. Steps, such as `7.batch`, are left out.

    The first of the `width` fields must be a number. Only the last, and the AdminComment of FIELDS,
    may have line breaks. Any other line is an error, since a wrapper that prints one may also have
    left rows out.
    """
    first_free_text = _ADMIN_COMMENT if width == len(FIELDS) else width - 1
    lines = iter(lines)
    for line in lines:
        row = line.split(delimiter)
        if len(row) <= width:
            if not line.strip():
                continue
            if len(row) <= first_free_text:
                raise unreadable(row, "it has too few fields")
            row = _with_further_lines(line, lines, delimiter, width)
        if len(row) > width + 1 or row[-1]:
            raise unreadable(row, "it has too many fields")
        if row[0].isdecimal():
            yield row
        elif not _is_step(row):
            raise unreadable(row, "it does not begin with a number")


def _with_further_lines(
    first_line: str, lines: Iterator[str], delimiter: str, width: int
) -> list[str]:
    """Return the cells of a row that has line breaks. It ends with its last delimiter."""
    row_lines = [first_line]
    fields_ended = first_line.count(delimiter)
    for line in lines:
        row_lines.append(line)
        fields_ended += line.count(delimiter)
        if fields_ended >= width:
            return "\n".join(row_lines).split(delimiter)
    raise unreadable(first_line.split(delimiter), "it has too few fields")


def _is_step(row: list[str]) -> bool:
    """Return whether the row is that of a job step."""
    step_id = row[0]
    if not _STEP_ID.fullmatch(step_id):
        return False
    has_job_id = len(row) == len(FIELDS) + 1
    if not has_job_id:
        return True
    # A notice such as `2027.` with no line break makes job 7 look like the step 2027.7.
    _, _, step_name = step_id.partition(".")
    return step_name != row[_JOB_ID]


def parse_runs(rows: Iterable[list[str]]) -> Iterator[Run]:
    """Give the record in each row of FIELDS.

    A row that cannot be read is an error, since a bill must not be a little short.
    """
    resizes: set[tuple[str, str]] = set()
    for row in rows:
        try:
            run = _parse_run(row, resizes)
        except ValueError as error:
            raise unreadable(row, error) from None
        if run:
            yield run


# 7|100|7|110|150|400|250|00:00:00|04:10|COMPLETED|cpu=2|gpu|normal|3001|ann|5|c01||physics|
def _parse_run(row: list[str], resizes: set[tuple[str, str]]) -> Run | None:
    """Return the row's record, or None if it adds nothing to the ledger.

    `resizes` collects the job id and the time of each resize, for the records that follow.
    """
    (
        raw_id,
        submit,
        job_id,
        eligible,
        start_text,
        end_text,
        elapsed_text,
        suspended,
        total_cpu,
        state,
        tres,
        partition,
        qos,
        uid,
        user,
        time_limit,
        nodes,
        comment,
        account,
        _,
    ) = row
    if max(map(len, (submit, eligible, start_text, end_text, elapsed_text))) > _LONGEST_NUMBER:
        raise ValueError("a number is too long")
    if not raw_id.isdecimal() or (job_id.isdecimal() and job_id != raw_id):
        raise ValueError("it has no job id, or two")
    # CANCELLED by 3001
    state, _, _ = state.partition(" ")
    # In a federation, the cluster that ran the job has the record that counts.
    if state == "REVOKED":
        return None
    end = None if end_text in _NO_TIME else int(end_text)
    # Some releases give a job that never ran its end as its start.
    start = None if start_text in _NO_TIME or not tres else int(start_text)
    elapsed = int(elapsed_text)

    wait = None
    jobs = 1
    if start is None:
        if end is None:
            return None
        tres = ""
        # None assigned
        nodes = ""
        partition, _, _ = partition.partition(",")
        jobs = _pending_tasks(job_id)
    elif eligible == submit and _has_start_from_before_resize(int(submit), start, end):
        resized_at = int(submit)
        elapsed = max(0, elapsed - (resized_at - start))
        start = resized_at
    # sacct sorts by submit time, so the record before a resize comes first.
    elif (raw_id, start_text) not in resizes:
        wait = 0 if eligible in _NO_TIME else max(0, start - int(eligible))
    if state == "RESIZING":
        resizes.add((raw_id, end_text))

    owner = (partition, account, user_of(user, int(uid)), qos)
    outcome = "" if end is None else _OUTCOMES.get(state, "other")
    was_suspended = suspended != _NO_DURATION or state == "SUSPENDED"
    return Run(
        raw_id,
        submit,
        owner,
        resources(tres),
        start,
        end,
        wait,
        outcome,
        jobs,
        elapsed,
        was_suspended,
        parse_cpu_time(total_cpu),
        billing(tres),
        _parse_time_limit(time_limit),
        job_id,
        nodes,
        comment,
        node_count(tres),
    )


def _has_start_from_before_resize(submit: int, start: int, end: int | None) -> bool:
    """Return whether the record seems to start before it was submitted, and to run on after.

    After a resize, 22.05 keeps the job's first start, which the record before has too.
    """
    if start >= submit:
        return False
    return end is None or submit <= end


# 12_[1-100%5]
def _pending_tasks(job_id: str) -> int:
    """Return how many jobs a record that never ran stands for."""
    if not job_id.endswith("]"):
        return 1
    _, _, tasks = job_id.removesuffix("]").partition("[")
    return array_tasks(tasks)[0]


# 04:10, or 1-02:03:04
def parse_cpu_time(text: str) -> float:
    """Return TotalCPU in seconds, or 0 for what a broken counter prints. No hours depend on it."""
    if len(text) > _LONGEST_NUMBER:
        return 0
    try:
        return parse_duration(text)
    except ValueError:
        return 0


# 2880, UNLIMITED or Partition_Limit
def _parse_time_limit(minutes: str) -> int:
    """Return the limit in seconds, or 0 for none. A year or more is Slurm's stand-in for none."""
    if not minutes.isdecimal() or len(minutes) > _LONGEST_NUMBER:
        return 0
    limit = int(minutes)
    return 60 * limit if limit < _MINUTES_PER_YEAR else 0


def is_eligible_before(row: list[str], moment: int) -> bool:
    """Return whether the job in a row of FIELDS had become eligible before this time."""
    eligible = row[_ELIGIBLE]
    try:
        return eligible not in _NO_TIME and int(eligible) < moment
    except ValueError as error:
        raise unreadable(row, error) from None


def unreadable(row: list[str], why: object) -> SourceError:
    """Return the error for a row of sacct's that cannot be read."""
    return SourceError(
        f"sacct printed a row that cannot be read ({why}): {'|'.join(row)[:200]!r};"
        " if sacct is a wrapper, send its messages to stderr, or set cli.bin_dir to the folder of"
        " Slurm's own commands, and else report this row as a bug"
    )
