"""What any user can put in the queue of a real controller that enforces no accounting."""

import pytest

import slurm_collectors
from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.federation import federation
from ..lab.roots import ALL_RELEASES, BULLSEYE, RELEASES
from ..staging import job
from ..support import (
    MIB,
    SLURM_SECTIONS,
    column,
    fields,
    isolated,
    replay,
    run_cli,
    select,
    write_config,
)

LAYOUT = [
    *(node(f"n{n}") for n in range(3)),
    *(f"PartitionName={name} Nodes=ALL Default=YES" for name in "qp"),
]


@pytest.fixture(scope="module", params=ALL_RELEASES)
def started(request, database):
    with Cluster(ALL_RELEASES[request.param], database, LAYOUT) as cluster:
        cluster.release = request.param
        for entity in ("qos high,low", "account team", "user user1 account=team qos=high,low"):
            cluster.run(f"sacctmgr -i add {entity}")
        wait_for(lambda: "user1" in cluster.run("sshare -a"), "the association")
        for name, host in (("one", "n1"), ("two", "n2")):
            cluster.run(
                f"scontrol create reservation reservationname={name} nodes={host}"
                " starttime=now duration=600 users=user1"
            )
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    for user in ("user1", "user2"):
        started.run(f"scancel -u {user}")
    wait_for(lambda: not started.run("squeue -h"), "an empty queue")


def hold(cluster, *options, user="user1"):
    cluster.run(["sbatch", "-H", "-o", "/dev/null", *options, "--wrap", "true"], user)


def by_each_source(cluster, folder, sections="jobs,reservations"):
    keys = isolated(folder, sections=sections, cluster=cluster.name, **cluster.config)
    yield slurm_collectors.collect(keys)
    if cluster.root != BULLSEYE:
        (folder / "token").write_text(cluster.token())
        rest = {"url": cluster.rest_url(), "token_file": str(folder / "token")}
        state = str(folder / "rest-state")
        yield slurm_collectors.collect({**keys, "source": "rest", "rest": rest, "state_dir": state})


def is_whole(points):
    health = [point.fields for point in select(points, "slurm_collector")]
    return {(each["up"], each["partial"], each["rows_rejected"]) for each in health} == {(1, 0, 0)}


def test_a_job_counts_once_in_each_thing_that_it_names(cluster, tmp_path):
    has_lists = cluster.release >= "24.11"
    hold(cluster, "--qos=HIGH", "--account=TEAM", "--partition=p,q,p")
    hold(cluster, "--qos=low,High,high" if has_lists else "--qos=low", "--reservation=one,two,one")
    hold(cluster, "--qos=low", "--reservation=two")
    for points in by_each_source(cluster, tmp_path):
        pending = {
            tag: column(points, f"slurm_{tag}", tag, "jobs_pending")
            for tag in ("qos", "account", "partition", "reservation")
        }
        assert pending == {
            "qos": {"high": 2 if has_lists else 1, "low": 2},
            "account": {"team": 3},
            "partition": {"p": 3, "q": 1},
            "reservation": {"one": 1, "two": 2},
        }
        assert fields(points, "slurm_cluster")["jobs_pending"] == 3
        assert is_whole(points)


def test_a_job_that_named_several_runs_in_one(cluster, tmp_path):
    qos = "LOW,high" if cluster.release >= "24.11" else "LOW"
    cluster.start_job("user1", f"-n2 -p p,q --qos={qos} --reservation=one,two")
    partition, qos, host = cluster.run("squeue -h -o '%P %q %N'").split()
    used = {"one": 2 * (host == "n1"), "two": 2 * (host == "n2")}
    for points in by_each_source(cluster, tmp_path):
        assert column(points, "slurm_qos", "qos", "cpus_running") == {qos.lower(): 2}
        by_partition = column(points, "slurm_partition", "partition", "cpus_running")
        assert {name: cpus for name, cpus in by_partition.items() if cpus} == {partition: 2}
        assert column(points, "slurm_reservation", "reservation", "cpus_running") in (used, {})


