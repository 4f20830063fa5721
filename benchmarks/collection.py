"""Builds a real cluster and measures a default collection on it. Needs root and `make lab`."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from tests.lab.mariadb import MariaDB
from tests.lab.roots import RELEASES
from tests.support import write_config

from .agents import measure_agents
from .baselines import bare_commands, exporter, metrics_endpoint
from .big_cluster import big_cluster
from .measure import core, in_turns
from .replay import measure_demo, measure_replays
from .sources import measure_sources
from .views import measure_views

OURS = "slurm-collectors"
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
    own_cpu: list[float] = []
    works = {
        "bare commands": bare_commands(cluster),
        OURS: core("collect", "--config", config, own_cpu=own_cpu),
    }
    costs = in_turns(works, rounds, cluster)
    ratio = costs[OURS].wall / costs["bare commands"].wall
    print(f"\nOur wall time is {ratio:.3f} times the bare commands'.")
    print(f"Our own process takes {statistics.median(own_cpu):.2f} s of CPU time.")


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
