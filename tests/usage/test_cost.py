"""Billing, memory and shards; rates; and money that adds up."""

import csv
import random
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.doctor import Examination
from slurm_collectors.doctor.usage import checks
from slurm_collectors.errors import ConfigError
from slurm_collectors.sources.io import ReplayIO

from ..support import RECORDINGS, fields, run_cli
from .site import DAY, HOUR, at, job, random_jobs, seconds_run

OTHERS = ("billing_hours", "memory_gib_hours", "shard_hours")


def others(row):
    return tuple(row[name] for name in OTHERS)


def test_billing_memory_and_shards_in_reports_and_counters(either_site):
    site, pause = either_site, (at("2025-02-01 23:00"), at("2025-02-02 02:00"))
    site.stage(
        job("2025-02-01 22:00", 5, billing=7, memory=1536, shards=2, suspended=(pause,)),
        job("2025-02-02 10:00", 2, user="user2", billing=1, memory=1024),
    )
    site.sync("2025-02-03", since="2025-02-01")
    assert {key: others(row) for key, row in site.report("user,day").items()} == {
        "user1,2025-02-01": (14, 3, 2),
        "user1,2025-02-02": (21, 4.5, 2),
        "user2,2025-02-02": (2, 2, 0),
    }
    for user, expected in (("user1", (35, 7.5, 4)), ("user2", (2, 2, 0))):
        counters = fields(site.points(), "slurm_user_usage", user=user)
        assert tuple(counters[f"{name}_total"] for name in OTHERS) == expected


def test_shards_that_accounting_does_not_track_are_not_known(stand_in):
    site = stand_in
    site.cluster.settings = {"AccountingStorageTRES": "cpu,mem,billing,gres/gpu"}
    site.stage(job("2025-02-01", 2, billing=3))
    site.sync("2025-02-02", since="2025-02-01")
    site.usage["rates"] = {"cpu_hour": 1}
    assert (others(site.report("user")["user1"]), site.report("user", "cost")) == (
        (6, 0, None),
        {"user1": 2},
    )
    assert "shard_hours_total" not in fields(site.points(), "slurm_user_usage")
    site.usage["rates"]["shard_hour"] = 1
    assert site.report("user", "cost") == {"user1": None}


def test_the_most_specific_rate_applies_to_each_resource(stand_in):
    site, held = stand_in, {"cpus": 2, "memory": 4096, "billing": 3, "shards": 5}
    site.usage["rates"] = [
        {"cpu_hour": 1, "gpu_hour": 100, "memory_gib_hour": 0.25},
        {"gpu_hour": {"H100": 300}, "billing_hour": 0.01, "shard_hour": 1000},
        {"partition": "big", "cpu_hour": 10, "gpu_hour": 200},
        {"qos": "High", "cpu_hour": 20},
        {"qos": "high", "partition": "owned", "cpu_hour": 0},
        {"since": "2025-01-01", "cpu_hour": 2},
    ]
    site.stage(
        job("2025-02-01", 1, "1", **held),
        job("2025-02-01", 1, "2", gpus={"a100": 1, "h100": 2}),
        job("2025-02-01", 1, "3", gpus={"h100": 1}, partition="big"),
        job("2025-02-01", 1, "4", partition="big", qos="high"),
        job("2025-02-01", 1, "5", partition="owned", qos="high"),
    )
    site.sync("2025-02-02", since="2025-02-01")
    assert site.report("user", "cost") == {"1": 5005.03, "2": 702, "3": 210, "4": 20, "5": 0}


