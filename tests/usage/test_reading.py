"""Reports and metrics from a state file of format 1, which every later release must read.

format-1.db is never made again. It was synced at 06:00 on 3 February 2025, from 30 January, in
Europe/London, with the weights a100 209.1 and h100 546.9. Its opening balance, through 29 January,
is 100 a100-hours for user1, physics and gpu. Its jobs:

| from        | hours | who             | CPUs | GPUs   | wait | also                           |
| 31 Jan 22:00|  5    | user1, physics  | 8    | 4 a100 |  60  |                                |
| 2 Feb 10:00 |  2    | user2, arts     | 4    | 1 h100 | 600  | QOS high; used 6 CPU-hours     |
| 2 Feb 10:00 |  3    | user1, physics  | 2    | 1 a100 | 120  | failed                         |
| 2 Feb 10:00 | 10    | user3, =SUM(A1) | 1    |        |  60  | partition cpu; timed out       |
"""

import csv
import json
import random
import re
import tracemalloc
from datetime import date, timedelta

import pytest

from slurm_collectors import usage_report
from slurm_collectors.collection import Collector
from slurm_collectors.doctor import Examination
from slurm_collectors.doctor.usage import checks
from slurm_collectors.errors import StateError
from slurm_collectors.formats import prometheus
from slurm_collectors.model.usage import MEASURES
from slurm_collectors.sources.io import DEMO, ReplayIO
from slurm_collectors.usage.ledger.access import updating
from slurm_collectors.usage.ledger.records import DayStatus, Header
from slurm_collectors.usage.reports import period, render, spool
from slurm_collectors.usage.reports.hours import HoursReport

from ..sources.rest.server import Server
from ..support import column, fields, run_cli, select, write_config
from .site import Site

NOW = "2025-02-03 06:30"


def report(ledger, options, **more):
    return run_cli("usage", "report", *options.split(), *ledger.options(), **more)


def test_the_native_measurements(ledger):
    points = ledger.points(NOW)
    no_jobs = ("cancelled", "timed_out", "out_of_memory", "node_failed", "preempted", "requeued")
    user1 = fields(points, "slurm_user_usage", user="user1")
    assert user1 == {
        **{"cpu_hours_total": 46, "gpu_hours_total": 123, "gpu_weighted_hours_total": 25719.3},
        **{"cpu_hours_yesterday": 6, "gpu_hours_yesterday": 3},
        **{"gpu_weighted_hours_yesterday": 627.3},
        **{"jobs_started_total": 2, "wait_seconds_total": 180},
        **{"jobs_completed_total": 1, "jobs_failed_total": 1},
        **{f"jobs_{outcome}_total": 0 for outcome in (*no_jobs, "other")},
    }
    for point in points:
        declared = point.declaration.fields
        assert all(type(value) is declared[name].type for name, value in point.fields.items())
    assert fields(points, "slurm_account_usage", account="physics") == user1
    by_partition = column(points, "slurm_partition_usage", "partition", "cpu_hours_total")
    assert by_partition == {"cpu": 10, "gpu": 54}
    by_type = column(points, "slurm_gpu_type_usage", "type", "gpu_hours_total")
    assert by_type == {"a100": 23, "h100": 2}
    assert fields(points, "slurm_usage_ledger")["age_seconds"] == 1800
    assert fields(points, "slurm_collector")["partial"] == 0


def test_yesterday_is_absent_until_it_is_whole_and_a_stale_ledger_is_partial(ledger):
    points = ledger.points("2025-02-04 09:00")
    assert not column(points, "slurm_user_usage", "user", "cpu_hours_yesterday")
    assert fields(points, "slurm_collector")["partial"] == 1


def test_folded_users_get_no_counter_that_could_fall(ledger):
    points = ledger.points(NOW, max_series_per_tag=1)
    assert fields(points, "slurm_user_usage", user="_other") == {
        "cpu_hours_yesterday": 18,
        "gpu_hours_yesterday": 2,
        "gpu_weighted_hours_yesterday": 1093.8,
    }


