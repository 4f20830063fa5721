"""`committed` and `exhausted_in_seconds`, against values worked out by hand."""

import math
from datetime import datetime

import pytest

from ..support import RECORDINGS, fields, replay, select
from .rows import allocation, association, member, options, qos, recording

DAY = 86400
ENDLESS = 2**32 - 1


@pytest.fixture
def limit(tmp_path):
    """Gives the fields of the one limit among some rows."""

    def fields_of(rows, *more, **conf):
        points = replay(recording(tmp_path, rows, *more, **conf), sections=["limits"])
        return fields(points, "slurm_limit")

    return fields_of


def test_an_account_that_has_used_3_percent_is_full(limit):
    assert limit(allocation(10_000, used=300, committed=9_700, cpus=10)) == {
        "limit": 600_000,
        "used": 18_000,
        "used_ratio": 0.03,
        "committed": 582_000,
        "used_and_committed_ratio": 1,
        "exhausted_in_seconds": 970 * 60,
    }


@pytest.mark.parametrize(
    ("enforce", "committed"),
    [("limits", 6000), ("safe", 6000), ("all", 6000), ("associations,qos", None), ("none", None)],
)
def test_committed_is_known_only_where_slurm_counts_it(limit, enforce, committed):
    found = limit(allocation(committed=100), AccountingStorageEnforce=enforce)
    assert found.get("committed") == committed


def test_memory_is_in_byte_seconds(limit):
    held = "mem=N(512)"
    rows = [
        association("lab", GrpTRES=held, GrpTRESMins="mem=10240(0)", GrpTRESRunMins="mem=N(1024)"),
        qos("normal", [member("lab", "PA", tres=held)]),
    ]
    found = limit(rows)
    assert found["committed"] == 2**30 * 60
    assert found["exhausted_in_seconds"] == 20 * 60


def test_grpwall_is_spent_by_the_number_of_jobs(limit):
    rows = [
        association("lab", GrpJobs="N(4)", GrpWall="100(20.00)"),
        qos("normal", [member("lab", "PA", "N(4)")]),
    ]
    found = limit(rows)
    assert found["exhausted_in_seconds"] == 20 * 60
    assert "committed" not in found


def test_jobs_that_share_a_node_are_each_charged_for_it(limit):
    rows = [
        association("lab", GrpJobs="N(4)", GrpTRES="node=N(1)", GrpTRESMins="node=100(0)"),
        qos("normal", [member("lab", "PA", "N(4)", "node=N(1)")]),
    ]
    assert limit(rows)["exhausted_in_seconds"] == 25 * 60


@pytest.mark.parametrize(
    ("rows", "seconds"),
    [
        pytest.param(allocation(cpus=0), None, id="idle"),
        pytest.param(allocation(used=10_000, cpus=0), 0, id="spent"),
        pytest.param(allocation(used=12_000), 0, id="overspent"),
        pytest.param(allocation(limit=0, used=0), None, id="closed"),
        pytest.param(allocation(in_qos="new"), None, id="unknown UsageFactor"),
    ],
)
def test_an_allocation_without_a_rate(limit, rows, seconds):
    assert limit(rows).get("exhausted_in_seconds") == seconds


def test_priority_basic_charges_nothing(limit):
    assert "exhausted_in_seconds" not in limit(allocation(), PriorityType="priority/basic")


@pytest.mark.parametrize(("factor", "minutes"), [(2, 485), (0.5, 1940), (0, None)])
def test_usage_factor_scales_the_rate(limit, factor, minutes):
    found = limit(allocation(), [options("normal", usage_factor=factor)])
    assert found.get("exhausted_in_seconds") == (minutes and minutes * 60)


def test_a_parent_is_charged_at_the_factor_of_each_qos_below_it(limit):
    rows = [
        association("science", GrpTRES="cpu=N(10)", GrpTRESMins="cpu=2200(0)"),
        association("lab", parent="science"),
        association("arts"),
        qos(
            "normal", [member("lab", "PA", tres="cpu=N(4)"), member("arts", "PA", tres="cpu=N(9)")]
        ),
        qos("dear", [member("science", "PA", tres="cpu=N(6)")]),
    ]
    found = limit(rows, [options("normal"), options("dear", usage_factor=3)])
    # 4 + 6 * 3 CPU-minutes a minute.
    assert found["exhausted_in_seconds"] == 100 * 60


