"""`squeue`.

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
from typing import Callable

from ...errors import SourceError
from ...model.jobs import JobGroup, RunningJob
from ...model.snapshot import SectionStatus
from ..jobs import (
    JobAggregator,
    JobWords,
    Labels,
    Standing,
    empty_group,
    group_of,
    labels_of,
    user_of,
)
from .cells import parse_int
from .foreign import ForeignTextError, is_masked

# The ASCII unit, record and group separators. A field with a suffix and no width is never cut.
SEPARATOR, _END, _JOINER = "\x1f", "\x1e", "\x1d"
# What differs from job to job comes first, so that the rest of a row is the key of its group.
_PER_JOB = ("SubmitTime", "EligibleTime", "StartTime", "ArrayTaskID")
_PLAIN = (*_PER_JOB, "State", "UserID", "UserName", "tres-alloc")
_FREE_TEXT = ("Partition", "Account", "QOS", "Reservation", "Reason")
# Free text starts only after a row's first mark, so no user can choose the token that this finds.
_FIRST_MARK = re.compile(rf"(?:[^{SEPARATOR}]*{SEPARATOR}){{{len(_PLAIN)}}}(~[0-9a-f]{{12}})")
# Where they are asked for, these share the first cell with the job's submit time. A time comes
# first, because text that has joined a row would pass for part of a hostlist.
_PLACE_FIELDS = ("EndTime", "NodeList", "PriorityLong", "HetJobID", "HetJobIDSet")
_PLACE = "".join(f"{field}:{_JOINER}," for field in _PLACE_FIELDS)
# A row starts with a time. In a recording it may start with a hostlist, an end and a time.
_TIME = "(?:[0-9]{1,10}|N/A|NONE|None|Unknown)"
_ROW_START = re.compile(
    rf"{_TIME}[{SEPARATOR}{_JOINER}]|[\w.,\[\]()-]*{_JOINER}{_TIME}{_JOINER}{_TIME}{SEPARATOR}"
)

# Rows with no marks, as in recordings of format 1 and anonymized ones.
FIELDS = (
    *_PER_JOB,
    *("State", "Partition", "UserID", "UserName", "Account", "QOS", "Reservation"),
    *("tres-alloc", "Reason"),
)


def command(with_places: bool = False, with_ended: bool = False) -> tuple[str, ...]:
    """With a new token, since `ps` shows the last one to any user of this host."""
    token = f"~{os.urandom(6).hex()}"
    mark = SEPARATOR + token
    ends = [*[SEPARATOR] * (len(_PLAIN) - 1), *[mark] * len(_FREE_TEXT), _END + token]
    fields = ",".join(f"{field}:{end}" for field, end in zip(_PLAIN + _FREE_TEXT, ends))
    return (
        "squeue",
        "-a",
        "-h",
        "--local",
        *["--states=all"] * with_ended,
        "-O",
        _PLACE * with_places + fields,
    )


# With | for SEPARATOR and $ for _END, a row is:
# 1798177454|1798177454|1798177454|N/A|RUNNING|3002|ann|cpu=8,mem=12000M,node=1|~9ac436526074work|
# ~9ac436526074lab|~9ac436526074normal|~9ac436526074(null)|~9ac436526074None$~9ac436526074
def parse_jobs(lines: Iterable[str], status: SectionStatus) -> list[JobGroup]:
    """Return the jobs in groups that differ only in their times."""
    token, rows = _rows(lines)
    new_group = _group_reader(token)
    jobs = JobAggregator[str, str](status, new_group, parse_int)
    groups, singles = jobs.by_key, 0
    for row in rows:
        try:
            submit, eligible, start, tasks, key = row.split(SEPARATOR, 4)
            group = groups.get(key)
            if group is None:
                group = groups[key] = new_group(key)
            # Nearly all rows of a large queue are single jobs, for which each call counts.
            if tasks == "N/A":
                if group.state == "pending":
                    if eligible == "N/A":
                        group.count += 1
                    else:
                        group.add(1, None, parse_int(eligible), None)
                    singles += 1
                    continue
                if group.state == "running" and _JOINER not in submit:
                    group.add(1, parse_int(submit), parse_int(eligible), parse_int(start))
                    singles += 1
                    continue
                if group.state == "running" and _add_placed_job(group, submit, eligible, start):
                    singles += 1
                    continue
            place = None
            standing = None
            if _JOINER in submit:
                if not _ROW_START.match(row):
                    raise ValueError("it does not start with a time")
                submit, place, standing = _split_first_cell(submit, group.state)
            array = None if tasks == "N/A" else tasks
            jobs.add(key, array, submit, eligible, start, place, standing)
        except ValueError as error:
            _refuse_joined_row(row, token)
            status.reject(row.replace(token, ""), error)
    status.rows += singles
    return jobs.groups()


def _add_placed_job(group: JobGroup, cell: str, eligible: str, start: str) -> bool:
    """Add a running job with its nodes, and return True, unless it needs the general way.

    That way costs twice as much, and few jobs need it, such as heterogeneous ones.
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
    if group.places is None or group.running_jobs is None:
        group.places = []
        group.running_jobs = []
    group.places.append((nodes, None))
    group.running_jobs.append(job)
    return True


