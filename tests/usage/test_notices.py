"""A line from a site's wrapper changes no row: it is skipped whole, or the command fails."""

import pytest

from slurm_collectors.errors import SourceError
from slurm_collectors.sources.commands import accounting, runner
from slurm_collectors.sources.commands.accounting import Accounting
from slurm_collectors.sources.commands.rollup import Rollup

from .site import at, job

NOTICES = [
    "Notice: please keep accounting queries short.",
    "Maintenance from 2027.01.04 | ask help@example.org",
    "| a | b | c |",
    "help|desk",
    "Reminder: PrivateData=none, and 30.01 is the day",
    "2027.",
    "42",
    "",
]


def with_notices(monkeypatch, word, lines_in_answer):
    """Lets the command that has `word` print each notice at each place, with or without a break."""
    run = runner.run
    for notice in NOTICES:
        for place in range(lines_in_answer + 1):
            for ending in ("\n", ""):

                def wrapped(cli, argv, *limits, text=notice + ending, place=place, **options):
                    yield b""
                    lines = b"".join(run(cli, argv, *limits)).splitlines(keepends=True)
                    if word in argv:
                        lines.insert(place, text.encode())
                    yield b"".join(lines)

                monkeypatch.setattr(runner, "run", wrapped)
                yield notice + ending, place


def outcomes(monkeypatch, word, lines_in_answer, ask):
    """Returns each answer that came without an error, with the notices that led to it."""
    answers = {}
    for notice in with_notices(monkeypatch, word, lines_in_answer):
        try:
            answers.setdefault(repr(ask()), []).append(notice)
        except SourceError:
            continue
    return answers


@pytest.fixture
def slurmdbd(stand_in):
    stand_in.stage(job("2025-02-01", 24, cpus=100, id=101), job("2025-02-01", 1, id=102))
    return lambda: Accounting(stand_in.config(), "lab")


def test_sacct(slurmdbd, monkeypatch):
    def ask():
        # One call, with rows: a notice in an empty answer is easy to tell.
        runs = slurmdbd().runs_of({"101", "102"}, at("2025-02-01"), at("2025-02-03"))
        return [(run.id, run.held.cpus, run.owner[1]) for run in runs]

    expected = [("101", 100, "physics"), ("102", 1, "physics")]
    assert list(outcomes(monkeypatch, "--jobs=101,102", 2, ask)) == [repr(expected)]


def test_a_wrapper_that_only_refuses_is_no_day_without_jobs(stand_in, monkeypatch):
    next(with_notices(monkeypatch, "sacct", 0))
    with pytest.raises(SourceError, match=r"sacct printed .*Notice: please.*wrapper"):
        stand_in.sync("2025-02-02")


def test_the_account_tree(slurmdbd, monkeypatch):
    answers = outcomes(monkeypatch, "assoc", 3, lambda: slurmdbd().parents())
    assert list(answers) == [repr({"physics": "root", "arts": "root"})], answers


def test_the_purge(stand_in, slurmdbd, monkeypatch):
    stand_in.cluster.purge_jobs = "30 days"
    answers = outcomes(monkeypatch, "config", 3, lambda: tuple(slurmdbd().jobs_kept_for()))
    assert list(answers) == [repr((30, "days"))]


@pytest.mark.parametrize("word", ["config", "--version", "user"])
def test_hidden_jobs_stay_known_as_hidden(stand_in, slurmdbd, monkeypatch, word):
    stand_in.forget()
    stand_in.cluster.private_data = "jobs"
    monkeypatch.setattr(accounting, "slurm_uid", lambda: 1)
    assert list(outcomes(monkeypatch, word, 1, lambda: slurmdbd().hides_jobs())) == ["True"]


def test_the_rollup_is_right_or_not_known(stand_in, slurmdbd, monkeypatch):
    stand_in.cluster.rolled_up = [job("2025-02-01", 1, cpus=2, gpus={"a100": 1})]
    span = at("2025-02-01"), at("2025-02-02")
    answers = outcomes(monkeypatch, "sreport", 2, lambda: slurmdbd().rollup(*span))
    assert list(answers) == [repr(Rollup(7200, 3600))]


def test_squeue_loses_no_job(slurmdbd, monkeypatch):
    answers = outcomes(
        monkeypatch, "squeue", 3, lambda: slurmdbd().controller_job_ids() >= {"101", "102"}
    )
    assert list(answers) == ["True"], answers["False"]


def test_a_wrapper_that_sets_its_own_time_format_is_named(slurmdbd, monkeypatch):
    """Only the second query has a job that was cancelled before it was eligible."""

    def wrapped(cli, argv, *limits, **options):
        yield b""
        if "--state=CANCELLED,DEADLINE" in argv:
            (delimiter,) = (word.partition("=")[2] for word in argv if "--delimiter" in word)
            row = (
                "7|100|7|2025-02-09|None|150|0|00:00:00|00:00:00|CANCELLED||gpu|normal|1|ann|5|||a|"
            )
            yield row.replace("|", delimiter).encode() + b"\n"

    monkeypatch.setattr(runner, "run", wrapped)
    with pytest.raises(SourceError, match=r"sacct printed .*2025-02-09.*wrapper"):
        list(slurmdbd().runs(0, 200))
