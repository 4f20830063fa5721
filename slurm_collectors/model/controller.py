"""What the controller knows besides nodes and jobs."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class Settings(Struct):
    """The few parts of Slurm's configuration that bear on the numbers. None is not known."""

    cluster: Optional[str] = None
    version: Optional[str] = None
    memory_scheduled: Optional[bool] = None
    tres: Optional[list[str]] = None
    """AccountingStorageTRES, in lower case."""
    gres_types: Optional[list[str]] = None
    accounting: Optional[bool] = None
    fairshare: Optional[bool] = None
    fair_tree: bool = True
    hidden: list[str] = []
    """The words of PrivateData that hide data from the collecting user."""
    viewer: Optional[str] = None
    """The user who collects, if PrivateData is not known and would apply to them."""
    preempt_type: Optional[str] = None
    """`partition_prio`, `qos`, or empty for none."""
    preempt_mode: str = ""
    preempt_parameters: Optional[str] = None
    """PreemptParameters, in lower case."""


class Share(Struct, gc=False):
    """One association. An account's has no user."""

    account: str
    user: str
    partition: str
    parent: str
    raw_shares: int | None
    """With `parent` resolved to the nearest ancestor's number."""
    norm_shares: float | None
    raw_usage: float | None
    norm_usage: float | None
    effective_usage: float | None
    fairshare: float | None
    level_fs: float | None


def inherit_shares(shares: list[Share], inheriting: list[Share]) -> None:
    """Gives each of `inheriting` the shares of its nearest ancestor that has a number."""
    accounts = {share.account: share for share in shares if not share.user}
    for share in inheriting:
        above = accounts.get(share.account if share.user else share.parent)
        for _ in accounts:
            if above is None or above.raw_shares is not None:
                break
            above = accounts.get(above.parent)
        share.raw_shares = above.raw_shares if above else None


class Rpc(Struct):
    """The calls of one type, or from one user."""

    name: str
    calls: int = 0
    seconds: float = 0.0
    pending: int | None = None
    """Outgoing calls of this type that wait in the controller's agent."""
    queued: int | None = None
    dropped: int | None = None
    cycle_last: int | None = None
    cycle_max: int | None = None


class Scheduler(Struct):
    figures: dict[str, float]
    """Keyed by the fields of `slurm_scheduler`, in their units."""
    rpc_types: list[Rpc]
    rpc_users: list[Rpc]


class License(Struct):
    name: str
    configured: int
    used: int
    free: int
    reserved: int | None = None


def sum_licenses(rows: list[License]) -> list[License]:
    """A hierarchical resource has a row for each set of nodes."""
    by_name: dict[str, License] = {}
    for row in rows:
        sums = by_name.setdefault(row.name, row)
        if sums is not row:
            sums.configured += row.configured
            sums.used += row.used
            sums.free += row.free
            if row.reserved is not None:
                sums.reserved = (sums.reserved or 0) + row.reserved
    return list(by_name.values())


class Reservation(Struct):
    name: str
    start: int | None
    end: int | None
    nodes: int
    cpus: int


class Limit(Struct):
    """A group limit of an association (no `qos`) or of a QOS (no `account`)."""

    account: str
    user: str
    partition: str
    qos: str
    kind: str
    resource: str
    limit: float
    used: float