def _split_first_cell(cell: str, state: str) -> tuple[str, tuple[str, str], Standing | None]:
    """Return a job's submit time, its hostlist and end, and a running one's standing."""
    parts = cell.split(_JOINER)
    if len(parts) == 3:
        # A recording may have only these.
        nodes, end, submit = parts
        return submit, (nodes, end), None
    end, nodes, priority, het_job_id, id_set, submit = parts
    standing = None
    if state == "running":
        standing = Standing(parse_int(priority), parse_int(het_job_id), id_set)
    return submit, (nodes, end), standing


def _refuse_joined_row(line: str, token: str) -> None:
    """Raise ForeignTextError for a line that holds a job, but starts with something else."""
    if _ROW_START.match(line) or is_masked(line):
        return
    holds_job = token in line if token else line.count(SEPARATOR) >= len(FIELDS)
    if holds_job:
        raise ForeignTextError("squeue", line.partition(SEPARATOR)[0])


def job_rows(lines: Iterable[str]) -> Iterator[str]:
    """Each job as one line of FIELDS, with separators and line breaks in its text escaped."""
    token, rows = _rows(lines)
    if not token:
        yield from rows
        return
    escapes = {ord(SEPARATOR): "\\x1f", ord("\n"): "\\x0a"}
    for row in rows:
        _refuse_joined_row(row, token)
        try:
            *per_job, key = row.split(SEPARATOR, len(_PER_JOB))
            per_job[0] = per_job[0].rpartition(_JOINER)[2]
            cells = [*per_job, *map(str, _words(key, token))]
        except (IndexError, ValueError):
            cells = [row]
        yield "".join(cell.translate(escapes) + SEPARATOR for cell in cells)


def _rows(lines: Iterable[str]) -> tuple[str, Iterator[str]]:
    """The token, if the answer has one, and its rows. So a recording can be read too."""
    rest = iter(lines)
    first = []
    for line in rest:
        first.append(line)
        found = _FIRST_MARK.match(line)
        if found:
            # Text before the answer joins this row, and may read as part of a number.
            _refuse_joined_row(line, found[1])
            return found[1], _marked_rows(chain(first, rest), found[1])
        if _ROW_START.match(line) and line.count(SEPARATOR) >= len(_PER_JOB):
            break
        _refuse_joined_row(line, "")
    return "", _unmarked_rows(chain(first, rest))


def _marked_rows(lines: Iterator[str], token: str) -> Iterator[str]:
    end = _END + token
    for line in lines:
        if line.endswith(end):
            yield line
        elif token in line:
            held = [line]
            for more in lines:
                held.append(more)
                if more.endswith(end):
                    break
            else:
                raise SourceError("squeue's answer ends in the middle of a job, so it was cut off")
            yield "\n".join(held)
        elif line:
            yield line


def _unmarked_rows(lines: Iterable[str]) -> Iterator[str]:
    """Leaves out the further lines of a reason, which may be a burst buffer script's output."""
    in_reason = False
    for line in filter(None, lines):
        if in_reason and line.count(SEPARATOR) <= 1:
            in_reason = line[-1] != SEPARATOR
        else:
            in_reason = line[-1] != SEPARATOR and line.count(SEPARATOR) == len(FIELDS) - 1
            yield line


def _group_reader(token: str) -> Callable[[str], JobGroup]:
    """From a key to its empty group. Each part of a key is read once, however many have it."""
    if not token:
        return lambda key: group_of(_words(key, token))

    @lru_cache(maxsize=8192)
    def labels(word: str, marked: str) -> Labels:
        return labels_of(word, *_free_text(marked, token))

    @lru_cache(maxsize=8192)
    def owner(uid: str, user: str) -> str:
        return intern(user_of(user, int(uid)))

    def new_group(key: str) -> JobGroup:
        word, uid, user, tres, marked = key.split(SEPARATOR, 4)
        return empty_group(labels(word, marked), owner(uid, user), tres)

    return new_group


def _words(key: str, token: str) -> JobWords:
    if token:
        state, uid, user, tres, marked = key.split(SEPARATOR, 4)
        partitions, account, qos, reservation, reason = _free_text(marked, token)
    else:
        cells = key.removesuffix(SEPARATOR).split(SEPARATOR)
        state, partitions, uid, user, account, qos, reservation, tres, reason = cells
        partitions, account, qos, reservation = map(_text, (partitions, account, qos, reservation))
    return state, partitions, int(uid), user, account, qos, reservation, tres, reason


def _free_text(marked: str, token: str) -> tuple[str, str, str, str, str]:
    """The cells of _FREE_TEXT, from the first token of a row to its end."""
    if not marked.startswith(token):
        raise ValueError("its fields are not those that squeue was asked for")
    cells = marked[len(token) : -len(token) - 1].split(SEPARATOR + token)
    partitions, account, qos, reservation, reason = cells
    return _text(partitions), _text(account), _text(qos), _text(reservation), reason


def _text(cell: str) -> str:
    return "" if cell == "(null)" else cell
