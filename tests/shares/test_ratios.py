"""The two ratios, the tables and the verdicts, on staged answers of sshare."""

import random

import pytest

from slurm_collectors.cli.show.share_words import figure, percent
from slurm_collectors.cli.show.shares import account_subtree, job_share_sentence, user_paths
from slurm_collectors.model.shares import ShareTree
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands.shares import parse_shares
from slurm_collectors.tables import Table

from ..staging import settings, stage
from ..support import replay, run_cli, snapshot_of
from .arithmetic import Association, cluster_shares, competitors, reported, summed_usage

# Ann's NormShares is 0.7 and her NormUsage 0.1, though she has only 2% of the cluster.
FIVE_TIMES_OVER = [
    "root||||0.000000|10000000||1.000000||",
    " big|||34|0.971429|9000000|0.900000|0.900000||1.079365",
    "  big|cy||1|1.000000|9000000|0.900000|1.000000|1.000000|1.000000",
    " small|||1|0.028571|1000000|0.100000|0.100000||0.285714",
    "  small|Ann||7|0.700000|1000000|0.100000|1.000000|0.333333|0.700000",
    "  small|bob||3|0.300000|0|0.000000|0.000000|0.666667|inf",
]


def points_of(folder, rows, **keys):
    return replay(stage(folder, shares=rows), sections="fairshare", **keys)


def snapshot_with(rows, fair_tree=True):
    snapshot = snapshot_of(shares=parse_shares(rows, SectionStatus()))
    snapshot.settings.fair_tree = fair_tree
    return snapshot


def lines_of(parts):
    lines = []
    for part in parts:
        if isinstance(part, Table):
            lines += [" ".join(str(cell) for cell in row).strip() for row in part.rows]
        else:
            lines.append(part.plain)
    return lines


def test_a_user_five_times_over_does_not_look_seven_times_under(tmp_path):
    recording = stage(tmp_path, shares=FIVE_TIMES_OVER)
    points = replay(recording, sections="fairshare")
    assert reported(points, "cluster_share_ratio")["small", "ann", ""] == pytest.approx(0.02)
    assert reported(points, "share_used_ratio")["small", "ann", ""] == pytest.approx(5)
    screen = run_cli("show", "--only", "fairshare", "--replay", recording).stdout
    rows = [" ".join(line.split()) for line in screen.splitlines()]
    assert "ann 7 2.0% 10.0% 5.0x over 0.333" in rows
    assert "bob 3 0.86% 0% unused 0.667" in rows


def test_an_idle_user_is_told_that_the_account_pulls_the_factor_down():
    assert lines_of(user_paths(snapshot_with(FIVE_TIMES_OVER), "BOB")) == [
        "small 1 2.9% 10.0% 3.5x over None 0.29 1",
        "bob 3 0.86% 0% unused 0.667 inf 0",
        "The factor is pulled down most at account small: within root it has 2.9% of the shares"
        " and 10.0% of the usage, which puts 1 of the cluster's 3 user associations ahead.",
    ]


def test_fair_tree_blames_no_level_that_is_over_and_still_ranks_first():
    # A `parent` account's children compete above it, and an empty account puts nobody ahead.
    rows = [
        "root||||0.000000|100||1.000000||",
        " empty|||9|0.900000|0|0.000000|0.000000||inf",
        " lab|||1|0.100000|100|1.000000|1.000000||0.100000",
        "  group|||parent|0.100000|100|1.000000|1.000000||",
        "   group|ann||1|0.500000|100|1.000000|1.000000|0.500000|0.500000",
        "  lab|bob||1|0.500000|0|0.000000|0.000000|1.000000|inf",
    ]
    snapshot = snapshot_with(rows)
    assert "most at user ann: within lab" in job_share_sentence(snapshot, "ann", "group", "p")
    assert "Nothing pulls" in job_share_sentence(snapshot, "bob", "lab", "p")
    assert job_share_sentence(snapshot, "bob", "group", "p") == ""


def test_the_fold_leaves_the_others_ratios_alone_and_gives_other_none(tmp_path):
    points = points_of(tmp_path, FIVE_TIMES_OVER, max_series_per_tag=2)
    shares = reported(points, "cluster_share_ratio")
    assert shares.keys() == {
        ("root", "", ""),
        ("big", "", ""),
        ("big", "cy", ""),
        ("small", "ann", ""),
    }
    assert shares["small", "ann", ""] == pytest.approx(0.02)


