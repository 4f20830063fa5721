"""The plain `show` names what is out of the ordinary, and counts what it leaves out."""

import random

import pytest

from slurm_collectors import hostlists
from slurm_collectors.cli.show.brief import shortened
from slurm_collectors.tables import Table

from ..staging import NOW, job, node, stage
from .screens import on_terminal, piped, queued, table, waiting

LONG_REASON = (
    "NHC: check_fs_mount: /scratch is not mounted, and remounting it failed three times;"
    " see ticket 4711 before you resume these"
)


def busy_users(count):
    """User u1 runs one job of 101 CPUs, u2 one of 102, and so on."""
    return [queued(n, user=f"u{n}", tres=f"cpu={100 + n}") for n in range(1, count + 1)]


def test_users_who_dominate_a_column_stay_and_the_rest_are_summed(tmp_path):
    jobs = [
        *busy_users(12),
        *(waiting(f"{100 + n}_[1-5]", user=f"u{n}") for n in range(1, 13)),
        waiting("200_[1-4000]", user="flood"),
        queued(201, user="cards", tres="cpu=1,gres/gpu=8"),
        *(queued(300 + n, user="many") for n in range(30)),
    ]
    assert table(piped("--replay", stage(tmp_path, jobs=jobs)), "Users") == [
        "u12 112 0 1 5 -",
        "u11 111 0 1 5 -",
        "many 30 0 30 0 -",
        "cards 1 8 1 0 -",
        "flood 0 0 0 4,000 -",
        # 101 + ... + 110 CPUs
        "(10 others) 1,055 0 10 50",
    ]


def test_a_reason_that_holds_the_gpus_stays(tmp_path):
    reasons = ["Priority", "Resources", "Dependency", "BeginTime", "JobHeldUser", "JobHeldAdmin"]
    jobs = [waiting(f"{n}_[1-{20 - n}]", reason) for n, reason in enumerate(reasons, 1)]
    jobs.append(waiting(9, "QOSGrpGRES", tres="cpu=1,gres/gpu=16"))
    rows = table(piped("--replay", stage(tmp_path, jobs=jobs)), "Why jobs wait")
    assert rows[-2:] == ["QOSGrpGRES limit 1 1 16", "(2 others) 29 29 0"]


def test_only_has_every_user(tmp_path):
    lines = piped("--replay", stage(tmp_path, jobs=busy_users(12)), "--only", "jobs")
    assert len(table(lines, "Users")) == 12


def test_shortening_keeps_every_sum_and_every_dominant_row():
    chance = random.Random(22)
    for _ in range(300):
        sizes = [0, 1, 1, 3, 50, 4000]
        rows = [[f"u{n}", *chance.choices(sizes, k=3)] for n in range(chance.randrange(40))]
        short = shortened(Table(("Users", ">a", ">b", ">c"), rows)).rows
        # Four rows can each have a quarter of a column. Then there are the first and the sums.
        assert len(short) <= 3 * 4 + 2
        for column in (1, 2, 3):
            total = sum(row[column] for row in rows)
            assert sum(row[column] for row in short) == total
            assert all(row in short for row in rows if total and row[column] * 4 >= total)


def large_jobs(tmp_path, node_count, jobs):
    nodes = [node(f"n{n}") for n in range(node_count)]
    lines = piped("--replay", stage(tmp_path, nodes=nodes, jobs=jobs))
    if not any(line.startswith("Very large jobs") for line in lines):
        return []
    return table(lines, "Very large jobs")


@pytest.mark.parametrize("node_count", [16, 100, 1000])
def test_a_twelve_node_job_among_small_ones_is_named(tmp_path, node_count):
    jobs = [queued(n, nodes=1 + n % 2, tres="cpu=2") for n in range(1, 40)]
    jobs.append(waiting(77, "Resources", nodes=12, tres="cpu=96", user="bob"))
    jobs.append(queued(78, nodes=9, tres="cpu=72"))
    assert large_jobs(tmp_path, node_count, jobs) == [
        "77 bob p 12 96 0 pending: Resources",
        "78 ann p 9 72 0 running",
    ]


