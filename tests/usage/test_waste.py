"""`usage waste`: GPUs, memory, money and single jobs."""

import csv
import io
import random
from collections import Counter

import pytest

from slurm_collectors import usage_job, usage_report, usage_review, usage_waste
from slurm_collectors.cli.usage import command
from slurm_collectors.errors import ConfigError
from slurm_collectors.model.job_summaries import GpuSummary

from .site import DAY, HOUR, at, random_jobs
from .summaries import MIB, START, add_folder, gpu_job, line, send
from .test_review import DASH, Page

GIB = 1024 * MIB
COSTS = ("cost", "cost_measured", "cost_unused")


@pytest.fixture
def site(stand_in):
    return add_folder(stand_in)


def stage(site, job_id=7, start=START, hours=1, is_measured=True, **more):
    """It uses 1 of 4 CPUs, 2 of 8 GiB and half of one of its two GPUs."""
    steps = [(start, start + 1, hours * HOUR)]
    site.stage(gpu_job(job_id, start, hours, **{"memory": 8192, "steps": steps, **more}))
    if is_measured:
        sizes = {"memory_allocated_bytes": 8 * GIB, "memory_peak_bytes": 2 * GIB}
        send(site, line(job_id, start, hours * HOUR, **sizes))


def sync(site, now="2025-02-10"):
    site.sync(now, since="2025-01-30")


def figures(site, *columns, by="user", **options):
    rows = usage_waste(site.config(), by=by, **options)
    return {row[by]: tuple(row[name] for name in columns) for row in rows}


def printed(site, capsys, *argv):
    command.main(["waste", *argv, *map(str, site.options())], standalone_mode=False)
    return capsys.readouterr().out


def test_what_was_not_measured_is_neither_used_nor_unused(either_site):
    site = add_folder(either_site)
    site.usage["rates"] = {"cpu_hour": 1, "gpu_hour": 10, "memory_gib_hour": 0.1}
    stage(site, 7)
    stage(site, 8, hours=2, is_measured=False)
    stage(site, 9, is_measured=False, user="user2", steps=())
    sync(site)
    gpus = ("gpu_hours", "gpu_hours_measured", "gpu_hours_unused", "gpu_efficiency")
    assert figures(site, *gpus) == {"user1": (6, 2, 1.5, 0.25), "user2": (2, 0, None, None)}
    memory = ("memory_gib_hours", "memory_gib_hours_measured", "memory_gib_hours_unused")
    assert figures(site, *memory) == {"user1": (24, 8, 6), "user2": (8, 0, None)}
    # Of user1, sacct measured 12 CPU-hours, of which 9 were unused.
    expected = {"user1": (74.4, 12 + 20 + 0.8, 9 + 15 + 0.6), "user2": (24.8, 0, None)}
    assert figures(site, *COSTS) == expected
    assert figures(site, "cost_unused", by="account") == {"physics": (24.6,)}
    assert figures(site, "cost_unused", by="partition") == {"gpu": (24.6,)}
    by_job = figures(site, "gpu_hours_unused", "cost_unused", by="job", sort="cost_unused")
    assert list(by_job.items()) == [("7", (1.5, 18.6)), ("8", (None, 6)), ("9", (None, None))]


@pytest.mark.parametrize(("state", "oom_kills"), [("OUT_OF_MEMORY", None), ("COMPLETED", 1)])
def test_a_run_that_ran_out_of_memory_left_none_unused(site, state, oom_kills):
    site.usage["rates"] = {"cpu_hour": 1, "memory_gib_hour": 10}
    stage(site, 7, is_measured=False, state=state)
    sizes = {"memory_allocated_bytes": 8 * GIB, "memory_peak_bytes": 2 * GIB}
    send(site, line(7, oom_kills=oom_kills, **sizes))
    stage(site, 8)
    sync(site)
    columns = ("memory_gib_hours_measured", "memory_gib_hours_unused", "cost_unused")
    # Both left 3 CPU-hours unused, and job 8 also 6 GiB-hours.
    assert figures(site, *columns, by="job") == {"7": (8, 0, 3), "8": (8, 6, 3 + 60)}
    assert figures(site, *columns) == {"user1": (16, 6, 3 + 3 + 60)}
    (run,) = usage_job(site.config(), job=7)["runs"]
    assert (run["memory_peak_bytes"], run["cost_unused"]) == (2 * GIB, 3)


