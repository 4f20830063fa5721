"""Groups jobs that arrive as records, as they do from slurmrestd and pyslurm."""

from __future__ import annotations

from typing import NamedTuple

from ..model.jobs import JobGroup
from ..model.snapshot import Reading
from .jobs import STATE_OF, array_tasks, reason_of, user_of
from .tres import resources

# REVOKED is a federation's job that a sibling cluster has started.
_ENDED = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"),
    *("DEADLINE", "OUT_OF_MEMORY", "REVOKED"),
)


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
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._groups: dict[JobKey, JobGroup] = {}

    def add(
        self, key: JobKey, tasks: str, submit: int | None, eligible: int | None, start: int | None
    ) -> None:
        """`tasks` are those of a pending array. Raises ValueError for a job that is unreadable."""
        # The controller keeps ended jobs for MinJobAge. squeue leaves them out.
        if key.state in _ENDED:
            self._reading.ended += 1
            return
        if key.state not in STATE_OF:
            raise ValueError(f"{key.state[:30]!r} is not a known state")
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = _group(key)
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


def _group(key: JobKey) -> JobGroup:
    state = STATE_OF[key.state]
    return JobGroup(
        state,
        tuple(dict.fromkeys(filter(None, key.partitions.split(",")))),
        user_of(key.user, key.uid),
        key.account,
        key.qos,
        key.reservation,
        resources(key.tres),
        reason_of(key.reason) if state == "pending" else "",
    )
