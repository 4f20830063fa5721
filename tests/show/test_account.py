"""`show --account`, on staged recordings."""

from ..staging import stage
from ..support import run_cli
from .screens import piped, queued, table, waiting

SHARES = [
    "root||||0|0||1||",
    " faculty|||1|0.5|0|0|0||inf",
    "  dept|||1|1|0|0|0||inf",
    "   lab|||1|0.5|0|0|0||inf",
    "    lab|ann||1|1|0|0|0|1.000000|inf",
    "   dept|bob||1|0.5|0|0|0|1.000000|inf",
    " other|||1|0.5|0|0|0||inf",
    "  other|ann||1|1|0|0|0|1.000000|inf",
]
JOBS = [
    queued(1, account="lab", tres="cpu=8,gres/gpu=2"),
    queued(2, account="dept", user="bob", tres="cpu=2"),
    queued(3, account="other", tres="cpu=100"),
    waiting("4_[1-6]", "AssocGrpCpuLimit", account="lab", tres="cpu=4"),
    waiting(5, account="other"),
    queued(6, account="made-up"),
]


def view(tmp_path, name):
    return piped("--replay", stage(tmp_path, jobs=JOBS, shares=SHARES), "--account", name)


def test_an_account_has_the_jobs_of_all_below_it_and_no_others(tmp_path):
    lines = view(tmp_path, "Faculty")
    assert lines[0] == (
        "Account faculty and 2 below it on lab: 2 jobs running, 6 pending (0 eligible)"
    )
    assert table(lines, "Users") == ["ann 8 2 1 6", "bob 2 0 1 0"]
    assert table(lines, "Accounts") == ["lab 8 2 1 6", "dept 2 0 1 0"]
    assert table(lines, "Why jobs wait") == ["AssocGrpCpuLimit 6 24 0 1 min 4_[1-6]"]
    subtree = [row.split()[0] for row in table(lines, "Fair-share")[:5]]
    assert subtree == ["faculty", "dept", "lab", "ann", "bob"]


def test_an_account_has_none_of_the_jobs_above_it(tmp_path):
    lines = view(tmp_path, "lab")
    assert lines[0] == "Account lab on lab: 1 job running, 6 pending (0 eligible)"
    assert table(lines, "Users") == ["ann 8 2 1 6"]


def test_an_account_that_only_jobs_name(tmp_path):
    text = " ".join(view(tmp_path, "made-up"))
    assert text.startswith("Account made-up on lab: 1 job running")
    assert "it has no association" in text


def test_an_unknown_account_gets_the_nearest_name():
    done = run_cli("show", "--demo", "--account", "phisics", status=None)
    assert "no account 'phisics'; did you mean physics?" in done.stderr
