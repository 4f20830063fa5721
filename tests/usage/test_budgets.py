"""Budgets. physics holds 10 CPUs from 1 January to 10 March 2025, which is 240 CPU-hours a day."""

import csv

import pytest

from slurm_collectors import usage_budgets
from slurm_collectors.config import from_mapping
from slurm_collectors.errors import ConfigError

from ..support import fields, run_cli, select
from .billing import close
from .site import DAY, job

TODAY = "2025-03-11"
DAYS_SO_FAR = 31 + 28 + 10


@pytest.fixture
def site(stand_in):
    site = stand_in
    site.cluster.parents = {"science": "root", "physics": "science", "arts": "root"}
    site.usage.update(rates={"cpu_hour": 0.5}, currency="EUR")
    site.stage(job("2025-01-01", DAYS_SO_FAR * 24, cpus=10, billing=20, gpus={"a100": 1}))
    site.stage(job("2025-01-05", 10, account="arts", cpus=10, state="NODE_FAIL"))
    site.sync(TODAY, since="2025-01-01")
    return site


def figures(site, *budgets, until=TODAY):
    site.usage["budgets"] = list(budgets)
    rows = usage_budgets(site.config(), until=until)
    return [(row["used"], row["left"], row["runs_out"]) for row in rows]


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        ({"cpu_hours": 240 * 79.5}, (240 * 69, 240 * 10.5, "2025-03-21")),
        ({"cpu_hours": 240 * 79.5, "until": "2025-03-21"}, (240 * 69, 240 * 10.5, "2025-03-21")),
        ({"cpu_hours": 240 * 79.5, "until": "2025-03-20"}, (240 * 69, 240 * 10.5, None)),
        ({"cost": 120 * 40.5}, (120 * 69, -120 * 28.5, "2025-02-10")),
        (
            {"gpu_hours": 60, "since": "2025-01-20", "until": "2025-02-03"},
            (360, -300, "2025-01-22"),
        ),
        ({"gpu_hours": 400, "since": "2025-01-20", "until": "2025-02-03"}, (360, 40, None)),
        ({"billing_hours": 4800, "since": "2025-03-10"}, (480, 4320, "2025-03-20")),
        ({"cpu_hours": 600, "since": "2025-04-01"}, (0, 600, "2025-04-03")),
        ({"cpu_hours": 0, "since": "2025-02-02"}, (240 * 37, -240 * 37, "2025-02-02")),
    ],
)
def test_used_left_and_the_day_it_runs_out(site, budget, expected):
    assert figures(site, {"account": "Science", **budget}) == [expected]


def test_as_it_stood_on_an_earlier_day(site):
    budget = {"account": "physics", "cpu_hours": 240 * 12.5}
    assert figures(site, budget, until="2025-01-10") == [(2400, 600, "2025-01-13")]
    assert figures(site, budget, until="2025-01-20") == [(4800, -1800, "2025-01-13")]


def test_a_refund_goes_to_the_budget_that_paid_and_leaves_the_recent_rate(site):
    site.usage["refund"] = "node_failed"
    site.stage(job("2025-01-20", 24 * 25, account="arts", cpus=100, state="NODE_FAIL"))
    site.stage(job("2025-02-09", 24 * 30, account="arts"))
    site.sync(TODAY, since="2025-01-01")
    old = {"account": "arts", "until": "2025-01-31", "cpu_hours": 100}
    new = {"account": "arts", "since": "2025-02-01", "cpu_hours": 24 * 32.5}
    assert figures(site, old, new) == [(0, 100, None), (720, 60, "2025-03-13")]


def test_each_budget_has_its_own_missing_days(site):
    early = {"account": "arts", "since": "2024-12-01", "cpu_hours": 1}
    site.usage["budgets"] = [early, {"account": "physics", "cpu_hours": 1}]
    rows = usage_budgets(site.config(), until="2025-03-15")
    assert [row["days_missing"] for row in rows] == [31 + 4, 4]


def test_a_refund_goes_back_and_an_idle_account_never_runs_out(site):
    budget = {"account": "arts", "cost": 70, "cpu_hours": 150}
    assert figures(site, budget) == [(50, 20, None), (100, 50, None)]
    site.usage["refund"] = "node_failed"
    assert figures(site, budget) == [(0, 70, None), (0, 150, None)]
    close(site, "2025-01")
    del site.usage["refund"]
    assert figures(site, budget) == [(0, 70, None), (0, 150, None)]


