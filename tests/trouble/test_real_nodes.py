"""Nodes that flap, fail jobs and stay completing."""

import signal
import time

import pytest

from ..lab import history
from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import ALL_RELEASES
from ..support import fields, select
from .conftest import sources_of

pytestmark = pytest.mark.lab
LAYOUT = [*(node(f"c{n}") for n in range(1, 7)), "PartitionName=p Nodes=ALL Default=YES"]


def troubled(points):
    return {p.tags["node"]: tuple(p.fields.values()) for p in select(points, "slurm_node_trouble")}


def test_each_kind_of_trouble(any_release, database, read):
    root = ALL_RELEASES[any_release]
    folder = root.new_folder("epilog")
    epilog, hold = folder / "epilog", folder / "hold"
    epilog.write_text(f"#!/bin/sh\nwhile [ -e {hold} ]; do sleep 0.2; done\n")
    epilog.chmod(0o755)
    settings = {"Epilog": epilog, "SchedulerParameters": "sched_min_interval=0"}
    keys = {"sections": ["node_trouble"], "node_trouble": {"completing": 2, "failures": 3}}
    with Cluster(root, database, LAYOUT, settings=settings) as cluster:
        assert troubled(read(cluster, **keys)) == {}
        for _ in range(3):
            cluster.run("salloc -Q -w c1 false", "user1", check=False)
            for change in ("down reason=a", "down reason=b", "resume"):
                cluster.run(f"scontrol update nodename=c2 state={change}")
                time.sleep(1.05)
        cluster.run("salloc -Q -w c1 true", "user1")
        now = int(time.time())
        broken = [
            history.Job(
                "user2", "", now - 99 + n, now - 97 + n, state="FAILED", nodes=f"c{3 + n % 4}"
            )
            for n in range(60)
        ]
        history.stage(cluster, broken)
        flapping = {"c2": (3, 0, 0, 0)}
        # The job that went well after them clears the node of one user's failures.
        wait_for(lambda: troubled(read(cluster, **keys)) == flapping, "slurmdbd", 30, 1)
        for _ in range(3):
            cluster.run("salloc -Q -w c1 false", "user3", check=False)
        expected = {**flapping, "c1": (0, 6, 7, 0)}
        wait_for(lambda: troubled(read(cluster, **keys)) == expected, "the failures", 30, 1)

        hold.touch()
        cluster.run("salloc -Q -w c1 true", "user1")
        ended = int(cluster.run("squeue -h -t CG -o %e", env={"SLURM_TIME_FORMAT": "%s"}))
        wait_for(lambda: time.time() > ended + 3, "three seconds")
        for source in sources_of(cluster):
            before = int(time.time())
            more = {**cluster.config, "node_trouble": {"completing": 2, "failures": 9}}
            points = read(cluster, source, **{**keys, **more})
            seconds = fields(points, "slurm_node_trouble", node="c1")["completing_seconds"]
            assert before <= ended + seconds <= time.time(), source
        hold.unlink()

        cluster.daemons["slurmdbd"].send(signal.SIGSTOP)
        points = read(cluster, sections=["node_trouble", "nodes"], timeout=20)
        health = fields(points, "slurm_collector", section="node_trouble")
        assert (health["up"], troubled(points)) == (0, {})
        assert fields(points, "slurm_collector", section="nodes")["up"] == 1
    epilog.unlink()
    folder.rmdir()
