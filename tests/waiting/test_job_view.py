"""The job's view, from answers that the lab's controller will not give on demand."""

import json

import pytest

from slurm_collectors.sources.commands import job_requests

from ..sources.commands.test_marked_rows import printed
from ..staging import NOW, node, partition, stage
from ..support import run_cli
from .screens import row, show

JOB = {
    "State": "PENDING",
    "Reason": "Priority",
    "UserID": "3003",
    "UserName": "user3",
    "Account": "bio.lab",
    "QOS": "normal",
    "Partition": "p",
    "Reservation": "(null)",
    "PriorityLong": "100",
    "SubmitTime": str(NOW - 100),
    "EligibleTime": str(NOW - 100),
    "StartTime": "N/A",
    "NumNodes": "1",
    "MinMemory": "1024M",
    "OverSubscribe": "OK",
    "exit_code": "0:0",
    "tres-alloc": "cpu=4,mem=1G,node=1",
    **dict.fromkeys(("NodeList", "SchedNodes", "ReqNodes", "ExcNodes", "Exclusive"), ""),
}


def job(raw_id, printed_id=None, **cells):
    return {**JOB, "JobID": str(raw_id), "JobArrayID": printed_id or str(raw_id), **cells}


def factors(raw_id, total, age=0, fairshare=0, nice=0):
    return f"|{raw_id}|{total}|0|{age}|0|{fairshare}|0|0|0|{nice}||p"


@pytest.fixture
def replaying(tmp_path):
    def options(*jobs, **answers):
        form = job_requests.command(None, "26.05.3")[-1]
        suffixes = [field.split(":") for field in form.split(",")]
        requests = ["".join(each.get(name, "N/A") + end for name, end in suffixes) for each in jobs]
        answers = {"nodes": [node()], "priority_factors": [], **answers}
        folder = stage(tmp_path, jobs=printed(*jobs), job_requests=requests, **answers)
        manifest = json.loads((folder / "recording.json").read_text())
        manifest["answers"] = [path.name for path in folder.glob("*.txt")]
        (folder / "recording.json").write_text(json.dumps(manifest))
        return ["--replay", folder]

    return options


def words(screen):
    return " ".join(screen.split())


def test_a_running_task_and_its_whole_array(replaying):
    running = job(12, "9_3", State="RUNNING", Reason="None", NodeList="n1")
    rest = job(9, "9_[4-9%1]", ArrayTaskID="4-9%1", Reason="JobArrayTaskLimit")
    source = replaying(running, rest)
    for typed in ("9_3", "12", "012"):
        screen = show("--job", typed, *source)
        assert screen.startswith("Job 9_3: RUNNING\n")
        assert row(screen, "Holds") == "4 CPUs, 1 GiB on 1 node"
    screen = show("--job", "9", *source)
    assert screen.startswith("Job 9: an array, with tasks: 1 running, 6 pending\n")
    assert row(screen, "At once") == "at most 1 of its array's tasks"


def test_a_completing_and_a_failed_job(replaying):
    ended = {"Reason": "None", "NodeList": "n1", "EndTime": str(NOW - 7200)}
    source = replaying(
        job(1, State="COMPLETING", **ended), job(2, State="FAILED", exit_code="3:0", **ended)
    )
    completing = show("--job", "1", *source)
    assert "keeps these nodes" in completing
    assert row(completing, "Ended").endswith("(2 h ago)")
    failed = show("--job", "2", *source)
    assert "holds nothing" in failed
    assert row(failed, "Exit") == "code 3"


def test_slurms_own_text_is_printed_whole(replaying):
    nodes = ",".join(f"rack{number}-n1" for number in range(40))
    unavailable = f"ReqNodeNotAvail, UnavailableNodes:{nodes}"
    source = replaying(job(1, Reason=unavailable), job(2, Reason="NewInThisRelease"))
    assert unavailable in words(show("--job", "1", *source))
    assert "Slurm gives this reason: NewInThisRelease" in show("--job", "2", *source)


