"""Times the three sources in turns, on a cluster that slurmrestd can bear."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

from tests.lab.mariadb import MariaDB
from tests.lab.roots import RELEASES
from tests.sources.pyslurm.builds import VARIABLE, python_of, root_of
from tests.support import write_config

from .big_cluster import big_cluster
from .measure import core, in_turns, process_cpu

NODES = 500
# What every source gives by itself.
SECTIONS = "nodes,jobs,scheduler,licenses,reservations"


def measure_sources(database: Any, rounds: int) -> None:
    """Print each source's cost: on Slurm 25.11 if the lab has pyslurm for it, else on 26.05."""
    pyslurm_root = root_of("25.11")
    root = pyslurm_root or RELEASES["26.05"]
    hint = "" if pyslurm_root else f"; {VARIABLE} adds pyslurm"
    print(f"\nThe sources on {NODES} nodes{hint}.")
    with big_cluster(root, database, NODES) as cluster, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "token").write_text(cluster.token())
        rest = {"url": cluster.rest_url(), "token_file": str(folder / "token")}
        config = write_config(folder, sections=SECTIONS, timeout=600, rest=rest, **cluster.config)
        collect = ("collect", "--config", config, "--source")
        works = {source: core(*collect, source) for source in ("cli", "rest")}
        if pyslurm_root:
            # Inside this block, sys.executable is the Python that has pyslurm.
            with python_of(root, folder):
                pyslurm_python = sys.executable
            works["pyslurm"] = core(*collect, "pyslurm", child_python=pyslurm_python)
        slurmrestd = cluster.daemons["slurmrestd"].process.pid
        before = process_cpu(slurmrestd)
        in_turns(works, rounds, cluster)
        print(f"\nslurmrestd adds {(process_cpu(slurmrestd) - before) / rounds:.1f} CPU-seconds.")


if __name__ == "__main__":
    with MariaDB() as server:
        measure_sources(server, rounds=3)
