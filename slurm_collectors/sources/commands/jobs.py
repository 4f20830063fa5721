"""`squeue`: the queue, as groups of jobs that differ only in their times.

A user may put any text in an account or a QOS, whole made-up rows included, and squeue escapes
nothing. So such fields stand between marks that hold a random token.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from sys import intern
from typing import TYPE_CHECKING, Callable

from ...errors import SourceError
from ...model.jobs import JobGroup, RunningJob
from ...model.snapshot import SectionStatus
from ..jobs import (
    ENDED,
    JobAggregator,
    JobWords,
    Labels,
    PreemptionFacts,
    array_tasks,
    empty_group,
    group_of,
    labels_of,
    node_count,
    user_of,
)
from .cells import parse_int
from .foreign import ForeignTextError, is_masked

if TYPE_CHECKING:
    from ...model.queue import QueuedJob

# The ASCII unit, record and group separators. A field with a suffix and no width is never cut.
SEPARATOR = "\x1f"
_END = "\x1e"
_JOINER = "\x1d"

# What differs from job to job comes first, so that the rest of a row is the key of its group.
_PER_JOB = ("SubmitTime", "EligibleTime", "StartTime", "ArrayTaskID")
_PLAIN = (*_PER_JOB, "State", "UserID", "UserName", "tres-alloc")
_FREE_TEXT = ("Partition", "Account", "QOS", "Reservation", "Reason")
# Where they are asked for, these share the first cell with the job's submit time. A time comes
# first, because text that has joined a row would pass for part of a hostlist.
_PLACE_FIELDS = ("EndTime", "NodeList", "PriorityLong", "HetJobID", "HetJobIDSet")
# Where they are asked for, these follow ArrayTaskID in its cell.
_ID_FIELDS = ("JobID", "JobArrayID", "PriorityLong")
# The fields of rows with no marks, as in recordings of format 1 and anonymized ones.
FIELDS = (
    *_PER_JOB,
    "State",
    "Partition",
    "UserID",
    "UserName",
    "Account",
    "QOS",
    "Reservation",
    "tres-alloc",
    "Reason",
)

# The plain cells, and then a token such as ~9ac436526074. Free text starts only after a row's first
# mark, so no user can choose the token that this finds.
_FIRST_MARK = re.compile(
    rf"(?:[^{SEPARATOR}]*{SEPARATOR}){{{len(_PLAIN)}}}(?P<token>~[0-9a-f]{{12}})"
)
# A row starts with a time. In a recording it may start with a hostlist, an end and a time.
_TIME = "(?:[0-9]{1,10}|N/A|NONE|None|Unknown)"
_ROW_START = re.compile(
    rf"{_TIME}[{SEPARATOR}{_JOINER}]|[\w.,\[\]()-]*{_JOINER}{_TIME}{_JOINER}{_TIME}{SEPARATOR}"
)


def command(
    with_places: bool = False, with_ended: bool = False, with_ids: bool = False
) -> tuple[str, ...]:
    """Return the squeue command. The options add each job's nodes, ended jobs, and each job's id.

    Each command has a new token, since `ps` shows the last one to any user of this host.
    """
    token = f"~{os.urandom(6).hex()}"
    mark = SEPARATOR + token
    # Each is a field's name, and the text that squeue prints after its value.
    fields = []
    if with_places:
        fields += [f"{name}:{_JOINER}" for name in _PLACE_FIELDS]
    # These follow a field in its cell. A recording of format 1 or 2 has none of them.
    joined: dict[str, tuple[str, ...]] = {"State": ("NumNodes",)}
    if with_ids:
        joined["ArrayTaskID"] = _ID_FIELDS
    for first_name in _PLAIN[:-1]:
        names = (first_name, *joined.get(first_name, ()))
        fields += [f"{name}:{_JOINER}" for name in names[:-1]]
        fields.append(f"{names[-1]}:{SEPARATOR}")
    fields.append(f"{_PLAIN[-1]}:{mark}")
    fields += [f"{name}:{mark}" for name in _FREE_TEXT[:-1]]
    fields.append(f"{_FREE_TEXT[-1]}:{_END}{token}")

    argv = ["squeue", "-a", "-h", "--local"]
    if with_ended:
        argv.append("--states=all")
    return (*argv, "-O", ",".join(fields))


# With | for SEPARATOR, ^ for _JOINER and $ for _END, a row with ids is:
# 1798177454|1798177454|1798177454|N/A^16^15+1^1000|RUNNING^1|3002|ann|cpu=8,mem=12000M,node=1|
# ~9ac436526074work|~9ac436526074lab|~9ac436526074normal|~9ac436526074(null)|~9ac436526074None$
# ~9ac436526074
def parse_jobs(
    lines: Iterable[str], status: SectionStatus, queue: list[QueuedJob] | None = None
) -> list[JobGroup]:
    """Return the jobs in groups that differ only in their times, and add each job to `queue`."""
    token, rows = _find_token(lines)
    kept_rows: list[str] = []
    if queue is not None:
        rows = _keeping(_whole_rows(rows, token), kept_rows)
    elif not token:
        rows = _unmarked_rows(rows)
    end = _END + token
    new_group = _group_reader(token)
    aggregator = JobAggregator[str, str](status, new_group, parse_int)
    groups = aggregator.by_key
    added_here = 0
    for row in rows:
        try:
            submit, eligible, start, ids, key = row.split(SEPARATOR, 4)
            group = groups.get(key)
            if group is None:
                # A known key is that of a whole row, so only a new one can go on in the next line.
                if not key.endswith(end) and token and token in key:
                    key = _finish_row(key, rows, end)
                group = groups.get(key) or new_group(key)
                groups[key] = group
                if _JOINER in ids:
                    _, _, group.job_id, _ = ids.split(_JOINER)
            # Nearly all rows of a large queue are single pending or running jobs. They are added
            # in place, since each call counts at 100,000 rows.
            if "N/A" in ids:
                if group.state == "pending":
                    if eligible == "N/A":
                        group.count += 1
                    else:
                        group.add(1, None, parse_int(eligible), None)
                    added_here += 1
                    continue
                if group.state == "running":
                    if _JOINER not in submit:
                        group.add(1, parse_int(submit), parse_int(eligible), parse_int(start))
                        added_here += 1
                        continue
                    if _add_placed_job(group, submit, eligible, start):
                        added_here += 1
                        continue
            tasks = _tasks_in(ids)
            place = None
            preemption = None
            if _JOINER in submit:
                if not _ROW_START.match(row):
                    raise ValueError("it does not start with a time")
                submit, place, preemption = _split_first_cell(submit, group.state)
            aggregator.add(key, tasks, submit, eligible, start, place, preemption)
        except ValueError as error:
            _refuse_joined_row(row, token)
            if row:
                status.reject(row.replace(token, ""), error)
    status.rows += added_here
    if queue is not None:
        queue.extend(_queued_jobs(kept_rows, groups, token))
    return aggregator.groups()


def _keeping(rows: Iterator[str], kept_rows: list[str]) -> Iterator[str]:
    """Yield the rows and add them to `kept_rows`, so that parsing goes on while squeue prints."""
    for row in rows:
        kept_rows.append(row)
        yield row


def _tasks_in(ids: str) -> str | None:
    """Return the tasks in the cell of a job's ids, or None for a job that is not of an array."""
    tasks, _, _ = ids.partition(_JOINER)
    return None if tasks == "N/A" else tasks


