"""An open month's statements, against arithmetic and against sacct."""

import csv
import json
import random
import re
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import pytest

from slurm_collectors import usage_statement
from slurm_collectors.errors import CollectorError, ConfigError

from ..lab.daemon import wait_for
from ..support import run_cli
from .billing import amounts, close, lines, rows, texts
from .site import DAY, HOUR, Site, accounting_cluster, at, job, random_jobs
from .test_review import Page

TREE = {"science": "root", "physics": "science", "arts": "root"}


@pytest.fixture
def site(stand_in):
    site = stand_in
    site.cluster.parents = dict(TREE)
    site.usage["currency"] = "EUR"
    site.usage["refund"] = "node_failed"
    site.usage["rates"] = [
        {"cpu_hour": 0.02, "gpu_hour": {"a100": 1.5}},
        {"qos": "preempt", "factor": 0.5},
        {"since": "2025-02-15", "cpu_hour": 0.03},
    ]
    site.usage["budgets"] = {"account": "science", "since": "2025-01-01", "cost": 100}
    site.stage(
        job("2025-01-31 14:00", 20, "ann", cpus=10, state="NODE_FAIL"),
        job("2025-02-14 14:00", 20, "ann", cpus=100, gpus={"a100": 1}),
        job("2025-02-03", 10, "bob", "science", cpus=100, qos="preempt"),
        job("2025-02-03", 10, "zoe", "arts", cpus=7),
    )
    site.sync("2025-03-10", since="2025-01-01")
    return site


def test_lines_credits_the_total_and_the_budget(site):
    columns = ("user", "kind", "resource", "quantity", "unit_price", "amount")
    assert lines(site, "2025-02", "Science", *columns) == [
        ("ann", "charge", "cpu_hours", 100 + 1000, 0.02, 22),
        ("ann", "charge", "cpu_hours", 1000, 0.03, 30),
        ("ann", "charge", "gpu_hours", 20, 1.5, 30),
        ("bob", "charge", "cpu_hours", 1000, 0.01, 10),
        ("ann", "credit", "cpu_hours", -200, 0.02, -4),
    ]
    shown = texts(site, "2025-02", "science")
    assert "Total: 88.00 EUR" in shown["science", "table"]
    assert "90.00 of 100.00 used, 10.00 left" in shown["science", "table"]
    page = Page(shown["science", "html"])
    assert page.tables["summary"]["Total, EUR"] == ["88.00"]
    assert page.tables["budgets"] == {"EUR from 1 January 2025": ["100.00", "90.00", "10.00"]}
    assert "2.00 of 100.00 used" in texts(site, "2025-01", "science")["science", "table"]
    for text in shown.values():
        assert not re.search(r"\b(zoe|arts)\b", text)
        assert "provisional" in text.lower()
    assert not page.tags & {"script", "link", "img"}


def test_the_csv_stands_alone_and_the_json_has_the_same_rows(site):
    shown = texts(site, "2025-02", "arts")
    header, row = csv.reader(shown["arts", "csv"].splitlines())
    assert list(zip(header, row))[:10] == [
        ("cluster", "lab"),
        ("month", "2025-02"),
        ("account", "arts"),
        ("user", "zoe"),
        ("kind", "charge"),
        ("resource", "cpu_hours"),
        ("quantity", "70.0"),
        ("unit_price", "0.02"),
        ("amount", "1.40"),
        ("currency", "EUR"),
    ]
    assert json.loads(shown["arts", "json"]) == rows(site, "2025-02", "arts")
    assert ",-4.00," in texts(site, "2025-02", "physics")["physics", "csv"]


def test_all_accounts_at_a_depth(site):
    by_depth = {depth: amounts(rows(site, "2025-02", depth=depth), "account") for depth in (1, 2)}
    assert by_depth[1] == {("science",): 88, ("arts",): Decimal("1.4")}
    assert by_depth[2] == {("science",): 10, ("physics",): 78, ("arts",): Decimal("1.4")}
    assert amounts(rows(site, "2025-02"), "account") == by_depth[2]
    for options, words in (
        ({}, "own jobs"),
        ({"depth": 2}, "own jobs"),
        ({"depth": 1}, "includes any accounts below"),
        ({"account": "science"}, "includes any accounts below"),
    ):
        shown = texts(site, "2025-02", **options)
        assert words in shown["science", "html"] and words in shown["science", "table"]


def test_half_cents_are_charged_once_and_a_full_refund_leaves_nothing(stand_in):
    stand_in.usage.update(rates={"cpu_hour": 0.015, "memory_gib_hour": 0.005}, refund="failed")
    stand_in.stage(job("2025-02-03", 1, memory=1024, state="FAILED"))
    stand_in.sync("2025-03-10", since="2025-02-01")
    assert amounts(rows(stand_in, "2025-02"), "kind") == {
        ("charge",): Decimal("0.02"),
        ("credit",): Decimal("-0.02"),
    }


