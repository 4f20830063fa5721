"""A cluster with no node, and one of whose nodes Slurm hides some."""

import re

import pytest

from slurm_collectors.collection.visibility import flag_hidden_nodes
from slurm_collectors.model.controller import Settings
from slurm_collectors.model.nodes import Partition
from slurm_collectors.model.snapshot import ReadResult, Results, SectionStatus

from ..staging import job, node, partition, settings, stage
from ..support import fields, replay, run_cli

NONE = "No nodes in the system"


def counting(total):
    return [partition().replace("TotalNodes=1", f"TotalNodes={total}")]


@pytest.mark.parametrize(
    ("nodes", "total", "partial", "cpus"),
    [
        ([NONE], 0, 0, 0),
        ([NONE], 2, 1, 0),
        ([node()], 2, 1, 8),
        ([node(), node("n2", "FUTURE")], 2, 0, 8),
    ],
)
def test_partial_exactly_if_a_partition_counts_more(tmp_path, nodes, total, partial, cpus):
    recording = stage(tmp_path, nodes=nodes, partitions=counting(total))
    run_cli("record", tmp_path / "anonymous", "--anonymize", "--replay", recording)
    for folder in (recording, tmp_path / "anonymous"):
        points = replay(folder, sections="nodes,node_detail")
        for section in ("nodes", "node_detail"):
            health = fields(points, "slurm_collector", section=section)
            assert (health["up"], health["partial"]) == (1, partial)
        assert fields(points, "slurm_cluster")["cpus_configured"] == cpus


@pytest.mark.parametrize(
    ("hostlist", "total", "partial"),
    [("n[1-2,2]", 3, 0), ("n[1-2],n[1-2]", 4, 0), ("n[1-2],n[2-3]", 4, 1), ("n[1-", 3, 1)],
)
def test_an_old_slurm_counts_a_node_each_time_it_is_named(tmp_path, hostlist, total, partial):
    partitions = [counting(total)[0].replace(" Nodes=n1 ", f" Nodes={hostlist} ")]
    recording = stage(tmp_path, nodes=[node(), node("n2")], partitions=partitions)
    assert fields(replay(recording, sections="nodes"), "slurm_collector")["partial"] == partial


@pytest.mark.parametrize("lines", [[], ["Slurm is being upgraded"]])
def test_an_answer_that_does_not_say_so_is_no_empty_cluster(tmp_path, lines):
    points = replay(stage(tmp_path, nodes=lines, partitions=counting(0)), sections="nodes")
    assert [point.fields["up"] for point in points] == [0]


@pytest.mark.parametrize(
    ("source", "version", "is_flagged"),
    [
        ("rest", "22.05.8", True),
        ("rest", None, True),
        ("rest", "23.02.0", False),
        ("pyslurm", "24.11.5", False),
        ("cli", "24.11.5", True),
    ],
)
def test_what_a_later_release_leaves_out_of_rest_is_future(source, version, is_flagged):
    nodes = ReadResult(SectionStatus(), [])
    partitions = ReadResult(SectionStatus(), [Partition("p", True, nodes=3)])
    flag_hidden_nodes(Results(nodes=nodes, partitions=partitions), Settings("c", version), source)
    assert ("3 of 3 in p" in nodes.status.partial) == is_flagged


def test_no_node_does_not_prove_that_every_gpu_type_is_tracked(tmp_path):
    answers = {
        "nodes": [NONE],
        "partitions": counting(0),
        "jobs": [job("PENDING")],
        "settings": settings(AccountingStorageTRES="cpu,mem", GresTypes="gpu"),
    }
    cluster = fields(replay(stage(tmp_path, **answers), sections="nodes,jobs"), "slurm_cluster")
    assert (cluster["cpus_pending"], cluster.get("gpus_pending")) == (1, None)


def test_a_node_that_is_named_twice_is_not_hidden_once_anonymized(tmp_path):
    # Before Slurm 22.05, TotalNodes counts both names.
    row = re.sub(r" Nodes=\S*", " Nodes=n1,n1", counting(2)[0])
    recording = stage(tmp_path, nodes=[node()], partitions=[row])
    run_cli("record", tmp_path / "anonymous", "--anonymize", "--replay", recording)
    for folder in (recording, tmp_path / "anonymous"):
        assert fields(replay(folder, sections="nodes"), "slurm_collector")["partial"] == 0
