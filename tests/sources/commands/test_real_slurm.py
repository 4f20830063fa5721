"""What only a real controller can show, checked against Slurm's own commands."""

import json
import re
import signal
import subprocess

import pytest

import slurm_collectors
from slurm_collectors.model.reasons import CAUSES

from ...lab.cluster import Cluster, node
from ...lab.daemon import wait_for
from ...lab.roots import ALL_RELEASES, BULLSEYE
from ...support import BIN, MIB, column, fields, isolated, run_cli, select, write_config

LAYOUT = [
    node("n0"),
    node("n1", more="Gres=gpu:a100:2,shard:8"),
    node("n2", more="CoreSpecCount=2 MemSpecLimit=1000"),
    node("n3").replace("IDLE", "FUTURE"),
    "PartitionName=p Nodes=n[0-2] Default=YES MaxTime=INFINITE",
]
ENFORCED = {"AccountingStorageEnforce": "limits,qos", "PrivateData": "jobs,usage"}


def layout_of(root):
    return [line.replace(",shard:8", "") for line in LAYOUT] if root == BULLSEYE else LAYOUT


@pytest.fixture(scope="module", params=ALL_RELEASES)
def cluster(request, database):
    root = ALL_RELEASES[request.param]
    with Cluster(root, database, layout_of(root), "small", ENFORCED) as cluster:
        for entity in (
            "qos capped GrpJobs=1 GrpWall=10",
            "account team GrpTRES=cpu=12,mem=20G GrpTRESRunMins=cpu=1000",
            "user user1,user2,user3 account=team qos=normal,capped",
        ):
            cluster.run(f"sacctmgr -i add {entity}")
        wait_for(lambda: "user3" in cluster.run("sshare -a"), "the associations")
        cluster.run(
            "scontrol create reservation reservationname=mine nodes=n2"
            " starttime=now duration=600 users=user2"
        )
        gres = "gpu:a100:1" if root == BULLSEYE else "shard:2"
        cluster.start_job("user1", f"-w n1 -n4 --mem=2G -t 10 -q capped --gres={gres}")
        cluster.start_job("user2", "--reservation=mine -n6 --mem=3G -t 20")
        cluster.queue_job("user1", "-n8 --mem=1G -t 5")
        wait_for(lambda: "AssocGrpCpuLimit" in cluster.run("squeue -h -o %r"), "the job's reason")
        yield cluster


def collect(cluster, folder, **keys):
    return slurm_collectors.collect(isolated(folder, **cluster.config, **keys))


def rpcs(cluster):
    """By type, without sdiag's own and those between the daemons."""
    rows = re.findall(r"(REQUEST_\w+) +\( *\d+\) count:(\d+)", cluster.run("sdiag"))
    return {name: int(count) for name, count in rows if name != "REQUEST_STATS_INFO"}


def rpcs_of(cluster, action):
    before = rpcs(cluster)
    action()
    return {k: n - before.get(k, 0) for k, n in rpcs(cluster).items() if n != before.get(k, 0)}


def test_a_default_collection_costs_at_most_ten_rpcs(cluster, tmp_path):
    # 20.11 needs sinfo to tell which busy nodes are reserved.
    most = 12 if cluster.root == BULLSEYE else 10
    # The collection's own sdiag is one more.
    assert sum(rpcs_of(cluster, lambda: collect(cluster, tmp_path)).values()) + 1 <= most


def test_the_controllers_settings_are_cached_where_there_is_no_slurm_conf(cluster, tmp_path):
    keys = isolated(tmp_path, cli={"bin_dir": str(cluster.bin_dir), "slurm_conf": "/absent"})
    first, second = (rpcs_of(cluster, lambda: slurm_collectors.collect(keys)) for _ in range(2))
    assert (first.pop("REQUEST_BUILD_INFO"), first["REQUEST_PING"]) == (1, 2)
    assert second == {**first, "REQUEST_PING": 1}