def test_a_partitions_limits_have_their_figures(replaying):
    limited = partition().replace("Nodes=n1", "MaxNodes=4 MaxTime=1-00:00:00 MinNodes=2 Nodes=n1")
    jobs = job(1, Reason="PartitionTimeLimit"), job(2, Reason="PartitionNodeLimit")
    source = replaying(*jobs, partitions=[limited])
    assert row(show("--job", "1", *source), "Limit") == "p has MaxTime=1-00:00:00"
    assert row(show("--job", "2", *source), "Limit") == "p has MinNodes=2 MaxNodes=4 TotalNodes=1"


def test_a_gap_in_fair_share_is_traced_to_its_level(replaying):
    priorities = [factors(1, 830, age=30, fairshare=800), factors(2, 257, age=90, fairshare=167)]
    jobs = job(1, PriorityLong="830"), job(2, PriorityLong="257")
    screen = show("--job", "2", *replaying(*jobs, priority_factors=priorities))
    assert row(screen, "fair-share") == "167 800 633"
    assert row(screen, "age") == "90 30 -60"
    assert row(screen, "total") == "257 830 573"
    assert "The largest part of the gap is fair-share." in screen
    assert "The fair-share factor of user3 in bio.lab is" in screen


@pytest.mark.parametrize(
    ("head", "verdict"),
    [
        ({"Reservation": "course", "PriorityLong": "5"}, "because it has a reservation"),
        ({"SubmitTime": str(NOW - 900)}, "the head was submitted first"),
    ],
)
def test_what_comes_before_and_after_priority(replaying, head, verdict):
    head = job(2, **head)
    priorities = [factors(1, 100, age=100), factors(2, head["PriorityLong"], age=5)]
    screen = show("--job", "1", *replaying(job(1), head, priority_factors=priorities))
    assert row(screen, "p") == "2 2 4 2 of user3"
    assert verdict in screen


NODES = [
    node("n1", features="fast,ib"),
    node("n2", "MIXED", alloc=2, alloc_mem=1024, features="fast"),
    node("n3", "MIXED", alloc=6, alloc_mem=1024, features="ib"),
    node("n4", "IDLE+RESERVED", features="fast,ib"),
]


@pytest.mark.parametrize(
    ("cells", "nodes"),
    [
        ({}, 2),
        ({"tres-alloc": "cpu=4,mem=8G,node=1"}, 1),
        ({"tres-alloc": "cpu=4,mem=2G,node=2", "NumNodes": "3"}, 3),
        ({"tres-alloc": "cpu=1,mem=1G,node=1,gres/gpu=1"}, 0),
        ({"OverSubscribe": "NO", "Exclusive": "NODE"}, 1),
        ({"Feature": "fast&ib"}, 1),
        ({"Feature": "slow|fast"}, 2),
        ({"ExcNodes": "n[1,3]"}, 1),
        ({"ReqNodes": "n3"}, 0),
    ],
)
def test_the_nodes_with_room(replaying, cells, nodes):
    source = replaying(job(1, **cells), nodes=NODES, partitions=[partition()])
    screen = show("--job", "1", *source)
    assert row(screen, "free in p").startswith("16 22 GiB ")
    assert row(screen, "free in p").endswith(f" {nodes}")
    assert "Other idle CPUs in p: 8 reserved." in screen


