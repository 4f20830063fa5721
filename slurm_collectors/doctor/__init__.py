"""Checks of a set-up: one real collection, and what it shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..collection import Collector
from ..collection.gathering import UNKNOWN_CLUSTER
from ..collection.selection import is_chosen_host, sections_for_outputs
from ..config import Config
from ..errors import CollectorError, ConfigError
from ..findings import Examination, Finding, error, ok, warning
from ..model.snapshot import Snapshot
from ..sections import SECTIONS, Section, function_of
from ..sources.io import LiveIO
from . import cluster, controller, host, unused_keys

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
    bad_conf = controller.unreadable_slurm_conf(config) if io.is_live else None
    collector = Collector(_config_to_try(config, bad_conf), io)
    collection = collector.collect()
    snapshot = collection.snapshot
    is_chosen = is_chosen_host(config, io)
    examination = Examination(config, snapshot, io.is_live, is_chosen, is_overridden)
    chosen = [collector.known_sections[name] for name in collector.sections]
    asks_slurm = any(_asks_slurm(section) for section in chosen)
    is_unreadable = controller.is_unreadable(snapshot)
    of_sections = _sections_own_checks(collector.known_sections.values(), examination)

    yield ok("config", config.path or "no file, so the defaults apply")
    if not examination.is_chosen_host:
        yield _run_on(io.host, chosen)
    if is_unreadable:
        yield _why_unreadable(examination)
    elif io.is_live and asks_slurm:
        yield from _command_checks(config, bad_conf)
    if not is_overridden:
        yield from unused_keys.checks(config, snapshot.health)
        yield from _sections_of_outputs(config, collector.sections)
    if io.is_live:
        yield from host.state_folder(config)
    yield from cluster.sections(snapshot, of_sections)
    if not is_unreadable:
        yield from _cluster_checks(examination, asks_slurm)
    yield from of_sections
    if not is_unreadable:
        yield from host.queues(collection.points())
    yield from _slurmrestd_checks(examination, chosen)
    yield from _output_checks(config)


def _config_to_try(config: Config, bad_conf: Finding | None) -> Config:
    """Return the config for a collection of all sections, whatever `run_on` says."""
    timeout = config.timeout
    if bad_conf and controller.commands_are_stuck(config, TIMEOUT_WITHOUT_SLURM_CONF):
        timeout = min(timeout, TIMEOUT_WITHOUT_SLURM_CONF)
    return replace(config, run_on=None, timeout=timeout)


def _asks_slurm(section: Section) -> bool:
    """Return whether a section needs Slurm itself, which a site's own may have no use for."""
    if section.datasets or section.follows or section.answers:
        return True
    return section.scope == "cluster" and section.name in SECTIONS


def _run_on(name: str, chosen: list[Section]) -> Finding:
    """Return what it means that this host is not in `run_on`."""
    of_node = " and ".join(section.name for section in chosen if section.scope == "node")
    if of_node:
        return ok("run_on", f"{name} is not in it, so this host collects only {of_node}")
    fix = "add this host to run_on, if it should collect for the cluster"
    return warning("run_on", f"{name} is not in it, so this host collects nothing", fix)


def _why_unreadable(examination: Examination) -> Finding:
    snapshot = examination.snapshot
    cause = controller.cause(examination.config, snapshot, examination.is_live)
    if not examination.is_chosen_host and _node_sections_work(snapshot):
        # A compute node that shares the config never asks for what has failed.
        return cause._replace(level="warning")
    return cause


def _node_sections_work(snapshot: Snapshot) -> bool:
    names = [name for name, status in snapshot.health.items() if status.is_local]
    return bool(names) and all(snapshot.up(name) for name in names)


def _command_checks(config: Config, bad_conf: Finding | None) -> Iterator[Finding]:
    yield from host.commands(config)
    if bad_conf:
        # The commands work all the same, as a wrapper that sets SLURM_CONF itself does.
        yield bad_conf._replace(level="warning")


def _sections_own_checks(sections: Iterable[Section], examination: Examination) -> list[Finding]:
    """Run the checks that the sections' rows name."""
    snapshot = examination.snapshot
    is_unreadable = controller.is_unreadable(snapshot)
    findings: list[Finding] = []
    for section in sections:
        is_due = snapshot.up(section.name) or section.is_checked_when_off
        if not section.checks or not is_due:
            continue
        if is_unreadable and section.datasets:
            # They would only repeat the one cause.
            continue
        try:
            findings += function_of(section.checks)(examination)
        except CollectorError as failure:
            findings.append(warning(section.name, f"its checks failed: {failure}"))
    return findings


def _cluster_checks(examination: Examination, asks_slurm: bool) -> Iterator[Finding]:
    snapshot = examination.snapshot
    has_values = any(snapshot.up(name) for name in snapshot.health)
    if examination.is_live and asks_slurm and has_values:
        yield from cluster.accounting(examination.config, snapshot)
    if asks_slurm:
        yield from cluster.settings(snapshot)
    if snapshot.cluster == UNKNOWN_CLUSTER and has_values:
        yield warning("cluster", "nothing tells its name", "set cluster, or cli.slurm_conf")


def _slurmrestd_checks(examination: Examination, chosen: list[Section]) -> Iterator[Finding]:
    if examination.config.source != "rest" or not any(section.datasets for section in chosen):
        return
    from . import rest

    snapshot = examination.snapshot
    if controller.is_unreadable(snapshot):
        # Without an answer, only the config can be judged.
        snapshot = Snapshot(snapshot.time, snapshot.cluster)
    yield from rest.checks(examination.config, snapshot)


def _sections_of_outputs(config: Config, chosen: list[str]) -> Iterator[Finding]:
    try:
        sections_for_outputs(config, chosen)
    except ConfigError as failure:
        yield error("outputs", f"`run` will not start: {failure}")


def _output_checks(config: Config) -> Iterator[Finding]:
    if config.outputs:
        from . import outputs

        yield from outputs.checks(config)
