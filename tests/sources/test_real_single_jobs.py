"""The queue, a job's request and its priority factors, from a real controller."""

import os
import re
from unittest import mock

import pytest

import slurm_collectors
from slurm_collectors.model.queue import find_job, waiting_in

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import ALL_RELEASES, BULLSEYE
from ..support import MIB, fields, isolated, run_cli, write_config
from .single_jobs import outline, read_queue

LAYOUT = [
    *(node(f"host{n}", 4, more="Features=secretrack,fast") for n in range(1, 5)),
    node("card", 4, more="Gres=gpu:a100:4"),
    "PartitionName=low Nodes=host[1-4],card Default=YES PriorityJobFactor=1",
    "PartitionName=top Nodes=host[1-4] PriorityJobFactor=4",
]
# No factor changes with time. Of the 20 CPUs, each that a job asks for in `low` weighs 100.
SETTINGS = {
    "PriorityWeightFairshare": 0,
    "PriorityWeightPartition": 4000,
    "PriorityWeightTRES": "CPU=2000",
    "SchedulerParameters": "sched_interval=1,bf_interval=1",
}
NAME = "secretname\n7\x1f~0123456789ab8\x1f\x1b[31m|"
# With each job's JobId. The first two take every CPU.
RUNNING = ["-w host[1-4] -N4 -n16 --mem=1G -t 90", "-w card -n4 --mem=1G --gres=gpu:1"]  # 1, 2
PENDING = [
    ["-N2-4", "-n4", "--mem=1G", "-t", "1-2", "--nice=50", "-C", "secretrack&fast", "-x", "host4"],
    ["-p", "low,top", "-n8", "--mem-per-cpu=1500", "-J", NAME, "-L", "matlab:2"],  # 4
    ["-n1", "-w", "card", "--gres=gpu:a100:3", "--mem=1G", "--comment=secret", "-D/secret"],  # 5
    ["-H", "-N5", "-n20", "--array=1-99:2%5"],  # 6
    ["-H", "-n1", ":", "-n2"],  # 7, 8
    ["-d", "afterok:1", "--exclusive"],  # 9
    ["-H", "-J", "ended"],  # 10
]
IDS = ["1", "2", "3", "4", "5", "6_[1-99:2%5]", "7+0", "7+1", "9"]


@pytest.fixture(scope="module", params=ALL_RELEASES)
def cluster(request, database):
    root = ALL_RELEASES[request.param]
    settings = dict(SETTINGS)
    if root == BULLSEYE:
        # It skips the first id.
        settings["FirstJobId"] = 0
    with Cluster(root, database, LAYOUT, settings=settings) as cluster:
        for options in RUNNING:
            cluster.start_job("user1", options)
        for options in PENDING:
            cluster.run(["sbatch", "-o", "/dev/null", *options, "--wrap", "true"], "user2")
        cluster.run("scancel 10")

        def is_settled():
            reasons = cluster.run("squeue -h -j 3,4,5,9 -o %r")
            is_tried = cluster.run("squeue -h -j 3,4 -S i -o %D").split() == ["3", "2"]
            return is_tried and "None" not in reasons and "Dependency" in reasons

        wait_for(is_settled, "each job's reason", 90, 0.5)
        yield cluster


@pytest.fixture(params=["live", "recorded", "anonymized"])
def reading(request, cluster, tmp_path):
    keys = isolated(tmp_path, **cluster.config)
    if request.param == "live":
        return read_queue(keys)
    options = ["--anonymize"] if request.param == "anonymized" else []
    config = write_config(tmp_path, sections=["jobs"], **cluster.config)
    done = run_cli("record", tmp_path / "out", *options, "--config", config)
    assert "not recorded" not in done.stderr
    assert "left out" not in done.stderr
    return read_queue(isolated(tmp_path), tmp_path / "out")


def test_the_queue_the_requests_and_the_factors(reading):
    snapshot, lookup = reading
    jobs = {job.id: job for job in snapshot.queue}
    assert sorted(jobs) == IDS
    assert [jobs[name].raw_id for name in IDS] == list(range(1, 10))
    assert [jobs[name].count for name in IDS] == [1, 1, 1, 1, 1, 50, 1, 1, 1]
    # Of the 2 to 4 nodes that job 3 asks for, 3 have its features and are not excluded.
    assert [jobs[name].group.nodes for name in IDS] == [4, 1, 3, 2, 1, 5, 1, 1, 1]
    assert [jobs[name].group.job_id for name in IDS] == IDS
    assert [jobs[name].priority for name in ("3", "5", "7+1")] == [1350, 1100, 0]
    assert jobs["9"].reason_text == "Dependency"
    assert [job.id for job in waiting_in(snapshot.queue, "low")] == ["4", "3", "5"]
    assert [job.id for job in find_job(snapshot.queue, "6_97")] == ["6_[1-99:2%5]"]

    (ranged,) = lookup.requests("3").records
    assert (ranged.nodes, ranged.time_limit, ranged.nice) == (3, 26 * 3600, 50)
    assert (ranged.min_memory, ranged.each.cpus, ranged.time_used) == (1024 * MIB, 4, 0)
    assert ranged.over_subscribe == "OK"
    (running,) = lookup.requests("1").records
    assert (running.slurm_state, running.end - running.start) == ("RUNNING", 90 * 60)
    (named,) = lookup.requests("4").records
    assert (named.partitions, named.licenses) == (("low", "top"), "matlab:2")
    assert named.min_memory == 1500 * MIB
    (gpus,) = lookup.requests("5").records
    assert (gpus.each.gpus, gpus.tres_per_node.endswith("gpu:a100:3")) == (3, True)
    (waiting,) = lookup.requests("9").records
    assert (waiting.dependency, waiting.over_subscribe) == ("afterok:1(unfulfilled)", "NO")
    (tasks,) = lookup.requests("6_3").records
    assert tasks.array_throttle == 5
    assert [job.slurm_state for job in lookup.requests("10").records] == ["CANCELLED"]
    assert [job.raw_id for job in lookup.requests("7+1").records] == [8]
    assert [job.id for job in lookup.requests("8").records] == ["7+1"]
    assert sorted(job.id for job in lookup.requests("7").records) == ["7+0", "7+1"]
    for unknown in ("999", "6_4", "7+2", "0", "9999999999", "-u", "1,2", ""):
        assert lookup.requests(unknown).records == [], unknown

    factors = lookup.priorities([1, 3, 4, 6, 9]).records
    assert sorted(
        (row.raw_id, row.partition, row.priority, row.partition_factor, row.tres, row.nice)
        for row in factors
    ) == [
        (3, "low", 1000 + 400 - 50, 1000, {"cpu": 400}, 50),
        (4, "low", 1000 + 800, 1000, {"cpu": 800}, 0),
        # `top` has 16 CPUs.
        (4, "top", 4000 + 1000, 4000, {"cpu": 1000}, 0),
    ]
    assert lookup.priorities([6]).records == []


