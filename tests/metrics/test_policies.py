"""Each rule of the buckets alone. test_free_by_experiment.py holds the rules to real daemons."""

import pytest

from slurm_collectors.metrics.buckets import bucket_of
from slurm_collectors.sources.commands.nodes import parse_node

from ..staging import node, partition, settings, stage
from ..support import MIB, column, fields, replay
from .test_capacity import BUCKETS, points_of


def split(point, name):
    return {each: point[name.format(each)] for each in BUCKETS if point[name.format(each)]}


def in_partitions(folder, policies, alloc=0, more=None, **cells):
    """The cluster's point, for a node of 8 CPUs and 2 GPUs in a partition for each policy."""
    names = [f"p{number}" for number in range(len(policies))]
    rows = [
        partition(name, policy) if policy.isupper() else f"{partition(name)} {policy}"
        for name, policy in zip(names, policies)
    ]
    state = cells.pop("state", "MIXED" if alloc else "IDLE")
    one = node(state=state, gres="gpu:2", partitions=",".join(names), alloc=alloc, **cells)
    return fields(points_of(folder, one, partitions=rows, **(more or {})), "slurm_cluster")


@pytest.mark.parametrize(
    ("policies", "alloc", "cpus", "gpus"),
    [
        (["DRAIN"], 0, {"unavailable": 8}, "unavailable"),
        (["DOWN", "INACTIVE"], 1, {"unavailable": 7}, "unavailable"),
        (["DOWN", "UP"], 0, {"free": 8}, "free"),
        (["RootOnly=YES"], 0, {"reserved": 8}, "reserved"),
        (["ReqResv=YES", "DOWN"], 0, {"reserved": 8}, "reserved"),
        (["RootOnly=YES", "RootOnly=NO"], 0, {"free": 8}, "free"),
        (["ExclusiveUser=YES"], 0, {"free": 8}, "free"),
        (["ExclusiveUser=YES"], 1, {"reserved": 7}, "reserved"),
        (["Exclusive=USER"], 1, {"reserved": 7}, "reserved"),
        (["OverSubscribe=EXCLUSIVE"], 0, {"free": 8}, "free"),
        (["OverSubscribe=EXCLUSIVE"], 1, {"stranded": 7}, "stranded"),
        (["Exclusive=NODE"], 1, {"stranded": 7}, "stranded"),
        (["OverSubscribe=EXCLUSIVE MaxCPUsPerNode=7"], 0, {"stranded": 8}, "stranded"),
        (["OverSubscribe=NO"], 8, {}, "stranded"),
        (["OverSubscribe=YES:4"], 8, {}, "stranded"),
        (["OverSubscribe=FORCE:1"], 8, {}, "stranded"),
        (["OverSubscribe=FORCE:4"], 8, {}, "free"),
        (["OverSubscribe=FORCE:4", "RootOnly=YES"], 8, {}, "free"),
        (["OverSubscribe=FORCE:4", "UP"], 8, {}, "stranded"),
        (["OverSubscribe=FORCE:4 MaxCPUsPerNode=4"], 6, {"free": 2}, "free"),
        (["MaxCPUsPerNode=UNLIMITED"], 7, {"free": 1}, "free"),
        (["MaxCPUsPerNode=4"], 4, {"stranded": 4}, "stranded"),
        (["MaxCPUsPerNode=7"], 1, {"free": 6, "stranded": 1}, "free"),
        (["MaxCPUsPerNode=4", "MaxCPUsPerNode=2", "DOWN"], 4, {"free": 2, "stranded": 2}, "free"),
        (["MaxCPUsPerNode=6", "MaxCPUsPerNode=6"], 8, {}, "stranded"),
        (["MaxCPUsPerSocket=3"], 1, {"free": 5, "stranded": 2}, "free"),
        (["MaxCPUsPerSocket=3 MaxCPUsPerNode=2"], 1, {"free": 1, "stranded": 6}, "free"),
    ],
)
def test_partition_policies(tmp_path, policies, alloc, cpus, gpus):
    cluster = in_partitions(tmp_path, policies, alloc)
    assert split(cluster, "cpus_{}") == {**({"allocated": alloc} if alloc else {}), **cpus}
    assert split(cluster, "gpus_{}") == {gpus: 2}
    assert split(cluster, "memory_{}_bytes") == {gpus: 8192 * MIB}
    assert (cluster["cpus_configured"], cluster["nodes_idle"]) == (8, gpus == "free" and not alloc)


def test_a_limit_also_holds_on_a_planned_node(tmp_path):
    cluster = in_partitions(tmp_path, ["MaxCPUsPerNode=5"], state="IDLE+PLANNED")
    assert split(cluster, "cpus_{}") == {"planned": 5, "stranded": 3}


def test_in_a_closed_partition_nothing_is_stranded(tmp_path):
    rows = [f"{partition('p')} MaxCPUsPerNode=5", partition("q", "DRAIN")]
    points = points_of(tmp_path, node(partitions="p,q"), partitions=rows)
    assert split(fields(points, "slurm_partition", partition="q"), "cpus_{}") == {"unavailable": 8}


@pytest.mark.parametrize(("own", "bucket"), [("CR_CORE_MEMORY", "stranded"), ("CR_CORE", "free")])
def test_a_partition_may_schedule_memory_alone(tmp_path, own, bucket):
    more = {"settings": settings(SelectTypeParameters="CR_CORE")}
    policies = [f"SelectTypeParameters={own}", "UP"]
    cluster = in_partitions(tmp_path, policies, 1, more, alloc_mem=8192)
    assert cluster[f"cpus_{bucket}"] == 7


@pytest.mark.parametrize(
    ("state", "bucket"), [("MIXED", "reserved"), ("MIXED+DRAIN", "unavailable")]
)
@pytest.mark.parametrize("owner", ["Owner=ann(1000) MCS_label=N/A", "Owner=N/A MCS_label=team"])
def test_an_owned_node_is_reserved(tmp_path, owner, state, bucket):
    owned = node(state=state, alloc=1).replace("Owner=N/A MCS_label=N/A", owner)
    cluster = fields(points_of(tmp_path, owned), "slurm_cluster")
    assert split(cluster, "cpus_{}") == {"allocated": 1, bucket: 7}


@pytest.mark.parametrize(
    "held", [{"alloc_mem": 1}, {"used": "gpu:1"}, {"state": "IDLE+COMPLETING"}]
)
def test_a_node_that_a_suspended_or_ended_job_holds_is_not_idle(tmp_path, held):
    assert in_partitions(tmp_path, ["UP"], **held)["nodes_idle"] == 0


def test_without_partitions_slurms_defaults_apply():
    buckets = [bucket_of(parse_node(node(alloc=alloc)), set(), 0) for alloc in (7, 8)]
    assert buckets == ["free", "stranded"]


@pytest.mark.parametrize(
    ("state", "cpus", "partial"),
    [
        ("idle", 0, 0),
        ("idle", 2, 1),
        ("mixed", 2, 0),
        ("allocated", 0, 1),
        ("allocated+completing", 0, 0),
        ("down", 0, 0),
        ("mixed", 0, 1),
        ("completing", 2, 0),
    ],
)
def test_local_node_is_flagged_when_its_cpus_belie_its_state(tmp_path, state, cpus, partial):
    row = f"n1|p|up|{state}|{cpus}/{8 - cpus}/0/8|8192|0|100|0.50|(null)|gpu:0|NO|UNLIMITED|no|x|"
    points = replay(stage(tmp_path, local_node=[row]), sections="local_node")
    assert column(points, "slurm_collector", "section", "partial") == {"local_node": partial}
