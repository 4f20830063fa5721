"""Text that is not Slurm's, as from a wrapper, is skipped whole or fails the command."""

import random
import shutil

import pytest

from slurm_collectors.errors import SourceError
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands import (
    controller,
    job_details,
    jobs,
    limits,
    scheduler,
    shares,
)
from slurm_collectors.sources.commands.anonymize import anonymize_recording
from slurm_collectors.sources.io import ReplayIO, lines_of

from ...staging import stage
from ...support import RECORDINGS, fields, replay
from .test_marked_rows import printed

PARSERS = {
    "jobs": jobs.parse_jobs,
    "shares": shares.parse_shares,
    "scheduler": scheduler.parse_scheduler,
    "settings": controller.parse_config,
    "licenses": controller.parse_licenses,
    "reservations": controller.parse_reservations,
    "limits": limits.parse_limits,
}
SENTENCE = "Notice: please keep queries short."
PIECES = (
    *(
        SENTENCE,
        "Welcome",
        " ",
        "  ",
        "\t",
        "|",
        "||",
        "|x|",
        "\x1f",
        "\x1e",
        "\x1d",
        "-",
        "*",
        ":",
    ),
    *("Limit=5 ", "QOS=high ", "ClusterName=other ", "PrivateData=jobs is set ", " Comment=x "),
    *("LicenseName=matlab ", "Total=3 ", "ReservationName=maint ", "StartTime=soon ", "TRES=cpu=9"),
    *("Jobs running: many ", "Pending RPCs are high ", "Backfilling stats moved ", "Data since "),
)


def read(parse, text):
    """The records, or None if the command fails."""
    try:
        return parse(lines_of([text.encode()]), SectionStatus())
    except SourceError:
        return None


def assert_no_notice_changes_a_row(parse, text):
    rows = [f"{line}\n" for line in text.split("\n")[:-1]]
    expected = read(parse, text)
    assert expected
    rng = random.Random(1)
    for _ in range(400):
        notice = "".join(rng.choices(PIECES, k=rng.randint(1, 4))) + rng.choice(["\n", ""])
        at = rng.choice([0, len(rows), rng.randrange(len(rows))])
        if parse is shares.parse_shares and at and not notice.endswith("\n"):
            # In mid-answer, indented words can be part of an account's name.
            notice = notice.lstrip(" ")
        found = read(parse, "".join([*rows[:at], notice, *rows[at:]]))
        assert found in (expected, None), (notice, at)
    for at in range(len(rows) + 1):
        assert read(parse, "".join([*rows[:at], f"{SENTENCE}\n", *rows[at:]])) == expected


@pytest.mark.parametrize("name", PARSERS)
def test_no_notice_changes_a_real_answer(any_release, name):
    text = (RECORDINGS / any_release / f"{name}.txt").read_text()
    assert_no_notice_changes_a_row(PARSERS[name], text)


@pytest.mark.parametrize("with_places", [False, True])
@pytest.mark.parametrize("first", ["RUNNING", "PENDING", "COMPLETING"])
def test_no_notice_changes_marked_jobs(first, with_places):
    array = {"State": "PENDING", "ArrayTaskID": "1-3"}
    rows = printed(
        {"State": first}, {"UserName": "bob", "EndTime": "900"}, array, with_places=with_places
    )
    assert_no_notice_changes_a_row(jobs.parse_jobs, "\n".join(rows) + "\n")


def job_detail_rows():
    words = {"State": "RUNNING", "NodeList": "n1", "ArrayTaskID": "N/A", "Name": "sim"}
    suffixes = [field.split(":") for field in job_details.command()[-1].split(",")]
    rows = []
    for job_id in ("17", "18"):
        cells = {**words, "JobID": job_id}
        rows.append("".join(cells.get(name, "1") + end for name, end in suffixes) + "\n")
    return "".join(rows)


def test_no_notice_changes_single_jobs():
    assert_no_notice_changes_a_row(job_details.parse_job_details, job_detail_rows())


def test_a_notice_joined_to_scontrols_first_job_fails_it():
    found = read(job_details.parse_job_details, job_detail_rows())
    row = "JobId=17 JobName=sim SuspendTime=None NumCPUs=1 MinMemoryNode=2G Features=(null)"
    job_details.add_allocations([SENTENCE, row, "MinMemoryNode=9G is the default"], found)
    assert found[0].memory_per_node == 2 << 30
    with pytest.raises(SourceError, match="not Slurm's"):
        job_details.add_allocations([SENTENCE + row], found)


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("scheduler", "Jobs running: 5"),
        ("scheduler", "Pending RPCs"),
        ("settings", "ClusterName = other"),
    ],
)
def test_a_notice_in_the_very_words_of_slurm_fails_the_command(name, notice):
    text = (RECORDINGS / "26.05" / f"{name}.txt").read_text()
    assert read(PARSERS[name], f"{notice}\n{text}{notice}\n") is None


def test_a_license_quoted_in_a_sentence_is_not_added():
    row = "LicenseName=matlab Total=10 Used=3 Free=7"
    (found,) = read(controller.parse_licenses, f"{row} is an example\n{row} Reserved=0 Remote=no\n")
    assert (found.configured, found.used) == (10, 3)


def test_the_failure_names_the_command_and_the_cure(tmp_path):
    rows = (RECORDINGS / "26.05/shares.txt").read_text().splitlines()
    points = replay(stage(tmp_path, shares=[SENTENCE + rows[0], *rows[1:]]), sections=["fairshare"])
    assert fields(points, "slurm_collector")["up"] == 0
    with pytest.raises(SourceError, match=r"if sshare is a wrapper.*standard error"):
        shares.parse_shares([SENTENCE + rows[0]], SectionStatus())


@pytest.mark.parametrize("ending", ["\n", ""])
@pytest.mark.parametrize("notice", ["Ask zelda", "\tAsk|zelda", "Jobs running: ask zelda"])
def test_no_notice_reaches_an_anonymized_recording(tmp_path, notice, ending):
    source = shutil.copytree(RECORDINGS / "26.05", tmp_path / "source")
    for name in (*PARSERS, "nodes", "partitions", "local_node"):
        path = source / f"{name}.txt"
        path.write_text(notice + ending + path.read_text())
    anonymize_recording(ReplayIO(source), tmp_path / "copy")
    for path in (tmp_path / "copy").iterdir():
        assert "zelda" not in path.read_text(), path.name
    for section in ("jobs", "fairshare", "scheduler", "licenses", "reservations", "limits"):
        before = fields(replay(source, sections=[section]), "slurm_collector")
        after = fields(replay(tmp_path / "copy", sections=[section]), "slurm_collector")
        assert (after["up"], after.get("rows")) == (before["up"], before.get("rows")), section


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("jobs", "?99\x1f99\x1f99\x1fx/x" + "\x1fx" * 9 + "\x1f|?"),
        ("shares", "? xxx|||9||9|9|xxx||9|?"),
        ("licenses", "?LicenseName=xxx Total=xxx|?"),
        ("limits", "QOS=?ClusterName=xxx Account=x GrpTRESRunMins=x|?"),
    ],
)
def test_an_anonymized_recordings_unreadable_row_costs_only_itself(name, row):
    text = (RECORDINGS / "26.05" / f"{name}.txt").read_text()
    assert read(PARSERS[name], f"{row}\n{text}") == read(PARSERS[name], text)
