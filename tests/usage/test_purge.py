"""Days that are read after slurmdbd's purge has reached them."""

import time
from datetime import datetime, timezone

import pytest

from slurm_collectors import usage_capacity, usage_report, usage_review, usage_waits, usage_waste
from slurm_collectors.doctor import Examination
from slurm_collectors.doctor.usage import checks
from slurm_collectors.errors import SourceError

from ..lab import history
from ..lab.daemon import wait_for
from .site import DAY, Site, accounting_cluster, job

SHORT = "may be short"


def marked(site):
    return [day for (day,) in site.sql("SELECT day FROM usage_purged_days ORDER BY day")]


def purge_note(site, *days):
    return "".join(note for note in site.notes("user", *days) if SHORT in note)


@pytest.mark.parametrize(
    ("setting", "last_day"),
    [
        ("30 days", "2025-02-12"),
        ("30 days*", "2025-02-12"),
        ("1 days", "2025-03-13"),
        ("1 months", "2025-01-31"),
        ("1 months*", "2025-01-31"),
        ("1", "2025-01-31"),
        ("60 hours", "2025-03-12"),
        ("59 hours*", "2025-03-13"),
        ("720hours", "2025-02-13"),
        ("12 months", None),
        ("NONE", None),
    ],
)
def test_the_marks_end_at_slurmdbds_cutoff(stand_in, setting, last_day):
    stand_in.cluster.purge_jobs = setting
    stand_in.sync("2025-03-15 12:00", since="2025-01-20")
    days = marked(stand_in)
    assert days[:1] + days[-1:] == (["2025-01-20", last_day] if last_day else [])


def test_a_setting_that_cannot_be_read_is_not_taken_for_none(stand_in):
    stand_in.cluster.purge_jobs = "3 fortnights"
    with pytest.raises(SourceError, match="PurgeJobAfter = 3 fortnights"):
        stand_in.sync("2025-03-15")


@pytest.fixture
def purged(stand_in):
    """A first sync, after the purge has taken 10 CPU-hours and 5 GPU-hours of 5 February."""
    kept = job("2025-03-01", 3, id=2)
    stand_in.stage(kept)
    stand_in.cluster.rolled_up = [kept, job("2025-02-05", 5, cpus=2, gpus={"a100": 1})]
    stand_in.cluster.purge_jobs = "30 days"
    stand_in.sync("2025-03-15", since="2025-02-01")
    return stand_in


@pytest.mark.parametrize("call", [usage_report, usage_waste, usage_waits, usage_capacity])
def test_every_report_of_those_days_warns_and_no_other(purged, caplog, call):
    caplog.clear()
    call(purged.config(), since="2025-02-13")
    assert SHORT not in caplog.text
    call(purged.config(), month="2025-02")
    assert "12 of the days from 2025-02-01 to 2025-02-12 may be short" in caplog.text
    assert "10 CPU-hours and 5 GPU-hours of the whole cluster are missing" in caplog.text


def test_the_review_and_doctor_warn_and_a_short_period_is_not_compared(purged, caplog):
    page = usage_review(purged.config(), month="2025-02")
    assert "12 days between 1 February 2025 and 12 February 2025 may be too low" in page
    assert "10 CPU-hours and 5 GPU-hours" in caplog.text
    assert "No changes are" in usage_review(purged.config(), since="2025-02-15", until="2025-02-28")
    assert "Changes are from" in usage_review(
        purged.config(), since="2025-02-20", until="2025-02-28"
    )
    findings = checks(Examination(purged.config(), purged.collect().snapshot))
    assert any(SHORT in each.text for each in findings)


def test_a_mark_outlasts_the_setting_until_the_jobs_are_back(purged):
    purged.cluster.purge_jobs = "NONE"
    purged.sync("2025-03-16", since="2025-02-01")
    assert marked(purged) == ["2025-02-05"]
    assert "10 CPU-hours" in purge_note(purged)
    purged.stage(purged.cluster.rolled_up[1])
    purged.sync("2025-03-17", since="2025-02-01")
    assert marked(purged) == []


def test_sreport_is_asked_once_and_again_only_after_it_failed(stand_in):
    site = stand_in
    site.cluster.purge_jobs = "30 days"
    site.sync("2025-03-15", since="2025-02-01")
    assert "not known from sreport" in purge_note(site)
    site.cluster.rolled_up = [job("2025-02-05", 5)]
    site.sync("2025-03-15 01:00")
    assert "5 CPU-hours of the whole cluster are missing" in purge_note(site)
    site.cluster.asked.clear()
    site.sync("2025-03-15 02:00")
    assert "sreport" not in [argv[0] for argv in site.cluster.asked]


