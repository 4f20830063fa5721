"""`usage jobs`: its rows, and that they sum to `usage report`."""

import csv
import io
import json
import random
from collections import Counter
from datetime import date, datetime, timezone

import pytest

from slurm_collectors import usage_jobs, usage_report
from slurm_collectors.cli.usage import command
from slurm_collectors.errors import ConfigError
from slurm_collectors.usage.opening_balance import import_balance
from slurm_collectors.usage.reports.jobs import JobsReport

from .site import DAY, HOUR, Site, at, job, random_jobs, seconds_run
from .summaries import add_folder, gpu_job, line, send
from .test_import import write_files
from .test_released_ledgers import install

RATES = [
    {"cpu_hour": 0.0123, "gpu_hour": {"a100": 1.5, "h100": 3}, "memory_gib_hour": 0.001},
    {"since": "2025-02-03", "cpu_hour": 0.02, "billing_hour": 0.004},
]


def listed(site, *columns, **options):
    return [tuple(row[name] for name in columns) for row in usage_jobs(site.config(), **options)]


def notes(site, *days, **options):
    return "\n".join(site.notes(None, *days, kind=JobsReport, **options))


def printed(site, capsys, *argv):
    command.main(["jobs", *argv, *map(str, site.options())], standalone_mode=False)
    return capsys.readouterr().out


def assert_sums_to_the_report(site, by, **options):
    jobs = usage_jobs(site.config(), by=by, **options)
    report = usage_report(site.config(), by=by, **options)
    assert report
    for column in ("cpu_hours", "gpu_hours"):
        summed = Counter()
        for row in jobs:
            summed[tuple(row[key] for key in by.split(","))] += row[column]
        reported = {tuple(row[key] for key in by.split(",")): row[column] for row in report}
        assert dict(summed) == pytest.approx(reported, abs=1e-6 * len(jobs))
    return jobs, report


def test_every_row_of_a_report_is_the_sum_of_its_jobs(either_site):
    site = either_site
    site.usage["rates"] = RATES
    jobs = random_jobs(300, at("2025-01-28"), at("2025-02-05"))
    site.stage(*jobs)
    site.sync("2025-02-20", since="2025-01-28")
    ranges = ({}, {"month": "2025-02"}, {"since": "2025-01-30", "until": "2025-02-03"})
    filters = ({}, {"user": "USER2"}, {"account": "arts", "partition": "gpu", "qos": "normal"})
    for days in ranges:
        for names in filters:
            for by in ("account", "user,gpu_type", "day,qos", "month,partition"):
                rows, report = assert_sums_to_the_report(site, by, **days, **names)
            lines = usage_report(site.config(), by="month,account,user,gpu_type", **days, **names)
            billed = sum(row["cost"] for row in report)
            assert sum(row["cost"] for row in rows) == pytest.approx(billed, abs=0.01 * len(lines))

    expected = Counter()
    for each in jobs:
        seconds = seconds_run(each, at("2025-02-01"), at("2025-03-01"))
        if each.end >= at("2025-02-01"):
            expected[str(each.id), each.start] = round(each.cpus * seconds / HOUR, 6)
    rows = listed(site, "job", "start", "cpu_hours", month="2025-02")
    assert {(name, at(start[:19])): hours for name, start, hours in rows} == expected
    assert len(rows) == len(expected)


def test_a_row_has_the_hours_and_the_cost_within_the_range(either_site):
    site, start = either_site, at("2025-01-31 22:00")
    site.usage = {"timezone": "Europe/Berlin", "rates": {"cpu_hour": 0.001, "gpu_hour": 2}}
    steps = [(start, start + 60, 4 * HOUR), (start + 60, start + 4 * HOUR, 2 * HOUR)]
    site.stage(job(start, 4, cpus=3, gpus={"a100": 2}, memory=2048, id=7, steps=steps))
    site.sync("2025-02-03", since="2025-01-31")
    assert usage_jobs(site.config(), month="2025-02") == [
        {
            "job": "7",
            "user": "user1",
            "account": "physics",
            "partition": "gpu",
            "qos": "normal",
            "start": "2025-01-31T23:00:00+01:00",
            "end": "2025-02-01T03:00:00+01:00",
            "outcome": "completed",
            "cpu_hours": 9,
            "gpu_hours": 6,
            "cost": 12.009,
            "cpu_efficiency": 0.5,
            "memory_allocated_bytes": 2 * 1024**3,
            "memory_peak_bytes": None,
            "gpu_efficiency": None,
            "gpu_memory_peak_bytes": None,
            "measured_by": "sacct",
            "cpu_measured_ratio": 1,
            "memory_measured_ratio": 0,
            "gpu_measured_ratio": 0,
        }
    ]


