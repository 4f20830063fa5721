"""`show --user`, on staged recordings."""

import pytest

from ..staging import NOW, fake_commands, stage
from ..support import run_cli, write_config
from .screens import piped, queued, table, waiting

SHARES = [
    "root||||0|400||1||",
    " arts|||1|0.5|100|0.25|0.25||2",
    "  arts|ann||1|1|100|0.25|1|1.000000|1",
    " lab|||1|0.5|300|0.75|0.75||0.666667",
    "  lab|ann||1|0.5|300|0.75|1|0.333333|0.5",
    "  lab|bob||1|0.5|0|0|0|0.666667|inf",
]


def view(tmp_path, name, jobs, status=0):
    recording = stage(tmp_path, jobs=jobs, shares=SHARES)
    return piped("--replay", recording, "--user", name, status=status)


def test_a_user_with_two_accounts(tmp_path):
    jobs = [
        queued(1, account="lab", tres="cpu=2,mem=3G"),
        queued(2, account="lab", tres="cpu=4,mem=1G,gres/gpu=1"),
        queued(3, account="arts", tres="cpu=16,mem=8G"),
        queued(4, "SUSPENDED", account="arts"),
        queued(5, user="bob", account="lab", tres="cpu=64"),
        waiting("6_[1-10]", "AssocMaxJobsLimit", account="lab", tres="cpu=3", eligible=NOW - 7200),
        waiting(7, "Priority", account="arts"),
        waiting(8, "BeginTime", account="arts", eligible=NOW + 600),
    ]
    lines = view(tmp_path, "ann", jobs)
    assert lines[0] == "User ann on lab: 3 jobs running, 12 pending (1 eligible), 1 suspended"
    assert table(lines, "Running in") == ["p arts normal 1 16 0 8 3", "p lab normal 2 6 1 4 2 1"]
    assert table(lines, "Why jobs wait") == [
        "AssocMaxJobsLimit 10 30 0 2 h 6_[1-10]",
        "BeginTime 1 1 0 - 8",
        "Priority 1 1 0 1 min 7",
    ]
    assert "as many jobs in this account as MaxJobs allows" in " ".join(lines)
    tops = [lines[index + 1] for index, line in enumerate(lines) if line.startswith("Fair-share")]
    paths = [top.split()[0] for top in tops]
    assert paths == ["lab", "arts"]


def test_a_user_with_no_jobs_still_has_a_path(tmp_path):
    lines = view(tmp_path, "BOB", [queued(1)])
    assert lines[0] == "User bob on lab: no jobs"
    assert table(lines, "Fair-share")[0].startswith("lab ")


def test_a_user_with_no_association(tmp_path):
    lines = view(tmp_path, "eve", [queued(1, user="Eve")])
    assert lines[0] == "User eve on lab: 1 job running, 0 pending"
    assert "eve has no association, and so no fair-share." in lines


def test_a_user_with_no_name_goes_by_uid(tmp_path):
    text = " ".join(view(tmp_path, "4242", [queued(1, user="nobody", uid=4242)]))
    assert text.startswith("User 4242 on lab: 1 job running")
    assert "Slurm gave no name for uid 4242" in text


def test_a_uid_stands_for_this_hosts_user_but_not_in_a_recording(tmp_path):
    config = write_config(tmp_path, **fake_commands(tmp_path))
    lines = piped("--config", config, "--user", "0", status=None)
    assert lines[0].startswith("User root on lab: 1 job running")
    assert "no user '0'" in run_cli("show", "--demo", "--user", "0", status=None).stderr


@pytest.mark.parametrize("name", ["9" * 10, "9" * 5000, "\N{SUPERSCRIPT TWO}"])
def test_a_number_that_is_no_uid_is_an_unknown_user(tmp_path, name):
    config = write_config(tmp_path, **fake_commands(tmp_path))
    done = run_cli("show", "--config", config, "--user", name, status=None)
    assert "has no user" in done.stderr
    assert len(done.stderr) < 200


def test_jobs_that_could_not_be_read_are_not_called_none(tmp_path):
    lines = view(tmp_path, "ann", ["garbage"], status=1)
    assert lines[0] == "User ann on lab: jobs unknown"
    assert "lab 1 50.0% 75.0% 1.5x over - 0.67 1" in lines
