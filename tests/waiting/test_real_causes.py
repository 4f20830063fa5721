"""`show --job` on real daemons: it names the true cause, and lifting that starts the job."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from ..lab.daemon import wait_for
from ..lab.roots import RELEASES
from ..support import run_cli, write_config
from .screens import row, show
from .staged import PATIENCE, REASONS, waiting_cluster


@pytest.fixture(scope="module", params=["22.05", "26.05"])
def cluster(request, database, tmp_path_factory):
    with waiting_cluster(RELEASES[request.param], database) as cluster:
        folder = tmp_path_factory.mktemp("waiting")
        cluster.ours = ["--config", write_config(folder, **cluster.config)]
        run_cli("record", folder / "recording", *cluster.ours)
        cluster.replayed = ["--replay", folder / "recording"]
        yield cluster


@pytest.fixture(params=["live", "replayed"])
def source(request, cluster):
    return cluster.ours if request.param == "live" else cluster.replayed


class Cause(NamedTuple):
    words: str
    figures: str
    """A pattern for the figures, which follow from staged.py."""
    lift: str


CAUSES = {
    "resources": Cause(
        "It waits for resources",
        r"it asks for 4 3\.9 GiB 1 .*(free|planned) in full 2 119\.1 GiB 0 ",
        "scancel -n fills",
    ),
    "priority": Cause(
        "jobs of higher priority",
        r"turn 2 2 8 \d+ of user2 .* QOS 0 1,000 1,000 .* part of the gap is QOS",
        "scontrol update job={id} priority=5000",
    ),
    "dependency": Cause(
        "the jobs that it depends on",
        r"Depends on afterany:{before}\(unfulfilled\) {before} RUNNING, ends by .* \(in (9|10) h\)",
        "scancel -n before",
    ),
    "maxjobs": Cause(
        "as MaxJobs allows",
        r"limit used job asks user user4 in fewjobs MaxJobs 1 1 1 The job fits once",
        "sacctmgr -i modify user user4 where account=fewjobs set MaxJobs=2",
    ),
    "peruser": Cause(
        "MaxTRESPerUser for CPUs",
        r"limit used job asks QOS capped MaxTRESPerUser cpu 5 3 4 The job fits once",
        "sacctmgr -i modify qos capped set MaxTRESPerUser=cpu=7",
    ),
    "grptres": Cause(
        "past GrpTRES for CPUs",
        r"limit used job asks account fewcpus GrpTRES cpu 7 6 2 The job fits once",
        "sacctmgr -i modify account fewcpus set GrpTRES=cpu=8",
    ),
    "grpmins": Cause(
        "too little GrpTRESMins left for CPUs",
        r"committed job asks account fewminutes GrpTRESMins cpu 100 0 0 150 The job alone",
        "sacctmgr -i modify account fewminutes set GrpTRESMins=cpu=151",
    ),
    "overlaps": Cause(
        "are down, drained or reserved",
        r"r1 1 drained .* fan Reservations nodes from firmware 1 \S+ \S+ \(in 2 d\) A job starts",
        "scontrol update job={id} timelimit=60",
    ),
}


@pytest.mark.parametrize("name", CAUSES)
def test_lifting_the_cause_that_it_names_starts_the_job(cluster, name):
    cause = CAUSES[name]
    job_id = cluster.id_of(name)
    figures = cause.figures.replace("{before}", cluster.id_of("before"))
    for source in (cluster.ours, cluster.replayed):
        screen = show("--job", job_id, *source)
        words = " ".join(screen.split())
        assert screen.startswith(f"Job {job_id}: PENDING\n")
        assert row(screen, "Reason").partition(",")[0] == REASONS[name]
        assert cause.words in words
        assert re.search(figures, words), screen
        assert "!" not in screen

    cluster.run(cause.lift.format(id=job_id))
    wait_for(lambda: cluster.field(name, "%T") == "RUNNING", f"{name} to start", PATIENCE)
    screen = show("--job", job_id, *cluster.ours)
    assert screen.startswith(f"Job {job_id}: RUNNING\n")
    assert row(screen, "Nodes") == cluster.field(name, "%N")


def test_the_place_counts_each_task_of_an_array_ahead(cluster, source):
    screen = show("--job", cluster.id_of("last"), *source)
    # One job and 50 tasks are ahead, of 12 CPUs each.
    assert row(screen, "small") == f"52 52 612 {cluster.id_of('first')} of user2"
    assert "50 of those ahead are the tasks of 1 array" in screen


def test_a_job_has_a_place_in_each_of_its_partitions(cluster, source):
    favoured = cluster.id_of("favoured")
    screen = show("--job", cluster.id_of("both"), *source)
    assert row(screen, "lower") == f"2 2 1 {favoured} of user3"
    assert row(screen, "upper") == "1 1 0 this job"
    assert row(screen, "partition") == "100"
    assert "an administrator set it" in screen

    screen = show("--job", favoured, *source)
    assert row(screen, "lower") == "1 2 0 this job"
    ahead = "nodes of lower: 1 job of the partition upper (a higher PriorityTier)."
    assert ahead in " ".join(screen.split())


def test_stranded_and_drained_cpus_are_not_free(cluster, source):
    screen = show("--job", cluster.id_of("first"), *source)
    assert row(screen, "it asks for") == "12 6 GiB 3"
    # Backfill may have planned any of the 2 CPUs of s1 and the 8 of s4. Only s4 has room for 4.
    usable = re.findall(r"^(?:free|planned) in small +(\d+) .* (\d+)$", screen, re.MULTILINE)
    assert sum(int(cpus) for cpus, _ in usable) == 10
    assert sum(int(nodes) for _, nodes in usable) == 1
    assert "Other idle CPUs in small: 7 stranded, 8 unavailable." in screen


def test_gpus_count_node_by_node(cluster, source):
    screen = show("--job", cluster.id_of("gpus"), *source)
    assert row(screen, "Asks for") == "2 CPUs, 2 GiB, 4 a100 GPUs on 2 nodes, for 10:00:00"
    usable = re.findall(r"^(?:free|planned) in gpu .* (\d+) +(\d+)$", screen, re.MULTILINE)
    assert sum(int(gpus) for gpus, _ in usable) == 5
    assert sum(int(nodes) for _, nodes in usable) == 1


def test_a_job_that_gives_only_its_tasks_is_not_put_on_one_node(cluster, source):
    screen = show("--job", cluster.id_of("mpi"), *source)
    # Nodes of 8 CPUs, and 2 GiB on each.
    assert row(screen, "Asks for") == "24 CPUs, 6 GiB on 3 nodes"
    assert "room for 8 CPUs, 2 GiB." in screen


def test_the_estimate_is_slurms_own(cluster):
    job_id = cluster.id_of("gpus")
    in_utc = {**os.environ, "TZ": "UTC"}

    def agrees_with_squeue():
        # Each pass of backfill may move the estimate.
        start = cluster.field("gpus", "%S")
        if not start.isdecimal():
            return False
        date = time.strftime("%Y-%m-%d %H:%M", time.gmtime(int(start)))
        screen = show("--job", job_id, *cluster.ours, env=in_utc)
        return row(screen, "Start").startswith(f"Slurm estimates {date} (in ")

    assert wait_for(agrees_with_squeue, "squeue's estimate", PATIENCE)
    held = show("--job", cluster.id_of("het"), *cluster.ours)
    assert row(held, "Start") == "Slurm has no estimate"


def test_licenses_and_a_begin_time_are_named(cluster, source):
    assert row(show("--job", cluster.id_of("licensed"), *source), "ansys").startswith("4 4 ")
    later = show("--job", cluster.id_of("later"), *source)
    assert row(later, "Not before").endswith("(in 2 d)")
    assert "no place in the queue" in later


def test_the_jobs_that_it_depends_on_have_their_states(cluster, source):
    screen = show("--job", cluster.id_of("chained"), *source)
    assert row(screen, f"  {cluster.id_of('holds')}").startswith("RUNNING, ends by ")
    assert row(screen, f"  {cluster.field('tasks', '%F')}") == "an array, with tasks: 50 pending"


def test_an_account_names_the_limit_that_its_user_has_reached(cluster):
    screen = show("--account", "fewjobs", *cluster.replayed)
    assert row(screen, "user user4 in fewjobs") == "MaxJobs 1 1 reached"


def test_ids_work_as_squeue_prints_them(cluster, source):
    tasks = cluster.id_of("tasks")
    array, _, _ = tasks.partition("_")
    assert tasks == f"{array}_[1-99:2%5]"
    for typed in (tasks, array, tasks[:-1]):
        assert show("--job", typed, *source).startswith(f"Job {tasks}: PENDING, 50 tasks\n")
    task = show("--job", f"{array}_7", *source)
    assert task.startswith(f"Job {array}_7: PENDING, in {tasks}\n")
    # The head, and the tasks 1, 3 and 5.
    assert row(task, "small").startswith("5 52 48 ")
    refused = run_cli("show", "--job", f"{array}_8", *source, status=1)
    assert f"has no job '{array}_8'; the nearest in the queue is {tasks}" in refused.stderr

    het, _, _ = cluster.id_of("het").partition("+")
    assert row(show("--job", f"{het}+0", *source), "Asks for").startswith("1 CPU, ")
    assert row(show("--job", f"{het}+1", *source), "Asks for").startswith("2 CPUs, ")
    whole = show("--job", het, *source)
    assert row(whole, f"{het}+1") == "PENDING wide 2 JobHeldUser"


def test_jobs_that_do_not_wait(cluster, source):
    running = show("--job", cluster.id_of("holds"), *source)
    assert row(running, "Holds") == "6 CPUs, 6 GiB on 1 node"
    assert row(running, "Nodes") == "s1"
    assert row(running, "Licenses") == "ansys:4"
    assert row(running, "Run time").endswith(" of 10:00:00")
    suspended = show("--job", cluster.id_of("paused"), *source)
    assert "It is suspended" in suspended
    assert row(suspended, "Allocated") == "2 CPUs, 2 GiB on 1 node"
    cancelled = show("--job", cluster.id_of("cancelled"), *source)
    assert ": CANCELLED\nIt ended before it started.\n" in cancelled


def test_a_jobs_name_stays_text(cluster, source):
    job_id = cluster.run("squeue -h -u user3 -p wide -o %i").strip()
    screen = show("--job", job_id, *source)
    assert row(screen, "Name") == "[bold]?[2J:cat:?Job 1: RUNNING ?\\xff"


def test_rest_says_what_it_lacks(cluster, tmp_path):
    (tmp_path / "token").write_text(cluster.token())
    rest = {"url": cluster.rest_url(), "token_file": str(tmp_path / "token")}
    config = write_config(tmp_path, source="rest", rest=rest)
    screen = show("--job", cluster.id_of("last"), "--config", config)
    assert row(screen, "Reason") == "Priority"
    assert row(screen, "small") == f"52 52 612 {cluster.id_of('first')} of user2"
    assert "! priority factors: not available, as that needs sprio" in screen
    assert "! the job's name, nodes, time limit and dependency: not available" in screen
    for subject in (["--job", cluster.id_of("toolong")], ["--user", "user4"]):
        screen = show(*subject, "--config", config)
        assert "The limits are missing: slurmrestd does not give limits" in screen
    ended = run_cli("show", "--job", cluster.id_of("cancelled"), "--config", config, status=1)
    assert "is not pending or running; ended jobs cannot be looked up" in ended.stderr
    assert "has no job" not in ended.stderr


def calls(cluster):
    """sdiag's count of RPCs, but for its own and those of the waiting sallocs."""
    counts = re.findall(r"^\s+(REQUEST_\w+) +\( *\d+\) count:(\d+)", cluster.run("sdiag"), re.M)
    return sum(int(n) for name, n in counts if not re.search("STATS|ALLOCATION|READY", name))


