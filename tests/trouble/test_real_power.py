"""Power saving, cloud nodes and a cold start on a real controller."""

import subprocess
import time

import pytest

from slurm_collectors import usage_capacity

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.power import POWER_SAVING, ClusterWithNoSlurmd, cloud_node, restart_controller, states_of
from ..lab.roots import ALL_RELEASES, RELEASES
from ..support import column, fields, isolated, run_cli, select, write_config
from .conftest import sources_of

pytestmark = pytest.mark.lab
# By node: what is done to it, our state for it, and whether a new job then gets it.
NODES = {
    "plain": ([], "idle", True),
    "stopping": (["power_down"], "powering_down", False),
    "rebootlater": (["job", "reboot"], "mixed", True),
    "rebootsoon": (["job", "reboot asap"], "draining", False),
    "rebooting": (["reboot"], "rebooting", False),
}
CLOUD_NODES = {
    "off": ([], "powered_down", True),
    "starting": (["power_up"], "powering_up", True),
    "silent": (["noresp"], "not_responding", False),
    "down": (["down reason=x"], "down", False),
    "drained": (["drain reason=x"], "drained", False),
}
LATER_NODES = {
    # Slurm 20.11 marks this one as not responding until its next ping, so it has no steady state.
    "busy": (["job", "power_down"], "mixed", True),
    # Slurm 20.11 has no such request.
    "stopsoon": (["job", "power_down_asap"], "draining", False),
}


def change(cluster, name, step):
    if step == "job":
        cluster.start_job("user1", f"-w {name} -n2")
    elif step.startswith("reboot"):
        cluster.run(f"scontrol {step} {name}")
    else:
        cluster.run(f"scontrol update nodename={name} state={step}")


def wait_for_state(cluster, name, *words):
    def has_one():
        return any(word in states_of(cluster)[name] for word in words)

    wait_for(has_one, f"{name} to be {words[0]}", 60, 0.5)


def nodes_that_get_a_job(cluster, names):
    """Asks for one CPU of each node. salloc waits for a node that is starting, so it is ended."""
    asking = []
    for name in names:
        argv = cluster.root.command("salloc", "-Q", "--no-shell", "-n1", "-w", name, "-J", name)
        asking.append(subprocess.Popen(argv, env=cluster.env, stderr=subprocess.DEVNULL))
        # Else a job that must wait would hold up those behind it.
        wait_for(lambda: cluster.run(f"squeue -h -n {name}"), f"the job for {name}")  # noqa: B023
        cluster.run(f"scancel -t PD -n {name}")
    started = cluster.run("squeue -h -u root -t R,CF -o %j").split()
    for process in asking:
        process.kill()
        process.wait()
    return set(started)


def with_power_saving(release, database, plain, cloud, *more):
    layout = [*(node(name, 8) for name in plain), *map(cloud_node, cloud), *more]
    settings = {**POWER_SAVING, "PrivateData": "cloud" if release < "23.02" else None}
    return Cluster(ALL_RELEASES[release], database, layout, settings=settings)


def test_a_node_is_unavailable_or_switching_off_exactly_if_no_job_gets_it(
    any_release, database, read
):
    plain = NODES if any_release == "20.11" else {**NODES, **LATER_NODES}
    nodes = {**plain, **CLOUD_NODES}
    own_partitions = [f"PartitionName={name} Nodes={name}" for name in nodes]
    everything = "PartitionName=p Nodes=ALL Default=YES"
    with with_power_saving(
        any_release, database, plain, CLOUD_NODES, everything, *own_partitions
    ) as cluster:
        for name, (steps, _, _) in nodes.items():
            for step in steps:
                change(cluster, name, step)
        wait_for_state(cluster, "stopping", "POWERING_DOWN")
        wait_for_state(cluster, "starting", "POWERING_UP", "#")
        wait_for_state(cluster, "rebooting", "REBOOT_ISSUED", "REBOOT")
        refusing = {name for name, (_, _, takes_jobs) in nodes.items() if not takes_jobs}
        for source in sources_of(cluster):
            points = read(cluster, source, sections=["nodes"])
            assert fields(points, "slurm_collector")["partial"] == 0
            for name, (_, state, _) in nodes.items():
                row = fields(points, "slurm_partition_node_state", partition=name, state=state)
                assert row["nodes"] == 1, (source, name)
            problems = column(points, "slurm_node_problem", "node", "active")
            assert set(problems) == refusing - {"stopping"}, source
            assert fields(points, "slurm_cluster")["cpus_powered_down"] == 3 * 8
        assert nodes_that_get_a_job(cluster, nodes) == nodes.keys() - refusing


