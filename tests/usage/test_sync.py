"""Which days a sync reads, weights, counters, and what it refuses."""

import os
import pty
import pwd
import re
import shlex
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

from slurm_collectors.doctor import Examination
from slurm_collectors.doctor.usage import checks
from slurm_collectors.errors import ConfigError, SourceError, StateError
from slurm_collectors.usage.ledger.access import updating
from slurm_collectors.usage.opening_balance import import_balance
from slurm_collectors.usage.sync import windows

from ..lab.cluster import USERS
from ..lab.daemon import wait_for
from ..staging import node
from ..support import BIN, column, fields, run_cli, select
from .site import DAY, HOUR, Site, accounting_cluster, at, job
from .test_import import write_files

A100 = {"a100": 1}


def test_the_first_sync_starts_last_month_and_later_ones_fill_the_gap(either_site):
    site = either_site
    site.stage(*(job(day, 1) for day in ("2024-12-31", "2025-01-01", "2025-03-15")))
    assert site.sync("2025-02-10 12:00") == 31 + 10
    assert site.sync("2025-02-10 13:00") == 7 + 1
    site.sync("2025-04-20")
    assert list(site.report("day")) == ["2025-01-01", "2025-03-15"]
    site.sync("2025-04-20 01:00", since="2024-12-30")
    assert list(site.report("day")) == ["2024-12-31", "2025-01-01", "2025-03-15"]


def test_a_backlog_that_arrives_after_a_long_outage_is_picked_up(either_site):
    site = either_site
    site.sync("2025-02-01 12:00", since="2025-02-01")
    site.sync("2025-02-20 12:00")
    site.stage(job("2025-02-02", 3))
    site.sync("2025-02-20 13:00")
    assert site.report("day", "cpu_hours") == {"2025-02-02": 3}
    site.sync("2025-02-21 13:00")
    assert site.sync("2025-02-21 14:00") == 8


def test_busy_days_are_searched_for_late_records_less_often(either_site, monkeypatch):
    site = either_site
    monkeypatch.setattr(windows, "BUSY_RECORDS", 1)
    site.stage(job("2025-02-01", 1), job("2025-02-02", 1))
    assert site.sync("2025-02-03 00:30", since="2025-02-01") == 3
    assert site.sync("2025-02-03 02:00") == 2
    assert site.sync("2025-02-03 03:00") == 1
    assert site.sync("2025-02-03 08:00") == 3


def test_a_purge_takes_nothing_from_the_ledger(either_site, caplog):
    site = either_site
    site.stage(job("2025-02-01 12:00", 48))
    site.sync("2025-02-04", since="2025-02-01")
    site.forget()
    site.sync("2025-02-04 01:00", since="2025-02-01")
    assert list(site.report("day", "cpu_hours").values()) == [12, 24, 12]
    assert "3 of the days from 2025-02-01 to 2025-02-03" in caplog.text
    site.sync("2025-02-04 02:00", force=True)
    assert site.tables() == [[], []]


def test_a_changed_weight_applies_from_then_on_unless_rebuilt(either_site):
    site = either_site

    def weighted():
        return column(site.points(), "slurm_gpu_type_usage", "type", "gpu_weighted_hours_total")

    site.usage["gpu_weights"] = {"A100": 10}
    site.stage(job("2025-02-01", 48, gpus=A100), job("2025-02-01", 3, gpus={"h100": 1, "": 2}))
    site.sync("2025-02-02", since="2025-02-01")
    assert weighted() == {"a100": 240, "h100": 3, "untyped": 6}
    site.usage["gpu_weights"] = {"a100": 2, "h100": 5}
    site.sync("2025-02-02 06:00")
    site.sync("2025-02-04", since="2025-02-01")
    assert weighted() == {"a100": 30 * 10 + 18 * 2, "h100": 3, "untyped": 6}
    site.sync("2025-03-20")
    site.forget()
    site.sync("2025-03-20 01:00", rebuild=True)
    assert weighted() == {"a100": 96, "h100": 15, "untyped": 6}
    assert site.report("day", "gpu_weighted_hours")["2025-02-01"] == 48 + 15 + 6


