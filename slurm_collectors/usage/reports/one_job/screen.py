"""One job as text that fits a screen."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Callable, TypeVar

from .... import hostlists
from ....model.nodes import UNTYPED
from ....tables import clock, counted
from ...ledger.job_records import JOBSTATS, NODE, SACCT
from ..render import printable
from .figures import JobFigures, RunFigures, last_runs
from .words import percent_text, size_text

T = TypeVar("T")

WIDTH = 80
MOST_ROWS = 8
BLANK = "-"
_SOURCES = {
    NODE: "by its nodes",
    JOBSTATS: "by jobstats",
    SACCT: "by sacct alone, which gives only CPU time",
    None: "not at all",
}


def screen_text(job: JobFigures, shows_all: bool = False) -> Iterator[str]:
    """Give the lines. Without `shows_all`, a long table has only its extremes."""
    screen = _Screen(job.currency, shows_all)
    blocks = []
    detailed = last_runs(job.runs)
    is_array = len(detailed) > 1 and "_" in detailed[0].job
    has_only_charges = job.runs[0].run_time_seconds is None
    if len(job.runs) > 1 or has_only_charges:
        blocks.append([_title_of_runs(job), *screen.runs_table(job.runs)])
    if not has_only_charges and (shows_all or not is_array):
        for run in detailed:
            blocks.extend(screen.run_blocks(run))
    if job.earlier_runs:
        title = f"Earlier jobs with the id {job.job}"
        blocks.append([title, *screen.runs_table(job.earlier_runs)])
    blocks.append([line for sentence in job.advice for line in _wrapped(sentence)])

    separator = ""
    for lines in filter(None, blocks):
        yield separator + "".join(f"{line}\n" for line in lines)
        separator = "\n"


def _title_of_runs(job: JobFigures) -> str:
    outcomes = Counter(_outcome_text(run) for run in job.runs)
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
    return f"Job {job.job} has {counted(len(job.runs), 'run')}: {counts}"


class _Screen:
    def __init__(self, currency: str | None, shows_all: bool) -> None:
        self._currency = f" {printable(currency)}" if currency else ""
        self._shows_all = shows_all

    def runs_table(self, runs: Sequence[RunFigures]) -> list[str]:
        names = ["Job", "user", "last day", "outcome"]
        amounts = ["run time", "CPU-hours", "GPU-hours", "cost"]
        rows = [[*names, *amounts, "CPUs used", "sampled peak", "GPUs used"]]
        shown = self._extremes(runs, lambda run: run.cpu_hours)
        for run in shown:
            rows.append(
                [
                    run.job,
                    run.user,
                    run.last_day or BLANK,
                    _outcome_text(run),
                    _cell(run.run_time_seconds or None, clock),
                    _amount_text(run.cpu_hours),
                    _cell(run.gpu_hours or None, _amount_text),
                    _cell(run.cost, _amount_text),
                    _cell(run.cpu_efficiency, percent_text),
                    _cell(run.memory_peak_bytes, size_text),
                    _cell(run.gpu_efficiency, percent_text),
                ]
            )
        return _table(rows, len(names)) + _left_out(len(runs) - len(shown), "run", "CPU-hours")

    def run_blocks(self, run: RunFigures) -> list[list[str]]:
        facts = [f"{label:<10} {printable(text)}" for label, text in self._facts(run)]
        return [
            [f"Job {printable(run.job)}: {_outcome_text(run)}", *facts],
            _use_table(run),
            self._nodes_table(run),
            self._gpus_table(run),
        ]

    def _facts(self, run: RunFigures) -> Iterator[tuple[str, str]]:
        yield "User", f"{run.user}, account {run.account}, QOS {run.qos}"
        yield "Partition", run.partition
        if run.start is None:
            yield "Ended", _cell(run.end, _time_text)
            return
        yield "Held", _held_text(run)
        started = _time_text(run.start)
        if run.wait_seconds is not None:
            started += f", after a wait of {clock(run.wait_seconds)}"
        yield "Started", started
        run_time = clock(run.run_time_seconds or 0)
        if run.end is None:
            run_time += " at the last sync"
        if run.time_limit_seconds:
            run_time += f", with a limit of {clock(run.time_limit_seconds)}"
        yield "Ran for", run_time
        charged = [f"{_amount_text(run.cpu_hours)} CPU-hours"]
        if run.gpu_hours:
            charged.append(f"{_amount_text(run.gpu_hours)} GPU-hours")
        if run.cost is not None:
            charged.append(f"cost {self._money_text(run.cost)}")
        yield "Charged", ", ".join(charged)
        if run.cost_unused is not None and run.cost_measured is not None:
            unused = self._money_text(run.cost_unused)
            yield "Unused", f"{unused}, of {self._money_text(run.cost_measured)} measured"
        if run.end is not None:
            yield "Measured", _SOURCES[run.measured_by]

    def _nodes_table(self, run: RunFigures) -> list[str]:
        nodes = [node for node in run.nodes if node.observed_ratio or node.samples]
        if not nodes:
            return []
        rows = [["Node", "observed", "CPUs", "busy", "memory", "sampled peak", "OOM kills"]]
        shown = self._extremes(nodes, lambda node: node.cpus_busy or 0)
        for node in shown:
            rows.append(
                [
                    node.node,
                    percent_text(node.observed_ratio),
                    _cell(node.cpus, str),
                    _cell(node.cpus_busy, _amount_text),
                    _cell(node.memory_allocated_bytes, size_text),
                    _cell(node.memory_peak_bytes, size_text),
                    _cell(node.oom_kills, str),
                ]
            )
        lines = _table(rows, 1) + _left_out(len(nodes) - len(shown), "node", "busy CPUs")
        silent = [node.node for node in run.nodes if not node.observed_ratio and not node.samples]
        if silent:
            lines += _wrapped(f"No summary came from {hostlists.collect(silent)}.")
        return lines

    def _gpus_table(self, run: RunFigures) -> list[str]:
        gpus = [(node.node, gpu) for node in run.nodes for gpu in node.gpus]
        if not gpus:
            return []
        rows = [["GPU", "node", "observed", "busy", "sampled peak"]]
        shown = self._extremes(gpus, lambda node_and_gpu: node_and_gpu[1].efficiency or 0)
        for node, gpu in shown:
            observed = percent_text(gpu.observed_ratio)
            busy = _cell(gpu.efficiency, percent_text)
            rows.append([gpu.gpu, node, observed, busy, _cell(gpu.memory_peak_bytes, size_text)])
        lines = _table(rows, 2) + _left_out(len(gpus) - len(shown), "GPU", "load")
        if len(gpus) < run.gpu_count:
            text = f"{run.gpu_count - len(gpus):,} of its {run.gpu_count:,} GPUs had no figures."
            if run.measured_by == NODE and all(node.samples for node in run.nodes):
                text += " Without the Prolog, a node misses a card that has no process on it."
            lines += _wrapped(text)
        return lines

    def _extremes(self, items: Sequence[T], amount_of: Callable[[T], float]) -> Sequence[T]:
        """Return the items that fit the screen, in their order: the lowest and the highest."""
        if self._shows_all or len(items) <= MOST_ROWS:
            return items
        places = sorted(range(len(items)), key=lambda place: amount_of(items[place]))
        half = MOST_ROWS // 2
        return [items[place] for place in sorted(places[:half] + places[-half:])]

    def _money_text(self, amount: float) -> str:
        return _amount_text(amount) + self._currency


def _use_table(run: RunFigures) -> list[str]:
    if run.measured_by is None:
        return []
    rows = [["Resource", "held", "used", "", "share", "measured"]]
    cpus_busy = _cpus_busy(run)
    rows.append(_mean_row("CPUs", run.cpus, cpus_busy, run.cpu_efficiency, run.cpu_measured_ratio))
    held = run.memory_allocated_bytes
    peak = run.memory_peak_bytes
    share = None
    # The peaks of some nodes are no share of what all of them held.
    if held and peak is not None and all(node.memory_peak_bytes is not None for node in run.nodes):
        share = peak / held
    rows.append(
        [
            "memory",
            _cell(held, size_text),
            _cell(peak, size_text),
            "" if peak is None else "sampled peak",
            _cell(share, percent_text),
            percent_text(run.memory_measured_ratio) if held else BLANK,
        ]
    )
    if run.gpu_count:
        busy = _gpus_busy(run)
        rows.append(
            _mean_row("GPUs", run.gpu_count, busy, run.gpu_efficiency, run.gpu_measured_ratio)
        )
    return _table(rows, 1)


def _cpus_busy(run: RunFigures) -> float:
    """Return the mean number of busy CPUs, on the nodes and in the time that were measured."""
    if run.cpu_measured_ratio == 1:
        # This has sacct's CPU time too, which no node's figure has.
        return (run.cpu_efficiency or 0) * run.cpus
    return min(run.cpus, sum(node.cpus_busy or 0 for node in run.nodes))


def _gpus_busy(run: RunFigures) -> float:
    """Return the mean number of busy GPUs, among the cards and in the time that were measured."""
    measured = [gpu for node in run.nodes for gpu in node.gpus if gpu.efficiency is not None]
    return (run.gpu_efficiency or 0) * min(len(measured), run.gpu_count)


def _mean_row(
    name: str, held: int, busy: float, efficiency: float | None, measured_ratio: float
) -> list[str]:
    """Return the row of CPUs or GPUs."""
    measured = percent_text(measured_ratio)
    if efficiency is None:
        return [name, f"{held:,}", BLANK, "", BLANK, measured]
    return [name, f"{held:,}", _amount_text(busy), "on average", percent_text(efficiency), measured]


def _held_text(run: RunFigures) -> str:
    parts = [counted(run.cpus, "CPU")]
    if run.memory_allocated_bytes:
        parts.append(size_text(run.memory_allocated_bytes))
    for gpu_type, count in run.gpus.items():
        parts.append(counted(count, "GPU" if gpu_type == UNTYPED else f"{gpu_type} GPU"))
    if run.shards:
        parts.append(counted(run.shards, "shard"))
    text = ", ".join(parts)
    return f"{text} on {run.node_list}" if run.node_list else text


def _outcome_text(run: RunFigures) -> str:
    return (run.outcome or "unknown").replace("_", " ")


def _time_text(iso_time: str) -> str:
    """Return `2025-10-01 22:00 +01:00` for `2025-10-01T22:00:00+01:00`."""
    day, _, time_of_day = iso_time.partition("T")
    return f"{day} {time_of_day[:5]} {time_of_day[8:]}"


def _amount_text(amount: float) -> str:
    return f"{amount:,.2f}"


def _cell(value: T | None, text_of: Callable[[T], str]) -> str:
    return BLANK if value is None else text_of(value)


def _table(rows: list[list[str]], name_columns: int) -> list[str]:
    """Align a header and its rows. A column with nothing in it is left out."""
    columns = []
    for place, column in enumerate(zip(*rows)):
        cells = [printable(cell) for cell in column]
        if set(cells[1:]) <= {BLANK, ""}:
            continue
        width = max(map(len, cells))
        is_text = place < name_columns or not cells[0]
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    return ["  ".join(cells).rstrip() for cells in zip(*columns)]


def _left_out(count: int, noun: str, figure: str) -> list[str]:
    if not count:
        return []
    return [f"Those are the lowest and highest in {figure}; --all adds {counted(count, noun)}."]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, break_on_hyphens=False, subsequent_indent="  ")
