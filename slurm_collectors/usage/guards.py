"""What must hold before the ledger is fed or read: its cluster, its days, and a full view."""

from __future__ import annotations

import os
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from .. import state
from ..config import Config
from ..errors import ConfigError, SourceError, StateError
from ..memory import Memory
from ..metrics.view import View
from ..model.snapshot import Snapshot
from ..sources import open_source
from ..sources.answers import Answers
from ..sources.slurm_conf import local_settings
from .days import Calendar, host_zone
from .ledger import Header, Opening

if TYPE_CHECKING:
    from ..sources.cli.accounting import Accounting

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
        readings = open_source(source, config, Answers(), Memory()).read(["settings"], deadline)
        settings = readings["settings"].records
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


def ask_controller(config: Config) -> tuple[str, bool]:
    """The cluster's name in accounting, and whether its records show every GPU."""
    from ..sources.cli import CliSource

    source, deadline = CliSource(config, Answers()), time.monotonic() + config.timeout

    def read(kind: str) -> None:
        reading = source.read([kind], deadline)[kind]
        if reading.error:
            raise SourceError(reading.error)
        setattr(snapshot, kind, reading.records)

    snapshot = Snapshot(0, "")
    read("settings")
    if snapshot.settings.accounting is False:
        raise SourceError(
            "this cluster keeps no accounting; the ledger needs"
            " AccountingStorageType=accounting_storage/slurmdbd"
        )
    if not View(snapshot, config).gpus_known:
        # It is enough that each of the nodes' types is tracked.
        read("nodes")
    return snapshot.settings.cluster or "", View(snapshot, config).gpus_known