def test_a_rate_applies_from_its_date(stand_in, caplog):
    site = stand_in
    site.usage["rates"] = [{"since": "2025-01-31", "cpu_hour": 1}]
    site.stage(job("2025-01-30", 24 * 40))
    site.sync("2025-03-20", since="2025-01-30")
    assert caplog.text == ""
    assert site.report("month", "cost") == {"2025-01": 24, "2025-02": 28 * 24, "2025-03": 240}
    assert "no rate applies before 2025-01-31" in caplog.text
    site.usage["rates"].append({"since": "2025-02-11", "cpu_hour": 2})
    expected = {"2025-01": 24, "2025-02": 24 * (10 + 2 * 18), "2025-03": 480}
    changed = "the rates from 2025-02-11 on have changed"
    assert site.report("month", "cost") == expected
    assert changed in str(site.notes("month"))
    assert changed not in str(site.notes("month", last="2025-02-10"))
    caplog.clear()
    site.sync("2025-03-21")
    assert changed in caplog.text and changed not in str(site.notes("month"))
    assert site.report("month", "cost") == expected


def test_editing_a_rate_leaves_the_price_of_earlier_days(stand_in):
    site = stand_in
    site.stage(job("2025-02-01", 24 * 31))
    site.usage["rates"] = {"cpu_hour": 1}
    site.sync("2025-03-02", since="2025-02-01")
    site.usage["rates"] = {"cpu_hour": 5}
    assert site.report("month", "cost") == {"2025-02": 28 * 24, "2025-03": 24}
    assert "keep the rates that they had" in str(site.notes("month"))
    site.sync("2025-03-02 12:00")
    site.usage["rates"] = {"cpu_hour": 3}
    site.sync("2025-03-02 13:00")
    del site.usage["rates"]
    site.sync("2025-03-05", since="2025-02-01", rebuild=True)
    assert site.report("user", "cost") == {"user1": None}
    site.usage["rates"] = {"cpu_hour": 3}
    assert site.report("month", "cost") == {"2025-02": 28 * 24, "2025-03": 24 + 2 * 72}
    assert "keep the rates" not in str(site.notes("month", "2025-03-02"))
    site.sync("2025-03-05", reprice=True)
    assert site.report("user", "cost") == {"user1": 31 * 72}


def test_a_gpu_type_with_no_rate_is_named(stand_in):
    stand_in.usage["rates"] = {"gpu_hour": {"a100": 1.5}}
    stand_in.stage(job("2025-02-01", 2, gpus={"a100": 1, "h100": 1}), job("2025-02-01", 2))
    stand_in.sync("2025-02-02", since="2025-02-01")
    assert stand_in.report("user", "cost") == {"user1": 3}
    assert stand_in.notes("user", last="2025-02-01")[-1].endswith("so are free: GPU type h100")


def test_money_adds_up_however_it_is_cut(stand_in):
    site, start, end = stand_in, at("2025-01-20"), at("2025-03-10")
    jobs = random_jobs(600, start, end - 3 * DAY)
    site.stage(*jobs)
    site.sync("2025-03-10", since="2025-01-20")
    site.usage["rates"] = {"cpu_hour": "0.00137", "gpu_hour": "0.0713"}

    def cents(by, *days, **more):
        costs = site.report(by, "cost", *days, **more)
        return {key: Decimal(repr(cost)) * 100 for key, cost in costs.items()}

    exact = Counter()
    for each in jobs:
        seconds = seconds_run(each, at("2025-02-01"), at("2025-03-01"))
        kinds = sorted(each.gpus, key=lambda kind: -each.gpus[kind]) or [None]
        exact[each.account, each.user, kinds[0]] += each.cpus * Fraction("0.137") * seconds
        for kind, count in each.gpus.items():
            exact[each.account, each.user, kind] += count * Fraction("7.13") * seconds
    lines = Counter()
    for (account, *_), amount in exact.items():
        lines[account] += round(amount / HOUR)
    assert cents("account", "2025-02-01", "2025-02-28") == lines
    total, days = sum(cents("account").values()), cents("day")
    for by in ("user", "gpu_type,month", "day", "day,user,gpu_type"):
        assert sum(cents(by).values()) == total
    assert cents("user", user="user2") == {"user2": cents("user")["user2"]}
    draw = random.Random(6)
    for first, last in (sorted(draw.sample(sorted(days), 2)) for _ in range(10)):
        expected = sum(cost for day, cost in days.items() if first <= day <= last)
        assert sum(cents("account", first, last).values()) == expected
    options = ("usage", "report", "--by", "user", *site.options())
    rows = csv.DictReader(run_cli(*options, "--format", "csv").stdout.splitlines())
    assert sum(Decimal(row["cost"]) for row in rows) * 100 == total
    table = run_cli(*options, "--top", "1").stdout.splitlines()[2:]
    first, rest, shown = (Decimal(line.split()[-2].replace(",", "")) * 100 for line in table)
    assert first + rest == shown == total


