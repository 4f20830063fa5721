"""Rates by account, factors and node-hours. Every job here runs 10 hours on one CPU."""

import random

import pytest

from slurm_collectors import usage_jobs, usage_waste
from slurm_collectors.config import from_mapping
from slurm_collectors.doctor import Examination
from slurm_collectors.doctor.usage import checks
from slurm_collectors.errors import ConfigError
from slurm_collectors.usage.account_tree import Places
from slurm_collectors.usage.ledger.records import AccountTree

from .site import HOUR, at, job

TREE = {"industry": "root", "acme": "industry", "lab": "acme", "physics": "root"}


@pytest.fixture
def site(stand_in):
    stand_in.cluster.parents = dict(TREE)
    steps = [(at("2025-02-03"), at("2025-02-03 10:00"), 4 * HOUR)]
    for account in TREE:
        for qos in ("normal", "preempt"):
            stand_in.stage(job("2025-02-03", 10, account=account, qos=qos, steps=steps))
    stand_in.sync("2025-02-10", since="2025-02-01")
    return stand_in


BASE = {"cpu_hour": 1}
HALF = {"qos": "preempt", "factor": 0.5}


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        # The costs of physics, then of lab, each with the QOS normal and preempt.
        ([{"account": "Industry", "cpu_hour": 3}], [10, 10, 30, 30]),
        (
            [{"account": "acme", "cpu_hour": 2}, {"account": "industry", "cpu_hour": 3}],
            [10, 10, 20, 20],
        ),
        (
            [{"account": "industry", "cpu_hour": 3}, {"qos": "preempt", "cpu_hour": 0}],
            [10, 0, 30, 30],
        ),
        ([{"account": "industry", "qos": "preempt", "cpu_hour": 7}], [10, 10, 10, 70]),
        ([HALF], [10, 5, 10, 5]),
        ([HALF, {"since": "2025-02-02", "cpu_hour": 4}], [40, 20, 40, 20]),
        ([HALF, {"account": "industry", "cpu_hour": 3}], [10, 5, 30, 15]),
        ([HALF, {"account": "industry", "factor": 3}], [10, 5, 30, 15]),
        ([{"account": "industry", "factor": 3}, {"account": "lab", "factor": 2}], [10, 10, 20, 20]),
        ([HALF, {"qos": "preempt", "since": "2025-02-02", "factor": 0.1}], [10, 1, 10, 1]),
        ([{"account": "root", "factor": 0}], [0, 0, 0, 0]),
    ],
)
def test_the_order_in_which_entries_apply(site, rates, expected):
    site.usage["rates"] = [BASE, *rates]
    keys = [f"{name},{qos}" for name in ("physics", "lab") for qos in ("normal", "preempt")]
    costs = site.report("account,qos", "cost")
    assert [costs[key] for key in keys] == expected
    # The other reports price a job by its own account, whatever it is rolled up to.
    total = sum(costs.values())
    assert sum(row["cost"] for row in usage_jobs(site.config(), depth=1)) == pytest.approx(total)
    for by in ("account", "job"):
        waste = usage_waste(site.config(), by=by, depth=1)
        assert sum(row["cost_unused"] or 0 for row in waste) == pytest.approx(0.6 * total)


def test_an_account_that_moves_pays_its_new_parents_price_from_then_on(site):
    site.usage["rates"] = [BASE, {"account": "industry", "cpu_hour": 3}]
    site.stage(job("2025-02-14 14:00", 20, "user2", "lab"))
    site.cluster.parents["acme"] = "physics"
    site.sync("2025-02-15 12:00")
    assert site.report("user", "cost", user="user2") == {"user2": 10 * 3 + 10 * 1}
    assert site.report("month", "cost", user="user2") == {"2025-02": 40}


def test_a_factor_alone_is_no_price(site):
    site.usage["rates"] = HALF
    assert "no rate applies" in str(site.notes("user"))


