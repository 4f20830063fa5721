"""The account tree, filters and ranking."""

import pytest

from slurm_collectors import usage_report
from slurm_collectors.errors import ConfigError

from ..support import run_cli
from .site import job

PARENTS = {"science": "root", "physics": "science", "lab": "physics", "arts": "root"}


@pytest.fixture
def staged(stand_in):
    stand_in.cluster.parents = dict(PARENTS)
    stand_in.stage(
        job("2025-02-01", 1, "user1", "science"),
        job("2025-02-01", 2, "user1", "physics", partition="cpu"),
        job("2025-02-01", 4, "user2", "lab", qos="high"),
        job("2025-02-01", 8, "user2", "arts", gpus={"a100": 1}),
        job("2025-02-01", 16, "user3", "unlisted"),
    )
    stand_in.sync("2025-02-02", since="2025-02-01")
    return stand_in


@pytest.mark.parametrize(
    ("by", "asked", "expected"),
    [
        ("account", {"depth": 1}, {"arts": 8, "science": 7, "unlisted": 16}),
        ("account", {"depth": 2}, {"arts": 8, "physics": 6, "science": 1, "unlisted": 16}),
        ("account", {"account": "Physics"}, {"lab": 4, "physics": 2}),
        ("user", {"account": "science"}, {"user1": 3, "user2": 4}),
        ("user", {"account": ["lab", "arts"]}, {"user2": 12}),
        ("qos", {"account": "root"}, {"high": 4, "normal": 27}),
        ("account", {"user": "user1,user3", "partition": "gpu"}, {"science": 1, "unlisted": 16}),
        ("account", {"qos": "HIGH", "depth": 1}, {"science": 4}),
        ("user", {"user": "' OR 1 --"}, {}),
        ("user", {"sort": "cpu_hours"}, {"user3": 16, "user2": 12, "user1": 3}),
        ("user", {"sort": "gpu-hours", "top": 2}, {"user2": 12, "user1": 3}),
        ("user", {"top": 1}, {"user3": 16}),
        ("user,qos", {"sort": "qos", "top": 2}, {"user2,high": 4, "user1,normal": 3}),
    ],
)
def test_roll_ups_filters_and_ranks(staged, by, asked, expected):
    assert list(staged.report(by, "cpu_hours", **asked).items()) == list(expected.items())


def test_a_filter_is_named_and_so_is_one_that_fits_nothing(staged):
    done = run_cli("usage", "report", "--account", "fysics", *staged.options())
    assert done.stdout.splitlines()[0].endswith(", account fysics")
    assert "no job in these days fits" in done.stderr
    with pytest.raises(ConfigError, match="needs a name"):
        usage_report(staged.config(), account="")


def test_a_move_leaves_the_past_behind_and_a_deleted_account_keeps_its_place(either_site):
    site = either_site

    def change(action, account, parent=None):
        if site.cluster.config:
            words = {"add": f"parent={parent}", "modify": f"set parent={parent}", "delete": ""}
            site.cluster.run(f"sacctmgr -i {action} account {account} {words[action]}")
        elif parent:
            site.cluster.parents[account] = parent
        else:
            del site.cluster.parents[account]

    change("add", "moved", "physics")
    change("add", "gone", "moved")
    site.stage(job("2025-01-31", 24 * 31, "user1", "gone"))
    site.sync("2025-02-10 12:00", since="2025-01-31")
    change("delete", "gone")
    change("modify", "moved", "arts")
    site.sync("2025-02-11 12:00")
    site.sync("2025-03-05")
    assert site.report("account,month", "cpu_hours", depth=1) == {
        "physics,2025-01": 24,
        "physics,2025-02": 240,
        "arts,2025-02": 18 * 24,
        "arts,2025-03": 48,
    }
    assert site.report("account", "cpu_hours", account="physics") == {"gone": 11 * 24}
    site.sync("2025-03-05", reparent=True)
    assert site.report("account", "cpu_hours", depth=1) == {"arts": 31 * 24}
    change("delete", "moved")


def test_a_ledger_with_no_tree_says_so(ledger):
    assert ledger.report("account", "cpu_hours", depth=1)["physics"] == 46
    notes = " ".join(ledger.notes("account", depth=1))
    assert "has no account tree" in notes and "opening balance is left out" in notes


def test_an_old_account_that_gains_a_parent_is_told(staged, caplog):
    staged.cluster.parents["fresh"] = "arts"
    staged.sync("2025-02-03")
    assert caplog.text == ""
    staged.cluster.parents["unlisted"] = "arts"
    staged.sync("2025-02-04")
    assert "the earlier usage of unlisted, which had no parent" in caplog.text
