"""Checks of limits: that they are collected where they are set, and that Slurm enforces them."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..collection.gathering import Gatherer
from ..config import Config
from ..findings import Examination, Finding, warning
from ..model.controller import Limit
from ..sections import SECTIONS
from ..sources.io import LiveIO
from ..state.cache import StateCache
from .controller import slurm_sections


def checks(examination: Examination) -> Iterator[Finding]:
    snapshot = examination.snapshot
    limits = snapshot.limits
    if "limits" not in snapshot.health and _could_collect(examination):
        limits = _read_limits(examination.config)
        if limits:
            yield warning(
                "limits",
                f"this cluster has group limits ({len(limits):,}), and the section is off",
                "to watch them, add it: sections: [default, limits]",
            )
    enforce = snapshot.settings.enforce
    if limits and enforce is not None and "limits" not in enforce:
        yield warning(
            "limits",
            "Slurm does not enforce the limits that are set, or count running jobs against them",
            "if they should hold, add limits or safe to AccountingStorageEnforce",
        )


def _could_collect(examination: Examination) -> bool:
    """Return whether this host's own config collects for a cluster that may have limits."""
    snapshot = examination.snapshot
    if not examination.is_live or not examination.is_chosen_host or examination.is_overridden:
        return False
    if snapshot.settings.accounting is False:
        return False
    of_cluster = [name for name in slurm_sections(snapshot) if not snapshot.health[name].is_local]
    return any(snapshot.up(name) for name in of_cluster)


def _read_limits(config: Config) -> list[Limit] | None:
    section = SECTIONS["limits"]._replace(also_reads=())
    gatherer = Gatherer(config, LiveIO(uses_cache=False), StateCache())
    snapshot = gatherer.gather([section], time.monotonic() + config.timeout)
    return snapshot.limits
