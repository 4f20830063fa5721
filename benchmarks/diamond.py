"""How much of Diamond's CPU time and memory is ours. Needs root and `make lab`.

Our collector and its core are set beside a bare collector, which makes up as many values and hands
them to Diamond as they are. Each runs under both real Diamonds.
"""

from __future__ import annotations

import argparse
import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from tests.agents.agents import DIAMONDS
from tests.agents.test_large_batch import Counter
from tests.staging import fake_commands, job
from tests.support import PROJECT, run_cli, write_config

from .measure import process_cpu

INTERVAL = 5
ROUNDS = 7
BARE_COLLECTOR = """
import signal
import time
from diamond.collector import Collector
from diamond.metric import Metric

class SlurmCollector(Collector):
    def collect(self):
        signal.alarm(0)
        while self.handlers[0].queue.qsize():
            time.sleep(0.1)
        now = int(time.time())
        for number in range({values}):
            path = "slurm.lab.user.user%05d.cpus_running" % number
            self.publish_metric(Metric(path, 1, timestamp=now, host="lab", metric_type="GAUGE"))
"""


class Processes(NamedTuple):
    """One agent's pids. The core has a session of its own."""

    diamond: list[int]
    core: list[int]


def write_cluster(folder: Path, users: int) -> Path:
    """Return the config of a staged cluster in which each user has a job."""
    queue = folder / "jobs.txt"
    rows = [job(user=f"user{number:05}", uid=1000 + number) for number in range(users)]
    queue.write_text("\n".join(rows) + "\n")
    commands = fake_commands(folder, squeue=f"exec cat '{queue}'")
    config: Path = write_config(folder, cluster="lab", sections=["jobs"], **commands)
    return config


def processes_of(agent: Any) -> Processes:
    """Return the agent's processes. Call it between collections, when no command runs."""
    processes = Processes([], [])
    for pid in [agent.pid, *agent.descendants()]:
        if os.getsid(pid) == agent.pid:
            processes.diamond.append(pid)
        else:
            processes.core.append(pid)
    return processes


# Pss:               21340 kB
def memory_mb(pids: list[int]) -> float:
    """Return the processes' memory, in which a page that several share counts once."""
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    kibibytes = sum(int(number) for number in re.findall(r"(?m)^Pss:\s+(\d+)", rollups))
    return kibibytes * 1024 / 1e6


def wait_for_batches(agent: Any, values: int, count: int) -> None:
    """Return just after the agent has delivered its `count`th complete batch."""

    def has_delivered() -> bool:
        sizes = [len(paths) for paths in agent.store.paths_at.copy().values()]
        return sum(size >= values for size in sizes) >= count

    agent.wait_for(has_delivered, f"{count} batches", 600)


def measure(agent: Any, name: str, values: int) -> None:
    """Print one row: the mean over ROUNDS collections that follow the first."""
    agent.Store = Counter
    with agent:
        wait_for_batches(agent, values, 1)
        processes = processes_of(agent)
        before = [sum(map(process_cpu, pids)) for pids in processes]
        wait_for_batches(agent, values, 1 + ROUNDS)
        cells = [name]
        for pids, cpu_before in zip(processes, before):
            cpu = (sum(map(process_cpu, pids)) - cpu_before) / ROUNDS
            cells += [f"{cpu:.2f}", f"{memory_mb(pids):.0f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diamond", description=__doc__)
    parser.add_argument("--users", type=int, default=738, help="the default gives 8,500 values")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = write_cluster(folder, options.users)
        values = run_cli("collect", "--config", config, "--format", "graphite").stdout.count("\n")
        (folder / "bare").mkdir()
        (folder / "bare/bare.py").write_text(BARE_COLLECTOR.format(values=values))

        def with_bare_collector(block: str) -> str:
            return block.replace(str(PROJECT / "diamond"), str(folder / "bare"))

        print(f"For each collection of {values:,} values:\n")
        print("| | Diamond's CPU, s | its memory, MB | the core's CPU, s | its memory, MB |")
        print("|---|---|---|---|---|")
        for kind in DIAMONDS:
            bare = kind(config, INTERVAL, edit=with_bare_collector)
            measure(bare, f"{kind.__name__}, bare collector", values)
            measure(kind(config, INTERVAL), f"{kind.__name__}, ours", values)


if __name__ == "__main__":
    main()
