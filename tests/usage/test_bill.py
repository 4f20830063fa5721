"""A bill never changes without a word: purges, corrections, wrong clocks and wrong views."""

import base64
import shutil
import signal
import time
from datetime import date
from pathlib import Path

import pytest

from slurm_collectors import usage_report
from slurm_collectors.collection import Collector
from slurm_collectors.doctor import Examination, examine
from slurm_collectors.doctor.usage import checks
from slurm_collectors.errors import SourceError, StateError
from slurm_collectors.model.nodes import Gpus
from slurm_collectors.sources.commands.accounting import Accounting
from slurm_collectors.sources.io import ReplayIO
from slurm_collectors.usage.opening_balance import import_balance
from slurm_collectors.usage.sync import preflight

from .. import staging
from ..lab.private import OPERATOR, ORDINARY, private_cluster
from ..lab.roots import RELEASES
from ..support import RECORDINGS, fields, run_cli
from .site import DAY, HOUR, Site, at, job
from .test_import import write_files

A100 = {"a100": 1}
KEPT, REVISED = "no longer has all the usage", "changed the hours"


def running(start, **more):
    return job(start, None, state="RUNNING", **more)


def test_a_purged_job_keeps_its_hours_while_others_end_or_arrive(any_site, caplog):
    """All have one owner, so no total and no count of the day falls."""
    site = any_site
    site.usage["gpu_weights"] = {"a100": 10}
    site.stage(job("2025-02-01 01:00", 2, gpus=A100, id=1), running("2025-02-01 20:00", id=2))
    site.sync("2025-02-02 01:00", since="2025-02-01")
    assert caplog.text == ""
    site.purge(1)
    site.finish(2, "2025-02-02 02:00")
    site.stage(job("2025-02-01 05:00", 7, gpus=A100, id=3))
    for hour in (3, 4):
        site.sync(f"2025-02-02 0{hour}:00", since="2025-02-01")
        row = site.report("day")["2025-02-01"]
        assert (row["cpu_hours"], row["gpu_weighted_hours"]) == (2 + 4 + 7, 90)
        assert (row["jobs_started"], row["jobs_completed"]) == (3, 2)
    assert KEPT in caplog.text and REVISED not in caplog.text
    site.usage["gpu_weights"] = {"a100": 3}
    site.sync("2025-02-02 05:00", rebuild=True)
    assert site.report("user", "gpu_weighted_hours") == {"user1": 27}
    site.sync("2025-02-02 06:00", force=True)
    assert site.report("day", "cpu_hours") == {"2025-02-01": 4 + 7, "2025-02-02": 2}
    assert REVISED in caplog.text


def test_a_running_job_loses_hours_by_its_end_but_not_by_a_purge(any_site, caplog):
    site = any_site
    site.stage(running("2025-02-01", id=1), running("2025-02-01", user="user2", id=2))
    site.sync("2025-02-04", since="2025-02-01")
    site.finish(1, "2025-02-01 10:00")
    site.purge(2)
    site.sync("2025-02-04 01:00")
    assert site.report("user", "cpu_hours") == {"user1": 10, "user2": 72}
    assert f"{REVISED} of 3 of the days" in caplog.text


def test_counters_hold_while_the_ledger_is_corrected_downwards(any_site, caplog):
    site = any_site
    site.stage(running("2025-02-01", gpus=A100, id=1))
    site.sync("2025-02-03", since="2025-02-01")
    assert site.counter("gpu_hours_total") == 48
    site.finish(1, "2025-02-01 10:00")
    site.sync("2025-02-03 01:00")
    assert site.counter("gpu_hours_total") == 48
    assert site.report("day", "gpu_hours") == {"2025-02-01": 10}
    assert KEPT not in caplog.text
    site.stage(job("2025-02-03 02:00", 10, gpus={"a100": 4}, id=2))
    site.sync("2025-02-04")
    assert site.counter("gpu_hours_total") == 50


def test_a_change_to_an_ended_job_or_to_a_final_day_is_told(stand_in, caplog):
    site = stand_in
    site.stage(job("2025-02-01", 2, id=1))
    site.sync("2025-02-01 12:00", since="2025-02-01")
    site.finish(1, "2025-02-01 03:00")
    site.sync("2025-02-01 13:00")
    assert REVISED in caplog.text
    site.sync("2025-02-20")
    site.sync("2025-02-22")
    caplog.clear()
    site.sync("2025-02-22 01:00", since="2025-02-01")
    assert caplog.text == ""
    site.stage(job("2025-02-01", 5, id=2))
    site.sync("2025-02-22 02:00", since="2025-02-01")
    assert site.report("user", "cpu_hours") == {"user1": 8}
    assert REVISED in caplog.text


