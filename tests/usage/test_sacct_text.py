"""sacct's spellings."""

import random

import pytest

from slurm_collectors.errors import SourceError
from slurm_collectors.sources.commands.cells import parse_duration
from slurm_collectors.sources.commands.sacct import FIELDS, job_rows, parse_runs

MARK = "|5eed|"
ROW = "7 100 7 110 150 400 250 00:00:00 00:00:00 COMPLETED cpu=2 gpu normal 3001 ann 5 c1 - physics"


def text(**changed):
    return "".join(cell + MARK for cell in {**dict(zip(FIELDS, ROW.split())), **changed}.values())


def runs(*rows):
    return list(parse_runs(job_rows("\n".join(rows).split("\n"), MARK, len(FIELDS))))


@pytest.mark.parametrize("start", ["None", "Unknown", "400"])
def test_a_job_cancelled_before_it_ran_has_no_start_and_no_wait(start):
    (run,) = runs(text(Start=start, State="CANCELLED by 1001", AllocTRES="", Partition="a,b"))
    assert (run.outcome, run.start, run.wait, run.owner[0]) == ("cancelled", None, None, "a")


def test_steps_pending_jobs_and_revoked_siblings_are_no_runs():
    pending = text(Start="Unknown", End="Unknown", State="PENDING", AllocTRES="")
    assert runs(text(JobIDRaw="7.batch"), pending, text(State="REVOKED")) == []


def test_a_state_that_we_have_never_met_is_still_charged():
    (run,) = runs(text(State="EVAPORATED"))
    assert (run.outcome, run.start, run.end, run.wait, run.held.cpus) == ("other", 150, 400, 40, 2)


@pytest.mark.parametrize(
    ("shown", "seconds"),
    [("00:00:00", 0), ("03:04.500", 184.5), ("02:03:04", 7384), ("400-02:03:04", 34567384)],
)
def test_durations(shown, seconds):
    assert parse_duration(shown) == seconds


@pytest.mark.parametrize(
    "row", [text(End="soon"), text(AllocTRES="cpu"), text(ElapsedRaw="1h"), text() + "x", "7|8|9"]
)
def test_a_row_that_cannot_be_read_stops_the_sync(row):
    with pytest.raises(SourceError, match="a row that cannot be read"):
        runs(text(), row)


@pytest.mark.parametrize("shown", ["INVALID", "213503982334601-07:00:15", "-1:00"])
def test_a_cpu_time_that_cannot_be_read_costs_no_hours(shown):
    (run,) = runs(text(TotalCPU=shown))
    assert (run.elapsed, run.cpu_used) == (250, 0)


def test_no_account_name_sets_another_field():
    draw = random.Random(3)
    pieces = ["|", "\n", "\r", ".", " ", "é", "=", ROW.replace(" ", "|")]
    names = ["".join(draw.choices(pieces, k=draw.randrange(6))) for _ in range(500)]
    owners = [run.owner for run in runs(*(text(Account=name) for name in names))]
    assert owners == [("gpu", name, "ann", "normal") for name in names]


def test_a_comment_and_an_account_may_both_have_line_breaks():
    draw = random.Random(4)
    pieces = ["|", "\n", "\n \n", "\r", "7.batch", ROW.replace(" ", "|")]
    texts = ["".join(draw.choices(pieces, k=draw.randrange(5))) for _ in range(600)]
    pairs = list(zip(texts[::2], texts[1::2]))
    rows = [text(AdminComment=comment, Account=account) for comment, account in pairs]
    assert [(run.comment, run.owner[1]) for run in runs(*rows)] == pairs


@pytest.mark.parametrize("fields_printed", range(1, len(FIELDS)))
def test_a_row_that_is_cut_off_does_not_swallow_the_next(fields_printed):
    cut_off = "".join(cell + MARK for cell in ROW.split()[:fields_printed])
    for rows in ([cut_off, text()], [text(), cut_off]):
        with pytest.raises(SourceError, match="a row that cannot be read"):
            runs(*rows)


@pytest.mark.parametrize(
    ("shown", "seconds"),
    [("5", 300), ("525599", 31535940), ("525600", 0), ("UNLIMITED", 0), ("Partition_Limit", 0)],
)
def test_time_limits(shown, seconds):
    assert runs(text(TimelimitRaw=shown))[0].limit == seconds
