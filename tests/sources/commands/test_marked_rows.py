"""squeue's rows as our own format makes it print them, whatever their text holds."""

import random

import pytest

import slurm_collectors
from slurm_collectors.errors import SourceError
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands.jobs import command, job_rows, parse_jobs

from ...staging import fake_commands, job
from ...support import isolated

CELLS = {
    **dict.fromkeys(("SubmitTime", "EligibleTime", "StartTime"), "100"),
    **{"ArrayTaskID": "N/A", "State": "RUNNING", "UserID": "7", "UserName": "ann"},
    **{"tres-alloc": "cpu=2", "Partition": "p", "Account": "a", "QOS": "q"},
    **{"Reservation": "(null)", "Reason": "None", "NodeList": "n1", "EndTime": "N/A"},
    **{"PriorityLong": "5", "HetJobID": "0", "HetJobIDSet": "N/A"},
    **{"JobID": "16", "JobArrayID": "15+1", "NumNodes": "3"},
}


def printed(*jobs, with_places=False, with_ids=True):
    argv = command(with_places, with_ids=with_ids)
    suffixes = [field.split(":") for field in argv[-1].split(",")]
    rows = ("".join({**CELLS, **each}[name] + end for name, end in suffixes) for each in jobs)
    return "\n".join(rows).split("\n")


@pytest.mark.parametrize("with_ids", [False, True])
def test_no_text_adds_or_changes_a_job(with_ids):
    rng = random.Random(1)
    pieces = ["\n", "\x1f", "\x1e", "~0123456789ab", "x", job(), *printed({})]
    for _ in range(300):
        texts = ["".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(4)]
        hostile = dict(zip(("Account", "QOS", "Reservation", "Reason"), texts))
        reading = SectionStatus()
        lines = printed(hostile, {"UserName": "bob"}, hostile, with_ids=with_ids)
        groups = parse_jobs(lines, reading)
        assert [(g.user, g.count, g.each.cpus) for g in groups] == [("ann", 2, 2), ("bob", 1, 2)]
        assert [group.nodes for group in groups] == [3, 3]
        assert groups[0].account[:100] == texts[0][:100]
        assert (reading.rows, reading.rejected) == (3, 0)


@pytest.mark.parametrize("with_places", [False, True])
def test_single_jobs_and_arrays_add_up_in_any_order(with_places):
    rng = random.Random(2)
    for _ in range(100):
        waits = [rng.randint(-5, 50) for _ in range(rng.randint(1, 4))]
        since = [rng.choice(["N/A", rng.randint(1, 99)]) for _ in range(rng.randint(1, 4))]
        tasks = [rng.choice([1, 1, 3]) for _ in since]
        jobs = [
            {"SubmitTime": "98", "StartTime": str(100 + wait), "EndTime": rng.choice(["N/A", "9"])}
            for wait in waits
        ]
        jobs += [
            {"State": "PENDING", "EligibleTime": str(at), "ArrayTaskID": "1-3" if n > 1 else "N/A"}
            for at, n in zip(since, tasks)
        ]
        jobs += [{"State": "FAILED"}, {"State": "FAILED", "ArrayTaskID": "1-2"}]
        jobs += [{"StartTime": "soon"}, {"State": "PENDING", "EligibleTime": "9" * 30}]
        rng.shuffle(jobs)
        reading = SectionStatus()
        groups = parse_jobs(printed(*jobs, with_places=with_places), reading)
        pending, running = sorted(groups, key=lambda group: group.state)
        assert pending.count == sum(tasks)
        assert pending.eligible_since == min(set(since) - {"N/A"}, default=None)
        assert sorted(running.waits) == sorted(max(0, wait) for wait in waits)
        assert running.queued_seconds == sum(max(0, wait + 2) for wait in waits)
        assert running.node_lists == ([("n1", None)] * len(waits) if with_places else None)
        assert (reading.rows, reading.rejected) == (len(waits) + len(since), 2)
        assert (reading.ended, reading.ended_by_state) == (2, {"FAILED": 3})


def test_a_row_with_a_field_too_many_is_rejected():
    reading = SectionStatus()
    (group,) = parse_jobs(printed({}, {"tres-alloc": "cpu=2\x1fmore"}), reading)
    assert (group.count, reading.rejected) == (1, 1)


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
