"""A closed month never changes, and what changes later is billed once."""

import fcntl
import os
import random
import subprocess
import sys
import time
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import pytest

from slurm_collectors.errors import CollectorError, ConfigError, StateError
from slurm_collectors.usage.ledger.lock import LOCK_NAME
from slurm_collectors.usage.reports.statement import months

from ..support import BIN, run_cli
from .billing import amounts, close, lines, reopen, rows, texts
from .site import DAY, HOUR, at, job, seconds_run

ADJUSTMENT = ("user", "for_month", "cause", "quantity", "unit_price", "amount")


@pytest.fixture
def site(stand_in):
    """January is closed, with 10 hours of ann's in physics, which is below science."""
    site = stand_in
    site.cluster.parents = {"science": "root", "physics": "science", "arts": "root"}
    site.usage.update(rates={"cpu_hour": 2}, currency="EUR", refund="node_failed")
    site.stage(job("2025-01-10", 10, "ann", id=1), job("2025-02-10", 1, "ann", id=2))
    site.sync("2025-03-10", since="2025-01-01")
    assert close(site, "2025-01") == ("lab", 2000, 0, "EUR")
    return site


def sync(site, **options):
    site.sync("2025-03-11", since="2025-01-01", **options)


def adjustments(site, month="2025-02", account="physics"):
    return lines(site, month, account, *ADJUSTMENT, kind="adjustment")


def test_a_late_record_is_billed_once_in_the_first_open_month(site):
    sent = texts(site, "2025-01", "physics")
    assert "Final" in sent["physics", "html"] and "rovisional" not in sent["physics", "table"]
    assert "closed" not in str(site.notes("account"))
    site.stage(job("2025-01-20", 3, "ann"))
    sync(site)
    assert texts(site, "2025-01", "physics") == sent
    assert adjustments(site) == [("ann", "2025-01", "record", 3, 2, 6)]
    assert adjustments(site, "2025-03") == []
    assert site.report("month", "cost")["2025-01"] == 26
    assert "2025-01 is closed" in str(site.notes("account")) and "physics +6.00" in str(
        site.notes("user")
    )
    assert "is closed" not in str(site.notes("account", account="arts"))
    assert "is closed" not in str(site.notes("account", "2025-02-01"))
    assert close(site, "2025-02") == ("lab", 200 + 600, 600, "EUR")
    assert adjustments(site, "2025-03") == []
    assert "physics +6.00" in str(site.notes("user"))
    assert adjustments(site) == [("ann", "2025-01", "record", 3, 2, 6)]
    reopen(site, "2025-02")
    assert adjustments(site) == [("ann", "2025-01", "record", 3, 2, 6)]


def test_a_new_price_and_a_late_record_each_have_their_cause(site):
    site.usage["rates"] = {"cpu_hour": 3, "node_hour": 0.5}
    site.stage(job("2025-01-20", 1, "ann"))
    sync(site, reprice=True)
    assert adjustments(site) == [
        ("ann", "2025-01", "price", -10, 2, -20),
        ("ann", "2025-01", "price", 10, 3, 30),
        ("ann", "2025-01", "price", 10, 0.5, 5),
        ("ann", "2025-01", "record", 1, 3, 3),
        ("ann", "2025-01", "record", 1, 0.5, 0.5),
    ]


def test_a_move_takes_the_charge_from_one_parent_to_the_other(site):
    site.cluster.parents["physics"] = "arts"
    site.sync("2025-03-11")
    assert adjustments(site, account="root") == []
    site.sync("2025-03-11", reparent=True)
    assert "physics -20.00" in str(site.notes("user", account="science"))
    assert "physics +20.00" in str(site.notes("user", account="arts"))
    assert adjustments(site, account="science") == [("ann", "2025-01", "tree", -10, 2, -20)]
    assert adjustments(site, account="arts") == [("ann", "2025-01", "tree", 10, 2, 20)]
    assert adjustments(site, account="physics") == []
    assert lines(site, "2025-01", "science", "amount") == [(20,)]
    assert "physics has the same total, under other users or parents" in str(site.notes("user"))