def test_text_is_kept_whole_and_anonymized_whole(cluster, tmp_path):
    snapshot, lookup = read_queue(isolated(tmp_path, **cluster.config))
    assert [job.name for job in lookup.requests("4").records] == [NAME]
    (ranged,) = lookup.requests("3").records
    assert ranged.features == "secretrack&fast"
    assert ranged.excluded_nodes == ("host4" if snapshot.settings.version >= "24.05" else "")
    assert lookup.requests("5").records[0].required_nodes == "card"
    assert lookup.requests("1").records[0].node_list == "host[1-4]"

    config = write_config(tmp_path, **cluster.config)
    run_cli("record", tmp_path / "out", "--anonymize", "--config", config)
    text = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert not re.findall(r"secret|host[\[1-4]|\bcard|user[12]|\b300[12]\b|\x1b", text)
    _, lookup = read_queue(isolated(tmp_path), tmp_path / "out")
    held = lookup.requests("1").records[0].node_list.split(",")
    assert len(held) == 4
    assert all(f"NodeName={name} " in text for name in held)
    assert lookup.requests("3").records[0].features == "feature-1&feature-2"


def test_each_source_gives_the_same_queue_and_the_largest_eligible_job(cluster, tmp_path):
    commands = isolated(tmp_path, cluster="lab", **cluster.config)
    sources = [commands]
    if cluster.root != BULLSEYE:
        (tmp_path / "token").write_text(cluster.token())
        rest = {"url": cluster.rest_url(), "token_file": str(tmp_path / "token")}
        alone = isolated(tmp_path, cluster="lab", source="rest", rest=rest)
        _, lookup = read_queue(alone)
        assert lookup.priorities([3]).status.error == (
            "that needs sprio, and this host reads rest without Slurm's commands"
        )
        _, lookup = read_queue({**alone, **cluster.config})
        assert [row.priority for row in lookup.priorities([3]).records] == [1350]
        sources.append(alone)
    expected = outline(read_queue(commands)[0])
    for keys in sources:
        assert outline(read_queue(keys)[0]) == expected
        points = slurm_collectors.collect({**keys, "sections": ["jobs", "nodes"]})
        # The held array is larger than any of them.
        largest = fields(points, "slurm_cluster")
        assert [largest[f"pending_largest_{x}"] for x in ("nodes", "cpus", "gpus")] == [3, 8, 3]
        assert fields(points, "slurm_partition", partition="top")["pending_largest_gpus"] == 0
        assert "pending_largest_cpus" not in fields(points, "slurm_user", user="user1")


def test_the_callers_environment_filters_nothing(cluster, tmp_path, monkeypatch):
    for name in ("SQUEUE_USERS", "SQUEUE_PARTITION", "SLURM_CLUSTERS", "SPRIO_FORMAT"):
        monkeypatch.setenv(name, "other")
    _, lookup = read_queue(isolated(tmp_path, **cluster.config))
    assert len(lookup.requests("3").records) == 1
    assert len(lookup.priorities([3]).records) == 1


def test_private_data_hides_another_users_job_as_if_there_were_none(database, release, tmp_path):
    settings = {**SETTINGS, "PrivateData": "jobs"}
    with Cluster(ALL_RELEASES[release], database, LAYOUT, settings=settings) as cluster:
        cluster.start_job(None, "-N5 -n20")
        for user in ("user1", "user2"):
            cluster.queue_job(user, "-n1")
        with mock.patch.dict(os.environ, SLURM_JWT=cluster.token("user1")):
            snapshot, lookup = read_queue(isolated(tmp_path, **cluster.config))
            assert [each.id for each in snapshot.queue] == ["2"]
            assert [len(lookup.requests(name).records) for name in "23"] == [1, 0]
            assert [row.raw_id for row in lookup.priorities([2, 3]).records] == [2]
