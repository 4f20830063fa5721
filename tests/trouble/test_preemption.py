"""Modes, the sharing out of jobs on several nodes, features, and limits' ratios."""

import random

import pytest

from slurm_collectors import collect
from slurm_collectors.sources.nodes import preemptible_qos

from ..staging import fake_commands, job, node, partition, settings, stage
from ..support import MIB, column, fields, isolated, replay, select

GIB = 1024 * MIB
TIERS = {"PreemptType": "preempt/partition_prio", "PreemptMode": "REQUEUE"}


def placed(nodes, tres, **more):
    return f"{nodes}\x1dN/A\x1d{job(tres=tres, **more)}"


def points_of(folder, nodes, jobs, mode="REQUEUE", state="UP", **more):
    partitions = [
        f"{partition('p')} PriorityTier=1 PreemptMode={mode}",
        f"{partition('condo', state)} PriorityTier=2 PreemptMode=OFF",
    ]
    answers = {
        "nodes": nodes,
        "jobs": jobs,
        "partitions": partitions,
        "settings": settings(**TIERS, **more),
    }
    return replay(stage(folder, **answers), sections="nodes,jobs")


def preemptible(row):
    return (
        row.get("cpus_preemptible"),
        row.get("gpus_preemptible"),
        row.get("memory_preemptible_bytes"),
    )


@pytest.mark.parametrize(
    ("mode", "state", "expected"),
    [
        ("CANCEL", "UP", (4, 2, GIB)),
        ("GANG,SUSPEND", "UP", (4, 0, 0)),
        ("OFF", "UP", (0, 0, 0)),
        ("REQUEUE", "DOWN", (0, 0, 0)),
    ],
)
def test_what_each_mode_frees(tmp_path, mode, state, expected):
    held = {"alloc": 4, "alloc_mem": 1024, "gres": "gpu:t4:2", "used": "gpu:t4:2"}
    nodes, jobs = [node(partitions="p,condo", **held)], [placed("n1", "cpu=4,mem=1G,gres/gpu=2")]
    points = points_of(tmp_path, nodes, jobs, mode, state)
    assert preemptible(fields(points, "slurm_cluster")) == expected
    assert fields(points, "slurm_gpu_type", type="t4")["gpus_preemptible"] == expected[1]


@pytest.mark.parametrize(("allocated", "others", "share"), [(8, 0, 5), (3, 0, 3), (8, 6, 2)])
def test_a_job_is_shared_out_evenly_as_far_as_each_node_allows(tmp_path, allocated, others, share):
    nodes = [node("n1", partitions="p,condo", alloc=allocated), node("n2", alloc=8)]
    jobs = [placed("n[1-2]", "cpu=10"), placed("n1", f"cpu={others}", partition="condo")]
    points = points_of(tmp_path, nodes, jobs)
    assert column(points, "slurm_partition", "partition", "cpus_preemptible") == {
        "p": 10,
        "condo": share,
    }


def test_it_is_never_more_than_is_allocated(tmp_path):
    draw = random.Random(8)
    nodes = [
        node(f"n{n}", partitions="p,condo"[: draw.choice((1, 7))], alloc=draw.randrange(9))
        for n in range(9)
    ]
    spans = (sorted(draw.sample(range(11), 2)) for _ in range(40))
    jobs = [placed(f"n[{a}-{b}]", f"cpu={draw.randrange(1, 9)}") for a, b in spans]
    for point in select(points_of(tmp_path, nodes, jobs), "slurm_partition"):
        assert 0 < point.fields["cpus_preemptible"] <= point.fields["cpus_allocated"]


def test_jobs_without_their_nodes_give_no_figure(tmp_path):
    points = points_of(tmp_path, [node(partitions="p,condo", alloc=1)], [job()])
    assert preemptible(fields(points, "slurm_cluster")) == (None, None, None)


