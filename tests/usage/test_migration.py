"""From format 1, which test_reading.py describes, to the present one."""

import os
import shlex
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys

import pytest

from slurm_collectors import usage_capacity, usage_waits, usage_waste
from slurm_collectors.usage.ledger.access import updating
from slurm_collectors.usage.ledger.lifetime_totals import lifetime_totals
from slurm_collectors.usage.ledger.migrations import MIGRATIONS
from slurm_collectors.usage.reports.waits import WaitsReport

from ..support import fields
from .site import Site, at, job
from .test_released_ledgers import FORMATS, assert_reports, install

NEW = ("billing_hours", "memory_gib_hours", "shard_hours", "cost")
# Migrates, and is killed before the statement with this number.
MIGRATE = """
import itertools, os, sqlite3, sys
from slurm_collectors.usage.ledger.access import updating

count, last, connect = itertools.count(), int(sys.argv[2]), sqlite3.connect

def traced(*args, **more):
    connection = connect(*args, **more)
    # With so small a cache, pages reach the disk before the commit, as a large ledger's do.
    connection.execute("PRAGMA cache_size = 1")
    connection.set_trace_callback(lambda _: next(count) == last and os.kill(os.getpid(), 9))
    return connection

sqlite3.connect = traced
with updating(sys.argv[1], wait=True):
    print(next(count))
"""


def contents(site):
    old_columns = [[row[:22] for row in table] for table in site.tables()]
    documents = site.sql("SELECT * FROM usage_documents")
    return old_columns, documents, site.report("user"), site.report("day"), site.counter()


def migrate(site):
    with updating(str(site.file.parent), wait=True):
        pass


def test_the_first_write_changes_no_figure_and_leaves_a_backup(ledger, tmp_path):
    before = contents(ledger)
    assert ledger.sql("PRAGMA user_version") == [(1,)]
    migrate(ledger)
    assert ledger.sql("PRAGMA user_version") == [(4,)]
    assert contents(ledger) == before
    with updating(str(ledger.file.parent), wait=True) as opened:
        assert "billing_seconds" not in lifetime_totals(opened, None).totals["user"]["user2"]
    assert ledger.sql("SELECT DISTINCT billing_seconds FROM usage_monthly") == [(None,)]
    backup, restored = ledger.file.with_name("state.db.format-1"), Site(None, tmp_path / "again")
    assert stat.S_IMODE(backup.stat().st_mode) == 0o640
    restored.usage = {}
    restored.file.parent.mkdir(parents=True)
    shutil.copy(backup, restored.file)
    assert restored.sql("PRAGMA user_version") == [(1,)]
    assert contents(restored) == before


@pytest.mark.parametrize("is_migrated", [False, True])
def test_what_is_new_is_blank_for_old_days(ledger, is_migrated):
    ledger.usage["rates"] = {"cpu_hour": 1}
    if is_migrated:
        migrate(ledger)
    for by in ("user", "month", "day,user"):
        assert {row[name] for row in ledger.report(by).values() for name in NEW} == {None}
    assert "billing_hours_total" not in fields(ledger.points(), "slurm_user_usage", user="user1")
    waste = ledger.report("user", call=usage_waste)["user2"]
    assert (waste["cpu_hours_unused"], waste["time_limit_hours"]) == (2, None)
    cluster = ledger.report("cluster", call=usage_capacity)["lab"]
    assert (cluster["cpu_hours_configured"], cluster["cpu_hours_allocated"]) == (None, 64)
    assert usage_waits(ledger.config()) == []
    assert "4 of the 4 jobs are left out" in ledger.notes("qos", kind=WaitsReport)[-1]


def test_a_day_that_is_read_again_fills_in_and_a_purged_one_keeps_what_it_had(either_site):
    site = either_site
    site.usage["rates"] = {"cpu_hour": 1}
    site.stage(*(job(f"2025-02-0{n}", n, billing=2, memory=1024, id=n) for n in (1, 2, 3, 4)))
    site.stage(job("2025-02-02", 10, id=5), job("2025-02-02", 1, "user2", id=6))
    site.sync("2025-03-01", since="2025-02-01")
    site.to_format_1()
    site.purge(1)
    site.purge(5)
    site.sync("2025-03-02")
    for _ in range(2):
        site.sync("2025-03-03", since="2025-02-01", rebuild=True)
        rows = site.report("day,user")
        assert {key[9:]: tuple(map(row.get, ("cpu_hours", *NEW))) for key, row in rows.items()} == {
            "1,user1": (1, None, None, None, None),
            "2,user1": (12, None, None, None, None),
            "2,user2": (1, 0, 0, 0, 1),
            "3,user1": (3, 6, 3, 0, 3),
            "4,user1": (4, 8, 4, 0, 4),
        }
        assert site.report("user", "cost") == {"user1": None, "user2": 1}
    assert site.counter("billing_hours_total") == 2 * (2 + 3 + 4)
    site.sync("2025-03-03", since="2025-02-01", force=True)
    assert site.report("user", "cost") == {"user1": 9, "user2": 1}


