"""Everything that one collection read, and how each read went."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, TypeVar, cast, overload

from msgspec import Struct

from .controller import License, Limit, Reservation, Scheduler, Settings, Share
from .jobs import JobGroup
from .nodes import LocalNode, Node, Partition

if TYPE_CHECKING:
    from .job_detail import JobDetail
    from .limits import Holder, QosOptions
    from .local_jobs import LocalJobs
    from .queue import QueuedJob
    from .trouble import Daemon, NodeHistory
    from .usage import Usage

T = TypeVar("T")


class SectionStatus(Struct):
    """How reading a section, or one of its datasets, went."""

    error: str = ""
    unsupported: bool = False
    """The error says that there is no such data here, which is not an outage."""
    partial: str = ""
    """Why the records are incomplete."""
    rows: int = 0
    rejected: int = 0
    duration: float = 0.0
    ended: int = 0
    """Ended jobs that were in the answer, and are not among the rows."""
    ended_by_state: dict[str, int] = {}
    """Ended jobs by Slurm's name of their state, with each task of an array."""
    private_data: tuple[str, ...] = ()
    """The words of PrivateData that hide some of the records from this user."""
    cluster: str | None = None
    """The cluster that the records belong to, if they say."""
    is_local: bool = False
    """The records are of this host, so every host reports its own."""

    def reject(self, row: str, why: object) -> None:
        """Count a row that cannot be read, and keep the first as an example."""
        if not self.rejected:
            self.partial = f"a row could not be read ({str(why)[:100]}): {row[:120]!r}"
        self.rejected += 1


class ReadResult(Struct, Generic[T]):
    """What one reader gave. The records are None if it failed."""

    status: SectionStatus
    records: T | None = None


class Dataset(str, Generic[T]):
    """The name of what one reader gives, typed by its records.

    `Snapshot.nodes` is a dataset, and `snapshot.nodes` is that snapshot's records of it.
    """

    @overload
    def __get__(self, snapshot: None, owner: object) -> Dataset[T]: ...
    @overload
    def __get__(self, snapshot: Snapshot, owner: object) -> T | None: ...
    def __get__(self, snapshot: Snapshot | None, owner: object) -> Dataset[T] | T | None:
        return self if snapshot is None else snapshot.records(self)


SETTINGS: Dataset[Settings] = Dataset("settings")


class Results(dict[str, ReadResult[object]]):
    """Each dataset's result, by its name."""

    def of(self, dataset: Dataset[T]) -> ReadResult[T]:
        """Return a dataset's result, or an empty one if it was not asked for."""
        return cast("ReadResult[T]", self.get(dataset) or ReadResult(SectionStatus()))


class Snapshot:
    """All records of one collection. A dataset that was not asked for or failed is None."""

    nodes: Dataset[list[Node]] = Dataset("nodes")
    partitions: Dataset[list[Partition]] = Dataset("partitions")
    local_node: Dataset[LocalNode] = Dataset("local_node")
    local_jobs: Dataset[LocalJobs] = Dataset("local_jobs")
    jobs: Dataset[list[JobGroup]] = Dataset("jobs")
    job_nodes: Dataset[bool] = Dataset("job_nodes")
    """It has no records of its own. Asking for it gives `jobs` their `node_lists`."""
    queue: Dataset[list[QueuedJob]] = Dataset("queue")
    """The single jobs of `jobs`, from the same answer."""
    ended_jobs: Dataset[bool] = Dataset("ended_jobs")
    """It has no records of its own. Asking for it makes the `ended_by_state` of `jobs` complete."""
    preemptible_qos: Dataset[dict[str, str]] = Dataset("preemptible_qos")
    """The QOS that another may preempt, each with its PreemptMode, or empty for the cluster's."""
    daemons: Dataset[list[Daemon]] = Dataset("daemons")
    node_history: Dataset[NodeHistory] = Dataset("node_history")
    job_details: Dataset[list[JobDetail]] = Dataset("job_details")
    shares: Dataset[list[Share]] = Dataset("shares")
    scheduler: Dataset[Scheduler] = Dataset("scheduler")
    licenses: Dataset[list[License]] = Dataset("licenses")
    reservations: Dataset[list[Reservation]] = Dataset("reservations")
    limits: Dataset[list[Limit]] = Dataset("limits")
    limit_holders: Dataset[list[Holder]] = Dataset("limit_holders")
    """Every association and QOS with all its limits, from the same answer as `limits`."""
    qos_options: Dataset[dict[str, QosOptions]] = Dataset("qos_options")
    usage: Dataset[Usage] = Dataset("usage")
    groups: Dataset[dict[str, list[str]]] = Dataset("groups")
    """Each configured Unix group's members among the users with jobs."""
    ldap: Dataset[dict[str, str]] = Dataset("ldap")
    """Each user's value of the configured attribute."""

    def __init__(
        self, time: int, cluster: str, host: str = "", settings: Settings | None = None
    ) -> None:
        self.time = time
        """When Slurm was read, which for a replay is when it was recorded."""
        self.cluster = cluster
        self.host = host
        self.settings = settings or Settings()
        self.health: dict[str, SectionStatus] = {}
        """How reading each section went, by its name."""
        self.last_success: dict[str, int] = {}
        self.results = Results()

    def records(self, dataset: Dataset[T]) -> T | None:
        """Return the records of a dataset, or of a section that has its own reader."""
        return self.results.of(dataset).records

    def up(self, section: str) -> bool:
        """Return whether the section has values. After an error, a cache may still give some."""
        status = self.health.get(section)
        return status is not None and (not status.error or bool(status.partial))

    def fail(self, section: str, error: str) -> None:
        """Withdraw a section that was read."""
        old = self.health[section]
        self.health[section] = SectionStatus(error, duration=old.duration, is_local=old.is_local)
