"""Which daemons are up, and which controller is in charge, from any source's pings.

Slurm pings a primary and its backups in turn and tells nothing until all have answered, so one that
hangs hides the others. Then an ordinary request shows whether any of them works.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import Callable, NamedTuple

import msgspec

from ..errors import SourceError
from ..model.snapshot import SectionStatus
from ..model.trouble import Daemon
from ..state.cache import StateCache
from .io import Chunks
from .readers import Patience, Probe

CONTROLLER, DATABASE = "slurmctld", "slurmdbd"
# A ping that takes longer gets a request beside it.
HEAD_START = 1.0
# So long a frozen slurmdbd is taken to stay so, where each ping would cost slurmrestd a thread.
REST = 300


class Questions(NamedTuple):
    ping: Callable[[], list[bool]]
    """Whether each answers, from the primary on. Empty if the cluster has no such daemon."""
    request: Callable[[], object] | None
    """Raises SourceError unless one that is in charge answers."""
    is_relayed: bool = False
    """They go through slurmrestd, which may hang itself, and keeps a thread for each that hangs."""


def survey(
    controllers: Questions,
    database: Questions,
    count: Callable[[], int | None],
    patience: Patience,
    cache: StateCache,
) -> Chunks:
    """The findings as lines, for `parse_daemons`. `count` tells how many controllers there are."""
    databases = Probe(lambda: list(_databases(database, patience, cache)))
    try:
        found = list(
            _controllers(controllers, lambda: count() or cache.get("controllers", int), patience)
        )
    except SourceError:
        # Then it was not slurmdbd that hung.
        databases.is_done.wait()
        cache.put("slurmdbd hung", 0)
        raise
    if all(each.up is not None for each in found):
        cache.put("controllers", len(found))
    databases.is_done.wait()
    found += [Daemon(DATABASE, _role(0), None)] if databases.error else databases.answer or []
    yield from (msgspec.json.encode(each) + b"\n" for each in found)


def parse_daemons(lines: Iterable[str], status: SectionStatus) -> list[Daemon]:
    try:
        found = [msgspec.json.decode(line, type=Daemon) for line in lines]
    except msgspec.DecodeError as error:
        raise SourceError(f"the recorded daemons cannot be read: {error}") from None
    if unknown := [f"{each.name} ({each.role})" for each in found if each.up is None]:
        status.partial = f"cannot tell whether these are up: {', '.join(unknown)}"
    status.rows = len(found) - len(unknown)
    return [each for each in found if each.up is not None]


def _controllers(
    ask: Questions, count: Callable[[], int | None], patience: Patience
) -> Iterator[Daemon]:
    assert ask.request
    ping, request, known = Probe(ask.ping), None, None
    if not ping.is_done.wait(min(HEAD_START, patience.left())) and (known := count()) != 1:
        request = Probe(ask.request)
    # The request came later than the ping, so if it is answered first, it is the backup that hangs.
    if not patience.wait(ping) and known == 2 and _works(request) and not ping.is_done.wait(0.2):
        yield from (Daemon(CONTROLLER, _role(at), not at, not at) for at in range(2))
        return
    patience.wait(ping, in_full=True)
    if ping.error and patience.left():
        raise ping.error
    if ping.answer is None:
        if ask.is_relayed and not _works(request):
            raise SourceError("slurmrestd did not answer by the deadline; check it and slurmctld")
        # A primary that works would have answered the request.
        yield Daemon(CONTROLLER, _role(0), None if _works(request) else False, False)
        yield from (Daemon(CONTROLLER, _role(at), None) for at in range(1, known or 1))
        return
    # The first that is up takes control, but a backup only after SlurmctldTimeout.
    first = ping.answer.index(True) if True in ping.answer else None
    if first and not (patience.wait(request := request or Probe(ask.request)) and _works(request)):
        first = None
    for at, is_up in enumerate(ping.answer):
        yield Daemon(CONTROLLER, _role(at), is_up, at == first)


def _databases(ask: Questions, patience: Patience, cache: StateCache) -> Iterator[Daemon]:
    answers, now = [False], int(time.time())
    if not 0 <= now - (cache.get("slurmdbd hung", int) or 0) < REST:
        ping, request = Probe(ask.ping), None
        if ask.request and not ping.is_done.wait(min(HEAD_START, patience.left())):
            request = Probe(ask.request)
        if patience.wait(ping) or (_works(request) and ping.is_done.wait(0.2)):
            if ping.error:
                raise ping.error
            answers = ping.answer or []
            cache.put("databases", len(answers))
        elif _works(request):
            answers = [True, False][: cache.get("databases", int) or 1]
        elif ask.is_relayed:
            cache.put("slurmdbd hung", now)
    return (Daemon(DATABASE, _role(at), is_up) for at, is_up in enumerate(answers))


def _works(request: Probe[object] | None) -> bool:
    return bool(request and request.is_done.is_set() and not request.error)


def _role(place: int) -> str:
    return ("primary", "backup", f"backup{place}")[min(place, 2)]