def test_text_forges_no_row_live_or_in_a_recording(cluster, tmp_path):
    row = job(user="victim", tres="cpu=999").lower().replace("running", "RUNNING")
    forged = "\n".join(
        [
            "a\x1fnormal\x1f(null)\x1fcpu=1\x1fNone\x1f",
            row,
            "x\x1f~0123456789ab\x1e~0123456789ab",
            "victim|victim||1|1|1|1|1|1|1",
            "QOS=victim(9) UsageRaw=0",
            "ReservationName=victim StartTime=1 ",
            row[: row.index("acct")] + "a",
        ]
    )
    # A user with an association would get its account in place of this one.
    texts = [f"--{key}={forged}" for key in ("account", "job-name", "comment")]
    hold(cluster, "-n2", *texts, user="user2")
    hold(cluster, "-n3", user="user2")
    assert "victim" in cluster.run("squeue -h -o %a")
    keys = {"sections": SLURM_SECTIONS, "node_name": "n0"}
    config = write_config(tmp_path, **keys, **cluster.config)
    run_cli("record", tmp_path / "raw", "--config", config)
    run_cli("record", tmp_path / "anonymous", "--anonymize", "--config", config)
    assert "victim" not in (tmp_path / "anonymous/jobs.txt").read_text()
    for points in (
        *by_each_source(cluster, tmp_path),
        *(replay(tmp_path / name, **keys) for name in ("raw", "anonymous")),
    ):
        whole = fields(points, "slurm_cluster")
        assert [whole[x] for x in ("jobs_running", "jobs_pending", "cpus_pending")] == [0, 2, 5]
        assert sorted(column(points, "slurm_account", "account", "cpus_pending").values()) == [2, 3]
        assert len(select(points, "slurm_user")) == 1
        assert not [point for point in points if "victim" in point.tags.values()]
        assert is_whole(points)


@pytest.mark.parametrize("size", ["9000000T", "8388608T", "99999999999999", "8000000000000T"])
def test_an_absurd_request_is_a_job_and_stops_no_zeros(cluster, tmp_path, size):
    collector = Collector(from_mapping(isolated(tmp_path, sections="jobs", **cluster.config)))
    cluster.start_job(None, "-n1 -J brief")
    collector.collect().points()
    cluster.run("scancel -n brief")
    wait_for(lambda: not cluster.run("squeue -h"), "the job to end")
    hold(cluster, f"--mem={size}")
    hold(cluster, "--mem=1G")
    points = collector.collect().points()
    assert column(points, "slurm_user", "user", "jobs_running") == {"root": 0, "user1": 0}
    for each in (points, *by_each_source(cluster, tmp_path)):
        whole = fields(each, "slurm_cluster")
        assert (whole["jobs_pending"], whole["memory_pending_bytes"]) == (2, 1024 * MIB)
        assert is_whole(each)


def test_in_a_federation_a_job_runs_on_one_cluster_and_waits_on_each(database, release, tmp_path):
    with federation(RELEASES[release], database) as (east, west):
        east.run("scontrol update partitionname=p state=down")
        east.run("salloc -Q --no-shell -n2", "user1")
        east.queue_job("user1", "--begin=now+1day -n3")
        wait_for(lambda: "PENDING" in west.run("squeue --local -h -o %T"), "the sibling's copy")
        assert "REVOKED" in east.run("squeue --local -a -h -t all -o %T")
        for cluster, running in ((east, 0), (west, 2)):
            (tmp_path / cluster.name).mkdir()
            for points in by_each_source(cluster, tmp_path / cluster.name, "jobs"):
                whole = fields(points, "slurm_cluster")
                assert (whole["cpus_running"], whole["cpus_pending"]) == (running, 3)
                assert fields(points, "slurm_job_state", state="other") == {"jobs": 0}
                assert is_whole(points)
