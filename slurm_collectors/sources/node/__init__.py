"""The section `local_jobs`: what this host's jobs use, from their cgroups and with no RPC."""

from __future__ import annotations

import time
from functools import partial

from ...errors import SourceError
from ...model.local_jobs import Figures, LocalJobs
from ..io import Chunks
from ..readers import Context
from .agents import history_key, inherit_history
from .gaps import Troubles
from .history import History
from .host import Host, Sample, open_host
from .identity import HOST_IDENTITY, HostIdentity
from .measuring import Measurer

# With no earlier collection, the means are over this many seconds.
FIRST_PAUSE = 1.0
NO_STATE = "the state file cannot be written, so only jobs have counters, and means may be brief"


def read(context: Context) -> LocalJobs:
    found = _from_history(context) if context.io.uses_cache else _from_recording(context)
    context.status.rows = sum(len(node.jobs) for node in found.nodes)
    context.status.partial = "; ".join(found.gaps)
    return found


def _from_history(context: Context) -> LocalJobs:
    cache = context.cache
    key = history_key(context.config)
    is_in_memory = cache.is_unsaved(key)
    history = cache.get(key, History)
    shortest = 0.0
    if not history:
        history = inherit_history(cache, context.config)
        # The other agent may have looked just now.
        shortest = FIRST_PAUSE
    found = _measure(context, history, [], shortest)
    cache.put(key, history)
    cache.save()
    if cache.problem and not is_in_memory:
        # They would start from the same point each time, and so fall whenever a job had ended.
        found.gaps.append(NO_STATE)
        for node in found.nodes:
            _drop_counters(node.figures)
            for tag in node.by.keys() - {"job"}:
                for figures in node.by[tag].values():
                    _drop_counters(figures)
    return found


def _drop_counters(figures: Figures) -> None:
    for name in list(figures):
        if name.endswith("_total"):
            del figures[name]


def _from_recording(context: Context) -> LocalJobs:
    from . import recording

    with context.io.open(recording.FILE, partial(_record, context)) as chunks:
        recorded = recording.decode(b"".join(chunks))
    context.status.cluster = recorded.identity.cluster
    history = History()
    troubles = Troubles()
    found = None
    for sample in recorded.samples:
        measurer = Measurer(Host(None, sample), recorded.identity, history, context.config)
        found = measurer.measure(context.deadline, troubles)
    if not found:
        raise SourceError(f"the recording's {recording.FILE} has no sample")
    return found


def _record(context: Context) -> Chunks:
    from . import recording

    samples: list[Sample] = []
    _measure(context, History(), samples, shortest=0)
    yield recording.encode(recording.Recording(_identity(context), samples))


def _identity(context: Context) -> HostIdentity:
    """Return who this host is, which the collection has found out for all its sections."""
    result = context.snapshot.results.of(HOST_IDENTITY)
    if not result.records:
        raise SourceError(f"cannot tell which node this is: {result.status.error}")
    return result.records


def _measure(
    context: Context, history: History, samples: list[Sample], shortest: float
) -> LocalJobs:
    """Look at the host, and again after a pause unless the history is over `shortest` old."""
    identity = _identity(context)
    context.status.cluster = identity.cluster
    troubles = Troubles()
    while True:
        host = open_host(context.config.local_jobs.root)
        samples.append(host.sample)
        measurer = Measurer(host, identity, history, context.config)
        found = measurer.measure(context.deadline, troubles)
        if measurer.elapsed > shortest or len(samples) > 1:
            return found
        time.sleep(max(0, min(FIRST_PAUSE, (context.deadline - time.monotonic()) / 2)))
