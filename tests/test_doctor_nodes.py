import pytest

from slurm_collectors.config import from_mapping
from slurm_collectors.doctor import examine
from slurm_collectors.sources.io import LiveIO, ReplayIO

from .staging import fake_commands, node, partition, stage
from .support import isolated


def warnings(answers, **keys):
    findings = examine(from_mapping(keys), answers)
    return {each.topic: each.text for each in findings if each.level == "warning"}


@pytest.mark.parametrize(
    ("nodes", "is_said"),
    [([node()], True), ([node(), node("n2")], False), ([node(), "NodeName=n2 CPUAlloc=x"], False)],
)
def test_nodes_that_a_partition_counts_and_slurm_does_not_list(tmp_path, nodes, is_said):
    rows = [partition().replace("TotalNodes=1", "TotalNodes=2")]
    found = warnings(ReplayIO(stage(tmp_path, nodes=nodes, partitions=rows)), sections="nodes")
    assert found.get("hidden nodes", "").endswith("1 of 2 in p") == is_said


@pytest.mark.parametrize(
    ("keys", "is_said"),
    [
        ({"sections": "local_node"}, True),
        ({"sections": "nodes,local_node", "run_on": "elsewhere"}, True),
        ({"sections": "nodes,local_node"}, False),
        ({"sections": "node_detail,local_node"}, False),
        ({"sections": "jobs"}, False),
    ],
)
def test_local_node_needs_somebody_to_read_all_nodes(tmp_path, keys, is_said):
    keys = isolated(tmp_path, **fake_commands(tmp_path), **keys)
    assert ("local_node" in warnings(LiveIO(uses_cache=False), **keys)) == is_said
