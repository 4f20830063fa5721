"""Checks of a set-up: one real collection, and what it shows."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from msgspec.structs import replace

from ..collection.collector import Collector, is_chosen_host
from ..config import Config
from ..sections import SECTIONS
from ..sources.io import LiveIO
from . import cluster, host
from .finding import Examination, Finding, ok, warning

__all__ = ["Examination", "Finding", "examine"]


def examine(config: Config, io: LiveIO) -> Iterator[Finding]:
    collector, is_chosen = Collector(replace(config, run_on=None), io), is_chosen_host(config, io)
    yield ok("config", config.path or "no file, so the defaults apply")
    if not is_chosen:
        own = ", ".join(each.name for each in SECTIONS.values() if each.scope == "node")
        text = f"{io.host} is not in it, so this host collects nothing but {own}"
        fix = "add this host to run_on, if it should collect for the cluster"
        yield warning("run_on", text, fix)
    collection = collector.collect()
    snapshot = collection.snapshot
    examination = Examination(config, snapshot, io.is_live, is_chosen)
    paths = dict.fromkeys(each.checks for each in SECTIONS.values() if each.checks)
    modules = (import_module(f"..{path}", __name__) for path in paths)
    findings: list[Finding] = [each for module in modules for each in module.checks(examination)]
    if io.is_live:
        yield from host.commands(config)
        yield from host.state_folder(config)
    yield from cluster.sections(config, snapshot, {f.topic for f in findings if f.level != "ok"})
    if io.is_live and any(map(snapshot.up, snapshot.health)):
        yield from cluster.accounting(config, snapshot)
    yield from cluster.settings(snapshot)
    yield from findings
    yield from host.queues(collection.points())
    if config.source == "rest":
        from .rest import checks

        yield from checks(config, snapshot)
