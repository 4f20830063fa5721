"""The ratios and the verdicts on real clusters, under each algorithm, with staged usage."""

import struct

import pytest

from slurm_collectors.cli.show.share_levels import Levels
from slurm_collectors.cli.show.shares import job_share_sentence
from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.commands.shares import SHARES
from slurm_collectors.sources.io import LiveIO

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import RELEASES
from ..staging import settings, stage
from ..support import isolated, replay, run_cli, write_config
from .arithmetic import Association, cluster_shares, reported, summed_usage

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ALGORITHMS = {
    "fair_tree": "",
    "classic": "PriorityFlags=NO_FAIR_TREE",
    "depth_oblivious": "PriorityFlags=DEPTH_OBLIVIOUS",
}
ACCOUNTING = [
    "account science fairshare=19",
    "account arts fairshare=80",
    "account guests fairshare=0",
    "account physics parent=science fairshare=30",
    "account life parent=science fairshare=7",
    "account bio parent=life fairshare=parent",
    "account tiny parent=arts fairshare=1",
    "user user1 account=physics fairshare=7",
    "user user2 account=physics fairshare=3",
    "user user3 account=physics fairshare=parent",
    "user user3 account=bio fairshare=70",
    "user user2 account=bio fairshare=parent",
    "user user4 account=arts partition=cpu fairshare=1000000",
    "user user4 account=arts partition=gpu fairshare=3000000",
    "user user5 account=tiny fairshare=1",
    "user user6 account=guests fairshare=1",
]
USAGE = {
    ("physics", "user1", ""): 199_600_000,
    ("physics", "user2", ""): 400_000,
    ("physics", "user3", ""): 50_000_000,
    ("bio", "user3", ""): 20_000_000,
    ("arts", "user4", "cpu"): 600_000_000,
    ("arts", "user4", "gpu"): 119_999_900,
    ("tiny", "user5", ""): 100,
    ("guests", "user6", ""): 10_000_000,
}


@pytest.fixture(scope="module", params=["22.05", "26.05"])
def cluster(request, database):
    layout = [node("n1"), "PartitionName=cpu Nodes=n1", "PartitionName=gpu Nodes=n1"]
    frozen = {"PriorityDecayHalfLife": 0, "PriorityUsageResetPeriod": "NONE"}
    with Cluster(RELEASES[request.param], database, layout, settings=frozen) as cluster:
        for entity in ACCOUNTING:
            cluster.run(f"sacctmgr -i add {entity}")
        cluster.run("sacctmgr -i modify account life set fairshare=parent")
        cluster.run("sacctmgr -i add coordinator account=physics names=user2")
        cluster.release = request.param
        cluster.plain_conf = cluster.conf.read_text()
        yield cluster


def listed(cluster):
    """sacctmgr's associations, by their ids."""
    columns = "id,account,user,partition,parentname,share"
    tree = {}
    for line in cluster.run(f"sacctmgr -nP show assoc format={columns}").splitlines():
        number, account, user, partition, parent, shares = line.split("|")
        above = account if user else parent
        tree[int(number)] = Association(account, user, partition, above, shares)
    return tree


def packed(text):
    return struct.pack("!I", len(text) + 1) + text.encode() + b"\0"


def restart(cluster, algorithm):
    """Starts slurmctld anew with USAGE in its state file, since sacctmgr can only set usage to 0.

    Usage is private throughout, which hides nothing from root.
    """
    controller = cluster.daemons["slurmctld"]
    controller.stop(timeout=60)
    state = cluster.folder / "state/assoc_usage"
    # The protocol's version and the time.
    content = state.read_bytes()[:10]
    for number, association in listed(cluster).items():
        if association.key in USAGE:
            # The id, RawUsage, the usage by TRES, and the wall time.
            content += struct.pack("!I", number) + packed(f"{USAGE[association.key]:f}")
            content += packed("1=0") + struct.pack("!I", 0)
    state.write_bytes(content)
    cluster.conf.write_text(f"{cluster.plain_conf}PrivateData=usage\n{ALGORITHMS[algorithm]}\n")
    controller.start()

    def is_worked_out():
        return cluster.run("sshare -nP -A science -o NormUsage").split() == ["0.270000"]

    wait_for(is_worked_out, "slurmctld to work out fair-share", timeout=120)

    def has_had_a_second_pass():
        rows = cluster.run("sshare -anP -o User,FairShare").split()
        (row,) = [row for row in rows if row.startswith("user1|")]
        return float(row.partition("|")[2]) < 0.5

    if algorithm == "depth_oblivious":
        # It adds up the siblings' NormUsage, of which the first pass has only set some. Until the
        # next PriorityCalcPeriod, even a heavy user may have a factor of 1.
        wait_for(has_had_a_second_pass, "the second pass of DEPTH_OBLIVIOUS", 240, 1)


@pytest.fixture(scope="module", params=ALGORITHMS)
def algorithm(request, cluster):
    restart(cluster, request.param)
    return request.param


def collected(folder, **keys):
    config = from_mapping(isolated(folder, sections="fairshare", **keys))
    return Collector(config, LiveIO()).collect()


def through_rest(cluster, folder, version):
    folder.mkdir()
    token = folder / "token"
    token.write_text(cluster.token())
    token.chmod(0o600)
    rest = {"url": cluster.rest_url(), "token_file": str(token), "api_version": version}
    return collected(folder, source="rest", rest=rest).points()


