"""Jobs that slurmdbd shows as running after they have ended."""

import signal
import time
from datetime import datetime, timezone

import pytest

from slurm_collectors import usage_capacity, usage_report, usage_review, usage_waits, usage_waste
from slurm_collectors.doctor import Examination
from slurm_collectors.doctor.usage import checks

from ..lab.daemon import wait_for
from .site import DAY, Site, accounting_cluster, at, job
from .test_released_ledgers import install

SUSPECTED = "suspected runaway"


def running(start, **more):
    return job(start, None, state="RUNNING", **more)


def suspects(site, *days, **more):
    return "".join(note for note in site.notes("user", *days, **more) if SUSPECTED in note)


def doctors_suspects(site):
    """The section `usage` is off, as at a site that only makes reports."""
    findings = checks(Examination(site.config(), site.collect(sections=["nodes"]).snapshot))
    return "".join(each.text for each in findings if SUSPECTED in each.text)


@pytest.fixture
def billed(stand_in):
    """Job 1 has been charged 10 CPUs for 30 days. Job 2 of arts has really run for as long."""
    stand_in.stage(running("2025-02-01", cpus=10, gpus={"a100": 2}, id=1))
    stand_in.stage(running("2025-02-01", user="user3", account="arts", id=2))
    stand_in.cluster.forgotten = {1}
    stand_in.sync("2025-03-03", since="2025-02-01")
    return stand_in


@pytest.mark.parametrize(
    ("end", "hours"),
    [("2025-02-01", 0), ("2025-02-03 06:00", 54), ("2025-02-10", 216), ("2025-03-01", 672)],
)
def test_a_plain_sync_takes_it_off_every_day_after_its_end(billed, caplog, end, hours):
    billed.finish(1, end)
    billed.sync("2025-03-03")
    assert billed.report("user", "cpu_hours") == {"user1": 10 * hours, "user3": 720}
    assert billed.report("user", "jobs_completed") == {"user1": 1, "user3": 0}
    gone = 720 - hours
    assert f"By account: physics -{10 * gone:,} CPU-hours, -{2 * gone:,} GPU-hours\n" in caplog.text
    assert suspects(billed) == ""


def test_a_long_job_that_ends_makes_no_final_day_due(billed, caplog):
    billed.finish(2, "2025-03-03 00:30")
    assert billed.sync("2025-03-03 01:00") == 8
    assert caplog.text == ""


@pytest.mark.parametrize("call", [usage_report, usage_waste, usage_waits, usage_capacity])
def test_every_report_names_it(billed, caplog, call):
    call(billed.config(), month="2025-02")
    assert "job 1 (user user1, account physics, cpu=10 since 2025-02-01)" in caplog.text
    assert "job 2" not in caplog.text


def test_it_is_named_where_it_is_charged(billed):
    assert "counted as still running" in usage_review(billed.config(), month="2025-02")
    assert "job 1 (user user1" in doctors_suspects(billed)
    assert suspects(billed, account="physics", user="USER1")
    assert not suspects(billed, account="arts")
    assert not suspects(billed, user="user3")
    assert not suspects(billed, "2025-01-01", "2025-01-31")


def test_time_limits_tell_only_when_the_controller_cannot(stand_in):
    stand_in.stage(running("2025-02-01", limit=60, id=1), running("2025-02-01", id=2))
    stand_in.sync("2025-02-03", since="2025-02-01")
    assert suspects(stand_in) == ""
    stand_in.cluster.forgotten = None
    stand_in.sync("2025-02-03")
    assert "past their time limits: job 1 (" in suspects(stand_in)
    assert "job 2" not in suspects(stand_in)


def test_a_runaway_that_is_fixed_and_purged_between_two_syncs_comes_off(billed, caplog):
    billed.cluster.purge_jobs = "14 days"
    billed.purge(1)
    billed.sync("2025-03-03")
    assert billed.report("user", "cpu_hours") == {"user3": 720}
    assert "taken off all their days: job 1 (" in caplog.text
    assert "kept what" not in caplog.text


def test_a_real_job_that_is_purged_during_a_pause_keeps_its_hours(billed, caplog):
    billed.cluster.purge_jobs = "14 days"
    billed.purge(2)
    billed.sync("2025-04-01")
    assert billed.report("user", "cpu_hours")["user3"] == 720
    assert "so they keep their hours: job 2 (" in caplog.text


def test_a_sync_that_is_cut_short_leaves_the_repair_to_the_next(billed):
    def stop(day, done, due):
        if done == 12:
            raise KeyboardInterrupt

    billed.finish(1, "2025-02-01")
    with pytest.raises(KeyboardInterrupt):
        billed.sync("2025-03-03", progress=stop)
    billed.sync("2025-03-03")
    assert billed.report("user", "cpu_hours") == {"user1": 0, "user3": 720}


def test_a_fix_during_a_sync_is_followed_up_by_the_next(billed):
    billed.sync("2025-03-03 12:00", progress=lambda *_: billed.finish(1, "2025-02-01"))
    billed.sync("2025-03-03 12:00")
    billed.sync("2025-03-03 12:00")
    assert billed.report("user", "cpu_hours") == {"user1": 0, "user3": 732}


