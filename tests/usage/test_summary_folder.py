"""Whatever the folder `job_summaries` holds or does, the hours sync, and no summary is lost."""

import contextlib
import itertools
import os
import random
import shutil
import threading
import types

import pytest

from slurm_collectors.doctor import job_summaries as doctor
from slurm_collectors.model.job_summaries import MAX_LINE_BYTES
from slurm_collectors.usage.ledger.store import Ledger
from slurm_collectors.usage.summaries import folder, reading

from .summaries import (
    NO_WASTE,
    NOON,
    WASTE_OF_ONE,
    add_folder,
    gpu_job,
    line,
    send,
    warnings,
    waste,
)

WEEK_LATER = "2025-02-08 12:00"
NEWER = b'{"format":2,"job":"7_1"}\n'


@pytest.fixture
def site(stand_in):
    stand_in.stage(gpu_job())
    return add_folder(stand_in)


def has_hours(site):
    return site.report("user", "cpu_hours") == {"user1": 4}


def test_a_line_that_is_still_being_written_is_read_once_it_is_whole(site, caplog):
    send(site, line()[:50])
    site.sync(NOON)
    assert waste(site) == NO_WASTE
    send(site, line()[50:])
    site.sync(NOON)
    assert (waste(site), warnings(site), caplog.messages) == (WASTE_OF_ONE, [], [])


def test_a_line_that_is_never_finished_is_counted_and_its_file_goes(site):
    path = send(site, line(), line(8)[:50])
    site.sync(NOON)
    site.sync("2025-02-03")
    assert "skipped: 1 cut off" in warnings(site)[0]
    site.sync("2025-02-10")
    assert (path.exists(), waste(site), warnings(site)) == (False, WASTE_OF_ONE, [])


def test_bad_lines_are_skipped_and_counted_once(site, caplog):
    bad_lines = [
        line()[:50] + b"\n",
        b"\0" * 100 + b"\n",
        b"[" * 10_000 + b"\n",
        line(memory_peak_bytes=-1),
        line(observed_seconds=10**6),
        b"x" * (3 * folder.CHUNK_BYTES) + line(memory_peak_bytes=2**40),
    ]
    send(site, *bad_lines, b"\n", line(cluster="other", memory_peak_bytes=2**40), NEWER, line())
    site.sync(NOON)
    site.sync(NOON)
    text = (
        "job summaries were skipped: 6 cut off, malformed or oversized; 1 of another cluster;"
        " 1 of a newer format (in 2025-02-01/n1.0.jsonl)"
    )
    assert (waste(site), caplog.messages) == (WASTE_OF_ONE, [text])
    assert warnings(site)[0].startswith(text)


def test_lines_are_the_same_wherever_chunks_and_syncs_cut_them(site, monkeypatch):
    monkeypatch.setattr(folder, "CHUNK_BYTES", MAX_LINE_BYTES + 100)
    draw = random.Random(1)
    site.stage(*(gpu_job(job_id) for job_id in range(100, 140)))
    text = b""
    for job_id in range(100, 140):
        text += b"x" * draw.randrange(1, 3 * MAX_LINE_BYTES) + b"\n" + line(job_id)
    cuts = [0, *sorted(draw.sample(range(len(text)), 12)), len(text)]
    for start, end in zip(cuts, cuts[1:]):
        send(site, text[start:end])
        site.sync(NOON)
    assert waste(site) == tuple(40 * figure for figure in WASTE_OF_ONE)
    assert "skipped: 40 cut off" in warnings(site)[0]


def test_a_node_that_does_not_know_its_cluster(site):
    send(site, line(cluster=""))
    site.sync(NOON)
    assert waste(site) == WASTE_OF_ONE


def test_a_file_goes_a_week_after_it_was_read(site):
    path = send(site, line())
    site.sync("2025-02-20")
    site.sync("2025-02-26")
    assert path.exists()
    site.sync("2025-02-27")
    assert (os.listdir(site.summaries), waste(site)) == ([], WASTE_OF_ONE)
    assert site.sql("SELECT * FROM usage_summary_files") == []


def test_a_file_that_grows_as_it_is_about_to_go_stays(site, monkeypatch):
    path = send(site, line(8))
    site.sync(NOON)
    delete = folder.SummaryFolder.delete
    with monkeypatch.context() as patch:
        patch.setattr(
            folder.SummaryFolder, "delete", lambda *both: send(site, line()) and delete(*both)
        )
        site.sync(WEEK_LATER)
    site.sync(WEEK_LATER)
    assert (path.exists(), waste(site)) == (True, WASTE_OF_ONE)