def documented_rpcs(view):
    page = (Path(__file__).parents[2] / "docs/reference/waiting.md").read_text()
    (figure,) = re.findall(rf"^\| {re.escape(view)} \| (\d+) \|", page, re.M)
    return int(figure)


@pytest.mark.parametrize(
    ("view", "option", "name", "more"),
    [
        ("`--job` that does not wait", "--job", "holds", 0),
        ("`--job` that is held, deferred or dependent", "--job", "later", 0),
        ("`--job` that is held, deferred or dependent", "--job", "chained", 2 * 2),
        ("`--job` that waits otherwise", "--job", "last", 0),
        ("`--job` that waits otherwise", "--job", "toolong", 1),
        ("`--job` that waits otherwise", "--job", "licensed", 1),
        ("`--user`, `--account`", "--user", "user2", 0),
        ("`--user`, `--account`", "--account", "lab", 0),
        ("`--partition`", "--partition", "small", 0),
        ("`--partition`", "--partition", "lower", 1),
    ],
)
def test_a_view_makes_the_rpcs_that_the_manual_gives(cluster, view, option, name, more):
    if option == "--job":
        name = cluster.id_of(name)
    expected = documented_rpcs(view) + more
    counts = []

    def has_expected_count():
        # slurmctld counts an RPC after it has answered, so on a busy host sdiag may come first.
        before = calls(cluster)
        show(option, name, *cluster.ours)
        counts.append(calls(cluster) - before)
        return counts[-1] == expected or len(counts) == 5

    wait_for(has_expected_count, "the count of RPCs", PATIENCE)
    assert expected in counts
