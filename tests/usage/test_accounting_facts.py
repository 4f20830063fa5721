"""How jobs are charged, on a real slurmdbd of each release."""

import time
from collections import Counter
from datetime import date

import pytest

from slurm_collectors.usage.sync import windows

from ..lab import history
from ..lab.daemon import wait_for
from ..lab.history import Job
from ..lab.roots import BULLSEYE
from .site import DAY, HOUR, at, job, random_jobs, seconds_run

A100 = {"a100": 1}


def test_jobs_that_span_days_are_requeued_or_still_run(any_site):
    any_site.stage(
        job("2025-01-31 22:00", 5, gpus={"a100": 4}, partition="months"),
        job("2025-02-01 01:00", 3, gpus={"a100": 2}, id=7, state="REQUEUED", partition="requeued"),
        job("2025-02-01 06:00", 1, gpus={"a100": 2}, id=7, partition="requeued"),
        job("2025-02-02 06:00", 2, gpus=A100, id=7, partition="wrapped"),
        job("2025-02-01 20:00", None, gpus=A100, state="RUNNING", partition="running"),
        job("2025-02-01 00:00", 24, gpus=A100, partition="midnights"),
    )
    for _ in range(2):
        any_site.sync("2025-02-03 06:00", since="2025-01-31")
        assert any_site.report("partition,day", "gpu_hours") == {
            "months,2025-01-31": 8,
            "months,2025-02-01": 12,
            "requeued,2025-02-01": 8,
            "wrapped,2025-02-02": 2,
            "running,2025-02-01": 4,
            "running,2025-02-02": 24,
            "running,2025-02-03": 6,
            "midnights,2025-02-01": 24,
            "midnights,2025-02-02": 0,
        }
    assert any_site.report("month", "gpu_hours") == {"2025-01": 8, "2025-02": 80}
    rows = any_site.report("partition")
    counts = {
        name: (row["jobs_started"], row["jobs_completed"], row["jobs_requeued"])
        for name, row in rows.items()
    }
    once = dict.fromkeys(("months", "wrapped", "midnights"), (1, 1, 0))
    assert counts == {**once, "requeued": (2, 1, 1), "running": (1, 0, 0)}


def test_suspended_time_comes_off_the_day_that_it_fell_on(any_site):
    def paused(name, start, hours, *pauses, **more):
        spans = [tuple(at(start) + n * HOUR if n else 0 for n in pause) for pause in pauses]
        return job(start, hours, gpus=A100, partition=name, suspended=spans, **more)

    any_site.stage(
        paused("within", "2025-02-01 08:00", 5, (1, 4)),
        paused("across", "2025-02-01 20:00", 10, (1, 2), (3, 7)),
        paused("still", "2025-02-01 20:00", None, (1, 2), (6, 0), state="SUSPENDED"),
        paused("resumed", "2025-02-02 20:00", None, (1, 6), state="RUNNING"),
    )
    any_site.sync("2025-02-03 06:00", since="2025-02-01")
    assert any_site.report("partition,day", "gpu_hours") == {
        "within,2025-02-01": 2,
        "across,2025-02-01": 2,
        "across,2025-02-02": 3,
        "still,2025-02-01": 3,
        "still,2025-02-02": 2,
        "resumed,2025-02-02": 1,
        "resumed,2025-02-03": 4,
    }


def test_a_suspension_that_was_purged_comes_off_the_end(each_site):
    pause = at("2025-02-01 21:00"), at("2025-02-01 23:00")
    each_site.stage(job("2025-02-01 20:00", 8, gpus=A100, suspended=[pause]))
    each_site.cluster.sql("DELETE FROM lab_suspend_table")
    each_site.sync("2025-02-03 06:00", since="2025-02-01")
    assert each_site.report("day", "gpu_hours") == {"2025-02-01": 4, "2025-02-02": 2}


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/London", "2025-03-30", 23),
        ("Europe/London", "2025-10-26", 25),
        ("America/Santiago", "2025-09-07", 23),  # That day has no midnight.
        ("Australia/Lord_Howe", "2025-04-06", 24.5),
    ],
)
def test_a_day_on_which_the_clocks_change(either_site, zone, day, hours):
    site = either_site
    site.usage["timezone"] = zone
    site.stage(job(at(day) - 3 * DAY, 7 * 24, gpus=A100))
    site.sync(history.stamp(at(day) + 3 * DAY), since=day)
    first, second, *_ = site.report("day", "gpu_hours").items()
    assert (first, second[1]) == ((day, hours), 24)


