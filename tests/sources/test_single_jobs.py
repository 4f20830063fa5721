"""Single jobs, from rows that a real controller will not print on demand."""

import random

import pytest

from slurm_collectors.errors import SourceError
from slurm_collectors.model.queue import find_job, is_meant_by, waiting_in
from slurm_collectors.model.snapshot import SectionStatus, Snapshot
from slurm_collectors.sources.commands import anonymize_jobs, job_requests, priorities
from slurm_collectors.sources.commands.foreign import ForeignTextError
from slurm_collectors.sources.commands.jobs import job_rows, parse_jobs
from slurm_collectors.sources.stand_ins import StandIns

from ..staging import fake_commands, job, partition, settings, stage
from ..support import RECORDINGS, fields, isolated, replay, run_cli, write_config
from .commands.test_marked_rows import printed
from .single_jobs import read_queue

REQUEST = {
    **dict.fromkeys(job_requests.FIELDS, "N/A"),
    **{"JobID": "16", "JobArrayID": "15+1", "State": "PENDING", "UserID": "7", "UserName": "ann"},
    **{"tres-alloc": "cpu=2", "MinMemory": "1024M", "exit_code": "0:0", "Exclusive": ""},
    **dict.fromkeys(("NodeList", "SchedNodes", "ReqNodes", "ExcNodes"), ""),
}
FREE_TEXT = ("Name", "Account", "Reason", "Dependency", "Feature", "Reservation")


def requests_printed(*jobs, version="26.05.3"):
    suffixes = [field.split(":") for field in job_requests.command(None, version)[-1].split(",")]
    rows = ("".join({**REQUEST, **each}[name] + end for name, end in suffixes) for each in jobs)
    return "\n".join(rows).split("\n")


def queue_of(lines):
    queue = []
    parse_jobs(lines, SectionStatus(), queue)
    return queue


def pending(raw_id, **more):
    ids = {"JobID": str(raw_id), "JobArrayID": str(raw_id)}
    return {"State": "PENDING", "Reason": "Priority", **ids, **more}


@pytest.mark.parametrize(
    ("wanted", "printed_id", "is_meant"),
    [
        ("9", "9_3", True),
        ("20", "9_3", True),
        ("9_3", "9_3", True),
        ("9_3", "9_30", False),
        ("9_3", "9_[1-99:2%5]", True),
        ("9_4", "9_[1-99:2%5]", False),
        ("9_5", "9_[0,7-8%5]", False),
        ("9_0", "9_[0,7-8%5]", True),
        ("9_[1-99]", "9_[50-99]", True),
        ("9_[1-99]", "9_3", False),
        ("9", "90", False),
        ("9", "9+1", True),
        ("9+0", "9+1", False),
        ("9+1", "9_[1-3]", False),
        ("9 ", "9", False),
    ],
)
def test_what_an_id_stands_for(wanted, printed_id, is_meant):
    assert is_meant_by(wanted, printed_id, 20) == is_meant
    queue = queue_of(printed(pending(20, JobArrayID=printed_id)))
    assert bool(find_job(queue, wanted)) == is_meant


def test_the_order_of_a_partitions_queue():
    jobs = [
        pending(1, PriorityLong="5", SubmitTime="200"),
        pending(2, PriorityLong="5", SubmitTime="100"),
        pending(3, PriorityLong="9", Partition="other,p"),
        pending(4, PriorityLong="1", Reservation="course"),
        pending(5, PriorityLong="99", Reason="Dependency"),
        pending(6, PriorityLong="99", Partition="other"),
        pending(7, PriorityLong="99", State="RUNNING"),
        pending(8, PriorityLong="99", State="CANCELLED"),
    ]
    queue = queue_of(printed(*jobs))
    assert [each.raw_id for each in queue] == [1, 2, 3, 4, 5, 6, 7]
    assert [each.raw_id for each in waiting_in(queue, "p")] == [4, 3, 2, 1]


def test_no_text_adds_or_changes_a_single_job():
    rng = random.Random(2)
    pieces = ["\n", "\x1f", "\x1d", "\x1e", "~0123456789ab", "secret", *printed({}), "N/A"]
    pieces += requests_printed({})
    for _ in range(200):
        texts = {name: "x" + "".join(rng.choices(pieces, k=4)) for name in FREE_TEXT}
        lines = printed(pending(3, **texts), pending(4), pending(5, **texts))
        for rows in (lines, list(job_rows(lines))):
            queue = queue_of(rows)
            assert [(each.id, each.priority, each.group.nodes) for each in queue] == [
                (name, 5, 3) for name in "345"
            ]
        assert queue_of(lines)[0].reason_text == texts["Reason"]
        assert sum(group.count for group in parse_jobs(lines, SectionStatus())) == 3

        lines = requests_printed(texts, {"JobID": "17", "Name": "next"})
        first, second = job_requests.parse_job_requests(lines, SectionStatus())
        assert (first.name, first.features) == (texts["Name"], texts["Feature"])
        assert (first.raw_id, second.raw_id, second.name) == (16, 17, "next")
        anonymous = list(anonymize_jobs.request_rows(lines, StandIns()))
        assert "secret" not in "".join(anonymous)
        assert len(job_requests.parse_job_requests(anonymous, SectionStatus())) == 2


def test_requests_that_are_cut_off_or_joined_to_a_notice():
    with pytest.raises(SourceError, match="cut off"):
        job_requests.parse_job_requests(requests_printed({"Name": "a\nb"})[:-1], SectionStatus())
    (row,) = requests_printed({})
    with pytest.raises(ForeignTextError):
        job_requests.parse_job_requests([f"down at 5: {row}"], SectionStatus())
    assert len(job_requests.parse_job_requests(["a notice", row, ""], SectionStatus())) == 1