def test_an_unreadable_sibling_gives_no_wrong_share(tmp_path):
    rows = [*FIVE_TIMES_OVER[:-1], "  small|bob||3|oops|0|0.000000|0.000000|0.666667|inf"]
    shares = reported(points_of(tmp_path, rows), "cluster_share_ratio")
    assert ("small", "ann", "") not in shares
    assert shares["big", "cy", ""] == pytest.approx(34 / 35)


@pytest.mark.parametrize(
    ("fair_tree", "printed", "expected"),
    [(True, "0.500000", None), (False, "0.125000", 0.125)],
    ids=["fair_tree", "classic"],
)
def test_a_sibling_that_private_data_hides_gives_no_wrong_share(fair_tree, printed, expected):
    # A hidden account has 3 shares beside lab's 1.
    rows = [
        "root||||0.000000|100||1.000000||",
        " lab|||1|0.250000|50|0.500000|0.500000||0.500000",
        f"  lab|ann||1|{printed}|50|0.500000|1.000000|0.500000|0.500000",
        f"  lab|bob||1|{printed}|0|0.000000|0.000000|1.000000|inf",
    ]
    snapshot = snapshot_with(rows, fair_tree)
    snapshot.health["fairshare"] = SectionStatus(private_data=("usage",))
    assert ShareTree(snapshot).cluster_share(snapshot.shares[2]) == expected


def test_a_hidden_tree_gives_no_share_with_too_few_digits(tmp_path):
    rows = ["a|ann||1|0.000002|5|0.000001|0.1|0.5|0", "b|ann||1|0.250000|9|0.500000|0.5|0.25|0"]
    recording = stage(tmp_path, shares=rows, settings=settings(PriorityFlags="NO_FAIR_TREE"))
    points = replay(recording, sections="fairshare")
    assert reported(points, "share_used_ratio") == {("b", "ann", ""): 2}
    assert "is hidden or missing" in lines_of(user_paths(snapshot_with(rows), "ann"))[-1]


def random_tree(chance, account="root", above="", depth=0):
    """Yields each association with its depth, in sshare's order."""
    choices = ["parent", "0", "1", "3", "40", "1000000"]
    shares = chance.choice(choices) if above else ""
    yield depth, Association(account, "", "", above, shares)
    # This user leaves no account without a child that has shares.
    yield depth + 1, Association(account, "keeper", "", account, "2")
    for partition in chance.sample(["", "cpu", "gpu"], chance.randrange(4)):
        yield depth + 1, Association(account, "ann", partition, account, chance.choice(choices))
    for number in range(chance.randrange(4 - depth)):
        yield from random_tree(chance, f"{account}{number}", account, depth + 1)


@pytest.mark.parametrize("seed", range(25))
def test_the_competing_leaves_divide_the_whole_cluster(tmp_path, seed):
    chance = random.Random(seed)
    nested = list(random_tree(chance))
    tree = [row for _, row in nested]
    usage = summed_usage(tree, {row.key: chance.randrange(10**9) for row in tree if row.user})
    total = usage["root", "", ""]
    rows = []
    for depth, row in nested:
        figures = f"{row.shares}|0|{usage[row.key]}|{usage[row.key] / total:f}|0||"
        rows.append(f"{' ' * depth}{'|'.join(row.key)}|{figures}")
    points = points_of(tmp_path, rows)

    shares = reported(points, "cluster_share_ratio")
    expected = {key: float(share) for key, share in cluster_shares(tree).items()}
    assert shares == pytest.approx(expected, rel=1e-9, abs=0)
    assert sum(share for key, share in shares.items() if key[1]) == pytest.approx(1)
    assert sum(shares[row.key] for row in competitors(tree, "root")) == pytest.approx(1)
    used = {key: usage[key] / total / share for key, share in expected.items() if share}
    assert reported(points, "share_used_ratio") == pytest.approx(used, rel=1e-9, abs=0)


