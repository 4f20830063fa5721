"""Seven collections from a reference cluster: work, a reset of its counters, and an outage."""

import contextlib
import signal
import time
from dataclasses import dataclass

from slurm_collectors import sections
from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping

from ..lab.daemon import wait_for
from ..lab.history import Job, stage
from ..lab.reference import reference_cluster
from ..lab.roots import RELEASES
from ..support import isolated, run_cli, write_config
from .grafana import MINUTE

BEFORE, BUSY, RESET, DOWN, STILL_DOWN, BACK, LAST = range(7)
HOUR, DAY = 3600, 86400
WEIGHTS = {"a100": 2, "h100": 5}


@dataclass
class Moment:
    collection: object
    sdiag: str
    """What the command answered to this very collection, as with `sshare`."""
    sshare: str


@dataclass
class Timeline:
    moments: list
    jobs: str
    """squeue's name, state, partitions, eligible time and start time of each job."""
    reasons: str
    """sinfo's node, the time of its reason, and the reason."""
    synced: tuple
    """The times between which the ledger was synced."""


def tell(database, folder):
    with reference_cluster(RELEASES["24.11"], database) as cluster:
        zone, yesterday = _zone_where_it_is_noon()
        stage(cluster, _history(yesterday))
        keys = {
            **cluster.config,
            "sections": [*sections.defaults("collect"), "usage"],
            "usage": {"timezone": zone, "gpu_weights": WEIGHTS},
        }
        since = time.strftime("%F", time.gmtime(yesterday - 3 * DAY))
        started = int(time.time())
        run_cli("usage", "sync", "--since", since, "--config", write_config(folder, **keys))
        synced = started, time.time()
        usage = "sshare -n -P -A root -o RawUsage"
        wait_for(lambda: int(cluster.run(usage).split()[0]), "fair-share usage", 180, 1)
        wait_for(lambda: time.time() % DAY < DAY - MINUTE, "Slurm's own reset to pass", 120)
        moments = _collect(cluster, folder, keys)
        seconds = {"SLURM_TIME_FORMAT": "%s"}
        columns = "Name:|,State:|,Partition:|,EligibleTime:|,StartTime:"
        jobs = cluster.run(f"squeue -a -h -O {columns}", env=seconds)
        reasons = cluster.run("sinfo -h -R -N -o %N|%H|%E", env=seconds)
        return Timeline(moments, jobs, reasons, synced)


def _zone_where_it_is_noon():
    """Its name and the start of its yesterday. No day ends there during the test."""
    now = int(time.time())
    ahead = 12 - now % DAY // HOUR
    return f"Etc/GMT{-ahead:+d}", (now + ahead * HOUR) // DAY * DAY - ahead * HOUR - DAY


def _history(yesterday):
    def job(user, account, start, end, **held):
        return Job(user, account, yesterday + start * HOUR, yesterday + end * HOUR, **held)

    return [
        job("user1", "physics", 1, 4, cpus=8, gpus={"a100": 2}),
        job("user2", "physics", 10, 15, cpus=32, partition="cpu"),
        job("user3", "bio.lab", -6, 7, cpus=4, gpus={"h100": 1}),
        job("user1", "physics", -20, -10, cpus=64, gpus={"a100": 4}),
    ]


def _collect(cluster, folder, keys):
    answers = [folder / "sdiag", folder / "sshare"]
    for answer in answers:
        wrapper = cluster.bin_dir / answer.name
        wrapper.write_text(wrapper.read_text().replace('"$@"\n', f'"$@" | tee {answer}\n'))
    moments = []

    def collect(timeout=60):
        collection = Collector(from_mapping(isolated(folder, timeout=timeout, **keys))).collect()
        moments.append(Moment(collection, *(answer.read_text() for answer in answers)))

    collect()
    assert not moments[BEFORE].collection.failures
    for _ in range(3):
        cluster.queue_job("user1", "-H -J brief")
    cluster.run("scancel -n brief")
    collect()
    cluster.run("sdiag --reset")
    collect()
    with _stopped(cluster.daemons["slurmctld"]):
        collect(timeout=4)
        collect(timeout=4)
    collect()
    collect()
    return moments


@contextlib.contextmanager
def _stopped(daemon):
    daemon.send(signal.SIGSTOP)
    yield
    daemon.send(signal.SIGCONT)
