import json
import os
import random
import re
import subprocess
from collections import Counter

import pytest

from slurm_collectors import formats
from slurm_collectors.cli.show.capacity import bar

from ..staging import fake_commands, job, node, stage
from ..support import BIN, RECORDINGS, fields, replay, run_cli, write_config

EVERYTHING = "nodes,jobs,fairshare,scheduler,licenses,reservations,limits,node_detail,local_node"


@pytest.mark.parametrize("name", formats.NAMES)
@pytest.mark.slow
def test_the_demo_in_each_format(name):
    done = run_cli("collect", "--demo", "--format", name, env={"LC_ALL": "C"})
    assert "cpus_stranded" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--only", "node"], "sections: 'node' is not known; did you mean nodes?"),
        (["--only", ""], "--only needs a value"),
        (["--timeout", "-1"], "--timeout: must be at least"),
        (["--config", "/absent.yaml"], "/absent.yaml: cannot be read"),
        (["--replay", "/absent"], "give a folder that `slurm-collectors record` made"),
        (["--replay", ".", "--demo"], "not both"),
    ],
)
@pytest.mark.slow
def test_bad_usage_exits_2(argv, message):
    done = run_cli("collect", *argv, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_closed_pipe_gives_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    argv = [BIN / "slurm-collectors", "collect", "--demo"]
    done = subprocess.run(argv, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.slow
def test_a_recording_replays_its_answers_and_its_failures(tmp_path):
    scontrol = fake_commands(tmp_path)["cli"]["bin_dir"] + "/scontrol"
    commands = fake_commands(tmp_path, sshare="echo no luck >&2; exit 1")
    with open(scontrol, "a") as script:
        script.write('case "$*" in *config) echo "AccountingStoragePass = hunter2";; esac\n')
    folder = tmp_path / "a b" / "new"
    run_cli("record", folder, "--config", write_config(tmp_path, **commands), status=1)
    done = run_cli("collect", "--replay", folder, "--format=json", status=1)
    assert json.loads(done.stdout)[0]["fields"]["cpus_allocated"] == 127
    assert "no luck" in done.stderr
    assert "hunter2" not in "".join(path.read_text() for path in folder.iterdir())
    assert "is not empty" in run_cli("record", folder, status=2).stderr


def test_a_recording_from_a_newer_release_is_refused(tmp_path):
    (tmp_path / "recording.json").write_text('{"format": 99}')
    assert "upgrade" in run_cli("collect", "--replay", tmp_path, status=2).stderr


def without_names(points):
    """How often each set of numbers occurs in each measurement."""
    return Counter(
        (
            p.measurement,
            frozenset(
                (k, v) for k, v in p.fields.items() if k not in ("reason", "duration_seconds")
            ),
        )
        for p in points
    )


@pytest.mark.slow
def test_anonymize_keeps_the_numbers_and_drops_the_names(tmp_path, release):
    run_cli("record", tmp_path / "out", "--anonymize", "--replay", RECORDINGS / release)
    after = replay(tmp_path / "out", sections=EVERYTHING)
    assert without_names(after) == without_names(replay(release, sections=EVERYTHING))
    text = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    for word in ("user1", "3001", "physics", "bio.lab", "c06", "a3", "ticket", "course", "127.0.0"):
        assert not re.search(rf"\b{word}\b", text), word
    (largest,) = [
        p.tags["user"]
        for p in after
        if p.measurement == "slurm_user" and p.fields["cpus_running"] == 72
    ]
    assert fields(after, "slurm_fairshare", user=largest)["raw_shares"] == 1


def test_anonymize_drops_text_that_no_parser_reads(tmp_path):
    nodes = [
        node(os="private", features="private", tail=" Comment=private\nprivate"),
        "NodeName=private CPUAlloc=1",
    ]
    jobs = [job("PENDING", "cpu=1,license/x@private=1", reason="private"), job(tres="private")]
    recording = stage(
        tmp_path, nodes=nodes, jobs=jobs, licenses=["LicenseName=x@private Total=1 Used=0 Free=1"]
    )
    run_cli("record", tmp_path / "out", "--anonymize", "--replay", recording)
    assert "private" not in "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert without_names(replay(tmp_path / "out")) == without_names(replay(recording))


@pytest.mark.parametrize(
    "kind", ["jobs", "nodes", "partitions", "shares", "licenses", "reservations", "limits"]
)
@pytest.mark.slow
def test_anonymize_keeps_the_shape_of_a_rejected_row(tmp_path, kind):
    recording = stage(tmp_path, **{kind: ["QOS=private NewKey=a1,(b)"]})
    run_cli("record", tmp_path / "out", "--anonymize", "--replay", recording)
    assert "QOS=xxxxxxx NewKey=x9,(x)" in (tmp_path / "out" / f"{kind}.txt").read_text()
    after, before = (replay(each, sections=EVERYTHING) for each in (tmp_path / "out", recording))
    assert without_names(after) == without_names(before)


def test_show_fits_80_columns_in_a_pipe():
    text = run_cli("show", "--demo").stdout
    assert text.isascii()
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 80
    rows = [line.split() for line in text.splitlines()]
    # Of 12 a100, 5 are allocated, 1 free, 3 stranded and 3 unavailable: 2.5 cells for each.
    assert ["a100", "#" * 13 + "..." + "s" * 7 + "x" * 7, "5", "1", "12", "8"] in rows
    assert ["JobHeldUser", "held", "52", "109", "2"] in rows
    assert "won't boot | see ticket, 12" in text
    assert [row[:5] for row in rows if row[:1] == ["user3"]] == [["user3", "72", "1", "2", "2"]]


def test_show_takes_names_as_text_and_says_what_is_missing(tmp_path):
    down = node("n" * 200, "DOWN", tail=" Reason=[/bold]\x1b[2J [root@1]")
    text = run_cli(
        "show", "--replay", stage(tmp_path, nodes=[down], jobs=["garbage"]), status=1
    ).stdout
    assert "[/bold]?[2J" in text
    assert "jobs could not be read" in text
    assert "running" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_bar_has_its_width_and_hides_no_bucket():
    chance = random.Random(5)
    for _ in range(100):
        amounts = {b: chance.choice([0, 1, 7, 10**6]) for b in ("allocated", "stranded")}
        cells = bar({**amounts, "free": 1}).plain
        assert len(cells) == 30
        assert len(set(cells)) == 1 + sum(map(bool, amounts.values()))


@pytest.mark.slow
def test_doctor_exits_1_only_when_nothing_can_be_collected(tmp_path):
    assert "set cli.bin_dir" in run_cli("doctor", status=1).stdout
    config = write_config(tmp_path, run_on="elsewhere", **fake_commands(tmp_path, sdiag="exit 1"))
    text = run_cli("doctor", "--config", config).stdout
    assert "warning scheduler: sdiag exited with 1" in text
    assert "warning run_on" in text
    assert not (tmp_path / "state").exists()


def test_doctor_warns_of_more_series_than_a_default_queue_takes(tmp_path):
    recording = stage(tmp_path, jobs=[job(user=f"u{n}") for n in range(2000)])
    text = run_cli("doctor", "--replay", recording).stdout
    assert "metric_queue_size" in text
    assert "metric_buffer_limit" not in text
