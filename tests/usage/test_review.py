"""The page, against the CSV of the reports that it is made from."""

import csv
import re
from datetime import date
from html.parser import HTMLParser

import pytest

from slurm_collectors import usage_review
from slurm_collectors.errors import ConfigError
from slurm_collectors.usage import demo
from slurm_collectors.usage.reports import html as pages
from slurm_collectors.usage.reports import review
from slurm_collectors.usage.reports.review import page

from ..staging import node
from ..support import run_cli, write_config
from .site import DAY, HOUR, at, job
from .test_capacity import event

DASH, MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"


class Page(HTMLParser):
    """Each table's rows by their first cell, each tile's texts, and each chart's bars."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.tables, self.tiles, self.charts = set(), {}, {}, []
        self._texts = self._rows = None
        self.feed(html)
        self.tables = {
            name: {row[0]: row[1:] for row in rows[1:]} for name, rows in self.tables.items()
        }

    def handle_starttag(self, tag, attributes):
        named = dict(attributes)
        self.tags.add(tag)
        if tag == "table":
            self._rows = self.tables[named["id"]] = []
        elif tag == "tr":
            self._rows.append([])
            self._texts = self._rows[-1]
        elif tag == "div" and "id" in named:
            self._texts = self.tiles[named["id"]] = []
        elif tag == "svg":
            self.charts.append([])
        elif tag == "rect" and "reactive" in named["class"]:
            self.charts[-1].append(float(named["height"]))

    def handle_endtag(self, tag):
        if tag in ("tr", "div"):
            self._texts = None

    def handle_data(self, data):
        if self._texts is not None and data.strip():
            self._texts.append(data)


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """The demo's page, and a way to its reports as CSV."""
    folder = tmp_path_factory.mktemp("demo")
    with demo.config() as config:
        usage = {"rates": demo.RATES}
        options = "--config", write_config(folder, state_dir=config.state_dir, usage=usage)

        def rows(command, month="2025-10"):
            argv = ("usage", *command.split(), "--month", month, "--format", "csv", *options)
            return list(csv.DictReader(run_cli(*argv).stdout.splitlines()))

        done = run_cli("usage", "review", "--demo", "--output", folder / "page.html")
        assert done.stdout + done.stderr == ""
        yield (folder / "page.html").read_text(), rows


def cells(row, *columns):
    forms = (
        ".1%" if re.search("ratio|efficiency", c) else ",.2f" if c == "cost" else ",.0f"
        for c in columns
    )
    return [format(float(row[c]), form) if row[c] else DASH for c, form in zip(columns, forms)]


def seconds(text):
    number, unit = text.split()
    return pytest.approx(
        float(number) * {"s": 1, "min": 60, "h": HOUR, "days": DAY}[unit], rel=0.05
    )


@pytest.mark.slow
def test_the_pages_figures_are_those_of_the_csv(shown):
    html, rows = shown
    page = Page(html)
    for key, resource in (("gpu_type", "gpu"), ("partition", "cpu")):
        columns = [f"{resource}_hours_{part}" for part in ("configured", "down", "allocated")]
        columns.append(f"{resource}_allocated_ratio")
        expected = {row[key]: cells(row, *columns) for row in rows(f"capacity --by {key}")}
        assert {name: row[:4] for name, row in page.tables[f"{key}s"].items()} == expected
    accounts = page.tables["accounts"]
    assert len(accounts) == 12
    for name, row in accounts.items():
        (line,) = rows(f"report --by month --account {name.replace('Total', 'root')}")
        assert row[:4] == cells(line, "jobs_started", "cpu_hours", "gpu_hours", "cost")
    for key in ("partition", "size"):
        table = page.tables[f"{key}_waits"]
        for line, was in zip(rows(f"waits --by {key}"), rows(f"waits --by {key}", "2025-09")):
            jobs, *waits = table.pop(line[key])
            expected = (line["wait_p50_seconds"], line["wait_p90_seconds"], was["wait_p50_seconds"])
            assert ([jobs], [*map(int, expected)]) == (cells(line, "jobs"), [*map(seconds, waits)])
        assert not table
    for key in ("user", "account"):
        columns = ("cpu_hours_measured", "cpu_hours_unused", "cpu_efficiency")
        columns += ("time_limit_used_ratio", "jobs_timed_out")
        expected = [(row[key], cells(row, *columns)) for row in rows(f"waste --by {key} --top 8")]
        assert list(page.tables[f"{key}_waste"].items()) == expected
    (now,), (cluster,) = rows("report --by month"), rows("capacity")
    for name, (_, value, _) in page.tiles.items():
        assert name.startswith("wait") or [value] == cells({**now, **cluster}, name)
    assert len(page.tiles) == 10
    days = rows("capacity --by day")
    for bars, resource in zip(page.charts, ("cpu", "gpu")):
        held, down = (
            [float(day[f"{resource}_hours_{p}"]) for day in days] for p in ("allocated", "down")
        )
        scale = bars[0] / held[0]
        assert [*bars[:31], *bars[-31:]] == pytest.approx(
            [scale * n for n in held + down], abs=0.01
        )
        assert sum(bars) / scale == pytest.approx(float(cluster[f"{resource}_hours_configured"]))


