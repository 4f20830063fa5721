"""What one collection of `jobs` costs slurmrestd, and us, as the queue grows.

As root, with the lab installed: python -m benchmarks.slurmrestd RELEASE JOBS...
slurmrestd takes about 150 MB for each 1,000 jobs, so choose the sizes with care.
"""

import signal
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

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


class Figures(NamedTuple):
    """What one collection cost."""

    jobs: int
    answer_mb: float
    slurmrestd_peak_mb: float
    slurmrestd_cpu: float
    our_peak_mb: float
    our_cpu: float


def add_jobs(cluster: Any, count: int) -> None:
    """Queue held jobs, as arrays. Changing its tasks gives each a record, faster than sbatch."""
    while count:
        batch = min(count, 1000)
        submit = f"sbatch --parsable -H -o /dev/null --array=1-{batch} --wrap true"
        job = cluster.run(submit).strip()
        cluster.run(f"scontrol update jobid={job}_[1-{batch - 1}] timelimit=60")
        count -= batch


def measure(cluster: Any, folder: Path) -> Figures:
    """Have a fresh slurmrestd serve one collection, and then a recording for the answer's size."""
    (folder / "token").write_text(cluster.token())
    rest = {"url": cluster.rest_url(), "token_file": str(folder / "token"), "max_answer": "2G"}
    config = write_config(folder, source="rest", rest=rest, sections=["jobs"], timeout=600)
    pid = cluster.daemons["slurmrestd"].process.pid
    cpu_before = process_cpu(pid)
    report = run_cli("-c", PEAK_OF_COLLECTION, config, program="python").stdout
    rows, our_cpu, our_status = report.split(maxsplit=2)
    slurmrestd_peak_mb = peak_mb(Path(f"/proc/{pid}/status").read_text())
    slurmrestd_cpu = process_cpu(pid) - cpu_before
    run_cli("record", folder / "recording", "--config", config)
    answer_mb = (folder / "recording/jobs.json").stat().st_size / 1e6
    cluster.daemons.pop("slurmrestd").stop(signal.SIGKILL)
    return Figures(
        jobs=int(rows),
        answer_mb=answer_mb,
        slurmrestd_peak_mb=slurmrestd_peak_mb,
        slurmrestd_cpu=slurmrestd_cpu,
        our_peak_mb=peak_mb(our_status),
        our_cpu=float(our_cpu),
    )


def main(release: str, *sizes: str) -> None:
    print("jobs | answer MB | slurmrestd: peak MB, CPU s | ours: peak MB, CPU s")
    with MariaDB() as database, Cluster(RELEASES[release], database, LAYOUT) as cluster:
        queued = 0
        for size in sorted(map(int, sizes)):
            add_jobs(cluster, size - queued)
            queued = size
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(cluster, Path(folder))
            print(
                f"{figures.jobs:,} | {figures.answer_mb:.0f}"
                f" | {figures.slurmrestd_peak_mb:,.0f}, {figures.slurmrestd_cpu:.1f}"
                f" | {figures.our_peak_mb:.0f}, {figures.our_cpu:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
