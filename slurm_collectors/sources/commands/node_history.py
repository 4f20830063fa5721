"""Each node's recent events and jobs, from slurmdbd."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from ... import hostlists
from ...config import Config
from ...errors import SourceError
from ...model.trouble import NodeHistory
from ...model.usage import Event
from ..node_failures import JobStart, failures_by_node
from ..readers import NoAnswerError, ProbeDeadline
from .accounting import Accounting
from .cells import parse_int
from .daemons import means_no_slurmdbd

_FIELDS = ("JobIDRaw", "UID", "State", "Start", "End", "NodeList", "JobName")
_FAILED_STATES = ("FAILED", "NODE_FAIL", "BOOT_FAIL")
_SECONDS_PER_DAY = 86400


def read(config: Config, now: int, probe_deadline: ProbeDeadline) -> NodeHistory:
    """Return each node's outages and jobs within `node_trouble.window`."""
    accounting = _accounting_until(config, probe_deadline.deadline)
    since = now - int(config.node_trouble.window)
    history = NodeHistory()
    try:
        # The cheap query comes first, so that a frozen slurmdbd holds nothing up for long.
        events = probe_deadline.answer(partial(accounting.events, since, now + 1), "slurmdbd")
        history.down_events = down_events(events, since)
    except NoAnswerError:
        raise
    except SourceError as error:
        if means_no_slurmdbd(error):
            return history
        history.partial = f"cannot read the nodes' events: {error}"

    if accounting.hides_jobs(config.node_trouble.window / _SECONDS_PER_DAY):
        history.partial = "PrivateData in slurmdbd.conf may hide other users' jobs from this user"
        return history
    rows = accounting.running_between(_FIELDS, since, now + 1)
    try:
        failed_quickly, ended = failures(rows, now, config.node_trouble.quick)
    except ValueError as error:
        raise SourceError(f"sacct printed a job that cannot be read: {error}") from None
    history.jobs_failed_quickly = failed_quickly
    history.jobs_ended = ended
    return history


def _accounting_until(config: Config, deadline: float) -> Accounting:
    """Return the local cluster's accounting, with the collection's time in place of a sync's."""
    seconds_left = max(0.01, deadline - time.monotonic())
    usage = replace(config.usage, timeout=seconds_left)
    return Accounting(replace(config, usage=usage), "", "timeout")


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


# ["17", "3001", "FAILED", "1798177454", "1798177456", "c01", "train", ""]
def failures(
    rows: Iterable[list[str]], now: int, quick_seconds: float
) -> tuple[dict[str, int], dict[str, int]]:
    """Return two counts by node: quick failures that are the node's fault, and jobs that ended."""
    ended: Counter[str] = Counter()
    failed: list[JobStart] = []
    ran: list[JobStart] = []
    for _, uid, state, start_text, end_text, hostlist, name, _ in rows:
        start = parse_int(start_text)
        end = parse_int(end_text)
        if not start or hostlist == "None assigned":
            continue
        nodes = hostlists.of_job(hostlist)
        if end:
            ended.update(nodes)
        is_quick = (end or now) - start <= quick_seconds
        if is_quick and state in _FAILED_STATES:
            # Slurm does not say on which of several nodes a job failed.
            if len(nodes) == 1:
                failed.append(JobStart(nodes[0], uid, name, start))
        elif state == "COMPLETED" or not is_quick:
            ran += [JobStart(node, uid, name, start) for node in nodes]
    return failures_by_node(failed, ran), ended