@pytest.mark.parametrize(
    ("rates", "more", "expected"),
    [
        ((), {}, (None, None, None)),
        ({"cpu_hour": 2}, {}, (8, 8, 6)),
        ({"memory_gib_hour": 2}, {}, (16, 16, 12)),
        ({"gpu_hour": {"a100": 2, "h100": 9}}, {}, (4, 4, 3)),
        ({"gpu_hour": {"a100": 2, "h100": 6}}, {"gpus": {"a100": 1, "h100": 1}}, (8, 8, 6)),
        ([{"cpu_hour": 2}, {"partition": "gpu", "cpu_hour": 4}], {}, (16, 16, 12)),
        ([{"cpu_hour": 2}, {"qos": "high", "cpu_hour": 4}], {"qos": "high"}, (16, 16, 12)),
        ([{"cpu_hour": 2}, {"since": "2025-02-01", "cpu_hour": 4}], {}, (16, 16, 12)),
        ([{"cpu_hour": 2}, {"since": "2025-02-02", "cpu_hour": 4}], {}, (8, 8, 6)),
        ({"cpu_hour": 2, "shard_hour": 5}, {"gpus": {}, "shards": 2}, (18, 8, 6)),
        ({"gpu_hour": 2}, {"is_measured": False}, (4, 0, None)),
        ({"billing_hour": 2}, {"billing": 5}, (10, None, None)),
        ({"billing_hour": 2, "cpu_hour": 2}, {"billing": 5}, (18, None, None)),
        ({"billing_hour": 0, "cpu_hour": 2}, {"billing": 5}, (8, 8, 6)),
    ],
)
def test_each_way_of_pricing(site, caplog, rates, more, expected):
    site.usage["rates"] = rates
    stage(site, **more)
    sync(site)
    assert figures(site, *COSTS) == {"user1": expected}
    assert figures(site, *COSTS[1:], by="job") == {"7": expected[1:]}
    is_blank_for_billing = "billing" in more and expected[1] is None
    assert ("blank where jobs pay by billing_hour" in caplog.text) == is_blank_for_billing


def test_only_the_rows_that_pay_by_billing_are_blank(site):
    site.usage["rates"] = [{"cpu_hour": 2}, {"partition": "big", "billing_hour": 1}]
    stage(site, 7)
    stage(site, 8, partition="big", billing=3)
    sync(site)
    assert figures(site, "cost_unused", by="partition") == {"gpu": (6,), "big": (None,)}
    assert figures(site, "cost_unused") == {"user1": (None,)}


@pytest.mark.parametrize("days", [{}, {"since": "2025-02-03"}, {"month": "2025-02"}])
def test_a_job_through_changes_of_rates_wastes_at_the_prices_that_it_paid(site, days):
    site.usage["rates"] = [
        {"cpu_hour": 1, "gpu_hour": 10},
        {"since": "2025-02-01", "cpu_hour": 2},
        {"since": "2025-02-02", "gpu_hour": 0},
    ]
    stage(site, start=at("2025-01-31"), hours=84)
    sync(site)
    paid = 4 * (24 * 1 + 60 * 2) + 2 * 48 * 10
    for by in ("user", "gpu_type", "month", "job"):
        rows = figures(site, "cost_measured", "cost_unused", by=by, **days)
        assert [row for row in rows.values() if row[0]] == [(paid, 0.75 * paid)]
    assert figures(site, "cost_unused", month="2025-01") == {"user1": (None,)}


def test_a_job_that_paid_by_billing_before_a_change_is_blank(site):
    changed = {"since": "2025-02-02", "billing_hour": 0, "cpu_hour": 1}
    site.usage["rates"] = [{"billing_hour": 1}, changed]
    stage(site, hours=24, billing=4)
    sync(site)
    assert figures(site, "cost_unused", since="2025-02-02") == {"user1": (None,)}


