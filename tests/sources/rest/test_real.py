"""Against a real slurmrestd of each release."""

import signal
import time

import pytest

from slurm_collectors import collect
from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.rest import tokens

from ...lab.cluster import Cluster, node
from ...lab.daemon import wait_for
from ...lab.roots import RELEASES
from ...support import column, fields, isolated, replay, run_cli, write_config
from ..agreement import assert_agreement, awkward_cluster, values_of

pytestmark = pytest.mark.lab

# Every difference from the commands. docs/reference/sources.md lists the same.
NO_QUEUE_FLAG = ["slurm_scheduler.rpc_queue_enabled"]
BEFORE_41 = [
    "slurm_rpc.pending",
    "slurm_scheduler.backfill_cycle_max_seconds",
    *NO_QUEUE_FLAG,
]
NO_TABLE_MEAN = ["slurm_scheduler.backfill_table_size_mean"]
FORCED = {
    ("22.05", None): [
        "slurm_*fairshare.*",
        "slurm_collector.* * fairshare",
        "slurm_rpc.pending",
        "slurm_scheduler.backfill_depth_last",
        "slurm_scheduler.backfill_depth_tried_last",
    ],
    ("24.11", "v0.0.40"): BEFORE_41 + NO_TABLE_MEAN,
    ("24.11", "v0.0.41"): NO_QUEUE_FLAG,
    ("24.11", None): NO_QUEUE_FLAG,
    ("26.05", "v0.0.43"): NO_QUEUE_FLAG,
    ("26.05", "v0.0.44"): NO_QUEUE_FLAG,
    ("26.05", None): NO_QUEUE_FLAG,
}
NO_FUTURE_NODES = [
    "slurm_*node_state.nodes * future",
    "slurm_collector.rows * node*",
]
# With no `/conf`, a type that Gres spells with capitals does not show as tracked.
NO_ZEROS_FOR_A100 = ["slurm_*gpu_type.pending* * a100"]
FORCED_WHEN_AWKWARD = {
    "22.05": [
        *NO_FUTURE_NODES,
        *NO_ZEROS_FOR_A100,
        # Its FUTURE node could as well be a hidden cloud node.
        "slurm_collector.partial * node*",
        # MemSpecLimit is not given.
        "*.memory_configured_bytes",
        "*.memory_unavailable_bytes",
        "*.memory_allocated_ratio",
    ],
    "24.11": NO_FUTURE_NODES + NO_ZEROS_FOR_A100,
    "26.05": NO_FUTURE_NODES,
}


def rest_keys(cluster, folder, token=None, **rest):
    (folder / "token").write_text(token or cluster.token())
    rest = {"url": cluster.rest_url(), "token_file": str(folder / "token"), **rest}
    return isolated(folder, source="rest", rest=rest, node_name="a3")


@pytest.mark.parametrize(("name", "version"), FORCED)
def test_the_points_are_those_of_the_commands(references, tmp_path, name, version):
    cluster = references(name)
    if version == "v0.0.40":
        wait_for(lambda: "Mean table size" in cluster.run("sdiag"), "a backfill cycle", 90, 1)
    config = rest_keys(cluster, tmp_path, api_version=version)
    assert_agreement(cluster, config, FORCED[name, version])


def test_the_local_node_is_that_of_the_commands(reference, tmp_path):
    assert_agreement(reference, rest_keys(reference, tmp_path), [], ["local_node"])
    config = {**rest_keys(reference, tmp_path), "sections": ["local_node"], "node_name": "a/b c"}
    assert Collector(from_mapping(config)).collect().failures
    failures = Collector(from_mapping({**config, "node_name": "stranger"})).collect().failures
    assert "set node_name" in failures["local_node"]


def test_the_qos_that_v0_0_38_cannot_describe_come_from_sacctmgr(database, tmp_path):
    layout = [node("c01"), "PartitionName=all Nodes=ALL"]
    settings = {"PreemptType": "preempt/qos", "PreemptMode": "CANCEL"}
    with Cluster(RELEASES["22.05"], database, layout, settings=settings) as cluster:
        # With two clusters slurmrestd cannot name its own, so the settings come from scontrol.
        cluster.run("sacctmgr -i add cluster other")
        cluster.run("sacctmgr -i add qos low preemptmode=requeue")
        cluster.run("sacctmgr -i add qos high preempt=low,normal")
        keys = {**rest_keys(cluster, tmp_path), **cluster.config, "sections": ["nodes", "jobs"]}
        snapshot = Collector(from_mapping(keys)).collect().snapshot
    assert snapshot.preemptible_qos == {"low": "requeue", "normal": ""}


