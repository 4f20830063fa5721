"""Single runs in the ledger, and the totals of their waste."""

import pytest

from slurm_collectors import usage_jobs
from slurm_collectors.errors import StateError
from slurm_collectors.model.usage import WASTE_MEASURES
from slurm_collectors.usage.ledger.access import reading, updating
from slurm_collectors.usage.ledger.job_records import NODE, GpuUse, NodeUse
from slurm_collectors.usage.ledger.job_store import JobStore
from slurm_collectors.usage.ledger.queries import Query

from .site import HOUR, at, job

GIB = 1024**3


def gpu_job(start="2025-01-31 23:00", **more):
    """Holds 4 GiB and three GPUs for two hours, and uses half of its one CPU."""
    steps = [(at(start), at(start) + 1, HOUR)]
    gpus = {"a100": 2, "h100": 1}
    return job(start, 2, **{"id": 1, "gpus": gpus, "memory": 4096, "steps": steps, **more})


def measure(site, each):
    """Stores that the job used 1 GiB and a quarter of each GPU."""
    seconds = each.end - each.start
    use = NodeUse(str(each.id), str(each.submit), "c1", NODE, each.start, each.end, seconds)
    use.memory_bytes, use.memory_peak_bytes = 4 * GIB, GIB
    use.gpus = tuple(GpuUse(str(number), seconds, 0.25, GIB) for number in range(3))
    with updating(str(site.file.parent), wait=True) as ledger, ledger.writing():
        ledger.jobs.put_node_uses([use])


def waste(site, *by):
    """The hours of GPUs and of GiB, measured and used."""
    with reading(str(site.file.parent)) as ledger:
        rows = dict(ledger.sorted_sums(Query(by, measures=WASTE_MEASURES)))
    units = (HOUR, HOUR, 1024 * HOUR, 1024 * HOUR)
    return {
        ",".join(key): [amount / unit for amount, unit in zip(row, units)]
        for key, row in rows.items()
        if any(row)
    }


@pytest.fixture
def measured(stand_in):
    stand_in.usage["rates"] = {"cpu_hour": 1, "gpu_hour": {"a100": 10, "h100": 100}}
    stand_in.stage(gpu_job())
    stand_in.sync("2025-02-20", since="2025-01-31")
    measure(stand_in, gpu_job())
    stand_in.sync("2025-02-20")
    return stand_in


def test_waste_counts_once_on_the_day_of_the_end_and_changes_no_bill(stand_in):
    site = stand_in
    site.stage(gpu_job())
    site.sync("2025-02-20", since="2025-01-31")
    billed = site.tables()
    for since in (None, "2025-01-31"):
        measure(site, gpu_job())
        site.sync("2025-02-20", since=since)
        assert waste(site, "day") == {"2025-02-01": [6, 1.5, 8, 2]}
        assert waste(site, "month", "gpu_type") == {
            "2025-02,a100": [4, 1, 8, 2],
            "2025-02,h100": [2, 0.5, 0, 0],
        }
        assert site.tables() == billed


def test_usage_jobs_shows_the_measurements(measured):
    (row,) = usage_jobs(measured.config(), month="2025-01")
    names = ("gpu_hours", "cpu_efficiency", "gpu_efficiency", "memory_peak_bytes", "measured_by")
    assert [row[name] for name in names] == [3, 0.5, 0.25, GIB, "node"]


def test_waste_follows_a_job_to_another_owner_and_day(measured):
    measured.cluster.jobs[0].account = "arts"
    measured.finish(1, "2025-01-31 23:59")
    measured.sync("2025-02-20", since="2025-01-31")
    assert list(waste(measured, "day", "account")) == ["2025-01-31,arts"]


@pytest.mark.parametrize(("force", "expected"), [(False, {"": [6, 1.5, 8, 2]}), (True, {})])
def test_a_purged_job_keeps_its_waste_as_it_keeps_its_hours(measured, force, expected):
    measured.purge(1)
    measured.sync("2025-02-20", since="2025-01-31", force=force)
    assert waste(measured) == expected


def test_waste_outlasts_its_jobs_even_if_their_day_is_read_again(measured):
    measured.usage["keep_jobs_days"] = 5
    for since in (None, "2025-01-31", "2025-01-31"):
        measured.sync("2025-02-20", since=since)
        assert measured.sql("SELECT * FROM usage_runs") == []
        assert measured.sql("SELECT * FROM usage_node_uses") == []
        assert waste(measured) == {"": [6, 1.5, 8, 2]}


def test_the_next_sync_works_out_what_a_failed_one_left(stand_in, monkeypatch):
    site = stand_in
    site.stage(gpu_job())
    site.sync("2025-02-20", since="2025-01-31")
    measure(site, gpu_job())
    with monkeypatch.context() as patch:
        patch.setattr(JobStore, "settle_day", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.sync("2025-02-20")
    site.sync("2025-02-20")
    assert waste(site) == {"": [6, 1.5, 8, 2]}


def test_a_run_keeps_the_cpu_time_of_purged_steps(measured):
    measured.cluster.jobs[0].steps = ()
    measured.sync("2025-02-20", since="2025-01-31")
    assert [row["cpu_efficiency"] for row in usage_jobs(measured.config())] == [0.5]


def test_a_running_job_that_slurmdbd_has_lost_is_not_kept_for_ever(stand_in):
    stand_in.stage(job("2025-02-01", None, id=1, state="RUNNING"))
    stand_in.sync("2025-02-20", since="2025-02-01")
    assert stand_in.sql("SELECT id FROM usage_runs") == [("1",)]
    stand_in.purge(1)
    stand_in.sync("2025-02-21")
    assert stand_in.sql("SELECT id FROM usage_runs") == []


def test_a_damaged_run_is_an_error(measured):
    measured.sql("UPDATE usage_runs SET run = '[1'")
    with pytest.raises(StateError, match="malformed"):
        usage_jobs(measured.config())
