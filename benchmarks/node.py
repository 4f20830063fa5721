"""Measures `local_jobs` on a real node with 128 batch jobs. Needs root and `make lab`."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slurm_collectors.collection import Collector
from slurm_collectors.config import load
from slurm_collectors.sources.node.prolog import SCRIPT
from tests.lab.node import ComputeNode
from tests.lab.roots import RELEASES
from tests.support import run_cli, write_config

from .measure import Work, core, in_turns

JOBS = 128
ROUNDS = 21


def _empty_python() -> float:
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    return 0


def main() -> None:
    shared = f"OverSubscribe=FORCE:{JOBS}"
    with (
        ComputeNode(RELEASES["26.05"], prolog=SCRIPT, partition=shared) as node,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for number in range(JOBS):
            node.submit(f"user{1 + number % 6}", "-A lab -n1 --mem=31", "sleep 3600")
        works: dict[str, Work] = {"an empty Python": _empty_python}
        for by in ([], ["user", "account"], ["user", "account", "partition", "job"]):
            folder = Path(scratch, str(len(by)))
            folder.mkdir()
            keys = {**node.config, "sections": ["local_jobs"]}
            keys["local_jobs"]["by"] = by
            config = write_config(folder, **keys)
            argv = "collect", "--config", config
            while f" jobs={JOBS}i" not in run_cli(*argv).stdout:
                time.sleep(5)
            works[f"by: [{', '.join(by)}]"] = core(*argv)
        in_turns(works, ROUNDS, node)
        collector = Collector(load(str(config)))
        collector.collect()
        began = time.process_time()
        for _ in range(ROUNDS):
            collector.collect()
        seconds = (time.process_time() - began) / ROUNDS
        print(f"\nIn a process that stays: {seconds:.3f} CPU-seconds.")


if __name__ == "__main__":
    main()
