"""Everything that one collection read, and how each read went."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from .controller import License, Limit, Reservation, Scheduler, Settings, Share
from .jobs import JobGroup
from .nodes import LocalNode, Node, Partition

if TYPE_CHECKING:
    from .job_detail import JobDetail
    from .usage import Usage


class Reading(Struct):
    """The outcome of reading one kind of data, or the kinds of one section together."""

    records: Any = None
    """Of the type that Snapshot gives the attribute named after the kind; None after a failure."""
    error: str = ""
    unsupported: bool = False
    """The error says that there is no such data here, which is not an outage."""
    partial: str = ""
    """Why the records are not the whole."""
    rows: int = 0
    rejected: int = 0
    duration: float = 0.0
    ended: int = 0
    """Ended jobs that were in the answer, and are not among the rows."""

    def reject(self, row: str, why: object) -> None:
        """Counts a row that cannot be read, and keeps the first as an example."""
        if not self.rejected:
            self.partial = f"a row could not be read ({str(why)[:100]}): {row[:120]!r}"
        self.rejected += 1


class Snapshot(Struct):
    """An attribute is None when its kind was not asked for or could not be read."""

    time: int
    """When Slurm was read, which for a replay is when it was recorded."""
    cluster: str
    host: str = ""
    settings: Settings = field(default_factory=Settings)
    health: dict[str, Reading] = {}
    """By section, without the records."""
    last_success: dict[str, int] = {}
    nodes: list[Node] | None = None
    partitions: list[Partition] | None = None
    local_node: LocalNode | None = None
    jobs: list[JobGroup] | None = None
    job_details: list[JobDetail] | None = None
    shares: list[Share] | None = None
    scheduler: Scheduler | None = None
    licenses: list[License] | None = None
    reservations: list[Reservation] | None = None
    limits: list[Limit] | None = None
    usage: Usage | None = None
    groups: dict[str, list[str]] | None = None
    """Each configured Unix group's members among the users with jobs."""
    ldap: dict[str, str] | None = None
    """Each user's value of the configured attribute."""

    def up(self, section: str) -> bool:
        """Whether the section has values. After an error, a cache may still give some of them."""
        reading = self.health.get(section)
        return reading is not None and (not reading.error or bool(reading.partial))

    def fail(self, section: str, error: str) -> None:
        """Withdraws a section that was read."""
        self.health[section] = Reading(error=error, duration=self.health[section].duration)
        if section == "jobs":
            # They would otherwise be grouped again for the partitions' names, and by the look-ups.
            self.jobs = None
            for name in ("groups", "ldap"):
                if self.up(name):
                    self.fail(name, error)