def _queued_jobs(rows: list[str], groups: dict[str, JobGroup], token: str) -> Iterator[QueuedJob]:
    """Yield the job of each row that has its ids, and that `parse_jobs` has put in a group."""
    from ...model.queue import QueuedJob

    reason_texts: dict[str, str] = {}
    for row in rows:
        try:
            first_cell, eligible, start, ids, key = row.split(SEPARATOR, 4)
            group = groups.get(key)
            if group is None or not group.count or group.slurm_state in ENDED:
                continue
            if key not in reason_texts:
                *_, reason_texts[key], _nodes = _job_words(key, token)
            tasks, raw_id, printed_id, priority = ids.split(_JOINER)
            count = 1
            if tasks != "N/A":
                count, _ = array_tasks(tasks)
            _, _, submit = first_cell.rpartition(_JOINER)
            yield QueuedJob(
                printed_id,
                int(raw_id),
                group,
                count,
                parse_int(priority),
                reason_texts[key],
                parse_int(submit),
                parse_int(eligible),
                parse_int(start),
            )
        except ValueError:
            # The row has no ids, or cannot be read.
            continue


def _add_placed_job(group: JobGroup, cell: str, eligible: str, start: str) -> bool:
    """Add a running job with its nodes, and return True, unless it needs JobAggregator.

    That costs twice as much, and few jobs need it, such as heterogeneous ones.
    """
    parts = cell.split(_JOINER)
    if len(parts) != len(_PLACE_FIELDS) + 1:
        return False
    end, nodes, priority, het_job_id, _, submit = parts
    if het_job_id not in ("0", "N/A") or not end.isdecimal():
        return False
    nodes = intern(nodes)
    job = RunningJob(nodes, parse_int(priority))
    group.add(1, parse_int(submit), parse_int(eligible), parse_int(start))
    if group.node_lists is None or group.running_jobs is None:
        group.node_lists = []
        group.running_jobs = []
    group.node_lists.append((nodes, None))
    group.running_jobs.append(job)
    return True


