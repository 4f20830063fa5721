"""Makes groups of jobs from Slurm's words, in the same way for every source."""

from __future__ import annotations

from sys import intern
from typing import NamedTuple

from ..model.jobs import JobGroup
from ..model.snapshot import Reading
from .jobs import ENDED, STATE_OF, array_tasks, name_of, names_of, qos_of, reason_of, user_of
from .tres import requested, resources

Words = tuple[str, str, int, str, str, str, str, str, str]
"""A JobKey, or a plain tuple in its order."""


class JobKey(NamedTuple):
    """What the jobs of a group share, in Slurm's own words."""

    state: str
    partitions: str
    uid: int
    user: str
    account: str
    qos: str
    reservation: str
    tres: str
    reason: str


class Queue:
    """Jobs that arrive as records, as they do from slurmrestd and pyslurm."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._groups: dict[JobKey, JobGroup] = {}

    def add(
        self, key: JobKey, tasks: str, submit: int | None, eligible: int | None, start: int | None
    ) -> None:
        """`tasks` are those of a pending array. Raises ValueError for a job that is unreadable."""
        # The controller keeps ended jobs for MinJobAge. squeue leaves them out.
        if key.state in ENDED:
            self._reading.ended += 1
            return
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = group_of(key, self._reading)
        count, is_whole = array_tasks(tasks) if tasks else (1, True)
        group.add(count, submit, eligible, start)
        self._reading.rows += 1
        if not is_whole and not self._reading.partial:
            self._reading.partial = (
                "an array's list of tasks is cut short, so its count is low;"
                " start slurmrestd with SLURM_BITSTR_LEN=0 in its environment"
            )

    def groups(self) -> list[JobGroup]:
        return [group for group in self._groups.values() if group.count]


def group_of(key: Words, reading: Reading) -> JobGroup:
    """An empty group. Raises ValueError for words that are unreadable."""
    word, partitions, uid, user, account, qos, reservation, tres, reason = key
    state = STATE_OF.get(word, "other")
    is_pending = state == "pending"
    group = JobGroup(
        state,
        names_of(partitions),
        intern(user_of(user, uid)),
        name_of(account),
        qos_of(qos),
        reservation and intern(",".join(names_of(reservation))),
        requested(tres) if is_pending else resources(tres),
        reason_of(reason) if is_pending else "",
    )
    if state == "other" and not reading.partial:
        reading.partial = (
            f"jobs in the state {word[:30]!r} count only as `other`, though they may be running or"
            " pending; a later slurm-collectors may know that state"
        )
    return group