def test_a_day_that_has_only_totals_keeps_each_row_and_takes_late_jobs(stand_in, caplog):
    site = stand_in
    site.stage(job("2025-02-01", 2, id=1), running("2025-02-01 20:00", user="user3", id=2))
    site.stage(job("2025-02-01", 5, user="user4", id=3))
    site.sync("2025-02-02", since="2025-02-01")
    site.to_format_1()
    site.purge(1)
    site.finish(2, "2025-02-01 23:00")
    site.cluster.jobs[-1].user = "3004"
    site.stage(job("2025-02-01", 2, user="user2", id=4))
    site.sync("2025-02-02 01:00")
    assert site.report("user", "cpu_hours") == {"user1": 2, "user2": 2, "user3": 3, "3004": 5}
    assert KEPT in caplog.text
    site.stage(job("2025-02-01", 1, id=5))
    site.sync("2025-02-02 02:00")
    assert site.report("user", "cpu_hours")["user1"] == 3


def test_days_from_a_clock_that_ran_ahead_go_at_the_next_sync(any_site, caplog):
    site = any_site
    site.stage(running("2025-02-01", gpus=A100, id=1))
    site.sync("2025-02-01 06:00", since="2025-02-01")
    site.usage["gpu_weights"] = {"a100": 10}
    site.sync("2025-03-03 06:00")
    assert site.counter() == 30 * 24 + 6
    assert fields(site.points("2025-02-01 07:00"), "slurm_collector")["partial"] == 1
    site.sync("2025-02-01 07:00")
    assert (site.counter(), site.report("month", "cpu_hours")) == (7, {"2025-02": 7})
    assert "30 days in the future were dropped" in caplog.text
    site.stage(job("2025-02-01 08:00", 3, id=2))
    site.sync("2025-02-02 01:00")
    assert site.counter("gpu_weighted_hours_total") == 7 + 18 * 10
    points = site.points("2025-02-02 02:00")
    assert fields(points, "slurm_user_usage")["cpu_hours_yesterday"] == 24 + 3
    assert fields(points, "slurm_usage_ledger")["age_seconds"] == HOUR


def test_a_clock_that_is_ahead_of_slurmdbds_own(each_site):
    site, now = each_site, int(time.time())
    site.stage(running(now - 6 * HOUR, cpus=3, id=1))
    site.sync(since=str(date.fromtimestamp(now - 2 * DAY)), clock=lambda: now + 30 * DAY)
    assert site.counter() == 3 * (30 * 24 + 6)
    site.sync(clock=lambda: now)
    assert (site.counter(), site.report("user", "cpu_hours")) == (18, {"user1": 18})


def test_a_ledger_that_has_long_had_future_days_is_repaired(stand_in):
    """clock-ahead.db has only totals, and is never made again.

    Its one job is the one below. It was synced at 06:00 on 1 February 2025, then with the clock
    at 3 March and a new weight, then at 07:00 on 1 February.
    """
    site = stand_in
    site.file.parent.mkdir()
    shutil.copy(Path(__file__).parent / "clock-ahead.db", site.file)
    assert site.counter() == 30 * 24 + 6
    site.usage["gpu_weights"] = {"a100": 10}
    site.stage(running("2025-02-01", gpus=A100, id=1))
    site.sync("2025-02-01 08:00")
    assert (site.counter(), site.report("month", "cpu_hours")) == (8, {"2025-02": 8})
    site.sync("2025-02-01 09:00")
    assert site.counter("gpu_weighted_hours_total") == 8 + 10


def test_future_days_that_have_since_passed_are_repaired_on_request(stand_in):
    site = stand_in
    site.stage(running("2025-02-01", id=1))
    site.sync("2025-03-03", since="2025-02-01")
    site.finish(1, "2025-02-01 06:00")
    site.sync("2025-03-04", since="2025-02-01", rebuild=True)
    assert (site.counter(), site.report("month", "cpu_hours")) == (6, {"2025-02": 6})


def test_a_first_sync_far_ahead_leaves_no_gap_and_no_hours(stand_in):
    site = stand_in
    site.stage(running("2025-02-01", id=1))
    site.sync("2026-02-01")
    site.sync("2025-02-01 06:00")
    assert site.report("day", "cpu_hours") == {"2025-02-01": 6}
    site.sync("2025-02-05")
    site.to_format_1()
    site.sync("2025-02-01 07:00")
    assert site.report("day", "cpu_hours") == {"2025-02-01": 7}


