"""Clocks that step, readings that cannot be true, and agents that share a node."""

import contextlib
import json
import os
import sqlite3
import sys
import time
import types

import pytest

from slurm_collectors.sources.node import host
from slurm_collectors.sources.node.agent_histories import MAX_AGENTS

from ..support import select
from .expected import CPU_TIME
from .test_counters import HELD_TIME, start
from .tree import FORMAT_1_SCRIPT, SCOPE


@pytest.fixture
def wall(tree, monkeypatch):
    """A wall clock that runs with the tree's uptime, and is `wall.step` seconds off."""
    clock = types.SimpleNamespace(step=0, monotonic=time.monotonic)
    clock.time = lambda: 1_800_000_000 + tree.clock + clock.step
    monkeypatch.setattr(host, "time", clock)
    return clock


def begin_job(tree, wall, told_by):
    """A job of 4 CPUs starts now."""
    made = [tree.root / tree.job(7)]
    if told_by == "the Prolog":
        tree.prolog(7)
    if told_by == "a Prolog of format 1":
        tree.prolog(7, script=FORMAT_1_SCRIPT)
    if told_by == "slurmstepd":
        tree.process(50, f"{SCOPE}/job_7/step_batch/slurm", 0)
        ticks = int(tree.clock * os.sysconf("SC_CLK_TCK"))
        tree.write("proc/50", stat=f"50 (slurm) stepd) S {'0 ' * 18}{ticks} 0")
    for path in [*made, *tree.root.glob("run/*/n1/7")]:
        os.utime(path, (wall.time(), wall.time()))


@pytest.mark.parametrize("step", [0, 500, -500])
@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("told_by", ["the Prolog", "slurmstepd"])
def test_a_jobs_age_does_not_follow_the_wall_clock(tree, wall, told_by, is_first, step):
    tree.scope()
    if not is_first:
        tree.collect()
    tree.clock += 20
    begin_job(tree, wall, told_by)
    began = tree.clock
    wall.step = step
    assert tree.collect().row()[HELD_TIME] == 4 * (tree.clock - began)
    wall.step = -step
    assert tree.collect().row()[HELD_TIME] == 4 * (tree.clock - began)


@pytest.mark.parametrize(("step", "seconds"), [(0, 60), (500, 0), (-500, 0)])
@pytest.mark.parametrize("told_by", ["a Prolog of format 1", "nothing"])
def test_a_files_time_is_believed_only_while_the_clock_is_steady(
    tree, wall, told_by, step, seconds
):
    tree.scope()
    tree.collect()
    tree.clock += 20
    begin_job(tree, wall, told_by)
    wall.step = step
    assert tree.collect().row()[HELD_TIME] == 4 * seconds


def test_a_record_of_an_earlier_run_does_not_age_a_new_job(tree):
    tree.scope()
    tree.prolog(7)
    tree.clock += 5000
    tree.collect().job(7)
    assert tree.collect().row()[HELD_TIME] == 4 * 60


@pytest.mark.parametrize("false_reading", [10**6, 999])
def test_cpu_time_that_the_cpus_cannot_give_is_flagged_and_not_counted(tree, caplog, false_reading):
    def collect(first, second):
        tree.job(1, first)
        tree.job(2, second)
        tree.scope(first + second)
        tree.collect()
        return tree.row()[CPU_TIME], tree.row("user")[CPU_TIME], tree.health["partial"]

    tree.prolog(1)
    tree.prolog(2)
    assert collect(1000, 0) == (1000, 1000, 0)
    assert collect(false_reading, 240) == (1240, 1240, 1)
    assert "cpus_used" not in tree.row() | tree.row("job", job="1")
    assert tree.row("job", job="2")["cpus_used"] == 4
    assert "more CPU time than its CPUs can have given" in caplog.text
    assert collect(false_reading + 60, 240) == (1300, 1300, 0)


def test_a_node_cannot_use_more_than_the_hosts_cpus(tree):
    tree.write("sys/devices/system/cpu", present="0-7")
    tree.scope(100)
    tree.collect().scope(100 + 8 * 60)
    assert (tree.collect().row()["cpus_used"], tree.health["partial"]) == (8, 0)
    tree.scope(10**6)
    assert (tree.collect().row()[CPU_TIME], tree.health["partial"]) == (580, 1)


def test_a_job_cannot_have_used_more_than_since_the_boot(tree):
    tree.scope()
    start(tree, 1, 10**6)
    assert (tree.collect().row("job")[CPU_TIME], tree.health["partial"]) == (0, 1)


def test_a_job_cannot_use_more_memory_than_the_host_has(tree):
    tree.write("proc", meminfo=f"MemTotal: {2000 * 1024} kB")
    tree.scope()
    tree.prolog(1)
    tree.job(1, mib=2001)
    assert "memory_used_bytes" not in tree.collect().row()
    assert tree.health["partial"] == 1


def collect_as(tree, monkeypatch, command, by):
    monkeypatch.setattr(sys, "argv", command.split())
    tree.by = by
    return tree.collect()


def burn(tree, seconds):
    tree.scope(seconds)
    tree.job(1, seconds)


