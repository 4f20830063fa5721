"""Means and counters from one collection to the next, which come a minute apart."""

import contextlib
import random
import sqlite3

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.node import stored_history

from ..support import select
from .expected import CPU_TIME
from .tree import SCOPE

HELD_TIME = "cpu_allocated_seconds_total"


def start(tree, job, seconds=0, uid=70001):
    tree.prolog(job, uid)
    tree.job(job, seconds)


def test_means_and_rises_with_a_job_that_came_and_went(tree):
    tree.scope(500, daemons=70)
    start(tree, 1, 100)
    before = tree.collect().row("user")[HELD_TIME]
    tree.job(1, 100 + 90)
    tree.scope(500 + 90 + 30, kills=3, daemons=75)
    user, node = tree.collect().row("user"), tree.row()
    assert (user["cpus_used"], user[CPU_TIME], user["oom_kills_total"]) == (1.5, 190, 0)
    assert user[HELD_TIME] - before == pytest.approx(4 * 60)
    assert (node["cpus_used"], node[CPU_TIME], node["oom_kills_total"]) == (2, 620, 3)


def test_a_users_counter_outlasts_their_jobs(tree):
    tree.scope(100)
    start(tree, 1, 100)
    tree.collect().remove(f"{SCOPE}/job_1")
    assert set(tree.collect().row("user").values()) == {0}
    assert CPU_TIME not in tree.row("user")
    assert not select(tree.points, "slurm_node_job_use")
    start(tree, 2, 6)
    assert (tree.collect().row("user")[CPU_TIME], tree.row("job")[CPU_TIME]) == (106, 6)
    assert tree.row("user")["cpus_used"] == 0.1


@pytest.mark.parametrize("is_seen_gone", [False, True])
@pytest.mark.parametrize(("uid", "total"), [(70001, 100 + 120), (70002, 120)])
def test_a_cgroup_made_anew_goes_on_unless_the_id_is_anothers(tree, is_seen_gone, uid, total):
    tree.scope()
    start(tree, 1, 100)
    tree.collect().remove(f"{SCOPE}/job_1")
    if is_seen_gone:
        tree.collect()
    start(tree, 1, 120, uid)
    job = tree.collect().row("job", user=str(uid))
    assert (job[CPU_TIME], job["cpus_used"]) == (total, 2)


def test_after_a_reboot_the_counters_go_on_and_jobs_begin_anew(tree):
    tree.scope(500)
    start(tree, 1, 100)
    tree.collect().write("proc/sys/kernel/random", boot_id="two")
    tree.scope(700)
    tree.job(1, 300)
    tree.collect()
    assert [tree.row(by)[CPU_TIME] for by in ("", "user", "job")] == [1200, 400, 300]
    assert tree.row()["cpus_used"] == 0


def test_a_file_that_was_unreadable_for_a_while_makes_no_spike(tree):
    tree.scope()
    start(tree, 1, 1000)
    tree.collect().write(f"{SCOPE}/job_1", cpu__stat="")
    start(tree, 2, 7)
    assert not {"cpus_used", CPU_TIME} & tree.collect().row("user").keys()
    tree.job(1, 1000 + 120)
    assert (tree.collect().row("job", job="1")["cpus_used"], tree.row("user")[CPU_TIME]) == (
        1,
        1127,
    )


def test_without_a_state_file_only_jobs_have_counters(tree):
    tree.scope(500)
    start(tree, 1, 100)
    (tree.folder / "state").write_text("not a folder")
    assert tree.collect().row("job")[CPU_TIME] == 100
    for row in (tree.row(), tree.row("user")):
        assert not [name for name in row if name.endswith("_total")]
        assert (row["jobs"], row["cpus_used"]) == (1, 0)
    assert tree.health["partial"] == 1


def test_counters_equal_what_was_seen_whatever_jobs_do(tree):
    draw, running, burnt, seen = random.Random(7), {}, 0, dict.fromkeys(range(70000, 70003), 0)
    for _ in range(30):
        for job in range(6):
            if job in running and draw.random() < 0.3:
                tree.remove(f"{SCOPE}/job_{job}")
                burnt += draw.randrange(60)
                del running[job]
            if job not in running and draw.random() < 0.5:
                running[job] = [draw.choice(list(seen)), 0]
                tree.prolog(job, running[job][0])
        for job, each in running.items():
            more = draw.randrange(240)
            each[1], seen[each[0]], burnt = each[1] + more, seen[each[0]] + more, burnt + more
            tree.job(job, each[1])
        tree.scope(burnt)
        assert tree.collect().row()[CPU_TIME] == burnt
        for uid, _ in running.values():
            assert tree.row("user", user=str(uid))[CPU_TIME] == seen[uid]


@pytest.mark.slow
def test_a_state_file_that_cannot_be_saved_lets_no_counter_fall(tree, monkeypatch):
    monkeypatch.setattr(stored_history, "MAX_WASTE", 0)
    tree.scope(500)
    start(tree, 1, 100)
    tree.collect()
    with contextlib.closing(sqlite3.connect(tree.folder / "state/state.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert CPU_TIME not in tree.collect().row("user")
        assert tree.health["partial"] == 1


def test_a_process_that_stays_needs_no_state_file(tree):
    tree.scope(500)
    (tree.folder / "state").write_text("not a folder")
    collector = Collector(from_mapping(tree.config()))
    collector.collect()
    tree.scope(560)
    tree.clock += 60
    tree.points = collector.collect().points()
    assert (tree.row()[CPU_TIME], tree.row()["cpus_used"], tree.health["partial"]) == (560, 1, 0)


def test_a_new_cgroup_that_is_seen_before_its_owner_goes_on(tree):
    tree.scope()
    tree.process(50, f"{tree.job(1, 500)}/step_0/user/task_0", 70001)
    tree.collect().remove(f"{SCOPE}/job_1")
    step = f"{tree.job(1, 5)}/step_1/user/task_0"
    tree.collect().process(51, step, 70001)
    assert tree.collect().row("job", user="70001")[CPU_TIME] == 505