@pytest.mark.slow
def test_kill_9_before_each_statement(ledger):
    def run(number):
        ledger.file.parent.joinpath("state.db.format-1").unlink(missing_ok=True)
        ledger.file.write_bytes(original)
        argv = [sys.executable, "-c", MIGRATE, ledger.file.parent, str(number)]
        return subprocess.run(argv, capture_output=True, text=True)

    before, original = contents(ledger), ledger.file.read_bytes()
    versions = set()
    for number in range(int(run(-1).stdout)):
        assert run(number).returncode == -signal.SIGKILL
        versions.update(*ledger.sql("PRAGMA user_version"))
        assert contents(ledger) == before
        migrate(ledger)
        assert contents(ledger) == before
        assert sorted(os.listdir(ledger.file.parent)) == [
            "state.db",
            "state.db.format-1",
            "usage.lock",
        ]
    assert versions == {1, 4}


@pytest.mark.slow
@pytest.mark.parametrize("release", FORMATS)
def test_kill_9_with_a_released_ledger_half_rewritten(tmp_path, capsys, release):
    site = Site(None, tmp_path)
    printed = install(site, release)
    old_format = FORMATS[release]

    def run(number):
        site.file.with_name(f"state.db.format-{old_format}").unlink(missing_ok=True)
        site.file.write_bytes(original)
        argv = [sys.executable, "-c", MIGRATE, site.file.parent, str(number)]
        return subprocess.run(argv, capture_output=True, text=True)

    original = site.file.read_bytes()
    # The first update takes more statements, since it makes the lock.
    migrate(site)
    statements = int(run(-1).stdout)
    migrating = sum(len(each.statements()) + 1 for each in MIGRATIONS[old_format:])
    outcomes = set()
    # The earlier statements only read, and the test above has them.
    for number in range(statements - migrating - 5, statements):
        assert run(number).returncode == -signal.SIGKILL
        has_written = site.file.with_name("state.db-wal").stat().st_size > 0
        assert_reports(site, printed, capsys)
        ((version,),) = site.sql("PRAGMA user_version")
        outcomes.add((version, has_written))
        migrate(site)
        assert_reports(site, printed, capsys)
    assert outcomes == {(old_format, False), (old_format, True), (4, True)}


@pytest.mark.lab
def test_a_disk_that_fills_at_any_point(ledger):
    with sqlite3.connect(ledger.file) as connection:
        for table, period in (("daily", "2025-02-01"), ("monthly", "2025-02")):
            rows = ((period, "p", "a", f"u{n}", "q", "", *[n] * 16) for n in range(1, 3000))
            connection.executemany(f"INSERT INTO usage_{table} VALUES ({','.join('?' * 22)})", rows)
    connection.close()
    before, original, state = contents(ledger), ledger.file.read_bytes(), ledger.file.parent
    disk, outcomes = ledger.folder / "disk", set()
    disk.mkdir()
    command = shlex.join([sys.executable, "-c", MIGRATE, str(disk), "-1"])
    mount = 'mount -t tmpfs -o size=$3,mode=750 tmpfs "$1"'
    script = f'{mount} && mv "$2"/* "$1" && {command}; mv "$1"/* "$2"'
    for tenths in range(12, 42, 3):
        for each in state.iterdir():
            each.unlink()
        ledger.file.write_bytes(original)
        argv = ["unshare", "--mount", "sh", "-c", script, "sh", disk, state]
        size = str(len(original) * tenths // 10)
        error = subprocess.run([*argv, size], capture_output=True, text=True).stderr
        outcomes.add(("needs room for a copy" in error, "free some space" in error))
        assert ledger.sql("PRAGMA user_version") == [(1 if error else 4,)]
        assert contents(ledger) == before
        assert not list(state.glob("*.partial"))
    assert outcomes == {(True, False), (False, True), (False, False)}


@pytest.mark.parametrize("is_old", [False, True])
def test_a_day_whose_steps_were_purged_keeps_its_cpu_time(stand_in, is_old):
    site, start = stand_in, at("2025-02-01")
    site.stage(job(start, 2, billing=3, steps=[(start, start + 9, 3600)]))
    site.sync("2025-02-02", since="2025-02-01")
    if is_old:
        site.to_format_1()
    site.cluster.jobs[0].steps = ()
    for force, efficiency in ((False, 0.5), (False, 0.5), (True, None)):
        site.sync("2025-03-02", since="2025-02-01", force=force)
        row = site.report("user")["user1"]
        assert (row["cpu_efficiency"], row["billing_hours"]) == (efficiency, 6)
