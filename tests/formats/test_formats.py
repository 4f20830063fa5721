import json
import random
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from slurm_collectors import formats
from slurm_collectors.config import Config

from ..staging import job, node, settings, stage
from ..support import replay, select

AWKWARD = [
    "a.b",
    "a_b",
    "a b",
    "a,b",
    "a=b",
    "a/b",
    "a~b",
    "a\\",
    "a%5C",
    "é",
    "_none",
    'a"b',
    "a\tb",
]


def text_of(name, points, **config):
    return "".join(formats.render(name, points, Config(**config)))


@pytest.fixture(scope="module")
def one_value():
    points = replay("26.05", cluster="alpha", include="slurm_partition.cpus_free")
    (point,) = select(points, "slurm_partition", partition="gpu")
    point.timestamp = 1800000000
    return [point]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (
            "influx",
            "slurm_partition,cluster=alpha,partition=gpu cpus_free=118i 1800000000000000000",
        ),
        ("graphite", "slurm.alpha.partition.gpu.cpus_free 118 1800000000"),
        ("prometheus", 'slurm_partition_cpus_free{cluster="alpha",partition="gpu"} 118'),
        (
            "putval",
            'PUTVAL "slurm/slurm-alpha~partition~gpu/gauge-cpus_free" interval=60 1800000000:118',
        ),
    ],
)
def test_exact_lines(one_value, name, line):
    assert text_of(name, one_value).endswith(line + "\n")


def test_json_and_graphite_tags(one_value):
    assert json.loads(text_of("json", one_value)) == [
        {
            "measurement": "slurm_partition",
            "tags": {"cluster": "alpha", "partition": "gpu"},
            "fields": {"cpus_free": 118},
            "timestamp": 1800000000,
        }
    ]
    assert json.loads(text_of("json", [])) == []
    tagged = "slurm_partition.cpus_free;cluster=alpha;partition=gpu 118 1800000000\n"
    assert text_of("graphite", one_value, graphite_tags=True) == tagged


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """One series for each of many pairs of an account and a user."""
    chance = random.Random(3)
    names = {*AWKWARD, "x" * 200 + "1", "x" * 200 + "2", "é" * 200, "é" * 199 + "e"}
    names |= {"".join(chance.choices("ab_.~%2E-\\ ,=()é", k=3)).strip() or "a" for _ in range(300)}
    pairs = {("a_b", "c"), ("a", "b_c"), ("a~b", "c"), ("a", "b~c")}
    pairs |= {pair for name in names for pair in ((name, "u"), ("acct", name.lower()))}
    rows = [f" {account}|{user}||1|0.5|0|0|0|0.5|1" for account, user in sorted(pairs)]
    folder = stage(tmp_path_factory.mktemp("awkward"), shares=rows)
    points = replay(folder, sections="fairshare", include="slurm_fairshare.fairshare")
    return pairs, select(points, "slurm_fairshare")


def test_graphite_paths_stay_distinct_and_valid(awkward):
    pairs, points = awkward
    paths = {line.split(" ")[0] for line in text_of("graphite", points).splitlines()}
    assert len(paths) == len(pairs)
    assert all(re.fullmatch(r"([\w%-]{1,240}\.){6}fairshare", path, re.ASCII) for path in paths)


def test_collectd_identifiers_stay_distinct_within_its_limit(awkward):
    pairs, points = awkward
    instances = set(re.findall(r'"slurm/slurm-(.*)/gauge-fairshare"', text_of("putval", points)))
    assert len(instances) == len(pairs)
    assert all(re.fullmatch(r"[\w%~-]{1,127}", name, re.ASCII) for name in instances)


def test_line_protocol_series_stay_distinct_and_valid(awkward):
    pairs, points = awkward
    lines = text_of("influx", points).splitlines()
    tag = r"(?:[^\\ ,=\x00-\x1f]|\\[ ,=])+"
    shape = rf"slurm_fairshare,cluster=lab,account={tag},user={tag} fairshare=0\.5 \d+"
    assert all(re.fullmatch(shape, line) for line in lines)
    assert len(set(lines)) == len(pairs)


def test_prometheus_labels_come_back_as_they_were(awkward):
    pairs, points = awkward
    (family,) = text_string_to_metric_families(text_of("prometheus", points))
    assert {(s.labels["account"], s.labels["user"]) for s in family.samples} == pairs


def test_text_goes_only_where_a_host_can_carry_it(tmp_path):
    down = node(state="DOWN", tail=' Reason=say "no" \\ [root@1]')
    points = select(replay(stage(tmp_path, nodes=[down], jobs=[job()])), "slurm_node_problem")
    assert r'state="down",reason="say \"no\" \\"' in text_of("influx", points)
    assert r'node="n1",state="down",reason="say \"no\" \\"} 1' in text_of("prometheus", points)
    assert "say" not in text_of("graphite", points) + text_of("putval", points)


def test_a_nodes_text_and_the_version_stay_text_in_every_format(tmp_path):
    recording = stage(
        tmp_path,
        nodes=[node(state="MIXED", partitions='b"\\,a')],
        daemons=['["slurmctld","primary",true,true]'],
        # This one could pass for a number.
        settings=settings(SLURM_VERSION="24.11"),
    )
    texts = ["slurm_node.state", "slurm_node.partitions", "slurm_daemon.version"]
    keys = {"sections": ["node_detail", "daemons"], "exclude": ["slurm_collector"]}
    points = replay(recording, include=texts, **keys)

    assert [line.split(" ")[1] for line in text_of("influx", points).splitlines()] == [
        r'state="mixed",partitions="a,b\"\\"',
        'version="24.11"',
    ]
    families = text_string_to_metric_families(text_of("prometheus", points))
    labels = {family.name: family.samples[0].labels for family in families}
    assert labels.keys() == {"slurm_node_info", "slurm_daemon_info"}
    assert labels["slurm_node_info"]["partitions"] == 'a,b"\\'
    assert labels["slurm_daemon_info"]["version"] == "24.11"
    assert json.loads(text_of("json", points))[1]["fields"] == {"version": "24.11"}
    assert text_of("graphite", points) == ""
    assert text_of("graphite", points, graphite_tags=True) == ""
    assert text_of("putval", points) == ""


def test_no_graphite_path_is_both_a_leaf_and_a_folder():
    points = replay("26.05", sections="nodes,jobs,fairshare,scheduler,limits,local_node")
    paths = [line.split(" ")[0] for line in text_of("graphite", points).splitlines()]
    assert len(set(paths)) == len(paths)
    assert not {path.rpartition(".")[0] for path in paths} & set(paths)
    assert "slurm.lab.fairshare.bio%2Elab.user3._none.raw_shares" in paths
