import random

import pytest

from ..staging import NOW, node, partition, settings, stage
from ..support import MIB, column, fields, replay, select

BUCKETS = ("allocated", "unavailable", "reserved", "powered_down", "stranded", "planned", "free")


def points_of(folder, *nodes, config=None, **answers):
    recording = stage(folder, nodes=nodes, jobs=[], **answers)
    return replay(recording, sections=["nodes", "node_detail"], **(config or {}))


@pytest.mark.parametrize(
    ("gres", "used", "expected"),
    [
        ("gpu:a100:4(S:0-1),gpu:t4:2", None, {"a100": (4, 0), "t4": (2, 0)}),
        ("gpu:a100:4", "gpu:a100:3(IDX:0,2-3)", {"a100": (4, 3)}),
        ("gpu:4", "gpu:(null):1(IDX:0)", {"untyped": (4, 1)}),
        ("gpu:4(S:0,1)", "gpu:2(IDX:N/A)", {"untyped": (4, 2)}),
        ("(null)", "gpu:0,shard:0", {}),
        ("(null)", None, {}),
        ("gpu:h200_1g.18gb:7", "gpu:h200_1g.18gb:0(IDX:N/A)", {"h200_1g.18gb": (7, 0)}),
        ("gpu:a40:2,shard:a40:8", "gpu:a40:1(IDX:0),shard:a40:2(-/4,2/4)", {"a40": (2, 2)}),
        ("gpu:a40:2,shard:8", "gpu:a40:0(IDX:N/A),shard:(null):3(0/4,3/4)", {"a40": (2, 1)}),
        ("gpu:a40:2,shard:8", "gpu:a40:0,shard:5", {"a40": (2, 2)}),
        ("gpu:a:1,gpu:b:1,shard:8", "gpu:a:0,gpu:b:0,shard:1(0/4,1/4)", {"a": (1, 0), "b": (1, 1)}),
        ("gpu:v100:2,mps:v100:200", "gpu:v100:0,mps:v100:50(50/100,0/100)", {"v100": (2, 1)}),
        ("gpu:t4:2,gpumem:t4:no_consume:16G", "gpu:t4:0,gpumem:t4:0", {"t4": (2, 0)}),
        ("gpu:a100:2(S:0),gpu:a100:2(S:1)", "gpu:a100:3(IDX:0-2)", {"a100": (4, 3)}),
        ("gpu:A100:4,shard:16", "gpu:A100:1(IDX:2),shard:A100:2(IDX:0-1)", {"a100": (4, 3)}),
        ("gpu:2080:4", "gpu:1", {"2080": (4, 1)}),
    ],
)
def test_gres(tmp_path, gres, used, expected):
    points = points_of(tmp_path, node(gres=gres, used=used))
    types = {
        p.tags["type"]: (p.fields["configured"], p.fields["allocated"])
        for p in select(points, "slurm_gpu_type")
    }
    assert types == expected
    assert fields(points, "slurm_cluster")["gpus_configured"] == sum(
        n for n, _ in expected.values()
    )


def test_shards_and_mig_are_reported_apart(tmp_path):
    shared = node("n1", gres="gpu:a40:2,shard:a40:8", used="gpu:a40:1(IDX:0),shard:a40:2(-/4,2/4)")
    points = points_of(
        tmp_path, shared, node("n2", gres="gpu:h200_1g.18gb:7", used="gpu:h200_1g.18gb:3")
    )
    a40, cluster = fields(points, "slurm_gpu_type", type="a40"), fields(points, "slurm_cluster")
    assert (a40["shards_configured"], a40["shards_allocated"]) == (8, 2)
    assert "mps_configured" not in a40
    assert (cluster["gpus_mig_configured"], cluster["gpus_mig_allocated"]) == (7, 3)


