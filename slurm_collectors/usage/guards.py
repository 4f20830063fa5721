"""Checks that a ledger agrees with the config's cluster and time zone, and with the clock."""

from __future__ import annotations

import time
from datetime import timedelta

from .. import state
from ..config import Config
from ..errors import ConfigError, StateError
from ..model.snapshot import SETTINGS
from ..model.usage import HOUR
from ..sources import open_source
from ..sources.io import LiveIO
from ..sources.slurm_conf import local_settings
from ..state.cache import StateCache
from .days import Calendar, host_zone
from .ledger.records import Header, OpeningBalance

# A smaller step back is left to pass, since a counter that falls looks like a restart.
CLOCK_TOLERANCE = HOUR
SYNCED_IN_THE_FUTURE = (
    "the last sync's timestamp is in the future, so the ledger may hold hours that have not been"
    " run; check this host's clock, then run `usage sync`"
)


def check_cluster(
    config: Config, stored: Header | OpeningBalance | None, cluster: str | None
) -> None:
    """Raise StateError if the ledger is another cluster's. A name that is not known passes."""
    if not stored or not stored.cluster or not cluster:
        return
    if cluster != stored.cluster:
        raise StateError(
            f"the ledger in {state.path_in(config.state_dir)} is that of cluster"
            f" {stored.cluster}, not {cluster}; give each cluster a state_dir of its own"
        )


def configured_cluster(config: Config) -> str | None:
    """Return this config's cluster, if slurmrestd, slurm.conf or scontrol says."""
    # slurmrestd may serve another cluster than this host's slurm.conf and commands.
    if config.source == "rest":
        cluster = _ask_cluster_name(config, "rest")
        if cluster:
            return cluster
    return local_settings(config).cluster or _ask_cluster_name(config, "cli")


def _ask_cluster_name(config: Config, source_name: str) -> str | None:
    deadline = time.monotonic() + config.timeout
    source = open_source(source_name, config, LiveIO(), StateCache())
    settings = source([SETTINGS], deadline).of(SETTINGS).records
    return settings.cluster if settings else None


def calendar_of(config: Config, header: Header | None, now: int) -> Calendar:
    """Return the ledger's calendar, and raise ConfigError if usage.timezone gives other days.

    A ledger keeps the zone that it began with, whatever becomes of the host's.
    """
    if header is None:
        return Calendar(config.usage.timezone or host_zone())
    calendar = Calendar(header.timezone)
    configured = Calendar(config.usage.timezone or header.timezone)
    in_a_year = calendar.day_of(now) + timedelta(days=366)
    if not calendar.agrees_with(configured, header.first_day, in_a_year):
        raise ConfigError(
            f"the ledger in {state.path_in(config.state_dir)} has its days in {header.timezone},"
            f" not {configured.name}; set usage.timezone back, or fill a new state_dir with"
            " `usage sync --since`"
        )
    return calendar


def is_in_the_future(moment: int, now: int) -> bool:
    """Return whether a time in the ledger is so far ahead that a clock must have been wrong."""
    return moment > now + CLOCK_TOLERANCE
