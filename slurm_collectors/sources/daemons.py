"""Which daemons are up, and which slurmctld is in control, from any source's pings.

Slurm pings a primary and its backups in turn and tells nothing until all have answered, so one that
hangs hides the others. Then an ordinary request shows whether any of them works.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial
from typing import Callable, NamedTuple

import msgspec

from ..errors import SourceError
from ..model.snapshot import SectionStatus
from ..model.trouble import Daemon
from ..state.cache import StateCache
from .io import Chunks
from .readers import Probe, ProbeDeadline

CONTROLLER = "slurmctld"
DATABASE = "slurmdbd"

# Seconds after which a ping that has no answer gets an ordinary request beside it.
HEAD_START = 1.0
# Seconds that a ping still gets once that request has been answered.
_LAST_CHANCE = 0.2
# Seconds for which a hung slurmdbd is not pinged again, if each ping costs slurmrestd a thread.
_HUNG_SLURMDBD_PAUSE = 300

# Keys in the state file's cache.
_CONTROLLER_COUNT = "controllers"
_DATABASE_COUNT = "databases"
_SLURMDBD_HUNG_AT = "slurmdbd hung"


class DaemonChecks(NamedTuple):
    """A source's ways to find out whether a daemon and its backups are up."""

    ping: Callable[[], list[bool]]
    """Returns whether each answers, from the primary on. Empty if there is no such daemon."""
    request: Callable[[], object] | None
    """An ordinary request. Raises SourceError unless a daemon that is in control answers."""
    is_relayed: bool = False
    """Both go through slurmrestd, which may hang itself, and keeps a thread for each that hangs."""


def ping_daemons(
    controllers: DaemonChecks,
    database: DaemonChecks,
    count_controllers: Callable[[], int | None],
    probe_deadline: ProbeDeadline,
    cache: StateCache,
) -> Chunks:
    """Ping slurmctld and slurmdbd side by side, and yield a line for each, for `parse_daemons`.

    `count_controllers` returns how many are configured, or None if the source cannot tell.
    """

    def known_controller_count() -> int | None:
        return count_controllers() or cache.get(_CONTROLLER_COUNT, int)

    databases = Probe(partial(_check_databases, database, probe_deadline, cache))
    try:
        daemons = _check_controllers(controllers, known_controller_count, probe_deadline)
    except SourceError:
        # The source itself has failed, so it was not slurmdbd that hung.
        databases.is_done.wait()
        cache.put(_SLURMDBD_HUNG_AT, 0)
        raise
    if all(daemon.up is not None for daemon in daemons):
        cache.put(_CONTROLLER_COUNT, len(daemons))

    databases.is_done.wait()
    if databases.error:
        daemons.append(Daemon(DATABASE, "primary", up=None))
    elif databases.answer:
        daemons.extend(databases.answer)
    for daemon in daemons:
        row = [daemon.name, daemon.role, daemon.up, daemon.active]
        yield msgspec.json.encode(row) + b"\n"


# ["slurmctld","primary",true,true]
# ["slurmdbd","primary",true,null]
def parse_daemons(lines: Iterable[str], status: SectionStatus) -> list[Daemon]:
    """Return the daemons that are known to be up or down. Any other makes the section partial."""
    try:
        daemons = [msgspec.json.decode(line, type=Daemon) for line in lines]
    except msgspec.DecodeError as error:
        raise SourceError(f"the recorded daemons cannot be read: {error}") from None
    known = [daemon for daemon in daemons if daemon.up is not None]
    unknown = [f"{daemon.name} ({daemon.role})" for daemon in daemons if daemon.up is None]
    if unknown:
        status.partial = f"cannot tell whether these are up: {', '.join(unknown)}"
    status.rows = len(known)
    return known