@pytest.mark.parametrize(("cell", "expected"), [("768", (3, 0)), ("9", (0, 9)), ("3:0", (3, 0))])
def test_the_exit_code_in_each_releases_form(cell, expected):
    lines = requests_printed({"exit_code": cell}, version="22.05.8")
    (request,) = job_requests.parse_job_requests(lines, SectionStatus())
    assert (request.exit_code, request.exit_signal) == expected


def test_an_anonymized_request_keeps_counts_and_dependencies():
    cells = {
        "Licenses": "matlab@secret.example.org:3,ansys@secret:2",
        "tres-alloc": "cpu=2,license/matlab@secret.example.org=3",
        "Dependency": "afterok:2(unfulfilled),afterany:9_*(failed)",
        "Feature": "[secret*2&(other|secret)]",
    }
    rows = anonymize_jobs.request_rows(requests_printed(cells), StandIns())
    (request,) = job_requests.parse_job_requests(rows, SectionStatus())
    assert request.licenses == "matlab@server-1:3,ansys@server-2:2"
    assert request.tres == "cpu=2,license/matlab@server-1=3"
    assert request.dependency == cells["Dependency"]
    assert request.features == "[feature-1*2&(feature-2|feature-1)]"


def test_sprio_with_several_qos_a_negative_nice_and_a_notice():
    lines = [
        "|7|110|0|0|0|0|0|0|100|-10||cpu",
        "|7|510|0|0|0|0|0|0|500|-10||cpu",
        "|7|210|0|0|0|0|0|0|200|-10||cpu",
        "notice 1|8|1|0|0|0|0|0|0|0|0||cpu",
    ]
    status = SectionStatus()
    (row,) = priorities.parse_priorities(lines, status)
    assert (row.raw_id, row.priority, row.qos, row.nice, row.tres) == (7, 510, 500, -10, {})
    assert status.rejected == 1


def test_priority_basic_has_no_factors(tmp_path):
    recording = stage(tmp_path, settings=settings(PriorityType="priority/basic"))
    _, lookup = read_queue({}, recording)
    status = lookup.priorities([1]).status
    assert status.unsupported
    assert "priority/basic" in status.error


@pytest.mark.parametrize("name", ["format-1", "format-2", "pyslurm-25.11"])
def test_a_released_recording_says_what_it_lacks(name):
    snapshot, lookup = read_queue({}, RECORDINGS / name)
    assert snapshot.jobs
    assert snapshot.queue is None
    assert "no ids of jobs" in snapshot.results.of(Snapshot.queue).status.error
    assert lookup.requests("1").status.unsupported
    assert lookup.priorities([1]).status.unsupported
    cluster = fields(replay(name), "slurm_cluster")
    assert (cluster["pending_largest_cpus"], cluster["pending_largest_gpus"]) == (4, 4)
    assert "pending_largest_nodes" not in cluster


def test_the_largest_job_is_one_task_of_an_array_and_is_eligible(tmp_path):
    rows = printed(
        pending(1, ArrayTaskID="1-9", JobArrayID="1_[1-9]", **{"tres-alloc": "cpu=6"}),
        pending(2, NumNodes="7"),
        pending(3, NumNodes="-2", **{"tres-alloc": "cpu=1,gres/gpu=2"}),
        pending(4, NumNodes="50", Reason="JobHeldUser", **{"tres-alloc": "cpu=50,gres/gpu=50"}),
    )
    cluster = fields(replay(stage(tmp_path, jobs=rows)), "slurm_cluster")
    assert [cluster[f"pending_largest_{name}"] for name in ("nodes", "cpus", "gpus")] == [7, 6, 2]
    cluster = fields(replay(stage(tmp_path, jobs=[job()])), "slurm_cluster")
    assert not [name for name in cluster if name.startswith("pending_largest")]


def test_the_largest_job_of_a_partition_is_no_sum_of_jobs_that_name_several(tmp_path):
    rows = printed(
        pending(1, Partition="p,q", NumNodes="2", **{"tres-alloc": "cpu=6,gres/gpu=1"}),
        pending(2, Partition="p,q", NumNodes="3", **{"tres-alloc": "cpu=5,gres/gpu=2"}),
        pending(3, Partition="p,q", NumNodes="4", **{"tres-alloc": "cpu=5,gres/gpu=2"}),
        pending(4, Partition="q", NumNodes="1", **{"tres-alloc": "cpu=9"}),
    )
    points = replay(stage(tmp_path, jobs=rows, partitions=map(partition, "pq")))
    for name, expected in (("p", [4, 6, 2]), ("q", [4, 9, 2])):
        largest = fields(points, "slurm_partition", partition=name)
        assert [largest[f"pending_largest_{x}"] for x in ("nodes", "cpus", "gpus")] == expected


@pytest.mark.slow
def test_a_failing_sprio_costs_a_recording_only_the_priorities(tmp_path):
    commands = fake_commands(tmp_path, sprio="echo broken >&2; exit 1")
    done = run_cli("record", tmp_path / "out", "--config", write_config(tmp_path, **commands))
    assert "the priorities are not recorded" in done.stderr
    snapshot, lookup = read_queue(isolated(tmp_path), tmp_path / "out")
    assert snapshot.queue
    assert lookup.requests("1").records
    assert "broken" in lookup.priorities([1]).status.error
