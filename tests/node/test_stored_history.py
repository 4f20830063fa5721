"""How the history is stored: with few writes, and so that no counter falls whatever happens."""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.errors import SourceError
from slurm_collectors.sources import node
from slurm_collectors.sources.node import history, stored_history
from slurm_collectors.sources.node.agent_histories import MAX_AGENTS, history_key
from slurm_collectors.state import changes
from slurm_collectors.state.cache import StateCache

from ..support import PROJECT, column
from .expected import CPU_TIME
from .tree import SCOPE

LAST_SUCCESS = "last_success_timestamp_seconds"


class Agent:
    """A process that stays. Each of its collections sees one job of 10 s, which then ends."""

    def __init__(self, tree):
        self.tree, self.jobs, self.state = tree, 0, tree.folder / "state"
        tree.scope()
        self.restart()

    def restart(self):
        self.collector = Collector(from_mapping(self.tree.config()))
        return self

    def collect(self):
        self.tree.clock += 60
        self.tree.points = self.collector.collect().points()

    def run_jobs(self, count=1):
        """Returns the user's CPU time."""
        for _ in range(count):
            self.jobs += 1
            self.tree.prolog(self.jobs)
            job = self.tree.job(self.jobs, 10)
            self.collect()
            self.tree.remove(job)
        return self.tree.row("user").get(CPU_TIME)

    def changes_files(self):
        return sorted(self.state.glob("state.db.changes-*"))


@pytest.fixture
def agent(tree):
    return Agent(tree)


@pytest.mark.slow
@pytest.mark.parametrize("max_waste", [0, stored_history.MAX_WASTE], ids=["whole", "changes"])
def test_no_counter_falls_whenever_the_core_is_killed_or_the_node_reboots(tmp_path, max_waste):
    command = [sys.executable, "-m", "tests.node.kills", tmp_path, str(max_waste)]
    output = subprocess.run(command, cwd=PROJECT, stdout=subprocess.PIPE, check=True).stdout
    totals = [float(line) for line in output.split()]
    assert len(totals) > 20
    # The job that only the killed collection saw counts if that got as far as to store it.
    assert {after - before for before, after in zip(totals, totals[1:])} == {10, 20}


def test_what_is_emitted_has_been_synced_and_a_torn_write_spares_it(agent, monkeypatch):
    """After a power cut, a file is as at its last sync, or has some of the write under way."""
    synced = {}
    real_sync = os.fdatasync

    def note_sync(descriptor):
        real_sync(descriptor)
        path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))
        synced[path] = path.read_bytes()

    monkeypatch.setattr(os, "fdatasync", note_sync)
    assert agent.run_jobs(4) == 40
    before = synced.copy()
    assert before == {path: path.read_bytes() for path in agent.changes_files()}
    agent.run_jobs()
    (written,) = [path for path in synced if synced[path] != before[path]]
    old, new = before[written], synced[written]
    for torn in (b"", new[:10], new[:-1], new[:40] + old[40:], old[:40] + new[40:], bytes(4096)):
        for path, content in {**before, written: torn}.items():
            path.write_bytes(content)
        assert agent.restart().run_jobs() == 50


@pytest.mark.parametrize("stays", [True, False])
def test_a_busy_node_leaves_the_state_file_alone_and_writes_little(agent, stays):
    tree, draw = agent.tree, random.Random(1)
    used = dict.fromkeys(range(4_000_000, 4_000_128), 0)
    for job in used:
        tree.prolog(job, 70000 + job % 20)
    for turn in range(4):
        for job in used:
            used[job] += draw.randrange(200 * 10**6)
            tree.write(tree.job(job), cpu__stat=f"usage_usec {used[job]}")
        tree.clock += draw.random()
        if not stays:
            agent.restart()
        if turn == 3:
            # The folder's time would show SQLite's side files too.
            for path in (agent.state, agent.state / "state.db"):
                os.utime(path, ns=(0, 0))
        agent.collect()
    assert tree.row("job", job="4000000")[CPU_TIME] == round(used[4_000_000] / 10**6, 4)
    assert agent.state.stat().st_mtime == (agent.state / "state.db").stat().st_mtime == 0
    assert [path.stat().st_size <= 12 * 1024 for path in agent.changes_files()] == [True, True]