def test_a_resumed_node_that_stays_not_responding_is_lost_at_the_next_restart(database, read):
    partition = "PartitionName=p Nodes=ALL Default=YES"
    with with_power_saving("22.05", database, ["plain"], ["early", "late"], partition) as cluster:
        for step in ("down reason=x", "resume"):
            change(cluster, "early,late", step)
        points = read(cluster, sections=["nodes"])
        assert column(points, "slurm_node_problem", "node", "state") == {
            "early": "not_responding",
            "late": "not_responding",
        }
        assert nodes_that_get_a_job(cluster, ["early"]) == {"early"}
        restart_controller(cluster)
        assert "late" not in nodes_that_get_a_job(cluster, ["late"])


def down_events(cluster, read):
    points = read(cluster, sections=["node_trouble"])
    return column(points, "slurm_node_trouble", "node", "down_events")


def reasons(cluster):
    return cluster.run("sacctmgr -nP show event format=NodeName,Reason").splitlines()


def test_power_saving_is_no_trouble_but_a_node_that_fails_to_start_is(release, database, read):
    plain, cloud = ["plain", "soon", "future", "broken"], ["off", "fails", "drained"]
    partitions = (
        "PartitionName=p Nodes=plain,soon,future,broken,off,drained Default=YES",
        "PartitionName=impatient Nodes=fails ResumeTimeout=2",
    )
    with with_power_saving(release, database, plain, cloud, *partitions) as cluster:
        # slurmdbd keeps only the first state of a node within one second.
        wait_for(lambda: any(row.startswith("drained|") for row in reasons(cluster)), "events")
        time.sleep(1.1)
        change(cluster, "soon", "power_down_asap")
        change(cluster, "future", "future")
        change(cluster, "fails", "power_up")
        change(cluster, "drained", "drain reason=disk")
        cluster.run(["scontrol", "update", "nodename=broken", "state=down", "reason=a|b\nc|d"])
        wait_for(lambda: "fails|ResumeTimeout reached" in reasons(cluster), "the failure", 60, 1)
        assert down_events(cluster, read) == {"fails": 1, "drained": 1, "broken": 1}


def test_a_cold_start_is_no_outage(any_release, database, read, tmp_path):
    layout = [node("c1", 2000), node("c2", 2000), "PartitionName=p Nodes=ALL Default=YES"]
    with Cluster(ALL_RELEASES[any_release], database, layout) as cluster:
        wait_for(lambda: reasons(cluster), "the cluster's event")
        restart_controller(cluster, "-c")
        wait_for(lambda: {"c1|cold-start", "c2|cold-start"} <= {*reasons(cluster)}, "the events")
        time.sleep(2)
        assert down_events(cluster, read) == {}
        keys = isolated(tmp_path, **cluster.config)
        run_cli("usage", "sync", "--config", write_config(tmp_path, **keys))
        (row,) = usage_capacity(keys, by="cluster")
        assert row["cpu_hours_configured"] > 1
        assert (row["cpu_hours_down"], row["cpu_hours_planned_down"]) == (0, 0)
        change(cluster, "c2", "down reason=disk")
        wait_for(lambda: down_events(cluster, read) == {"c2": 1}, "a real outage", 30, 1)


def test_a_cluster_with_no_node_reads_zero(release, database, read):
    layout, settings = ["PartitionName=p Nodes=ALL"], {"MaxNodeCount": 10}
    with ClusterWithNoSlurmd(RELEASES[release], database, layout, settings=settings) as cluster:
        for source in sources_of(cluster):
            points = read(cluster, source, sections=["nodes"])
            health = fields(points, "slurm_collector")
            assert (health["up"], health["partial"]) == (1, 0), source
            assert fields(points, "slurm_cluster")["cpus_configured"] == 0
            assert fields(points, "slurm_partition")["nodes_configured"] == 0


def test_a_cluster_whose_nodes_are_all_off_is_whole_or_flagged(any_release, database, read):
    layout = [cloud_node("c1"), cloud_node("c2"), "PartitionName=p Nodes=ALL"]
    root = ALL_RELEASES[any_release]
    with ClusterWithNoSlurmd(root, database, layout, settings=POWER_SAVING) as cluster:
        expected = (1, 0) if any_release < "23.02" else (0, 16)
        for source in sources_of(cluster):
            points = read(cluster, source, sections=["nodes"])
            cpus = fields(points, "slurm_cluster")["cpus_powered_down"]
            assert (fields(points, "slurm_collector")["partial"], cpus) == expected, source
            assert not select(points, "slurm_node_problem")


@pytest.mark.parametrize("release", ALL_RELEASES)
def test_a_node_that_a_partition_names_twice_is_not_hidden(release, database, read):
    layout = [
        *(node(name, 8) for name in ("c1", "c2", "c3")),
        "NodeSet=first Nodes=c[1-2]",
        "NodeSet=last Nodes=c[2-3]",
        "PartitionName=ranges Nodes=c[1-3],c2 Default=YES",
        "PartitionName=sets Nodes=first,last Hidden=YES",
    ]
    with Cluster(ALL_RELEASES[release], database, layout) as cluster:
        points = read(cluster, sections="nodes")
    assert fields(points, "slurm_cluster")["nodes_configured"] == 3
    assert fields(points, "slurm_collector")["partial"] == 0