def test_the_gpu_hours_schema(ledger):
    points = ledger.points(NOW, schemas=["gpu-hours"], sections=None)
    lines = "".join(prometheus.lines(points, ledger.config())).splitlines()
    expected = {
        "day_{}_part_hours": [("gpu", 5.0, 1721.1)],
        "day_{}_group_hours": [("arts", 2.0, 1093.8), ("physics", 3.0, 627.3)],
        "day_{}_user_hours": [("user2", 2.0, 1093.8), ("user1", 3.0, 627.3)],
        "tot_{}_part_hours": [("gpu", 125.0, 26813.1)],
        "tot_{}_group_hours": [("physics", 123.0, 25719.3), ("arts", 2.0, 1093.8)],
        "tot_{}_user_hours": [("user1", 123.0, 25719.3), ("user2", 2.0, 1093.8)],
    }
    wanted = set()
    for pattern, rows in expected.items():
        for place, name in enumerate(map(pattern.format, ("gpu", "gpu_tres")), 1):
            wanted.add(f"# TYPE {name} gauge")
            for rank, row in enumerate(rows, 1):
                wanted.add(f'{name}{{name_id="{row[0]}",index="A{rank}"}} {row[place]}')
    assert {line for line in lines if not line.startswith("# HELP")} == wanted


def test_a_month_as_csv_where_a_formula_stays_text(ledger):
    done = report(ledger, "--month 2025-02 --by account --format csv")
    figures = ("account", "cpu_hours", "gpu_hours", "wait_mean_seconds", "cpu_efficiency")
    assert [[row[key] for key in figures] for row in csv.DictReader(done.stdout.splitlines())] == [
        ["'=SUM(A1)", "10.0", "0.0", "60.0", ""],
        ["arts", "8.0", "2.0", "600.0", "0.75"],
        ["physics", "30.0", "15.0", "120.0", ""],
    ]
    assert "lacks 25 of these days, from 2025-02-04 to 2025-02-28" in done.stderr
    assert "2025-02-03 is counted for its first 6 h 0 min only" in done.stderr


@pytest.mark.slow
def test_a_range_as_json_and_as_a_table(ledger):
    done = report(ledger, "--since 2025-01-31 --until 2025-01-31 --by qos --by type --format json")
    (row,) = json.loads(done.stdout)
    assert (row["qos"], row["gpu_type"], row["gpu_weighted_hours"]) == ("normal", "a100", 1672.8)
    assert [row[name] for name in ("billing_hours", "memory_gib_hours", "shard_hours")] == [
        None
    ] * 3
    assert len(done.stderr.splitlines()) == 1 and "so those are blank" in done.stderr
    table = report(ledger, "--since 2025-02-02 --until 2025-02-02 --by partition").stdout
    assert [" ".join(line.split()) for line in table.splitlines()] == [
        "Usage of cluster lab from 2025-02-02 to 2025-02-02 (Europe/London)",
        "partition cpu_hours gpu_hours gpu_weighted_hours started completed failed timed_out"
        " wait_mean_seconds cpu_efficiency users_active",
        "cpu 10.00 0.00 0.00 1 0 0 1 60 - 1",
        "gpu 14.00 5.00 1,721.10 2 1 1 0 360 75.0% 2",
        "total 24.00 5.00 1,721.10 3 1 1 1 260 75.0% 3",
    ]


def test_a_report_says_whether_it_has_the_opening_balance(ledger):
    assert ledger.report("user", "gpu_hours")["user1"] == 123
    assert "include the opening balance" in str(ledger.notes("user"))
    assert ledger.report("user,qos", "gpu_hours")["user1,normal"] == 23
    assert "opening balance is left out" in str(ledger.notes("user,qos"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by usr", "did you mean user?"),
        ("--sort cpu_hour", "did you mean cpu_hours?"),
        ("--sort cpu_hours,account", "one column"),
        ("--sort cost", "needs usage.rates"),
        ("--top 0", "from 1 on"),
        ("--depth 1 --by user", "must have account"),
        ("--account ,", "needs a name"),
        ("--month 02/2025", "written YYYY-MM"),
        ("--since 2025-02-30", "written YYYY-MM-DD"),
        ("--month 2025-02 --until 2025-02-03", "not both"),
        ("--since 2025-02-03 --until 2025-02-01", "is after"),
    ],
)
@pytest.mark.slow
def test_bad_options(ledger, options, message):
    assert message in report(ledger, options, status=2).stderr


