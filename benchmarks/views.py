"""Times each of `show`'s views of one subject against a default collection."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .measure import core, in_turns

COLLECTION = "a default collection"


def measure_views(cluster: Any, config: Path, rounds: int) -> None:
    """Print each view's cost. The subjects are those of a job that waits on priority."""
    queue = cluster.run("squeue -h -t PENDING -o '%r %A %u %a %P'").splitlines()
    rows = [row.split() for row in queue if row.startswith("Priority ")]
    _reason, job, user, account, partition = rows[len(rows) // 2]
    subjects = {"user": user, "account": account, "partition": partition, "job": job}

    works = {COLLECTION: core("collect", "--config", config)}
    for option, subject in subjects.items():
        works[f"show --{option}"] = core("show", "--config", config, f"--{option}", subject)
    costs = in_turns(works, rounds, cluster)

    collection = costs.pop(COLLECTION)
    print()
    for name, cost in costs.items():
        print(f"{name} takes {cost.wall / collection.wall:.2f} default collections.")
