"""Nodes as each release shows them, or hides them, and settings that slurm.conf leaves out."""

import re
import time

import pytest

from slurm_collectors import collect
from slurm_collectors.config import from_mapping
from slurm_collectors.sources import open_source
from slurm_collectors.sources.io import LiveIO
from slurm_collectors.state.cache import StateCache

from ...lab.cluster import Cluster, node
from ...lab.daemon import wait_for
from ...lab.federation import federation
from ...lab.roots import ALL_RELEASES, RELEASES
from ...support import column, fields, isolated, replay, run_cli, write_config
from ..rest.test_real import rest_keys

NAMES = ("plain", "busy", "off", "booked", "half", "serviced", "drained")
LAYOUT = [
    *(node(name, 8) for name in NAMES),
    node("cloud", 8).replace("State=IDLE", "State=CLOUD"),
    "PartitionName=p Nodes=ALL Default=YES",
]
POWER_SAVING = {
    "SuspendProgram": "/bin/true",
    "ResumeProgram": "/bin/true",
    "SuspendTime": 36000,
    "SuspendTimeout": 1,
}
RESERVE = "scontrol create reservation starttime=now duration=600 users=user1"


@pytest.fixture(scope="module", params=ALL_RELEASES)
def cluster(request, database):
    with Cluster(ALL_RELEASES[request.param], database, LAYOUT, "nodes", POWER_SAVING) as cluster:
        cluster.release = request.param
        cluster.run("scontrol update nodename=off state=power_down")
        cluster.run("scontrol update nodename=drained state=drain reason=disk")
        cluster.run(f"{RESERVE} reservationname=course nodes=booked,half")
        cluster.run(f"{RESERVE} reservationname=service nodes=serviced flags=maint")
        cluster.start_job("user1", "--reservation=course -w half -n2")
        wait_for(lambda: cluster.run("sinfo -h -n off -o %t").strip() == "idle~", "power", 90, 0.5)
        wait_for(lambda: "RESERVED" in cluster.run("scontrol show node booked"), "the reservation")
        yield cluster


def test_states_partitions_and_reservations(cluster, tmp_path):
    keys = isolated(tmp_path, **cluster.config, sections="nodes,node_detail,reservations")
    points = collect(keys)
    hides_cloud_node = int(cluster.release < "23.02")
    assert column(points, "slurm_collector", "section", "partial") == {
        "nodes": hides_cloud_node,
        "node_detail": hides_cloud_node,
        "reservations": 0,
    }
    expected = {
        "plain": ("free", 8),
        "off": ("powered_down", 8),
        "booked": ("reserved", 8),
        "half": ("reserved", 6),
        "serviced": ("unavailable", 8),
        "drained": ("unavailable", 8),
    }
    for name, (bucket, cpus) in expected.items():
        assert fields(points, "slurm_node", node=name)[f"cpus_{bucket}"] == cpus, name
        local = collect({**keys, "sections": "local_node", "node_name": name})
        assert fields(local, "slurm_node")[f"cpus_{bucket}"] == cpus, name
        assert fields(local, "slurm_collector")["partial"] == 0
    run_cli("record", tmp_path / "copy", "--anonymize", "--config", write_config(tmp_path, **keys))
    assert fields(replay(tmp_path / "copy"), "slurm_cluster")["cpus_reserved"] == 14
    assert not any("half" in path.read_text() for path in (tmp_path / "copy").iterdir())
    assert column(points, "slurm_reservation", "reservation", "cpus") == {
        "course": 16,
        "service": 8,
    }
    assert fields(points, "slurm_partition")["up"] == 1


def test_doctor_speaks_of_cloud_nodes_exactly_where_slurm_hides_them(cluster, tmp_path):
    is_hidden = "NodeName=cloud" not in cluster.run("scontrol -a -F show node")
    assert is_hidden == (cluster.release < "23.02")
    advice = run_cli("doctor", "--config", write_config(tmp_path, **cluster.config)).stdout
    assert ("1 of 8 in p" in advice) == ("add cloud to PrivateData" in advice) == is_hidden