# Slurm reckons the TRES of each of these requests for one node.
@pytest.mark.parametrize(
    ("tres", "cells", "asks", "share"),
    [
        # -n 32
        ("cpu=32,mem=32G", {}, "32 CPUs, 32 GiB on 4 nodes", "8 CPUs, 8 GiB"),
        # -n 32 --mem=1G
        ("cpu=32,mem=1G", {}, "32 CPUs, 4 GiB on 4 nodes", "8 CPUs, 1 GiB"),
        # -n 32 --mem=0
        ("cpu=32,mem=8G", {"MinMemory": "0"}, "32 CPUs, 32 GiB on 4 nodes", "8 CPUs, 8 GiB"),
        # -n 4 --mem-per-cpu=8G
        ("cpu=4,mem=32G", {"MinMemory": "8192M"}, "4 CPUs, 32 GiB on 4 nodes", "1 CPU, 8 GiB"),
        # -n 32 --gres=gpu:2
        (
            "cpu=32,mem=32G,gres/gpu=2",
            {"tres-per-node": "gres/gpu:2"},
            "32 CPUs, 32 GiB, 8 GPUs on 4 nodes",
            "8 CPUs, 8 GiB, 2 GPUs",
        ),
        # --gpus=8
        ("cpu=1,mem=1G,gres/gpu=8", {}, "4 CPUs, 4 GiB, 8 GPUs on 4 nodes", "1 CPU, 1 GiB, 2 GPUs"),
        # -N 1-4 -n 4
        ("cpu=4,mem=4G", {}, "4 CPUs, 4 GiB on 1 node", "4 CPUs, 4 GiB"),
    ],
)
def test_a_job_too_large_for_a_node_has_squeues_number_of_them(replaying, tres, cells, asks, share):
    request = job(1, NumNodes="4", **{"tres-alloc": f"{tres},node=1"}, **cells)
    nodes = [node(gres="gpu:2", used="gpu:0"), node("fat", cpus=64, mem=65536, partitions="other")]
    screen = show("--job", "1", *replaying(request, nodes=nodes))
    assert row(screen, "Asks for") == asks
    assert f"room for {share}." in screen
    assert row(screen, "free in p").endswith(" 1")


def test_nodes_that_are_in_service_may_be_kept_for_another_job(replaying):
    waiting = job(1, Reason="ReqNodeNotAvail, May be reserved for other job")
    assert "or kept for another job." in words(show("--job", "1", *replaying(waiting)))


def test_what_the_count_cannot_check_is_named(replaying):
    cells = {"Feature": "[a*2&b*1]", "tres-per-node": "gres/fpga:1"}
    screen = show("--job", "1", *replaying(job(1, **cells)))
    assert "leaves out its constraint" in screen
    assert "does not check all of gres/fpga:1" in screen


def test_nodes_that_could_not_be_read_are_not_full(replaying):
    source = replaying(job(1), partitions=[partition(), partition()])
    done = run_cli("show", "--job", "1", *source, status=1)
    assert "! nodes: could not be read" in done.stdout
    assert "free in" not in done.stdout
    assert row(done.stdout, "Reason") == "Priority"


def test_each_kind_of_dependency_is_looked_up(replaying):
    dependency = "afterok:9_5(unfulfilled)?after:2+10(unfulfilled)?afterok:3(failed)?afterok:4_*"
    jobs = [
        job(1, Reason="Dependency", Dependency=dependency),
        job(2, State="RUNNING", TimeLimit="3:00:00", EndTime=str(NOW + 7200)),
        job(9, "9_[4-9]", ArrayTaskID="4-9", Reason="JobHeldUser"),
    ]
    screen = show("--job", "1", *replaying(*jobs))
    assert row(screen, "  9_5") == "PENDING, reason JobHeldUser"
    assert row(screen, "  2").endswith("(in 2 h)")
    assert row(screen, "  3").startswith("not found: it has ended")
    assert row(screen, "  ...") == "and 1 more job"


def test_a_job_that_it_depends_on_may_have_no_time_limit(replaying):
    waiting = job(1, Reason="Dependency", Dependency="afterany:2(unfulfilled)")
    endless = job(2, State="RUNNING", TimeLimit="UNLIMITED")
    screen = show("--job", "1", *replaying(waiting, endless))
    assert row(screen, "  2") == "RUNNING, with no time limit"
