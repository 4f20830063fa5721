import os
import random
import time

import pytest

from slurm_collectors.sources.node.prolog import FOLDER, SCRIPT, parse_record

from ..support import run_cli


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


def test_it_removes_records_that_nobody_has_read_for_two_days(tree):
    now = time.time()
    for job, hours in ((1, 49), (2, 47)):
        tree.prolog(job)
        os.utime(records(tree) / str(job), (now - hours * 3600, now - 1000 * 3600))
    tree.prolog(10)
    assert sorted(os.listdir(records(tree))) == ["10", "2"]
