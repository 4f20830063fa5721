"""A run's use, from what was measured on each of its nodes.

A node that sent nothing, and a time that nobody observed, add to neither the measured nor the used
figures. What the run held is Slurm's word, and no more than that is ever measured.
"""

from __future__ import annotations

from collections import defaultdict

from ... import hostlists
from ..ledger.job_records import NODE, JobRun, NodeUse, RunUse
from .daily_charges import MOST_CPU_USED

_MIB = 1024 * 1024


def use_of(run: JobRun, node_uses: list[NodeUse]) -> RunUse | None:
    """Return the use of a run that has ended, or None if the measurements tell nothing of it.

    The nodes' own records go before jobstats'.
    """
    own_records = [node for node in node_uses if node.measured_by == NODE]
    node_uses = own_records or node_uses
    if not node_uses or not run.elapsed:
        return None
    use = RunUse(node_uses[0].measured_by)
    node_count = len(hostlists.of_job(run.nodes))
    _add_cpu_time(use, run, node_uses, node_count)
    _add_memory(use, run, node_uses, node_count)
    if run.gpu_count:
        _add_gpus(use, run, node_uses)
    for node in node_uses:
        if node.oom_kills is not None:
            use.oom_kills = (use.oom_kills or 0) + node.oom_kills
    if run.outcome == "out_of_memory" or use.oom_kills:
        # It needed more than it held, though a sample seldom catches the rise to the limit.
        use.memory_used_mib_seconds = use.memory_measured_mib_seconds
    return use


def _add_cpu_time(use: RunUse, run: JobRun, node_uses: list[NodeUse], node_count: int) -> None:
    counted = [node for node in node_uses if node.cpu_used_seconds is not None]
    cpus_by_node = _held_by_node({node.node: node.cpus for node in counted}, run.cpus, node_count)
    measured = 0.0
    used = 0.0
    for node in counted:
        seconds = node.cpu_observed_seconds
        if seconds and node.node in cpus_by_node:
            share = node.share_in(run)
            measured += cpus_by_node[node.node] * min(seconds * share, run.elapsed)
            used += (node.cpu_used_seconds or 0) * share
    if used <= MOST_CPU_USED * measured:
        use.cpu_measured_seconds = min(round(measured), run.cpus * run.elapsed)
        use.cpu_used_seconds = min(round(used), use.cpu_measured_seconds)


def _add_memory(use: RunUse, run: JobRun, node_uses: list[NodeUse], node_count: int) -> None:
    """Take each node's highest peak for all the time in which that node was observed."""
    peaks: dict[str, int] = {}
    seconds_by_node: dict[str, float] = {}
    limits: dict[str, int | None] = {}
    for node in node_uses:
        if node.memory_peak_bytes is None:
            continue
        name = node.node
        peaks[name] = max(node.memory_peak_bytes, peaks.get(name, 0))
        seconds = seconds_by_node.get(name, 0) + node.seconds * node.share_in(run)
        seconds_by_node[name] = min(seconds, run.elapsed)
        limits[name] = node.memory_bytes or limits.get(name)
    if not peaks:
        return
    use.memory_peak_bytes = sum(peaks.values())
    measured = 0.0
    used = 0.0
    for name, held_bytes in _held_by_node(limits, run.memory_bytes, node_count).items():
        measured += held_bytes * seconds_by_node[name]
        used += peaks[name] * seconds_by_node[name]
    use.memory_measured_mib_seconds = round(measured / _MIB)
    use.memory_used_mib_seconds = round(min(used, measured) / _MIB)


def _add_gpus(use: RunUse, run: JobRun, node_uses: list[NodeUse]) -> None:
    # A card is known by its node and its name.
    measured_by_card: dict[tuple[str, str], float] = defaultdict(float)
    used_by_card: dict[tuple[str, str], float] = defaultdict(float)
    for node in node_uses:
        share = node.share_in(run)
        for gpu in node.gpus:
            if gpu.utilization is not None:
                measured_by_card[node.node, gpu.name] += gpu.seconds * share
                used_by_card[node.node, gpu.name] += gpu.utilization * gpu.seconds * share
            if gpu.memory_peak_bytes is not None:
                peak_so_far = use.gpu_memory_peak_bytes or 0
                use.gpu_memory_peak_bytes = max(gpu.memory_peak_bytes, peak_so_far)

    # Without ConstrainDevices, a job's processes may be seen on more cards than it held.
    busiest_first = sorted(used_by_card, key=lambda card: used_by_card[card], reverse=True)
    measured = 0.0
    used = 0.0
    for card in busiest_first[: run.gpu_count]:
        # A suspended job's cards are observed too, but that time is not charged.
        measured += min(measured_by_card[card], run.elapsed)
        used += min(used_by_card[card], run.elapsed)
    use.gpu_measured_seconds = round(measured)
    use.gpu_used_seconds = round(used)


def _held_by_node(sizes: dict[str, int | None], total: int, node_count: int) -> dict[str, float]:
    """Return how much of a run's CPUs or memory each measured node held, where that can be told.

    `sizes` are what those nodes say, and `total` is what sacct says of all `node_count` nodes. A
    cgroup has the size of the allocation only with ConstrainCores and ConstrainRAMSpace.
    """
    if node_count == len(sizes) == 1:
        return dict.fromkeys(sizes, total)
    known: dict[str, float] = {name: size for name, size in sizes.items() if size}
    if len(sizes) < node_count:
        # The other nodes held something too.
        return known if sum(known.values()) < total else {}
    if len(known) == len(sizes) and sum(known.values()) == total:
        return known
    # All nodes were measured, so the sum is right however the total is shared out.
    return {name: total / len(sizes) for name in sizes}
