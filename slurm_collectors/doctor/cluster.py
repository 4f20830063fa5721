"""Checks of the cluster: what could be read, and settings that silently spoil numbers."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from ..config import Config
from ..errors import SourceError
from ..model.snapshot import Snapshot
from ..sources.commands import commands
from ..state.cache import StateCache
from .controller import is_unreadable, slurm_sections
from .finding import Finding, ok, warning

OLDEST, NEWEST = "20.11", "26.05"


def sections(snapshot: Snapshot, judged: set[str]) -> Iterator[Finding]:
    """`judged` are the topics that the sections' own checks have found fault with."""
    working = list(filter(snapshot.up, snapshot.health))
    from_slurm = slurm_sections(snapshot)
    explained = set()
    if is_unreadable(snapshot):
        # A section that follows one of Slurm's has its error too.
        errors = {snapshot.health[name].error for name in from_slurm} - {""}
        explained = {name for name, status in snapshot.health.items() if status.error in errors}
        explained.update(from_slurm)
    elif from_slurm:
        text = f"cluster {snapshot.cluster} answers; these were read: {', '.join(working)}"
        yield ok("controller", text)
    for name, status in snapshot.health.items():
        if name in explained:
            continue
        if status.unsupported:
            fix = "take it out of sections"
            if status.is_local:
                # One config may serve compute nodes and other hosts.
                fix += ", unless other hosts share this config"
            yield warning(name, status.error, fix)
        elif status.error:
            fix = ""
            if name in from_slurm and not status.private_data:
                fix = f"`slurm-collectors collect --debug --only {name}` shows more"
            if name in from_slurm or name not in judged:
                yield Finding("warning" if working else "error", name, status.error, fix)
        elif status.rejected:
            fix = "report it, with the folder that `slurm-collectors record DIR --anonymize` makes"
            yield warning(name, f"{status.rejected:,} rejected; {status.partial}", fix)
        elif status.partial and not status.private_data:
            yield warning(name, f"is partial: {status.partial}")


def settings(snapshot: Snapshot) -> Iterator[Finding]:
    yield from _version(snapshot.settings.version)
    if snapshot.settings.accounting is False:
        yield warning(
            "accounting",
            "there is no slurmdbd, so no fair-share, limits or usage",
            "set AccountingStorageType=accounting_storage/slurmdbd, or leave those sections out",
        )
    if snapshot.settings.memory_scheduled is False:
        yield warning(
            "memory",
            "Slurm does not schedule it here, so it reads as free whatever jobs use",
            "watch os_memory_used_bytes, from node_detail or local_node, instead",
        )
    yield from _private_data(snapshot)


def _version(version: str | None) -> Iterator[Finding]:
    release = re.match(r"\d\d\.\d\d", version or "")
    if release and OLDEST <= release[0] <= NEWEST:
        yield ok("version", f"Slurm {version}")
    elif version:
        yield warning(
            "version",
            f"Slurm {version} is outside the tested range, {OLDEST} to {NEWEST}",
            "compare `slurm-collectors show` with sinfo and squeue, and watch rows_rejected",
        )


def _private_data(snapshot: Snapshot) -> Iterator[Finding]:
    hidden = dict.fromkeys(word for each in snapshot.health.values() for word in each.private_data)
    spoiled = [section for section, status in snapshot.health.items() if status.private_data]
    if spoiled:
        yield warning(
            "PrivateData",
            f"{','.join(hidden)} hides other people's data from this user,"
            f" so these sections are partial or unreadable: {', '.join(spoiled)}",
            "collect as root or SlurmUser, or make this user an operator:"
            " sacctmgr modify user NAME set AdminLevel=Operator",
        )


def accounting(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    """No collection shows whether slurmdbd answers, since the controller caches what it needs."""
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
        yield warning("accounting", f"slurmdbd does not answer: {error}", fix)
        return
    if is_asked:
        yield ok("accounting", "slurmdbd answers")
    elif snapshot.settings.accounting:
        yield ok("accounting", "slurmdbd is configured; this host has no way to ask it")


def _ask_sacctmgr(config: Config, deadline: float) -> bool:
    if not commands.find(config.cli, "sacctmgr"):
        return False
    list(commands.run(config.cli, ("sacctmgr", "-nP", "show", "tres"), deadline))
    return True


def _ask_slurmrestd(config: Config, deadline: float) -> bool:
    from ..sources.rest.session import NotFoundError, Session
    from ..sources.rest.tokens import Tokens

    session = Session(config, Tokens(config), StateCache(), deadline)
    try:
        with session.decoded(session.get(lambda version: f"/slurmdb/v0.0.{version}/tres")):
            return True
    except NotFoundError:
        return False