def test_what_is_not_for_this_ledger_is_never_deleted(site):
    paths = [
        send(site, line(), NEWER),
        send(site, line(cluster="other"), name="2025-02-01/other.jsonl"),
        send(site, line(), name="2025-02-01/n1.0.jsonl.gz"),
        send(site, line(), name="20250201/n1.0.jsonl"),
        send(site, line(), name="README"),
    ]
    for now in (NOON, WEEK_LATER, "2025-03-01"):
        site.sync(now)
    assert all(path.exists() for path in paths)


def test_a_file_that_was_replaced_or_cut_is_read_from_its_start(site):
    path = send(site, line(8), line(9))
    site.sync(NOON)
    path.write_bytes(line())
    site.sync(NOON)
    assert waste(site) == WASTE_OF_ONE

    site.stage(gpu_job(6))
    send(site, line(6), line(), name="new").rename(path)
    site.sync(NOON)
    assert waste(site) == tuple(2 * figure for figure in WASTE_OF_ONE)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path, copy: (path.unlink(), path.symlink_to(copy)), "not a plain file"),
        (lambda path, copy: (path.unlink(), os.mkfifo(path)), "not a plain file"),
        (lambda path, copy: (path.unlink(), path.mkdir()), "not a plain file"),
        (lambda path, copy: path.chmod(0o666), "may write to it"),
        (lambda path, copy: path.parent.chmod(0o777), "may write to it"),
        (lambda path, copy: os.truncate(path, folder.MAX_FILE_BYTES + 1), "too large"),
        (lambda path, copy: path.rename(path.with_name("\udcff\x1b.jsonl")), "such a name"),
        (
            lambda path, copy: (shutil.rmtree(path.parent), path.parent.symlink_to(copy.parent)),
            "not a folder",
        ),
    ],
)
def test_what_no_agent_wrote_is_neither_read_nor_deleted(site, spoil, reason):
    copy = send(site, line(), name="elsewhere/n1.0.jsonl")
    path = send(site, line())
    spoil(path, copy)
    site.sync(NOON)
    site.sync(WEEK_LATER)
    assert (waste(site), has_hours(site), copy.exists()) == (NO_WASTE, True, True)
    assert len(os.listdir(path.parent)) == 1
    assert reason in warnings(site)[0]


@pytest.mark.parametrize(
    ("folder_mode", "uid", "gid", "is_read"),
    [
        (0o700, 500, 1, True),
        (0o700, 0, 0, True),
        (0o700, 501, 50, False),
        (0o750, 501, 50, False),
        (0o2770, 501, 50, True),
        (0o2770, 501, 51, False),
    ],
)
def test_whose_files_are_read(site, monkeypatch, folder_mode, uid, gid, is_read):
    """The folder is 500:50. Only root could really give the files away."""

    def owned(real_stat):
        def stat_with_owner(path):
            status = list(real_stat(path))
            is_file = not isinstance(path, str) or path.endswith(".jsonl")
            status[4:6] = (uid, gid) if is_file else (500, 50)
            return os.stat_result(status)

        return stat_with_owner

    stats = {name: owned(getattr(os, name)) for name in ("stat", "lstat", "fstat")}
    monkeypatch.setattr(folder, "os", types.SimpleNamespace(**{**vars(os), **stats}))
    site.summaries.chmod(folder_mode)
    send(site, line())
    site.sync(NOON)
    assert waste(site) == (WASTE_OF_ONE if is_read else NO_WASTE)


def test_a_folder_that_is_open_to_all_is_not_read_until_it_is_closed(site):
    send(site, line())
    site.summaries.chmod(0o1777)
    site.sync(NOON)
    assert (waste(site), has_hours(site)) == (NO_WASTE, True)
    assert warnings(site)[0].endswith(f"chmod o= {site.summaries}")
    site.summaries.chmod(0o770)
    assert warnings(site)[0].endswith(f"chmod 2770 {site.summaries}")
    site.summaries.chmod(0o2770)
    site.sync(NOON)
    assert (waste(site), warnings(site)) == (WASTE_OF_ONE, [])
    site.folder.chmod(0o777)
    assert warnings(site)[0].endswith(f"chmod o-w {site.folder}")


