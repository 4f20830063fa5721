"""What a sync asks before it reads a job: whose records these are, and whether it sees them all."""

from __future__ import annotations

import os
import time
from datetime import date, datetime, timezone
from typing import NamedTuple

from ...config import Config
from ...errors import SourceError, StateError
from ...metrics.view import View
from ...model.nodes import Node
from ...model.snapshot import SETTINGS, Snapshot
from ...sources import open_source
from ...sources.commands.accounting import Accounting
from ...sources.io import LiveIO
from ...state.cache import StateCache
from ..days import ONE_DAY
from ..ledger.store import Ledger
from .daily_rows import has_starts_or_ends

HOW_TO_SEE_ALL = "sync as SlurmUser, or run `sacctmgr modify user NAME set AdminLevel=Operator`"


class Controller(NamedTuple):
    """What slurmctld tells a sync."""

    cluster: str
    """The cluster's name in accounting."""
    gpus_known: bool
    """Whether AccountingStorageTRES makes the job records show every GPU."""
    shards_known: bool
    nodes: list[Node] | None
    nodes_error: str
    """Why the nodes could not be read, if so."""
    shows_every_job: bool = False
    """Whether squeue shows this user everyone's jobs."""


def ask_controller(config: Config) -> Controller:
    """Read slurmctld's settings and nodes. Raises SourceError if no sync can follow."""
    source = open_source("cli", config, LiveIO(), StateCache())
    deadline = time.monotonic() + config.timeout
    snapshot = Snapshot(0, "")

    snapshot.results.update(source([SETTINGS], deadline))
    settings_error = snapshot.results[SETTINGS].status.error
    if settings_error:
        raise SourceError(settings_error)
    snapshot.settings = snapshot.records(SETTINGS) or snapshot.settings
    settings = snapshot.settings
    if settings.accounting is False:
        raise SourceError(
            "this cluster keeps no accounting; the ledger needs"
            " AccountingStorageType=accounting_storage/slurmdbd"
        )

    # Without gres/gpu, it is enough that each of the nodes' types is tracked.
    needs_nodes = not View(snapshot, config).gpus_known
    snapshot.results.update(source([Snapshot.nodes], deadline))
    nodes_error = snapshot.results[Snapshot.nodes].status.error
    if nodes_error and needs_nodes:
        raise SourceError(nodes_error)

    has_shards = "shard" in (settings.gres_types or ())
    tracks_shards = any(name.startswith("gres/shard") for name in settings.tres or ())
    return Controller(
        cluster=settings.cluster or "",
        gpus_known=View(snapshot, config).gpus_known,
        shards_known=tracks_shards or not has_shards,
        nodes=snapshot.nodes,
        nodes_error=nodes_error,
        shows_every_job="jobs" not in settings.hidden,
    )


def check_accounting(accounting: Accounting, cluster: str) -> None:
    """Raise SourceError where sacct would succeed, but with too few jobs or none."""
    if accounting.hides_jobs():
        advice = HOW_TO_SEE_ALL
        if "SLURM_JWT" in os.environ:
            advice = f"unset SLURM_JWT, as whose user sacct acts; or {advice}"
        raise SourceError(
            "sacct shows this user nobody else's jobs, as with PrivateData=jobs in slurmdbd.conf,"
            f" so a bill would be short; {advice}"
        )
    if not accounting.knows_cluster():
        raise SourceError(
            f"slurmdbd knows no cluster {cluster!r}, so there is nothing to sync; compare"
            " ClusterName with `sacctmgr show cluster`, and check AccountingStorageHost"
        )


def check_clock(ledger: Ledger, now: int, today: date) -> None:
    """Raise StateError if this host's clock is behind a start or an end that the ledger has.

    A clock that ran ahead adds hours to running jobs, but it makes up no start and no end. So if
    the ledger has one of those in the future, it is the present clock that is wrong.
    """
    header = ledger.header()
    if not header:
        return
    if header.last_event > now or has_starts_or_ends(ledger.sums(["day"], today + ONE_DAY)):
        clock = f"{datetime.fromtimestamp(now, timezone.utc):%Y-%m-%d %H:%M} UTC"
        raise StateError(
            f"this host's clock says {clock}, but the ledger has jobs that started or ended later,"
            " so nothing was synced; set the clock, or if it is right, drop them with --force"
        )
