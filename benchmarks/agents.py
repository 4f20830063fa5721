"""How soon each real agent, set up from our sample, has delivered every value of a collection."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from tests.agents.agents import ALL, PLUGINS, up
from tests.agents.test_large_batch import Counter
from tests.support import run_cli

# Shorter than the samples' minute, for which the agents would mostly wait.
INTERVAL = 20


def measure_agents(config: Path) -> None:
    """Print a table with each agent's delay."""
    print("\n| agent | delivered | seconds after the collection began |\n|---|---|---|")
    for kind in ALL:
        if kind.why_unusable():
            print(f"| {kind.__name__} | {kind.why_unusable()} | |")
            continue
        agent = kind(config, INTERVAL)
        if kind in PLUGINS:
            # carbon would be the slowest part, so a server that only counts takes its place.
            agent.Store = Counter
            size = _count_lines(config, "graphite")
            unit = "values"
        else:
            size = _count_lines(config, "influx")
            unit = "lines"
        with agent:
            delay = _seconds_to_deliver(agent, size)
        print(f"| {kind.__name__} | {size:,} {unit} | {delay:.0f} |", flush=True)


def _count_lines(config: Path, format_name: str) -> int:
    printed: str = run_cli("collect", "--config", config, "--format", format_name).stdout
    return printed.count("\n")


def _seconds_to_deliver(agent: Any, size: int) -> float:
    """Wait until the store has all of the first collection, and return that collection's age."""
    timestamp = min(agent.wait_for(lambda: _timestamps(agent), "a collection"))
    agent.wait_for(lambda: _count_delivered(agent, timestamp) >= size, "all of it")
    return time.time() - int(timestamp)


def _timestamps(agent: Any) -> list[Any]:
    """Return the times of the stored collections, as the store has them: numbers or digits."""
    if isinstance(agent.store, Counter):
        return list(agent.store.paths_at)
    return list(up(agent, "jobs", "big"))


def _count_delivered(agent: Any, timestamp: Any) -> int:
    if isinstance(agent.store, Counter):
        return len(agent.store.paths_at[timestamp])
    all_series = agent.store.series(f"SELECT * FROM /./ WHERE time = {timestamp}s")
    return sum(len(series["values"]) for series in all_series)
