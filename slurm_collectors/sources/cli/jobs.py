"""`squeue`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from sys import intern

from ...model.jobs import JobGroup
from ...model.snapshot import Reading
from ..jobs import STATE_OF, array_tasks, reason_of, user_of
from ..tres import resources
from .cells import names, whole

# The ASCII unit separator, since an account or a reason may hold any printable character. A field
# with a suffix and no width is never cut.
SEPARATOR = "\x1f"
# What differs from job to job comes first, so that the rest of a row is the key of its group.
FIELDS = (
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "ArrayTaskID",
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
JOBS = ("squeue", "-a", "-h", "--local", "-O", ",".join(f"{f}:{SEPARATOR}" for f in FIELDS))


def job_rows(lines: Iterable[str]) -> Iterator[str]:
    """Leaves out the further lines of a reason, which may be a burst buffer script's output."""
    in_reason = False
    for line in filter(None, lines):
        if in_reason and line.count(SEPARATOR) <= 1:
            in_reason = line[-1] != SEPARATOR
        else:
            in_reason = line[-1] != SEPARATOR and line.count(SEPARATOR) == len(FIELDS) - 1
            yield line


def parse_jobs(lines: Iterable[str], reading: Reading) -> list[JobGroup]:
    groups: dict[str, JobGroup] = {}
    rows = 0
    for line in job_rows(lines):
        try:
            submit, eligible, start, tasks, key = line.split(SEPARATOR, 4)
            group = groups.get(key)
            if group is None:
                group = groups[key] = _group(key)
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
            reading.reject(line, error)
            continue
        rows += 1
    reading.rows = rows
    return [group for group in groups.values() if group.count]


def _group(key: str) -> JobGroup:
    cells = key.removesuffix(SEPARATOR).split(SEPARATOR)
    word, partitions, uid, user, account, qos, reservation, tres, reason = cells
    state = STATE_OF.get(word, "other")
    return JobGroup(
        state,
        names(partitions),
        intern(user_of(user, int(uid))),
        _name(account),
        _name(qos),
        _name(reservation),
        resources(tres),
        reason_of(reason) if state == "pending" else "",
    )


def _name(text: str) -> str:
    return "" if text == "(null)" else intern(text)