def _check_controllers(
    checks: DaemonChecks, count_controllers: Callable[[], int | None], probe_deadline: ProbeDeadline
) -> list[Daemon]:
    """Return the state of each slurmctld, from the primary on."""
    assert checks.request
    ping = Probe(checks.ping)
    request = None
    configured = None
    if _is_slow(ping, probe_deadline):
        configured = count_controllers()
        if configured != 1:
            request = Probe(checks.request)

    is_overtaken = not probe_deadline.wait(ping) and _has_succeeded(request)
    if is_overtaken and configured == 2 and not ping.is_done.wait(_LAST_CHANCE):
        # The request was sent after the ping and answered before it, so the backup hangs.
        return [
            Daemon(CONTROLLER, "primary", up=True, active=True),
            Daemon(CONTROLLER, "backup", up=False, active=False),
        ]

    probe_deadline.wait(ping, in_full=True)
    if ping.error and probe_deadline.left():
        raise ping.error
    if ping.answer is None:
        return _controllers_without_ping(checks, _has_succeeded(request), configured or 1)

    in_control = _in_control(ping.answer, checks.request, request, probe_deadline)
    controllers = []
    for index, is_up in enumerate(ping.answer):
        controllers.append(Daemon(CONTROLLER, _role(index), up=is_up, active=index == in_control))
    return controllers


def _controllers_without_ping(
    checks: DaemonChecks, request_succeeded: bool, configured: int
) -> list[Daemon]:
    """Return what is known of each slurmctld when the ping hung until the deadline."""
    if request_succeeded:
        primary = Daemon(CONTROLLER, "primary", up=None, active=False)
    elif checks.is_relayed:
        raise SourceError("slurmrestd did not answer by the deadline; check it and slurmctld")
    else:
        # A primary that works would have answered the request.
        primary = Daemon(CONTROLLER, "primary", up=False, active=False)
    backups = [Daemon(CONTROLLER, _role(index), up=None) for index in range(1, configured)]
    return [primary, *backups]


def _in_control(
    are_up: list[bool],
    send_request: Callable[[], object],
    request: Probe[object] | None,
    probe_deadline: ProbeDeadline,
) -> int | None:
    """Return the index of the slurmctld that is in control, or None if none is.

    `request` is the one that was sent beside a slow ping, if any.
    """
    if not any(are_up):
        return None
    first_up = are_up.index(True)
    if first_up == 0:
        return first_up
    # A backup takes control only after SlurmctldTimeout, and answers no request until then.
    if request is None:
        request = Probe(send_request)
    if probe_deadline.wait(request) and _has_succeeded(request):
        return first_up
    return None


def _check_databases(
    checks: DaemonChecks, probe_deadline: ProbeDeadline, cache: StateCache
) -> list[Daemon]:
    """Return the state of each slurmdbd, from the primary on."""
    are_up = _ping_databases(checks, probe_deadline, cache)
    return [Daemon(DATABASE, _role(index), up=is_up) for index, is_up in enumerate(are_up)]


def _ping_databases(
    checks: DaemonChecks, probe_deadline: ProbeDeadline, cache: StateCache
) -> list[bool]:
    """Return whether each slurmdbd is up. If all hang, only the primary is listed."""
    now = int(time.time())
    hung_at = cache.get(_SLURMDBD_HUNG_AT, int) or 0
    if 0 <= now - hung_at < _HUNG_SLURMDBD_PAUSE:
        return [False]

    ping = Probe(checks.ping)
    request = None
    if checks.request and _is_slow(ping, probe_deadline):
        request = Probe(checks.request)
    ping_has_ended = probe_deadline.wait(ping)
    if not ping_has_ended and _has_succeeded(request):
        ping_has_ended = ping.is_done.wait(_LAST_CHANCE)

    if ping_has_ended:
        if ping.error:
            raise ping.error
        are_up = ping.answer or []
        cache.put(_DATABASE_COUNT, len(are_up))
        return are_up
    if _has_succeeded(request):
        # The primary has answered the request, so it is the backup that hangs, if there is one.
        known_count = cache.get(_DATABASE_COUNT, int) or 1
        return [True, False] if known_count > 1 else [True]
    if checks.is_relayed:
        cache.put(_SLURMDBD_HUNG_AT, now)
    return [False]


def _is_slow(ping: Probe[list[bool]], probe_deadline: ProbeDeadline) -> bool:
    """Wait for up to HEAD_START, and return whether the ping still has no answer."""
    return not ping.is_done.wait(min(HEAD_START, probe_deadline.left()))


def _has_succeeded(request: Probe[object] | None) -> bool:
    return request is not None and request.is_done.is_set() and not request.error


def _role(index: int) -> str:
    """Return `primary`, `backup`, `backup2` and so on, for a daemon's place in slurm.conf."""
    if index == 0:
        return "primary"
    if index == 1:
        return "backup"
    return f"backup{index}"
