"""Reads the summary that Princeton's jobstats leaves in a job's AdminComment.

It is `JS1:` and then `Short`, `None`, or gzipped JSON in base64. Other tools write to that field
too, so any text may stand around it.
"""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Container
from typing import Annotated, Optional

import msgspec
from msgspec import Meta, Struct

from ... import hostlists
from ..ledger.job_records import JOBSTATS, GpuUse, JobRun, NodeUse

MARK = "JS1:"
# Enough for 2,500 nodes with four GPUs each.
MAX_JSON_BYTES = 1 << 20
# jobstats may ask sacct a little before slurmdbd has the job's end.
LENGTH_TOLERANCE = 60

_PAYLOAD = re.compile(MARK + "([A-Za-z0-9+/]*)")
_NO_FIGURES = ("Short", "None")
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_MOST_BYTES = 2**53

_Name = Annotated[str, Meta(pattern=r"\A[!-~]{1,255}\Z")]
_Amount = Annotated[float, Meta(ge=0, le=_MOST_BYTES)]


class NodeStats(Struct):
    """One node's part of a summary. Whatever is missing was not measured."""

    cpus: Optional[_Amount] = None
    total_time: Optional[_Amount] = None
    """CPU-seconds."""
    total_memory: Optional[float] = None
    """The cgroup's limit, which is 0 or about 2**63 if there is none."""
    used_memory: Optional[_Amount] = None
    gpu_utilization: dict[_Name, _Amount] = {}
    """The mean in percent, by the card's minor number."""
    gpu_used_memory: dict[_Name, _Amount] = {}
    gpu_total_memory: dict[_Name, _Amount] = {}


class JobStats(Struct):
    nodes: dict[_Name, NodeStats]
    total_time: _Amount
    """Seconds from the job's start to its end."""


_decoder = msgspec.json.Decoder(JobStats)


# {"nodes":{"c01":{"cpus":4,"total_time":14000.5,"total_memory":8589934592,"used_memory":52428800}},
#  "total_time":3600,"gpus":0}
def decode(comment: str) -> JobStats | None:
    """Return a comment's last summary, or None if it has none with figures.

    Raises ValueError if the summary is malformed or too large.
    """
    payloads = _PAYLOAD.findall(comment)
    if not payloads or payloads[-1].startswith(_NO_FIGURES):
        return None
    try:
        return _decoder.decode(_unpack(payloads[-1]))
    except (zlib.error, msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _unpack(payload: str) -> bytes:
    # Text that follows with no separator runs into the payload, which may then have any length.
    # Zeros make that a multiple of four, and gzip knows its own end.
    padding = "A" * (-len(payload) % 4)
    unpacker = zlib.decompressobj(_GZIP_FORMAT)
    text = unpacker.decompress(base64.b64decode(payload + padding), MAX_JSON_BYTES)
    if not unpacker.eof:
        raise ValueError("it is cut off, or too large")
    return text


def node_uses(run: JobRun, comment: str, cluster_nodes: Container[str]) -> list[NodeUse]:
    """Return what jobstats measured of a run that has ended. Raises ValueError like `decode`."""
    if run.start is None or run.end is None:
        return []
    stats = decode(comment)
    if stats is None:
        return []
    # jobstats names a job by its id alone. So each run of a requeued job may have the comment of
    # one of them, and each task of an array that of another.
    if abs(stats.total_time - (run.end - run.start)) > LENGTH_TOLERANCE:
        return []
    slurm_names = set(hostlists.of_job(run.nodes))
    if len(stats.nodes) > len(slurm_names):
        raise ValueError("it has more nodes than the job")
    uses = []
    for name, node in stats.nodes.items():
        # The names are those of Prometheus' targets, which may have a domain.
        node_name = name
        short_name, _, _ = name.partition(".")
        if short_name in slurm_names or short_name in cluster_nodes:
            node_name = short_name
        if node_name in cluster_nodes and node_name not in slurm_names:
            # It is the summary of another run or task, which lasted as long.
            return []
        use = NodeUse(
            id=run.id,
            submit=run.submit,
            node=node_name,
            measured_by=JOBSTATS,
            since=run.start,
            until=run.end,
            seconds=run.end - run.start,
            cpus=_whole(node.cpus),
            memory_bytes=_memory_limit(node),
            cpu_used_seconds=node.total_time,
            memory_peak_bytes=_whole(node.used_memory),
            gpus=_gpus(node, run.end - run.start),
        )
        uses.append(use)
    return uses


def _memory_limit(node: NodeStats) -> int | None:
    if node.total_memory is None or not 0 < node.total_memory <= _MOST_BYTES:
        return None
    return round(node.total_memory)


def _gpus(node: NodeStats, seconds: int) -> tuple[GpuUse, ...]:
    gpus = []
    for name in sorted({*node.gpu_utilization, *node.gpu_used_memory}):
        gpu = GpuUse(name)
        percent = node.gpu_utilization.get(name)
        if percent is not None and percent <= 100:
            gpu.seconds = seconds
            gpu.utilization = percent / 100
        gpu.memory_peak_bytes = _whole(node.gpu_used_memory.get(name))
        gpu.memory_total_bytes = _whole(node.gpu_total_memory.get(name))
        gpus.append(gpu)
    return tuple(gpus)


def _whole(amount: float | None) -> int | None:
    return None if amount is None else round(amount)