def test_any_range_is_the_sum_of_its_days(tmp_path):
    draw, key = random.Random(4), ("p", "a", "u", "q", "")
    days = {date(2023, 12, 20) + timedelta(n): draw.randrange(1, 999) for n in range(110)}
    with updating(str(tmp_path), wait=False) as opened:
        for day, amount in days.items():
            opened.put_day(day, DayStatus(0, 0, 0, True, True), {key: [amount] * len(MEASURES)})
        ends = [day for day in days if day.day in (1, 2, 15, 28, 29, 30, 31)]
        for first, last in ((a, b) for a in ends for b in ends if a <= b):
            total = sum(amount for day, amount in days.items() if first <= day <= last)
            assert opened.sums(["user"], first, last) == {("u",): [total] * len(MEASURES)}


@pytest.mark.parametrize("form", render.FORMATS)
@pytest.mark.parametrize("sort", [None, "cpu_hours"])
@pytest.mark.slow
def test_a_long_report_is_not_held_in_memory(tmp_path, monkeypatch, form, sort):
    monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(render, "BATCH_ROWS", 7)
    site, users, days = Site(None, tmp_path), [f"u{n}é" for n in range(300)], range(1, 11)
    with updating(site.config().state_dir, wait=False) as opened:
        opened.put(Header("lab", "UTC", date(2025, 2, 1), []))
        for day in days:
            rows = {("p", "a", user, "q", ""): [3600] * len(MEASURES) for user in users}
            opened.put_day(date(2025, 2, day), DayStatus(0, 0, 0, True, True), rows)
    site.notes("month")
    tracemalloc.start()
    with (
        (tmp_path / "out").open("w", encoding="utf-8") as file,
        period.run_report(site.config(), None, None, HoursReport("user,day", sort=sort)) as made,
    ):
        file.writelines(render.FORMATS[form](made))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # As lists of 17 cells, the rows alone would take over 200 bytes each.
    assert peak < 200 * len(users) * len(days)
    shown = re.findall(r"(u\d+)\D.*2025-02-(\d+)", (tmp_path / "out").read_text("utf-8"))
    assert shown == [(user[:-1], f"{day:02}") for user in sorted(users) for day in days]
    assert made.total[0] == len(users) * len(days)


def test_the_ledger_names_its_cluster_and_is_no_other_clusters_bill(ledger):
    shown = run_cli("collect", "--only", "usage", *ledger.options()).stdout
    assert set(re.findall(r",cluster=(\w+)", shown)) == {"lab"}
    (ledger.folder / "no-slurm.conf").write_text("ClusterName=other\n")
    done = report(ledger, "--format csv", status=1)
    assert done.stdout == ""
    assert "is that of cluster lab, not other" in done.stderr


def test_doctor_takes_a_ledger_that_is_not_synced_yet_for_no_fault(tmp_path):
    site = Site(None, tmp_path)
    finding = next(checks(Examination(site.config(), site.collect().snapshot)))
    assert (finding.level, finding.text) == ("warning", "no sync of the ledger has finished")
    assert finding.text in run_cli("doctor", "--only", "usage", *site.options(), status=0).stdout


def overwrite(ledger, offset, data):
    with ledger.file.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def spoil_a_page(ledger):
    ((page,),) = ledger.sql("SELECT rootpage FROM sqlite_master WHERE name = 'usage_documents'")
    overwrite(ledger, (page - 1) * 512, b"\xff" * 512)