def test_an_unknown_account_is_named(site):
    site.usage["rates"] = [BASE, {"account": "industri", "cpu_hour": 3}]
    site.usage["budgets"] = {"account": "fysics", "cost": 1}
    assert "has no account industri (did you mean industry?)" in str(site.notes("user"))
    findings = [each.text for each in checks(Examination(site.config(), site.collect().snapshot))]
    assert "usage.rates names the account industri, which no sync has seen" in findings
    assert "usage.budgets names the account fysics, which no sync has seen" in findings


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ({"qos": "a", "factor": -0.5}, "factor: must be from 0"),
        ({"qos": "a", "factor": None}, "factor: is blank"),
        ({"account": "a, b", "factor": 1}, "account: takes one name"),
        ([{"account": "a", "factor": 1}, {"account": "A", "factor": 2}], "factor is given twice"),
    ],
)
def test_wrong_entries(rates, message):
    with pytest.raises(ConfigError, match=message):
        from_mapping({"usage": {"rates": rates}})


def test_node_hours_and_their_price(any_site):
    site = any_site
    site.usage["rates"] = {"node_hour": 3}
    paused = ((at("2025-02-01 02:00"), at("2025-02-01 03:00")),)
    site.stage(
        job("2025-01-31 22:00", 10, cpus=8, node_count=4, suspended=paused),
        job("2025-02-01", 2, "user2", gpus={"a100": 1, "h100": 2}),
    )
    site.sync("2025-02-03", since="2025-01-31")
    assert site.report("month", "node_hours") == {"2025-01": 4 * 2, "2025-02": 4 * 7 + 2}
    assert site.report("user", "cost") == {"user1": 3 * 36, "user2": 3 * 2}
    assert "no price" not in str(site.notes("user"))


def test_days_from_before_nodes_were_counted_are_blank_until_read_again(site):
    site.to_format_3()
    site.usage["rates"] = [BASE, {"since": "2025-03-01", "node_hour": 2}]
    site.stage(job("2025-03-02", 10, node_count=2))
    site.usage["late_days"] = 1
    site.sql("UPDATE usage_days SET final_after = 0")
    site.sync("2025-03-04")
    assert site.report("month", "node_hours") == {"2025-02": None, "2025-03": 20}
    assert site.report("month", "cost") == {"2025-02": 80, "2025-03": 10 + 2 * 20}
    site.usage["rates"] = [BASE, {"since": "2025-02-01", "node_hour": 2}]
    assert site.report("month", "cost")["2025-02"] is None
    assert "before the ledger counted nodes" in str(site.notes("month"))
    site.sync("2025-03-05", since="2025-02-01")
    assert site.report("month", "cost")["2025-02"] == 80 + 2 * 80


@pytest.mark.parametrize("seed", range(30))
def test_a_place_is_the_way_up_to_root_even_through_a_circle(seed):
    draw = random.Random(seed)
    names = list("abcdefg")
    parents = {name: draw.choice([*names, "root"]) for name in names}
    places = Places(AccountTree({name: [("", parent)] for name, parent in parents.items()}))
    for name in draw.choices(names, k=20):
        expected = []
        account = name
        while account != "root" and account not in expected:
            expected.append(account)
            account = parents[account]
        path = []
        place = places.of("2025-01-01", name)
        while place.parent:
            path.append(place.account)
            place = place.parent
        assert path == expected


def test_doctor_asks_for_no_sync_on_a_host_outside_run_on(stand_in):
    stand_in.usage["rates"] = BASE
    examination = Examination(stand_in.config(), stand_in.collect().snapshot)
    assert "no sync of the ledger" in str(list(checks(examination)))
    assert list(checks(examination._replace(is_chosen_host=False))) == []


def test_a_line_is_rounded_once_though_its_account_moves(stand_in):
    """Each of two days costs 0.4 cents, and the second brings the line to its cent."""
    stand_in.usage["rates"] = {"cpu_hour": 0.004}
    stand_in.stage(job("2025-02-03", 1), job("2025-02-20", 1))
    stand_in.sync("2025-02-05", since="2025-02-01")
    stand_in.cluster.parents["physics"] = "arts"
    stand_in.sync("2025-02-10")
    stand_in.sync("2025-03-01")
    assert stand_in.report("month", "cost", account="arts") == {"2025-02": 0.01}