def test_wide_jobs_are_no_news_where_they_are_usual(tmp_path):
    jobs = [queued(n, nodes=n, tres=f"cpu={8 * n}") for n in range(1, 33)]
    assert large_jobs(tmp_path, 1000, jobs) == []
    assert not any("Very large" in line for line in piped("--demo"))


def test_held_giants_do_not_crowd_out_a_running_one(tmp_path):
    jobs = [waiting(n, "JobHeldUser", nodes=50 + n) for n in range(1, 7)]
    jobs.append(waiting("8_[1,3,7,12,20,33,54]", nodes=40))
    jobs.append(queued(9, nodes=30))
    nodes = [node(f"n{n}") for n in range(100)]
    lines = piped("--replay", stage(tmp_path, nodes=nodes, jobs=jobs))
    assert table(lines, "Very large jobs (11 of 14)")[:3] == [
        "8_[...] 7 ann p 40 1 0 pending: Priority",
        "9 1 ann p 30 1 0 running",
        "6 1 ann p 56 1 0 pending: JobHeldUser",
    ]


def test_a_recording_without_ids_names_no_job(tmp_path):
    assert large_jobs(tmp_path, 16, [job(tres="cpu=96,node=12")]) == []


def drained(name, reason, age=60, state="IDLE+DRAIN"):
    return node(name, state, tail=f" Reason={reason} [root@{NOW - age}]")


@pytest.fixture
def sick_cluster(tmp_path):
    nodes = [drained(f"c{n:03}", LONG_REASON) for n in range(1, 80, 2)]
    nodes += [drained("g1", "psu", 7200), drained("g2", "psu", 3 * 86400, "DOWN")]
    return stage(tmp_path, nodes=nodes)


def test_a_pipe_gets_each_reason_whole_with_its_hostlist(sick_cluster):
    odd_ones = ",".join(f"{n:03}" for n in range(1, 80, 2))
    assert table(piped("--replay", sick_cluster), "Problem nodes") == [
        f"c[{odd_ones}] 40 drained 1 min {LONG_REASON}",
        "g[1-2] 2 down,drained 2 h-3 d psu",
    ]


@pytest.mark.parametrize("columns", [80, 120])
def test_a_terminal_gets_a_line_for_each_reason_and_all_of_it_on_request(sick_cluster, columns):
    brief = on_terminal(columns, "--replay", sick_cluster)
    assert max(map(len, brief)) == columns
    first, _, hint = table(brief, "Problem nodes")
    assert "NHC: check_fs_mou" in first
    assert first.endswith("...")
    assert "--only nodes" in hint

    full = on_terminal(columns, "--replay", sick_cluster, "--only", "nodes")
    assert max(map(len, full)) <= columns
    heading = next(line for line in full if line.startswith("Problem nodes"))
    rows = table(full, "Problem nodes")[:-1]
    assert " ".join(" ".join(row[heading.index("reason") :] for row in rows).split()) == LONG_REASON
    hostlist = "".join(row.partition(" ")[0] for row in rows)
    assert hostlists.expand(hostlist) == [f"c{n:03}" for n in range(1, 80, 2)]


def test_an_old_outage_of_many_nodes_is_not_left_out(tmp_path):
    nodes = [drained(f"n{n}", f"disk {n}", 60 * n) for n in range(1, 9)]
    nodes += [drained(f"r{n}", "rack", 86400) for n in range(1, 41)]
    recording = stage(tmp_path, nodes=nodes)
    rows = table(piped("--replay", recording), "Problem nodes")
    assert rows[-2:] == ["r[1-40] 40 drained 1 d rack", "(4 others) 4"]
    assert len(table(piped("--replay", recording, "--only", "nodes"), "Problem nodes")) == 9