@pytest.mark.parametrize(("kind", "is_asked"), [("preempt/none", False), ("preempt/qos", True)])
def test_a_cluster_without_preemption_pays_nothing(tmp_path, kind, is_asked):
    lines = (
        f"ClusterName=c PriorityType=x SelectTypeParameters=x PreemptType={kind}\nPartitionName=p"
    )
    (tmp_path / "no-slurm.conf").write_text(lines)
    note = f'echo "$*" >> {tmp_path}/asked'
    commands = fake_commands(tmp_path, squeue=note, sacctmgr=f"{note}; echo 'a||cluster'")
    for _ in range(2):
        points = collect(isolated(tmp_path, sections=["nodes", "jobs"], **commands))
    asked = (tmp_path / "asked").read_text()
    assert (asked.count("NodeList"), asked.count("show qos")) == (2 * is_asked, is_asked)
    assert ("cpus_preemptible" in fields(points, "slurm_cluster")) == is_asked


def test_which_qos_are_preemptible():
    rows = [("high", ["low", "mid"], "cluster"), ("low", [], "cancel"), ("mid", [], "cluster")]
    rows += [("own", [], "requeue,within"), ("safe", [], "cancel")]
    assert preemptible_qos(rows) == {"low": "cancel", "mid": "", "own": "requeue"}


@pytest.mark.parametrize(
    ("mode", "shows_within", "expected"),
    [
        ("within", True, {"q": "off"}),
        ("priority", True, {"q": "off"}),
        ("", False, {"q": "off"}),
        ("DISABLED", False, {}),
        ("CANCEL", False, {"q": "unknown"}),
    ],
)
def test_a_qos_that_no_other_lists(mode, shows_within, expected):
    assert preemptible_qos([("q", [], mode)], shows_within) == expected


def running(nodes, priority=1, het_job="N/A\x1dN/A", **more):
    return f"N/A\x1d{nodes}\x1d{priority}\x1d{het_job}\x1d{job(tres='cpu=2', **more)}"


@pytest.mark.parametrize(
    ("jobs", "cpus"),
    [
        ([running("n1", 500), running("n2", 501)], 2),
        ([placed("n1", "cpu=2")], None),
        ([running("n1", 1, "7\x1d7-8"), running("n2", 1, "7\x1d7-8")], 4),
        ([running("n1", 1, "7\x1d7-8"), running("n2", 501, "7\x1d7-8")], 0),
        ([running("n1", 1, "7\x1d7-8"), running("n2", 1, "7\x1d7-8", partition="condo")], 0),
        ([running("n1", 1, "7\x1d7-8"), running("n2", 1, "9\x1d9-10")], 0),
    ],
)
def test_exempt_priorities_and_heterogeneous_jobs(tmp_path, jobs, cpus):
    nodes = [node(name, partitions="p,condo", alloc=2) for name in ("n1", "n2")]
    points = points_of(tmp_path, nodes, jobs, PreemptParameters="min_exempt_priority=500")
    assert fields(points, "slurm_cluster").get("cpus_preemptible") == cpus


def test_features(tmp_path):
    nodes = [
        node("n1", features="ib,zen4"),
        node("n2", "DOWN", features="ib"),
        node("n3", features="IB"),
    ]
    points = replay(stage(tmp_path, nodes=nodes), sections="nodes", features=["ib", "none"])
    assert column(points, "slurm_feature", "feature", "cpus_configured") == {"ib": 16, "none": 0}
    assert fields(points, "slurm_feature", feature="ib")["cpus_free"] == 8


@pytest.mark.parametrize(("limit", "ratio"), [(80, 0.9), (60, 1.2), (0, None)])
def test_used_ratio(tmp_path, limit, ratio):
    text = (stage(tmp_path) / "limits.txt").read_text().replace("cpu=100(0)", f"cpu={limit}(72)")
    points = replay(stage(tmp_path, limits=text.splitlines()), sections="limits")
    assert fields(points, "slurm_limit", account="arts").get("used_ratio") == ratio


def test_nothing_is_preempted_on_a_draining_node(tmp_path):
    nodes = [node(state="MIXED+DRAIN", partitions="p,condo", alloc=4)]
    points = points_of(tmp_path, nodes, [placed("n1", "cpu=4")])
    assert fields(points, "slurm_cluster")["cpus_preemptible"] == 0
