"""`squeue`.

A user may put any text in an account or a QOS, whole made-up rows included, and squeue escapes
nothing. So such fields stand between marks that hold a random token.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ...errors import SourceError
from ...model.jobs import JobGroup
from ...model.snapshot import Reading
from ..job_records import Words, group_of
from ..jobs import ENDED, array_tasks
from .cells import whole

# The ASCII unit and record separators. A field with a suffix and no width is never cut.
SEPARATOR, _END = "\x1f", "\x1e"
# What differs from job to job comes first, so that the rest of a row is the key of its group.
_PER_JOB = ("SubmitTime", "EligibleTime", "StartTime", "ArrayTaskID")
_PLAIN = (*_PER_JOB, "State", "UserID", "UserName", "tres-alloc")
_FREE_TEXT = ("Partition", "Account", "QOS", "Reservation", "Reason")
# Free text starts only after a row's first mark, so no user can choose the token that this finds.
_FIRST_MARK = re.compile(rf"(?:[^{SEPARATOR}]*{SEPARATOR}){{{len(_PLAIN)}}}(~[0-9a-f]{{12}})")

# Rows with no marks, as in recordings of format 1 and anonymized ones.
FIELDS = (
    *_PER_JOB,
    *("State", "Partition", "UserID", "UserName", "Account", "QOS", "Reservation"),
    *("tres-alloc", "Reason"),
)


def command() -> tuple[str, ...]:
    """With a new token, since `ps` shows the last one to any user of this host."""
    token = f"~{os.urandom(6).hex()}"
    mark = SEPARATOR + token
    ends = [*[SEPARATOR] * (len(_PLAIN) - 1), *[mark] * len(_FREE_TEXT), _END + token]
    fields = ",".join(f"{field}:{end}" for field, end in zip(_PLAIN + _FREE_TEXT, ends))
    return ("squeue", "-a", "-h", "--local", "-O", fields)


JOBS = command()


def parse_jobs(lines: Iterable[str], reading: Reading) -> list[JobGroup]:
    groups: dict[str, JobGroup] = {}
    token, rows = _rows(lines)
    counted = 0
    for row in rows:
        try:
            submit, eligible, start, tasks, key = row.split(SEPARATOR, 4)
            group = groups.get(key)
            if group is None:
                words = _words(key, token)
                if words[0] in ENDED:
                    reading.ended += 1
                    continue
                group = groups[key] = group_of(words, reading)
            count = 1
            if tasks != "N/A":
                count, is_whole = array_tasks(tasks)
                if not is_whole and not reading.partial:
                    reading.partial = "squeue cut an array's list of tasks short"
            # Most of a large queue is pending, where only one time matters, and often none.
            if group.state == "running":
                group.add(count, whole(submit), whole(eligible), whole(start))
            elif eligible == "N/A":
                group.count += count
            else:
                group.add(count, None, whole(eligible), None)
        except ValueError as error:
            reading.reject(row.replace(token, ""), error)
            continue
        counted += 1
    reading.rows = counted
    return [group for group in groups.values() if group.count]


def job_rows(lines: Iterable[str]) -> Iterator[str]:
    """Each job as one line of FIELDS, with separators and line breaks in its text escaped."""
    token, rows = _rows(lines)
    if not token:
        yield from rows
        return
    escapes = {ord(SEPARATOR): "\\x1f", ord("\n"): "\\x0a"}
    for row in rows:
        try:
            *per_job, key = row.split(SEPARATOR, len(_PER_JOB))
            cells = [*per_job, *map(str, _words(key, token))]
        except ValueError:
            cells = [row]
        yield "".join(cell.translate(escapes) + SEPARATOR for cell in cells)


def _rows(lines: Iterable[str]) -> tuple[str, Iterator[str]]:
    """The token, if the answer has one, and its rows. So a recording can be read too."""
    rest, first = iter(lines), []
    for line in rest:
        first.append(line)
        found = _FIRST_MARK.match(line)
        if found:
            return found[1], _marked_rows(chain(first, rest), found[1])
        if SEPARATOR in line:
            break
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


def _words(key: str, token: str) -> Words:
    if token:
        cells = key[: -len(token) - 1].split(SEPARATOR + token)
        plain, partitions, account, qos, reservation, reason = cells
        state, uid, user, tres = plain.split(SEPARATOR)
    else:
        cells = key.removesuffix(SEPARATOR).split(SEPARATOR)
        state, partitions, uid, user, account, qos, reservation, tres, reason = cells
    return (
        state,
        "" if partitions == "(null)" else partitions,
        int(uid),
        user,
        "" if account == "(null)" else account,
        "" if qos == "(null)" else qos,
        "" if reservation == "(null)" else reservation,
        tres,
        reason,
    )
