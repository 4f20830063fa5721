"""The GRES that are not GPUs, and the text fields of a node."""

import random

import pytest

from slurm_collectors.config import Config
from slurm_collectors.formats import render

from ..staging import node, stage
from ..support import fields, replay, select


def gres_of(folder, *nodes):
    """Each GRES's configured and allocated counts."""
    points = replay(stage(folder, nodes=nodes), sections=["nodes"])
    assert fields(points, "slurm_collector")["partial"] == 0
    return {
        point.tags["gres"]: (point.fields["configured"], point.fields.get("allocated"))
        for point in select(points, "slurm_gres")
    }


@pytest.mark.parametrize(
    ("gres", "used", "expected"),
    [
        ("(null)", "gpu:0,nic:0", {}),
        ("gpu:a100:4(S:0-1)", "gpu:a100:1(IDX:0)", {}),
        ("gpu:2,tape", "gpu:0,tape:1", {"tape": (1, 1)}),
        ("bw:3K,disk:2M,nic:0", "bw:1000,disk:0", {"bw": (3072, 1000), "disk": (2 << 20, 0)}),
        ("nic:IB:4(S:0,1)", "nic:IB:2(IDX:0,3)", {"nic:ib": (4, 2)}),
        ("nic:ib:2(S:0),nic:ib:2(S:1)", "nic:ib:0(IDX:N/A)", {"nic:ib": (4, 0)}),
        ("nic:4", "nic:(null):1(IDX:2)", {"nic": (4, 1)}),
        ("nic:4", "nic:ib:1(IDX:2)", {"nic": (4, 1)}),
        ("nic:a:1,nic:b:1", "nic:1", {"nic:a": (1, None), "nic:b": (1, None)}),
        ("fs:no_consume:4T,disk:ssd:no_consume:1", "fs:0,disk:ssd:0", {}),
        ("gpu:a:2,gpu:b:2,shard:16", "gpu:a:0,shard:3(0/4,1/4,2/4,0/4)", {"shard": (16, 3)}),
        ("gpu:2,mps:200", "gpu:0,mps:1(IDX:0)", {"mps": (200, None)}),
        ("tape:2", None, {"tape": (2, None)}),
        ("tape:2", "tape:((", {"tape": (2, None)}),
    ],
)
def test_one_nodes_gres(tmp_path, gres, used, expected):
    assert gres_of(tmp_path, node(gres=gres, used=used)) == expected


def test_the_sum_is_over_the_nodes_that_are_not_future(tmp_path):
    chance = random.Random(1)
    rows = [node("later", "FUTURE", "disk:9G,tape:1", "disk:0,tape:0")]
    configured = 0
    allocated = 0
    for number in range(100):
        gib = chance.randint(1, 3)
        used = chance.randint(0, 2)
        state = chance.choice(("MIXED", "DOWN", "IDLE+DRAIN"))
        rows.append(node(f"n{number}", state, f"disk:{gib}G", f"disk:{used}"))
        configured += gib << 30
        allocated += used
    assert gres_of(tmp_path, *rows) == {"disk": (configured, allocated)}


def test_one_unknown_node_makes_the_use_unknown_and_a_sum_fits_in_64_bits(tmp_path):
    rows = [node(name, gres="disk:4096P", used="disk:1") for name in "ab"]
    assert gres_of(tmp_path, *rows, node(gres="disk:1")) == {"disk": (2**63 - 1, None)}


def test_a_nodes_text_leaves_the_series_of_its_numbers_alone(tmp_path):
    rows = [node("a", "MIXED+DRAIN", partitions="gpu,all"), node("b", partitions="")]
    points = replay(stage(tmp_path, nodes=rows), sections=["node_detail"])
    samples = "".join(render("prometheus", points, Config())).splitlines()
    assert 'slurm_node_load{cluster="lab",node="a"} 0.5' in samples
    assert [line for line in samples if line.startswith("slurm_node_info")] == [
        'slurm_node_info{cluster="lab",node="a",state="draining",partitions="all,gpu"} 1',
        'slurm_node_info{cluster="lab",node="b",state="idle"} 1',
    ]
    for numbers_only in ("graphite", "putval"):
        text = "".join(render(numbers_only, points, Config()))
        assert "load" in text
        assert "draining" not in text
