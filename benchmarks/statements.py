"""Writes statements for 1,000 accounts, and times trees of growing depth. It needs no Slurm.

Run `python -m benchmarks.statements`, with GNU time installed.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import click
import yaml

from slurm_collectors.config import load
from slurm_collectors.usage import account_tree
from slurm_collectors.usage.closing import close_month
from slurm_collectors.usage.days import Calendar, days_from, months_before
from slurm_collectors.usage.ledger.access import updating
from slurm_collectors.usage.ledger.records import Charge, DayStatus, Header, Weights
from slurm_collectors.usage.sync.daily_rows import rows_of

PROGRAM = str(Path(sys.executable).parent / "slurm-collectors")
LAST_DAY = date(2025, 12, 31)
MONTH = ("--month", "2025-12")
USERS_EACH = 3
DEPARTMENTS = 20
RATES = [
    {"cpu_hour": 0.02, "gpu_hour": {"a100": 1.5, "h100": 3}},
    {"account": "a1", "cpu_hour": 0.06},
    {"qos": "preempt", "factor": 0.5},
]


def tree_of(accounts: int, is_chain: bool) -> dict[str, str]:
    """Return each account's parent: the one before it, or else one of the first, or root."""
    parents = {}
    for number in range(accounts):
        if is_chain and number:
            parents[f"a{number}"] = f"a{number - 1}"
        elif not is_chain and number >= DEPARTMENTS:
            parents[f"a{number}"] = f"a{number % DEPARTMENTS}"
        else:
            parents[f"a{number}"] = account_tree.ROOT
    return parents


def job_of(dice: random.Random, number: int, account: str, midnight: int) -> Charge:
    gpus = dice.choice([(("", 0),), (("", 0),), (("a100", 1),), (("h100", 2),)])
    partition = "gpu" if gpus[0][0] else "cpu"
    user = f"{account}u{dice.randrange(USERS_EACH)}"
    owner = (partition, account, user, dice.choice(["normal", "normal", "preempt"]))
    job = Charge(str(number), str(midnight), midnight, owner, 8, gpus, is_running=False)
    job.seconds = dice.randrange(60, 80_000)
    job.wait = 0
    job.outcome = "node_failed" if dice.random() < 0.01 else "completed"
    job.jobs_ended = 1
    job.billing = 8
    job.memory_mib = 32_000
    job.nodes = 1
    return job


def write_site(folder: Path, parents: dict[str, str], closed_months: int) -> tuple[str, str]:
    """Write a ledger in which each account has a job a day, and a budget. Return its option."""
    calendar = Calendar("UTC")
    dice = random.Random(1)
    first = months_before(LAST_DAY, closed_months)
    synced = calendar.end(LAST_DAY)
    header = Header("big", calendar.name, first, [Weights(0, {})], synced)
    with updating(str(folder), wait=True) as ledger:
        assert ledger
        ledger.put(header)
        ledger.put(account_tree.updated(None, parents, first, reparent=True))
        for day in days_from(first, LAST_DAY):
            midnight = calendar.start(day)
            jobs = []
            for number, account in enumerate(parents, day.toordinal() * len(parents)):
                jobs.append(job_of(dice, number, account, midnight))
            status = DayStatus(synced, 0, len(jobs), is_complete=True, gpus_known=True)
            ledger.put_day(day, status, rows_of(jobs, header.weights), jobs)
    budgets = [{"account": name, "since": str(first), "cost": 5000} for name in parents]
    usage = {"rates": RATES, "currency": "EUR", "refund": "node_failed", "budgets": budgets}
    cli = {"bin_dir": str(folder), "slurm_conf": str(folder / "slurm.conf")}
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"state_dir": str(folder), "cli": cli, "usage": usage}))
    config = load(str(path))
    for months in range(closed_months, 0, -1):
        close_month(config, months_before(LAST_DAY, months))
    return "--config", str(path)


def measure(*argv: str) -> str:
    """Return the median seconds of three runs of `usage`, and its peak memory."""
    results = []
    for _ in range(3):
        began = time.monotonic()
        quiet = subprocess.DEVNULL
        # GNU time, since a child of this process would inherit its peak.
        with tempfile.NamedTemporaryFile("r") as peak:
            command = ["/usr/bin/time", "-f", "%M", "-o", peak.name, PROGRAM, "usage", *argv]
            subprocess.run(command, check=True, stdout=quiet, stderr=quiet)
            results.append((time.monotonic() - began, int(peak.read()) * 1024 / 1e6))
    seconds, _ = sorted(results)[1]
    return f"{seconds:.2f} s, {max(megabytes for _, megabytes in results):.0f} MB"


def time_statements(accounts: int, closed_months: int) -> None:
    print(f"{accounts:,} accounts, after {closed_months} closed months", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = write_site(folder, tree_of(accounts, is_chain=False), closed_months)
        everyone = ("statement", *MONTH, "--all", "--output", str(folder / "out"), *config)
        print(f"  all statements in HTML: {measure(*everyone)}")
        assert len(os.listdir(folder / "out")) == accounts
        print(f"  one statement: {measure('statement', *MONTH, '--account', 'a50', *config)}")
        print(f"  all budgets: {measure('budgets', '--until', str(LAST_DAY), *config)}")
        print(f"  a report of all time: {measure('report', *config)}")
        close_month(load(config[1]), LAST_DAY)
        print(f"  all statements in HTML, once closed: {measure(*everyone)}")


def time_chain(accounts: int) -> None:
    print(f"a chain of {accounts:,} accounts", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = write_site(folder, tree_of(accounts, is_chain=True), closed_months=1)
        everyone = ("statement", *MONTH, "--all", "--output", str(folder / "out"), *config)
        print(f"  all statements in HTML: {measure(*everyone)}")
        print(f"  report --depth 1: {measure('report', '--depth', '1', *config)}")


@click.command(help=__doc__)
@click.option("--accounts", default=1000, show_default=True, help="How many accounts.")
@click.option("--closed-months", default=11, show_default=True, help="Before the month billed.")
def main(accounts: int, closed_months: int) -> None:
    time_statements(accounts, closed_months)
    for length in (accounts // 10, accounts, 3 * accounts):
        time_chain(length)
    print(f"load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