def test_forgotten_jobs_keep_their_totals_and_say_what_they_lack(site, caplog):
    site.usage["rates"] = [{"cpu_hour": 1}, {"since": "2025-02-02", "cpu_hour": 2}]
    site.usage["keep_jobs_days"] = 10
    stage(site, hours=24)
    sync(site)
    assert figures(site, "cost_unused") == {"user1": (3 * (14 + 10 * 2),)}
    assert "last day" not in caplog.text
    site.sync("2025-02-20")
    columns = ("cpu_hours_unused", "gpu_hours_unused", "cost_unused")
    assert figures(site, *columns) == {"user1": (72, 36, 144)}
    assert "through the change of rates on 2025-02-02" in caplog.text
    assert figures(site, *columns, by="job") == {"7": (72, None, 144)}
    assert "1 of these jobs have only sacct's CPU time" in caplog.text


def test_the_jobs_sum_to_every_other_row(site):
    site.usage["rates"] = [
        {"cpu_hour": 0.02, "gpu_hour": {"a100": 1.5, "h100": 3}, "memory_gib_hour": 0.01},
        {"since": "2025-02-02", "cpu_hour": 0.05},
        {"since": "2025-02-04", "gpu_hour": 2},
    ]
    draw = random.Random(3)
    for number, each in enumerate(random_jobs(200, at("2025-01-30"), at("2025-02-05")), 1):
        seconds = each.end - each.start
        each.id, each.nodes, each.suspended = number, "n1", ()
        each.steps = [(each.start, each.end, draw.randrange(each.cpus * seconds))]
        site.stage(each)
        count = sum(each.gpus.values())
        gpus = tuple(GpuSummary(str(n), seconds, draw.random() * seconds) for n in range(count))
        if number % 5:
            send(site, line(number, each.start, seconds, cpu_seconds=None, gpus=gpus))
    sync(site)
    columns = ("cpu_hours_unused", "gpu_hours_unused", "memory_gib_hours_unused", "cost_unused")
    for options in ({}, {"month": "2025-02"}, {"since": "2025-02-03", "account": "arts"}):
        jobs = usage_waste(site.config(), by="job", **options)
        for by in ("user", "account", "day"):
            for column in columns:
                summed = Counter()
                for row in jobs:
                    summed[row[by]] += row[column] or 0
                rows = figures(site, column, by=by, **options)
                expected = {key: cell for key, (cell,) in rows.items() if cell}
                # A job's cost is rounded to cents.
                tolerance = 0.1 if column == "cost_unused" else 0.001
                assert +summed == pytest.approx(expected, abs=tolerance)
        billed = {
            row["user"]: (row["cost"],) for row in usage_report(site.config(), by="user", **options)
        }
        assert figures(site, "cost", **options) == billed
    for column in columns:
        everything = usage_waste(site.config(), by="job", sort=column)
        assert usage_waste(site.config(), by="job", sort=column, top=150) == everything[:150]


def test_a_job_has_the_cpu_time_that_sacct_missed(site, caplog):
    stage(site, steps=[(START, START + 1, 36)], state="CANCELLED")
    sync(site)
    assert figures(site, "cpu_hours_unused") == {"user1": (3.99,)}
    assert figures(site, "cpu_hours_unused", by="job") == {"7": (3,)}
    assert "left 3 CPU-hours unused" in caplog.text and "partition have 3.99" in caplog.text


def test_days_of_format_1_have_no_jobs_and_no_cost(site, caplog):
    site.usage["rates"] = {"cpu_hour": 1}
    stage(site)
    sync(site)
    site.to_format_1()
    columns = ("cpu_hours_unused", "gpu_hours_unused", "memory_gib_hours", *COSTS)
    assert figures(site, *columns) == {"user1": (3, None, None, None, None, None)}
    assert figures(site, by="job") == {}
    assert "4 measured CPU-hours cannot be listed by job" in caplog.text


def test_the_table_has_only_what_was_measured_and_calls_a_peak_sampled(site, capsys):
    stage(site, 7, is_measured=False)
    stage(site, 8, START + DAY)
    sync(site)
    unmeasured = printed(site, capsys, "--until", "2025-02-01")
    assert "gpu_hours" not in unmeasured and "cost" not in unmeasured
    assert "The use of GPUs and memory was not measured" in unmeasured
    measured = printed(site, capsys)
    assert "total 4.00 2.00 1.50 25.0% 16.00 8.00 6.00" in " ".join(measured.split())
    assert "less its sampled peak" in measured


