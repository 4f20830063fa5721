"""Measures `local_jobs` on a real node with 128 batch jobs. Needs root and `make lab`."""

from __future__ import annotations

import tempfile
from pathlib import Path

from slurm_collectors.sources.node.prolog import SCRIPT
from tests.lab.daemon import wait_for
from tests.lab.node import ComputeNode
from tests.lab.roots import RELEASES
from tests.support import run_cli, write_config

from .measure import Work, core, in_turns

JOBS, ROUNDS = 128, 21


def main() -> None:
    shared = f"OverSubscribe=FORCE:{JOBS}"
    with (
        ComputeNode(RELEASES["26.05"], prolog=SCRIPT, partition=shared) as node,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for number in range(JOBS):
            node.submit(f"user{1 + number % 6}", "-A lab -n1 --mem=30", "sleep 3600")
        works: dict[str, Work] = {}
        for by in ([], ["user", "account"], ["user", "account", "partition", "job"]):
            (folder := Path(scratch, str(len(by)))).mkdir()
            keys = {**node.config, "sections": ["local_jobs"]}
            keys["local_jobs"]["by"] = by
            argv = "collect", "--config", write_config(folder, **keys)
            wait_for(
                lambda argv=argv: f" jobs={JOBS}i" in run_cli(*argv).stdout, "the jobs", 600, 5
            )
            works[f"by: [{', '.join(by)}]"] = core(*argv)
        in_turns(works, ROUNDS, node)


if __name__ == "__main__":
    main()