def test_several_months_have_subtotals(site):
    options = ("usage", "statement", "--account", "science", *site.options())
    table = run_cli(*options, "--since", "2025-01-01", "--until", "2025-03-31").stdout
    assert "2025-01: 2.00\n2025-02: 88.00\n2025-03: 0.00\nTotal: 90.00 EUR" in table
    assert "records of the last days may still arrive" in table
    quarter = run_cli(*options, "--since", "2025-01-01", "--until", "2025-02-28", "--by", "quarter")
    assert "2025-Q1: 90.00" in quarter.stdout and "may still arrive" not in quarter.stdout


def test_names_stay_text_in_pages_csv_and_file_names(site, tmp_path):
    names = ["../../up", "<script>x</script>", "=1+1", "a\nb", "é" * 120, "é" * 121, "a%2Fb", "a/b"]
    site.stage(*(job("2025-02-05", 100, "@user", name) for name in names))
    site.sync("2025-03-11", since="2025-02-01")
    folder = tmp_path / "out/statements"
    options = ("--month", "2025-02", "--all", "--output", folder, *site.options())
    assert "11, for 105.40 EUR" in run_cli("usage", "statement", *options).stderr
    run_cli("usage", "statement", "--format", "csv", *options)
    assert [path.name for path in folder.parent.iterdir()] == ["statements"]
    assert len(list(folder.iterdir())) == 2 * (len(names) + 3)
    for path in folder.glob("*.html"):
        assert "script" not in Page(path.read_text()).tags
    with (folder / "2025-02-%3D1%2B1.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["account"], row["job_account"], row["user"]) == ("'=1+1", "'=1+1", "'@user")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"account": "fysics"}, "did you mean physics"),
        ({"account": " "}, "needs a name"),
        ({"account": "arts", "depth": 1}, "goes with --all"),
        ({"month": None, "since": "2025-02-02", "until": "2025-02-28"}, "whole months"),
        ({"month": None, "since": "2025-02-01"}, "whole months"),
    ],
)
def test_wrong_options(site, options, message):
    with pytest.raises(ConfigError, match=message):
        usage_statement(site.config(), **{"month": "2025-02", **options})


def test_a_month_whose_cost_is_not_known_has_no_statement(site):
    site.usage["currency"] = "USD"
    site.sync("2025-03-15")
    assert lines(site, "2025-02", "arts", "currency") == [("EUR",)]
    with pytest.raises(ConfigError, match="changed within 2025-03"):
        rows(site, "2025-03")
    site.to_format_1()
    with pytest.raises(CollectorError, match="cost of 2025-02 is not known"):
        rows(site, "2025-02")
    site.usage = {}
    with pytest.raises(ConfigError, match=r"needs usage\.rates"):
        rows(site, "2025-02")


def test_missing_days_are_on_the_statement(site):
    assert "no records of 31 days" in texts(site, "2024-12", "arts")["arts", "html"]


def test_a_refund_is_for_the_run_that_failed_with_all_its_sizes(any_site):
    site = any_site
    site.usage.update(rates={"cpu_hour": 1}, refund=["node_failed", "preempted"])
    began = at("2025-01-30 12:00")
    site.stage(
        # It is requeued twice, and only its second run fails.
        job(began, 1, id=7, state="REQUEUED"),
        job(began + 2 * HOUR, 2, id=7, state="NODE_FAIL"),
        job(began + 5 * HOUR, 4, id=7),
        job(began, 50, "user2", id=8, state="PREEMPTED"),
        job(began, 50, "user2", id=9, state="FAILED"),
        # An earlier run, then three sizes, of which one ends at midnight.
        job(began - 2 * DAY, 1, "user3", "arts", id=10, state="REQUEUED"),
        job(began, 12, "user3", "arts", id=10, cpus=100, state="RESIZING"),
        job(began + 12 * HOUR, 30, "user3", "arts", id=10, cpus=10, wait=0, state="RESIZING"),
        job(began + 42 * HOUR, 3, "user3", "arts", id=10, wait=0, state="NODE_FAIL"),
    )
    site.sync("2025-03-01", since="2025-01-01")
    credits = ("user", "refund", "amount")
    assert lines(site, "2025-01", "root", *credits, kind="credit") == [("user1", "node_failed", -2)]
    assert lines(site, "2025-02", "root", *credits, kind="credit") == [
        ("user3", "node_failed", -(1200 + 300 + 3)),
        ("user2", "preempted", -50),
    ]


