"""Checks of a set-up: one real collection, and what it shows."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from ..collection import Collector
from ..config import Config
from ..sources.answers import Answers
from . import accounting, cluster, host, nodes, shared_gpus
from .finding import Finding


def examine(config: Config, answers: Answers) -> Iterator[Finding]:
    as_configured = Collector(config, answers)
    yield Finding("ok", "config", config.path or "no file, so the defaults apply")
    if not as_configured.is_chosen_host:
        yield Finding(
            "warning",
            "run_on",
            f"{answers.host} is not in it, so this host collects nothing but local_node",
            "add this host to run_on, if it should collect for the cluster",
        )
    collection = Collector(replace(config, run_on=None), answers).collect()
    snapshot = collection.snapshot
    if answers.is_live:
        yield from host.commands(config)
        yield from host.state_folder(config)
    yield from cluster.sections(config, snapshot)
    if answers.is_live and any(map(snapshot.up, snapshot.health)):
        yield from accounting.checks(config, snapshot)
    yield from cluster.settings(config, snapshot)
    yield from shared_gpus.tracking(snapshot)
    yield from nodes.hidden(snapshot)
    yield from nodes.local_node(as_configured.sections)
    yield from host.queues(collection.points())
    if config.source == "rest":
        from .rest import checks as rest_checks

        yield from rest_checks(config, snapshot)
    if answers.is_live and ("usage" in snapshot.health or config.usage.gpu_weights):
        from .usage import checks as usage_checks

        yield from usage_checks(config, snapshot)
