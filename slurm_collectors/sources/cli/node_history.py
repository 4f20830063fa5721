"""Each node's recent events and jobs, from slurmdbd, and which failures are the node's doing."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from ... import hostlists
from ...config import Config
from ...errors import SourceError
from ...model.trouble import NodeHistory
from ...model.usage import Event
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
    if accounting.hides_jobs():
        history.partial = "PrivateData in slurmdbd.conf hides other users' jobs from this user"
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
    """A new reason or state starts a new event, though the node never came back."""
    own = [event for event in events if event.node and not event.is_planned]
    ends = {(event.node, event.end) for event in own if event.end != event.start}
    return Counter(e.node for e in own if e.start >= since and (e.node, e.start) not in ends)


def failures(
    rows: Iterable[list[str]], now: int, quick: float
) -> tuple[dict[str, int], dict[str, int]]:
    """By node, the quick failures that their owners do not account for, and the jobs that ended."""
    ended: Counter[str] = Counter()
    # For each user, and each user's job name: by node, the quick failures and the other jobs.
    bad: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    good: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    # By node: its first quick failure, whose those were, and the last start of a job that ran.
    first_failure: dict[str, int] = {}
    owners: dict[str, set[str]] = defaultdict(set)
    last_success: dict[str, int] = {}
    for _, uid, state, started, finished, where, name, _ in rows:
        start, end = parse_int(started), parse_int(finished)
        if not start or where == "None assigned":
            continue
        nodes = hostlists.of_job(where)
        ended.update(nodes if end else ())
        is_quick = (end or now) - start <= quick
        if is_quick and state in _FAILED:
            # Slurm does not say on which of its nodes a job failed.
            for node in nodes if len(nodes) == 1 else ():
                bad[uid,][node] += 1
                bad[uid, name][node] += 1
                first_failure[node] = min(start, first_failure.get(node, start))
                owners[node].add(uid)
        elif state == "COMPLETED" or not is_quick:
            good[uid,].update(nodes)
            good[uid, name].update(nodes)
            for node in nodes:
                last_success[node] = max(start, last_success.get(node, 0))
    failing = {
        who: {node for node, count in counts.items() if count >= good[who][node]}
        for who, counts in bad.items()
    }
    tried = {who: len(bad[who].keys() | good[who].keys()) for who in bad}

    def fails_elsewhere(who: tuple[str, ...], node: str) -> bool:
        return 2 * (len(failing[who]) - (node in failing[who])) > tried[who] - 1

    failed: Counter[str] = Counter()
    for who, counts in bad.items():
        for node, count in counts.items() if len(who) == 2 else ():
            works = len(owners[node]) == 1 and last_success.get(node, 0) > first_failure[node]
            if not (works or fails_elsewhere(who, node) or fails_elsewhere(who[:1], node)):
                failed[node] += count
    return failed, ended