def test_local_node_is_right_or_flagged(cluster, tmp_path):
    sources = [isolated(tmp_path, **cluster.config)]
    if cluster.release in RELEASES:
        sources.append(rest_keys(cluster, tmp_path))

    def read(keys):
        points = collect({**keys, "sections": "local_node", "node_name": "busy"})
        cpus = fields(points, "slurm_node")["cpus_allocated"]
        return cpus, fields(points, "slurm_collector")["partial"]

    def check(cpus, can_tell=True):
        for keys in sources if can_tell else ():
            ours, partial = read(keys)
            assert partial == (ours != cpus)
        wait_for(lambda: f"CPUAlloc={cpus} " in cluster.run("scontrol show node busy"), "Slurm")
        assert [read(keys) for keys in sources] == [(cpus, 0)] * len(sources)

    check(0)
    for cpus in (2, 8):
        cluster.start_job("user2", f"-w busy -n{cpus}")
        check(cpus)
        # A node that goes down and comes back needs no slurmd to end its jobs.
        cluster.run("scontrol update nodename=busy state=down reason=test")
        cluster.run("scontrol update nodename=busy state=idle")
        # Slurm's clients call a node MIXED by the very figure that is out of date.
        check(0, can_tell=cpus == 8)


def test_local_node_in_a_federation_is_this_clusters(database, release, tmp_path):
    with federation(RELEASES[release], database) as (east, west):
        east.start_job("user1", "-M east -w twin -n2 --gres=gpu:a100:1")
        for each, expected in ((east, [8, 2, 2, 1]), (west, [16, 0, 4, 0])):
            keys = isolated(tmp_path / each.name, **each.config, node_name="twin")
            whole = fields(collect({**keys, "sections": "node_detail"}), "slurm_node", node="twin")
            local = fields(collect({**keys, "sections": "local_node"}), "slurm_node")
            for ours in (whole, local):
                names = ("cpus_configured", "cpus_allocated", "gpus_configured", "gpus_allocated")
                assert [ours[name] for name in names] == expected
        points = collect({**keys, "sections": "local_node", "node_name": "e1"})
        assert [point.fields["up"] for point in points] == [0]


@pytest.mark.parametrize(
    "absent",
    [
        "PriorityType",
        "SelectTypeParameters",
        "SelectType SelectTypeParameters GresTypes AccountingStorageTRES",
        "AccountingStorageType AccountingStorageTRES GresTypes SlurmUser",
    ],
)
def test_a_setting_left_out_has_the_releases_default(database, any_release, absent, tmp_path):
    layout = [node("plain"), "PartitionName=p Nodes=ALL Default=YES"]
    left_out = dict.fromkeys(absent.split())
    if (any_release, absent) == ("20.11", "SelectTypeParameters"):
        # Its cons_tres has no default, and refuses to start.
        left_out["SelectType"] = "select/linear"
    with Cluster(ALL_RELEASES[any_release], database, layout, "bare", left_out) as cluster:
        shown = dict(re.findall(r"(?m)^(\w+) *= (.*)", cluster.run("scontrol show config")))
        keys = isolated(tmp_path, **cluster.config)
        source = open_source("cli", from_mapping(keys), LiveIO(), StateCache())
        ours = source(["settings"], time.monotonic() + 60)["settings"].records
        shares = fields(collect({**keys, "sections": "fairshare"}), "slurm_collector")
    assert ours.fairshare == (shown["PriorityType"] == "priority/multifactor")
    assert ours.memory_scheduled == ("MEMORY" in shown.get("SelectTypeParameters", ""))
    assert ours.accounting == ("slurmdbd" in shown["AccountingStorageType"])
    assert ("gres/gpu" in ours.tres) == ("gres/gpu" in shown["AccountingStorageTRES"])
    assert ("gpu" in ours.gres_types) == ("gpu" in shown["GresTypes"])
    assert ours.fair_tree == ("NO_FAIR_TREE" not in shown.get("PriorityFlags", ""))
    assert (shown["PrivateData"], shown["SlurmUser"], ours.hidden) == ("none", "root(0)", [])
    assert ("unsupported" in shares) == (not (ours.fairshare and ours.accounting))
