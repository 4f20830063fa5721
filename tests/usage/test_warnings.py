"""What reports say of rates, filters, currencies and users' names."""

from datetime import date

import pytest

from slurm_collectors import usage_report, usage_review, usage_waits, usage_waste
from slurm_collectors.config import load
from slurm_collectors.errors import ConfigError
from slurm_collectors.usage.opening_balance import import_balance

from ..support import column
from .site import job
from .test_import import write_files

FEBRUARY = "2025-02-01", "2025-02-28"


@pytest.fixture
def site(stand_in):
    """One CPU ran for all of February. On its first day, 2 CPUs and an a100 ran for 10 hours."""
    stand_in.stage(job("2025-02-01", 28 * 24, partition="cpu", id=1))
    stand_in.stage(job("2025-02-01", 10, "user3", "arts", cpus=2, gpus={"a100": 1}, qos="high"))
    return stand_in


def sync(site, now, rates, **options):
    site.usage["rates"] = rates
    site.sync(now, since="2025-02-01", **options)


def notes(site, **more):
    return site.notes("user", *FEBRUARY, **more)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"qos": "hihg", "cpu_hour": 2}, "has no QOS hihg (did you mean high?)"),
        ({"partition": "GPU", "cpu_hour": 2}, "has no partition GPU (did you mean gpu?)"),
        ({"gpu_hour": {"a10": 2}}, "has no GPU type a10 (did you mean a100?)"),
        ({"since": "2999-01-01", "qos": "x", "cpu_hour": 2}, "has no QOS x"),
        ({"partition": "cpu", "qos": "high", "cpu_hour": 2}, "had partition cpu with qos high"),
    ],
)
def test_a_rate_that_fits_nothing_is_named_wherever_there_is_a_cost(site, caplog, entry, words):
    sync(site, "2025-03-02", [{"cpu_hour": 1, "gpu_hour": 1}, entry])
    usage_report(site.config(), user="user1")
    assert words in caplog.text
    caplog.clear()
    assert "has applied to no job" in usage_review(site.config(), month="2025-02")
    assert words in caplog.text


def test_rates_that_all_fit_need_no_word(site):
    site.cluster.nodes[0] = site.cluster.nodes[0].replace("Partitions=", "Partitions=idle,")
    rates = [{"cpu_hour": 1}, {"qos": "High", "gpu_hour": {"A100": 0}}]
    sync(site, "2025-03-02", [*rates, {"partition": "idle", "cpu_hour": 2}])
    assert notes(site) == []


@pytest.mark.parametrize(
    "entry", ["cpu_hour:", "cpu_hour: ''", "cpu_hour: ' '", "gpu_hour: {}", "gpu_hour: {a100: }"]
)
def test_a_blank_price_is_an_error(tmp_path, entry):
    path = tmp_path / "config.yaml"
    path.write_text(f"usage:\n  rates:\n    - memory_gib_hour: 1\n      {entry}\n")
    with pytest.raises(ConfigError, match=entry[:8]):
        load(str(path))


@pytest.mark.parametrize(
    ("rates", "only", "free"),
    [
        ({"cpu_hour": 1}, {}, ["10 GPU-hours: GPU type a100"]),
        ({"cpu_hour": 1}, {"account": "physics"}, []),
        ({"cpu_hour": 1, "gpu_hour": 0}, {}, []),
        ({"gpu_hour": 1}, {}, ["672 CPU-hours: partition cpu with QOS normal"]),
        ({"billing_hour": 1}, {"user": "user1"}, ["672 CPU-hours: partition cpu with QOS normal"]),
        (
            [{"gpu_hour": 1}, {"partition": "cpu", "cpu_hour": 1}],
            {},
            ["20 CPU-hours: partition gpu with QOS high"],
        ),
        (
            [{"gpu_hour": 1}, {"since": "2025-02-03", "cpu_hour": 1}],
            {},
            ["48 CPU-hours: partition cpu with QOS normal"],
        ),
        (
            [{"cpu_hour": 1}, {"qos": "normal", "gpu_hour": 1}],
            {},
            ["10 GPU-hours: GPU type a100 in partition gpu with QOS high"],
        ),
    ],
)
def test_hours_with_no_price_are_named(site, rates, only, free):
    sync(site, "2025-03-02", rates)
    words = " have no price in usage.rates, so are free"
    assert [note.replace(words, "") for note in notes(site, **only)] == free


def test_each_unknown_name_in_a_filter_is_named_beside_known_ones(site, caplog):
    sync(site, "2025-03-02", ())
    only = {"partition": "cpu,gpus", "qos": "Normal,hihg"}
    people = {"user": "User1,usr3,nobody", "account": "root,Physics,art"}
    for call, more in ((usage_report, people), (usage_waste, people), (usage_waits, {})):
        caplog.clear()
        assert call(site.config(), month="2025-02", **only, **more)
        named = {message.split(" (")[0].split()[-1] for message in caplog.messages}
        assert named == ({"gpus", "hihg", "usr3", "nobody", "art"} if more else {"gpus", "hihg"})


def test_a_changed_currency_is_told_until_all_days_are_repriced(site):
    site.usage["currency"] = "EUR"
    sync(site, "2025-03-02", {"cpu_hour": 1, "gpu_hour": 1})
    site.usage["currency"] = "eur"
    assert notes(site) == []
    site.usage["currency"] = "USD"
    assert "usage.currency is USD, but was EUR" in notes(site)[0]
    site.sync("2025-03-05")
    assert "priced in another currency" in usage_review(site.config(), month="2025-02")
    assert "but was EUR before 2025-03-05" in notes(site)[0]
    assert "EUR" not in str(site.notes("user", "2025-03-05"))
    site.sync("2025-03-06", reprice=True)
    assert notes(site) == []


