"""`show` for each section, and what `--help` and the shell know."""

import os
import shutil

import pytest

from slurm_collectors import schemas
from slurm_collectors.sections import SECTIONS

from ..staging import fake_commands, job, node, partition, settings, stage
from ..support import PROJECT, RECORDINGS, run_cli, write_config


def shown(*options):
    text = run_cli("show", *options).stdout
    assert max(map(len, text.splitlines())) <= 80
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_views_of_the_demo():
    asked = "nodes,jobs,fairshare,scheduler,licenses,reservations,daemons,node_detail,limits"
    assert {
        "mixed 6",
        "physics 50 5 4 56",
        "user4 (gpu) 3 29.7% 3.2% 9.4x under 0.833",
        "jobs_pending 59",
        "matlab 3 7 10",
        "course 59 s ago in 364 d 1 32 0",
        "slurmctld primary 1 1",
        "a1 8 of 64 56 3 of 4 100 of 500 14.2",
        "account arts GrpTRES cpu 100 4 - 4% -",
    } - set(shown("--demo", "--only", asked)) == set()


@pytest.mark.slow
def test_usage_groups_and_a_section_with_nothing(tmp_path):
    shutil.copy(PROJECT / "tests/usage/format-1.db", tmp_path / "state.db")
    config = write_config(tmp_path, state_dir=str(tmp_path), groups=["root"])
    assert "user1 46 123 - -" in shown("--only", "usage", "--config", config)
    recording = stage(tmp_path, jobs=[job(user="root", uid=0)], licenses=[])
    lines = shown("--only", "groups,licenses", "--replay", recording, "--config", config)
    assert {"root 1 0 1 0", "licenses: nothing to show"} <= set(lines)


def test_what_is_wrong_comes_first(tmp_path):
    daemons = [
        '["slurmctld","primary",false,false]',
        '["slurmctld","backup",true,true]',
        '["slurmdbd","primary",false,null]',
    ]
    text = (stage(tmp_path) / "limits.txt").read_text()
    limits = text.replace("GrpTRESMins=cpu=N(", "GrpTRESMins=cpu=100(95),x=N(", 1).splitlines()
    config = write_config(tmp_path, sections=["nodes", "limits"])
    partitions = (RECORDINGS / "26.05/partitions.txt").read_text().splitlines()
    recording = stage(tmp_path, daemons=daemons, limits=limits, partitions=partitions)
    assert shown("--replay", recording, "--config", config)[1:7] == [
        "! the primary slurmctld is down",
        "! the backup slurmctld is in charge",
        "! the primary slurmdbd is down",
        "! account root has spent 95% of GrpTRESMins cpu",
        "",
        "Problem nodes nodes state for reason",
    ]


def test_a_stuck_node(tmp_path):
    keys = fake_commands(tmp_path, squeue=f"printf '%s\\n' 'n7\x1d5\x1d{job('COMPLETING')}'")
    lines = shown("--only", "node_trouble", "--config", write_config(tmp_path, **keys))
    assert lines[2].startswith("Nodes in trouble") and lines[3].startswith("n7 0 0 0 ")


def test_preemptible_capacity_and_features_have_their_place(tmp_path):
    recording = stage(
        tmp_path,
        nodes=[node(partitions="p,condo", alloc=3, features="ib")],
        jobs=[f"n1\x1dN/A\x1d{job(tres='cpu=3')}"],
        partitions=[partition(), f"{partition('condo')} PriorityTier=2"],
        settings=settings(PreemptType="preempt/partition_prio", PreemptMode="CANCEL"),
    )
    lines = shown("--replay", recording, "--config", write_config(tmp_path, features=["ib"]))
    assert {"condo #######........... 3 3 5 8 0", "feature ib #######........... 3 - 5 8 -"} <= set(
        lines
    )


def test_help_lists_the_sections_and_schemas():
    words = (
        run_cli("collect", "--help").stdout.replace("-\n", "-").replace(",", " ").replace(".", " ")
    )
    assert all(name in "".join(words.split()) for name in (*SECTIONS, *schemas.NAMES))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("--only jobs,node_", ["jobs,node_trouble", "jobs,node_detail"]), ("--schema ss", ["sshare"])],
)
def test_completion(typed, offered):
    env = {"_SLURM_COLLECTORS_COMPLETE": "bash_complete", "COMP_CWORD": "3"}
    env = {**os.environ, **env, "COMP_WORDS": f"slurm-collectors show {typed}"}
    assert run_cli(env=env).stdout.split() == [f"plain,{name}" for name in offered]
