"""What a piece of work costs: its processes' time and memory, and the controller's RPCs and CPU."""

from __future__ import annotations

import compileall
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Callable, NamedTuple

import slurm_collectors

# Does the work, waits for its processes, and returns its main process's peak memory in MB.
Work = Callable[[], float]

# The kernel's figure for a child includes the commands that it ran, so the core reports its own.
_CORE = """import atexit, sys, time
sys.executable = sys.argv.pop(1)
def report():
    sys.stderr.write(open("/proc/self/status").read() + f"CPU: {time.process_time()}")
atexit.register(report)
from slurm_collectors.cli import main
main()
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    rpcs: float
    controller_cpu: float


def peak_mb(status: str) -> float:
    """From the text of /proc/PID/status, which has no figure once the process has ended."""
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", status))) * 1024 / 1e6


def core(
    *argv: object, child_python: str = sys.executable, own_cpu: list[float] | None = None
) -> Work:
    """Each run adds the CPU time of the core alone, without its commands, to `own_cpu`."""
    # As pip and the packages do. Under PYTHONDONTWRITEBYTECODE, each run would compile a checkout.
    compileall.compile_dir(Path(slurm_collectors.__file__).parent, quiet=1)

    def work() -> float:
        command = [sys.executable, "-c", _CORE, child_python, *map(str, argv)]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            raise SystemExit(f"{argv} failed:\n{done.stderr.partition('Name:')[0]}")
        if own_cpu is not None:
            own_cpu.append(float(done.stderr.rpartition("CPU:")[2]))
        return peak_mb(done.stderr)

    return work


def in_turns(works: Mapping[str, Work], rounds: int, cluster: Any = None) -> dict[str, Cost]:
    """Runs each in turn, round after round, and prints the medians as a table."""
    runs: dict[str, list[Cost]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            runs[name].append(_measure(work, cluster))
    medians = {name: Cost(*map(statistics.median, zip(*costs))) for name, costs in runs.items()}
    print(f"\nMedians of {rounds}, at a load average of {os.getloadavg()[0]:.1f}:\n")
    print("| | wall, s | range | CPU, s | own peak, MB | RPCs | slurmctld CPU, s |")
    print("|---|---|---|---|---|---|---|")
    for name, cost in medians.items():
        walls = [each.wall for each in runs[name]]
        print(
            f"| {name} | {cost.wall:.2f} | {min(walls):.2f} to {max(walls):.2f} | {cost.cpu:.2f}"
            f" | {cost.peak_mb:.0f} | {cost.rpcs:.0f} | {cost.controller_cpu:.2f} |",
            flush=True,
        )
    return medians


def _measure(work: Work, cluster: Any) -> Cost:
    rpcs = _rpcs(cluster) if cluster else 0
    before = _clocks(cluster)
    peak = work()
    wall, cpu, controller = (now - then for now, then in zip(_clocks(cluster), before))
    # One RPC of the difference is the sdiag that took the first count.
    return Cost(wall, cpu, peak, _rpcs(cluster) - rpcs - 1 if cluster else 0, controller)


def _clocks(cluster: Any) -> Sequence[float]:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    controller = process_cpu(cluster.daemons["slurmctld"].process.pid) if cluster else 0
    return time.monotonic(), children.ru_utime + children.ru_stime, controller


def process_cpu(pid: int) -> float:
    cells = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(cells[11]) + int(cells[12])) / os.sysconf("SC_CLK_TCK")


def _rpcs(cluster: Any) -> int:
    return sum(map(int, re.findall(r"REQUEST_\w+ +\( *\d+\) count:(\d+)", cluster.run("sdiag"))))
