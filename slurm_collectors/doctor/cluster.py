"""Checks of the cluster: what could be read, and settings that silently spoil numbers."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from ..config import Config
from ..errors import SourceError
from ..findings import Finding, ok, warning
from ..model.snapshot import SectionStatus, Snapshot
from ..sources.commands import runner
from ..state.cache import StateCache
from .controller import is_unreadable, slurm_sections

OLDEST_SLURM = "20.11"
NEWEST_SLURM = "26.05"


def sections(snapshot: Snapshot, of_sections: list[Finding]) -> Iterator[Finding]:
    """Yield how reading each section went. `of_sections` is what their own checks have found."""
    working = [name for name in snapshot.health if snapshot.up(name)]
    from_slurm = slurm_sections(snapshot)
    judged = {finding.topic for finding in of_sections if finding.level != "ok"}
    explained: set[str] = set()
    if is_unreadable(snapshot):
        explained = _explained_by_the_cause(snapshot)
    elif from_slurm:
        text = f"cluster {snapshot.cluster} answers; these were read: {', '.join(working)}"
        yield ok("controller", text)
    for name, status in snapshot.health.items():
        if name in explained:
            continue
        if status.unsupported:
            yield _unsupported(name, status)
        elif not status.error:
            yield from _incomplete(name, status)
        elif name in from_slurm or name not in judged:
            fix = _how_to_debug(name, status) if name in from_slurm else ""
            yield Finding("warning" if working else "error", name, status.error, fix)


def _explained_by_the_cause(snapshot: Snapshot) -> set[str]:
    """Return Slurm's sections, and those that follow one of them and so have its error."""
    names = set(slurm_sections(snapshot))
    errors = {snapshot.health[name].error for name in names}
    for name, status in snapshot.health.items():
        if status.error and status.error in errors:
            names.add(name)
    return names


def _unsupported(name: str, status: SectionStatus) -> Finding:
    fix = "take it out of sections"
    if status.is_local:
        # One config may serve compute nodes and other hosts.
        fix += ", unless other hosts share this config"
    return warning(name, status.error, fix)


def _how_to_debug(name: str, status: SectionStatus) -> str:
    if status.private_data:
        # The finding on PrivateData has the fix.
        return ""
    return f"`slurm-collectors collect --debug --only {name}` shows more"


def _incomplete(name: str, status: SectionStatus) -> Iterator[Finding]:
    if status.rejected:
        fix = "report it, with the folder that `slurm-collectors record DIR --anonymize` makes"
        yield warning(name, f"{status.rejected:,} rejected; {status.partial}", fix)
    elif status.partial and not status.private_data:
        yield warning(name, f"is partial: {status.partial}")


def settings(snapshot: Snapshot) -> Iterator[Finding]:
    """Yield what Slurm's release and its slurm.conf mean for the numbers."""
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
    # The 24.11 of 24.11.5
    release = re.match(r"\d\d\.\d\d", version or "")
    if release and OLDEST_SLURM <= release[0] <= NEWEST_SLURM:
        yield ok("version", f"Slurm {version}")
    elif version:
        yield warning(
            "version",
            f"Slurm {version} is outside the tested range, {OLDEST_SLURM} to {NEWEST_SLURM}",
            "compare `slurm-collectors show` with sinfo and squeue, and watch rows_rejected",
        )


def _private_data(snapshot: Snapshot) -> Iterator[Finding]:
    hidden: list[str] = []
    spoiled = []
    for name, status in snapshot.health.items():
        if status.private_data:
            spoiled.append(name)
            hidden += [word for word in status.private_data if word not in hidden]
    if spoiled:
        yield warning(
            "PrivateData",
            f"{','.join(hidden)} hides other people's data from this user,"
            f" so these sections are partial or unreadable: {', '.join(spoiled)}",
            "collect as root or SlurmUser, or make this user an operator:"
            " sacctmgr modify user NAME set AdminLevel=Operator",
        )


def accounting(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    """Ask slurmdbd. No collection shows whether it answers: slurmctld caches what it needs."""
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
    """Return whether slurmdbd could be asked. Raises SourceError if it does not answer."""
    if not runner.find(config.cli, "sacctmgr"):
        return False
    list(runner.run(config.cli, ("sacctmgr", "-nP", "show", "tres"), deadline))
    return True


def _ask_slurmrestd(config: Config, deadline: float) -> bool:
    """Return whether slurmrestd serves slurmdbd. Raises SourceError if that does not answer."""
    from ..sources.rest.session import NotFoundError, Session
    from ..sources.rest.tokens import Tokens

    session = Session(config, Tokens(config), StateCache(), deadline)
    try:
        with session.decoded(session.get(lambda version: f"/slurmdb/v0.0.{version}/tres")):
            return True
    except NotFoundError:
        return False
