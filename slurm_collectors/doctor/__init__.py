"""Checks of a set-up: one real collection, and what it shows."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from msgspec.structs import replace

from ..collection.collector import Collector, is_chosen_host
from ..collection.gathering import UNKNOWN_CLUSTER
from ..config import Config
from ..sections import SECTIONS
from ..sources.io import LiveIO
from . import cluster, host
from .finding import Examination, Finding, ok, warning

__all__ = ["Examination", "Finding", "examine"]


def examine(config: Config, io: LiveIO) -> Iterator[Finding]:
    collector, is_chosen = Collector(replace(config, run_on=None), io), is_chosen_host(config, io)
    yield ok("config", config.path or "no file, so the defaults apply")
    chosen = [SECTIONS[name] for name in collector.sections if name in SECTIONS]
    own = " and ".join(each.name for each in chosen if each.scope == "node")
    if not is_chosen and own:
        yield ok("run_on", f"{io.host} is not in it, so this host collects only {own}")
    elif not is_chosen:
        fix = "add this host to run_on, if it should collect for the cluster"
        yield warning("run_on", f"{io.host} is not in it, so this host collects nothing", fix)
    asks_slurm = any(each.datasets or each.scope == "cluster" for each in chosen)
    collection = collector.collect()
    snapshot = collection.snapshot
    examination = Examination(config, snapshot, io.is_live, is_chosen)
    paths = dict.fromkeys(each.checks for each in SECTIONS.values() if each.checks)
    modules = (import_module(f"..{path}", __name__) for path in paths)
    findings: list[Finding] = [each for module in modules for each in module.checks(examination)]
    if io.is_live and asks_slurm:
        yield from host.commands(config)
    if io.is_live:
        yield from host.state_folder(config)
    yield from cluster.sections(config, snapshot, {f.topic for f in findings if f.level != "ok"})
    if io.is_live and asks_slurm and any(map(snapshot.up, snapshot.health)):
        yield from cluster.accounting(config, snapshot)
    if asks_slurm:
        yield from cluster.settings(snapshot)
    if snapshot.cluster == UNKNOWN_CLUSTER and any(map(snapshot.up, snapshot.health)):
        yield warning("cluster", "nothing tells its name", "set cluster, or cli.slurm_conf")
    yield from findings
    yield from host.queues(collection.points())
    if config.source == "rest" and any(each.datasets for each in chosen):
        from .rest import checks

        yield from checks(config, snapshot)