# With ^ for _JOINER: 1798378475^c[1-2]^1^N/A^N/A^1798373075
def _split_first_cell(cell: str, state: str) -> tuple[str, tuple[str, str], PreemptionFacts | None]:
    """Return a job's submit time, its hostlist and end, and a running one's PreemptionFacts."""
    parts = cell.split(_JOINER)
    if len(parts) == 3:
        # A recording may have only these.
        nodes, end, submit = parts
        return submit, (nodes, end), None
    end, nodes, priority, het_job_id, id_set, submit = parts
    preemption = None
    if state == "running":
        preemption = PreemptionFacts(parse_int(priority), parse_int(het_job_id), id_set)
    return submit, (nodes, end), preemption


def _refuse_joined_row(line: str, token: str) -> None:
    """Raise ForeignTextError for a line that holds a job, but starts with something else."""
    if _ROW_START.match(line) or is_masked(line):
        return
    holds_job = token in line if token else line.count(SEPARATOR) >= len(FIELDS)
    if holds_job:
        raise ForeignTextError("squeue", line.partition(SEPARATOR)[0])


def job_rows(lines: Iterable[str]) -> Iterator[str]:
    """Yield each job as one line of FIELDS, with separators and line breaks in its text escaped."""
    token, all_lines = _find_token(lines)
    rows = _whole_rows(all_lines, token)
    if not token:
        yield from rows
        return
    escapes = {ord(SEPARATOR): "\\x1f", ord("\n"): "\\x0a"}
    for row in rows:
        _refuse_joined_row(row, token)
        try:
            first_cell, eligible, start, ids, key = row.split(SEPARATOR, len(_PER_JOB))
            _, _, submit = first_cell.rpartition(_JOINER)
            state_cell, _, _ = key.partition(SEPARATOR)
            _state, *words, _nodes = _job_words(key, token)
            cells = [submit, eligible, start, ids, state_cell]
            cells += [str(word) for word in words]
        except ValueError:
            cells = [row]
        yield "".join(cell.translate(escapes) + SEPARATOR for cell in cells)


def _find_token(lines: Iterable[str]) -> tuple[str, Iterator[str]]:
    """Return the answer's token, which is empty if it has no marks, and all its lines.

    The token is learnt from the first row, so that a recording can be read too.
    """
    unread = iter(lines)
    first_lines = []
    for line in unread:
        first_lines.append(line)
        mark = _FIRST_MARK.match(line)
        if mark:
            token = mark["token"]
            # Text before the answer joins this row, and may read as part of a number.
            _refuse_joined_row(line, token)
            return token, chain(first_lines, unread)
        is_unmarked_row = _ROW_START.match(line) and line.count(SEPARATOR) >= len(_PER_JOB)
        if is_unmarked_row:
            break
        _refuse_joined_row(line, "")
    return "", chain(first_lines, unread)


