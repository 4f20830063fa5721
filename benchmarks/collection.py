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
from .big_cluster import big_cluster
from .measure import core, in_turns
from .others import bare_commands, exporter, metrics_endpoint
from .replay import measure_demo, measure_replays
from .sources import measure_sources

# squeue's time varies by more than we add to it, so that comparison needs many more rounds.
CLOSE_RACE = 17


def measure_cluster(cluster: Any, folder: Path, exporters: list[str], rounds: int) -> None:
    config = write_config(folder, timeout=600, **cluster.config)
    own_cpu: list[float] = []
    ours = {"slurm-collectors": core("collect", "--config", config, own_cpu=own_cpu)}
    floor, cost = in_turns(
        {"bare commands": bare_commands(cluster), **ours}, CLOSE_RACE * rounds, cluster
    ).values()
    print(f"\nOur wall time is {cost.wall / floor.wall:.3f} times the bare commands'.")
    print(f"Our own process takes {statistics.median(own_cpu):.2f} s of CPU time.")
    peers = {
        name: exporter(cluster, command) for name, command in (e.split("=", 1) for e in exporters)
    }
    endpoint = {"Slurm's metrics endpoint": metrics_endpoint(cluster)}
    costs = in_turns({**ours, **endpoint, **peers}, rounds, cluster)
    if peers:
        cheapest = min(costs[name].cpu for name in peers)
        print(f"\nOur CPU is {costs['slurm-collectors'].cpu / cheapest:.0%} of the cheapest's.")
    core("record", folder / "recording", "--config", config)()
    measure_replays(folder / "recording", config, rounds)
    measure_agents(config)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.collection", description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000, help="there are ten jobs to a node")
    parser.add_argument("--rounds", type=int, default=3)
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