def test_days_that_were_read_in_time_keep_their_hours_and_get_no_mark(stand_in):
    site = stand_in
    site.cluster.purge_jobs = "30 days"
    site.stage(job("2025-02-05", 5, id=1))
    site.sync("2025-02-10 12:00", since="2025-02-01")
    site.purge(1)
    site.sync("2025-03-15", since="2025-02-01")
    assert site.report("user", "cpu_hours") == {"user1": 5}
    # The pause between the syncs was longer than slurmdbd keeps jobs.
    assert marked(site) == ["2025-02-10", "2025-02-11", "2025-02-12"]
    site.sync("2025-03-15", since="2025-02-01", force=True)
    assert marked(site) == ["2025-02-05", "2025-02-10", "2025-02-11", "2025-02-12"]


def test_regular_syncs_stay_ahead_of_a_purge_after_hours(stand_in):
    stand_in.sync("2025-02-01 06:00", since="2025-02-01")
    stand_in.cluster.purge_jobs = "12 hours"
    for now in ("2025-02-01 16:00", "2025-02-02 02:00", "2025-02-02 13:00"):
        stand_in.sync(now)
    assert marked(stand_in) == []


@pytest.mark.parametrize(("version", "later"), [("22.05.8", ["2025-02-16"]), ("23.02.0", [])])
def test_before_23_02_a_job_that_waited_long_is_purged_after_the_cutoff(stand_in, version, later):
    stand_in.cluster.version = version
    stand_in.cluster.purge_jobs = "30 days"
    stand_in.cluster.rolled_up = [job("2025-02-16", 5, wait=6 * DAY)]
    stand_in.sync("2025-03-15", since="2025-02-12")
    assert marked(stand_in) == ["2025-02-12", *later]


def test_an_upgrade_marks_what_format_2_read_too_late(stand_in):
    site = stand_in
    site.stage(job("2025-02-20", 2, id=1))
    site.cluster.rolled_up = list(site.cluster.jobs)
    site.sync("2025-03-15", since="2025-02-11")
    site.purge(1)
    site.sync("2025-04-15", since="2025-02-15")
    site.to_format_2()
    site.cluster.purge_jobs = "30 days"
    site.sync("2025-04-16")
    # 15 March was read again too late, but the rollup shows that it lacks nothing.
    assert marked(site) == ["2025-02-11", "2025-02-12"]


def test_a_real_purge_and_the_rollup_that_outlasts_it(any_release, database, tmp_path):
    """Three jobs of 20 CPUs and a GPU ran for 23 hours each, 50, 40 and 10 days ago."""
    today = int(time.time()) // DAY * DAY

    def day(age):
        return str(datetime.fromtimestamp(today - age * DAY, timezone.utc).date())

    with accounting_cluster(any_release, database) as cluster:
        early = Site(cluster, tmp_path / "early")
        late = Site(cluster, tmp_path / "late")
        starts = [today - age * DAY + 1800 for age in (50, 40, 10)]
        early.stage(*(job(start, 23, cpus=20, gpus={"a100": 1}) for start in starts))
        early.stage_events((today - 60 * DAY, 0, 0, {"cpu": 100, "gres/gpu": 8}, "c1"))
        history.roll_up(cluster, today - 55 * DAY, today)
        early.sync(since=day(55))

        with (cluster.folder / "slurmdbd.conf").open("a") as conf:
            conf.write("PurgeJobAfter=30days\n")
        cluster.daemons["slurmdbd"].stop()
        cluster.daemons["slurmdbd"].start()
        cluster.run("sacctmgr -i archive dump PurgeJobAfter=30days")
        count = f"SELECT count(*) FROM {cluster.name}_job_table"
        wait_for(lambda: int(cluster.sql(count)[0][0]) == 1, "the purge")

        late.sync(since=day(55))
        assert late.report("user", "cpu_hours") == {"user1": 20 * 23}
        assert f"25 of the days from {day(55)} to {day(31)} may be short" in purge_note(late)
        assert "920 CPU-hours and 46 GPU-hours of the whole cluster are" in purge_note(late)
        assert "460 CPU-hours and 23 GPU-hours" in purge_note(late, day(45), day(35))
        assert purge_note(late, day(30)) == ""

        early.sync(since=day(55))
        assert early.report("user", "cpu_hours") == {"user1": 3 * 20 * 23}
        assert purge_note(early) == ""