@pytest.mark.lab
@pytest.mark.parametrize("release", ["22.05", "24.11"])
def test_a_job_that_slurm_really_resized_is_refunded_whole(database, tmp_path, release):
    with accounting_cluster(release, database) as cluster:
        site = Site(cluster, tmp_path)
        site.usage.update(rates={"node_hour": 3600}, refund="cancelled")
        cluster.run("salloc --no-shell -N 2 -p cpu -A physics", user="user1")
        number = cluster.run("squeue -h -o %i").strip()

        def records():
            return cluster.run("sacct -aXDnP -o State,NNodes,ElapsedRaw").split("\n")[:-1]

        def has_run():
            return records() and int(records()[-1].split("|")[2]) >= 3

        wait_for(has_run, "the first size")
        cluster.run(f"scontrol update job={number} NumNodes=1")
        wait_for(lambda: len(records()) == 2 and has_run(), "the second size")
        cluster.run(f"scancel {number}")
        wait_for(lambda: "CANCELLED" in records()[-1], "its end")
        wait_for(lambda: site.sync() and site.report("user", "jobs_cancelled")["user1"], "a sync")
        month = max(site.report("month"))
        kinds = amounts(rows(site, month), "kind")
        assert kinds["charge",] >= 2 * 3
        assert kinds["credit",] == -kinds["charge",]


RATES = [
    {"cpu_hour": 0.0137, "gpu_hour": 0.9, "memory_gib_hour": 0.0007},
    {"gpu_hour": {"h100": 2.35}},
    {"account": "arts", "cpu_hour": 0.06, "node_hour": 0.11},
    {"qos": "high", "factor": 1.5},
    {"since": "2025-02-11", "cpu_hour": 0.0151},
]


def sacct_sums(cluster, first, end):
    """Each account's charges and credits by user, from sacct's own cut of each job to a span."""

    def records(since, until, *options):
        fields = "JobIDRaw,Submit,Account,User,QOS,State,ElapsedRaw,End,AllocTRES"
        span = ("-S", f"uts{since}", "-E", f"uts{until}")
        argv = ["sacct", "-aXDnP", "--noconvert", *span, "-o", fields, *options]
        lines = cluster.run(argv, env={"SLURM_TIME_FORMAT": "%s"}).splitlines()
        return [line.split("|") for line in lines]

    def costs(since, until):
        rise = at("2025-02-11")
        for start, stop in ((since, min(until, rise)), (max(since, rise), until)):
            if start >= stop:
                continue
            for number, submit, account, user, qos, _, elapsed, _, tres in records(
                start, stop, "-T"
            ):
                held = {name: int(n) for name, n in re.findall(r"([^,=]+)=(\d+)", tres)}
                h100 = held.get("gres/gpu:h100", 0)
                price = Fraction("0.0007") * held["mem"] / 1024
                price += Fraction("2.35") * h100 + Fraction("0.9") * (
                    held.get("gres/gpu", 0) - h100
                )
                if account == "arts":
                    price += Fraction("0.06") * held["cpu"] + Fraction("0.11") * held["node"]
                else:
                    price += Fraction("0.0151" if start >= rise else "0.0137") * held["cpu"]
                if qos == "high":
                    price *= Fraction(3, 2)
                yield (number, submit), account, user, price * int(elapsed) / HOUR

    sums = Counter()
    for _, account, user, cost in costs(first, end):
        sums[account, user, "charge"] += cost
    failed = {
        (number, submit)
        for number, submit, _, _, _, state, _, ended, _ in records(first, end)
        if state == "NODE_FAIL" and first <= int(ended) < end
    }
    for run, account, user, cost in costs(first - 5 * DAY, end):
        if run in failed:
            sums[account, user, "credit"] -= cost
    return sums


def test_each_statement_is_an_independent_sum_from_sacct(each_site, record_property):
    site = each_site
    site.usage.update(rates=RATES, refund="node_failed", currency="EUR")
    draw = random.Random(4)
    jobs = random_jobs(3000, at("2025-01-01"), at("2025-03-25"))
    for number, each in enumerate(jobs):
        each.id, each.suspended = 1 + number, ()
        each.qos = draw.choice(["normal", "normal", "high"])
        each.node_count = draw.choice([1, 1, 2])
        each.state = draw.choice([each.state] * 9 + ["NODE_FAIL"])
    site.stage(*jobs)
    site.sync("2025-04-10", since="2025-01-01")
    months = ["2025-01", "2025-02", "2025-03", "2025-04"]
    largest = 0
    for month, following in zip(months, months[1:]):
        expected = sacct_sums(site.cluster, at(f"{month}-01"), at(f"{following}-01"))
        close(site, month)
        for account in ("physics", "arts"):
            sums = amounts(rows(site, month, account), "account", "user", "kind")
            assert sums.keys() == {key for key in expected if key[0] == account}
            for key, amount in sums.items():
                largest = max(largest, abs(float(amount) - expected[key]))
        charges = [row for row in rows(site, month) if row["kind"] == "charge"]
        reported = site.report("account", "cost", month=month)
        assert amounts(charges, "account") == {(a,): Decimal(repr(c)) for a, c in reported.items()}
    # A user has up to 10 rows in the ledger, and each is rounded.
    assert largest < 0.06
    record_property("largest difference", largest)