def test_priority_basic_has_no_fair_share_through_any_source(database, tmp_path):
    layout = [node("n1"), "PartitionName=cpu Nodes=n1"]
    basic = {"PriorityType": "priority/basic"}
    with Cluster(RELEASES["26.05"], database, layout, settings=basic) as cluster:
        points = collected(tmp_path, **cluster.config).points()
        for version in ("v0.0.44", "v0.0.45"):
            points += through_rest(cluster, tmp_path / version, version)
    assert [point.fields for point in points] == [{"unsupported": 1}] * 3


def assert_arithmetic(cluster, points):
    tree = list(listed(cluster).values())
    shares = cluster_shares(tree)
    usage = summed_usage(tree, USAGE)
    assert reported(points, "raw_usage") == usage
    total = usage["root", "", ""]
    used = {key: usage[key] / total / share for key, share in shares.items() if share}
    del used["root", "", ""]
    expected = {key: float(share) for key, share in shares.items()}
    assert reported(points, "cluster_share_ratio") == pytest.approx(expected, rel=1e-9, abs=0)
    assert reported(points, "share_used_ratio") == pytest.approx(used, rel=1e-9, abs=0)
    # 19% for science, 30% of that for physics, and 70% of that for the user.
    assert used["physics", "user1", ""] == pytest.approx(0.1996 / 0.0399)
    assert len(tree) - len(shares) == 4


def test_the_ratios_agree_with_sacctmgr(cluster, algorithm, tmp_path):
    points = collected(tmp_path, **cluster.config).points()
    assert_arithmetic(cluster, points)
    if algorithm != "fair_tree":
        # Here Slurm's own NormShares is of the whole cluster.
        printed = reported(points, "norm_shares")
        for key, share in reported(points, "cluster_share_ratio").items():
            if key != ("root", "", ""):
                assert share == pytest.approx(printed[key], abs=1e-6), key
    if cluster.release == "26.05":
        # Only the newer of the two serves the settings.
        for version in ("v0.0.44", "v0.0.45"):
            assert_arithmetic(cluster, through_rest(cluster, tmp_path / version, version))


def test_the_verdicts_agree_with_the_factors(cluster, algorithm, tmp_path):
    snapshot = collected(tmp_path, **cluster.config).snapshot
    levels = Levels(snapshot)
    users = [share for share in snapshot.shares if share.user]
    for user in users:
        path = levels.path(user)
        if algorithm == "fair_tree":
            ahead = sum(levels.users_ahead(level) or 0 for level in path)
            assert ahead == len([other for other in users if other.fairshare > user.fairshare])
        elif levels.effective_over_share(user) is not None:
            factor = 2 ** -levels.effective_over_share(user)
            assert factor == pytest.approx(user.fairshare, abs=1e-4)

    def sentence(user, account, partition="cpu"):
        return job_share_sentence(snapshot, user, account, partition)

    assert "most at user user4 (cpu)" in sentence("user4", "arts")
    assert "user4 (gpu) in arts" in sentence("user4", "arts", "gpu")
    assert "most at" not in sentence("user4", "arts", "gpu")
    assert "account guests" in sentence("user6", "guests")
    assert "no shares" in sentence("user6", "guests")
    if algorithm == "fair_tree":
        # Ahead of science are root's own user, and the three associations in arts.
        assert (
            "account science: within root it has 19.0% of the shares and 27.0% of the usage,"
            in (sentence("user1", "physics"))
        )
        assert "puts 4 of the cluster's 10" in sentence("user1", "physics")
        assert "ranks first in science" in sentence("user2", "bio")
    else:
        assert "account physics: it has 5.7% of the cluster's shares and 25.0% of its usage" in (
            sentence("user1", "physics")
        )
        assert "has the factor of science" in sentence("user2", "bio")


def test_the_table(cluster, algorithm, tmp_path):
    config = write_config(tmp_path, **cluster.config)
    screen = run_cli("show", "--only", "fairshare", "--config", config).stdout
    rows = [" ".join(line.split()) for line in screen.splitlines()]
    for start in (
        "user1 7 4.0% 20.0% 5.0x over",
        "user3 parent - 5.0% -",
        "user4 (gpu) 3,000,000 60.0% 12.0% 5.0x under",
        "user5 1 0.000020% 0.000010% 2.0x under",
        "guests 0 0% 1.0% no share",
    ):
        assert any(row.startswith(start) for row in rows), f"{start}:\n{screen}"


@pytest.mark.parametrize("viewer", ["user1", "user2"], ids=["user", "coordinator"])
def test_private_data_leaves_the_ratios_right_or_absent(cluster, algorithm, viewer, tmp_path):
    rows = cluster.run(list(SHARES), user=viewer).splitlines()
    flags = ALGORITHMS[algorithm].partition("=")[2]
    recording = stage(tmp_path, shares=rows, settings=settings(PriorityFlags=flags))
    points = replay(recording, sections="fairshare")
    assert ("physics", "user1", "") in reported(points, "raw_usage")
    shares = reported(points, "cluster_share_ratio")
    if algorithm == "fair_tree":
        assert shares == {}
        return
    expected = cluster_shares(list(listed(cluster).values()))
    assert shares == pytest.approx({key: float(expected[key]) for key in shares}, abs=1e-6)
    assert reported(points, "share_used_ratio")["physics", "user1", ""] == pytest.approx(
        0.1996 / 0.0399
    )
