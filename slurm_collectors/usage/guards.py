"""What must hold before the ledger is used: its cluster, its days, the clock and a full view."""

from __future__ import annotations

import os
import time
from datetime import date, datetime, timedelta, timezone
from typing import TYPE_CHECKING, NamedTuple

from .. import state
from ..config import Config
from ..errors import ConfigError, SourceError, StateError
from ..metrics.view import View
from ..model.nodes import Node
from ..model.snapshot import SETTINGS, Snapshot
from ..model.usage import HOUR
from ..sources import open_source
from ..sources.io import LiveIO
from ..sources.slurm_conf import local_settings
from ..state.cache import StateCache
from .days import ONE_DAY, Calendar, host_zone
from .ledger.records import Header, Opening
from .ledger.store import Ledger
from .sync.daily_rows import has_events

if TYPE_CHECKING:
    from ..sources.commands.accounting import Accounting

HIDDEN = "sacct shows this user nobody else's jobs, as with PrivateData=jobs in slurmdbd.conf"
UNHIDE = "sync as SlurmUser, or run `sacctmgr modify user NAME set AdminLevel=Operator`"


def check_cluster(config: Config, header: Header | Opening | None, cluster: str | None) -> None:
    if header and header.cluster and cluster and cluster != header.cluster:
        raise StateError(
            f"the ledger in {state.path_in(config.state_dir)} is that of cluster"
            f" {header.cluster}, not {cluster}; give each cluster a state_dir of its own"
        )


def own_cluster(config: Config) -> str | None:
    """The cluster that this config stands for, if slurmrestd, slurm.conf or scontrol says."""

    def ask(source: str) -> str | None:
        deadline = time.monotonic() + config.timeout
        results = open_source(source, config, LiveIO(), StateCache())([SETTINGS], deadline)
        settings = results.of(SETTINGS).records
        return settings.cluster if settings else None

    # slurmrestd may serve another cluster than this host's slurm.conf and commands.
    served = ask("rest") if config.source == "rest" else None
    return served or local_settings(config).cluster or ask("cli")


def check_accounting(accounting: Accounting, cluster: str) -> None:
    """sacct succeeds in both of these cases, with too few jobs or none."""
    if accounting.hides_jobs():
        token = (
            "unset SLURM_JWT, as whose user sacct acts; or " if "SLURM_JWT" in os.environ else ""
        )
        raise SourceError(f"{HIDDEN}, so a bill would be short; {token}{UNHIDE}")
    if not accounting.knows_cluster():
        raise SourceError(
            f"slurmdbd knows no cluster {cluster!r}, so there is nothing to sync; compare"
            " ClusterName with `sacctmgr show cluster`, and check AccountingStorageHost"
        )


def calendar_of(config: Config, header: Header | None, now: int) -> Calendar:
    """A ledger keeps the zone that it began with, whatever becomes of the host's."""
    if header is None:
        return Calendar(config.usage.timezone or host_zone())
    calendar = Calendar(header.timezone)
    wanted = Calendar(config.usage.timezone or header.timezone)
    if not calendar.agrees_with(wanted, header.first_day, calendar.day_of(now) + timedelta(366)):
        raise ConfigError(
            f"the ledger in {state.path_in(config.state_dir)} has its days in {header.timezone},"
            f" not {wanted.name}; set usage.timezone back, or fill a new state_dir with"
            " `usage sync --since`"
        )
    return calendar


class Controller(NamedTuple):
    cluster: str
    """Its name in accounting."""
    gpus_known: bool
    """Whether its records show every GPU."""
    shards_known: bool
    nodes: list[Node] | None
    nodes_error: str
    shows_every_job: bool = False
    """Whether squeue does, to this user."""


def ask_controller(config: Config) -> Controller:
    source = open_source("cli", config, LiveIO(), StateCache())
    deadline = time.monotonic() + config.timeout

    def read(dataset: str) -> str:
        snapshot.results.update(source([dataset], deadline))
        return snapshot.results[dataset].status.error

    snapshot = Snapshot(0, "")
    if error := read(SETTINGS):
        raise SourceError(error)
    settings = snapshot.settings = snapshot.records(SETTINGS) or snapshot.settings
    if settings.accounting is False:
        raise SourceError(
            "this cluster keeps no accounting; the ledger needs"
            " AccountingStorageType=accounting_storage/slurmdbd"
        )
    # Without gres/gpu, it is enough that each of the nodes' types is tracked.
    needs_nodes = not View(snapshot, config).gpus_known
    if (error := read(Snapshot.nodes)) and needs_nodes:
        raise SourceError(error)
    tracks_shards = any(name.startswith("gres/shard") for name in settings.tres or ())
    return Controller(
        settings.cluster or "",
        View(snapshot, config).gpus_known,
        tracks_shards or "shard" not in (settings.gres_types or ()),
        snapshot.nodes,
        error,
        "jobs" not in settings.hidden,
    )


# A smaller step back is left to pass, since a counter that falls looks like a restart.
CLOCK_TOLERANCE = HOUR
RAN_AHEAD = (
    "the ledger was synced at a time that is still to come, so it may hold hours that have not"
    " been run; check this host's clock, then run `usage sync`"
)


def is_ahead(moment: int | None, now: int) -> bool:
    return (moment or 0) > now + CLOCK_TOLERANCE


def check_not_behind(ledger: Ledger, header: Header | None, now: int, today: date) -> None:
    """A clock that ran ahead adds hours to running jobs, but it makes up no start and no end.

    So if the ledger has one of those in the future, it is the present clock that is wrong.
    """
    if header and (header.last_event > now or has_events(ledger.sums(["day"], today + ONE_DAY))):
        shown = f"{datetime.fromtimestamp(now, timezone.utc):%Y-%m-%d %H:%M} UTC"
        raise StateError(
            f"this host's clock says {shown}, but the ledger has jobs that started or ended later,"
            " so nothing was synced; set the clock, or if it is right, drop them with --force"
        )