@pytest.mark.parametrize(
    ("slurm", "state", "bucket"),
    [
        ("MIXED", "mixed", "free"),
        ("MIXED+DRAIN", "draining", "unavailable"),
        ("IDLE+DRAIN", "drained", "unavailable"),
        ("DOWN+NOT_RESPONDING", "down", "unavailable"),
        ("MIXED+NOT_RESPONDING", "not_responding", "unavailable"),
        ("IDLE*", "not_responding", "unavailable"),
        ("MIXED+FAIL", "failing", "unavailable"),
        ("IDLE+DRAIN+INVALID_REG", "invalid", "unavailable"),
        ("DOWN+REBOOT_ISSUED", "rebooting", "unavailable"),
        ("MIXED+REBOOT_REQUESTED", "mixed", "free"),
        ("IDLE+MAINTENANCE+RESERVED", "maintenance", "unavailable"),
        ("MIXED+RESERVED", "reserved", "reserved"),
        ("IDLE+CLOUD+POWERED_DOWN", "powered_down", "powered_down"),
        ("IDLE+POWERING_DOWN", "powering_down", "powered_down"),
        ("MIXED+NOT_RESPONDING+POWERING_UP", "powering_up", "powered_down"),
        ("IDLE+DRAIN+POWERED_DOWN", "drained", "unavailable"),
        ("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING", "not_responding", "unavailable"),
        ("IDLE*+CLOUD+POWER", "not_responding", "unavailable"),
        ("IDLE+NOT_RESPONDING+POWERING_DOWN", "not_responding", "unavailable"),
        ("IDLE+POWER_UP+POWERED_DOWN+NOT_RESPONDING", "powered_down", "powered_down"),
        ("MIXED+POWERED_DOWN+NOT_RESPONDING", "powered_down", "powered_down"),
        ("IDLE+CLOUD+POWER_DOWN+NOT_RESPONDING+POWERING_UP", "powering_up", "powered_down"),
        ("DOWN+CLOUD+POWERED_DOWN+NOT_RESPONDING", "down", "unavailable"),
        ("DOWN+NOT_RESPONDING+POWERING_UP", "down", "unavailable"),
        ("IDLE+POWER_DOWN", "powering_down", "powered_down"),
        ("MIXED+POWER_DOWN", "mixed", "free"),
        ("MIXED+DRAIN+POWER_DOWN", "draining", "unavailable"),
        ("IDLE+DYNAMIC_NORM", "idle", "free"),
        ("MIXED+PLANNED", "mixed", "planned"),
        ("IDLE+PLANNED", "planned", "planned"),
        ("IDLE+BLOCKED", "blocked", "stranded"),
        ("MIXED+COMPLETING", "completing", "stranded"),
        ("MIXED+NEVER_MET", "mixed", "free"),
        ("NEVER_MET", "unknown", "unavailable"),
    ],
)
def test_states(tmp_path, slurm, state, bucket):
    points = points_of(tmp_path, node(state=slurm, alloc=2, gres="gpu:4", used="gpu:1"))
    cluster = fields(points, "slurm_cluster")
    assert (cluster["cpus_allocated"], cluster[f"cpus_{bucket}"]) == (2, 6)
    assert (cluster["gpus_allocated"], cluster[f"gpus_{bucket}"]) == (1, 3)
    states = column(points, "slurm_node_state", "state", "nodes")
    assert (states[state], sum(states.values())) == (1, 1)
    assert bool(select(points, "slurm_node_problem")) == (bucket == "unavailable")


def test_future_nodes_and_what_the_system_keeps_are_not_configured(tmp_path):
    kept = node("n1", effective=6, spec="CoreSpecCount=2 CPUSpecList=0-1 MemSpecLimit=1024 ")
    points = points_of(tmp_path, kept, node("n2", state="FUTURE"))
    cluster = fields(points, "slurm_cluster")
    assert (cluster["nodes_configured"], cluster["nodes_idle"], cluster["cpus_configured"]) == (
        1,
        1,
        6,
    )
    assert cluster["memory_configured_bytes"] == 7168 * MIB
    assert fields(points, "slurm_node_state", state="future") == {"nodes": 1}


def test_partitions(tmp_path):
    nodes = (
        node("two", partitions="p,shut"),
        node("none", partitions=""),
        node("x", partitions="shut"),
    )
    partitions = [partition("p"), partition("shut", "DOWN"), partition("bare")]
    points = points_of(tmp_path, *nodes, partitions=partitions)
    cluster = fields(points, "slurm_cluster")
    assert [cluster[f"cpus_{x}"] for x in ("configured", "free", "unavailable")] == [24, 8, 16]
    assert column(points, "slurm_partition", "partition", "cpus_configured") == {
        "p": 8,
        "shut": 16,
        "bare": 0,
    }
    assert column(points, "slurm_partition", "partition", "cpus_free")["p"] == 8
    shut = fields(points, "slurm_partition", partition="shut")
    assert (shut["cpus_free"], shut["cpus_unavailable"], shut["nodes_idle"]) == (0, 16, 0)
    assert column(points, "slurm_partition", "partition", "up") == {"p": 1, "shut": 0, "bare": 1}


@pytest.mark.parametrize(
    ("left", "select_type", "config", "bucket"),
    [
        (511, "CR_CORE_MEMORY", {}, "stranded"),
        (512, "CR_CORE_MEMORY", {}, "free"),
        (0, "CR_CORE", {}, "free"),
        (1023, "CR_CPU_MEMORY", {"stranded_memory": "1G"}, "stranded"),
    ],
)
def test_memory_strands_only_where_it_is_scheduled(tmp_path, left, select_type, config, bucket):
    busy = node(state="MIXED", alloc=1, alloc_mem=8192 - left)
    points = points_of(
        tmp_path, busy, config=config, settings=settings(SelectTypeParameters=select_type)
    )
    assert fields(points, "slurm_cluster")[f"cpus_{bucket}"] == 7


