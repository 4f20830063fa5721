"""GRES that are not GPUs, a node's text fields and slurmctld's version, on real clusters."""

import contextlib

import pytest

from slurm_collectors import collect, snapshot

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import ALL_RELEASES
from ..support import column, fields, isolated
from .pyslurm.builds import FORCED, VARIABLE, pyslurm_keys, python_of, root_of

GIB = 1 << 30
TYPED = "fpga:U250:2,fpga:agilex:3"
SETTINGS = {
    "GresTypes": "fpga,nic,tape,scratch,lustre",
    "AccountingStorageTRES": "gres/fpga,gres/fpga:u250,gres/nic",
}


@contextlib.contextmanager
def gres_cluster(root, database, more_gres):
    """n1's `nic` have device files, for which Slurm prints sockets and indexes."""
    layout = [
        node("n1", more="Gres=nic:4"),
        node("n2", more=f"Gres={TYPED},{more_gres}"),
        node("n3", more=f"Gres={TYPED}"),
        node("n4", more=f"Gres={TYPED}").replace("State=IDLE", "State=FUTURE"),
        "PartitionName=main Nodes=n[1-4] Default=YES",
        "PartitionName=debug Nodes=n2 QOS=normal MaxTime=1-02:03 MinNodes=1 MaxNodes=3",
    ]
    gres_conf = "NodeName=n1 Name=nic File={devices} Cores=0-31\n"
    with Cluster(root, database, layout, "gres", SETTINGS, gres_conf) as cluster:
        cluster.start_job(None, "-n1 -w n1 --gres=nic:3")
        cluster.start_job(None, "-n1 -w n2 --gres=fpga:U250:1,tape:1")
        cluster.start_job(None, "-n1 -w n3 --gres=fpga:agilex:2")
        wait_for(lambda: "IDX:0-2" in cluster.run("scontrol -d show node n1"), "the devices")
        yield cluster


def check_nodes(keys, configured, allocated):
    """The two mappings are what the cluster has beside its `fpga` and `nic`."""
    points = collect({**keys, "sections": ["nodes", "node_detail"]})
    configured = {"fpga:u250": 4, "fpga:agilex": 6, "nic": 4, **configured}
    allocated = {"fpga:u250": 1, "fpga:agilex": 2, "nic": 3, **allocated}
    assert column(points, "slurm_gres", "gres", "configured") == configured
    assert column(points, "slurm_gres", "gres", "allocated") == allocated
    n2 = fields(points, "slurm_node", node="n2")
    assert (n2["state"], n2["partitions"]) == ("mixed", "debug,main")
    partitions = snapshot(keys, sections=["nodes"]).partitions
    assert {each.name: each.qos for each in partitions} == {"main": "", "debug": "normal"}


def versions(keys):
    return column(collect({**keys, "sections": ["daemons"]}), "slurm_daemon", "daemon", "version")


def test_through_the_commands_and_rest(database, any_release, tmp_path, monkeypatch):
    more_gres = "tape,scratch:10g,lustre:no_consume:4T"
    with gres_cluster(ALL_RELEASES[any_release], database, more_gres) as cluster:
        cluster.start_job(None, "-n1 -w n2 --gres=scratch:3G,lustre:1G")
        configured = {"tape": 1, "scratch": 10 * GIB}
        allocated = {"tape": 1, "scratch": 3 * GIB}
        if any_release < "23":
            # These releases print no `no_consume`.
            configured["lustre"] = 4096 * GIB
            allocated["lustre"] = 0
        keys = isolated(tmp_path, **cluster.config)
        check_nodes(keys, configured, allocated)
        job_limits = {}
        for each in snapshot(keys, sections=["nodes"]).partitions:
            job_limits[each.name] = (each.max_time, each.min_nodes, each.max_nodes)
        assert job_limits == {"main": (None, 0, None), "debug": (26 * 3600 + 180, 1, 3)}

        show_port = "sacctmgr -nP show cluster format=ControlPort"
        port = str(cluster.ports["slurmctld"])
        wait_for(lambda: port in cluster.run(show_port), "slurmctld to register with slurmdbd")
        assert versions(keys) == {"slurmctld": any_release}
        whole_version = {"slurmctld": cluster.run("slurmctld -V").split()[-1]}
        no_conf = {"bin_dir": str(cluster.bin_dir), "slurm_conf": "/absent"}
        assert versions(isolated(tmp_path, cli=no_conf)) == whole_version

        if any_release == "20.11":
            return
        monkeypatch.setenv("SLURM_JWT", cluster.token())
        keys = isolated(tmp_path, source="rest", rest={"url": cluster.rest_url()})
        check_nodes(keys, configured, allocated)
        # Before 26.05, slurmrestd gives only its own version.
        assert versions(keys) == (whole_version if any_release == "26.05" else {})


@pytest.mark.unpackaged
@pytest.mark.parametrize("build", FORCED)
def test_through_pyslurm(database, build, tmp_path):
    root = root_of(build)
    if root is None:
        pytest.skip(f"{VARIABLE} names no folder with Slurm and pyslurm {build}")
    more_gres = "tape:2,lustre:no_consume:5"
    with python_of(root, tmp_path), gres_cluster(root, database, more_gres) as cluster:
        keys = pyslurm_keys(cluster, tmp_path)
        # pyslurm sees only what AccountingStorageTRES has, which `tape` is not in.
        check_nodes(keys, configured={"tape": 2}, allocated={})
        whole_version = {"slurmctld": cluster.run("slurmctld -V").split()[-1]}
        assert versions({**keys, **cluster.config}) == whole_version