def test_an_awkward_cluster_then_private_data_then_an_outage(database, release, tmp_path):
    with awkward_cluster(RELEASES[release], database) as cluster:
        config = rest_keys(cluster, tmp_path)
        health = Collector(from_mapping(config)).collect().snapshot.health
        assert "SLURM_BITSTR_LEN=0" in health["jobs"].partial
        cluster.daemons.pop("slurmrestd").stop(signal.SIGKILL)
        cluster.env["SLURM_BITSTR_LEN"] = "0"
        cluster.rest_url()

        sections = ["nodes", "jobs", "node_detail"]
        assert_agreement(cluster, config, FORCED_WHEN_AWKWARD[release], sections)
        points = collect(config)
        assert column(points, "slurm_user", "user", "jobs_running")["4321"] == 1
        assert fields(points, "slurm_cluster")["gpus_running"] == 6

        if release == "26.05":
            assert_agreement(cluster, config, [], ["fairshare"])
            cluster.run("sacctmgr -i add user user5 account=root adminlevel=operator")
            for user, is_partial in (("user1", 1), ("user5", 0)):
                (folder := tmp_path / user).mkdir()
                points = collect(rest_keys(cluster, folder, cluster.token(user)))
                assert fields(points, "slurm_collector", section="jobs")["partial"] == is_partial

        cluster.daemons["slurmctld"].stop(signal.SIGKILL)
        points = collect({**config, "timeout": 2, "sections": ["nodes", "jobs", "scheduler"]})
        assert {(point.measurement, point.tags["cluster"]) for point in points} == {
            ("slurm_collector", "awkward")
        }
        assert [point.fields["up"] for point in points] == [0, 0, 0]


def test_what_slurmrestd_lacks_comes_from_the_commands_or_is_reported_once(references, tmp_path):
    cluster = references("22.05")
    keys = {**rest_keys(cluster, tmp_path), "sections": ["fairshare", "limits", "licenses"]}
    path = write_config(tmp_path, **keys)
    first, second = (run_cli("collect", "--config", path) for _ in range(2))
    assert first.stderr.count("is not supported here") == 2
    assert second.stderr == ""
    assert "section=fairshare unsupported=1i" in second.stdout

    points = collect({**keys, **cluster.config})
    assert fields(points, "slurm_fairshare", user="user2")["raw_shares"] == 30
    assert fields(points, "slurm_limit", account="arts")["limit"] == 100


def test_a_unix_socket(reference, tmp_path):
    folder = reference.folder / "run"
    folder.mkdir()
    folder.chmod(0o777)
    path = folder / "rest"
    reference.start_slurmrestd("socket", f"unix:{path}", path.exists)
    try:
        config = rest_keys(reference, tmp_path, url=f"unix://{path}")
        wait_for(lambda: not Collector(from_mapping(config)).collect().failures, "the socket")
        assert fields(collect(config), "slurm_cluster")["cpus_allocated"] == 127
    finally:
        reference.daemons.pop("socket").stop(signal.SIGKILL)


def test_a_wrong_token_is_named_as_the_cause(reference, tmp_path):
    token = reference.token() + "x"
    config = {**rest_keys(reference, tmp_path, token), "sections": ["nodes", "jobs", "scheduler"]}
    done = run_cli("collect", "--debug", "--config", write_config(tmp_path, **config), status=1)
    assert done.stderr.count("check the token") == done.stdout.count("up=0i") == 3
    assert token[:-10] not in done.stdout + done.stderr


@pytest.mark.parametrize("renewed", ["in time", "after a refusal"])
def test_collections_carry_on_across_a_tokens_expiry(reference, tmp_path, monkeypatch, renewed):
    if renewed == "after a refusal":
        # As if our clock were far behind the controller's.
        monkeypatch.setattr(tokens, "EXPIRY_MARGIN", -3600)
    command = f"sh -c '{reference.bin_dir}/scontrol token lifespan=3 | tee -a {tmp_path}/issued'"
    rest = {"url": reference.rest_url(), "token_command": command}
    config = isolated(tmp_path, source="rest", rest=rest, sections=["licenses"])
    collector = Collector(from_mapping(config))
    assert not collector.collect().failures
    time.sleep(4.1)
    assert not collector.collect().failures

    first, *later = (tmp_path / "issued").read_text().split()
    assert later
    failures = Collector(from_mapping(rest_keys(reference, tmp_path, first))).collect().failures
    assert "the token has expired" in failures["jobs"]


def test_a_recording_replays_and_holds_no_token(reference, tmp_path):
    keys, folder = rest_keys(reference, tmp_path), tmp_path / "recording"
    run_cli("record", folder, "--config", write_config(tmp_path, **keys))
    signature = (tmp_path / "token").read_bytes().rpartition(b".")[2]
    for path in (*folder.iterdir(), *(tmp_path / "state").glob("*")):
        assert signature not in path.read_bytes()
        assert b"jwt_key" not in path.read_bytes()
    values = values_of(replay(folder))
    assert values["slurm_cluster.cpus_free", "lab"] == 229
    assert values["slurm_cluster.jobs_pending", "lab"] == 57
