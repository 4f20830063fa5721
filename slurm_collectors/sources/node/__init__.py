"""The section `local_jobs`: what this host's jobs use, from their cgroups and with no RPC.

`identity` finds out which node this host is, and where its cgroups are. Each collection then takes
a sample of the host (`host`), and `node_use` compares that with the last one (`history`).
"""

from __future__ import annotations

import time
from functools import partial

from ...errors import SourceError, StateError, UnsupportedError
from ...model.local_jobs import Figures, LocalJobs
from ...state.cache import StateCache, success_key
from ..io import Chunks
from ..readers import Context
from .agent_histories import history_key, inherit_history
from .history import History
from .host import Host, Sample, open_host
from .identity import HOST_IDENTITY, HostIdentity
from .node_use import HostMeasurer
from .partial_reasons import MeasuringFaults
from .stored_history import StoredHistory

# With no earlier collection, the means are over this many seconds.
FIRST_PAUSE = 1.0
NO_STATE_FILE = (
    "the state file cannot be written, so only jobs have counters, and means may cover only a"
    " second; let this user write to state_dir"
)


def read(context: Context) -> LocalJobs:
    """Return what this host's jobs hold and use, and note on the status what is missing."""
    if context.io.uses_cache:
        local_jobs = _measure_since_last_collection(context)
    else:
        local_jobs = _measure_from_recording(context)
    context.status.rows = sum(len(node.jobs) for node in local_jobs.nodes)
    context.status.partial = "; ".join(local_jobs.partial_reasons)
    return local_jobs


def _measure_since_last_collection(context: Context) -> LocalJobs:
    cache = context.cache
    key = history_key(context.config)
    is_kept_in_process = cache.is_unsaved(key)
    stored = StoredHistory(cache, key)
    shortest_interval = 0.0
    try:
        history = stored.load()
        if not history:
            history = inherit_history(cache, context.config)
            # The other agent may have taken its sample just now.
            shortest_interval = FIRST_PAUSE
    except StateError as error:
        return _measure_without_history(context, error)
    _note_last_success(cache, history)
    if context.config.job_summaries:
        local_jobs = _measure_and_summarize(context, stored, history, shortest_interval)
    else:
        history.tallies = None
        local_jobs, _ = _sample_and_measure(context, history, shortest_interval)
    history.collected_at = context.snapshot.time
    is_on_disk = stored.save(history)
    _note_last_success(cache, history)
    if not is_on_disk and not is_kept_in_process:
        local_jobs.partial_reasons.append(NO_STATE_FILE)
        _drop_counters_of_sums(local_jobs)
    return local_jobs


def _measure_and_summarize(
    context: Context, stored: StoredHistory, history: History, shortest_interval: float
) -> LocalJobs:
    """Measure the host, and add the sample to its jobs' summaries."""
    from . import summaries

    try:
        local_jobs, _ = _sample_and_measure(context, history, shortest_interval, summarizes=True)
    except UnsupportedError:
        had_jobs = bool(history.tallies and history.tallies.jobs)
        summaries.note_no_cgroups(context.config, history)
        if had_jobs:
            stored.save(history)
        raise
    return local_jobs


def _note_last_success(cache: StateCache, history: History) -> None:
    """Take the time of the last success from the history, which saves a write to the state file."""
    if history.collected_at is not None:
        cache.keep_out_of_file(success_key("local_jobs"), history.collected_at)


def _measure_without_history(context: Context, error: StateError) -> LocalJobs:
    """Measure a host whose history cannot be read, and leave that history as it is."""
    local_jobs, _ = _sample_and_measure(context, History(), shortest_interval=0)
    local_jobs.partial_reasons.append(f"only jobs have counters: {error}")
    _drop_counters_of_sums(local_jobs)
    return local_jobs


def _drop_counters_of_sums(local_jobs: LocalJobs) -> None:
    """Keep only single jobs' counters. With no history, the others would fall as jobs end."""
    for node in local_jobs.nodes:
        _drop_counters(node.figures)
        for tag, rows in node.by.items():
            if tag != "job":
                for figures in rows.values():
                    _drop_counters(figures)


def _drop_counters(figures: Figures) -> None:
    for name in list(figures):
        if name.endswith("_total"):
            del figures[name]


def _measure_from_recording(context: Context) -> LocalJobs:
    """Replay a recording's samples. On a live host, the samples are taken first."""
    from . import recording

    with context.io.open(recording.FILE, partial(_record, context)) as chunks:
        recorded = recording.decode(b"".join(chunks))
    context.status.cluster = recorded.identity.cluster
    history = History()
    faults = MeasuringFaults()
    local_jobs = None
    for sample in recorded.samples:
        host = Host(None, sample)
        measurer = HostMeasurer(host, recorded.identity, history, context.config, faults)
        local_jobs = measurer.measure(context.deadline)
    if not local_jobs:
        raise SourceError(f"the recording's {recording.FILE} has no sample")
    return local_jobs


def _record(context: Context) -> Chunks:
    from . import recording

    _, samples = _sample_and_measure(context, History(), shortest_interval=0)
    yield recording.encode(recording.Recording(_host_identity(context), samples))


def _host_identity(context: Context) -> HostIdentity:
    """Return who this host is, which the collection has found out for all its sections."""
    result = context.snapshot.results.of(HOST_IDENTITY)
    if not result.records:
        raise SourceError(f"cannot tell which node this is: {result.status.error}")
    return result.records


def _sample_and_measure(
    context: Context, history: History, shortest_interval: float, summarizes: bool = False
) -> tuple[LocalJobs, list[Sample]]:
    """Return the figures of the live host, and the samples that were taken for them.

    A second sample follows after a pause, unless the history's last one is older than
    `shortest_interval` seconds.
    """
    identity = _host_identity(context)
    context.status.cluster = identity.cluster
    faults = MeasuringFaults()
    samples = []
    while True:
        host = open_host(context.config.local_jobs.root)
        samples.append(host.sample)
        measurer = HostMeasurer(host, identity, history, context.config, faults)
        local_jobs = measurer.measure(context.deadline)
        if measurer.elapsed > shortest_interval or len(samples) == 2:
            break
        seconds_left = max(0, context.deadline - time.monotonic())
        time.sleep(min(FIRST_PAUSE, seconds_left / 2))
    if summarizes:
        from .summaries import note_sample

        local_jobs.partial_reasons += note_sample(
            context.config, history, host, identity.cluster or "", measurer.jobs_by_node
        )
    return local_jobs, samples
