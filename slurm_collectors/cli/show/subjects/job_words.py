"""A job's state, amounts, times and owner, as the view of a job words them."""

from __future__ import annotations

import time
from collections import Counter

from ....model.jobs import ANY_GPU, Resources
from ....model.queue import JobRequest
from ....sources.jobs import STATE_OF, array_tasks
from ....tables import GIB, counted, duration
from .parts import Fact

MIB = 1 << 20


def owner_facts(job: JobRequest) -> list[Fact]:
    """Return the job's name, and whose it is."""
    owner = [job.user]
    if job.account:
        owner.append(f"account {job.account}")
    if job.qos:
        owner.append(f"QOS {job.qos}")
    return [
        ("Name", job.name),
        ("User", ", ".join(owner)),
        ("Partition", ", ".join(job.partitions)),
        ("Reservation", job.reservation),
    ]


def is_pending(job: JobRequest) -> bool:
    return STATE_OF.get(job.slurm_state) == "pending"


def count_of(job: JobRequest) -> int:
    """Return how many jobs a row stands for: several for an array's pending tasks."""
    _, _, tasks = job.id.partition("[")
    if not tasks:
        return 1
    count, _is_complete = array_tasks(tasks.removesuffix("]"))
    return count


def count_by_state(jobs: list[JobRequest]) -> str:
    """Return text such as `an array with 2 running, 48 pending`."""
    counts: Counter[str] = Counter()
    for job in jobs:
        counts[job.slurm_state.lower()] += count_of(job)
    figures = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    if "+" in jobs[0].id:
        return f"heterogeneous, with components that start together: {figures}"
    return f"an array, with tasks: {figures}"


def size(memory: int) -> str:
    """Return bytes as text such as `500 MiB` or `11.7 GiB`."""
    if not memory:
        return "0"
    if memory < GIB:
        return f"{memory // MIB:,} MiB"
    gibibytes = f"{memory / GIB:,.1f}".removesuffix(".0")
    return f"{gibibytes} GiB"


def amounts(resources: Resources, nodes: int | None = None) -> str:
    """Return text such as `8 CPUs, 16 GiB, 2 a100 GPUs on 2 nodes`."""
    words = [counted(resources.cpus, "CPU")]
    if resources.memory:
        words.append(size(resources.memory))
    for gpu_type, count in resources.gpu_types:
        words.append(counted(count, gpu_noun(gpu_type)))
    if resources.shards:
        words.append(counted(resources.shards, "GPU shard"))
    if resources.mps:
        words.append(counted(resources.mps, "MPS unit"))
    text = ", ".join(words)
    if nodes:
        text += f" on {counted(nodes, 'node')}"
    return text


def gpu_noun(gpu_type: str) -> str:
    if gpu_type == ANY_GPU:
        return "GPU"
    return f"{gpu_type} GPU"


def moment(when: int | None, now: int) -> str | None:
    """Return text such as `2026-03-01 14:00 (in 3 h)`, in this host's time zone."""
    if not when:
        return None
    date = time.strftime("%Y-%m-%d %H:%M", time.localtime(when))
    if when > now:
        return f"{date} (in {duration(when - now)})"
    return f"{date} ({duration(now - when)} ago)"