def test_late_records_count_once_on_the_days_when_they_ran(any_site):
    any_site.stage(job("2025-02-01 10:00", 1, gpus=A100))
    any_site.sync("2025-02-05 12:00", since="2025-02-01")
    any_site.stage(job("2025-02-01 23:00", 3, gpus=A100))
    for now in ("2025-02-06 12:00", "2025-02-06 13:00"):
        any_site.sync(now)
        assert any_site.report("day", "gpu_hours") == {"2025-02-01": 2, "2025-02-02": 2}


def test_outcomes_waits_and_cpu_time(any_site):
    start = at("2025-02-01 12:00")
    steps = [(start, start + HOUR, 4 * HOUR), (start + 2 * DAY, start + 2 * DAY + 60, 92 * HOUR)]
    states = ("FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "BOOT_FAIL")
    any_site.stage(
        job(start, 50, cpus=4, steps=steps, wait=800),
        *(job(start, 1, state=state, wait=100) for state in states),
        Job("user1", "physics", 0, start, state="CANCELLED", wait=5000),
        job(start, 1, "user2", "arts", qos="high"),
    )
    any_site.sync("2025-02-04 00:30", since="2025-02-01")
    rows = any_site.report("user,account,qos")
    assert rows["user2,arts,high"]["cpu_efficiency"] is None
    assert rows["user1,physics,normal"] == {
        **{"billing_hours": 0, "memory_gib_hours": 0, "shard_hours": 0, "cost": None},
        **{"node_hours": 50 + 6, "users_active": 1},
        **{"user": "user1", "account": "physics", "qos": "normal"},
        **{"cpu_hours": 206, "gpu_hours": 0, "gpu_weighted_hours": 0, "jobs_started": 7},
        **{"jobs_completed": 1, "jobs_failed": 1, "jobs_cancelled": 1, "jobs_timed_out": 1},
        **{"jobs_out_of_memory": 1, "jobs_node_failed": 2, "jobs_preempted": 1},
        **{"jobs_requeued": 0, "jobs_other": 0},
        "wait_mean_seconds": (800 + 6 * 100) / 7,
        "cpu_efficiency": 96 / 200,
    }


def test_jobs_that_slurm_itself_ran_resized_suspended_and_cancelled(each_site):
    cluster, forged = each_site.cluster, "=x|y\n9|9|9"
    cluster.queue_job("user1", "-H -p cpu,all --array=1-9:2")
    cluster.queue_job("user1", "--begin=now+3days")
    cluster.start_job("user2", "-A arts -p cpu -N2 -J resized")
    cluster.start_job("user3", "-p gpu --gres=gpu:a100:2 -J paused")
    cluster.start_job(4444, f"-p cpu -A '{forged}'")
    ids = dict(line.split() for line in cluster.run("squeue -h -o '%j %i'").splitlines())

    def slurmdbd_knows_both():
        # slurmctld sends a start record up to 5 s late. A job that changes before that is stored
        # under the name `allocation` for a while.
        names = cluster.run("sacct -aXnP -s R -S now-1hour -E now -o JobName").split()
        return {"resized", "paused"} <= set(names)

    wait_for(slurmdbd_knows_both, "the start records")
    time.sleep(2)
    cluster.run(f"scontrol update jobid={ids['resized']} NumNodes=1")
    for verb in ("suspend", "resume"):
        cluster.run(f"scontrol {verb} {ids['paused']}")
        time.sleep(1.1)
    cluster.run(["scancel", *cluster.run("squeue -h -o %A").split()])

    def records():
        asked = "-S now-1hour -E now -s CA,RS -o JobName,Submit,Start,End,ElapsedRaw"
        text = cluster.run(f"sacct -aDXnP {asked}", env={"SLURM_TIME_FORMAT": "%s"})
        rows = [line.split("|") for line in text.splitlines()]
        names = [row[0] for row in rows]
        return len(rows) == 6 and "allocation" not in names and rows

    rows = wait_for(records, "the six records")
    wait_for(lambda: time.time() > max(int(row[3]) for row in rows) + 1, "the next second")
    each_site.sync(since=str(date.fromtimestamp(time.time() - 2 * DAY)))
    report = each_site.report("user")
    never_ran = [report["user1"][key] for key in ("jobs_cancelled", "jobs_started", "cpu_hours")]
    assert never_ran == [5 + 1, 0, 0]
    assert report["user1"]["wait_mean_seconds"] is None
    before, after = [row for row in rows if row[0] == "resized"]
    start, resize, end = int(before[2]), int(before[3]), int(after[3])
    # 20.11 overwrites the first record's TRES with those after the resize.
    cpus = 1 if cluster.root == BULLSEYE else 2
    assert round(report["user2"]["cpu_hours"] * HOUR) == cpus * (resize - start) + (end - resize)
    assert (report["user2"]["jobs_started"], report["user2"]["jobs_cancelled"]) == (1, 1)
    ((_, _, start, end, elapsed),) = [row for row in rows if row[0] == "paused"]
    assert int(elapsed) < int(end) - int(start)
    assert round(report["user3"]["gpu_hours"] * HOUR) == 2 * int(elapsed)
    assert each_site.report("user,account", "jobs_cancelled")[f"4444,{forged}"] == 1
    assert set(each_site.report("partition")) == {"cpu", "gpu"}


def test_a_month_of_10000_jobs_agrees_with_sreport(each_site):
    start, end = at("2025-02-01"), at("2025-03-01")
    jobs = random_jobs(11_500, start - 2 * DAY, end + DAY)
    assert sum(start <= each.start < end for each in jobs) > 10_000
    each_site.stage(*jobs)
    history.roll_up(each_site.cluster, start, end)
    each_site.sync("2025-03-05", since="2025-01-30")
    text = each_site.cluster.run(
        "sreport -nP -T cpu,gres/gpu,billing,mem -t seconds cluster AccountUtilizationByUser"
        " start=2025-02-01 end=2025-03-01 format=Account,Login,TRESName,Used",
        env={"TZ": "UTC"},
    )
    rows = (line.split("|") for line in text.splitlines() if not line.startswith("root|"))
    theirs = {(account, user, tres): int(used) for account, user, tres, used in rows}
    # The one difference by design: sreport charges a suspended job for its GPUs.
    for each in jobs:
        for since, until in each.suspended:
            idle = sum(each.gpus.values()) * max(0, min(until, end) - max(since, start))
            for user in ("", each.user):
                theirs[each.account, user, "gres/gpu"] -= idle
    ours = {
        (row["account"], row.get("user", ""), tres): round(row[figure] * HOUR)
        for by in ("account", "account,user")
        for row in each_site.report(by, None, "2025-02-01", "2025-02-28").values()
        for tres, figure in (
            ("cpu", "cpu_hours"),
            ("gres/gpu", "gpu_hours"),
            ("billing", "billing_hours"),
        )
    }
    # A report's millionths of a GiB-hour are coarser than a MiB-second, so this asks the table.
    for user in ("user", "''"):
        query = f"SELECT account, {user}, 'mem', sum(memory_mib_seconds) FROM usage_monthly"
        rows = each_site.sql(f"{query} WHERE period = '2025-02' GROUP BY 1, 2")
        ours.update((row[:3], row[3]) for row in rows)
    assert ours == theirs
    assert len(ours) == 24
    memory = each_site.report("account", "memory_gib_hours", "2025-02-01", "2025-02-28")
    assert memory == {name: round(theirs[name, "", "mem"] / 1024 / HOUR, 6) for name in memory}


def test_the_totals_do_not_depend_on_the_windows(either_site, monkeypatch):
    site = either_site
    start, end = at("2025-02-01"), at("2025-02-04")
    jobs = random_jobs(400, start - DAY, end, seed=2)
    for each in jobs:
        each.steps = [(each.start, each.start + 1, 7), (each.end, each.end, 5)]
    site.stage(*jobs)
    site.usage["gpu_weights"] = {"a100": 0.37}
    results = []
    for length in (5 * HOUR + 7, 30 * DAY):
        for name in ("SHORTEST_WINDOW", "FIRST_WINDOW", "LONGEST_WINDOW"):
            monkeypatch.setattr(windows, name, length)
        site.sync("2025-02-04", since="2025-02-01", force=True)
        results.append(
            (site.tables(), site.sql("SELECT day, records FROM usage_days ORDER BY day"))
        )
    assert results[0] == results[1]
    expected = Counter()
    for each in jobs:
        for kind, count in each.gpus.items():
            expected[kind or "untyped"] += count * seconds_run(each, start, end) / HOUR
    assert site.report("gpu_type", "gpu_hours") == pytest.approx({"": 0, **expected}, abs=1e-5)
    cpu_hours = sum(each.cpus * seconds_run(each, start, end) for each in jobs) / HOUR
    assert site.report("month", "cpu_hours") == pytest.approx({"2025-02": cpu_hours}, abs=1e-5)