DAMAGE = {
    "header": (lambda ledger: overwrite(ledger, 0, b"not SQLite"), "it is damaged"),
    "cut": (lambda ledger: ledger.file.write_bytes(ledger.file.read_bytes()[:3000]), "is damaged"),
    "page": (spoil_a_page, "it is damaged"),
    "json": (lambda ledger: ledger.sql("UPDATE usage_documents SET json = '{'"), "it is damaged"),
    "table": (lambda ledger: ledger.sql("DROP TABLE usage_monthly"), "it is damaged"),
    "newer": (lambda ledger: ledger.sql("PRAGMA user_version = 99"), "from a newer release"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_or_newer_ledger_is_refused_and_left_as_it_is(ledger, kind):
    damage, message = DAMAGE[kind]
    damage(ledger)
    before = ledger.file.read_bytes()
    for action in (ledger.sync, lambda: ledger.report("user")):
        with pytest.raises(StateError, match=message):
            action()
    assert ledger.file.read_bytes() == before
    collection = ledger.collect()
    assert message in collection.failures["usage"]
    finding = next(checks(Examination(ledger.config(), collection.snapshot)))
    assert finding.level == "error" and message in finding.text


def test_live_metrics_carry_on_beside_a_damaged_ledger(ledger, accounting):
    overwrite(ledger, 0, b"not SQLite")
    before, ledger.cluster = ledger.file.read_bytes(), accounting("24.11")
    points = ledger.points(sections=["nodes", "usage"])
    assert column(points, "slurm_collector", "section", "up") == {"nodes": 1, "usage": 0}
    assert fields(points, "slurm_cluster")["cpus_configured"] == 512
    assert ledger.file.read_bytes() == before


def test_with_no_ledger_there_are_no_zeros(tmp_path):
    site = Site(None, tmp_path)
    assert "run `slurm-collectors usage sync`" in report(site, "", status=1).stderr
    assert not site.file.exists()
    for _ in ("with no file", "with the file that a collection made"):
        collection = site.collect()
        assert "no usage ledger yet" in collection.failures["usage"]
        assert not select(collection.points(), "slurm_usage_ledger")


def test_a_recording_has_no_usage(ledger):
    points = Collector(ledger.config(sections=["usage"]), ReplayIO(DEMO)).collect().points()
    assert fields(points, "slurm_collector") == {"unsupported": 1}


def test_names_stay_text_in_each_form():
    names = [" =1+1", "a\x1b[2J\nb", 'q"uo,te']
    made = render.Report(["user"], ["jobs"], [[name, 1000] for name in names], [3000], "Title")
    text = {form: "".join(stream(made)) for form, stream in render.FORMATS.items()}
    assert [row["user"] for row in json.loads(text["json"])] == names
    rows = csv.reader(text["csv"].splitlines(keepends=True))
    assert [row[0] for row in rows] == ["user", "' =1+1", *names[1:]]
    assert text["table"].splitlines()[1:4] == [
        "user            jobs",
        " =1+1          1,000",
        r"'a\x1b[2J\nb'  1,000",
    ]


def test_a_report_warns_where_only_the_config_names_another_cluster(ledger):
    options = write_config(ledger.folder, cluster="other")
    said = "the ledger of cluster lab, not of other"
    assert said in run_cli("usage", "report", "--config", options).stderr
    (ledger.folder / "no-slurm.conf").write_text("ClusterName=lab\n")
    assert said not in run_cli("usage", "report", "--config", options).stderr


def test_the_cluster_of_a_rest_source_is_slurmrestds(ledger):
    (ledger.folder / "no-slurm.conf").write_text("ClusterName=lab\n")
    with Server(ledger.folder) as server, pytest.raises(StateError, match="lab, not alpha"):
        usage_report(server.keys(["usage"]) | {"state_dir": str(ledger.file.parent)})


def test_a_part_of_a_day_is_told_even_when_it_is_all_that_is_asked(ledger):
    assert "first 6 h 0 min only" in str(ledger.notes("user", "2025-02-03", "2025-02-03"))
