"""What must hold before the ledger is fed or read: its cluster, its days, and a full view."""

from __future__ import annotations

import time
from datetime import timedelta

from .. import state
from ..config import Config
from ..errors import ConfigError, SourceError, StateError
from ..metrics.view import View
from ..model.snapshot import Snapshot
from ..sources.answers import Answers
from .days import Calendar, host_zone
from .ledger import Header

HIDDEN = "sacct shows this user nobody else's jobs, as with PrivateData=jobs in slurmdbd.conf"
UNHIDE = "sync as SlurmUser, or run `sacctmgr modify user NAME set AdminLevel=Operator`"


def check_cluster(config: Config, header: Header | None, cluster: str | None) -> None:
    if header and cluster and cluster != header.cluster:
        raise StateError(
            f"the ledger in {state.path_in(config.state_dir)} is that of cluster"
            f" {header.cluster}, not {cluster}; give each cluster a state_dir of its own"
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