@pytest.mark.parametrize(("partition_factor", "seconds"), [(1, 485 * 60), (5, None)])
def test_a_partitions_qos_does_not_charge_a_job_again(limit, partition_factor, seconds):
    rows = [*allocation(in_qos="dear"), qos("part", [member("lab", "PA", tres="cpu=N(10)")])]
    factors = [options("dear", usage_factor=2), options("part", usage_factor=partition_factor)]
    # With 5, the answer does not tell which jobs have that QOS as their own.
    assert limit(rows, factors, partition_qos="part").get("exhausted_in_seconds") == seconds


def minutes_by_steps(limit, used, cpus, half_life_minutes):
    """Charges and decays a minute at a time, as slurmctld does."""
    minutes = 0
    while used < limit:
        used = (used + cpus) * 0.5 ** (1 / half_life_minutes)
        minutes += 1
    return minutes


@pytest.mark.parametrize("half_life", ["7-00:00:00", "7-0", "168:00:00", "10080"])
def test_decay_makes_an_allocation_last_longer(limit, half_life):
    found = limit(allocation(100_000, used=40_000), PriorityDecayHalfLife=half_life)
    expected = minutes_by_steps(100_000, 40_000, 10, 10_080)
    assert expected > 12_000
    assert found["exhausted_in_seconds"] == pytest.approx(expected * 60, rel=0.001)


def test_decay_may_keep_up(limit):
    level = round(10 * 10_080 / math.log(2))
    conf = {"PriorityDecayHalfLife": "7-00:00:00"}
    assert "exhausted_in_seconds" in limit(allocation(level - 1), **conf)
    assert "exhausted_in_seconds" not in limit(allocation(level + 1), **conf)


@pytest.mark.parametrize(("flags", "seconds"), [("NoDecay,DenyOnLimit", 1000 * 60), ("", None)])
def test_a_qos_with_nodecay_is_spent_all_the_same(limit, flags, seconds):
    rows = [qos("grant", GrpTRES="cpu=N(10)", GrpTRESMins="cpu=10000(0)")]
    found = limit(rows, [options("grant", flags)], PriorityDecayHalfLife="01:00:00")
    assert found.get("exhausted_in_seconds") == seconds


@pytest.mark.parametrize(
    ("period", "now", "reset"),
    [
        ("DAILY", "2027-02-10 12:00", "2027-02-11"),
        ("WEEKLY", "2027-02-10 12:00", "2027-02-14"),
        ("WEEKLY", "2027-02-14 00:01", "2027-02-21"),
        ("MONTHLY", "2027-02-10 12:00", "2027-03-01"),
        ("MONTHLY", "2027-12-31 12:00", "2028-01-01"),
        ("QUARTERLY", "2027-02-10 12:00", "2027-04-01"),
        ("QUARTERLY", "2027-10-01 12:00", "2028-01-01"),
        ("YEARLY", "2027-02-10 12:00", "2028-01-01"),
    ],
)
def test_a_reset_that_comes_first_saves_the_allocation(limit, period, now, reset):
    now, reset = (int(datetime.fromisoformat(day).timestamp()) for day in (now, reset))
    minutes = (reset - now) // 60
    conf = {"time": now, "PriorityUsageResetPeriod": period}
    sooner = limit(allocation(minutes - 1, used=0, cpus=1), **conf)
    assert sooner["exhausted_in_seconds"] == (minutes - 1) * 60
    assert "exhausted_in_seconds" not in limit(allocation(minutes + 1, used=0, cpus=1), **conf)


def test_a_job_with_no_time_limit_fills_an_allocation_only_under_safe(limit):
    account = association(
        "lab",
        GrpTRES="cpu=N(2)",
        GrpTRESMins="cpu=1000(0)",
        GrpTRESRunMins=f"cpu=N({2 * ENDLESS}),node=N({ENDLESS})",
    )
    rows = [account, qos("normal", [member("lab", "PA", tres="cpu=N(2)")])]
    assert limit(rows)["used_and_committed_ratio"] > 1
    unsafe = limit(rows, AccountingStorageEnforce="limits")
    assert not unsafe.keys() & {"committed", "used_and_committed_ratio"}
    assert unsafe["exhausted_in_seconds"] == 500 * 60


def test_a_released_recording_has_its_limits_and_no_forecast():
    points = replay(RECORDINGS / "format-1", sections=["limits"])
    assert fields(points, "slurm_limit", account="arts", kind="tres")["limit"] == 100
    for point in select(points, "slurm_limit"):
        assert point.fields.keys() <= {"limit", "used", "used_ratio"}
