"""slurmctld's settings, fair-share, statistics, licenses, reservations and limits."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class Settings(Struct):
    """The parts of Slurm's configuration that bear on the numbers. None means unknown."""

    cluster: Optional[str] = None
    version: Optional[str] = None
    """Slurm's version. Through `rest`, it is that of slurmrestd."""
    controller_version: Optional[str] = None
    """SLURM_VERSION, if slurmctld itself has given it."""
    memory_scheduled: Optional[bool] = None
    """Whether SelectTypeParameters makes memory a consumable resource."""
    tres: Optional[list[str]] = None
    """AccountingStorageTRES, in lower case."""
    gres_types: Optional[list[str]] = None
    """GresTypes."""
    accounting: Optional[bool] = None
    """Whether the cluster has a slurmdbd."""
    fairshare: Optional[bool] = None
    """Whether PriorityType computes fair-share."""
    fair_tree: bool = True
    """Whether the fair-share algorithm is Fair Tree, and not the classic one."""
    hidden: list[str] = []
    """The words of PrivateData that hide data from the collecting user."""
    viewer: Optional[str] = None
    """The user who collects, if PrivateData is not known and would apply to them."""
    preempt_type: Optional[str] = None
    """PreemptType: `partition_prio`, `qos`, or empty for no preemption."""
    preempt_mode: str = ""
    """The cluster's PreemptMode, in lower case."""
    preempt_parameters: Optional[str] = None
    """PreemptParameters, in lower case."""
    enforce: Optional[list[str]] = None
    """Which of `limits` and `safe` AccountingStorageEnforce has or implies."""
    decay_half_life: Optional[int] = None
    """PriorityDecayHalfLife, in seconds. With 0, usage does not decay."""
    usage_reset_period: Optional[str] = None
    """PriorityUsageResetPeriod, in lower case, such as `none` or `monthly`."""


class Share(Struct, gc=False):
    """The fair-share of one association: a row of sshare. For an account, `user` is empty."""

    account: str
    user: str
    partition: str
    parent: str
    """For an account, the account above it."""
    raw_shares: int | None
    """RawShares. Where Slurm says `parent`, the number of the nearest ancestor that has one."""
    norm_shares: float | None
    raw_usage: float | None
    norm_usage: float | None
    effective_usage: float | None
    fairshare: float | None
    level_fs: float | None
    uses_parent: bool = False
    """Whether its RawShares is `parent`, so that it has no shares of its own."""


class Rpc(Struct):
    """sdiag's statistics of the RPCs of one message type, or from one user."""

    name: str
    calls: int = 0
    seconds: float = 0.0
    pending: int | None = None
    """Outgoing calls of this type that wait in the controller's agent."""
    queued: int | None = None
    """Incoming calls in slurmctld's RPC queue, which the next three also describe."""
    dropped: int | None = None
    cycle_last: int | None = None
    cycle_max: int | None = None


class Scheduler(Struct):
    """All that sdiag reports."""

    figures: dict[str, float]
    """Keyed by the fields of `slurm_scheduler`, in their units."""
    rpc_types: list[Rpc]
    rpc_users: list[Rpc]


class License(Struct):
    """The counts of one license, as `scontrol show licenses` gives them."""

    name: str
    configured: int
    used: int
    free: int
    reserved: int | None = None


def sum_licenses(rows: list[License]) -> list[License]:
    """Return one License for each name. A hierarchical resource has a row for each set of nodes."""
    by_name: dict[str, License] = {}
    for row in rows:
        if row.name not in by_name:
            by_name[row.name] = row
            continue
        total = by_name[row.name]
        total.configured += row.configured
        total.used += row.used
        total.free += row.free
        if row.reserved is not None:
            total.reserved = (total.reserved or 0) + row.reserved
    return list(by_name.values())


class Reservation(Struct):
    """An advanced reservation: its times, and how many nodes and CPUs it has."""

    name: str
    start: int | None
    end: int | None
    nodes: int
    cpus: int


class Limit(Struct):
    """A group limit and its use. `qos` is empty for an association, and `account` for a QOS."""

    account: str
    user: str
    partition: str
    qos: str
    kind: str
    """Which limit it is, as in the tag `kind` of `slurm_limit`: `tres` is GrpTRES, and so on."""
    resource: str
    """The TRES that is limited, or `jobs`."""
    limit: float
    used: float
    committed: float | None = None
    """For GrpTRESMins, what the running jobs may still use: the use of GrpTRESRunMins."""
    running: float | None = None
    """For GrpTRESMins, how much of the TRES the running jobs hold. For GrpWall, their number."""
    running_by_qos: dict[str, float] = {}
    """The same figure for each QOS that may have some of those jobs.

    Slurm counts a job in its partition's QOS too, and a user's jobs across accounts. So these may
    add up to more than `running`. For a QOS's limit, they are the totals of every QOS.
    """
    has_endless_job: bool = False
    """For GrpTRESMins, a running job has no time limit, so `committed` is thousands of years."""
