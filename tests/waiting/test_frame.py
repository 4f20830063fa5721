"""What the four views of `show` share, and the words and ids of the job's view."""

import os
import random

import pytest

from slurm_collectors.cli.show.subjects.job_place import earlier_tasks
from slurm_collectors.cli.show.subjects.job_reasons import in_plain_words
from slurm_collectors.model.reasons import CAUSES, OTHER
from slurm_collectors.sources.io import DEMO

from ..staging import fake_commands
from ..support import RECORDINGS, run_cli, write_config
from .screens import show

SUBJECTS = {"--user": "user1", "--account": "physics", "--partition": "cpu", "--job": "1"}


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--user", "a", "--job", "1"], "one subject at a time"),
        (["--job", "1", "--job", "2"], "one subject at a time"),
        (["--job", "1", "--only", "jobs"], "give --only or --job, not both"),
        (["--user", " "], "--user needs a value"),
        (["--job=--help"], "'--help' is not a job's id"),
        (["--job", "1,2"], "'1,2' is not a job's id"),
        (["--job", "1\x1b[2J"], "'1?[2J' is not a job's id"),
        (["--job", "9" * 5000], "9...' is not a job's id"),
    ],
)
def test_bad_usage_is_refused(argv, message):
    done = run_cli("show", "--demo", *argv, status=2)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("option", "name", "advice"),
    [
        ("--user", "usr1", "did you mean user1?"),
        ("--account", "fysics", "did you mean physics?"),
        ("--partition", "GPU", "did you mean gpu?"),
        ("--job", "0", "the nearest in the queue is 1;"),
    ],
)
def test_an_unknown_name_gets_the_nearest(option, name, advice):
    done = run_cli("show", "--demo", option, name, status=1)
    assert f"cluster lab has no {option[2:]} '{name}'; {advice}" in done.stderr
    assert not done.stdout


def test_capitals_do_not_matter_in_an_account():
    assert show("--demo", "--account", "PHYSICS") == show("--demo", "--account", "physics")


@pytest.mark.parametrize(("option", "name"), SUBJECTS.items())
def test_an_outage_is_not_an_unknown_name(tmp_path, option, name):
    down = "echo 'Unable to contact slurm controller' >&2; exit 1"
    scripts = dict.fromkeys(("squeue", "scontrol", "sshare", "sprio"), down)
    config = write_config(tmp_path, **fake_commands(tmp_path, **scripts))
    done = run_cli("show", option, name, "--config", config, status=1)
    assert f"cannot look up {option[2:]} '{name}'" in done.stderr
    assert "Unable to contact slurm controller" in done.stderr


def test_a_recording_without_ids_says_so():
    done = run_cli("show", "--job", "1", "--replay", RECORDINGS / "format-1", status=1)
    assert "cannot look up job '1'" in done.stderr
    assert "no ids of jobs" in done.stderr


@pytest.mark.parametrize(("option", "name"), [*SUBJECTS.items(), ("--job", "9")])
def test_a_view_fits_80_columns(option, name):
    screen = show("--replay", DEMO, option, name, env={**os.environ, "COLUMNS": "80"})
    assert max(map(len, screen.splitlines())) <= 80
    assert "\N{HORIZONTAL ELLIPSIS}" not in screen


def test_every_reason_has_words():
    assert [reason for reason in CAUSES if not in_plain_words(reason)] == [OTHER]


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("QOSMaxCpuPerNode", "MaxTRESPerNode for CPUs"),
        ("QOSMaxNodePerUserLimit", "MaxTRESPerUser for nodes"),
        ("QOSGrpMemoryRunMinutes", "GrpTRESRunMins for memory"),
        ("AssocGrpMemMinutes", "GrpTRESMins left for memory"),
        ("MaxGRESPerAccount", "MaxTRESPerAccount for a GRES"),
        ("MaxMemPerLimit", "MaxMemPerCPU"),
    ],
)
def test_a_limit_is_named_as_sacctmgr_names_it(reason, words):
    assert words in in_plain_words(reason)


def test_a_tasks_place_in_its_array():
    rng = random.Random(22)
    for _ in range(200):
        ranges = []
        tasks = []
        for first in (0, 100, 200):
            last = first + rng.randrange(60)
            step = rng.randint(1, 4)
            ranges.append(f"{first}-{last}:{step}")
            tasks += range(first, last + 1, step)
        task = rng.choice(tasks)
        assert earlier_tasks(f"9_[{','.join(ranges)}%5]", f"9_{task}") == tasks.index(task)
