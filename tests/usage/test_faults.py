"""Kills, rivals and full disks lose nothing and count nothing twice."""

import random
import shlex
import shutil
import sqlite3
import subprocess
import time
from datetime import date

import pytest

from slurm_collectors.usage.ledger.access import updating

from ..lab.daemon import wait_for
from ..support import BIN, fields, run_cli
from .site import DAY, HOUR, Site, random_jobs

DAYS = 60


@pytest.fixture
def history(site):
    """The arguments of a backfill, and the tables that it must leave."""
    now = int(time.time())
    jobs = random_jobs(1500, now - (DAYS - 2) * DAY, now - 4 * DAY)
    site.stage(*jobs)
    since = str(date.fromtimestamp(now - DAYS * DAY))
    undisturbed = Site(site.cluster, site.folder / "undisturbed")
    undisturbed.sync(since=since)
    return ("--since", since), undisturbed.tables()


def start(site, *options):
    command = [BIN / "slurm-collectors", "usage", "sync", *options, *site.options()]
    return subprocess.Popen(command, stderr=subprocess.PIPE)


def days_written(site):
    try:
        return len(site.sql("SELECT day FROM usage_days")) if site.file.exists() else 0
    except sqlite3.OperationalError:
        return 0


def test_kill_9_at_random_moments(site, history):
    since, expected = history
    draw, cut_short = random.Random(5), 0
    for _ in range(6):
        goal = min(DAYS, days_written(site) + draw.randint(1, 15))
        # A backfill is remembered once it has begun.
        with start(site, *(() if days_written(site) else since)) as process:
            wait_for(lambda: days_written(site) >= goal, "more days", every=0.002)  # noqa: B023
            time.sleep(draw.random() * 0.01)
            process.kill()
        cut_short += days_written(site) < DAYS
        daily, monthly = site.tables()
        assert set(daily) <= set(expected[0])
        assert sum(row[6] for row in daily) == sum(row[6] for row in monthly)
    assert cut_short
    run_cli("usage", "sync", *site.options())
    assert site.tables() == expected


def test_syncs_at_once(site, history):
    since, expected = history
    options = site.options()
    site.options = lambda: options
    processes = [start(site, *since), start(site), start(site, *since), start(site)]
    assert [(each.communicate()[1], each.returncode) for each in processes] == [(b"", 0)] * 4
    assert site.tables() == expected
    total = fields(site.points(), "slurm_partition_usage")["cpu_hours_total"]
    assert round(total * HOUR) == sum(row[6] for row in expected[0])


@pytest.mark.slow
def test_a_running_sync_holds_up_no_sync_and_no_reader(either_site):
    site = either_site
    site.sync("2025-02-02", since="2025-02-01")
    with updating(site.config().state_dir, wait=False) as ledger, ledger.writing():
        assert site.sync() is None
        assert not site.collect().failures
        assert site.report("user") == {}


def test_a_full_disk(site, history):
    since, expected = history
    state, saved = site.file.parent, site.folder / "saved"
    state.mkdir()
    command = shlex.join(
        map(str, [BIN / "slurm-collectors", "usage", "sync", *since, *site.options()])
    )
    script = (
        f'mount -t tmpfs -o size=400k tmpfs "$1" && {command}; code=$?; cp -r "$1" "$2"; exit $code'
    )
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", state, saved],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "free some space on its disk" in done.stderr
    shutil.copytree(saved, state, dirs_exist_ok=True)
    assert 0 < days_written(site) < DAYS
    run_cli("usage", "sync", *site.options())
    assert site.tables() == expected