def test_local_node_asks_for_one_node(cluster, tmp_path):
    # Slurm works out what is allocated only when somebody asks for all nodes.
    cluster.run("scontrol show node")
    points = []
    keys = {"sections": "nodes,jobs,local_node", "run_on": "elsewhere", "node_name": "n1"}
    cost = rpcs_of(cluster, lambda: points.extend(collect(cluster, tmp_path, **keys)))
    calls = 2 if cluster.root == BULLSEYE else 1
    assert cost == {"REQUEST_NODE_INFO_SINGLE": calls, "REQUEST_PARTITION_INFO": calls}
    assert [(p.measurement, p.tags["cluster"], p.tags["node"]) for p in points] == [
        ("slurm_node", "small", "n1"),
        ("slurm_collector", "small", "n1"),
    ]
    detail = fields(collect(cluster, tmp_path, sections="node_detail"), "slurm_node", node="n1")
    for name in detail.keys() - {"load", "os_memory_used_bytes"}:
        assert points[0].fields[name] == detail[name], name


def test_limits_reservations_shards_and_set_asides(cluster, tmp_path):
    points = collect(cluster, tmp_path, sections="nodes,jobs,limits,reservations")
    limits = {
        (p.tags["account"] or p.tags["qos"], p.tags["kind"], p.tags["resource"]): p.fields
        for p in select(points, "slurm_limit")
    }
    assert all(each.pop("used_ratio") == each["used"] / each["limit"] for each in limits.values())
    assert limits.pop(("team", "tres", "cpu")) == {"limit": 12, "used": 10}
    assert limits.pop(("team", "tres", "mem")) == {"limit": 20480 * MIB, "used": 5120 * MIB}
    assert limits.pop(("capped", "jobs_running", "jobs")) == {"limit": 1, "used": 1}
    assert limits.pop(("capped", "wall_seconds", "jobs"))["limit"] == 600
    running = limits.pop(("team", "tres_running_seconds", "cpu"))
    assert running["limit"] == 60_000
    assert 0 < running["used"] <= (4 * 10 + 6 * 20) * 60
    assert not limits
    assert fields(points, "slurm_pending", cause="limit", reason="AssocGrpCpuLimit")["cpus"] == 8
    mine = fields(points, "slurm_reservation")
    assert (mine["jobs_running"], mine["cpus_running"]) == (1, 6)
    a100 = fields(points, "slurm_gpu_type", type="a100")
    shards = [a100.get(x) for x in ("shards_configured", "shards_allocated")]
    assert (a100["allocated"], shards) == (1, [None, None] if cluster.root == BULLSEYE else [8, 2])
    whole = fields(points, "slurm_cluster")
    assert (whole["nodes_configured"], whole["cpus_configured"]) == (3, 94)
    assert whole["memory_configured_bytes"] == 383_000 * MIB
    assert fields(points, "slurm_node_state", state="future") == {"nodes": 1}


def test_scheduler_and_fairshare_agree_with_slurms_commands(cluster, tmp_path):
    share = "sshare -nP -U -u user1 -o NormShares,RawUsage,FairShare"
    before, points, after = cluster.run(share), collect(cluster, tmp_path), cluster.run(share)
    ours = fields(points, "slurm_fairshare", user="user1")
    theirs = [[float(cell) for cell in text.split("|")] for text in (before, after)]
    assert [ours["norm_shares"], ours["raw_usage"], ours["fairshare"]] in theirs
    sdiag = cluster.run("sdiag")
    submitted = int(re.search(r"Jobs submitted: (\d+)", sdiag)[1])
    assert fields(points, "slurm_scheduler")["jobs_submitted_total"] == submitted
    calls = int(re.search(r"user2 +\( *3002\) count:(\d+)", sdiag)[1])
    assert fields(points, "slurm_rpc_user", user="user2")["calls_total"] == calls
    assert fields(points, "slurm_rpc", type="REQUEST_RESOURCE_ALLOCATION")["calls_total"] == 2