def test_a_new_name(site):
    site.cluster.jobs[0].user = "anne"
    sync(site)
    assert adjustments(site) == [
        ("ann", "2025-01", "name", -10, 2, -20),
        ("anne", "2025-01", "name", 10, 2, 20),
    ]


def test_a_late_failure_is_credited_but_a_new_policy_leaves_closed_months_alone(site):
    site.usage["refund"] = ["completed"]
    assert adjustments(site) == []
    site.cluster.jobs[0].state = "NODE_FAIL"
    sync(site)
    assert adjustments(site) == [("ann", "2025-01", "record", -10, 2, -20)]
    assert (
        "in a refund for jobs whose node failed"
        in texts(site, "2025-02", "physics")["physics", "html"]
    )


def test_a_reopened_month_takes_back_what_a_later_one_has_billed(site):
    site.stage(job("2025-01-20", 3, "ann"))
    sync(site)
    close(site, "2025-02")
    assert reopen(site, "2025-01") and not reopen(site, "2025-01")
    assert lines(site, "2025-01", "physics", "kind", "cause", "amount") == [
        ("charge", None, 26),
        ("adjustment", "reopened", -6),
    ]


def test_a_closed_month_needs_no_rates_and_keeps_its_currency(site, caplog):
    sent = texts(site, "2025-01", "physics")
    site.usage.update(currency="USD", rates={"cpu_hour": 3})
    sync(site, reprice=True)
    assert adjustments(site) == []
    assert "EUR and USD cannot be added" in caplog.text
    with pytest.raises(ConfigError, match="unlike currencies"):
        rows(site, None, "physics", since="2025-01-01", until="2025-02-28")
    site.usage = {}
    assert texts(site, "2025-01", "physics") == sent


def test_missing_and_short_days_need_force(site, caplog):
    for month, reason in (("2024-12", "lacks 31 of these days"), ("2025-03", "lacks 21 of")):
        with pytest.raises(CollectorError, match=f"{month} was not closed.*{reason}.*--force"):
            close(site, month)
    site.sql("INSERT INTO usage_purged_days VALUES ('2025-02-03', '30 days', 1, 3600, 0)")
    with pytest.raises(CollectorError, match="may be short"):
        close(site, "2025-02")
    with pytest.raises(ConfigError, match="has not begun"):
        close(site, "2999-01", force=True)
    assert site.sql("SELECT month FROM usage_closed_months") == [("2025-01",)]
    options = ("usage", "close", "--month", "2025-02", "--force", *site.options())
    assert (
        "2025-02 of cluster lab is closed; its statements come to 2.00 EUR"
        in run_cli(*options).stderr
    )
    assert "closed already" in run_cli(*options).stderr
    assert "3 February 2025 may be too low" in texts(site, "2025-02", "arts")["arts", "table"]
    assert "2025-02 was closed with this note" in caplog.text


def test_a_close_makes_no_ledger_and_a_damaged_statement_is_named(site, tmp_path):
    site.sql("UPDATE usage_statement_lines SET lines = x'00'")
    with pytest.raises(StateError, match="statement for 2025-01 is malformed"):
        rows(site, "2025-01")
    site.more_keys["state_dir"] = str(tmp_path / "none")
    with pytest.raises(StateError, match="no usage ledger yet"):
        close(site, "2025-01")
    assert not (tmp_path / "none").exists()


KILLED_CLOSE = """
import itertools, os, sqlite3, sys
from slurm_collectors.cli.usage import command
count, connect, has_begun = itertools.count(), sqlite3.connect, []

def trace(statement):
    if statement == "BEGIN IMMEDIATE":
        has_begun.append(True)
    if has_begun and next(count) == int(sys.argv[1]):
        os.kill(os.getpid(), 9)

def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(trace)
    return connection

sqlite3.connect = traced
command.main(sys.argv[2:])
"""