@pytest.mark.parametrize(
    ("mode", "owner", "members", "is_primary_group", "is_named"),
    [
        (0o700, "user1", [], False, True),
        (0o700, "agent", ["user1"], True, False),
        (0o750, "agent", ["user1"], False, True),
        (0o2770, "agent", [], True, True),
        (0o2770, "agent", ["telegraf"], False, False),
    ],
)
def test_doctor_names_a_jobs_owner_who_can_use_the_folder(
    site, monkeypatch, mode, owner, members, is_primary_group, is_named
):
    gid = site.summaries.stat().st_gid
    user = types.SimpleNamespace(pw_name=owner, pw_gid=gid if is_primary_group else gid + 1)
    group = types.SimpleNamespace(gr_name="agents", gr_mem=members)
    users = types.SimpleNamespace(getpwuid=lambda _: user, getpwnam=lambda _: user)
    monkeypatch.setattr(doctor, "pwd", users)
    monkeypatch.setattr(doctor, "grp", types.SimpleNamespace(getgrgid=lambda _: group))
    site.summaries.chmod(mode)
    send(site, line())
    site.sync(NOON)
    expected = [True] if is_named else []
    assert ["forge job summaries, such as user1" in text for text in warnings(site)] == expected


# Only root can give files away.
@pytest.mark.lab
def test_a_file_and_a_parent_that_really_belong_to_another_user(site):
    path = send(site, line())
    os.chown(path, 4321, 4321)
    site.sync(NOON)
    assert (waste(site), has_hours(site)) == (NO_WASTE, True)
    assert "n1.0.jsonl: another user owns it" in warnings(site)[0]

    site.more_keys = {"job_summaries": str(site.summaries / "2025-02-01")}
    path.parent.chmod(0o700)
    os.chown(site.summaries, 4321, 4321)
    assert f"can replace it, by way of {site.summaries} ->" in warnings(site)[0]


def test_a_missing_folder_is_told_once_and_not_made(site, caplog):
    site.summaries.rmdir()
    site.sync(NOON)
    site.sync(NOON)
    (message,) = caplog.messages
    assert message.endswith(f"{site.summaries}: No such file or directory")
    assert (has_hours(site), site.summaries.exists()) == (True, False)
    assert "install -d" in warnings(site)[0]


@pytest.mark.parametrize("call", ["stat", "listdir", "pread"])
def test_a_folder_that_hangs(site, monkeypatch, call):
    send(site, line())
    recovered = threading.Event()
    hung_os = types.SimpleNamespace(**{**vars(os), call: lambda *_: recovered.wait()})
    with monkeypatch.context() as patch:
        patch.setattr(folder, "os", hung_os)
        patch.setattr(reading, "ANSWER_TIMEOUT", 0.2)
        site.sync(NOON)
    recovered.set()
    assert has_hours(site)
    assert "did not answer in 0.2 s" in warnings(site)[0]
    site.sync(NOON)
    assert (waste(site), warnings(site)) == (WASTE_OF_ONE, [])


def test_a_slow_folder_is_left_for_the_next_sync(site, monkeypatch):
    site.stage(gpu_job(8))
    send(site, line())
    send(site, line(8), name="2025-02-01/n1.1.jsonl")
    # Each answer takes a quarter of all the time: two for the folder, one a day, and one a file.
    clock = itertools.count(step=folder.TOTAL_TIMEOUT / 4)
    monkeypatch.setattr(folder, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    site.sync(NOON)
    assert waste(site) == WASTE_OF_ONE
    assert "too slow" in warnings(site)[0]
    site.sync(NOON)
    assert waste(site) == tuple(2 * figure for figure in WASTE_OF_ONE)


class Killed(BaseException):
    pass


def test_a_sync_that_dies_before_any_commit_loses_nothing(site, monkeypatch):
    """SQLite rolls back as it would after a kill."""
    monkeypatch.setattr(reading, "BATCH", 2)
    site.stage(gpu_job(8), gpu_job(9))
    for job_id in (7, 8, 9):
        send(site, line(job_id), b"bad\n", name=f"2025-02-01/n1.{job_id}.jsonl")
    site.more_keys, keys = {}, site.more_keys
    site.sync(NOON, since="2025-02-01")
    site.more_keys = keys
    before = site.file.read_bytes()
    writing = Ledger.writing

    for commits_allowed in itertools.count():
        site.file.write_bytes(before)
        commits = itertools.count()

        @contextlib.contextmanager
        def dying(ledger, commits=commits, allowed=commits_allowed):
            with writing(ledger):
                yield
                if next(commits) == allowed:
                    raise Killed

        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(Ledger, "writing", dying)
            site.sync(NOON)
            break
        site.sync(NOON)
        assert waste(site) == tuple(3 * figure for figure in WASTE_OF_ONE), commits_allowed
        assert "skipped: 3 cut off" in warnings(site)[0]
    assert commits_allowed > 8
