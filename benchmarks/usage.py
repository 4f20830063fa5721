"""Syncs three years of job records from a real slurmdbd, with a summary for each, and reports.

Run as root, with the lab installed: `python -m benchmarks.usage`.
"""

from __future__ import annotations

import contextlib
import csv
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import date, timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import click
import yaml

from slurm_collectors.cli.program import spare_the_garbage_collector
from slurm_collectors.config import load
from slurm_collectors.model import job_summaries
from slurm_collectors.model.job_summaries import GpuSummary, JobSummary
from slurm_collectors.model.usage import Run
from slurm_collectors.sources.commands.accounting import Accounting
from slurm_collectors.sources.commands.sacct import FIELDS, sacct_command
from slurm_collectors.usage.days import Calendar, months_before
from slurm_collectors.usage.sync.run import sync
from tests.lab import history, mariadb, reference, roots
from tests.lab.cluster import Cluster

from .measure import peak_mb

DAYS = 1096
ACCOUNTS = 40
USERS_EACH = 15
PROGRAM = str(Path(sys.executable).parent / "slurm-collectors")
REPORTS = ("user", "account,user", "month,partition,gpu_type")
MEMORY_PER_CPU = 4000 * 1024**2
JOBS_PER_QUERY = 50_000


def stage(cluster: Any, records: int, start: int, end: int) -> float:
    """Spread jobs evenly over the span, with a step each, and return their GPU-hours."""
    accounts = [f"project{n}" for n in range(ACCOUNTS)]
    cluster.run(f"sacctmgr -i add account {','.join(f'school{n}' for n in range(5))}")
    cluster.sql(f"UPDATE {cluster.name}_event_table SET time_start = {start}")
    for number, account in enumerate(accounts):
        cluster.run(f"sacctmgr -i add account {account} parent=school{number % 5}")
        users = ",".join(f"{account}u{n}" for n in range(USERS_EACH))
        cluster.run(f"sacctmgr -i add user {users} account={account}")
    tres, qos, _ = history.identifiers(cluster)
    gpu = tres["gres/gpu"]
    a100 = tres["gres/gpu:a100"]
    h100 = tres["gres/gpu:h100"]
    jobs = f"{cluster.name}_job_table"
    steps = f"{cluster.name}_step_table"
    rows = cluster.sql(f"""{history.LENIENT}
        CREATE TEMPORARY TABLE people (n INT PRIMARY KEY) SELECT id_assoc, acct,
            row_number() OVER (ORDER BY id_assoc) - 1 AS n
            FROM {cluster.name}_assoc_table WHERE user LIKE 'project%';
        INSERT INTO {jobs} ({history.JOB_COLUMNS})
        SELECT seq, seq, id_assoc, 10000 + n, {qos["normal"]}, acct, if(gpus, 'gpu', 'cpu'),
            elt(1 + seq % 10, 3, 3, 3, 3, 3, 3, 3, 4, 5, 6), began - wait, began - wait, began,
            began + length, 0, cpus,
            concat('1=', cpus, ',2=', cpus * 4000, ',4=1,5=', cpus, if(gpus,
            concat(',{gpu}=', gpus, ',', if(seq % 2, {a100}, {h100}), '=', gpus), '')),
            NULL, 2880, 'c01'
        FROM (SELECT seq, {start} + seq * {end - start - 3 * 86400} DIV {records} AS began,
            60 + floor(pow(rand(1), 6) * 2 * 86400) AS length, 1 << floor(rand(20) * 6) AS cpus,
            floor(pow(10, rand(50000) * 5)) AS wait,
            greatest(0, floor(rand(300) * 8) - 3) AS gpus,
            floor(pow(rand(4000), 2) * {ACCOUNTS * USERS_EACH}) AS n
            FROM seq_1_to_{records} LIMIT {records}) AS drawn JOIN people USING (n);
        INSERT INTO {steps} ({history.STEP_COLUMNS}, step_name)
        SELECT job_db_inx, -5, 3, time_start, time_end,
            (time_end - time_start) * cpus_req DIV 2, 'batch' FROM {jobs};
        ANALYZE TABLE {jobs}, {steps};
        SELECT count(*), sum((time_end - time_start) * substring_index(tres_alloc, '=', -1)
            * (`partition` = 'gpu')) FROM {jobs}""")
    count, gpu_seconds = rows[-1]
    assert int(count) == records
    return float(gpu_seconds) / 3600


