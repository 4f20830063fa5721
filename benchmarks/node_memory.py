"""Follows one core's memory through 2,000 collections, on a real node whose jobs come and go.

It needs root, cgroup v1 and `make lab`.
"""

from __future__ import annotations

import argparse
import re
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.agents.feeding import Feed, stays
from tests.support import BIN

from .measure import resident_mb
from .node import config_by_job, on_the_node, shared_node, submit_jobs, wait_for_jobs
from .node_contenders import JOBS

COLLECTIONS = 2000
MARKS = 8
# Any faster, and few jobs would end during the run.
INTERVAL = 0.1
# Each job takes 20 to 39 seconds, and the queue outlasts the run.
JOB_SCRIPT = "sleep $((20 + SLURM_ARRAY_TASK_ID % 20))"
QUEUED_JOBS = 3000
# value   slurm.lab.node_job_use.n1.7.user1.jobs   1   1798370000
_JOB_LINE = re.compile(r"value\t.*\.node_job_use\.(.*)\.jobs\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--collections", type=int, default=COLLECTIONS)
    options = parser.parse_args()
    with shared_node() as node, tempfile.TemporaryDirectory() as scratch:
        submit_jobs(node, QUEUED_JOBS, JOB_SCRIPT)
        # The first may end before the last have been launched.
        wait_for_jobs(node, JOBS // 4)
        config = config_by_job(node, Path(scratch, "core"))
        log = Path(scratch, "core.log")
        with_log = ["sh", "-c", 'exec "$@" 2> "$0"', log, BIN / "slurm-collectors"]
        with Feed("--config", config, command=[*on_the_node(node), *with_log]) as feed:
            _follow(feed, options.collections, log)


def _follow(feed: Any, collections: int, log: Path) -> None:
    """Ask for the collections, and print a row for the first and at each mark."""
    pid = feed.process.pid
    all_jobs: set[str] = set()
    began = time.monotonic()
    print("\n| collection | pid | resident, MB | jobs now | jobs so far |\n|---|---|---|---|---|")
    for number in range(1, collections + 1):
        time.sleep(max(0, began + (number - 1) * INTERVAL - time.monotonic()))
        batch = feed.batch()
        if not batch or not stays(batch):
            raise SystemExit(f"the core ended at collection {number}:\n{log.read_text()}")
        jobs = [match[1] for match in map(_JOB_LINE.match, batch) if match]
        all_jobs.update(jobs)
        if number == 1 or number % max(1, collections // MARKS) == 0:
            memory = resident_mb(Path(f"/proc/{pid}/status").read_text())
            counts = f"{len(jobs)} | {len(all_jobs)}"
            print(f"| {number} | {pid} | {memory:.1f} | {counts} |", flush=True)
    seconds = time.monotonic() - began
    print(f"\nProcess {pid} gave all {collections:,} collections, in {seconds:.0f} s.")


if __name__ == "__main__":
    main()
