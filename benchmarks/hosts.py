"""How soon each real agent, set up from our sample, has delivered every value of a collection."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from tests.hosts.agents import ALL, PLUGINS, up
from tests.hosts.test_large_batch import Counter
from tests.support import run_cli

# Shorter than the samples' minute, for which the agents would mostly wait.
INTERVAL = 20


def measure_hosts(config: Path) -> None:
    print("\n| agent | delivered | seconds after the collection began |\n|---|---|---|")
    for kind in ALL:
        if kind.why_unusable():
            print(f"| {kind.__name__} | {kind.why_unusable()} | |")
            continue
        form, unit = ("graphite", "values") if kind in PLUGINS else ("influx", "lines")
        size = run_cli("collect", "--config", config, "--format", form).stdout.count("\n")
        host = kind(config, INTERVAL)
        if kind in PLUGINS:
            host.Store = Counter
        with host:
            print(f"| {kind.__name__} | {size:,} {unit} | {_delay(host, size):.0f} |", flush=True)


def _delay(host: Any, size: int) -> float:
    is_counted = isinstance(host.store, Counter)

    def timestamps() -> list[Any]:
        return list(host.store.paths_at if is_counted else up(host, "jobs", "big"))

    first = min(host.wait_for(timestamps, "a collection"))

    def delivered() -> int:
        if is_counted:
            return len(host.store.paths_at[first])
        series = host.store.series(f"SELECT * FROM /./ WHERE time = {first}s")
        return sum(len(each["values"]) for each in series)

    host.wait_for(lambda: delivered() >= size, "all of it")
    return time.time() - int(first)
