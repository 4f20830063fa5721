"""What is counted as preemptible is what Slurm then preempts."""

import re

import pytest

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import ALL_RELEASES
from ..support import MIB, column, fields, select
from .conftest import sources_of

pytestmark = pytest.mark.lab
NAMES = ("cpus_preemptible", "gpus_preemptible", "memory_preemptible_bytes")
LAYOUT = [
    node("c1", more="Features=zen4,ib"),
    node("g1", more="Gres=gpu:a100:4 Features=ib"),
    node("g2", more="Gres=gpu:h100:2"),
]
BY_PARTITION = [
    "PartitionName=condo Nodes=g[1-2] PriorityTier=10 PreemptMode=OFF",
    "PartitionName=scavenge Nodes=ALL PriorityTier=1",
    "PartitionName=kept Nodes=ALL PriorityTier=1 PreemptMode=OFF",
]
BY_QOS = ["PartitionName=condo Nodes=g[1-2]", "PartitionName=scavenge Nodes=ALL"]


def staged(root, database, kind):
    settings = {"PreemptType": f"preempt/{kind}", "PreemptMode": "CANCEL"}
    return Cluster(
        root, database, LAYOUT + (BY_QOS if kind == "qos" else BY_PARTITION), settings=settings
    )


def preempted(cluster):
    ids = re.findall(
        r"preempted JobId=(\d+) has been killed", cluster.daemons["slurmctld"].output()
    )
    names = dict(row.split("=") for row in cluster.run("squeue -h -t all -o %i=%j").split())
    return {names[number] for number in ids}


def experiment(cluster, kind, sources, read):
    low, kept, high = "-p scavenge", "-p kept", "-p condo"
    if kind == "qos":
        cluster.run("sacctmgr -i add qos low")
        cluster.run("sacctmgr -i add qos high preempt=low")
        cluster.run("sacctmgr -i add account a")
        cluster.run("sacctmgr -i add user user1,user2 account=a qos=normal,low,high")
        wait_for(lambda: "user2" in cluster.run("sshare -a -n"), "the associations")
        low, kept, high = "-p scavenge -q low", "-p scavenge", "-p condo -q high"
    cluster.start_job("user1", f"{low} -w g1 --gres=gpu:a100:3 -n4 --mem=8G -J one")
    cluster.start_job("user1", f"{low} -w c1,g2 -N2 --ntasks-per-node=3 --mem=1G -J two")
    cluster.start_job("user1", f"{kept} -w g1 --gres=gpu:a100:1 -n1 --mem=1G -J kept")
    cluster.start_job("user1", f"{low} -w c1 -n2 --mem=1G -J aside")
    # No higher partition has c1, but a higher QOS can go anywhere.
    aside = kind == "qos"
    for source in sources:
        points = read(cluster, source, sections=["nodes", "jobs"], features=["ib", "zen4"])
        assert column(points, "slurm_feature", "feature", "cpus_allocated") == {"ib": 10, "zen4": 5}
        assert fields(points, "slurm_feature", feature="ib")["gpus_configured"] == 4
        found = tuple(map(fields(points, "slurm_cluster").get, NAMES))
        if source == "rest" and cluster.root != ALL_RELEASES["26.05"]:
            assert found == (None, None, None)
            continue
        assert found == (10 + 2 * aside, 3, (10 + aside) * 1024 * MIB), source
        condo = fields(points, "slurm_partition", partition="condo")
        assert tuple(map(condo.get, NAMES)) == (7, 3, 9 * 1024 * MIB), source
        assert column(points, "slurm_gpu_type", "type", "gpus_preemptible") == {
            "a100": 3,
            "h100": 0,
        }
        (a100,) = select(points, "slurm_partition_gpu_type", partition="condo", type="a100")
        assert (a100.fields["free"], a100.fields["gpus_preemptible"]) == (0, 3)
    # The lab's nodes take long to finish a job, so the owner's own start is not waited for.
    for options, victims in (("-w g1 --gres=gpu:a100:3", {"one"}), ("-w g2 -n32", {"one", "two"})):
        cluster.queue_job("user2", f"{high} {options} -N1 --mem=1G -J owner")
        wait_for(lambda: preempted(cluster) == victims, victims)  # noqa: B023
        cluster.run("scancel -n owner")
    assert set(cluster.run("squeue -h -t R -o %j").split()) == {"aside", "kept"}
    assert fields(read(cluster), "slurm_cluster")["cpus_preemptible"] == 2 * aside


@pytest.mark.parametrize("kind", ["partition_prio", "qos"])
def test_preemptible_capacity_and_features(any_release, database, read, kind):
    with staged(ALL_RELEASES[any_release], database, kind) as cluster:
        experiment(cluster, kind, sources_of(cluster), read)


@pytest.mark.unpackaged
@pytest.mark.parametrize("kind", ["partition_prio", "qos"])
def test_the_same_through_pyslurm(pyslurm_root, database, read, kind):
    with staged(pyslurm_root, database, kind) as cluster:
        experiment(cluster, kind, ["pyslurm"], read)
        points = read(cluster, "pyslurm", sections=["daemons"])
        assert column(points, "slurm_daemon", "daemon", "up") == {"slurmctld": 1, "slurmdbd": 1}
