"""Builds a real cluster and measures a default collection on it. Needs root and `make lab`."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from tests.agents.feeding import Feed, stays
from tests.lab.mariadb import MariaDB
from tests.lab.roots import RELEASES
from tests.support import write_config

from .agents import measure_agents
from .baselines import bare_commands, exporter, metrics_endpoint
from .big_cluster import big_cluster
from .measure import core, in_turns, peak_mb, process_cpu, resident_mb
from .replay import measure_demo, measure_replays
from .sources import measure_sources
from .views import measure_views

OURS = "slurm-collectors"
STAYING = "slurm-collectors, staying"
# squeue's time varies by more than we add to it, so that comparison needs this many times as many
# rounds.
BARE_COMMANDS_ROUNDS_FACTOR = 17
VIEWS_ROUNDS_FACTOR = 3


def measure_cluster(cluster: Any, folder: Path, exporters: list[str], rounds: int) -> None:
    config = write_config(folder, timeout=600, **cluster.config)
    _compare_with_bare_commands(cluster, config, BARE_COMMANDS_ROUNDS_FACTOR * rounds)
    _compare_with_exporters(cluster, config, exporters, rounds)
    measure_views(cluster, config, VIEWS_ROUNDS_FACTOR * rounds)
    record = core("record", folder / "recording", "--config", config)
    record()
    measure_replays(folder / "recording", config, rounds)
    measure_agents(config)


def _compare_with_bare_commands(cluster: Any, config: Path, rounds: int) -> None:
    """Measure a new process, and one that stays as under collectd and Diamond."""
    own_cpu: list[float] = []
    with Feed("--config", config) as feed:
        pid = feed.process.pid

        def ask_staying_core() -> float:
            batch = feed.batch()
            if not batch or not stays(batch):
                raise SystemExit("the core did not stay")
            return peak_mb(Path(f"/proc/{pid}/status").read_text())

        ask_staying_core()
        cpu_at_start = process_cpu(pid)
        works = {
            "bare commands": bare_commands(cluster),
            STAYING: ask_staying_core,
            OURS: core("collect", "--config", config, own_cpu=own_cpu),
        }
        costs = in_turns(works, rounds, cluster)
        staying_cpu = (process_cpu(pid) - cpu_at_start) / rounds
        idle_mb = resident_mb(Path(f"/proc/{pid}/status").read_text())
    print("\nThe staying core's CPU time is not in the table, nor that of its commands.")
    for name, cpu in ((STAYING, staying_cpu), (OURS, statistics.median(own_cpu))):
        ratio = costs[name].wall / costs["bare commands"].wall
        print(f"{name}: {ratio:.3f} times the bare commands' wall time, {cpu:.2f} s of own CPU.")
    print(f"Between collections, the staying core holds {idle_mb:.0f} MB.")


def _compare_with_exporters(cluster: Any, config: Path, exporters: list[str], rounds: int) -> None:
    """Measure us beside Slurm's own endpoint, and each exporter, which is given as NAME=COMMAND."""
    works = {
        OURS: core("collect", "--config", config),
        "Slurm's metrics endpoint": metrics_endpoint(cluster),
    }
    exporter_names = []
    for name_and_command in exporters:
        name, command = name_and_command.split("=", 1)
        works[name] = exporter(cluster, command)
        exporter_names.append(name)
    costs = in_turns(works, rounds, cluster)
    if exporter_names:
        cheapest = min(costs[name].cpu for name in exporter_names)
        print(f"\nOur CPU is {costs[OURS].cpu / cheapest:.0%} of the cheapest's.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.collection", description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000, help="there are ten jobs to a node")
    parser.add_argument("--rounds", type=int, default=3, help="how often each is measured")
    parser.add_argument(
        "--exporter",
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="an exporter to measure too, with {address} for where it must listen",
    )
    options = parser.parse_args()
    print(f"Python {sys.version}, from {sys.base_prefix}")
    measure_demo()
    with MariaDB() as database, tempfile.TemporaryDirectory() as folder:
        print(f"\nBuilding a cluster of {options.nodes:,} nodes.", flush=True)
        with big_cluster(RELEASES["26.05"], database, options.nodes, has_metrics=True) as cluster:
            measure_cluster(cluster, Path(folder), options.exporter, options.rounds)
        measure_sources(database, options.rounds)


if __name__ == "__main__":
    main()