@pytest.mark.slow
def test_the_page_needs_no_network_and_no_script(shown):
    html, _ = shown
    assert not Page(html).tags & {"script", "link", "img", "iframe"}
    assert set(re.findall(r"""(?:href|src)=["']?(.)|url\(|@import""", html)) <= {"#"}


@pytest.mark.slow
def test_changes_a_move_and_names_that_are_markup(stand_in):
    site, evil = stand_in, "<script>alert(1)</script>"
    site.usage.update(rates={"cpu_hour": 2}, currency="<b>")
    site.cluster.nodes = [node(partitions="<i>")]
    site.stage_events(event("2024-12-01", None, 0, {"cpu": 10}, "n1"))
    site.stage(
        job("2025-01-01", 31 * 24, cpus=4, partition="<i>"),
        job("2025-02-01", 28 * 24, cpus=1, partition="<i>"),
        job("2025-02-02", 93, evil, evil, steps=[(at("2025-02-02"), at("2025-02-03"), HOUR)]),
    )
    site.sync("2025-02-07", since="2025-01-01")
    site.cluster.parents["physics"] = "arts"
    site.sync("2025-02-08")
    site.sync("2025-03-02")
    page = Page(usage_review(site.config(), month="2025-02"))
    assert "script" not in page.tags and len(page.charts) == 1
    assert page.tiles["cost"] == ["Cost, <b>", "1,530.00", f"{MINUS}74%"]
    assert page.tiles["cpu_allocated_ratio"][1:] == ["11.4%", f"{MINUS}28.6 points"]
    assert page.tables["accounts"]["arts"] == ["0", "504", "1,008.00", "65.9%", "new"]
    assert page.tables["accounts"]["physics"] == ["1", "168", "336.00", "22.0%", f"{MINUS}94%"]
    assert page.tables["user_waste"][evil][:2] == ["93", "92"]
    assert "<i>" in page.tables["partitions"]
    for asked in (
        {"month": "2025-01"},
        {"month": "2025-03"},
        {"since": "2025-01-20", "until": "2025-02-10"},
    ):
        assert len(Page(usage_review(site.config(), **asked)).tiles["cost"]) == 2
    week = Page(usage_review(site.config(), since="2025-02-15", until="2025-02-21"))
    assert week.tiles["cpu_hours"][1:] == ["168", "0%"]
    with pytest.raises(ConfigError, match="the ledger has no day from"):
        usage_review(site.config())


def test_a_ledger_of_format_1_gives_a_page_with_blanks_and_notes(ledger):
    ledger.usage["rates"] = {"cpu_hour": 1}
    html = usage_review(ledger.config(), month="2025-02")
    tiles = {name: texts[1] for name, texts in Page(html).tiles.items()}
    assert (tiles["cpu_hours"], tiles["cost"], tiles["cpu_allocated_ratio"]) == ("48", DASH, DASH)
    assert "size of the cluster is not on record" in html and "before you rely" in html


def test_without_the_extra(ledger, monkeypatch):
    monkeypatch.setattr(pages, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"slurm-collectors\[review\]"):
        usage_review(ledger.config())


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(99, "99 s"), (150, "2.5 min"), (1800, "30 min"), (9000, "2.5 h"), (216000, "2.5 days")],
)
def test_a_wait_is_shown_in_a_fitting_unit(seconds, text):
    assert page._duration(seconds) == text


@pytest.mark.parametrize(
    ("now", "was", "text"),
    [(150, 100, "+50%"), (50, 100, f"{MINUS}50%"), (1001, 1000, "0%"), (5, None, DASH)],
)
def test_a_change_has_its_sign(now, was, text):
    assert page._change(now, was) == text


@pytest.mark.parametrize(
    "days",
    [
        "2025-03-01 2025-03-31 2025-02-01 2025-02-28",
        "2024-12-01 2025-02-28 2024-09-01 2024-11-30",
        "2025-03-01 2025-03-10 2025-02-19 2025-02-28",
        "2025-03-22 2025-03-31 2025-03-12 2025-03-21",
    ],
)
def test_the_period_before_is_as_long(days):
    first, last, *before = map(date.fromisoformat, days.split())
    assert list(review._days_before(first, last)) == before


