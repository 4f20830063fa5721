"""Checks of the cluster: what could be read, and settings that silently spoil numbers."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from ..config import Config
from ..errors import SourceError
from ..model.snapshot import Snapshot
from ..sections import SECTIONS
from ..sources.cli import commands
from ..state.cache import StateCache
from .finding import Finding, ok, warning

OLDEST, NEWEST = "20.11", "26.05"
_REACH = {
    "cli": "check that `scontrol ping` and `squeue` work for this user, and set cli.bin_dir and"
    " cli.slurm_conf if they are not in the usual places",
    "rest": "check that slurmrestd and slurmctld are up, and the rest block of the config",
    "pyslurm": "check that slurmctld is up, and that pyslurm was built for this Slurm",
}


def sections(config: Config, snapshot: Snapshot, judged: set[str]) -> Iterator[Finding]:
    """`judged` are the topics that the sections' own checks have found fault with."""
    working = list(filter(snapshot.up, snapshot.health))
    from_slurm = [name for name in snapshot.health if name in SECTIONS and SECTIONS[name].datasets]
    if from_slurm and not set(from_slurm) & set(working):
        cause = snapshot.health[from_slurm[0]].error
        yield Finding("error", "controller", f"nothing can be read: {cause}", _REACH[config.source])
        return
    if from_slurm and working:
        yield ok("controller", f"{snapshot.cluster} gave {', '.join(working)}")
    for name, status in snapshot.health.items():
        if status.unsupported:
            # One config may serve compute nodes and other hosts.
            where = ", unless other hosts share this config" * status.is_local
            yield warning(name, status.error, f"take it out of sections{where}")
        elif status.error:
            fix = _REACH[config.source] if name in from_slurm and not status.private_data else ""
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
