"""What one collection of `jobs` costs slurmrestd, and us, as the queue grows.

As root, with the lab installed: python -m benchmarks.slurmrestd RELEASE JOBS...
slurmrestd takes about 150 MB for each 1,000 jobs, so choose the sizes with care.
"""

import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from tests.lab.cluster import Cluster, node
from tests.lab.mariadb import MariaDB
from tests.lab.roots import RELEASES
from tests.support import run_cli, write_config

from .measure import peak_mb, process_cpu

LAYOUT = [node("c01"), "PartitionName=cpu Nodes=ALL Default=YES"]
# VmHWM starts anew at exec, whereas ru_maxrss would include this process's.
PEAK_OF_COLLECTION = """
import sys, time, slurm_collectors
points = slurm_collectors.collect(sys.argv[1])
(health,) = (point.fields for point in points if point.measurement == "slurm_collector")
print(health["rows"], time.process_time(), open("/proc/self/status").read())
"""


def add_jobs(cluster: Any, count: int) -> None:
    """Changing some tasks of a held array gives each its own record, far faster than sbatch."""
    while count:
        batch = min(count, 1000)
        submit = f"sbatch --parsable -H -o /dev/null --array=1-{batch} --wrap true"
        job = cluster.run(submit).strip()
        cluster.run(f"scontrol update jobid={job}_[1-{batch - 1}] timelimit=60")
        count -= batch


def measure(cluster: Any, folder: Path) -> tuple[float, ...]:
    """A fresh slurmrestd serves one collection, and then one recording for the answer's size."""
    (folder / "token").write_text(cluster.token())
    rest = {"url": cluster.rest_url(), "token_file": str(folder / "token"), "max_answer": "2G"}
    config = write_config(folder, source="rest", rest=rest, sections=["jobs"], timeout=600)
    pid = cluster.daemons["slurmrestd"].process.pid
    before = process_cpu(pid)
    report = run_cli("-c", PEAK_OF_COLLECTION, config, program="python").stdout
    rows, our_cpu, our_status = report.split(maxsplit=2)
    theirs = peak_mb(Path(f"/proc/{pid}/status").read_text()), process_cpu(pid) - before
    run_cli("record", folder / "recording", "--config", config)
    size = (folder / "recording/jobs.json").stat().st_size / 1e6
    cluster.daemons.pop("slurmrestd").stop(signal.SIGKILL)
    return int(rows), size, *theirs, peak_mb(our_status), float(our_cpu)


def main(release: str, *sizes: str) -> None:
    print("jobs | answer MB | slurmrestd: peak MB, CPU s | ours: peak MB, CPU s")
    with MariaDB() as database, Cluster(RELEASES[release], database, LAYOUT) as cluster:
        queued = 0
        for size in sorted(map(int, sizes)):
            add_jobs(cluster, size - queued)
            queued = size
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(cluster, Path(folder))
            print("{:,} | {:.0f} | {:,.0f}, {:.1f} | {:.0f}, {:.1f}".format(*figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