@pytest.mark.slow
def test_csv_has_a_cost_in_whole_cents(shown):
    costs = [row["cost"] for row in shown[1]("report --by user")]
    assert len(costs) > 10 and all(re.fullmatch(r"\d+\.\d\d", cost) for cost in costs)


@pytest.mark.parametrize(("by", "resources"), [("cluster", "cpu gpu"), ("gpu_type", "gpu")])
@pytest.mark.slow
def test_the_table_leaves_out_columns_that_say_nothing(by, resources):
    header = run_cli("usage", "capacity", "--demo", "--by", by).stdout.splitlines()[1].split()
    parts = ("hours_configured", "hours_down", "hours_allocated", "allocated_ratio")
    expected = [f"{each}_{part}" for each in resources.split() for part in parts]
    if by == "cluster":
        expected.append("cpu_hours_planned_down")
    expected += [f"{each}_available_ratio" for each in resources.split()]
    assert header == [by, *expected]


@pytest.fixture
def two_months(stand_in):
    site = stand_in
    site.usage.update(rates={"cpu_hour": 2}, currency="EUR")
    site.cluster.parents = {"science": "root", "physics": "science", "secret": "root"}
    site.stage_events(event("2024-12-01", None, 0, {"cpu": 10}, "n1"))
    steps = [(at("2025-01-05"), at("2025-01-05 01:00"), HOUR)]
    site.stage(
        job("2025-01-05", 10, "ann", cpus=2, node_count=2, steps=steps),
        job("2025-02-05", 5, "ann", "science"),
        job("2025-02-06", 1, "bob"),
        job("2025-01-05", 7, "spy", "secret", steps=steps),
        job("2025-02-20", None, "spy", "secret", state="RUNNING", id=99),
    )
    site.cluster.forgotten = {99}
    site.sync("2025-03-01 00:00:01", since="2025-01-01")
    site.usage["rates"] = [
        {"cpu_hour": 2},
        {"account": "secret", "since": "2025-02-01", "factor": 3},
    ]
    return site


def test_a_page_of_several_months_has_a_table_by_month(two_months):
    days = {"since": "2025-01-01", "until": "2025-02-28"}
    tables = Page(usage_review(two_months.config(), **days)).tables
    assert tables["by_month"]["2025-01"] == ["2", "2", "27", "27", "54.00", "0.4%", "100.0%"]
    assert tables["by_month"]["Total"][:2] == ["3", "5"]
    assert "by_month" not in Page(usage_review(two_months.config(), month="2025-01")).tables
    quarters = Page(usage_review(two_months.config(), by="quarter", **days)).tables["by_quarter"]
    assert quarters["2025-Q1"] == tables["by_month"]["Total"]


def test_an_accounts_page_has_nothing_of_the_others(two_months, caplog):
    days = {"since": "2025-01-01", "until": "2025-02-28"}
    html = usage_review(two_months.config(), account="Science", title="<b>Grant 7</b>", **days)
    assert "spy" not in html and "secret" not in html
    page = Page(html)
    assert "<h1>&lt;b&gt;Grant 7" in html and "Account science on cluster lab" in html
    assert page.tiles["cost"][1] == "52.00" and page.tiles["users_active"][1] == "2"
    assert {name: row[1] for name, row in page.tables["accounts"].items()} == {
        "science": "26",
        "physics": "21",
        "Total": "26",
    }
    assert {name: row[1] for name, row in page.tables["users"].items()} == {"ann": "25", "bob": "1"}
    with pytest.raises(ConfigError, match="did you mean science"):
        usage_review(two_months.config(), account="sience", **days)


def test_names_can_be_left_out_and_the_notes_need_no_knowledge_of_slurm(two_months, caplog):
    days = {"since": "2024-12-20", "until": "2025-02-28"}
    assert ">spy<" in usage_review(two_months.config(), **days)
    assert "user spy" in caplog.text
    for account in (None, "root"):
        html = usage_review(two_months.config(), names=False, account=account, **days)
        assert not re.search(r"\b(spy|ann|bob)\b", html)
    notes = html.partition('<section id="notes"')[2]
    assert "no records of 12 days between 20 December 2024 and 31 December 2024" in notes
    assert "counted as still running" in notes and "changed afterwards" in notes
    assert not re.search("ledger|sync|slurmdbd|sacct|`|usage\\.", notes)


def test_the_page_says_that_its_costs_are_before_refunds(two_months):
    assert "refunds" not in usage_review(two_months.config(), month="2025-01")
    two_months.usage["refund"] = "node_failed"
    assert "before refunds" in usage_review(two_months.config(), month="2025-01")