@pytest.mark.parametrize(
    ("release", "syncs_before_the_fix"), [("a00b3e2", 0), ("a00b3e2", 1), ("1072e19", 1)]
)
def test_a_runaway_that_a_release_has_billed(stand_in, release, syncs_before_the_fix):
    """slurmdbd has lost the ledger's other jobs, which keep their hours."""
    site = stand_in
    install(site, release)
    site.stage(running("2025-01-20 12:00", user="user3", account="arts", cpus=10, id=1))
    for _ in range(syncs_before_the_fix):
        site.sync("2025-02-21")
    site.finish(1, "2025-01-20 14:00")
    site.sync("2025-02-22")
    assert site.report("user", "cpu_hours") == {"user1": 100, "user2": 18, "user3": 20}


def test_a_runaway_that_format_2_took_off_only_its_last_days(billed):
    billed.finish(1, "2025-02-01")
    billed.sql("""UPDATE usage_documents SET json = '{"jobs":[]}' WHERE name = 'running'""")
    billed.sync("2025-03-03")
    assert billed.report("user", "cpu_hours")["user1"] == 23 * 240
    billed.to_format_2()
    billed.sync("2025-03-03")
    assert billed.report("user", "cpu_hours") == {"user1": 0, "user3": 720}


def test_sacctmgr_is_only_ever_asked_to_show_what_it_cannot_change(billed):
    asked = [argv for argv in billed.cluster.asked if argv[0] == "sacctmgr" and "show" in argv]
    assert {argv[argv.index("show") + 1] for argv in asked} == {
        "account",
        "assoc",
        "cluster",
        "config",
        "event",
        "reservation",
    }


def test_a_real_runaway_and_its_real_fix(any_release, database, tmp_path, caplog):
    """slurmctld restarts from state that is older than a job, whose start is then put back."""
    began = int(time.time()) // DAY * DAY - 30 * DAY
    first_day = str(datetime.fromtimestamp(began, timezone.utc).date())
    with accounting_cluster(any_release, database) as cluster:
        site = Site(cluster, tmp_path)
        table = f"{cluster.name}_job_table"

        def started():
            rows = cluster.sql(f"SELECT id_job FROM {table} WHERE time_start > 0 ORDER BY id_job")
            return [number for (number,) in rows]

        slurmctld = cluster.daemons["slurmctld"]
        job_state = cluster.folder / "state/job_state"
        cluster.start_job("user3", "-A arts -n 1")
        wait_for(started, "the first job's record")
        slurmctld.stop(signal.SIGTERM)
        older_state = job_state.read_bytes()
        slurmctld.start()
        cluster.start_job("user1", "-A physics -n 2")
        wait_for(lambda: len(started()) == 2, "the second job's record")
        _, lost = started()
        slurmctld.stop(signal.SIGKILL)
        job_state.write_bytes(older_state)
        slurmctld.start()
        times = ", ".join(f"time_{name} = {began}" for name in ("submit", "eligible", "start"))
        cluster.sql(f"UPDATE {table} SET {times} WHERE id_job = {lost}")

        site.sync(since=first_day)
        days = site.report("day", "cpu_hours", user="user1")
        assert list(days.values())[:30] == [2 * 24] * 30
        for text in (suspects(site), doctors_suspects(site)):
            assert text.count("(user ") == 1
            assert f"slurmctld did not know them: job {lost} (user user1" in text
        assert int(cluster.sql(f"SELECT max(time_end) FROM {table}")[0][0]) == 0

        assert cluster.run("squeue -h -o %a").split() == ["arts"]
        cluster.run("sacctmgr -i show runaway")
        site.sync()
        assert site.report("account", "cpu_hours")["physics"] == 0
        assert "By account: physics -1,4" in caplog.text
        assert suspects(site) == doctors_suspects(site) == ""


def test_force_drops_nothing_from_days_that_are_read_only_for_a_runaway(stand_in):
    site = stand_in
    site.stage(running("2025-02-01", cpus=10, id=1), job("2025-02-05", 5, "user3", "arts", id=2))
    site.stage_events((at("2025-01-01"), 0, 0, {"cpu": 100}, "c1"))
    site.sync("2025-03-03", since="2025-02-01")
    site.finish(1, "2025-02-01")
    site.purge(2)
    site.stage_events()
    site.sync("2025-03-03 01:00", since="2025-03-01", force=True)
    assert site.report("user", "cpu_hours") == {"user1": 0, "user3": 5}
    capacity = usage_capacity(site.config(), since="2025-02-05", until="2025-02-05")
    assert capacity[0]["cpu_hours_configured"] == 2400


def test_jobs_that_only_ran_on_since_the_last_sync_are_no_part_of_the_change(billed, caplog):
    billed.sync("2025-03-03 06:00")
    billed.finish(1, "2025-02-01")
    billed.sync("2025-03-03 12:00")
    assert "By account: physics -7,260 CPU-hours, -1,452 GPU-hours\n" in caplog.text
