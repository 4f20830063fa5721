"""A section is one module and one row, and a plugin's section can have all the same parts."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial

import pytest

from ..staging import fake_commands
from ..support import PROJECT, run_cli, write_config
from .plugins import GOOD, saved, section_that

pytestmark = pytest.mark.slow

EXAMPLE = PROJECT / "examples/priorities.py"
ROW = """
    Section(
        name="priorities",
        help="Pending jobs' priorities.",
        reader="priorities:read",
        private_data=("jobs",),
        metrics=("priorities",),
        tables="priorities:tables",
        checks="priorities:checks",
        answers={"sprio": "priorities:anonymize"},
    ),
"""
# user2 has jobs in the reference recording too. `record` itself asks sprio with --local.
SPRIO = (
    'case "$*" in *--local*) cat "$ANSWERS/priority_factors.txt";;'
    " *) printf 'user2|5\\nuser2|1700\\nann|1700\\n';; esac"
)


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def add_built_in(folder, row=ROW):
    """Copy the project, and add the example to it as one module and one row."""
    for part in ("slurm_collectors", "docs"):
        shutil.copytree(PROJECT / part, folder / part)
    module = re.sub(r"@section.*\ndef priorities", "def read", EXAMPLE.read_text())
    module += "from .model.snapshot import Dataset\npriorities = Dataset('priorities')\n"
    (folder / "slurm_collectors/priorities.py").write_text(module)
    table = folder / "slurm_collectors/sections.py"
    table.write_text(table.read_text().replace("_TABLE = (\n", "_TABLE = (" + row))


def python(folder, *argv):
    """Run Python on the copy of the project in `folder`, if there is one."""
    env = {**os.environ, "PYTHONPATH": str(folder)}
    argv = [sys.executable, *map(str, argv)]
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("kind", ["built in", "plugin"])
def test_one_file_reaches_every_command(tmp_path, kind):
    keys = {"sections": ["jobs", "priorities"], **fake_commands(tmp_path, sprio=SPRIO)}
    if kind == "plugin":
        keys["plugins"] = [str(EXAMPLE)]
    else:
        add_built_in(tmp_path)
    config = write_config(tmp_path, **keys)

    def command(*argv):
        return python(tmp_path, "-m", "slurm_collectors", *argv, "--config", config)

    expected = "slurm_user_priority,cluster=lab,user=user2 highest=1700i "
    assert expected in command("collect").stdout
    shown = words(command("show", "--only", "priorities").stdout)
    assert shown[1:] == ["", "Priorities highest", "user2 1,700", "ann 1,700"]
    assert "warning priorities: all users' first jobs have the same priority" in words(
        command("doctor").stdout
    )

    assert "recorded jobs, priorities" in command("record", "plain").stderr
    assert "left out" not in command("record", "anonymous", "--anonymize").stderr
    for answer in ("priorities.sprio.txt", "priority_factors.txt"):
        assert (tmp_path / "anonymous" / answer).read_text()
    (tmp_path / "bin/sprio").unlink()
    replayed = command("collect", "--replay", "plain").stdout
    assert expected in replayed and "partial=1i" not in replayed
    text = "".join(path.read_text() for path in (tmp_path / "anonymous").iterdir())
    assert "user2" not in text and "ann" not in text
    # user2 comes first in sprio's answer, and has the same stand-in as in squeue's.
    anonymous = command("collect", "--replay", "anonymous").stdout
    user2 = re.search(r"slurm_user_priority,cluster=lab,user=(user-\d+) highest=1700i", anonymous)
    jobs_of = r"slurm_user,cluster=lab,user={} (\S+)"
    assert (
        re.search(jobs_of.format(user2[1]), anonymous)[1]
        == re.search(jobs_of.format("user2"), replayed)[1]
    )


def test_a_new_row_is_in_the_reference_and_costs_nothing_while_it_is_off(tmp_path):
    add_built_in(tmp_path)
    python(tmp_path, "docs/generate.py")
    assert "### slurm_user_priority" in (tmp_path / "docs/reference/metrics.md").read_text()
    assert (
        "| `priorities` |  | Pending jobs'"
        in (tmp_path / "docs/reference/configuration.md").read_text()
    )
    (tmp_path / "slurm_collectors/priorities.py").write_text("import os; os._exit(9)")
    config = write_config(tmp_path, **fake_commands(tmp_path))
    for argv in (["collect"], ["show"], ["doctor"], ["record", "new", "--anonymize"]):
        python(tmp_path, "-m", "slurm_collectors", *argv, "--config", config)


def test_a_bare_row_shows_its_points_and_is_left_out_with_a_word(tmp_path):
    row = re.sub(r" *(tables|checks)=.*\n", "", ROW).replace('"priorities:anonymize"', "None")
    add_built_in(tmp_path, row)
    config = write_config(tmp_path, sections=["priorities"], **fake_commands(tmp_path, sprio=SPRIO))
    command = partial(python, tmp_path, "-m", "slurm_collectors")
    shown = words(command("show", "--only", "priorities", "--config", config).stdout)
    assert shown[2:4] == ["slurm_user_priority field value", "user2 highest 1,700"]
    said = command("record", "new", "--anonymize", "--config", config).stderr
    assert "priorities.sprio.txt cannot be anonymized, and is left out" in said
    assert not (tmp_path / "new/priorities.sprio.txt").exists()


def test_private_data_flags_a_section_with_its_own_reader(tmp_path):
    add_built_in(tmp_path)
    config = write_config(tmp_path, sections=["priorities"], **fake_commands(tmp_path, sprio=SPRIO))
    command = partial(python, tmp_path, "-m", "slurm_collectors")
    command("record", "new", "--config", config)
    settings = tmp_path / "new/settings.txt"
    settings.write_text(re.sub("PrivateData.*", "PrivateData = jobs", settings.read_text()))
    manifest = tmp_path / "new/recording.json"
    manifest.write_text(re.sub(r'"uid": \d+', '"uid": 4242', manifest.read_text()))
    said = command("collect", "--replay", "new", "--config", config).stderr
    assert "priorities is partial: PrivateData=jobs hides" in said


@pytest.mark.parametrize("more", [(), ("--anonymize",)])
def test_record_names_the_sections_that_it_cannot_hold(tmp_path, more):
    keys = {"sections": ["jobs", "usage", "own"], "groups": ["root"], **fake_commands(tmp_path)}
    config = write_config(tmp_path, plugins=saved(tmp_path, own=section_that("return 1")), **keys)
    said = run_cli("record", tmp_path / "new", *more, "--config", config).stderr
    assert "a recording cannot hold these sections: usage, own, groups" in said
    assert "recorded jobs\n" in said


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        ("lambda *_: {}['hunter2']", "KeyError at"),
        ("lambda *_: [3]", "must yield"),
        ("lambda *_: time.sleep(600)", "no answer by the deadline"),
    ],
)
def test_a_plugins_broken_hooks_cost_only_their_own_part(tmp_path, hook, cause):
    body = "return len(ask_slurm(context, 'a', 'sprio'))"
    own = section_that(body, more=f"tables={hook}, checks={hook}, answers={{'a': {hook}}}")
    keys = {"sections": ["jobs", "own"], "plugins": saved(tmp_path, own=own, good=GOOD)}
    config = write_config(tmp_path, **keys, **fake_commands(tmp_path, sprio=SPRIO))
    run_cli("record", tmp_path / "plain", "--config", config)
    options = ("--config", config, "--replay", tmp_path / "plain", "--timeout", "3")
    shown = run_cli("show", "--only", "jobs,own", *options, status=1)
    assert "Why jobs wait" in shown.stdout
    report = " ".join(run_cli("doctor", *options).stdout.split())
    said = run_cli("record", tmp_path / "new", "--anonymize", *options).stderr
    assert (tmp_path / "new/jobs.txt").exists() and not (tmp_path / "new/own.a.txt").exists()
    for text in (shown.stderr, report, said):
        assert cause in text and "hunter2" not in text


def test_a_recorded_section_cannot_pass_live_output_off_as_the_recordings(tmp_path):
    own = section_that("return len(run(context, 'true'))", more="answers={'a': None}")
    config = write_config(tmp_path, plugins=saved(tmp_path, own=own))
    text = run_cli("collect", "--demo", "--only", "own", "--config", config).stdout
    assert "section=own unsupported=1i" in text and "slurm_own" not in text
