"""What to ask for next time, as far as it follows from the figures.

Advice to ask for less needs a run that completed, was not short, and was observed on every node.
The tasks of an array share one request, so theirs is for the task that needed most.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from .... import hostlists
from ....model.usage import HOUR
from ....tables import clock, counted
from ...ledger.job_records import SACCT
from .figures import GpuFigures, NodeFigures, RunFigures, last_runs
from .words import GIB, MIB, percent_text, size_text

SHORTEST_RUN = 10 * 60
FEWEST_SAMPLES = 10
LEAST_OBSERVED = 0.9
# One thread on each core of two uses half of Slurm's CPUs, so that is not yet waste.
LOW_CPU_EFFICIENCY = 0.4
LOW_GPU_EFFICIENCY = 0.3
IDLE_GPU_EFFICIENCY = 0.01
IDLE_CPUS_BUSY = 0.02
NEARLY_FULL = 0.95
# What is advised is so many times what was used.
CPU_MARGIN = 1.25
MEMORY_MARGIN = 1.25
TIME_MARGIN = 1.5

_QUARTER_HOUR = HOUR // 4
_GOES_ON_AFTER = ("requeued", "resized", "preempted", "node_failed")
_ENDINGS = {
    "failed": "It failed",
    "cancelled": "It was cancelled",
    "node_failed": "A node failed under it",
    "preempted": "It was preempted",
    "requeued": "It was requeued, and had not started again at the last sync",
    "resized": "It was resized",
}


def advice_for(runs: Sequence[RunFigures]) -> list[str]:
    """Return the sentences for one job: its runs, its tasks or its components."""
    last = last_runs(runs)
    resumed_jobs = _resumed_jobs(runs)
    if len(last) == 1:
        return list(_for_run(last[0], last[0].job in resumed_jobs))
    if "_" in last[0].job:
        return list(_for_array(last, resumed_jobs))
    sentences = []
    for component in last:
        for sentence in _for_run(component, component.job in resumed_jobs):
            sentences.append(f"{component.job}: {sentence}")
    return sentences


def _resumed_jobs(runs: Sequence[RunFigures]) -> set[str]:
    """Return the jobs whose last run may have taken up the work of an earlier one."""
    interrupted = set()
    resumed = set()
    for run in runs:
        if run.job in interrupted and run.start:
            resumed.add(run.job)
        if run.outcome in _GOES_ON_AFTER and run.start:
            interrupted.add(run.job)
    return resumed


def _for_run(run: RunFigures, is_resumed: bool) -> Iterator[str]:
    if run.start is None:
        yield "It never started, so it used nothing."
        return
    if run.end is None:
        yield "It was running at the last sync. Its use is shown once it has ended."
        return

    if _ran_out_of_memory(run):
        yield _out_of_memory(run)
    if run.outcome == "completed":
        yield from _for_completed([run], "It", is_resumed)
        if "_" in run.job:
            array, _, _ = run.job.partition("_")
            yield f"Other tasks may need more: `usage job {array}` judges the whole array."
        return

    if run.outcome == "timed_out":
        yield _timed_out(run)
    elif run.outcome != "out_of_memory":
        ending = _ENDINGS.get(run.outcome or "", "It did not complete")
        yield f"{ending}, so its figures may not show what a whole run needs."
    idle_gpus = _idle_gpus(run)
    if idle_gpus and not _is_short(run):
        yield f"It left {_idle_gpus_text(len(idle_gpus), run)} idle."


def _for_array(tasks: Sequence[RunFigures], resumed_jobs: set[str]) -> Iterator[str]:
    out_of_memory = [task for task in tasks if _ran_out_of_memory(task)]
    if out_of_memory:
        yield f"{_some_tasks(out_of_memory)} ran out of memory: ask for more."
    timed_out = [task for task in tasks if task.outcome == "timed_out"]
    if timed_out:
        yield f"{_some_tasks(timed_out)} reached the time limit: ask for more time."
    completed = [task for task in tasks if task.outcome == "completed"]
    if not completed:
        yield "No task has completed, so none shows what a whole run needs."
    elif timed_out or any(task.outcome != "completed" for task in out_of_memory):
        yield "The tasks that were cut off may need more than those that completed."
    elif len({_request_of(task) for task in completed}) > 1:
        yield "Its tasks held different amounts, so each has its own advice."
    else:
        is_resumed = any(task.job in resumed_jobs for task in completed)
        yield from _for_completed(completed, "Each task", is_resumed)
        yield f"That is from the {counted(len(completed), 'task')} that had completed."


def _some_tasks(tasks: Sequence[RunFigures]) -> str:
    if len(tasks) == 1:
        return f"Task {tasks[0].job}"
    return f"{len(tasks):,} tasks, such as {tasks[0].job},"


def _request_of(run: RunFigures) -> tuple[int | None, ...]:
    nodes = len(run.nodes)
    return run.cpus, run.memory_allocated_bytes, run.gpu_count, nodes, run.time_limit_seconds


def _for_completed(runs: Sequence[RunFigures], subject: str, is_resumed: bool) -> Iterator[str]:
    """Judge one run, or tasks with the same request. `subject` is `It` or `Each task`."""
    changes: list[str] = []
    remarks = []
    if all(_is_short(run) for run in runs):
        remarks.append(f"{subject} ran for under 10 minutes, which is too short to judge its use.")
    else:
        judged = []
        unjudged = []
        for resource, held, is_measured, judge in (
            ("CPUs", runs[0].cpus, _has_cpu_time, _cpus),
            ("memory", runs[0].memory_allocated_bytes, _has_memory_peaks, _memory),
            ("GPUs", runs[0].gpu_count, _has_all_gpus, _gpus),
        ):
            if not held:
                continue
            if all(map(is_measured, runs)):
                judged.append(resource)
                changes.extend(judge(runs, subject))
            else:
                unjudged.append(resource)
        if "GPUs" in unjudged and len(runs) == 1:
            changes.extend(_some_gpus(runs[0]))
        if judged and not changes and not any(map(_ran_out_of_memory, runs)):
            remarks.append(f"Its {_listed(judged)} fitted what it used.")
        if unjudged:
            remarks.append(f"Too little was measured to judge its {_listed(unjudged)}.")
    yield from changes
    if is_resumed:
        yield "It ran more than once, so its last run does not show what time limit it needs."
    else:
        yield from _time_limit(runs, subject)
    yield from remarks


def _listed(words: Sequence[str]) -> str:
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"


# Whether a run was measured well enough.


def _is_short(run: RunFigures) -> bool:
    return (run.run_time_seconds or 0) < SHORTEST_RUN


def _is_observed(node: NodeFigures) -> bool:
    # jobstats does not say how many samples it had.
    has_samples = node.samples is None or node.samples >= FEWEST_SAMPLES
    return has_samples and node.observed_ratio >= LEAST_OBSERVED


def _has_cpu_time(run: RunFigures) -> bool:
    return run.cpu_measured_ratio >= LEAST_OBSERVED


def _has_memory_peaks(run: RunFigures) -> bool:
    if run.memory_measured_ratio < LEAST_OBSERVED:
        return False
    return all(_is_observed(node) and node.memory_peak_bytes is not None for node in run.nodes)


def _observed_gpus(run: RunFigures) -> list[GpuFigures]:
    """Return the cards that were observed well: the busiest, if they are more than it held."""
    gpus = [gpu for node in run.nodes if _is_observed(node) for gpu in node.gpus]
    gpus.sort(key=lambda gpu: gpu.efficiency or 0, reverse=True)
    return [gpu for gpu in gpus[: run.gpu_count] if gpu.observed_ratio >= LEAST_OBSERVED]


def _has_all_gpus(run: RunFigures) -> bool:
    return len(_observed_gpus(run)) == run.gpu_count


# A run that was cut off.


def _ran_out_of_memory(run: RunFigures) -> bool:
    return run.outcome == "out_of_memory" or bool(run.oom_kills)


def _out_of_memory(run: RunFigures) -> str:
    text = "It ran out of memory"
    nodes = [node.node for node in run.nodes if node.oom_kills]
    if nodes and len(run.nodes) > 1:
        text += f" on {hostlists.collect(nodes)}"
    held = run.memory_allocated_bytes
    if not held:
        return f"{text}: ask for more."
    text += f": ask for more than its {size_text(held)}"
    if len(run.nodes) > 1:
        return f"{text} in all."
    if run.memory_peak_bytes is not None and run.memory_peak_bytes < NEARLY_FULL * held:
        return f"{text}. No sample caught the peak, or a step had a lower limit of its own."
    return f"{text}."


def _timed_out(run: RunFigures) -> str:
    text = "It reached its time limit"
    if run.time_limit_seconds:
        text += f" of {clock(run.time_limit_seconds)}"
    if run.nodes and not _is_short(run) and _has_all_gpus(run) and all(map(_is_idle, run.nodes)):
        return f"{text}, but was idle: see whether it hung or was left open."
    return f"{text}: ask for more time, or have it save its work and resume."


# Each resource of runs that completed.


def _is_idle(node: NodeFigures) -> bool:
    if not _is_observed(node) or node.cpus_busy is None or node.cpus_busy >= IDLE_CPUS_BUSY:
        return False
    return all(map(_is_idle_gpu, node.gpus))


def _is_idle_gpu(gpu: GpuFigures) -> bool:
    return gpu.efficiency is not None and gpu.efficiency < IDLE_GPU_EFFICIENCY


def _cpus(runs: Sequence[RunFigures], subject: str) -> Iterator[str]:
    busiest = max(runs, key=lambda run: run.cpu_efficiency or 0)
    node_count = len(busiest.nodes)
    idle_nodes = [node.node for node in busiest.nodes if _is_idle(node)]
    if len(runs) == 1 and 0 < len(idle_nodes) < node_count:
        yield (
            f"It left {len(idle_nodes):,} of its {node_count:,} nodes idle"
            f" ({hostlists.collect(idle_nodes)}): see that srun or mpirun starts the program on"
            " all of them, or ask for fewer."
        )
        return
    efficiency = busiest.cpu_efficiency or 0
    cpus_busy = efficiency * busiest.cpus
    advised = max(math.ceil(cpus_busy * CPU_MARGIN), node_count, busiest.gpu_count, 1)
    if efficiency >= LOW_CPU_EFFICIENCY or advised >= busiest.cpus:
        return
    text = (
        f"{subject} kept {_at_most(runs)}{cpus_busy:,.1f} of its {busiest.cpus:,} CPUs busy on"
        f" average: ask for {advised:,}, unless it needs them in bursts"
    )
    if busiest.measured_by == SACCT and node_count > 1:
        text += " or starts its processes over ssh, which sacct does not see"
    yield f"{text}."


def _memory(runs: Sequence[RunFigures], subject: str) -> Iterator[str]:
    if any(map(_ran_out_of_memory, runs)):
        return
    nodes = [node for run in runs for node in run.nodes]
    peak = max(node.memory_peak_bytes or 0 for node in nodes)
    node_count = len(runs[0].nodes)
    held = runs[0].memory_allocated_bytes or 0
    advised = _rounded_up(peak * MEMORY_MARGIN, GIB if peak >= GIB else 256 * MIB)
    option = f"--mem={advised // GIB}G" if advised % GIB == 0 else f"--mem={advised // MIB}M"

    text = f"{subject} had a sampled peak of {_at_most(runs)}{size_text(peak)}"
    if node_count > 1:
        text += f" on the fullest node, and held {size_text(held)} on {node_count:,} nodes"
    else:
        text += f", and held {size_text(held)}"
    if any(map(_is_nearly_full, nodes)):
        yield f"{text}: ask for {option} to be safe."
    elif advised * node_count <= held / 2 and held / node_count - advised >= GIB:
        yield f"{text}: try {option}. A brief peak can fall between samples."


def _is_nearly_full(node: NodeFigures) -> bool:
    held = node.memory_allocated_bytes
    return held is not None and (node.memory_peak_bytes or 0) >= NEARLY_FULL * held


def _idle_gpus(run: RunFigures) -> list[GpuFigures]:
    return [gpu for gpu in _observed_gpus(run) if _is_idle_gpu(gpu)]


def _idle_gpus_text(idle_count: int, run: RunFigures) -> str:
    if run.gpu_count == 1:
        return "its GPU"
    if idle_count == run.gpu_count:
        return f"all of its {run.gpu_count:,} GPUs"
    return f"{idle_count:,} of its {run.gpu_count:,} GPUs"


def _gpus(runs: Sequence[RunFigures], subject: str) -> Iterator[str]:
    idle_count = min(len(_idle_gpus(run)) for run in runs)
    used_count = runs[0].gpu_count - idle_count
    if idle_count:
        text = f"{subject} left {_idle_gpus_text(idle_count, runs[0])} idle"
        if used_count:
            yield f"{text}: ask for {used_count:,}, or have the program use them all."
        else:
            yield f"{text}: see that the program is set to use GPUs, or ask for none."
        return
    efficiency = max(run.gpu_efficiency or 0 for run in runs)
    if efficiency < LOW_GPU_EFFICIENCY:
        gpus = "GPU" if used_count == 1 else "GPUs"
        yield (
            f"{subject} kept its {gpus} busy for {_at_most(runs)}{percent_text(efficiency)} of"
            " the time: see whether the work waits for data or for CPUs."
        )


def _some_gpus(run: RunFigures) -> Iterator[str]:
    """Say what is known of a run's GPUs when not all of them were observed."""
    idle_count = len(_idle_gpus(run))
    if idle_count:
        yield f"It left {_idle_gpus_text(idle_count, run)} idle, and perhaps more."


def _time_limit(runs: Sequence[RunFigures], subject: str) -> Iterator[str]:
    limit = runs[0].time_limit_seconds
    if not limit:
        return
    longest = max(run.run_time_seconds or 0 for run in runs)
    advised = _rounded_up(longest * TIME_MARGIN, HOUR if longest >= 2 * HOUR else _QUARTER_HOUR)
    text = (
        f"{subject} ran for {_at_most(runs)}{clock(longest)} of its"
        f" {clock(limit)}: ask for --time={clock(advised)}"
    )
    if longest >= NEARLY_FULL * limit:
        yield f"{text} to be safe."
    elif advised <= limit / 2 and limit - advised >= HOUR:
        yield f"{text}, and it may start sooner."


def _at_most(runs: Sequence[RunFigures]) -> str:
    return "at most " if len(runs) > 1 else ""


def _rounded_up(amount: float, step: int) -> int:
    return max(1, math.ceil(amount / step)) * step