@pytest.mark.parametrize("behind", ["2025-02-10 09:00", "2025-02-02", "2001-01-01"])
def test_a_clock_that_runs_behind_destroys_nothing(stand_in, behind):
    site = stand_in
    site.stage(job("2025-02-01", 1, id=1), job("2025-02-10 08:00", 2, id=2))
    site.sync("2025-02-11", since="2025-02-01")
    if behind < "2025-02-10":
        site.sql("UPDATE usage_documents SET json = json_remove(json, '$.last_event')")
    before = site.tables(), site.sql("SELECT * FROM usage_documents")
    with pytest.raises(StateError, match="started or ended later"):
        site.sync(behind)
    assert (site.tables(), site.sql("SELECT * FROM usage_documents")) == before
    site.sync("2025-02-03", force=True)
    site.sync("2025-02-04")
    assert site.report("day", "cpu_hours") == {"2025-02-01": 1}


def test_a_small_step_back_lets_no_counter_fall(stand_in):
    stand_in.stage(running("2025-02-01", id=1))
    stand_in.sync("2025-02-01 06:00", since="2025-02-01")
    stand_in.sync("2025-02-01 05:30")
    assert stand_in.counter() == 6


def test_an_impossible_cpu_time_is_left_out_and_a_slight_excess_is_capped(any_site):
    start, used = at("2025-02-01"), (HOUR // 2, HOUR + 60, 41 * HOUR, 2**32 - 2)
    steps = [[(start, start + HOUR, seconds)] for seconds in used]
    any_site.stage(*(job(start, 1, steps=each, id=n) for n, each in enumerate(steps, 1)))
    any_site.sync("2025-02-02", since="2025-02-01")
    row = any_site.report("user")["user1"]
    assert (row["cpu_hours"], row["cpu_efficiency"]) == (4, 0.75)


def test_an_impossible_efficiency_in_stored_totals_is_absent(ledger):
    ledger.sql("UPDATE usage_daily SET cpu_used_seconds = 9 * cpu_measured_seconds")
    assert set(ledger.report("day", "cpu_efficiency").values()) == {None}


def test_a_cluster_that_slurmdbd_does_not_know_gets_no_ledger(any_site, monkeypatch):
    any_site.stage(job("2025-02-01", 1, id=1))
    monkeypatch.setattr(
        preflight,
        "ask_controller",
        lambda config: preflight.Controller("renamed", True, True, None, ""),
    )
    with pytest.raises(SourceError, match="slurmdbd knows no cluster 'renamed'"):
        any_site.sync("2025-02-02")
    assert any_site.sql("SELECT * FROM usage_documents") == []


def test_a_balance_and_a_report_belong_to_one_cluster(stand_in):
    """Here only the controller tells the name."""
    site, files = stand_in, write_files(stand_in.folder / "old")
    import_balance(site.config(), files, date(2025, 1, 31))
    assert "cluster lab" in run_cli("usage", "report", *site.options()).stdout
    site.cluster.name = "other"
    for action in (
        lambda: import_balance(site.config(), files, date(2025, 1, 30)),
        lambda: site.report("user"),
        site.sync,
    ):
        with pytest.raises(StateError, match="is that of cluster lab, not other"):
            action()


def test_doctor_says_that_shards_and_mps_are_not_charged(stand_in):
    config = stand_in.config(sections=["nodes", "usage"])
    snapshot = Collector(config, ReplayIO(RECORDINGS / "26.05")).collect().snapshot

    def said(**shared):
        for node in snapshot.nodes:
            node.gpus = (Gpus("a100", 1, **shared),)
        return [
            x.text.partition(" are")[0]
            for x in checks(Examination(config, snapshot))
            if "charged" in x.text
        ]

    assert said() == []
    assert said(shards_configured=4) == ["jobs on gres/shard"]
    assert said(mps_configured=100) == ["jobs on gres/mps"]


@pytest.mark.parametrize(
    ("tracked", "lacking"),
    [
        ("cpu,gres/gpu", "gres/shard, gres/mps"),
        ("cpu,gres/gpu,gres/shard", "gres/mps"),
        ("cpu,gres/gpu,gres/mps,gres/shard", None),
    ],
)
def test_doctor_names_shards_and_mps_that_accounting_does_not_track(tmp_path, tracked, lacking):
    gres = "gpu:2,shard:8", "gpu:2,mps:200"
    recording = staging.stage(
        tmp_path,
        nodes=[staging.node(f"n{n}", gres=each) for n, each in enumerate(gres)],
        settings=staging.settings(AccountingStorageTRES=tracked),
    )
    findings = examine(Site(None, tmp_path).config(sections=["nodes"]), ReplayIO(recording))
    said = [each.text.partition(", so")[0] for each in findings if "part of a GPU" in each.text]
    assert said == ([f"AccountingStorageTRES lacks {lacking}"] if lacking else [])


def test_a_report_through_slurmrestd_is_of_the_cluster_that_it_serves(references, ledger):
    """The commands and slurm.conf on this host agree with the ledger, and slurmrestd does not."""
    cluster = references("26.05")
    ledger.sql("UPDATE usage_documents SET json = json_set(json, '$.cluster', 'local')")
    (ledger.folder / "no-slurm.conf").write_text("ClusterName=local\n")
    assert usage_report(ledger.config(), by="user")
    token = ledger.folder / "token"
    token.write_text(cluster.token())
    token.chmod(0o600)
    config = ledger.config(
        source="rest", rest={"url": cluster.rest_url(), "token_file": str(token)}
    )
    with pytest.raises(StateError, match=f"is that of cluster local, not {cluster.name}"):
        usage_report(config, by="user")


@pytest.mark.parametrize("claims", [b'{"sun": "daemon"}', b'{"sun": "no such user"}', b"?"])
def test_a_token_is_judged_by_its_user(stand_in, monkeypatch, claims):
    stand_in.cluster.private_data = "jobs"
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setenv("SLURM_JWT", f"x.{base64.urlsafe_b64encode(claims).decode()}.x")
    with pytest.raises(SourceError, match=r"PrivateData=jobs.*unset SLURM_JWT"):
        stand_in.sync("2025-02-02")


def test_root_with_an_ordinary_users_token_cannot_sync(database, release, tmp_path, monkeypatch):
    with private_cluster(RELEASES[release], database) as cluster:
        with (cluster.folder / "slurmdbd.conf").open("a") as file:
            file.write("PrivateData=jobs\n")
        cluster.daemons["slurmdbd"].stop(signal.SIGKILL)
        cluster.daemons["slurmdbd"].start()
        cluster.run("sacctmgr -i add user user1 account=lab")
        site = Site(cluster, tmp_path)
        site.stage(job("2025-02-01", 2, 1, "lab"), job("2025-02-01", 3, "user1", "lab"))
        # This host has a passwd entry for the first, and none for the second.
        for user in (ORDINARY, "user1"):
            monkeypatch.setenv("SLURM_JWT", cluster.token(user))
            seen = Accounting(site.config(), cluster.name).runs(at("2025-02-01"), at("2025-02-02"))
            assert [run.owner[2] for run in seen] == [user]
            with pytest.raises(SourceError, match=r"PrivateData=jobs.*unset SLURM_JWT"):
                site.sync("2025-02-02", since="2025-02-01")
        for user in (OPERATOR, "root"):
            monkeypatch.setenv("SLURM_JWT", cluster.token(user))
            site.sync("2025-02-02", since="2025-02-01", force=True)
            assert site.report("user", "cpu_hours") == {ORDINARY: 2, "user1": 3}


@pytest.mark.parametrize(
    ("before", "after", "hours"),
    [
        ({"qos": "high"}, {"qos": ""}, 2),
        ({"qos": "high"}, {"qos": "normal"}, 4),
        ({"account": "arts"}, {"account": ""}, 4),
        ({"user": "user1"}, {"user": "user2"}, 4),
    ],
)
def test_with_only_totals_a_deleted_qos_is_no_second_job(stand_in, before, after, hours):
    stand_in.stage(job("2025-02-01", 2, **before))
    stand_in.sync("2025-02-02", since="2025-02-01")
    stand_in.to_format_1()
    vars(stand_in.cluster.jobs[0]).update(after)
    stand_in.sync("2025-02-02 01:00")
    assert stand_in.report("day", "cpu_hours") == {"2025-02-01": hours}


@pytest.mark.parametrize("start", ["2025-01-31 20:00", "2025-02-01 14:00"])
def test_with_only_totals_a_purged_job_that_spans_days_keeps_its_hours(stand_in, start):
    stand_in.stage(job(start, 60, id=1), job("2025-02-01", 1, id=2))
    stand_in.sync("2025-02-05", since="2025-01-31")
    before = stand_in.report("day", "cpu_hours")
    stand_in.to_format_1()
    stand_in.purge(1)
    stand_in.sync("2025-02-05 01:00")
    assert stand_in.report("day", "cpu_hours") == before


def test_a_job_that_ends_at_midnight_ends_once_and_may_use_all_its_cpus(stand_in):
    start = at("2025-02-01 22:00")
    stand_in.stage(job(start, 2, steps=[(start, start + 9, 2 * HOUR)]))
    stand_in.sync("2025-02-02 06:00", since="2025-02-01")
    row = stand_in.report("user")["user1"]
    assert (row["cpu_hours"], row["jobs_completed"], row["cpu_efficiency"]) == (2, 1, 1)
