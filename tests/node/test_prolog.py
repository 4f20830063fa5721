import os
import random
import time

import pytest

from slurm_collectors.sources.node.prolog import FOLDER, NEWEST_KEPT, SCRIPT, parse_record

from ..support import run_cli
from .tree import FORMAT_1_SCRIPT


def records(tree):
    return tree.root / FOLDER[1:] / "n1"


def test_setup_prints_it():
    assert run_cli("setup", "prolog").stdout == SCRIPT


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_it_neither_fails_nor_speaks_even_in_a_strict_shell(tree, shell):
    tree.write("", run="not a folder")
    done = tree.prolog(10, shell=shell)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_text_stays_text(tree):
    draw = random.Random(3)
    pieces = ["$(touch x)", "`touch x`", "%s", "\\n", "'", '"', " ", "=", "*", "é", "-e", "uid=0"]
    for _ in range(25):
        account = "".join(draw.choices(pieces, k=5))
        tree.prolog(7, SLURM_JOB_ACCOUNT=account, SLURM_JOB_PARTITION="gpu,cpu")
        record = parse_record((records(tree) / "7").read_text())
        assert (record.account, record.uid, record.partition) == (account, 70001, "gpu")
    assert os.listdir(records(tree)) == ["7"]


def test_a_record_that_is_cut_off_is_not_one_of_a_job_without_gpus(tree):
    tree.prolog(7, SLURM_JOB_GPUS="2,3", ROCR_VISIBLE_DEVICES="GPU-a,GPU-b")
    text = (records(tree) / "7").read_text()
    assert parse_record(text).gpus == {"2": "GPU-a", "3": "GPU-b"}
    assert not any(parse_record(text[:n]) for n in range(text.index("cards=")))


def test_it_records_what_slurmd_says(tree):
    said = {"SLURM_JOB_USER": "alice", "SLURM_CLUSTER_NAME": "Beta", "SLURM_CONF": "/a b/s.conf"}
    tree.prolog(7)
    tree.prolog(8, **said)
    record = parse_record(records(tree).with_name("n1.latest").read_text())
    assert (record.job, record.user, record.cluster) == ("8", "alice", "beta")
    assert (record.slurm_conf, record.uptime) == ("/a b/s.conf", 1000)


def test_a_record_of_format_1_still_serves(tree):
    tree.keys["node_name"] = None
    tree.scope()
    tree.job(7)
    tree.prolog(7, node="compute-7", script=FORMAT_1_SCRIPT)
    assert "format" not in (records(tree).with_name("compute-7") / "7").read_text()
    row = tree.collect().row("account", node="compute-7", account="physics", cluster="alpha")
    assert (row["jobs"], tree.row("user", user="70001")["jobs"]) == (1, 1)
    assert tree.health["partial"] == 0


def test_a_record_of_a_later_format_is_not_misread():
    assert parse_record("format=2\njob=7\nuid=1\ncards=\n")
    assert not parse_record("format=3\njob=7\nuid=1\ncards=\n")


@pytest.mark.parametrize(
    ("said", "user"), [("alice", "alice"), ("Alice", "alice"), ("nobody", "70001"), ("", "70001")]
)
def test_the_owner_has_the_name_that_slurmd_gave(tree, said, user):
    tree.scope()
    tree.job(7)
    tree.prolog(7, SLURM_JOB_USER=said)
    assert tree.collect().row("user", user=user)["jobs"] == 1


def fill(tree, names, days_old):
    records(tree).mkdir(parents=True, exist_ok=True)
    then = time.time() - days_old * 86400
    for name in names:
        (records(tree) / str(name)).touch()
        os.utime(records(tree) / str(name), (then, then))


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_record_lasts_as_long_as_its_jobs_cgroup_however_old_and_unread(tree, shell):
    sluid = "s8FXJCJ3FSX900"
    tree.job(1)
    tree.job(sluid)
    tree.write("sys/fs/cgroup/freezer/slurm_n1/uid_5/job_3")
    fill(tree, [1, 2, 3, 11, sluid, "s8FXJCJ3FSX901"], days_old=300)
    newest = [str(job) for job in range(5001, 5000 + NEWEST_KEPT)]
    fill(tree, newest, days_old=200)
    assert tree.prolog(9000, shell=shell).returncode == 0
    assert set(os.listdir(records(tree))) == {"1", "3", sluid, "9000", *newest}


def test_the_newest_records_stay_though_their_jobs_run_no_step(tree):
    tree.scope()
    fill(tree, [1, 2], days_old=300)
    tree.prolog(10)
    assert sorted(os.listdir(records(tree))) == ["1", "10", "2"]


def test_old_records_go_on_a_node_where_no_job_has_a_cgroup(tree):
    tree.scope()
    fill(tree, range(1, NEWEST_KEPT + 50), days_old=1)
    tree.prolog(9000)
    assert len(os.listdir(records(tree))) == NEWEST_KEPT


def test_nothing_is_deleted_if_the_search_for_cgroups_is_cut_short(tree):
    fill(tree, range(1, NEWEST_KEPT + 50), days_old=1)
    hung = SCRIPT.replace("timeout 2 find", "timeout 0.1 sh -c 'sleep 5'")
    assert tree.prolog(9000, script=hung).returncode == 0
    assert len(os.listdir(records(tree))) == NEWEST_KEPT + 50


def test_an_old_allocation_keeps_its_record_between_two_steps(tree):
    step = tree.job(1)
    fill(tree, [1], days_old=2)
    fill(tree, range(2, NEWEST_KEPT + 2), days_old=1)
    tree.prolog(9000)
    tree.remove(step)
    tree.prolog(9010)
    assert {"1", "9000", "9010"} <= set(os.listdir(records(tree)))