def test_an_efficiency_comes_with_how_much_was_measured(stand_in, capsys):
    site = add_folder(stand_in)
    site.stage(gpu_job(7), gpu_job(8, gpus={"a100": 8}))
    send(site, line(7), line(8))
    site.sync("2025-02-02", since="2025-02-01")
    columns = ("gpu_efficiency", "gpu_measured_ratio", "memory_measured_ratio")
    assert listed(site, *columns) == [(0.25, 1, 1), (0.25, 0.25, 1)]
    assert "measured_ratio" not in printed(site, capsys, "--job", "7")
    assert printed(site, capsys).splitlines()[1].split()[-2:] == [
        "measured_by",
        "gpu_measured_ratio",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_sums_hold_through_upgrades_purges_and_changes(stand_in, seed):
    site, draw = stand_in, random.Random(seed)
    # The clocks go forward on 30 March.
    site.usage = {"timezone": "Europe/Berlin", "keep_jobs_days": 4}
    jobs = random_jobs(120, at("2025-03-25"), at("2025-04-03"), seed)
    site.stage(*jobs)
    site.sync("2025-03-27 13:00", since="2025-03-26")
    for now in range(at("2025-03-28 05:00"), at("2025-04-09"), 31 * HOUR):
        change = draw.randrange(5)
        if change == 0:
            site.to_format_2()
        elif change == 1:
            site.usage["gpu_weights"] = {"a100": draw.randrange(1, 9)}
        elif change == 2:
            site.cluster.parents["physics"] = draw.choice(["root", "arts"])
        for each in draw.sample(jobs, 5):
            site.purge(each.id)
        assert_sums_to_the_report(site, "day,account", depth=1)
        since = draw.choice([None, "2025-03-25"])
        site.sync(datetime.fromtimestamp(now, timezone.utc).isoformat(), since=since)
        assert_sums_to_the_report(site, "month,user,gpu_type", account="arts", since="2025-03-27")


def test_requeued_resized_cancelled_and_running_jobs(either_site):
    site = either_site
    site.stage(
        job("2025-02-01 01:00", 1, id=1, state="REQUEUED"),
        job("2025-02-01 03:00", 2, id=1),
        job("2025-02-01 06:00", 1, id=2, cpus=8, state="RESIZING"),
        job("2025-02-01 07:00", 1, id=2, cpus=4, wait=0),
        job("2025-02-01 20:00", None, id=3, state="RUNNING"),
    )
    cancelled = job("2025-02-01 21:00", 1, id=4, state="CANCELLED")
    cancelled.start = 0
    site.stage(cancelled)
    site.sync("2025-02-02 02:00", since="2025-02-01")
    assert listed(site, "job", "outcome", "cpu_hours") == [
        ("1", "requeued", 1),
        ("1", "completed", 2),
        ("2", "resized", 8),
        ("2", "completed", 4),
        ("3", "running", 6),
        ("4", "cancelled", 0),
    ]
    assert_sums_to_the_report(site, "day")


def test_purged_and_runaway_jobs_follow_the_bill(stand_in):
    site = stand_in
    site.stage(job("2025-02-01", 30, id=1), job("2025-02-01", None, id=2, state="RUNNING"))
    site.cluster.forgotten = {2}
    site.sync("2025-02-21", since="2025-02-01")
    assert listed(site, "job", "cpu_hours") == [("1", 30), ("2", 480)]
    assert "suspected runaway" in notes(site)
    site.purge(1)
    site.finish(2, "2025-02-01 05:00")
    site.sync("2025-02-22", since="2025-02-01")
    expected = [("1", "2025-02-02T06:00:00+00:00", 30), ("2", "2025-02-01T05:00:00+00:00", 5)]
    assert listed(site, "job", "end", "cpu_hours") == expected
    assert_sums_to_the_report(site, "day")
    site.sync("2025-02-22", since="2025-02-01", force=True)
    assert listed(site, "job", "end", "cpu_hours") == expected[1:]
    assert site.sql("SELECT id FROM usage_runs") == [("2",)]


def test_an_account_has_its_subtree_as_it_was_on_each_day(stand_in):
    site = stand_in
    site.cluster.parents = {"science": "root", "physics": "science", "arts": "root"}
    site.stage(job("2025-02-01", 96, id=1), job("2025-02-01", 1, "user3", "arts", id=2))
    site.sync("2025-02-02", since="2025-02-01")
    site.cluster.parents["physics"] = "arts"
    site.sync("2025-02-04")
    site.sync("2025-02-06")
    columns = ("job", "account", "cpu_hours")
    assert listed(site, *columns, account="science") == [("1", "physics", 72)]
    assert sorted(listed(site, *columns, depth=1)) == [
        ("1", "arts", 24),
        ("1", "science", 72),
        ("2", "arts", 1),
    ]
    assert_sums_to_the_report(site, "account", account="arts")
    assert_sums_to_the_report(site, "account", depth=1)


def test_a_change_of_weights_leaves_a_run_one_row(stand_in):
    site = stand_in
    site.stage(job("2025-02-01 01:00", 4, gpus={"a100": 1}))
    site.sync("2025-02-01 02:00", since="2025-02-01")
    site.usage["gpu_weights"] = {"a100": 2}
    site.sync("2025-02-01 03:00")
    site.sync("2025-02-02")
    site.to_format_2()
    assert listed(site, "outcome", "gpu_hours") == [("completed", 4)]


def test_job_ids(any_site):
    site = any_site
    site.stage(
        job("2025-02-01 01:00", 1, id=13, array=(12, 9)),
        job("2025-02-01 01:00", 1, id=12, array=(12, 10)),
        job("2025-02-01 02:00", 1, id=20, het=(20, 0)),
        job("2025-02-01 02:00", 1, id=21, het=(20, 1)),
        job("2025-02-01 03:00", 1, id=120),
        job("2025-02-02 03:00", 1, id=13),
    )
    site.sync("2025-02-03", since="2025-02-01")
    for asked, found in {
        "12": "12_9 12_10",
        "12_9": "12_9",
        "12_1": "",
        "20": "20+0 20+1",
        "20+1,120": "20+1 120",
        13: "12_9 13",
    }.items():
        assert [name for (name,) in listed(site, "job", job=asked)] == found.split()


def test_no_comment_changes_a_row(any_site):
    site, draw = any_site, random.Random(2)
    row = "9|100|9|110|150|400|250|00:00:00|00:00:00|COMPLETED|cpu=2|gpu|normal|1|ann|5|c1||arts|"
    pieces = ["|", "\n", "\n\n", "\r", " ", "é", "%s", "'", "\x1b", "JS1:", row]
    comments = ["".join(draw.choices(pieces, k=draw.randrange(8))) for _ in range(40)]
    comments.append("\n" * 60_000)
    site.stage(*(job("2025-02-01", 1, id=n, comment=x) for n, x in enumerate(comments, 100)))
    site.sync("2025-02-02", since="2025-02-01")
    expected = [(str(number), "physics", 1) for number in range(100, 141)]
    assert listed(site, "job", "account", "cpu_hours") == expected


def test_sorting_and_the_rest_below_the_top(stand_in, capsys):
    site, start = stand_in, at("2025-02-01")
    for number, hours, used in ((9, 2, 0.5), (10, 3, 0), (11, 1, 0.9)):
        steps = [(start, start + 1, int(used * hours * HOUR))]
        site.stage(job(start + 20 - number, hours, id=number, steps=steps))
    site.sync("2025-02-02", since="2025-02-01")
    for sort, order in {
        None: "11 10 9",
        "job": "9 10 11",
        "end": "11 9 10",
        "cpu_hours": "10 9 11",
        "cpu_efficiency": "11 9 10",
    }.items():
        assert [name for (name,) in listed(site, "job", sort=sort)] == order.split()
    for sort, hours in (("cpu_hours", "3.00 3.00 6.00"), ("cpu_efficiency", "1.00 5.00 6.00")):
        _, header, *lines = printed(site, capsys, "--top", "1", "--sort", sort).splitlines()
        end_of_column = header.index("cpu_hours") + len("cpu_hours")
        assert [line[:end_of_column].split()[-1] for line in lines] == hours.split()
        assert "gpu_efficiency" not in header


def test_jobs_that_cost_less_than_a_cent_add_up(stand_in, capsys):
    site = stand_in
    site.usage["rates"] = {"cpu_hour": 0.004}
    site.stage(*(job("2025-02-01", 1, f"user{n}") for n in (1, 2, 3)))
    site.sync("2025-02-02", since="2025-02-01")
    rows = csv.DictReader(io.StringIO(printed(site, capsys, "--format", "csv")))
    assert [row["cost"] for row in rows] == ["0.004000"] * 3
    assert "sum to 0.01; `usage report` rounds each line of the invoice, and gives 0.00" in notes(
        site
    )


def test_names_stay_text(stand_in, capsys):
    site, account = stand_in, '=cmd("a,b")\n\x1b[2J'
    site.stage(job("2025-02-01", 1, "@ann", account, partition="+p", qos="-q"))
    site.sync("2025-02-02", since="2025-02-01")
    (row,) = csv.DictReader(io.StringIO(printed(site, capsys, "--format", "csv")))
    names = [row[key] for key in ("user", "account", "partition", "qos")]
    assert names == ["'@ann", f"'{account}", "'+p", "'-q"]
    assert json.loads(printed(site, capsys, "--format", "json"))[0]["account"] == account
    lines = printed(site, capsys).splitlines()
    assert len(lines) == 4
    assert all(line.isprintable() for line in lines)


def test_hours_that_format_1_kept_without_their_jobs_are_named(stand_in):
    site = stand_in
    site.stage(job("2025-02-01", 2, id=1, gpus={"a100": 2}), job("2025-02-01", 3, id=2))
    site.stage(job("2025-02-02", 1, "user2", id=3))
    site.sync("2025-02-20", since="2025-02-01")
    site.to_format_1()
    assert listed(site, "job") == []
    assert "6 CPU-hours and 4 GPU-hours of `usage report`, on 2 of the days" in notes(site)
    assert "1 CPU-hours and 0 GPU-hours" in notes(site, user="user2")
    assert "check the names" not in notes(site, user="user2")
    assert "cannot be listed" in notes(site, job="1")
    site.purge(1)
    site.sync("2025-02-20", since="2025-02-01")
    assert listed(site, "job") == [("2",), ("3",)]
    assert "2 CPU-hours and 4 GPU-hours of `usage report`, on 1 of the days" in notes(site)
    assert "cannot be listed" not in notes(site, "2025-02-02")


def test_the_released_format_2_lists_its_jobs_from_their_charges(tmp_path):
    site = Site(None, tmp_path)
    install(site, "a00b3e2")
    rows, _ = assert_sums_to_the_report(site, "day,user,gpu_type", since="2025-01-15")
    assert {(row["start"], row["end"]) for row in rows} == {(None, None)}
    assert "have only what was charged" in notes(site)
    assert listed(site, "user", "cpu_hours", job="1", until="2025-01-21") == [("user3", 360)]


def test_a_job_past_keep_jobs_days_has_only_what_was_charged(stand_in):
    site, start = stand_in, at("2025-02-01")
    site.usage["keep_jobs_days"] = 10
    site.stage(job(start, 1, id=5, array=(4, 0), steps=[(start, start + 1, 900)]))
    site.stage(job(start, 25, id=6), job(start - DAY, None, id=7, state="RUNNING"))
    site.sync("2025-02-11", since="2025-02-01")
    assert "only what was charged" not in notes(site)
    site.sync("2025-02-12")
    assert site.sql("SELECT id FROM usage_runs ORDER BY id") == [("6",), ("7",)]
    columns = ("job", "start", "outcome", "cpu_hours", "cpu_efficiency")
    assert listed(site, *columns, job="5") == [("5", None, "completed", 1, 0.25)]
    assert "1 of these rows have only what was charged" in notes(site)
    assert_sums_to_the_report(site, "user")


def test_an_opening_balance_has_no_jobs(stand_in, tmp_path):
    site = stand_in
    import_balance(site.config(), write_files(tmp_path / "old"), date(2025, 1, 31))
    site.stage(job("2025-02-01", 1))
    site.sync("2025-02-02")
    assert "the opening balance through 2025-01-31 has no jobs" in notes(site)
    assert "opening balance" not in notes(site, "2025-02-01")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"job": "12.batch"}, "is not a job id"),
        ({"job": ""}, "--job needs"),
        ({"sort": "cost"}, "needs usage.rates"),
        ({"sort": "day"}, "is not known"),
        ({"top": 0}, "from 1 on"),
    ],
)
def test_wrong_options(ledger, options, message):
    with pytest.raises(ConfigError, match=message):
        usage_jobs(ledger.config(), **options)
