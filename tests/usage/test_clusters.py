"""Two clusters in one report. ann runs on both, and only alpha has January."""

import pytest

from slurm_collectors import (
    config,
    usage_budgets,
    usage_capacity,
    usage_jobs,
    usage_report,
    usage_review,
    usage_statement,
    usage_waits,
    usage_waste,
)
from slurm_collectors.cli.usage import command
from slurm_collectors.errors import ConfigError

from .billing import amounts, close
from .site import HOUR, StandInSite, at, job
from .stand_in import StandIn
from .test_capacity import event
from .test_review import Page


@pytest.fixture
def sites(tmp_path, monkeypatch):
    steps = [(at("2025-02-03"), at("2025-02-03 01:00"), HOUR)]
    jobs = {
        "alpha": [job("2025-01-03", 1, "ann"), job("2025-02-03", 10, "ann", id=7, steps=steps)],
        "beta": [
            job("2025-02-03", 20, "ann", id=7, wait=300, steps=steps),
            job("2025-04-03", 4, "bob", "arts"),
        ],
    }
    made = []
    for name, price, since in (("alpha", 1, "2025-01-01"), ("beta", 3, "2025-02-01")):
        (tmp_path / name).mkdir()
        site = StandInSite(StandIn(monkeypatch), tmp_path / name)
        site.cluster.name, site.cluster.clusters = name, [name]
        # Each config asks its own slurm.conf which cluster it is.
        (site.folder / "no-slurm.conf").write_text(f"ClusterName={name}\n")
        site.usage.update(rates={"cpu_hour": price}, currency="EUR")
        site.stage_events(event("2024-12-01", None, 0, {"cpu": 10 * price}, "n1"))
        site.stage(*jobs[name])
        site.sync("2025-05-10", since=since)
        made.append(site)
    return made


def ask(call, sites, *columns, **options):
    rows = call([site.config() for site in sites], **options)
    return [tuple(row[column] for column in columns) for row in rows]


def test_hours_cost_and_users_add_up_and_a_user_counts_once(sites, caplog):
    figures = ("cpu_hours", "cost", "users_active")
    assert ask(usage_report, sites, "quarter", *figures, by="quarter") == [
        ("2025-Q1", 31, 11 + 60, 1),
        ("2025-Q2", 4, 12, 1),
    ]
    assert "cluster beta: the ledger lacks" in caplog.text and "from 2025-01-01" in caplog.text
    assert ask(usage_report, sites, "year", *figures, by="year") == [("2025", 35, 83, 2)]
    assert ask(usage_report, sites, "user", "cluster", "cost", by="user,cluster") == [
        ("ann", "alpha", 11),
        ("ann", "beta", 60),
        ("bob", "beta", 12),
    ]
    assert ask(usage_report, sites, "cluster", *figures, by="cluster", user="bob") == [
        ("alpha", 0, 0, 0),
        ("beta", 4, 12, 1),
    ]
    assert "--user" not in caplog.text


def test_the_other_reports(sites):
    february = {"month": "2025-02"}
    assert ask(usage_jobs, sites, "cluster", "job", "cost", top=1, **february) == [
        ("beta", "7", 60)
    ]
    assert ask(usage_jobs, sites, "cluster", "quarter", job=7, by="cluster,quarter") == [
        ("alpha", "2025-Q1"),
        ("beta", "2025-Q1"),
    ]
    assert ask(usage_waste, sites, "cost_unused", by="year", **february) == [(9 + 3 * 19,)]
    assert ask(usage_waste, sites, "cluster", "cpu_hours_unused", by="job", **february) == [
        ("beta", 19),
        ("alpha", 9),
    ]
    assert ask(usage_waits, sites, "jobs", "wait_p90_seconds", by="year") == [(4, 300)]
    assert ask(usage_waits, sites, "cluster", "jobs", by="cluster") == [("alpha", 2), ("beta", 2)]
    capacity = ("cpu_hours_configured", "cpu_hours_allocated", "cpu_available_ratio")
    assert ask(usage_capacity, sites, *capacity, by="quarter", **february) == [
        (40 * 28 * 24, 30, 1)
    ]
    assert ask(usage_capacity, sites, "cluster", month="2025-01") == [("alpha",)]
    sites[1].usage["budgets"] = {"account": "arts", "cost": 20}
    assert ask(usage_budgets, sites, "cluster", "left") == [("beta", 8)]


def test_a_statement_and_a_review(sites):
    configs = [site.config() for site in sites]
    close(sites[0], "2025-02")
    rows = usage_statement(configs, account="physics", month="2025-02")
    assert amounts(rows, "cluster", "status") == {
        ("alpha", "final"): 10,
        ("beta", "provisional"): 60,
    }
    html = usage_review(configs, since="2025-01-01", until="2025-04-30")
    page = Page(html)
    assert "Clusters alpha and beta" in html and "Cluster beta: There are no records of 31" in html
    assert {name: row[4] for name, row in page.tables["by_cluster"].items()} == {
        "alpha": "11.00",
        "beta": "72.00",
        "Total": "83.00",
    }
    assert page.tables["accounts"]["physics"][:3] == ["3", "31", "71.00"]


def test_unlike_currencies_and_one_ledger_twice_are_refused(sites):
    with pytest.raises(ConfigError, match="cluster alpha, which would count twice"):
        usage_report([sites[0].config()] * 2)
    sites[1].usage["currency"] = "USD"
    sites[1].sync("2025-05-11", reprice=True)
    for call in (usage_report, usage_jobs, usage_waste, usage_review, usage_statement):
        with pytest.raises(ConfigError, match=r"cluster alpha.* has EUR, cluster beta.* has USD"):
            call([site.config() for site in sites], month="2025-02")


def test_a_cluster_with_no_rates_leaves_the_cost_blank(sites, caplog):
    del sites[1].usage["rates"]
    assert ask(usage_report, sites, "cost", by="year") == [(None,)]
    assert "cluster beta: its config has no usage.rates" in caplog.text


def test_the_option(sites, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(config, "CLUSTERS", str(tmp_path))
    for site in sites:
        _, path = site.options()
        path.rename(tmp_path / f"{site.cluster.name}.yaml")
    argv = ["report", "--cluster", "alpha, beta", "--month", "2025-02"]
    command.main(argv, standalone_mode=False)
    heading, _, physics, _ = capsys.readouterr().out.splitlines()
    assert heading.startswith("Usage of clusters alpha and beta from 2025-02-01")
    assert physics.split()[:2] == ["physics", "30.00"]