@pytest.mark.parametrize(
    ("command", "by"),
    [("slurm-telegraf", ["user"]), ("slurm-telegraf", []), ("slurm-collectors feed collectd", [])],
)
def test_each_agent_has_its_own_interval_and_all_the_time(tree, monkeypatch, command, by):
    start(tree, 1)
    burn(tree, 100)
    collect_as(tree, monkeypatch, command, by)
    collect_as(tree, monkeypatch, "slurm-collectors feed collectd", ["user"])
    for turn in (1, 2):
        burn(tree, 100 + 240 * turn)
        for _ in range(2):
            collect_as(tree, monkeypatch, command, by)
        assert bool(select(tree.points, "slurm_node_user_use")) == bool(by)
        row = collect_as(tree, monkeypatch, "slurm-collectors feed collectd", ["user"]).row("user")
        assert row[CPU_TIME] == tree.row()[CPU_TIME] == 100 + 240 * turn
        assert row["cpus_used"] == pytest.approx(240 / 180, abs=0.001)


def stored_histories(tree):
    with contextlib.closing(sqlite3.connect(tree.folder / "state/state.db")) as database:
        query = "SELECT scope, key FROM memory WHERE key LIKE 'local_jobs %'"
        return database.execute(query).fetchall()


def test_counters_go_on_when_the_command_line_changes_and_few_histories_are_kept(
    tree, monkeypatch, wall
):
    tree.scope()
    for job in range(1, MAX_AGENTS + 4):
        start(tree, job, 10)
        row = collect_as(tree, monkeypatch, f"agent --timeout {job}", ["user"]).row("user")
        assert row[CPU_TIME] == 10 * job
        tree.remove(f"{SCOPE}/job_{job}")
    assert len(stored_histories(tree)) == MAX_AGENTS


@pytest.mark.parametrize("filed_under", ["n1", "the-host-name"])
def test_a_history_of_format_1_goes_on(tree, filed_under):
    tree.scope()
    tree.collect()
    tree.prolog(1, SLURM_JOB_USER="Alice")
    burn(tree, 160)

    def reading(path, value):
        return [value, (tree.root / path).stat().st_ino, tree.clock]

    scope_readings = {
        f"/{SCOPE}": reading(SCOPE, 100),
        f"/{SCOPE}/system": reading(f"{SCOPE}/system", 0),
    }
    cpu = reading(f"{SCOPE}/job_1", 100)
    job = {"identity": ["1", 70001, 900.0, "Alice"], "inode": cpu[1], "seen": tree.clock}
    job["counters"] = {"totals": {CPU_TIME: 100, HELD_TIME: 644}, "readings": {"cpu": cpu}}
    history = {"boot": "one\n", "uptime": tree.clock, "jobs": {f"{filed_under}/job_1": job}}
    history["sums"] = {
        filed_under: {"totals": {CPU_TIME: 9000}, "readings": scope_readings},
        f"{filed_under}\nuser\nAlice": {"totals": {CPU_TIME: 5000}, "readings": {}},
    }
    ((scope, key),) = stored_histories(tree)
    with contextlib.closing(sqlite3.connect(tree.folder / "state/state.db")) as database, database:
        database.execute("DELETE FROM memory WHERE key = ?", (key,))
        row = scope, f"local_jobs {tree.root}", json.dumps(history).encode()
        database.execute("INSERT INTO memory VALUES (?, ?, ?)", row)
    tree.collect()
    assert (tree.row("job")[CPU_TIME], tree.row("job")[HELD_TIME]) == (160, 644 + 4 * 60)
    assert tree.row()["cpus_used"] == tree.row("user", user="alice")["cpus_used"] == 1
    # Under another name they are new series, which start at this interval.
    expected = (9060, 5060) if filed_under == "n1" else (60, 60)
    assert (tree.row()[CPU_TIME], tree.row("user")[CPU_TIME]) == expected


def test_no_counter_falls_to_that_of_a_collection_by_hand(tree, monkeypatch, wall):
    tree.scope()
    collect_as(tree, monkeypatch, "by hand", ["user"])
    start(tree, 1, 100)
    collect_as(tree, monkeypatch, "agent", ["user"]).remove(f"{SCOPE}/job_1")
    start(tree, 2, 5)
    assert collect_as(tree, monkeypatch, "agent", ["user"]).row("user")[CPU_TIME] == 105
    assert collect_as(tree, monkeypatch, "by hand", ["user"]).row("user")[CPU_TIME] == 5
    tree.job(2, 12)
    assert collect_as(tree, monkeypatch, "agent --timeout 9", ["user"]).row("user")[CPU_TIME] == 112


def test_a_changed_agent_counts_no_time_twice_beside_one_without_its_tag(tree, monkeypatch, wall):
    burn(tree, 100)
    tree.prolog(1)
    collect_as(tree, monkeypatch, "other", [])
    collect_as(tree, monkeypatch, "agent", ["user"])
    collect_as(tree, monkeypatch, "other", [])
    burn(tree, 130)
    assert collect_as(tree, monkeypatch, "agent --timeout 9", ["user"]).row("user")[CPU_TIME] == 130