def test_half_a_cent_rounds_up_and_small_amounts_are_not_lost(stand_in):
    stand_in.usage["rates"] = {"cpu_hour": 0.001}
    stand_in.stage(*(job(at("2025-02-01") + n * DAY, 1) for n in range(15)))
    stand_in.sync("2025-02-20", since="2025-02-01")
    assert stand_in.report("user", "cost") == {"user1": 0.02}


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ({"cpu_hours": 1}, "did you mean cpu_hour"),
        ({"cpu_hour": "$1"}, "is not a number"),
        ({"gpu_hour": {"a100": -1}}, "must be from 0"),
        ({"gpu_hour": {"a100": 1, "A100": 2}}, "given twice"),
        ([{"cpu_hour": 1}, {"cpu_hour": 2}], "given twice"),
        ({"partition": "a"}, "has no price"),
        ({"partition": "a,b", "cpu_hour": 1}, "takes one name"),
        ({"since": "1/2/2025", "cpu_hour": 1}, "written YYYY-MM-DD"),
    ],
)
def test_bad_rates(rates, message):
    with pytest.raises(ConfigError, match=message):
        from_mapping({"usage": {"rates": rates}})


def test_doctor_names_a_rate_that_fits_nothing(stand_in):
    stand_in.usage["rates"] = [
        {"partition": "gpus", "qos": "hihg", "gpu_hour": {"a100": 1, "h10": 2}}
    ]
    stand_in.stage(job("2025-02-01", 1, qos="high"))
    stand_in.sync("2025-02-02", since="2025-02-01")
    snapshot = Collector(from_mapping({}), ReplayIO(RECORDINGS / "26.05")).collect().snapshot
    found = [
        each for each in checks(Examination(stand_in.config(), snapshot)) if "rates" in each.text
    ]
    assert [each.fix for each in found] == [f"did you mean {x}?" for x in ("gpu", "h100", "high")]


def test_later_jobs_change_no_earlier_days_cost(stand_in):
    stand_in.usage["rates"] = {"cpu_hour": 0.007}
    stand_in.stage(*(job("2025-02-01", 1, str(n)) for n in range(20)))
    stand_in.sync("2025-02-02", since="2025-02-01")
    before = stand_in.report("user", "cost", last="2025-02-01")
    stand_in.stage(*(job("2025-02-20", 4 + n, str(n)) for n in range(20)))
    stand_in.sync("2025-03-02")
    assert stand_in.report("user", "cost", last="2025-02-01") == before
    assert set(before.values()) == {0.01}


def test_days_and_partitions_that_no_rate_covers_are_named(stand_in, caplog):
    stand_in.usage["rates"] = {"cpu_hour": 1, "partition": "cpu"}
    stand_in.stage(job("2025-02-01", 1))
    stand_in.sync("2025-02-10", since="2025-02-01")
    assert "so are free: partition gpu with QOS normal" in str(stand_in.notes("user"))
    stand_in.usage["rates"] = {"cpu_hour": 2, "since": "2025-04-01"}
    stand_in.sync("2025-02-11")
    gap = "no rate applies from 2025-02-11 and before 2025-04-01"
    assert gap in caplog.text and gap in str(stand_in.notes("user"))
    for days in ((None, "2025-02-10"), ("2025-04-01", "2025-04-02")):
        assert "no rate applies" not in str(stand_in.notes("user", *days))
