"""Who can read the state file, write it, and hold its lock."""

import fcntl
import multiprocessing
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from slurm_collectors import state
from slurm_collectors.errors import StateError
from slurm_collectors.state.cache import StateCache
from slurm_collectors.usage.ledger.access import updating
from slurm_collectors.usage.ledger.lock import LOCK_NAME

from ..staging import fake_commands
from ..support import run_cli, write_config
from .site import Site

AGENT, READER, STRANGER, READERS = 4001, 4002, 4003, 4100
CPU_HOURS = {"user1": 46, "user2": 8, "user3": 10}
needs_root = pytest.mark.lab


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


def as_user(uid, action, groups=()):
    """What `action` returns or raises in a process of that user."""
    context = multiprocessing.get_context("fork")
    here, there = context.Pipe()

    def child():
        os.setgroups(groups)
        os.setgid(uid)
        os.setuid(uid)
        try:
            there.send(action())
        except Exception as error:
            there.send(error)

    process = context.Process(target=child)
    process.start()
    assert here.poll(120)
    process.join()
    return here.recv()


def remember(folder):
    """Writes to the state file as a collection does, and returns why it could not."""
    memory = StateCache(str(folder))
    memory.put("who", os.geteuid())
    memory.save()
    return memory.problem


def can_sync(folder):
    with updating(str(folder), wait=False) as opened:
        return opened is not None


@pytest.fixture
def public():
    """Unlike tmp_path, a folder that other users can reach."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def shared(public):
    """The agent's ledger, which a group may read."""
    site = Site(None, public)
    site.usage = {}
    site.file.parent.mkdir()
    shutil.copy(Path(__file__).parent / "format-1.db", site.file)
    for path, mode in ((site.file.parent, 0o755), (site.file, 0o644)):
        os.chown(path, AGENT, READERS)
        path.chmod(mode)
    # This also imports what a report needs, which other users may not be able to read.
    assert site.report("user", "cpu_hours") == CPU_HOURS
    return site


@pytest.mark.parametrize("is_old", [False, True])
def test_others_get_nothing_whatever_the_umask(tmp_path, is_old):
    folder, umask = tmp_path / "state", os.umask(0)
    try:
        if is_old:
            folder.mkdir(0o755)
            for name in (state.FILE_NAME, LOCK_NAME):
                (folder / name).touch(0o644)
        with updating(str(folder), wait=False):
            found = modes(folder)
    finally:
        os.umask(umask)
    files = ("state.db", "state.db-wal", "state.db-shm")
    assert found == {**dict.fromkeys(files, 0o640), LOCK_NAME: 0o600}
    assert modes(tmp_path)["state"] == (0o755 if is_old else 0o750)


def test_whoever_holds_a_lock_that_anyone_could_open_stops_no_sync(tmp_path):
    assert can_sync(tmp_path)
    (tmp_path / LOCK_NAME).chmod(0o644)
    with (tmp_path / LOCK_NAME).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with updating(str(tmp_path), wait=False) as opened:
            assert opened and not can_sync(tmp_path)


def test_a_raw_recording_is_private(tmp_path):
    config = write_config(tmp_path, **fake_commands(tmp_path))
    run_cli("record", tmp_path / "raw", "--config", config, umask=0)
    assert modes(tmp_path)["raw"] == 0o700
    assert set(modes(tmp_path / "raw").values()) == {0o600}


def test_a_report_needs_no_write_access(ledger, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.R_OK)
    before = ledger.file.parent.stat().st_mtime_ns
    assert ledger.report("user", "cpu_hours") == CPU_HOURS
    assert ledger.file.parent.stat().st_mtime_ns == before


@needs_root
def test_the_group_reads_and_nobody_else(shared):
    def report():
        return shared.report("user", "cpu_hours")

    folder = shared.file.parent
    assert as_user(AGENT, lambda: can_sync(folder), [READERS]) is True
    assert modes(folder) == {"state.db": 0o640, "state.db.format-1": 0o640, LOCK_NAME: 0o600}
    assert as_user(READER, report, [READERS]) == CPU_HOURS
    refusal = as_user(STRANGER, report)
    assert isinstance(refusal, StateError) and "member of the group" in str(refusal)
    for uid, groups in ((READER, [READERS]), (STRANGER, [])):
        opened = as_user(uid, lambda: os.open(folder / LOCK_NAME, os.O_RDONLY), groups)
        assert isinstance(opened, PermissionError)


@needs_root
@pytest.mark.parametrize("stays_open", [True, False])
def test_a_reader_sees_whole_transactions_while_the_agent_writes(shared, stays_open):
    context = multiprocessing.get_context("fork")
    begun, done = context.Event(), context.Event()
    change = "UPDATE usage_monthly SET cpu_seconds = cpu_seconds + {} WHERE user = '{}';"

    def write():
        os.setgroups([READERS])
        os.setgid(AGENT)
        os.setuid(AGENT)
        while not done.wait(0.01):
            connection = state.connect(str(shared.file.parent), 30)
            moves = change.format(3600, "user2") + change.format(-3600, "user3")
            connection.executescript(f"BEGIN IMMEDIATE; {moves} COMMIT")
            if stays_open:
                connection.executescript(f"BEGIN IMMEDIATE; {change.format(3600, 'user2')}")
            begun.set()
            done.wait(120 if stays_open else 0)
            connection.close()

    writer = context.Process(target=write)
    writer.start()
    try:
        assert begun.wait(60)
        reports = as_user(
            READER, lambda: [shared.report("user", "cpu_hours") for _ in range(40)], [READERS]
        )
    finally:
        done.set()
        writer.join()
    assert writer.exitcode == 0
    assert {(each["user2"] + each["user3"], each["user2"] > 8) for each in reports} == {(18, True)}


@needs_root
@pytest.mark.parametrize("below", ["", "new/state"])
@pytest.mark.parametrize(("owner", "mode"), [(AGENT, 0o755), (0, 0o770)])
def test_what_root_makes_is_the_agents(public, owner, mode, below):
    os.chown(public, owner, AGENT)
    public.chmod(mode)
    assert remember(public / below) == "" and can_sync(public / below)
    assert as_user(AGENT, lambda: (remember(public / below), can_sync(public / below))) == (
        "",
        True,
    )


@needs_root
def test_root_hands_over_the_file_that_it_once_left(public):
    assert remember(public) == ""
    os.chown(public, AGENT, AGENT)
    assert "chown -R" in as_user(AGENT, lambda: remember(public))
    assert remember(public) == ""
    assert as_user(AGENT, lambda: remember(public)) == ""


@needs_root
def test_root_leaves_no_cache_in_a_folder_that_is_anybodys(public):
    public.chmod(0o1777)
    assert "would lock them out" in remember(public)
    assert as_user(AGENT, lambda: remember(public)) == ""
    assert remember(public) == ""
    assert as_user(AGENT, lambda: remember(public)) == ""


@needs_root
def test_root_gives_away_nothing_that_a_link_points_to(public):
    assert remember(public / "roots") == ""
    (public / "agents").mkdir()
    os.chown(public / "agents", AGENT, AGENT)
    (public / "agents/state.db").symlink_to(public / "roots/state.db")
    remember(public / "agents")
    assert (public / "roots/state.db").stat().st_uid == 0