def test_csv_keeps_the_released_columns_first_and_names_as_text(site, capsys):
    site.usage["rates"] = {"cpu_hour": 0.5}
    stage(site, user="=ann")
    sync(site)
    header, _ = csv.reader(io.StringIO(printed(site, capsys, "--format", "csv")))
    assert " ".join(header[:9]) == (
        "user cpu_hours cpu_hours_measured cpu_hours_unused cpu_efficiency time_limit_hours"
        " run_time_hours time_limit_used_ratio jobs_timed_out"
    )
    (row,) = csv.DictReader(io.StringIO(printed(site, capsys, "--by", "job", "--format", "csv")))
    assert (row["user"], row["cost_unused"]) == ("'=ann", "1.50")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "job,qos"}, "and no others"),
        ({"sort": "cost_unused"}, "needs usage.rates"),
        ({"by": "job", "sort": "jobs_timed_out"}, "is not known"),
        ({"by": "user", "depth": 1}, "must have account"),
    ],
)
def test_wrong_options(ledger, options, message):
    with pytest.raises(ConfigError, match=message):
        usage_waste(ledger.config(), **options)


def test_the_review_has_gpus_memory_money_and_jobs(site):
    site.usage["rates"] = {"cpu_hour": 1, "gpu_hour": 10}
    stage(site, 7, hours=10, user="<b>")
    stage(site, 8, hours=10, is_measured=False)
    sync(site)
    html = usage_review(site.config(), month="2025-02")
    page = Page(html)
    assert "not on record" not in html and "sampled peak" in html and "<b>&" not in html
    assert page.tables["waste"] == {
        "CPU-hours": ["80", "80", "60", "25.0%"],
        "GPU-hours": ["40", "20", "15", "25.0%"],
        "Memory, GiB-hours": ["160", "80", "60", "25.0%"],
        "Cost": ["480.00", "280.00", "210.00", "25.0%"],
    }
    users = page.tables["user_other_waste"]
    assert users["<b>"] == ["100.0%", "15", "100.0%", "60", "100.0%", "180.00"]
    assert users["user1"] == ["0.0%", DASH, "0.0%", DASH, "16.7%", "30.00"]
    assert page.tables["partition_other_waste"]["gpu"][-1] == "210.00"
    jobs = page.tables["jobs_by_cost_unused"]
    assert jobs["7"] == ["<b>", "physics", "100.0%", "30", "100.0%", "15", "100.0%", "60", "180.00"]
    assert jobs["8"][2:] == ["100.0%", "30", "0.0%", DASH, "0.0%", DASH, "30.00"]


def test_the_review_where_some_jobs_pay_by_billing(site):
    site.usage["rates"] = [{"cpu_hour": 2}, {"partition": "big", "billing_hour": 1}]
    stage(site, 7)
    stage(site, 8, partition="big", billing=3)
    sync(site)
    html = usage_review(site.config(), month="2025-02")
    assert "pay one price for all that they hold" in html
    assert "Cost" not in Page(html).tables["waste"]
    assert set(Page(html).tables["jobs_by_gpu_hours_unused"]) >= {"7", "8"}


def test_the_review_with_no_rates_and_with_no_summaries(site):
    stage(site, 7, at("2025-01-30"), is_measured=False)
    stage(site, 8)
    sync(site)
    html = usage_review(site.config(), month="2025-01")
    assert "How much of their memory and GPUs the jobs really used is not on record." in html
    assert {name for name in Page(html).tables if "jobs" in name or "other" in name} == {
        "jobs_by_cpu_hours_unused"
    }
    tables = Page(usage_review(site.config(), month="2025-02")).tables
    assert "8" in tables["jobs_by_cpu_hours_unused"] and "8" in tables["jobs_by_gpu_hours_unused"]
    assert tables["account_other_waste"]["physics"] == ["100.0%", "2", "100.0%", "6"]


def test_a_job_that_sacct_saw_use_under_a_second_is_not_blamed_on_format_1(site, caplog):
    stage(site, 7)
    sync(site)
    # As after a TotalCPU of 0.3 s, which the totals count as measured.
    site.sql("UPDATE usage_runs SET sacct_cpu_seconds = 0, run_use = NULL")
    usage_waste(site.config(), by="job")
    assert "format 1" not in caplog.text
