"""The section `local_jobs`: what this host's jobs use, from their cgroups and with no RPC."""

from __future__ import annotations

import time
from functools import partial
from typing import Optional

import msgspec

from ...errors import SourceError
from ...model.local_jobs import LocalJobs, NodeSettings
from ..io import Chunks
from ..readers import Context
from .history import History
from .host import Host, Sample
from .measuring import Measurer
from .settings import read_settings

NAME = "local_jobs"
# With no earlier collection, the means are over this many seconds.
FIRST_PAUSE = 1.0
NO_STATE = "the state file cannot be written, so only jobs have counters, and means may be brief"


class _Recording(msgspec.Struct):
    node: str
    cluster: Optional[str]
    settings: NodeSettings
    samples: list[Sample] = []


def read(context: Context) -> LocalJobs:
    found = _from_history(context) if context.io.uses_cache else _from_recording(context)
    context.status.rows = sum(len(node.jobs) for node in found.nodes)
    context.status.partial = "; ".join(found.gaps)
    return found


def _from_history(context: Context) -> LocalJobs:
    key = f"{NAME} {context.config.local_jobs.root}"
    is_in_memory = context.cache.is_unsaved(key)
    history, recording = context.cache.get(key, History) or History(), _begin(context)
    found = _measure(context, recording, history)
    context.cache.put(key, history)
    context.cache.save()
    if context.cache.problem and not is_in_memory:
        # They would start from the same point each time, and so fall whenever a job had ended.
        found.gaps.append(NO_STATE)
        for node in found.nodes:
            by_owner = (
                each for tag, rows in node.by.items() if tag != "job" for each in rows.values()
            )
            for figures in (node.figures, *by_owner):
                for name in [name for name in figures if name.endswith("_total")]:
                    del figures[name]
    return found


def _from_recording(context: Context) -> LocalJobs:
    with context.io.open(f"{NAME}.json", partial(_record, context)) as chunks:
        try:
            recording = msgspec.json.decode(b"".join(chunks), type=_Recording)
        except msgspec.MsgspecError as error:
            raise SourceError(f"the recording's {NAME}.json is damaged: {error}") from None
    context.status.cluster, history, found = recording.cluster, History(), None
    for sample in recording.samples:
        measurer = Measurer(
            Host(None, sample), recording.settings, history, context.config, recording.node
        )
        found = measurer.measure(context.deadline)
    if not found:
        raise SourceError(f"the recording's {NAME}.json has no sample")
    return found


def _record(context: Context) -> Chunks:
    recording = _begin(context)
    _measure(context, recording, History())
    yield msgspec.json.format(msgspec.json.encode(recording), indent=1) + b"\n"


def _begin(context: Context) -> _Recording:
    settings, context.status.cluster = read_settings(context.config)
    return _Recording(context.snapshot.host, context.status.cluster, settings)


def _measure(context: Context, recording: _Recording, history: History) -> LocalJobs:
    """Looks twice if the history has no sample to compare with."""
    root = context.config.local_jobs.root
    while True:
        try:
            host = Host(root)
        except OSError as error:
            raise SourceError(f"cannot read local_jobs.root, {root}: {error.strerror}") from None
        recording.samples.append(host.sample)
        measurer = Measurer(host, recording.settings, history, context.config, recording.node)
        found = measurer.measure(context.deadline)
        if measurer.elapsed or len(recording.samples) > 1:
            return found
        time.sleep(max(0, min(FIRST_PAUSE, (context.deadline - time.monotonic()) / 2)))