def write_summaries(cluster: Any, folder: Path, records: int) -> None:
    """Write what a node would have left of each job: it used half of its CPUs, memory and GPUs."""
    folder.mkdir(mode=0o700)
    for first_id in range(1, records + 1, JOBS_PER_QUERY):
        rows = cluster.sql(f"""
            SELECT id_job, id_user, time_start, time_end, cpus_req,
                substring_index(tres_alloc, '=', -1) * (`partition` = 'gpu')
            FROM {cluster.name}_job_table
            WHERE id_job >= {first_id} AND id_job < {first_id + JOBS_PER_QUERY}
            ORDER BY time_end""")
        lines_by_day: dict[str, list[bytes]] = {}
        for row in rows:
            summary = _summary(cluster.name, *(int(float(cell)) for cell in row))
            day = time.strftime(job_summaries.DAY_FOLDER_FORMAT, time.gmtime(summary.end))
            lines_by_day.setdefault(day, []).append(job_summaries.encode(summary))
        for day, lines in lines_by_day.items():
            (folder / day).mkdir(mode=0o700, exist_ok=True)
            with (folder / day / f"c01.0{job_summaries.FILE_SUFFIX}").open("ab") as file:
                file.writelines(lines)


def _summary(
    cluster: str, job: int, uid: int, start: int, end: int, cpus: int, gpus: int
) -> JobSummary:
    seconds = end - start
    cards = [GpuSummary(f"GPU-{n:036}", seconds, seconds / 2, 2**34) for n in range(gpus)]
    return JobSummary(
        format=job_summaries.FORMAT_VERSION,
        cluster=cluster,
        node="c01",
        job=job,
        cgroup=f"9d2c41f0-{job}",
        start=start,
        end=end,
        observed_seconds=seconds,
        samples=seconds // 60,
        uid=uid,
        cpus=cpus,
        cpu_seconds=cpus * seconds / 2,
        cpu_observed_seconds=seconds,
        memory_allocated_bytes=cpus * MEMORY_PER_CPU,
        memory_peak_bytes=cpus * MEMORY_PER_CPU // 2,
        oom_kills=0,
        gpus_allocated=gpus,
        gpus=tuple(cards),
    )