FIRST = {"cpu_hour": 1, "gpu_hour": 0}
RAISED = {"since": "2025-02-15", "cpu_hour": 2}


@pytest.mark.parametrize("price", [2, 3])
def test_folding_a_dated_price_into_the_first_entry_changes_no_bill(site, caplog, price):
    sync(site, "2025-03-02", [FIRST, RAISED])
    expected = {"user1": 14 * 24 + 2 * 14 * 24, "user3": 20}
    site.usage["rates"] = {**FIRST, "cpu_hour": price}
    for now in ("2025-03-03", "2025-03-03 01:00", "2025-03-04"):
        assert site.report("user", "cost") == expected
        (note,) = notes(site)
        assert "keep the rates that they had" in note
        site.sync(now)
    assert "out of date" not in caplog.text
    sync(site, "2025-03-05", [{**FIRST, "cpu_hour": price}, {**RAISED, "cpu_hour": 0.5}])
    assert site.report("user", "cost")["user1"] == 14 * 24 + 14 * 12


def test_no_report_says_that_days_keep_their_rates_when_they_do_not(site, caplog):
    sync(site, "2025-03-02", [FIRST, RAISED])
    site.usage["rates"] = {**FIRST, "gpu_hour": 5}
    change = "from 2025-02-15 on have changed, so earlier bills are out of date."
    assert f"the rates {change} Cost by account: physics -336.00" in notes(site)
    assert change not in str(notes(site, account="arts"))
    assert "keep the rates" not in str(notes(site))
    caplog.clear()
    site.sync("2025-03-03")
    assert f"{change} Cost by account: physics -336.00" in caplog.text
    assert "keep the rates" not in str(notes(site))
    site.sync("2025-03-04", reprice=True)
    assert "Cost by account: arts +50.00" in caplog.text


def test_a_change_of_hours_names_each_account_and_its_size(site, caplog):
    sync(site, "2025-03-20", ())
    site.cluster.jobs[1].account = "music"
    site.stage(job("2025-02-09", 1.5))
    site.purge(1)
    sync(site, "2025-03-21", ())
    assert "kept what is missing (physics +672 CPU-hours)" in caplog.text
    assert (
        "By account: arts -20 CPU-hours, -10 GPU-hours; music +20 CPU-hours, +10 GPU-hours;"
        " physics +1.5 CPU-hours"
    ) in caplog.text


def counters(site):
    return column(site.points(), "slurm_user_usage", "user", "cpu_hours_total")


def test_one_person_is_one_user_whatever_the_capitals(stand_in, caplog):
    site = stand_in
    site.usage["rates"] = {"cpu_hour": 1}
    site.stage(
        job("2025-02-01", 2, "Ann"), job("2025-02-01", 3, "ann"), job("2025-02-02", 4, "ÉVA")
    )
    site.sync("2025-02-20", since="2025-02-01")
    assert site.report("user", "cost") == counters(site) == {"ann": 5, "éva": 4}
    assert site.report("user", "cpu_hours", user="ANN,Éva") == {"ann": 5, "éva": 4}
    caplog.clear()
    site.cluster.jobs[0].user = "ann"
    site.sync("2025-02-21", since="2025-02-01")
    assert caplog.text == ""
    assert site.report("user", "cpu_hours") == counters(site) == {"ann": 5, "éva": 4}


def test_the_counters_of_an_older_format_are_joined_and_none_is_doubled(stand_in):
    site = stand_in
    site.stage(job("2025-02-01", 2, "Ann"), job("2025-02-01", 3, "ann"))
    site.sync("2025-02-20", since="2025-02-01")
    site.to_format_2()
    # Ann's counter has held an hour that has since moved to ann.
    spellings = '{"Ann": {"cpu_seconds": 10800}, "ann": {"cpu_seconds": 10800}}'
    site.sql(
        f"UPDATE usage_documents SET json = json_set(json, '$.totals.user', json('{spellings}'))"
        " WHERE name = 'usage'"
    )
    assert counters(site) == {"ann": 5}
    site.sync("2025-02-21")
    assert counters(site) == {"ann": 5}


def test_an_opening_balance_joins_the_spellings(stand_in):
    rows = "".join(f"name= {name}, gpu_hours= 2, gpu_tres_hours= 2\n" for name in ("Ann", "ann"))
    import_balance(stand_in.config(), write_files(stand_in.folder / "old", rows), date(2025, 1, 31))
    stand_in.stage(job("2025-02-01", 1, "ANN", gpus={"a100": 1}))
    stand_in.sync("2025-02-02")
    assert stand_in.report("user", "gpu_hours") == {"ann": 5}


def test_a_currency_that_only_other_days_had_needs_no_word(site):
    for now, currency in (("2025-03-02", "EUR"), ("2025-03-05", "USD"), ("2025-03-09", "EUR")):
        site.usage["currency"] = currency
        sync(site, now, {"cpu_hour": 1, "gpu_hour": 1})
    assert notes(site) == []
    assert "but was USD before 2025-03-09" in str(site.notes("user", "2025-03-01", "2025-03-05"))