def test_without_cpu_time_the_hours_are_the_same(either_site):
    site = either_site
    site.usage["cpu_time"] = False
    site.stage(job("2025-02-01", 30, steps=[(at("2025-02-01"), at("2025-02-02"), HOUR)]))
    site.sync("2025-02-03", since="2025-02-01")
    row = site.report("user")["user1"]
    assert (row["cpu_hours"], row["cpu_efficiency"]) == (30, None)


def test_the_ledger_keeps_its_time_zone(either_site, monkeypatch):
    site = either_site
    del site.usage["timezone"]
    site.stage(job("2025-02-01 20:00", 1))
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    site.sync("2025-02-03", since="2025-02-01")
    monkeypatch.setenv("TZ", "UTC")
    site.sync("2025-02-04")
    site.usage["timezone"] = "Japan"
    site.sync("2025-02-05")
    assert list(site.report("day")) == ["2025-02-02"]
    site.usage["timezone"] = "Europe/London"
    with pytest.raises(ConfigError, match="has its days in Asia/Tokyo, not Europe/London"):
        site.sync("2025-02-06")


def test_the_command_is_quiet_but_on_a_terminal(site):
    site.stage(job(int(time.time()) - DAY, 2, gpus=A100))
    done = run_cli("usage", "sync", *site.options())
    assert (done.stdout, done.stderr) == ("", "")
    assert (
        "user1,2.0,2.0"
        in run_cli(*shlex.split("usage report --by user --format csv"), *site.options()).stdout
    )
    ours, theirs = pty.openpty()
    command = [BIN / "slurm-collectors", "usage", "sync", *site.options()]
    with subprocess.Popen(command, stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert b"8/8" in shown and b"up to date" in shown
    done = run_cli("usage", "sync", "--since", "2999-01-01", *site.options(), status=2)
    assert "is in the future" in done.stderr


def test_doctor_names_types_with_no_weight_and_weights_with_no_type(site):
    site.usage["gpu_weights"] = {"a100": 2, "h10": 3}
    site.sync("2025-02-03", since="2025-02-01")
    snapshot = site.collect("2025-02-03 01:00", sections=["nodes", "usage"]).snapshot
    assert [
        (each.level, each.text, each.fix) for each in checks(Examination(site.config(), snapshot))
    ] == [
        ("ok", "the ledger starts on 2025-02-01 and was synced 1.0 h ago", ""),
        (
            "warning",
            "GPU types with no weight, which count 1: 1g.10gb, h100",
            "add them to usage.gpu_weights",
        ),
        ("warning", "usage.gpu_weights has h10, which no node or job has", "did you mean h100?"),
    ]
    snapshot.time += 2 * DAY
    snapshot.settings.tres.remove("gres/gpu:a100")
    age, *_, untracked = checks(Examination(site.config(), snapshot))
    assert (age.level, untracked.fix) == ("warning", "add gres/gpu:a100 to AccountingStorageTRES")


def test_another_cluster_with_no_gpu_accounting(site, database, tmp_path):
    site.sync("2025-02-03", since="2025-02-01")
    options = {"name": "other", "settings": {"AccountingStorageTRES": None}}
    with accounting_cluster("24.11", database, **options) as cluster:
        intruder, other = Site(cluster, site.folder), Site(cluster, tmp_path / "other")
        with pytest.raises(StateError, match="is that of cluster lab, not other"):
            intruder.sync()
        assert "cluster lab, not other" in intruder.collect().failures["usage"]

        other.stage(job("2025-02-01", 2))
        other.sync("2025-02-02 01:00", since="2025-02-01")
        row = other.report("user")["user1"]
        assert (row["cpu_hours"], row["gpu_hours"], row["gpu_weighted_hours"]) == (2, None, None)
        collection = other.collect("2025-02-02 02:00", schemas=["native", "gpu-hours"])
        shown = fields(collection.points(), "slurm_user_usage")
        assert [name for name in shown if "hours" in name] == [
            "cpu_hours_total",
            "cpu_hours_yesterday",
            "billing_hours_total",
            "memory_gib_hours_total",
        ]
        assert not select(collection.points(), "tot_gpu_user_hours")
        assert any(
            "unknown" in each.text
            for each in checks(Examination(other.config(), collection.snapshot))
        )

        before = other.tables()
        cluster.daemons["slurmdbd"].stop(signal.SIGKILL)
        other.usage["timeout"] = 3
        with pytest.raises(SourceError, match="sacct"):
            other.sync("2025-02-03")
        assert other.tables() == before
        assert fields(other.points("2025-02-03"), "slurm_usage_ledger")["age_seconds"] == 23 * HOUR


def test_a_user_from_whom_private_data_hides_jobs_cannot_sync(
    database, release, tmp_path, monkeypatch
):
    with accounting_cluster(release, database) as cluster:
        uid, site = USERS["user1"], Site(cluster, tmp_path)
        become = f"/usr/bin/setpriv --reuid={uid} --regid={uid} --clear-groups /usr/bin/sacct"
        for script in cluster.bin_dir.glob("sacct*"):
            script.write_text(script.read_text().replace("/usr/bin/sacct", become))
        monkeypatch.setattr(os, "geteuid", lambda: uid)
        monkeypatch.setattr(pwd, "getpwuid", lambda _: pwd.struct_passwd(("user1", *[""] * 6)))
        site.stage(job("2025-02-01", 2, "user3", "arts"))
        site.sync("2025-02-02", since="2025-02-01")
        assert site.report("user", "cpu_hours") == {"user3": 2}

        with (cluster.folder / "slurmdbd.conf").open("a") as file:
            file.write("PrivateData=jobs,users\n")
        cluster.daemons["slurmdbd"].stop(signal.SIGKILL)
        cluster.daemons["slurmdbd"].start()
        site.stage(job("2025-02-02", 1, "user3", "arts"))
        with pytest.raises(SourceError, match=r"PrivateData=jobs .* AdminLevel=Operator"):
            site.sync("2025-02-03")
        cluster.run("sacctmgr -i add coordinator account=arts names=user1")
        with pytest.raises(SourceError, match="PrivateData=jobs"):
            site.sync("2025-02-03")
        cluster.run("sacctmgr -i modify user user1 set AdminLevel=Operator")
        site.sync("2025-02-03")
        assert site.report("user", "cpu_hours") == {"user3": 3}


def test_a_start_that_moves_past_midnight_is_charged_once(site):
    """Slurm moves a job's start to the moment when its node has booted."""
    site.stage(job("2025-01-31 23:57", None, gpus={"a100": 8}))
    site.sync("2025-02-01 00:01")
    start, end = at("2025-02-01 00:02"), at("2025-02-01 01:02")
    table = f"{site.cluster.name}_job_table"
    site.cluster.sql(f"UPDATE {table} SET time_start = {start}, time_end = {end}, state = 3")
    site.sync("2025-02-01 02:00")
    assert site.report("day", "gpu_hours") == {"2025-02-01": 8}


def test_windows_shrink_to_max_query_time_range(database, tmp_path):
    with accounting_cluster("24.11", database) as cluster:
        with (cluster.folder / "slurmdbd.conf").open("a") as conf:
            conf.write("MaxQueryTimeRange=2-0\n")
        cluster.daemons["slurmdbd"].stop()
        cluster.daemons["slurmdbd"].start()
        sacct = cluster.bin_dir / "sacct"
        sacct.write_text(sacct.read_text().replace("chroot ", "chroot --userspec=user1 "))
        assert "Too wide" in subprocess.getoutput(f"{sacct} -a -S2025-01-01 -E2025-02-01")
        site = Site(cluster, tmp_path)
        site.stage(job("2025-01-02", 24 * 9), job("2025-01-20", 1))
        site.sync("2025-02-01", since="2025-01-01")
        assert site.report("user", "cpu_hours") == {"user1": 24 * 9 + 1}


def test_windows_shrink_until_slurmdbd_takes_them(stand_in):
    stand_in.cluster.widest = 5 * HOUR
    stand_in.stage(job("2025-02-01 01:00", 40))
    stand_in.sync("2025-02-03", since="2025-02-01")
    assert stand_in.report("user", "cpu_hours") == {"user1": 40}
    stand_in.cluster.widest = 60
    with pytest.raises(SourceError, match="sacct failed"):
        stand_in.sync("2025-02-04")


def test_windows_aim_at_a_number_of_jobs(stand_in, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_JOBS", 12)
    stand_in.stage(*(job(at("2025-02-01") + n * HOUR, 0.5) for n in range(54)))
    stand_in.sync("2025-02-03 06:00", since="2025-02-01")
    assert [(b - a) // HOUR for a, b in stand_in.cluster.windows] == [6, 12, 12, 12, 12]


def test_days_that_are_due_apart_are_all_read_and_none_between(stand_in):
    stand_in.stage(job("2025-02-01", 24 * 25))
    stand_in.sync("2025-03-01", since="2025-02-01")
    stand_in.sql("DELETE FROM usage_days WHERE day = '2025-02-05'")
    stand_in.cluster.windows.clear()
    assert stand_in.sync("2025-03-01") == 1 + 8
    assert sum(b - a for a, b in stand_in.cluster.windows) == 8 * DAY


def test_a_day_stays_open_for_a_day_after_a_long_outage(stand_in):
    for now in ("2025-02-01 12:00", "2025-02-20 12:00", "2025-02-20 13:00"):
        stand_in.sync(now, since=None if stand_in.file.exists() else "2025-02-01")
    stand_in.stage(job("2025-02-02", 3))
    stand_in.sync("2025-02-20 14:00")
    assert stand_in.report("day", "cpu_hours") == {"2025-02-02": 3}


def test_days_without_gpu_accounting_stay_unknown_until_forced(stand_in):
    site = stand_in
    site.cluster.nodes = [node(gres="gpu:a100:4")]
    site.cluster.settings = {"AccountingStorageTRES": "cpu,mem", "GresTypes": "gpu"}
    site.stage(job("2025-02-01", 100))
    site.sync("2025-02-03 12:00", since="2025-02-01")
    site.cluster.settings = {}
    site.sync("2025-02-05")
    site.usage["rates"] = {"gpu_hour": 1}
    for day, known in (("2025-02-01", None), ("2025-02-03", None), ("2025-02-04", 0)):
        row = site.report("user", None, day, day)["user1"]
        assert (row["cpu_hours"], row["gpu_hours"], row["cost"]) == (24, known, known)
    assert "not known from 2025-02-01 to 2025-02-03" in str(site.notes("user"))
    assert {"cpu_hours_total", "gpu_hours_total"} <= fields(
        site.points(), "slurm_user_usage"
    ).keys()
    site.sync("2025-02-05", force=True)
    assert site.report("user", "gpu_hours") == {"user1": 0}
    site.cluster.settings = {"AccountingStorageTRES": "cpu,mem", "GresTypes": "gpu"}
    site.sync("2025-02-05 01:00")
    assert site.report("user", "gpu_hours", last="2025-02-04") == {"user1": 0}
    counters = fields(site.points(), "slurm_user_usage")
    assert ("cpu_hours_total" in counters, "gpu_hours_total" in counters) == (True, False)


@pytest.mark.parametrize(
    "option", [{"since": "2025-02-01"}, "rebuild", "force", "reprice", "reparent", "import"]
)
def test_a_sync_that_was_asked_for_more_waits_for_the_running_one(stand_in, option):
    def act():
        if option == "import":
            return import_balance(stand_in.config(), write_files(stand_in.folder / "old"), day)
        return stand_in.sync(
            "2025-02-02", **({option: True} if isinstance(option, str) else option)
        )

    day = date(2025, 1, 31)
    stand_in.sync("2025-02-02", since="2025-02-01")
    with ThreadPoolExecutor(1) as beside:
        with updating(stand_in.config().state_dir, wait=False):
            done = beside.submit(act)
            waiting = rf"-> FLOCK +ADVISORY +WRITE +{os.getpid()} "
            wait_for(
                lambda: done.done() or re.search(waiting, Path("/proc/locks").read_text()), "it"
            )
        assert done.result()
    assert fields(stand_in.points("2025-02-02"), "slurm_usage_ledger")["age_seconds"] == 0
