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
from collections.abc import Mapping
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
# sdiag: REQUEST_JOB_INFO    ( 2003) count:12     ave_time:180    total_time:2160
_RPC_COUNT = re.compile(r"REQUEST_\w+ +\( *\d+\) count:(\d+)")


class Cost(NamedTuple):
    """What one run took. Times are in seconds."""

    wall: float
    cpu: float
    peak_mb: float
    rpcs: float
    controller_cpu: float


class _Clocks(NamedTuple):
    wall: float
    children_cpu: float
    controller_cpu: float


# VmHWM:     41236 kB
def peak_mb(status: str) -> float:
    """Return the peak memory in the text of /proc/PID/status, or 0 if the process has ended."""
    kibibytes = sum(int(number) for number in re.findall(r"VmHWM:\s+(\d+)", status))
    return kibibytes * 1024 / 1e6


# VmRSS:     40112 kB
def resident_mb(status: str) -> float:
    """Return the resident memory in the text of /proc/PID/status, or of several processes'."""
    kibibytes = sum(int(number) for number in re.findall(r"VmRSS:\s+(\d+)", status))
    return kibibytes * 1024 / 1e6


# 812 (slurmctld) S 1 812 812 0 -1 4194624 2301 0 0 0 57 31 0 0 20 0 14 0 ...
def process_cpu(pid: int) -> float:
    """Return the CPU seconds that a running process has taken."""
    _, _, after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
    user_ticks, system_ticks = after_name.split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def core(
    *argv: object, child_python: str = sys.executable, own_cpu: list[float] | None = None
) -> Work:
    """Return the work of running `slurm-collectors` with these arguments.

    Each run adds the CPU time of the core alone, without its commands, to `own_cpu`.
    """
    # As pip and the packages do. Under PYTHONDONTWRITEBYTECODE, each run would compile a checkout.
    compileall.compile_dir(Path(slurm_collectors.__file__).parent, quiet=1)

    def work() -> float:
        command = [sys.executable, "-c", _CORE, child_python, *map(str, argv)]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode != 0:
            # The report starts with `Name:`.
            log, _, _report = done.stderr.partition("Name:")
            raise SystemExit(f"{argv} failed:\n{log}")
        if own_cpu is not None:
            _, _, seconds = done.stderr.rpartition("CPU:")
            own_cpu.append(float(seconds))
        return peak_mb(done.stderr)

    return work


def in_turns(works: Mapping[str, Work], rounds: int, cluster: Any = None) -> dict[str, Cost]:
    """Run each work in turn, round after round. Print the medians as a table, and return them."""
    runs: dict[str, list[Cost]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            runs[name].append(_measure(work, cluster))
    medians = {name: _median_cost(costs) for name, costs in runs.items()}
    print(f"\nMedians of {rounds}, at a load average of {os.getloadavg()[0]:.1f}:\n")
    print("| | wall, s | range | CPU, s | own peak, MB | RPCs | slurmctld CPU, s |")
    print("|---|---|---|---|---|---|---|")
    for name, cost in medians.items():
        walls = [run.wall for run in runs[name]]
        print(
            f"| {name} | {cost.wall:.2f} | {min(walls):.2f} to {max(walls):.2f} | {cost.cpu:.2f}"
            f" | {cost.peak_mb:.0f} | {cost.rpcs:.0f} | {cost.controller_cpu:.2f} |",
            flush=True,
        )
    return medians


def _median_cost(costs: list[Cost]) -> Cost:
    return Cost(
        wall=statistics.median(cost.wall for cost in costs),
        cpu=statistics.median(cost.cpu for cost in costs),
        peak_mb=statistics.median(cost.peak_mb for cost in costs),
        rpcs=statistics.median(cost.rpcs for cost in costs),
        controller_cpu=statistics.median(cost.controller_cpu for cost in costs),
    )


def _measure(work: Work, cluster: Any) -> Cost:
    rpcs_before = _count_rpcs(cluster) if cluster else 0
    before = _read_clocks(cluster)
    peak = work()
    after = _read_clocks(cluster)
    rpcs = 0
    if cluster:
        # One RPC of the difference is the sdiag that took the first count.
        rpcs = _count_rpcs(cluster) - rpcs_before - 1
    return Cost(
        wall=after.wall - before.wall,
        cpu=after.children_cpu - before.children_cpu,
        peak_mb=peak,
        rpcs=rpcs,
        controller_cpu=after.controller_cpu - before.controller_cpu,
    )


def _read_clocks(cluster: Any) -> _Clocks:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    controller_cpu = process_cpu(cluster.daemons["slurmctld"].process.pid) if cluster else 0
    return _Clocks(time.monotonic(), children.ru_utime + children.ru_stime, controller_cpu)


def _count_rpcs(cluster: Any) -> int:
    return sum(int(count) for count in _RPC_COUNT.findall(cluster.run("sdiag")))