def test_live_figures_are_absent_when_slurm_has_none(tmp_path):
    known = node("known", free=192).replace("CurrentWatts=0", "CurrentWatts=310")
    points = points_of(tmp_path, known, node("silent", free="N/A", load="N/A"))
    live = {"load": 0.5, "os_memory_used_bytes": 8000 * MIB, "watts": 310}
    assert live.items() <= fields(points, "slurm_node", node="known").items()
    assert not live.keys() & fields(points, "slurm_node", node="silent").keys()


def test_free_text_sets_no_field(tmp_path):
    forged = 'State=IDLE CPUAlloc=7 Gres=gpu:99 Partitions=x RealMemory=1 "a|b," \udcff'
    tail = f" Reason={forged} [root@{NOW - 90}] Comment={forged}\nsecond line\nNodeName=ghost"
    points = points_of(
        tmp_path, node(state="DOWN", os=forged, features=forged, tail=tail), node("n2")
    )
    cluster = fields(points, "slurm_cluster")
    assert [cluster[x] for x in ("cpus_unavailable", "cpus_free", "gpus_configured")] == [8, 8, 0]
    assert fields(points, "slurm_node_problem") == {
        "active": 1,
        "age_seconds": 90,
        "state": "down",
        "reason": forged.replace("\udcff", "\\xff"),
    }
    assert fields(points, "slurm_collector", section="nodes")["rows_rejected"] == 0


def test_buckets_always_sum_to_what_is_configured(tmp_path):
    chance = random.Random(7)
    flags = ["", "+DRAIN", "+RESERVED", "+PLANNED", "+POWERED_DOWN", "+COMPLETING", "+ODD"]
    nodes = [
        node(
            f"n{number}",
            chance.choice(["IDLE", "MIXED", "ALLOCATED", "DOWN"]) + chance.choice(flags),
            "gpu:x:4",
            f"gpu:x:{chance.randrange(6)}",
            chance.choice(["p", "p,q", "q", ""]),
            alloc=chance.randrange(12),
            alloc_mem=chance.randrange(10000),
        )
        for number in range(300)
    ]
    points = points_of(tmp_path, *nodes, partitions=[partition("p"), partition("q", "DRAIN")])
    assert fields(points, "slurm_cluster")["cpus_configured"] == 300 * 8
    for point in (p for p in points if "cpus_configured" in p.fields):
        for name in ("cpus_{}", "gpus_{}", "memory_{}_bytes"):
            parts = [point.fields[name.format(bucket)] for bucket in BUCKETS]
            assert min(parts) >= 0
            assert sum(parts) == point.fields[name.format("configured")]


@pytest.mark.parametrize(
    ("cpus", "spec", "left"),
    [
        (8, "CoreSpecCount=2 ", 6),
        (16, "CoreSpecCount=2 ", 12),
        (8, "CPUSpecList=0-2,7 ", 4),
        (8, "", 8),
    ],
)
def test_20_11_names_only_the_cores_that_are_set_aside(tmp_path, cpus, spec, left):
    row = node(cpus=cpus, spec=spec).replace(f" CPUEfctv={cpus}", "")
    points = replay(stage(tmp_path, nodes=[row]), sections="nodes")
    assert fields(points, "slurm_cluster")["cpus_configured"] == left


def test_a_type_with_no_free_gpu_has_none_on_any_node(tmp_path):
    points = points_of(tmp_path, node(state="DOWN", gres="gpu:a100:4"))
    assert fields(points, "slurm_gpu_type")["free_max_per_node"] == 0


def test_local_node_alone_has_this_node_and_no_other(tmp_path):
    for sections in ("local_node", "nodes,local_node"):
        points = replay(stage(tmp_path), sections=sections)
        name = (tmp_path / "recording/local_node.txt").read_text().partition("|")[0]
        assert [point.tags["node"] for point in select(points, "slurm_node")] == [name]


def test_nodes_of_one_kind_keep_their_own_figures(tmp_path):
    points = points_of(
        tmp_path,
        node("n1", "MIXED+DRAIN", alloc=3, alloc_mem=5, load="2.00", tail=" Reason=fan"),
        node("n2", "MIXED+DRAIN", alloc=9, alloc_mem=9000, load="N/A"),
    )
    assert column(points, "slurm_node", "node", "cpus_allocated") == {"n1": 3, "n2": 8}
    assert "load" not in fields(points, "slurm_node", node="n2")
    assert "reason" not in fields(points, "slurm_node_problem", node="n2")
    # What one node holds past its size is not taken from what the other has left.
    cluster = fields(points, "slurm_cluster")
    assert (cluster["cpus_allocated"], cluster["cpus_unavailable"]) == (11, 5)
    assert cluster["memory_unavailable_bytes"] == (8192 - 5) * MIB
