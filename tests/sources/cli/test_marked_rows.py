"""squeue's rows as our own format makes it print them, whatever their text holds."""

import random

import pytest

import slurm_collectors
from slurm_collectors.errors import SourceError
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.cli.jobs import command, job_rows, parse_jobs

from ...staging import fake_commands, job
from ...support import isolated

CELLS = {
    **dict.fromkeys(("SubmitTime", "EligibleTime", "StartTime"), "100"),
    **{"ArrayTaskID": "N/A", "State": "RUNNING", "UserID": "7", "UserName": "ann"},
    **{"tres-alloc": "cpu=2", "Partition": "p", "Account": "a", "QOS": "q"},
    **{"Reservation": "(null)", "Reason": "None"},
}


def printed(*jobs):
    suffixes = [field.split(":") for field in command()[-1].split(",")]
    rows = ("".join({**CELLS, **each}[name] + end for name, end in suffixes) for each in jobs)
    return "\n".join(rows).split("\n")


def test_no_text_adds_or_changes_a_job():
    rng = random.Random(1)
    pieces = ["\n", "\x1f", "\x1e", "~0123456789ab", "x", job(), *printed({})]
    for _ in range(300):
        texts = ["".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(4)]
        hostile = dict(zip(("Account", "QOS", "Reservation", "Reason"), texts))
        reading = SectionStatus()
        groups = parse_jobs(printed(hostile, {"UserName": "bob"}), reading)
        assert [(g.user, g.count, g.each.cpus) for g in groups] == [("ann", 1, 2), ("bob", 1, 2)]
        assert groups[0].account[:100] == texts[0][:100]
        assert (reading.rows, reading.rejected) == (2, 0)


def test_rows_without_their_marks_are_the_same_jobs():
    lines = printed({"Account": "a\nb\x1f"}, {"State": "PENDING", "ArrayTaskID": "1-3"})
    groups = parse_jobs(job_rows(lines), SectionStatus())
    assert [(g.account, g.count) for g in groups] == [("a\\x0ab\\x1f", 1), ("a", 3)]


def test_a_stray_line_costs_only_itself():
    reading, (first, second) = SectionStatus(), printed({}, {})
    (group,) = parse_jobs(["a banner", first, "a warning", second], reading)
    assert (group.count, reading.rejected) == (2, 2)


def test_an_answer_cut_inside_a_job_is_a_failure():
    with pytest.raises(SourceError, match="cut off"):
        parse_jobs(printed({}, {"Account": "a\nb"})[:-1], SectionStatus())


def test_each_collection_has_a_new_token(tmp_path):
    commands = fake_commands(tmp_path, squeue=f'echo "$*" >> {tmp_path}/asked')
    for _ in range(2):
        slurm_collectors.collect(isolated(tmp_path, sections="jobs", **commands))
    assert len(set((tmp_path / "asked").read_bytes().splitlines())) == 2
