"""Short and false answers, and names with capitals, from a real Slurm 24.11."""

import re

import pytest

from slurm_collectors import collect

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import RELEASES
from ..support import column, fields, isolated, select
from .rest.test_real import rest_keys

pytestmark = [pytest.mark.lab, pytest.mark.slow]

LAYOUT = [
    node("first"),
    node("second"),
    "PartitionName=open Nodes=first Default=YES",
    "PartitionName=closed Nodes=second State=DOWN",
]
LOGIN = "AnnLee"
UID = 3101


class CasePreservingCluster(Cluster):
    def _write_files(self):
        super()._write_files()
        with (self.folder / "slurmdbd.conf").open("a") as file:
            file.write("Parameters=PreserveCaseUser\n")


@pytest.fixture(scope="module")
def classic(database):
    settings = {"PriorityFlags": "NO_FAIR_TREE"}
    with Cluster(RELEASES["24.11"], database, LAYOUT, settings=settings) as cluster:
        yield cluster


def add_user_with_capitals(cluster):
    cluster.root.add_users({LOGIN: UID})
    cluster.run("sacctmgr -i add account lab")
    cluster.run(f"sacctmgr -i add user {LOGIN} account=lab GrpJobs=5")
    cluster.start_job(UID, "-n1")


def assert_one_spelling(cluster, folder):
    sections = ["jobs", "fairshare", "limits", "scheduler"]
    for source in ("cli", "rest"):
        keys = {**rest_keys(cluster, folder), **cluster.config}
        points = collect({**keys, "source": source, "sections": sections})
        for measurement in ("slurm_user", "slurm_fairshare", "slurm_limit", "slurm_rpc_user"):
            users = {point.tags["user"] for point in select(points, measurement)}
            assert {user for user in users if user.lower() == "annlee"} == {"annlee"}, measurement


def test_one_spelling_though_slurmdbd_drops_the_capitals(classic, tmp_path):
    add_user_with_capitals(classic)
    assert "annlee" in classic.run("sshare -a -n -o user").split()
    assert classic.run("squeue -h -o %u").split() == [LOGIN]
    assert_one_spelling(classic, tmp_path)


def test_one_spelling_with_preserve_case_user(database, tmp_path):
    with CasePreservingCluster(RELEASES["24.11"], database, LAYOUT) as cluster:
        add_user_with_capitals(cluster)
        assert LOGIN in cluster.run("sshare -a -n -o user").split()
        assert_one_spelling(cluster, tmp_path)
        # Even so, slurmdbd takes the other spelling for the same user.
        cluster.run("sacctmgr -i add user annlee account=lab", check=False)
        assert len(cluster.run("sacctmgr -nP show assoc account=lab format=user").split()) == 1


def test_slurmrestd_gives_no_classic_factor_where_sshare_has_one(classic, tmp_path):
    printed = float(classic.run("sshare -n -P -U -u root -o FairShare"))
    assert printed > 0
    from_commands = collect(isolated(tmp_path, sections=["fairshare"], **classic.config))
    assert fields(from_commands, "slurm_fairshare", user="root")["fairshare"] == printed
    from_rest = collect({**rest_keys(classic, tmp_path), "sections": ["fairshare"]})
    expected = fields(from_commands, "slurm_fairshare", user="root").keys() - {"fairshare"}
    assert fields(from_rest, "slurm_fairshare", user="root").keys() == expected
    assert "level_fs" not in expected
    assert fields(from_rest, "slurm_collector")["partial"] == 1


def test_a_node_has_its_own_partitions_over_rest(classic, tmp_path):
    keys = {**rest_keys(classic, tmp_path), "sections": ["local_node"], "node_name": "second"}
    found = fields(collect(keys), "slurm_node")
    assert (found["cpus_free"], found["cpus_unavailable"]) == (0, 32)


def test_a_user_who_comes_after_the_two_hundredth_is_counted(classic, tmp_path):
    def ping_as(uids):
        ping = "chroot --userspec=+$uid:+$uid --groups= / scontrol ping"
        classic.run(["sh", "-c", f"for uid in {' '.join(map(str, uids))}; do {ping}; done"])

    def users_listed():
        return len(re.findall(r"count:", classic.run("sdiag").partition("by user")[2]))

    classic.run("sdiag --reset")
    ping_as(range(5001, 5200))
    wait_for(lambda: users_listed() == 200, "a full table")
    ping_as([6000] * 7)
    assert "6000)" not in classic.run("sdiag")
    for source in ("cli", "rest"):
        keys = {**rest_keys(classic, tmp_path), **classic.config}
        points = collect({**keys, "source": source, "sections": ["scheduler"]})
        assert column(points, "slurm_rpc_user", "user", "calls_total")["_other"] == 7
        assert fields(points, "slurm_collector")["partial"] == 0
