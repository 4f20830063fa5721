"""The views of a user, an account and a partition, against Slurm's own commands."""

import pytest

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import RELEASES
from ..support import run_cli, write_config
from .screens import piped, table

LAYOUT = [
    *(node(f"c{n:02}", 4) for n in range(1, 17)),
    "PartitionName=low Nodes=c[01-16] Default=YES PriorityJobFactor=1",
    "PartitionName=high Nodes=c[01-16] PriorityJobFactor=100",
]
SETTINGS = {
    "AccountingStorageEnforce": "limits",
    # With only this factor, no priority changes while the tests run.
    "PriorityWeightPartition": 10000,
    "PriorityWeightFairshare": 0,
}
ACCOUNTING = [
    "account science grptres=cpu=500",
    "account physics parent=science",
    "account arts",
    "user user1 account=physics maxjobs=1",
    "user user2 account=science",
    "user user3 account=arts",
    "user user4 account=arts",
]
REASON = "NHC: /scratch is not mounted, and remounting it failed three times; see ticket 4711"


@pytest.fixture(scope="module", params=["22.05", "26.05"])
def cluster(request, database):
    """Job 1 runs on 12 nodes and job 2 on one. MaxJobs holds job 3, and 4 to 6 wait for room."""
    with Cluster(RELEASES[request.param], database, LAYOUT, settings=SETTINGS) as started:
        for entity in ACCOUNTING:
            started.run(f"sacctmgr -i add {entity}")
        wait_for(lambda: "user4" in started.run("sshare -a -n"), "the associations")
        started.start_job("user1", "-w c[01-12] -N12 --ntasks-per-node=4 --mem=1G")
        started.start_job("user2", "-w c13 -n2 --mem=1G")
        started.run(["scontrol", "update", "nodename=c[14-16]", "state=drain", f"reason={REASON}"])
        started.queue_job("user1", "-n1")
        wait_for(lambda: "AssocMaxJobsLimit" in started.run("squeue -h -o %r"), "MaxJobs", 90, 0.5)
        started.queue_job("user3", "-p low,high -N1 -n4 --nice=50")
        started.queue_job("user3", "-p low -N1 -n4")
        started.queue_job("user2", "-p low -N1 -n4 --nice=20")
        wait_for(lambda: _have_reasons(started), "each job's reason", 90, 0.5)
        yield started


def _have_reasons(cluster):
    return "None" not in cluster.run("squeue -h -t PD -o %r")


@pytest.fixture
def show(cluster, tmp_path):
    config = write_config(tmp_path, **cluster.config)
    return lambda *options: piped("--config", config, *options)


def test_the_plain_screen_has_sinfos_hostlist_and_the_large_job(cluster, show):
    hostlist, reason = cluster.run("sinfo -h -R -o %N|%E").strip().split("|")
    lines = show()
    (row,) = table(lines, "Problem nodes")
    assert row.startswith(f"{hostlist} 3 drained ")
    assert row.endswith(reason)
    assert table(lines, "Very large jobs") == ["1 user1 low 12 48 0 running"]


def test_a_user_has_the_job_that_waits_and_the_limit_that_holds_it(show):
    lines = show("--user", "user1")
    assert lines[0] == "User user1 on lab: 1 job running, 1 pending (0 eligible)"
    assert table(lines, "Running in") == ["low physics normal 1 48 0 12 1"]
    (row,) = table(lines, "Why jobs wait")
    assert row.startswith("AssocMaxJobsLimit 1 1 0 ")
    assert row.endswith(" 3")
    assert any(line.startswith("physics ") for line in table(lines, "Fair-share"))
    assert any("MaxJobs " in line and " 1 1" in line for line in lines)
    assert any("GrpTRES cpu 500 50" in line for line in lines)


def test_an_account_has_what_squeue_lists_for_its_subtree(cluster, show):
    cpus = cluster.run("squeue -h -A science,physics -t R -o %u|%C").split()
    rows = [row.split() for row in table(show("--account", "science"), "Users")]
    assert sorted(f"{row[0]}|{row[1]}" for row in rows) == sorted(cpus)
    assert any("GrpTRES cpu 500 50" in line for line in show("--account", "physics"))


def test_a_partition_has_sinfos_cpus_and_sprios_order(cluster, show):
    allocated, idle, other, total = cluster.run("sinfo -h -p low -o %C").strip().split("/")
    lines = show("--partition", "low")
    cpus = {row.split()[0]: int(row.split()[1]) for row in table(lines, "Buckets")}
    assert cpus["allocated"] == int(allocated)
    assert cpus["free"] + cpus.get("planned", 0) == int(idle)
    assert cpus["unavailable"] == int(other)
    assert cpus["(total)"] == int(total)

    in_sprio = [row.split("|") for row in cluster.run("sprio -h -o %i|%r|%Y").split()]
    priorities = {job: priority for job, partition, priority in in_sprio if partition == "low"}
    head = [row.split() for row in table(lines, "Head of the queue")]
    # Job 4 has by far the highest priority in `high`, and the lowest here.
    assert [(row[0], row[2]) for row in head] == [(job, priorities[job]) for job in "564"]


@pytest.mark.parametrize("subject", ["--user user1", "--account science", "--partition low"])
def test_a_recording_and_slurmrestd_give_the_same_jobs(cluster, show, tmp_path, subject):
    headline = show(*subject.split())[0]
    run_cli("record", tmp_path / "kept", "--config", write_config(tmp_path, **cluster.config))
    assert piped("--replay", tmp_path / "kept", *subject.split())[0] == headline

    (tmp_path / "token").write_text(cluster.token())
    rest = {"url": cluster.rest_url(), "token_file": str(tmp_path / "token")}
    config = write_config(tmp_path, "rest.yaml", source="rest", rest=rest)
    lines = piped("--config", config, *subject.split())
    if "Without the whole tree" in " ".join(lines):
        # slurmrestd 22.05 has no shares. Only user2's jobs name `science` itself.
        assert lines[0] == "Account science on lab: 1 job running, 1 pending (1 eligible)"
    else:
        assert lines[0] == headline