def test_users_that_come_and_go_get_their_zeros_with_no_write_to_the_state_file(agent):
    tree = agent.tree
    agent.run_jobs()
    os.utime(agent.state / "state.db", ns=(0, 0))
    for uid in range(70002, 70006):
        tree.prolog(uid, uid)
        job = tree.job(uid)
        agent.restart().collect()
        tree.remove(job)
        ended = {str(earlier): 0 for earlier in range(70001, uid)}
        assert column(tree.points, "slurm_node_user_use", "user", "jobs") == {**ended, str(uid): 1}
    assert (agent.state / "state.db").stat().st_mtime == 0


def test_another_process_reads_just_the_history_that_was_saved(agent, monkeypatch):
    monkeypatch.setattr(stored_history, "MAX_WASTE", 12)
    monkeypatch.setattr(history, "MAX_ENDED_JOBS", 3)
    monkeypatch.setattr(history, "MAX_OWNERS", 7)
    saved, wholes, real_save = [], set(), stored_history.StoredHistory.save

    def note_save(self, history):
        saved.append(history)
        return real_save(self, history)

    monkeypatch.setattr(stored_history.StoredHistory, "save", note_save)
    tree, draw, running = agent.tree, random.Random(2), {}
    key = history_key(agent.collector.config)
    for turn in range(40):
        job = draw.randrange(8)
        if running.pop(job, None) is None:
            running[job] = 0
            tree.prolog(job, 70000 + draw.randrange(9))
        else:
            tree.remove(f"{SCOPE}/job_{job}")
        for job in running:
            running[job] += draw.randrange(3)
            tree.job(job, running[job])
        tree.write("proc/sys/kernel/random", boot_id=turn // 25)
        agent.collect()
        cache = Collector(agent.collector.config).cache
        cache.load()
        assert stored_history.StoredHistory(cache, key).load() == saved[-1]
        wholes.add(cache.get(key, bytes))
    assert 3 < len(wholes) < 20


def test_two_agents_that_are_the_same_share_their_counters(agent):
    collectors = [agent.collector, agent.restart().collector]
    for turn in range(1, 8):
        agent.collector = collectors[turn % 3 == 0]
        assert agent.run_jobs() == 10 * turn


@pytest.mark.parametrize("deleted", ["state.db", "state.db.changes-*", "*", "the folder"])
def test_a_process_that_stays_writes_again_what_was_deleted(agent, deleted):
    agent.run_jobs(4)
    for path in agent.state.glob(deleted):
        path.unlink()
    if deleted == "the folder":
        shutil.rmtree(agent.state)
    assert agent.run_jobs() == 50
    assert agent.restart().run_jobs() == 60


def test_counters_begin_anew_without_the_state_file(agent):
    agent.run_jobs(4)
    (agent.state / "state.db").unlink()
    assert [agent.restart().run_jobs() for _ in range(3)] == [10, 20, 30]


@pytest.mark.parametrize("restore", [shutil.copyfile, os.replace])
def test_a_restored_state_file_is_not_mixed_with_changes_to_a_later_one(
    agent, monkeypatch, restore
):
    agent.run_jobs()
    shutil.copy(agent.state / "state.db", agent.state / "backup")
    with monkeypatch.context() as patch:
        patch.setattr(stored_history, "MAX_WASTE", 0)
        agent.run_jobs()
    assert agent.run_jobs(3) == 50
    restore(agent.state / "backup", agent.state / "state.db")
    assert agent.run_jobs() == 10 + 10


def test_counters_go_on_while_a_sync_holds_the_state_file(agent):
    agent.run_jobs(2)
    with contextlib.closing(sqlite3.connect(agent.state / "state.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert (agent.restart().run_jobs(), agent.tree.health["partial"]) == (30, 0)
    assert agent.restart().run_jobs() == 40


@pytest.mark.parametrize("stays", [True, False])
def test_no_counter_falls_if_the_state_file_is_locked_only_while_it_is_loaded(
    agent, monkeypatch, stays
):
    """Whoever closes the file last locks readers out, until its disk has taken the log."""
    real_load = StateCache.load

    def load_beside_other_agent(cache):
        with contextlib.closing(sqlite3.connect(agent.state / "state.db")) as other:
            other.execute("PRAGMA locking_mode = EXCLUSIVE")
            other.execute("BEGIN EXCLUSIVE")
            real_load(cache)

    agent.run_jobs(3)
    if not stays:
        agent.restart()
    with monkeypatch.context() as patch:
        patch.setattr(StateCache, "load", load_beside_other_agent)
        assert agent.run_jobs() == (40 if stays else None)
    assert agent.tree.health["partial"] == (0 if stays else 1)
    assert agent.restart().run_jobs() == (50 if stays else 40)


def test_a_backup_made_of_hard_links_lets_no_counter_fall(agent):
    agent.run_jobs(4)
    shutil.copytree(agent.state, agent.tree.folder / "backup", copy_function=os.link)
    assert [agent.restart().run_jobs() for _ in range(2)] == [50, 60]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_link_is_written_through_and_the_state_file_serves_instead(agent, link):
    agent.run_jobs(3)
    other = agent.tree.folder / "other"
    other.write_text("not ours")
    for path in agent.changes_files():
        path.unlink()
        link(other, path)
    agent.run_jobs()
    assert [agent.restart().run_jobs() for _ in range(2)] == [50, 60]
    assert other.read_text() == "not ours"


def test_changes_that_cannot_be_read_are_reported_and_let_no_counter_fall(
    agent, monkeypatch, caplog
):
    def refuse(self):
        # Root reads any file, whatever its mode.
        raise PermissionError(13, "Permission denied", "state.db.changes-1.0")

    agent.run_jobs(3)
    with monkeypatch.context() as patch:
        patch.setattr(changes.ChangesFiles, "read", refuse)
        assert agent.run_jobs() == 40
        assert agent.restart().run_jobs() is None
    assert (agent.tree.row("job")[CPU_TIME], agent.tree.health["partial"]) == (10, 1)
    assert "cannot read state.db.changes-1.0 (Permission denied)" in caplog.text
    assert agent.run_jobs() == 50


def test_others_are_shut_out_of_the_changes(agent):
    agent.run_jobs(3)
    for path in agent.changes_files():
        assert path.stat().st_mode & 0o007 == 0
        path.chmod(0o644)
    agent.run_jobs(2)
    assert [path.stat().st_mode & 0o777 for path in agent.changes_files()] == [0o640, 0o640]


def test_a_new_agent_inherits_the_changes_and_an_old_ones_files_go(agent, monkeypatch):
    for number in range(1, MAX_AGENTS + 3):
        monkeypatch.setattr(sys, "argv", ["agent", str(number)])
        assert agent.restart().run_jobs(3) == 30 * number
    assert len(agent.changes_files()) == 2 * MAX_AGENTS


@pytest.mark.parametrize("stays", [True, False])
def test_a_failure_reports_the_very_last_success(agent, monkeypatch, stays):
    for now in (2_000_000_000, 2_000_000_060, 2_000_000_120):
        monkeypatch.setattr("time.time", lambda now=now: now)
        agent.run_jobs()
        assert agent.tree.health[LAST_SUCCESS] == now
    monkeypatch.setattr("time.time", lambda: 2_000_000_180)

    def fail(root):
        raise SourceError("cannot read the cgroups")

    monkeypatch.setattr(node, "open_host", fail)
    if not stays:
        agent.restart()
    agent.collect()
    assert (agent.tree.health["up"], agent.tree.health[LAST_SUCCESS]) == (0, 2_000_000_120)


@pytest.mark.parametrize("value", [b"no zlib", b"", 5, {"jobs": 1}])
def test_a_damaged_history_is_none(value):
    cache = StateCache()
    cache.put("key", value)
    assert stored_history.StoredHistory(cache, "key").load() is None
