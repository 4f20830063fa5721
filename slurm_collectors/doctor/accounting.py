"""Whether slurmdbd answers. No collection shows it, since the controller caches what it needs."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..config import Config
from ..errors import SourceError
from ..memory import Memory
from ..model.snapshot import Snapshot
from ..sources.cli import commands
from .finding import Finding

TOPIC = "accounting"


def checks(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    if snapshot.settings.accounting is False:
        return
    deadline = time.monotonic() + config.timeout
    try:
        if config.source == "rest":
            is_asked = _ask_slurmrestd(config, deadline)
        else:
            is_asked = _ask_sacctmgr(config, deadline)
    except SourceError as error:
        fix = "start slurmdbd, if this cluster has one, and check its log and its database"
        yield Finding("warning", TOPIC, f"slurmdbd does not answer: {error}", fix)
        return
    if is_asked:
        yield Finding("ok", TOPIC, "slurmdbd answers")
    elif snapshot.settings.accounting:
        yield Finding("ok", TOPIC, "slurmdbd is configured; this host has no way to ask it")


def _ask_sacctmgr(config: Config, deadline: float) -> bool:
    if not commands.find(config.cli, "sacctmgr"):
        return False
    list(commands.run(config.cli, ("sacctmgr", "-nP", "show", "tres"), deadline))
    return True


def _ask_slurmrestd(config: Config, deadline: float) -> bool:
    from ..sources.rest.session import NotFoundError, Session
    from ..sources.rest.tokens import Tokens

    session = Session(config, Tokens(config), Memory(), deadline)
    try:
        with session.decoded(session.get(lambda version: f"/slurmdb/v0.0.{version}/tres")):
            return True
    except NotFoundError:
        return False