def time_sacct(cluster: Any, start: int, end: int, cpu_time: bool) -> float:
    """Return the seconds that sacct takes to print a sync's fields to /dev/null."""
    name, *argv = sacct_command(cluster.name, FIELDS, start, end, "|")
    command = [cluster.bin_dir / name, *argv]
    if not cpu_time:
        command.append("--allocations")
    began = time.monotonic()
    subprocess.run(command, env={"SLURM_TIME_FORMAT": "%s"}, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def backfill(config_path: str, first: date, parent: Connection) -> None:
    """Run a sync that stops before each window, while no sacct runs, until it is told to go on."""
    ask_sacct = Accounting.runs

    def wait_and_ask(accounting: Accounting, start: int, end: int) -> Iterator[Run]:
        parent.send(start)
        parent.recv()
        return ask_sacct(accounting, start, end)

    # As the program does before any command.
    spare_the_garbage_collector()
    with mock.patch.object(Accounting, "runs", wait_and_ask):
        sync(load(config_path), since=first)


def race(cluster: Any, config_path: str, first: date, cpu_time: bool) -> None:
    """Time the sync and sacct in turns, month by month, so that both meet the same load."""
    context = multiprocessing.get_context("spawn")
    here, there = context.Pipe()
    process = context.Process(target=backfill, args=(config_path, first, there), daemon=True)
    began = time.monotonic()
    calendar = Calendar("UTC")
    end = int(time.time())
    sacct_seconds = 0.0
    sync_mb = 0.0
    total_mb = 0.0
    process.start()
    threads = Path(f"/proc/{process.pid}/task")
    while process.is_alive():
        with contextlib.suppress(OSError):
            sync_mb = max(sync_mb, _peak(str(process.pid)))
            children = " ".join(file.read_text() for file in threads.glob("*/children")).split()
            total_mb = max(total_mb, sync_mb + sum(map(_peak, children)))
        if here.poll(0.02):
            first_of_month = calendar.day_of(here.recv()).replace(day=1)
            start = calendar.start(max(first, first_of_month))
            if start < end:
                sacct_seconds += time_sacct(cluster, start, end, cpu_time)
                end = start
            here.send(None)
    assert process.exitcode == 0
    sync_seconds = time.monotonic() - began - sacct_seconds
    print(f"sacct alone, a month at a time: {sacct_seconds:.1f} s")
    print(f"sync: {sync_seconds:.1f} s, {sync_seconds / sacct_seconds:.2f} times that")
    print(f"peak memory: {sync_mb:.0f} MB, and {total_mb:.0f} MB with sacct")


def _peak(pid: str) -> float:
    return peak_mb(Path(f"/proc/{pid}/status").read_text())


def time_command(*argv: str) -> tuple[float, str]:
    """Return the median seconds of five runs of the program, and its output."""
    times = []
    for _ in range(5):
        began = time.monotonic()
        output = subprocess.run([PROGRAM, *argv], check=True, capture_output=True, text=True).stdout
        times.append(time.monotonic() - began)
    return statistics.median(times), output


def time_single_jobs(config: tuple[str, str], has_summaries: bool) -> None:
    """Time `usage jobs` and `usage job` on last month, and check them against `usage report`."""
    month = ("--month", f"{months_before(date.today(), 1):%Y-%m}", *config)
    for sort in ("cpu_hours", "gpu_efficiency"):
        seconds, _ = time_command("usage", "jobs", "--top", "20", "--sort", sort, *month)
        print(f"a month's jobs --top 20, by {sort}: {seconds:.2f} s")

    seconds, output = time_command("usage", "jobs", "--format", "json", *month)
    runs = json.loads(output)
    print(f"all of a month's jobs: {seconds:.2f} s, {len(runs):,} rows")
    _, output = time_command("usage", "report", "--format", "json", *month)
    for column in ("cpu_hours", "gpu_hours"):
        listed = sum(run[column] for run in runs)
        reported = sum(row[column] for row in json.loads(output))
        assert abs(listed - reported) < 0.1, f"{listed} {column} listed, {reported} reported"
    if has_summaries:
        assert {run["measured_by"] for run in runs} == {"node"}

    job = runs[len(runs) // 2]["job"]
    seconds, _ = time_command("usage", "jobs", "--job", job, *config)
    print(f"jobs --job, over all time: {seconds:.2f} s")
    print(f"job: {time_command('usage', 'job', job, *config)[0]:.2f} s")


def measure(
    cluster: Any, folder: Path, records: int, cpu_time: bool, has_summaries: bool, keep_days: int
) -> None:
    first = date.today() - timedelta(DAYS)
    start = Calendar("UTC").start(first)
    end = int(time.time())
    staged = stage(cluster, records, start, end)
    usage = {"timezone": "UTC", "gpu_weights": {"a100": 209.1}, "cpu_time": cpu_time}
    usage["keep_jobs_days"] = keep_days
    priced = folder / "priced.yaml"
    rates = {"cpu_hour": 0.02, "gpu_hour": {"a100": 1.5, "h100": 3}}
    keys = {**cluster.config, "state_dir": str(folder), "usage": {**usage, "rates": rates}}
    if has_summaries:
        write_summaries(cluster, folder / "summaries", records)
        keys["job_summaries"] = str(folder / "summaries")
    priced.write_text(yaml.safe_dump(keys))
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({**keys, "usage": usage}))
    config = ("--config", str(path))
    race(cluster, str(path), first, cpu_time)
    print(f"the next sync: {time_command('usage', 'sync', *config)[0]:.1f} s")
    print(f"state file: {(folder / 'state.db').stat().st_size / 1e6:.0f} MB")
    for by in REPORTS:
        options = ("--since", str(first), "--by", by, "--format", "csv")
        seconds, output = time_command("usage", "report", *options, *config)
        rows = list(csv.DictReader(output.splitlines()))
        total = sum(float(row["gpu_hours"]) for row in rows)
        assert abs(total - staged) < 0.01, f"{total} GPU-hours reported, {staged} staged"
        print(f"report by {by}: {seconds:.2f} s, {len(rows):,} rows")
    with_cost = ("--config", str(priced))
    print(f"report by account, with cost: {time_command('usage', 'report', *with_cost)[0]:.2f} s")
    time_single_jobs(with_cost, has_summaries)
    today = date.today()
    year = ("--since", str(months_before(today, 12)), "--until", str(today - timedelta(today.day)))
    for name, days in (("a month", ()), ("a year", year)):
        seconds, page = time_command("usage", "review", *days, *with_cost)
        assert "Changes are from" in page
        print(f"review of {name}: {seconds:.2f} s, {len(page) / 1000:.0f} kB")
    print(f"collect --only usage: {time_command('collect', '--only', 'usage', *config)[0]:.2f} s")
    print(f"load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


@click.command(help=__doc__)
@click.option("--records", default=1_000_000, show_default=True, help="How many jobs.")
@click.option("--release", type=click.Choice(list(roots.RELEASES)), default="24.11")
@click.option("--cpu-time/--no-cpu-time", default=True, help="The setting usage.cpu_time.")
@click.option("--summaries/--no-summaries", default=True, help="A node's summary for each job.")
@click.option("--keep-jobs-days", default=400, help="The setting usage.keep_jobs_days.")
def main(records: int, release: str, cpu_time: bool, summaries: bool, keep_jobs_days: int) -> None:
    print(f"{records:,} records over {DAYS:,} days, Slurm {release}", flush=True)
    with (
        mariadb.MariaDB() as database,
        Cluster(roots.RELEASES[release], database, reference.LAYOUT) as cluster,
        tempfile.TemporaryDirectory() as folder,
    ):
        measure(cluster, Path(folder), records, cpu_time, summaries, keep_jobs_days)


if __name__ == "__main__":
    main()