def test_an_account_that_moves_spends_each_parents_budget_for_its_time_there(site):
    site.stage(job("2025-03-11", 72))
    site.cluster.parents["physics"] = "arts"
    site.sync("2025-03-12 06:00")
    site.sync("2025-03-15")
    budgets = [
        {"account": name, "since": "2025-03-11", "cpu_hours": 9000} for name in ("arts", "science")
    ]
    assert [used for used, _, _ in figures(site, *budgets, until="2025-03-15")] == [48, 24]


def test_what_is_not_known_is_blank_or_flagged(site, caplog):
    assert figures(site, {"account": "fysics", "cost": 9}) == [(None, None, None)]
    assert "has no account fysics (did you mean physics?)" in caplog.text
    site.usage["budgets"] = {
        "account": "physics",
        "since": "2024-12-01",
        "gpu_hours": 1,
        "cpu_hours": 1,
    }
    site.sql("UPDATE usage_days SET gpus_known = 0 WHERE day = '2025-01-02'")
    done = run_cli("usage", "budgets", "--until", "2025-03-10", "--format", "csv", *site.options())
    rows = [(row["used"], row["days_missing"]) for row in csv.DictReader(done.stdout.splitlines())]
    assert rows == [("16560.0", "31"), ("", "31")]
    assert "lacks 31 of these days" in done.stderr and "gpu_hours from 2024-12-01 on" in done.stderr


def test_the_metric_has_the_budget_of_the_day(site, caplog):
    site.usage["budgets"] = [
        {"account": "science", "until": "2025-01-31", "cost": 1},
        {"account": "science", "since": "2025-02-01", "until": "2025-03-20", "cost": 120 * 40},
        {"account": "science", "since": "2025-03-21", "cost": 1e9},
        {"account": "fysics", "cpu_hours": 5},
    ]
    site.sync(TODAY)
    assert "has no account fysics" in caplog.text
    # The agent's config needs no budgets.
    site.usage = {}
    points = site.points("2025-03-11 12:00")
    assert fields(points, "slurm_budget", account="science", resource="cost") == {
        "budget": 120 * 40,
        "used": 120 * 38,
        "left": 240,
        "used_ratio": 0.95,
        "exhausted_in_seconds": 1.5 * DAY,
        "days_missing": 0,
    }
    assert fields(points, "slurm_budget", account="fysics") == {"budget": 5, "days_missing": 0}
    spent = fields(site.points("2025-03-15"), "slurm_budget", account="science")
    assert spent["exhausted_in_seconds"] == 0
    following = fields(site.points("2025-03-21"), "slurm_budget", account="science")
    assert following["left"] == 1e9 and "exhausted_in_seconds" not in following
    site.sync("2025-03-12")
    assert not select(site.points("2025-03-12"), "slurm_budget")


A = {"account": "a", "cpu_hours": 1}


@pytest.mark.parametrize(
    ("budgets", "message"),
    [
        ({**A, "since": "2025-02-01", "until": "2025-01-31"}, "until: 2025-01-31 is before since"),
        ([{**A, "until": "2025-02-01"}, {**A, "account": "A", "since": "2025-2-1"}], "overlap"),
        ([A, {**A, "since": "2030-01-01"}], "for all time and from 2030-01-01 on"),
        ({**A, "cpu_hours": -1}, "cpu_hours: must be from 0"),
        ({**A, "until": "31/01/2025"}, "until: '31/01/2025' is not a date"),
        ({**A, "until": "9999-12-31"}, "years 2000 to 2999"),
        ({"account": "a"}, "has no amount"),
        ({"account": "a", "cost": None}, "cost: is blank"),
        ({"cost": 1}, "account: is required"),
        ({"account": "a", "cost": 1}, r"needs usage\.rates"),
    ],
)
def test_wrong_budgets(budgets, message):
    with pytest.raises(ConfigError, match=message):
        from_mapping({"usage": {"budgets": budgets}})


def test_budgets_that_touch_or_differ_do_not_overlap():
    budgets = [
        {**A, "until": "2025-01-31"},
        {**A, "since": "2025-02-01"},
        {"account": "a", "gpu_hours": 1},
    ]
    assert len(from_mapping({"usage": {"budgets": budgets}}).usage.budget_amounts) == 3