def test_no_usage_at_all(tmp_path):
    rows = ["root||||0.000000|0||1.000000||", " root|ann||1|1.000000|0|0.000000|0.000000|1.0|inf"]
    assert reported(points_of(tmp_path, rows), "share_used_ratio") == {("root", "ann", ""): 0}
    assert "no usage yet" in job_share_sentence(snapshot_with(rows), "ann", "root", "p")


@pytest.mark.parametrize(("shares", "expected"), [("1", 0.5**1001), ("parent", 1 / 1001)])
def test_a_tree_that_is_a_thousand_deep(tmp_path, shares, expected):
    rows = ["root||||0|9||1||"]
    above = "root"
    for depth in range(1, 1001):
        rows.append(f"{' ' * depth}{above}|bob||1|0.5|0|0|0|1.0|inf")
        rows.append(f"{' ' * depth}a{depth}|||{shares}|0.5|9|1.0|1.0||0.5")
        above = f"a{depth}"
    rows.append(f"{' ' * 1001}{above}|ann||1|0.5|9|1.0|1.0|0.001|0.5")
    if shares == "1":
        rows.append(f"{' ' * 1001}{above}|bob||1|0.5|0|0|0|1.0|inf")
    points = points_of(tmp_path, rows, max_series_per_tag=5000)
    share = reported(points, "cluster_share_ratio")["a1000", "ann", ""]
    assert share == pytest.approx(expected, rel=1e-9, abs=0)
    snapshot = snapshot_with(rows)
    assert len(lines_of(user_paths(snapshot, "ann"))) <= 12
    assert len(lines_of(account_subtree(snapshot, "a1"))) <= 20


def test_an_account_shows_its_most_used_branches_and_counts_the_rest():
    rows = ["root||||0|210000000||1||", " lab|||1|1|210000000|1.0|1.0||1.0"]
    for number in range(1, 21):
        rows.append(f"  lab|u{number}||1|0.05|{number}000000|{number / 210:f}|0.1|0.5|1.0")
    rows.append("  idle|||1|0.05|0|0|0||inf")
    lines = lines_of(account_subtree(snapshot_with(rows), "LAB", max_rows=3))
    assert [line.split()[0] for line in lines[:3]] == ["lab", "u19", "u20"]
    assert lines[3].startswith("Left out: 1 account and 18 user associations")
    assert "u20 9.5% 5,555.6" in lines
    # 1 + 2 + ... + 15 is 120 of 210.
    assert lines[-1] == "The other 15 users used 57.1%."


def test_a_user_with_many_associations_gets_those_with_jobs_first():
    rows = ["root||||0|6||1||"]
    for number in (1, 2, 3):
        rows.append(f" a{number}|||1|0.3|{number}|0.1|0.1||1.0")
        rows.append(f"  a{number}|ann||1|1.0|{number}|0.1|1.0|0.5|1.0")
    parts = list(user_paths(snapshot_with(rows), "ann", accounts_with_jobs={"a1"}))
    assert [part.rows[0][0] for part in parts if isinstance(part, Table)] == ["a1", "a3"]
    assert parts[-1].plain.startswith("Left out: 1 more association")


def test_a_path_with_no_account_above_names_the_users_account():
    rows = ["root||||0|6||1||", " root|ann||1|1.0|6|1.0|1.0|1.0|1.0"]
    path, _verdict = user_paths(snapshot_with(rows), "ann")
    assert [row[0] for row in path.rows] == ["ann in root"]


def test_only_what_is_left_out_of_a_subtree_is_counted():
    rows = ["root||||0|6||1||", " lab|||1|1|6|1.0|1.0||1.0"]
    rows += [f"  lab|u{number}||1|0.3|{number}|0.1|0.1|0.5|1.0" for number in (1, 2, 3)]
    lines = lines_of(account_subtree(snapshot_with(rows), "lab", max_rows=2))
    assert lines[2].startswith("Left out: 2 user associations, ")


def test_nothing_small_is_written_as_zero():
    assert [percent(ratio) for ratio in (1, 0.1234, 0.00031, 0)] == [
        "100.0%",
        "12.3%",
        "0.031%",
        "0%",
    ]
    chance = random.Random(1)
    for _ in range(1000):
        number = 10 ** chance.uniform(-30, 3)
        written = figure(number, 3).replace(",", "")
        assert float(written) == pytest.approx(number, rel=0.05, abs=0)
