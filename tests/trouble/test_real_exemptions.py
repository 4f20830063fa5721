"""Jobs that look preemptible by their partition or QOS, held against what Slurm then does.

Each job has a node of its own, so a job that asks for that whole node shows whether it yields.
"""

import pytest

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import ALL_RELEASES, RELEASES
from ..support import column, fields
from .conftest import sources_of

pytestmark = pytest.mark.lab
# Heterogeneous jobs start only from the backfill scheduler.
SCHEDULER = {"SchedulerParameters": "bf_interval=1,sched_min_interval=0"}


def layout(names, *partitions):
    """Each node is also in a partition of its own name, whose series then shows that node."""
    own = [f"PartitionName={name} Nodes={name} PriorityTier=0" for name in names]
    return [*(node(name, 8) for name in names), *own, *partitions]


def counted(points, names):
    cpus = column(points, "slurm_partition", "partition", "cpus_preemptible")
    return {name for name in names if cpus[name]}


def yielded(cluster, names, options):
    """Asks for each whole node, and returns those whose job Slurm ends or suspends."""
    for name in names:
        # Slurm decides as it takes the request, which is withdrawn after two seconds.
        request = f"salloc -Q -I2 --no-shell {options} -w {name} -N1 -n8 --mem=1G"
        cluster.run(request, "user2", check=False)
    running = cluster.run("squeue -h -u user1 -t R -o %N").split()
    return set(names) - set(running)


def add_qos(cluster, **options):
    for name, more in options.items():
        cluster.run(f"sacctmgr -i add qos {name} {more}")
    cluster.run("sacctmgr -i add account a")
    cluster.run(f"sacctmgr -i add user user1,user2 account=a qos=normal,{','.join(options)}")
    wait_for(lambda: "user2" in cluster.run("sshare -a -n"), "the associations")


def job_on(cluster, name):
    return cluster.run(f"squeue -h -w {name} -o %A").strip()


def test_a_qos_with_within_alone_is_never_preempted(release, database, read):
    names = ("plain", "alone", "listed", "own")
    settings = {"PreemptType": "preempt/qos", "PreemptMode": "CANCEL", **SCHEDULER}
    # WITHIN needs a higher priority, which every new job then has.
    settings["PriorityWeightPartition"] = 1000
    lines = layout(names, "PartitionName=all Nodes=ALL Default=YES")
    with Cluster(RELEASES[release], database, lines, settings=settings) as cluster:
        add_qos(
            cluster,
            plain="",
            alone="preemptmode=within",
            listed="preemptmode=within",
            own="preemptmode=within,cancel",
            high="preempt=plain,listed",
        )
        for name in names:
            cluster.start_job("user1", f"-q {name} -w {name} -n2 --mem=1G")
            cluster.run(f"scontrol update job={job_on(cluster, name)} priority=1")
        assert counted(read(cluster), names) == {"plain", "own"}
        if release == "26.05":
            sources_of(cluster)
            # slurmrestd shows `own` as plain CANCEL, and no QOS lists it.
            assert "cpus_preemptible" not in fields(read(cluster, "rest"), "slurm_cluster")
        assert yielded(cluster, ["alone"], "-q alone") == set()
        assert yielded(cluster, ["own"], "-q own") == {"own"}
        if release == "26.05":
            assert counted(read(cluster, "rest"), names) == {"plain"}
        assert yielded(cluster, ["plain", "listed"], "-q high") == {"plain"}


@pytest.mark.parametrize("release", ["24.11", "26.05"])
def test_a_priority_above_min_exempt_priority_is_exempt(release, database, read):
    priorities = {"below": 4999, "equal": 5000, "above": 5001}
    settings = {
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        "PreemptParameters": "min_exempt_priority=5000",
        **SCHEDULER,
    }
    lines = layout(priorities, "PartitionName=high Nodes=ALL PriorityTier=9")
    with Cluster(RELEASES[release], database, lines, settings=settings) as cluster:
        for name, priority in priorities.items():
            cluster.start_job("user1", f"-p {name} -n2 --mem=1G")
            cluster.run(f"scontrol update job={job_on(cluster, name)} priority={priority}")
        for source in sources_of(cluster) if release == "26.05" else ["cli"]:
            assert counted(read(cluster, source), priorities) == {"below", "equal"}, source
        assert yielded(cluster, priorities, "-p high") == {"below", "equal"}


def test_a_heterogeneous_job_yields_whole_or_not_at_all(any_release, database, read):
    jobs = {
        # No higher partition has the second node, but it goes with the first.
        ("both1", "aside"): "low low",
        ("half1", "half2"): "low kept",
        ("tier1", "tier2"): "low equal",
        ("rest1", "gone"): "low low",
    }
    names = [name for pair in jobs for name in pair]
    contested = [name for name in names if name != "aside"]
    lines = layout(
        names,
        "PartitionName=low Nodes=ALL PriorityTier=1",
        "PartitionName=kept Nodes=ALL PriorityTier=1 PreemptMode=OFF",
        "PartitionName=equal Nodes=tier2 PriorityTier=9",
        f"PartitionName=high Nodes={','.join(contested)} PriorityTier=9",
    )
    settings = {"PreemptType": "preempt/partition_prio", "PreemptMode": "CANCEL", **SCHEDULER}
    with Cluster(ALL_RELEASES[any_release], database, lines, settings=settings) as cluster:
        for pair, partitions in jobs.items():
            parts = [f"-p {p} -w {n} -n2 --mem=1G" for n, p in zip(pair, partitions.split())]
            cluster.run(f"salloc -Q --no-shell {' : '.join(parts)}", "user1")
        cluster.run(f"scancel {job_on(cluster, 'gone')}")
        for source in sources_of(cluster) if any_release == "26.05" else ["cli"]:
            assert counted(read(cluster, source), names) == {"both1", "aside"}, source
        firsts = [first for first, _ in jobs]
        assert yielded(cluster, firsts, "-p high") == {"both1"}
        assert "aside" not in cluster.run("squeue -h -t R -o %N")


def test_a_heterogeneous_job_is_never_suspended(release, database, read):
    names = ("first", "second", "plain")
    lines = layout(names, "PartitionName=high Nodes=ALL PriorityTier=9")
    settings = {"PreemptType": "preempt/partition_prio", "PreemptMode": "GANG,SUSPEND", **SCHEDULER}
    with Cluster(RELEASES[release], database, lines, settings=settings) as cluster:
        cluster.run("salloc -Q --no-shell -p first -n2 --mem=1G : -p second -n2 --mem=1G", "user1")
        cluster.start_job("user1", "-p plain -n2 --mem=1G")
        assert counted(read(cluster), names) == {"plain"}
        assert yielded(cluster, names, "-p high") == {"plain"}