def _whole_rows(lines: Iterator[str], token: str) -> Iterator[str]:
    return _marked_rows(lines, token) if token else _unmarked_rows(lines)


def _marked_rows(lines: Iterator[str], token: str) -> Iterator[str]:
    """Yield each job's row, which may span lines, and each line that belongs to no job."""
    end = _END + token
    for line in lines:
        if line.endswith(end):
            yield line
        elif token in line:
            yield _finish_row(line, lines, end)
        elif line:
            yield line


def _finish_row(first_line: str, lines: Iterator[str], end: str) -> str:
    """Return a row whose free text has line breaks, by reading `lines` up to its `end`."""
    row = [first_line]
    for line in lines:
        row.append(line)
        if line.endswith(end):
            return "\n".join(row)
    raise SourceError("squeue's answer ends in the middle of a job, so it was cut off")


def _unmarked_rows(lines: Iterable[str]) -> Iterator[str]:
    """Yield each row, without the further lines of a reason, such as a burst buffer's output."""
    in_reason = False
    for line in lines:
        if not line:
            continue
        if in_reason and line.count(SEPARATOR) <= 1:
            in_reason = line[-1] != SEPARATOR
        else:
            # The reason is the last field, and a separator ends it.
            in_reason = line[-1] != SEPARATOR and line.count(SEPARATOR) == len(FIELDS) - 1
            yield line


def _group_reader(token: str) -> Callable[[str], JobGroup]:
    """Return a function from a row's key to a new group. It parses each part of a key only once."""
    if not token:
        return lambda key: group_of(_job_words(key, token))

    @lru_cache(maxsize=8192)
    def labels(state: str, free_text: str) -> Labels:
        return labels_of(state, *_free_text(free_text, token))

    @lru_cache(maxsize=8192)
    def owner(uid: str, user: str) -> str:
        return intern(user_of(user, int(uid)))

    def new_group(key: str) -> JobGroup:
        state_cell, uid, user, tres, free_text = key.split(SEPARATOR, 4)
        state, nodes = _state_and_nodes(state_cell)
        group = empty_group(labels(state, free_text), owner(uid, user), tres)
        group.nodes = nodes
        return group

    return new_group


# With ^ for _JOINER: PENDING^2
@lru_cache(maxsize=1024)
def _state_and_nodes(cell: str) -> tuple[str, int | None]:
    state, _, nodes = cell.partition(_JOINER)
    return state, node_count(parse_int(nodes))


def _job_words(key: str, token: str) -> JobWords:
    """Return the cells of a row's key, which is all that follows the fields of _PER_JOB."""
    if token:
        state_cell, uid, user, tres, free_text = key.split(SEPARATOR, 4)
        partitions, account, qos, reservation, reason = _free_text(free_text, token)
    else:
        cells = key.removesuffix(SEPARATOR).split(SEPARATOR)
        state_cell, partitions, uid, user, account, qos, reservation, tres, reason = cells
        partitions = _text(partitions)
        account = _text(account)
        qos = _text(qos)
        reservation = _text(reservation)
    state, nodes = _state_and_nodes(state_cell)
    return state, partitions, int(uid), user, account, qos, reservation, tres, reason, nodes


def _free_text(marked: str, token: str) -> tuple[str, str, str, str, str]:
    """Return the cells of _FREE_TEXT, from the first token of a row to its end."""
    if not marked.startswith(token):
        raise ValueError("its fields are not those that squeue was asked for")
    # The token stands before the first cell, and _END and the token after the last.
    cells = marked[len(token) : -len(token) - 1]
    partitions, account, qos, reservation, reason = cells.split(SEPARATOR + token)
    return _text(partitions), _text(account), _text(qos), _text(reservation), reason


def _text(cell: str) -> str:
    """Return a cell's text, which is empty where squeue prints `(null)`."""
    return "" if cell == "(null)" else cell
