"""A run's use, from what was measured on each of its nodes."""

from __future__ import annotations

from ..ledger.job_records import NODE, JobRun, NodeUse, RunUse

_MIB = 1024 * 1024


def use_of(run: JobRun, node_uses: list[NodeUse]) -> RunUse | None:
    """Return the use of a run that has ended, or None if the measurements tell nothing of it.

    The nodes' own records go before jobstats'. No more is measured than the run held.
    """
    own_records = [node for node in node_uses if node.measured_by == NODE]
    node_uses = own_records or node_uses
    if not node_uses or not run.elapsed:
        return None
    use = RunUse(node_uses[0].measured_by)
    memory_peaks: dict[str, int] = {}
    for node in node_uses:
        seconds = min(node.seconds, run.elapsed)
        if node.cpus and node.cpu_used_seconds is not None:
            use.cpu_measured_seconds += node.cpus * seconds
            use.cpu_used_seconds += round(node.cpu_used_seconds)
        if node.memory_peak_bytes is not None:
            memory_peaks[node.node] = max(node.memory_peak_bytes, memory_peaks.get(node.node, 0))
            if node.memory_bytes:
                peak = min(node.memory_peak_bytes, node.memory_bytes)
                use.memory_measured_mib_seconds += node.memory_bytes // _MIB * seconds
                use.memory_used_mib_seconds += peak // _MIB * seconds
        if node.oom_kills is not None:
            use.oom_kills = (use.oom_kills or 0) + node.oom_kills
        _add_gpus(use, node, run.elapsed)
    if memory_peaks:
        use.memory_peak_bytes = sum(memory_peaks.values())
    _cut_to_what_was_held(use, run)
    return use


def _add_gpus(use: RunUse, node: NodeUse, elapsed: int) -> None:
    for gpu in node.gpus:
        if gpu.utilization is not None:
            seconds = min(gpu.seconds, elapsed)
            use.gpu_measured_seconds += seconds
            use.gpu_used_seconds += round(gpu.utilization * seconds)
        if gpu.memory_peak_bytes is not None:
            use.gpu_memory_peak_bytes = max(gpu.memory_peak_bytes, use.gpu_memory_peak_bytes or 0)


def _cut_to_what_was_held(use: RunUse, run: JobRun) -> None:
    memory_held = run.memory_bytes // _MIB * run.elapsed
    use.cpu_measured_seconds = min(use.cpu_measured_seconds, run.cpus * run.elapsed)
    use.cpu_used_seconds = min(use.cpu_used_seconds, use.cpu_measured_seconds)
    use.gpu_measured_seconds = min(use.gpu_measured_seconds, run.gpu_count * run.elapsed)
    use.gpu_used_seconds = min(use.gpu_used_seconds, use.gpu_measured_seconds)
    use.memory_measured_mib_seconds = min(use.memory_measured_mib_seconds, memory_held)
    use.memory_used_mib_seconds = min(use.memory_used_mib_seconds, use.memory_measured_mib_seconds)
