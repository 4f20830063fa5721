"""Failovers, and daemons that are stopped or frozen."""

import contextlib
import shutil
import signal

import pytest

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.failover import FailoverCluster
from ..lab.roots import ALL_RELEASES
from ..support import column, fields, select
from .conftest import sources_of

pytestmark = pytest.mark.lab
WELL = {"slurmctld primary": (1, 1), "slurmctld backup": (1, 0), "slurmdbd primary": (1,)}


def daemons(points):
    assert fields(points, "slurm_collector", section="daemons")["up"] == 1
    states = {}
    for point in select(points, "slurm_daemon"):
        numbers = dict(point.fields)
        version = numbers.pop("version", None)
        assert version is None or numbers["active"] == 1
        states[f"{point.tags['daemon']} {point.tags['role']}"] = tuple(numbers.values())
    return states


@contextlib.contextmanager
def frozen(daemon):
    daemon.send(signal.SIGSTOP)
    yield
    daemon.send(signal.SIGCONT)


def test_a_failover_and_its_return_and_daemons_that_freeze_or_stop(
    any_release, database, read, tmp_path
):
    with FailoverCluster(ALL_RELEASES[any_release], database) as cluster:
        sources, primary = sources_of(cluster), cluster.daemons["slurmctld"]

        def check(changes, sources=sources):
            for source in sources:
                keys = {"sections": ["daemons", "licenses"], "state_dir": tmp_path / source}
                points = read(cluster, source, timeout=8, **keys)
                assert daemons(points) == {**WELL, **changes}, source
                assert column(points, "slurm_collector", "section", "up")["licenses"] == 1

        check({})
        # Slurm's own ping would take 10 s, which is past the deadline.
        with frozen(cluster.daemons["backup"]), frozen(cluster.daemons["slurmdbd"]):
            check({"slurmctld backup": (0, 0), "slurmdbd primary": (0,)})
        for source in sources[1:]:
            # What it remembers of the frozen slurmdbd.
            shutil.rmtree(tmp_path / source)
        primary.stop()
        nobody = {**WELL, "slurmctld primary": (0, 0)}
        assert daemons(read(cluster, sections=["daemons"], timeout=2)) == nobody
        log = cluster.daemons["backup"].output
        wait_for(lambda: "taking over" in log() and cluster.run("sdiag", check=False), log, 120, 1)
        check({"slurmctld primary": (0, 0), "slurmctld backup": (1, 1)})
        primary.start()
        wait_for(lambda: daemons(read(cluster, sections=["daemons"])) == WELL, "the return", 60, 1)
        cluster.daemons["slurmdbd"].stop(signal.SIGKILL)
        check({"slurmdbd primary": (0,)})


def test_one_controller_and_no_accounting(any_release, database, read):
    layout, settings = [node("c01"), "PartitionName=p Nodes=ALL"], {"AccountingStorageType": None}
    settings |= {"AccountingStorageTRES": None, "PriorityType": None}
    with Cluster(ALL_RELEASES[any_release], None, layout, settings=settings) as cluster:
        # Older slurmrestds start with no slurmdbd only if they are told which plugins to load.
        for source in sources_of(cluster) if any_release == "26.05" else ["cli"]:
            points = read(cluster, source, sections=["daemons"])
            assert daemons(points) == {"slurmctld primary": (1, 1)}, source
            assert fields(points, "slurm_collector")["partial"] == 0, source
        health = fields(read(cluster, sections=["node_trouble"]), "slurm_collector")
        assert (health["up"], health["partial"]) == (1, 0)
        for blow in (signal.SIGSTOP, signal.SIGKILL):
            cluster.daemons["slurmctld"].send(blow)
            points = read(cluster, sections=["daemons"], timeout=2)
            assert daemons(points) == {"slurmctld primary": (0, 0)}
