"""Checks of a set-up: one real collection, and what it shows."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from msgspec.structs import replace

from ..collection.collector import Collector, is_chosen_host
from ..collection.gathering import UNKNOWN_CLUSTER
from ..config import Config
from ..model.snapshot import Snapshot
from ..sections import SECTIONS, Section
from ..sources.io import LiveIO
from . import cluster, controller, host, unused_keys
from .finding import Examination, Finding, ok, warning

__all__ = ["Examination", "Finding", "examine"]

# Slurm's commands wait a minute for a slurm.conf to appear, which would only delay the finding.
TIMEOUT_WITHOUT_SLURM_CONF = 3


def examine(config: Config, io: LiveIO, is_overridden: bool = False) -> Iterator[Finding]:
    """Yield every finding, the errors first, and first of those why Slurm cannot be read.

    `is_overridden` says that the command line has replaced the config's sections or source.
    """
    findings = list(_findings(config, io, is_overridden))
    yield from sorted(findings, key=lambda finding: finding.level != "error")


def _findings(config: Config, io: LiveIO, is_overridden: bool) -> Iterator[Finding]:
    trial = replace(config, run_on=None)
    bad_conf = controller.unreadable_slurm_conf(config) if io.is_live else None
    if bad_conf and controller.commands_are_stuck(config, TIMEOUT_WITHOUT_SLURM_CONF):
        trial = replace(trial, timeout=min(config.timeout, TIMEOUT_WITHOUT_SLURM_CONF))
    collector = Collector(trial, io)
    collection = collector.collect()
    snapshot = collection.snapshot
    examination = Examination(config, snapshot, io.is_live, is_chosen_host(config, io))
    chosen = [SECTIONS[name] for name in collector.sections if name in SECTIONS]
    asks_slurm = any(each.datasets or each.scope == "cluster" for each in chosen)
    is_unreadable = controller.is_unreadable(snapshot)
    of_sections = _sections_own_checks(examination, is_unreadable)

    yield ok("config", config.path or "no file, so the defaults apply")
    if not examination.is_chosen_host:
        yield _run_on(io.host, chosen)
    if is_unreadable:
        yield _why_unreadable(examination)
    elif io.is_live and asks_slurm:
        yield from host.commands(config)
        if bad_conf:
            # The commands work all the same, as a wrapper that sets SLURM_CONF itself does.
            yield bad_conf._replace(level="warning")
    if not is_overridden:
        yield from unused_keys.checks(config, snapshot.health)
    if io.is_live:
        yield from host.state_folder(config)
    judged = {finding.topic for finding in of_sections if finding.level != "ok"}
    yield from cluster.sections(snapshot, judged)
    if not is_unreadable:
        yield from _cluster_checks(examination, asks_slurm)
    yield from of_sections
    if not is_unreadable:
        yield from host.queues(collection.points())
    if config.source == "rest" and any(each.datasets for each in chosen):
        from . import rest

        # Without an answer, only the config can be judged.
        answered = Snapshot(snapshot.time, snapshot.cluster) if is_unreadable else snapshot
        yield from rest.checks(config, answered)
    if config.outputs:
        from . import outputs

        yield from outputs.checks(config)


def _run_on(name: str, chosen: list[Section]) -> Finding:
    """Return what it means that this host is not in `run_on`."""
    own = " and ".join(each.name for each in chosen if each.scope == "node")
    if own:
        return ok("run_on", f"{name} is not in it, so this host collects only {own}")
    fix = "add this host to run_on, if it should collect for the cluster"
    return warning("run_on", f"{name} is not in it, so this host collects nothing", fix)


def _why_unreadable(examination: Examination) -> Finding:
    snapshot = examination.snapshot
    cause = controller.cause(examination.config, snapshot, examination.is_live)
    if not examination.is_chosen_host and _own_sections_work(snapshot):
        # A compute node that shares the config never asks for what has failed.
        return cause._replace(level="warning")
    return cause


def _own_sections_work(snapshot: Snapshot) -> bool:
    own = [name for name, status in snapshot.health.items() if status.is_local]
    return bool(own) and all(map(snapshot.up, own))


def _sections_own_checks(examination: Examination, is_unreadable: bool) -> list[Finding]:
    """Run the modules that the table of sections names. Those of Slurm's would repeat the cause."""
    paths = []
    for section in SECTIONS.values():
        if section.checks and not (is_unreadable and section.datasets):
            paths.append(section.checks)
    findings: list[Finding] = []
    for path in dict.fromkeys(paths):
        findings += import_module(f"..{path}", __name__).checks(examination)
    return findings


def _cluster_checks(examination: Examination, asks_slurm: bool) -> Iterator[Finding]:
    snapshot = examination.snapshot
    has_values = any(map(snapshot.up, snapshot.health))
    if examination.is_live and asks_slurm and has_values:
        yield from cluster.accounting(examination.config, snapshot)
    if asks_slurm:
        yield from cluster.settings(snapshot)
    if snapshot.cluster == UNKNOWN_CLUSTER and has_values:
        yield warning("cluster", "nothing tells its name", "set cluster, or cli.slurm_conf")