def as_user(uid, *argv):
    # The capabilities let that user enter the lab's folder and read this checkout.
    capabilities = "+sys_chroot,+dac_override"
    become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    become += [f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
    done = subprocess.run(
        [*become, BIN / "slurm-collectors", *argv], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + done.stdout
    return done


def test_private_data_is_flagged_for_an_ordinary_user_only(cluster, tmp_path):
    config = write_config(tmp_path, sections="nodes,jobs,fairshare", **cluster.config)
    cluster.run("sacctmgr -i modify user user3 set AdminLevel=Operator")
    wait_for(
        lambda: "=Operator" in cluster.run("scontrol show assoc_mgr flags=users"), "the change"
    )
    for uid, partial, running in ((3001, 1, 1), (3003, 0, 2), (0, 0, 2)):
        points = json.loads(as_user(uid, "collect", "--format=json", "--config", config).stdout)
        flags = {
            p["tags"]["section"]: p["fields"]["partial"] for p in points if "section" in p["tags"]
        }
        assert flags == {"nodes": 0, "jobs": partial, "fairshare": partial}
        assert points[0]["fields"]["jobs_running"] == running
        advice = as_user(uid, "doctor", "--config", config).stdout
        assert ("PrivateData" in advice and "AdminLevel=Operator" in advice) == bool(partial)


def test_the_callers_environment_filters_nothing(cluster, tmp_path, monkeypatch):
    for name in ("SQUEUE_USERS", "SQUEUE_PARTITION", "SLURM_CLUSTERS", "SLURM_TIME_FORMAT"):
        monkeypatch.setenv(name, "user3")
    assert fields(collect(cluster, tmp_path), "slurm_cluster")["jobs_running"] == 2


def test_free_text_from_a_real_controller_sets_no_field(cluster, tmp_path):
    text = "State=IDLE Gres=gpu:9 CPUAlloc=0 |é"
    cluster.run(
        [
            "scontrol",
            "update",
            "nodename=n1",
            "state=drain",
            f"reason={text}",
            f"comment={text}\nNodeName=n9",
        ]
    )
    try:
        points = collect(cluster, tmp_path, sections="nodes")
    finally:
        cluster.run("scontrol update nodename=n1 state=resume comment=none")
    assert fields(points, "slurm_node_problem", node="n1")["reason"] == text
    assert fields(points, "slurm_cluster")["cpus_unavailable"] == 28
    assert fields(points, "slurm_collector")["partial"] == 0


def test_a_frozen_controller_is_an_outage_under_the_same_name(cluster, tmp_path):
    # With no slurm.conf to read, the name must come from the last run.
    config = write_config(tmp_path, cli={"bin_dir": str(cluster.bin_dir), "slurm_conf": "/absent"})
    run_cli("collect", "--config", config)
    cluster.daemons["slurmctld"].send(signal.SIGSTOP)
    try:
        lines = run_cli("collect", "--config", config, "--timeout=1", status=1).stdout.splitlines()
    finally:
        cluster.daemons["slurmctld"].send(signal.SIGCONT)
    assert "daemon=slurmctld,role=primary up=0i,active=0i" in lines[0]
    lines = [line for line in lines if "daemon" not in line]
    assert len(lines) == 6
    assert all(re.match(r"slurm_collector,cluster=small,\S+ up=0i,last_success", x) for x in lines)
    run_cli("collect", "--config", config)


def test_every_reason_of_the_release_has_a_cause(cluster):
    library = next(cluster.root.path.glob("usr/lib/*/slurm-wlm/libslurmfull.so")).read_bytes()
    limit = rb"\0((?:Assoc(?:Grp|Max)|QOS(?:Grp|Max|Min)|Max\w+Per(?:Account|User)\b)\w*)(?=\0)"
    names = {name.decode() for name in re.findall(limit, library)}
    assert len(names) > 100
    assert {name for name in names if CAUSES.get(name) != "limit"} == set()


@pytest.mark.parametrize("release", ["20.11", "22.05", "26.05"])
def test_a_cluster_without_accounting_is_no_outage(database, release, tmp_path):
    bare = dict.fromkeys(("AccountingStorageType", "AccountingStorageTRES", "Licenses"))
    root = ALL_RELEASES[release]
    with Cluster(
        root, database, layout_of(root), "bare", {**bare, "PriorityType": "priority/basic"}
    ) as cluster:
        cluster.start_job(7001, "-w n1 -n1 --gres=gpu:a100:1")
        config = write_config(tmp_path, **cluster.config)
        first, second = (run_cli("collect", "--config", config) for _ in range(2))
        points = collect(cluster, tmp_path)
        advice = run_cli("doctor", "--config", config).stdout
    assert "fairshare is not supported" in first.stderr
    assert second.stderr == ""
    assert fields(points, "slurm_collector", section="fairshare") == {"unsupported": 1}
    assert fields(points, "slurm_cluster")["gpus_allocated"] == 1
    assert column(points, "slurm_user", "user", "cpus_running") == {"7001": 1}
    assert "gpus_running" not in fields(points, "slurm_user")
    assert "AccountingStorageTRES lacks gres/gpu" in advice
