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
    print("\n| agent | delivered | seconds after the collection began |\n|---|---|---|")
    for kind in ALL:
        if kind.why_unusable():
            print(f"| {kind.__name__} | {kind.why_unusable()} | |")
            continue
        form, unit = ("graphite", "values") if kind in PLUGINS else ("influx", "lines")
        size = run_cli("collect", "--config", config, "--format", form).stdout.count("\n")
        agent = kind(config, INTERVAL)
        if kind in PLUGINS:
            agent.Store = Counter
        with agent:
            print(f"| {kind.__name__} | {size:,} {unit} | {_delay(agent, size):.0f} |", flush=True)


def _delay(agent: Any, size: int) -> float:
    is_counted = isinstance(agent.store, Counter)

    def timestamps() -> list[Any]:
        return list(agent.store.paths_at if is_counted else up(agent, "jobs", "big"))

    first = min(agent.wait_for(timestamps, "a collection"))

    def delivered() -> int:
        if is_counted:
            return len(agent.store.paths_at[first])
        series = agent.store.series(f"SELECT * FROM /./ WHERE time = {first}s")
        return sum(len(each["values"]) for each in series)

    agent.wait_for(lambda: delivered() >= size, "all of it")
    return time.time() - int(first)
