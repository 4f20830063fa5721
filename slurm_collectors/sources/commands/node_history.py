"""Each node's recent events and jobs, from slurmdbd."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from ... import hostlists
from ...config import Config
from ...errors import SourceError
from ...model.trouble import NodeHistory
from ...model.usage import Event
from ..blame import Start, blame
from ..readers import NoAnswerError, Patience
from .accounting import Accounting
from .cells import parse_int

_FIELDS = ("JobIDRaw", "UID", "State", "Start", "End", "NodeList", "JobName")
_FAILED = ("FAILED", "NODE_FAIL", "BOOT_FAIL")


def read(config: Config, now: int, patience: Patience) -> NodeHistory:
    left = max(0.01, patience.deadline - time.monotonic())
    accounting = Accounting(
        replace(config, usage=replace(config.usage, timeout=left)), "", "timeout"
    )
    since, history = now - int(config.node_trouble.window), NodeHistory()
    try:
        # The cheap question comes first, so that a frozen slurmdbd holds nothing up for long.
        events = patience.answer(lambda: accounting.events(since, now + 1), "slurmdbd")
        history.down_events = down_events(events, since)
    except NoAnswerError:
        raise
    except SourceError as error:
        if "is supported" in str(error):
            # There is no slurmdbd.
            return history
        history.partial = f"cannot read the nodes' events: {error}"
    if accounting.hides_jobs(config.node_trouble.window / 86400):
        history.partial = "PrivateData in slurmdbd.conf may hide other users' jobs from this user"
        return history
    rows = accounting.running_between(_FIELDS, since, now + 1)
    try:
        history.jobs_failed_quickly, history.jobs_ended = failures(
            rows, now, config.node_trouble.quick
        )
    except ValueError as error:
        raise SourceError(f"sacct printed a job that cannot be read: {error}") from None
    return history


def down_events(events: Iterable[Event], since: int) -> dict[str, int]:
    """Count how often each node went down or was drained from `since` on."""
    outages = [event for event in events if _is_outage(event)]
    # A new reason or state starts a new event, though the node never came back.
    ends = {(event.node, event.end) for event in outages if event.end != event.start}
    counts: Counter[str] = Counter()
    for event in outages:
        is_new = (event.node, event.start) not in ends
        if is_new and event.start >= since and not event.is_maintenance:
            counts[event.node] += 1
    return counts


def _is_outage(event: Event) -> bool:
    """Return whether a node was down or drained, other than by power saving itself."""
    if not event.node or event.is_in_service:
        return False
    return not event.is_planned or event.is_maintenance or event.is_down_while_off


def failures(
    rows: Iterable[list[str]], now: int, quick: float
) -> tuple[dict[str, int], dict[str, int]]:
    """By node, the quick failures that their owners do not account for, and the jobs that ended."""
    ended: Counter[str] = Counter()
    bad: list[Start] = []
    good: list[Start] = []
    for _, uid, state, started, finished, where, name, _ in rows:
        start, end = parse_int(started), parse_int(finished)
        if not start or where == "None assigned":
            continue
        nodes = hostlists.of_job(where)
        ended.update(nodes if end else ())
        is_quick = (end or now) - start <= quick
        if is_quick and state in _FAILED:
            # Slurm does not say on which of its nodes a job failed.
            bad += (Start(node, uid, name, start) for node in nodes if len(nodes) == 1)
        elif state == "COMPLETED" or not is_quick:
            good += (Start(node, uid, name, start) for node in nodes)
    return blame(bad, good), ended