@pytest.mark.slow
def test_a_close_that_is_killed_leaves_the_month_open(site):
    site.stage(job("2025-01-20", 3, "ann"))
    sync(site)
    before = texts(site, "2025-02", "physics")
    argv = ["close", "--month", "2025-02", *site.options()]
    kills = 0
    while subprocess.run([sys.executable, "-c", KILLED_CLOSE, str(kills), *argv]).returncode:
        kills += 1
        assert texts(site, "2025-02", "physics") == before and kills < 10
    # Before BEGIN, the month, the lines and the fingerprint of each of two months, and COMMIT.
    assert kills == 7
    assert lines(site, "2025-02", "physics", "amount", "status") == [(2, "final"), (6, "final")]


@pytest.mark.slow
def test_a_close_waits_for_a_sync(site):
    descriptor = os.open(site.file.with_name(LOCK_NAME), os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    argv = [BIN / "slurm-collectors", "usage", "close", "--month", "2025-02", *site.options()]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "waiting for the sync" in process.stderr.readline()
            site.sql("UPDATE usage_monthly SET cpu_seconds = 7200 WHERE period = '2025-02'")
        finally:
            os.close(descriptor)
        assert "come to 4.00 EUR" in process.stderr.read()


@pytest.mark.lab
def test_a_close_on_a_full_disk_leaves_the_month_open(site, tmp_path):
    site.stage(*(job("2025-02-03", 1, f"user{os.urandom(40).hex()}") for _ in range(2000)))
    sync(site)
    site.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    small = tmp_path / "small"
    small.mkdir()
    original = site.file
    site.more_keys["state_dir"] = str(small)
    script = """
        mount -t tmpfs -o size=$3,mode=750 tmpfs "$1" && cp "$2" "$1" || exit 9
        shift 3; program=$1; shift
        "$program" usage close --month 2025-02 "$@" 2>&1
        "$program" usage statement --month 2025-02 --account root --format csv "$@"
    """
    outcomes = set()
    for room in (48, 96, 1024):
        size = original.stat().st_size + room * 1024
        argv = ["unshare", "-m", "sh", "-c", script, "sh", small, original, str(size)]
        done = subprocess.run(
            [*argv, BIN / "slurm-collectors", *site.options()], capture_output=True, text=True
        )
        counts = (done.stdout.count(",final"), done.stdout.count(",provisional"))
        outcomes.add(("disk" in done.stdout.splitlines()[0], counts))
    assert outcomes == {(True, (0, 2001)), (False, (2001, 0))}


MONTHS = ["2025-01", "2025-02", "2025-03", "2025-04"]
LEAVES = ("physics", "chemistry", "poetry")
PARENTS = ("science", "arts")


class World:
    """A site that things happen to, and what is owed there by plain arithmetic."""

    def __init__(self, site, seed):
        self.site, self.draw = site, random.Random(seed)
        self.jobs = []
        """Those that are to be paid for, even if slurmdbd has purged them."""
        self.sent = {}
        self.prices = {"2024-01-01": 2}
        self.factor = 3
        site.cluster.parents = {"science": "root", "arts": "root"}
        site.cluster.parents.update(physics="science", chemistry="science", poetry="arts")
        site.usage.update(currency="EUR", refund="node_failed")
        self.moves = {name: [(0, site.cluster.parents[name])] for name in LEAVES}
        self.clock = at("2025-03-05")
        for _ in range(8):
            self.late_record()
        self.sync()

    def sync(self, **options):
        self.site.usage["rates"] = [
            *({"since": day, "cpu_hour": price / 7} for day, price in self.prices.items()),
            {"account": "arts", "factor": self.factor},
        ]
        self.clock += self.draw.randrange(3) * DAY + 60
        now = time.strftime("%F %T", time.gmtime(self.clock))
        self.site.sync(now, since="2025-01-01", **options)
        for name in LEAVES:
            if self.site.cluster.parents[name] != self.moves[name][-1][1]:
                self.moves[name].append((self.clock // DAY * DAY, self.site.cluster.parents[name]))

    def late_record(self):
        draw = self.draw
        start = draw.randrange(at("2025-01-01"), self.clock - 3 * DAY)
        state = draw.choice(["COMPLETED", "COMPLETED", "NODE_FAIL"])
        who = (draw.choice(["ann", "bob"]), draw.choice(LEAVES))
        number = self.jobs[-1].id + 1 if self.jobs else 1
        each = job(
            start, draw.uniform(1, 70), *who, cpus=draw.choice([1, 8]), state=state, id=number
        )
        self.jobs.append(each)
        self.site.stage(each)

    def correction(self):
        each = self.draw.choice(self.site.cluster.jobs)
        each.cpus = self.draw.choice([1, 2, 8])

    def new_name(self):
        self.draw.choice(self.site.cluster.jobs).user = self.draw.choice(["ann", "bob", "4321"])

    def price_edit(self):
        self.prices[self.draw.choice(["2024-01-01", "2025-01-17", "2025-02-01", "2025-03-02"])] = (
            self.draw.randrange(1, 9)
        )

    def new_factor(self):
        self.factor = self.draw.choice([0, 0.5, 3])
        self.sync(reprice=True)

    def move(self):
        self.site.cluster.parents[self.draw.choice(LEAVES)] = self.draw.choice(PARENTS)
        self.sync()

    def reparent(self):
        self.sync(reparent=True)
        self.moves = {name: [(0, history[-1][1])] for name, history in self.moves.items()}

    def purge(self):
        if len(self.site.cluster.jobs) > 1:
            self.site.purge(self.draw.choice(self.site.cluster.jobs).id)

    def forced_sync(self):
        self.sync(force=True)
        kept = {each.id for each in self.site.cluster.jobs}
        # The last job stays on the list for its id, with no hours.
        for each in self.jobs:
            if each.id not in kept:
                each.cpus = 0

    def close(self):
        month = self.draw.choice(MONTHS[:-1])
        open_rows = rows(self.site, month)
        close(self.site, month, force=True)
        assert rows(self.site, month) == [{**row, "status": "final"} for row in open_rows]
        self.sent.setdefault(month, self.printed(month))

    def reopen(self):
        month = self.draw.choice(MONTHS[:-1])
        assert reopen(self.site, month) == (self.sent.pop(month, None) is not None)

    def printed(self, month):
        return texts(self.site, month, depth=1), texts(self.site, month, "physics", ["html"])

    def owed(self):
        """The cost of the jobs that are not refunded, by parent and user."""
        owed = Counter()
        for each in self.jobs:
            for day in range(each.start // DAY * DAY, each.end + 1, DAY):
                parent = [name for since, name in self.moves[each.account] if since <= day][-1]
                since = max(text for text in self.prices if at(text) <= day)
                price = Fraction(self.prices[since], 7)
                if parent == "arts":
                    price *= Fraction(self.factor)
                cost = price * each.cpus * seconds_run(each, day, day + DAY) / HOUR
                if each.state != "NODE_FAIL":
                    owed[parent, each.user] += cost
        return owed

    def check(self):
        for month, sent in self.sent.items():
            assert self.printed(month) == sent
        billed = rows(self.site, None, depth=1, since="2025-01-01", until="2025-04-30")
        owed = self.owed()
        net = amounts(billed, "account", "user")
        for key in {*owed, *net}:
            assert float(net.get(key, 0)) == pytest.approx(owed[key], abs=0.06)
        # To the cent, they are what `usage report` has, month by month.
        charges = [row for row in billed if not row["refund"]]
        reported = self.site.report("account,user,month", "cost", depth=1)
        assert amounts(charges, "account", "user", "for_month") == {
            tuple(key.split(",")): Decimal(repr(cost)) for key, cost in reported.items() if cost
        }
        for row in billed:
            if row["kind"] == "adjustment" and row["status"] == "provisional":
                passed = [month for month in MONTHS if row["for_month"] <= month < row["month"]]
                assert set(passed) <= set(self.sent)
        return {row["cause"] for row in billed}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SLURM_TEST_SEEDS", "4"))))
def test_in_any_order_closed_statements_stay_and_all_together_are_what_is_owed(stand_in, seed):
    world = World(stand_in, seed)
    changes = [world.late_record, world.correction, world.new_name, world.price_edit, world.purge]
    others = [world.new_factor, world.move, world.reparent, world.forced_sync, world.reopen]
    steps = [*changes, *others, world.close, world.close] * 2
    world.draw.shuffle(steps)
    causes = set()
    for step in (world.close, *steps):
        step()
        if step in changes:
            world.sync()
        causes |= world.check()
    assert len(causes) > 1


def test_only_a_closed_month_that_may_have_changed_is_priced_again(site, monkeypatch):
    priced = []
    lines_owed = months.lines_owed

    def noting(ledger, places, prices, month, *more):
        priced.append(month)
        return lines_owed(ledger, places, prices, month, *more)

    def months_priced():
        priced.clear()
        rows(site, "2025-03")
        return sorted(priced)

    monkeypatch.setattr(months, "lines_owed", noting)
    close(site, "2025-02")
    site.cluster.parents["new"] = "arts"
    site.usage["rates"] = [{"cpu_hour": 2}, {"since": "2025-03-05", "cpu_hour": 3}]
    site.sync("2025-03-12")
    assert months_priced() == ["2025-03"]
    site.sync("2025-03-13", since="2025-02-20")
    assert months_priced() == ["2025-02", "2025-03"]


def test_a_runaway_job_needs_force(site):
    site.stage(job("2025-02-20", None, state="RUNNING", id=9))
    site.cluster.forgotten = {9}
    sync(site)
    with pytest.raises(CollectorError, match=r"not closed.*runaway.*job 9"):
        close(site, "2025-02")


def test_nothing_is_credited_or_taken_back_in_another_currency(site, caplog):
    site.stage(job("2025-01-20", 3, "ann"))
    sync(site)
    close(site, "2025-02")
    site.usage["currency"] = "USD"
    site.stage(job("2025-03-31 14:00", 15, "bob", state="NODE_FAIL", id=5))
    site.sync("2025-04-01 00:30")
    site.sync("2025-04-20")
    assert lines(site, "2025-04", "physics", "amount", "currency") == [(10, "USD"), (-10, "USD")]
    assert "job 5 is not credited in 2025-04 for the hours that it paid in EUR" in caplog.text
    site.sync("2025-04-21", reprice=True)
    reopen(site, "2025-01")
    assert lines(site, "2025-01", "physics", "amount", "currency") == [(26, "USD")]
    assert "reopen 2025-02 too" in caplog.text


def test_a_price_for_a_tres_that_is_tracked_later_leaves_earlier_months_billable(site):
    site.sql("UPDATE usage_days SET shards_known = 0 WHERE day < '2025-03'")
    site.usage["rates"] = [{"cpu_hour": 2}, {"since": "2025-03-01", "shard_hour": 1}]
    assert lines(site, "2025-02", "physics", "amount") == [(2,)]
    assert site.report("account", "cost") == {"physics": 22}
    site.usage["rates"][1]["since"] = "2025-02-28"
    with pytest.raises(CollectorError, match="up to 2025-02-28; give that price a later"):
        rows(site, "2025-02")


def test_a_month_closed_with_no_currency_joins_those_that_have_one(stand_in):
    stand_in.usage["rates"] = {"cpu_hour": 1}
    stand_in.stage(job("2025-01-31", 48))
    stand_in.sync("2025-03-10", since="2025-01-01")
    close(stand_in, "2025-01")
    stand_in.usage["currency"] = "EUR"
    both = rows(stand_in, None, "physics", since="2025-01-01", until="2025-02-28")
    assert amounts(both, "currency") == {("EUR",): 48}
