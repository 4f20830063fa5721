"""`usage job`: its figures, and advice only where it follows from them."""

import csv
import io
import json

import pytest

from slurm_collectors import usage_job, usage_jobs
from slurm_collectors.cli.usage import command
from slurm_collectors.errors import ConfigError, UnknownJobError
from slurm_collectors.model.job_summaries import GpuSummary

from ..support import run_cli
from .site import DAY, HOUR, Site, at, job
from .summaries import MIB, START, add_folder, comment, line, send
from .test_released_ledgers import install

GIB = 1024 * MIB
LATER = "2025-02-03"
FITTED = "Its CPUs and memory fitted what it used."


@pytest.fixture
def site(stand_in):
    return add_folder(stand_in)


def held(job_id=7, start=START, hours=1, **more):
    """By default it holds 16 CPUs and 16 GiB on n1 for an hour, with a limit of two."""
    sizes = {"cpus": 16, "memory": 16 * 1024, "nodes": "n1", "limit": 120}
    return job(start, hours, id=job_id, **{**sizes, **more})


def used(job_id=7, start=START, seconds=HOUR, busy=15, peak=12, loads=(), **more):
    """A node's summary of `held`, with so many CPUs busy, GiB at the peak, and loads of GPUs."""
    gpus = [GpuSummary(f"GPU-{n}", seconds, load * seconds, GIB) for n, load in enumerate(loads)]
    figures = {
        "cpus": 16,
        "cpu_seconds": busy * seconds,
        "memory_allocated_bytes": 16 * GIB,
        "memory_peak_bytes": int(peak * GIB),
        "gpus": tuple(gpus),
    }
    return line(job_id, start, seconds, **{**figures, **more})


def synced(site, jobs, lines=(), now=LATER):
    site.stage(*jobs)
    send(site, *lines)
    site.sync(now, since="2025-02-01")


def advice(site, job_id=7):
    return usage_job(site.config(), job=job_id)["advice"]


def printed(site, capsys, *argv):
    command.main(["job", *argv, *map(str, site.options())], standalone_mode=False)
    return capsys.readouterr().out


def words(text):
    return [" ".join(each.split()) for each in text.splitlines()]


def test_a_job_on_two_nodes(either_site, capsys):
    site = add_folder(either_site)
    site.usage.update(rates={"cpu_hour": 0.1, "gpu_hour": 2}, currency="EUR")
    two_nodes = held(cpus=32, memory=32 * 1024, gpus={"a100": 4}, nodes="n[1-2]")
    lines = [used(loads=(0.9, 0), oom_kills=0), used(node="n2", busy=9, peak=8, loads=(0.5, 0))]
    synced(site, [two_nodes], lines)
    assert words(printed(site, capsys, "7")) == [
        "Job 7: completed",
        "User user1, account physics, QOS normal",
        "Partition gpu",
        "Held 32 CPUs, 32 GiB, 4 a100 GPUs on n[1-2]",
        "Started 2025-02-01 10:00 +00:00, after a wait of 00:01:00",
        "Ran for 01:00:00, with a limit of 02:00:00",
        "Charged 32.00 CPU-hours, 4.00 GPU-hours, cost 11.20 EUR",
        # 8 CPUs at 0.1 and 2.6 GPUs at 2.
        "Unused 6.00 EUR, of 11.20 EUR measured",
        "Measured by its nodes",
        "",
        "Resource held used share measured",
        "CPUs 32 24.00 on average 75% 100%",
        "memory 32 GiB 20 GiB sampled peak 62% 100%",
        "GPUs 4 1.40 on average 35% 100%",
        "",
        "Node observed CPUs busy memory sampled peak OOM kills",
        "n1 100% 16 15.00 16 GiB 12 GiB 0",
        "n2 100% 16 9.00 16 GiB 8 GiB -",
        "",
        "GPU node observed busy sampled peak",
        "GPU-0 n1 100% 90% 1 GiB",
        "GPU-1 n1 100% 0% 1 GiB",
        "GPU-0 n2 100% 50% 1 GiB",
        "GPU-1 n2 100% 0% 1 GiB",
        "",
        "It left 2 of its 4 GPUs idle: ask for 2, or have the program use them all.",
    ]
    assert json.loads(printed(site, capsys, "7", "--format", "json")) == usage_job(
        site.config(), job=7
    )
    rows = csv.DictReader(io.StringIO(printed(site, capsys, "7", "--format", "csv")))
    columns = ("job", "node", "cpus_busy", "memory_peak_bytes", "gpus_observed", "gpus_busy")
    assert [[row[name] for name in columns] for row in rows] == [
        ["7", "n1", "15.0", str(12 * GIB), "2", "0.9"],
        ["7", "n2", "9.0", str(8 * GIB), "2", "0.5"],
    ]


def test_time_that_nobody_observed_does_not_lower_the_mean(site, capsys):
    synced(site, [held(hours=10, gpus={"a100": 2})], [used(busy=8, loads=(1, 0.5))])
    lines = words(printed(site, capsys, "7"))
    assert "CPUs 16 8.00 on average 50% 10%" in lines
    assert "GPUs 2 1.50 on average 75% 10%" in lines


def test_a_suspension_lowers_no_mean(site):
    suspended = held(hours=2, gpus={"a100": 1}, suspended=((START + 60, START + 60 + HOUR),))
    # The node saw two hours, in one of which 8 CPUs and 80% of the GPU were busy.
    synced(site, [suspended], [used(seconds=2 * HOUR, busy=4, loads=[0.4])])
    (run,) = usage_job(site.config(), job=7)["runs"]
    (node,) = run["nodes"]
    assert (run["cpu_efficiency"], node["cpus_busy"]) == (0.5, 8)
    assert (run["gpu_efficiency"], node["gpus"][0]["efficiency"]) == (0.8, 0.8)


def test_a_job_seen_on_more_cards_than_it_held_counts_its_busiest(site):
    on_all_cards = used(seconds=HOUR, loads=(0, 0.8, 0, 0.1))
    synced(site, [held(hours=4, gpus={"a100": 1})], [on_all_cards])
    (row,) = usage_jobs(site.config())
    assert (row["gpu_efficiency"], row["gpu_measured_ratio"]) == (0.8, 0.25)


GPUS = {"gpus": {"a100": 4}}
TWO_NODES = {"nodes": "n[1-2]", "cpus": 32, "memory": 32 * 1024}
UNJUDGED = "Too little was measured to judge its CPUs and memory."
CASES = {
    "fits": (held(), [used()], [FITTED]),
    "one thread on each core": (held(), [used(busy=7.9)], [FITTED]),
    "few CPUs": (held(), [used(busy=2)], ["2.0 of its 16 CPUs busy on average: ask for 3,"]),
    "a CPU for each GPU": (held(**GPUS), [used(busy=1, loads=[1] * 4)], ["ask for 4, unless"]),
    "little memory": (held(), [used(peak=3)], ["peak of 3 GiB, and held 16 GiB: try --mem=4G."]),
    "very little memory": (held(), [used(peak=0.3)], ["try --mem=512M."]),
    "all the memory": (held(), [used(peak=16)], ["ask for --mem=20G to be safe."]),
    "long limit": (held(limit=1440), [used()], ["1-00:00:00: ask for --time=01:30:00,", FITTED]),
    "tight limit": (held(limit=61), [used()], ["--time=01:30:00 to be safe.", FITTED]),
    "no limit": (held(limit=None), [used()], [FITTED]),
    "idle GPU": (held(**GPUS), [used(loads=(1, 0, 0, 0))], ["3 of its 4 GPUs idle: ask for 1,"]),
    "no GPU used": (held(**GPUS), [used(loads=[0] * 4)], ["all of its 4 GPUs idle: see that"]),
    "starved GPUs": (held(**GPUS), [used(loads=[0.2] * 4)], ["busy for 20% of the time"]),
    "unseen GPUs": (held(**GPUS), [used(loads=[0.1])], [FITTED, "to judge its GPUs."]),
    "a process on cards that it did not hold": (
        held(gpus={"a100": 1}),
        [used(loads=(0, 0.9, 0))],
        ["Its CPUs, memory and GPUs fitted"],
    ),
    "memory is not scheduled": (held(memory=0), [used()], ["Its CPUs fitted what it used."]),
    "an idle and an unseen GPU": (
        held(**GPUS),
        [used(loads=(1, 0))],
        ["It left 1 of its 4 GPUs idle, and perhaps more.", "to judge its GPUs."],
    ),
    "idle node": (
        held(**TWO_NODES),
        [used(), used(node="n2", busy=0, peak=0.01)],
        ["It left 1 of its 2 nodes idle (n2)"],
    ),
    "the fullest node decides": (
        held(**TWO_NODES),
        [used(peak=4), used(node="n2", peak=1)],
        ["4 GiB on the fullest node, and held 32 GiB on 2 nodes: try --mem=5G."],
    ),
    "silent node": (held(**TWO_NODES), [used(busy=1, peak=1)], [UNJUDGED]),
    "unmeasured": (held(), [], [UNJUDGED]),
    "half observed": (held(), [used(seconds=HOUR // 2, busy=1, peak=1)], [UNJUDGED]),
    "few samples": (held(), [used(peak=1, samples=6)], ["CPUs fitted", "judge its memory."]),
    "sacct alone": (
        held(steps=[(START, START + HOUR, HOUR)]),
        [],
        ["1.0 of its 16 CPUs busy on average: ask for 2,", "judge its memory."],
    ),
    "short": (
        held(hours=0.1, limit=10, **GPUS),
        [used(seconds=360, busy=0, peak=1, loads=[0] * 4, samples=36)],
        ["too short to judge"],
    ),
    "out of memory": (
        held(state="OUT_OF_MEMORY", limit=1440),
        [used(busy=1, peak=1)],
        ["ask for more than its 16 GiB. No sample caught the peak"],
    ),
    "out of memory, unmeasured": (held(state="OUT_OF_MEMORY"), [], ["more than its 16 GiB."]),
    "a process was killed": (held(), [used(peak=1, oom_kills=1)], ["It ran out of memory:"]),
    "out of memory on one node": (
        held(state="FAILED", **TWO_NODES),
        [used(), used(node="n2", oom_kills=2)],
        ["out of memory on n2: ask for more than its 32 GiB in all.", "It failed, so"],
    ),
    "timed out": (
        held(state="TIMEOUT", limit=60),
        [used(busy=1, peak=1)],
        ["time limit of 01:00:00: ask for more time"],
    ),
    "timed out, idle": (held(state="TIMEOUT", limit=60), [used(busy=0)], ["but was idle"]),
    "timed out, with GPUs unseen": (
        held(state="TIMEOUT", limit=60, **GPUS),
        [used(busy=0)],
        ["ask for more time"],
    ),
    "failed": (held(state="FAILED", limit=1440), [used(busy=1, peak=1)], ["It failed, so"]),
    "cancelled with idle GPUs": (
        held(state="CANCELLED", **GPUS),
        [used(loads=(1, 0, 0, 0))],
        ["It was cancelled, so", "It left 3 of its 4 GPUs idle."],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_advice(site, capsys, case):
    run, lines, expected = CASES[case]
    synced(site, [run], lines)
    sentences = advice(site)
    assert len(sentences) == len(expected), sentences
    for sentence, part in zip(sentences, expected):
        assert part in sentence
    assert max(map(len, printed(site, capsys, "7").splitlines())) <= 80


def test_what_was_not_measured_is_not_shown_as_idle(site, capsys):
    synced(site, [held(gpus={"a100": 4}, **TWO_NODES)], [used(loads=[1])])
    lines = words(printed(site, capsys, "7"))
    assert {
        "CPUs 32 15.00 on average 94% 50%",
        "memory 32 GiB 12 GiB sampled peak - 50%",
        "GPUs 4 1.00 on average 100% 25%",
        "No summary came from n2.",
    } <= set(lines)
    assert any(each.startswith("3 of its 4 GPUs had no figures.") for each in lines)


def test_a_cgroup_as_large_as_its_node_is_not_taken_for_the_allocation(site):
    synced(site, [held(**TWO_NODES)], [used(cpus=64), used(node="n2", cpus=64)])
    (run,) = usage_job(site.config(), job=7)["runs"]
    assert [(node["cpus"], node["cpus_busy"]) for node in run["nodes"]] == [(None, 15)] * 2


def test_the_cgroups_of_one_node_add_up(site):
    first = used(seconds=900, busy=4, peak=9, loads=[1])
    second = used(start=START + 1200, seconds=1800, busy=1, peak=2, loads=[0.25])
    synced(site, [held(gpus={"a100": 1})], [first, second])
    (run,) = usage_job(site.config(), job=7)["runs"]
    (node,) = run["nodes"]
    assert (node["observed_ratio"], node["cpus_busy"]) == (0.75, 2)
    assert (node["memory_peak_bytes"], node["gpus"][0]["efficiency"]) == (9 * GIB, 0.5)


def test_a_summary_of_jobstats(site, capsys):
    stats = {"cpus": 16, "total_time": 15 * HOUR, "used_memory": 12 * GIB}
    stats["gpu_utilization"] = {"0": 80, "1": 0}
    synced(site, [held(gpus={"a100": 2}, comment=comment({"n1": stats}))])
    lines = words(printed(site, capsys, "7"))
    assert {"Measured by jobstats", "n1 100% 16 15.00 16 GiB 12 GiB"} <= set(lines)
    assert lines[-1].startswith("It left 1 of its 2 GPUs idle")


def test_a_requeued_job_is_judged_by_its_last_run_but_not_its_time(site, capsys):
    again = START + 2 * HOUR
    jobs = [held(state="REQUEUED", limit=1440), held(start=again, limit=1440)]
    synced(site, jobs, [used(busy=1), used(start=again)])
    lines = words(printed(site, capsys, "7"))
    assert lines[0] == "Job 7 has 2 runs: 1 requeued, 1 completed"
    assert "Started 2025-02-01 12:00 +00:00, after a wait of 00:01:00" in lines
    assert advice(site) == [
        "It ran more than once, so its last run does not show what time limit it needs.",
        FITTED,
    ]


def test_an_array_is_judged_by_the_task_that_needed_most(site, capsys):
    tasks = [held(100 + n, array=(100, n), limit=1440) for n in range(20)]
    lines = [used(100 + n, busy=1, peak=1) for n in range(19)] + [used(119, busy=4, peak=4)]
    synced(site, tasks, lines)
    cpus, memory, time, basis = advice(site, 100)
    assert "at most 4.0 of its 16 CPUs busy on average: ask for 5," in cpus
    assert "at most 4 GiB, and held 16 GiB: try --mem=5G" in memory
    assert "--time=01:30:00" in time
    assert basis == "That is from the 20 tasks that had completed."
    assert "`usage job 100` judges the whole array" in advice(site, "100_3")[-1]
    assert advice(site, 103) == advice(site, "100_3")
    screen = printed(site, capsys, "100")
    assert len(screen.splitlines()) < 24
    assert "--all adds 12 runs" in screen
    assert printed(site, capsys, "100", "--all").count("\nJob 100_") == 20


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"state": "OUT_OF_MEMORY"}, "Task 100_1 ran out of memory: ask for more."),
        ({"state": "TIMEOUT"}, "Task 100_1 reached the time limit: ask for more time."),
        ({"cpus": 8}, "Its tasks held different amounts, so each has its own advice."),
        ({}, UNJUDGED),
    ],
)
def test_one_task_can_rule_out_asking_for_less(site, other, expected):
    tasks = [held(100, array=(100, 0)), held(101, array=(100, 1), **other)]
    synced(site, tasks, [used(100, busy=1, peak=1)])
    assert advice(site, 100)[0] == expected
    assert "--mem" not in str(advice(site, 100))


def test_a_task_that_failed_after_an_oom_kill_rules_out_less_memory(site):
    tasks = [held(100, array=(100, 0)), held(101, array=(100, 1), state="FAILED")]
    synced(site, tasks, [used(100, peak=1), used(101, peak=1, oom_kills=1)])
    assert advice(site, 100) == [
        "Task 100_1 ran out of memory: ask for more.",
        "The tasks that were cut off may need more than those that completed.",
    ]


def test_each_component_has_its_own_advice(either_site):
    site = add_folder(either_site)
    components = [held(20, het=(20, 0)), held(21, het=(20, 1))]
    synced(site, components, [used(20), used(21, peak=3)])
    first, second = advice(site, 20)
    assert first == f"20+0: {FITTED}"
    assert second.startswith("20+1: It had a sampled peak of 3 GiB")
    assert advice(site, "20+1") == [second.removeprefix("20+1: ")]


def test_a_reused_id_shows_the_last_job_and_lists_the_others(site, capsys):
    earlier = [held(7, array=(7, 0)), held(8, array=(7, 1)), held(start=START + 60, user="user2")]
    synced(site, [*earlier, held(start=START + DAY)], [used(start=START + DAY)])
    figures = usage_job(site.config(), job=7)
    assert [(run["job"], run["user"]) for run in figures["earlier_runs"]] == [
        ("7_0", "user1"),
        ("7_1", "user1"),
        ("7", "user2"),
    ]
    assert [run["last_day"] for run in figures["runs"]] == ["2025-02-02"]
    assert figures["advice"] == [FITTED]
    assert "Earlier jobs with the id 7" in printed(site, capsys, "7")


def test_a_running_job_and_a_runaway(site, capsys, caplog):
    site.cluster.forgotten = {8}
    running = {"hours": None, "state": "RUNNING", "limit": None}
    synced(site, [held(7, **running), held(8, **running)], now="2025-02-02 10:00")
    caplog.clear()
    screen = printed(site, capsys, "7")
    assert "Job 7: running" in screen and "384.00 CPU-hours" in screen
    assert advice(site) == ["It was running at the last sync. Its use is shown once it has ended."]
    assert not caplog.messages
    advice(site, 8)
    assert "suspected runaway" in caplog.text


def test_a_job_that_never_started(site, capsys):
    cancelled = held(state="CANCELLED")
    cancelled.start = 0
    synced(site, [cancelled])
    assert words(printed(site, capsys, "7"))[-3:] == [
        "Ended 2025-02-01 11:00 +00:00",
        "",
        "It never started, so it used nothing.",
    ]


def test_tasks_that_were_cancelled_together_are_found_as_they_are_listed(site, capsys):
    cancelled = held(state="CANCELLED", array=(7, "[1-3,9%2]"))
    cancelled.start = 0
    synced(site, [cancelled])
    (listed,) = usage_jobs(site.config())
    assert listed["job"] == "7_[1-3,9%2]"
    assert usage_jobs(site.config(), job="7_[1-3,9%2],8") == [listed]
    assert printed(site, capsys, "7_[1-3,9%2]").startswith("Job 7_[1-3,9%2]: cancelled")


def test_a_job_that_began_before_the_ledger_says_what_its_charge_lacks(site, caplog):
    synced(site, [held(start="2025-01-31 22:00", hours=3)])
    assert usage_job(site.config(), job=7)["runs"][0]["cpu_hours"] == 16
    assert "the hours and the cost lack 32 CPU-hours" in caplog.text


def test_a_forgotten_job_has_its_charges(site, capsys):
    site.usage.update(keep_jobs_days=5, rates={"cpu_hour": 0.5})
    steps = [(START, START + 1, 120 * HOUR)]
    synced(site, [held(hours=30, steps=steps, array=(6, 1))], now="2025-02-20")
    lines = words(printed(site, capsys, "7"))
    assert lines[2] == "7 user1 2025-02-02 completed 480.00 240.00 25%"
    assert "usage.keep_jobs_days (5)" in advice(site)[0]
    with pytest.raises(UnknownJobError, match="only under its JobIDRaw"):
        advice(site, "6_1")


def test_ledgers_of_the_releases(tmp_path, ledger):
    site = Site(None, tmp_path / "released")
    site.folder.mkdir()
    install(site, "a00b3e2")
    (run,) = usage_job(site.config(), job=1)["runs"]
    # From noon on 20 January to the sync on 20 February, with 10 CPUs.
    assert (run["user"], run["cpus"], run["outcome"]) == ("user3", 10, None)
    assert run["cpu_hours"] == sum(row["cpu_hours"] for row in usage_jobs(site.config(), job=1))
    with pytest.raises(UnknownJobError):
        usage_job(ledger.config(), job=1)


def test_unknown_and_malformed_ids(ledger):
    done = run_cli("usage", "job", "99", *ledger.options(), status=1)
    assert "the ledger has no job 99" in done.stderr and not done.stdout
    for text in ("7.batch", "", "7,8", "-1", "7' OR 1", "\N{SUPERSCRIPT TWO}"):
        with pytest.raises(ConfigError, match="is not a job id"):
            usage_job(ledger.config(), job=text)


def test_names_stay_text(site, capsys):
    site.usage.update(rates={"cpu_hour": 1}, currency="\x1b[2J")
    names = {"user": "@ann", "account": "=1+1\n\x1b[2J", "partition": "\x07p"}
    synced(site, [held(state="REQUEUED", **names), held(start=START + DAY, **names)], [used()])
    assert all(each.isprintable() for each in printed(site, capsys, "7").split("\n"))
    row, _ = csv.DictReader(io.StringIO(printed(site, capsys, "7", "--format", "csv")))
    assert (row["user"], row["account"]) == ("'@ann", "'=1+1\n\x1b[2J")


def test_a_wide_job_fits_the_screen_with_its_extremes(site, capsys):
    wide = held(nodes="n[1-100]", cpus=1600, memory=1600 * 1024)
    lines = [used(node=f"n{n}", busy={50: 1, 60: 16}.get(n, 10)) for n in range(1, 101)]
    synced(site, [wide], lines)
    screen = words(printed(site, capsys, "7"))
    assert len(screen) < 30
    assert {"n50 100% 16 1.00 16 GiB 12 GiB", "n60 100% 16 16.00 16 GiB 12 GiB"} <= set(screen)
    assert len(printed(site, capsys, "7", "--all").splitlines()) > 100


def test_a_job_through_a_change_of_rates(site):
    site.usage["rates"] = [{"cpu_hour": 1}, {"since": "2025-02-02", "cpu_hour": 3}]
    start = at("2025-02-01 21:00")
    synced(site, [held(start=start, hours=4)], [used(start=start, seconds=4 * HOUR, busy=4)])
    (run,) = usage_job(site.config(), job=7)["runs"]
    assert (run["cost"], run["cost_measured"], run["cost_unused"]) == (96, 96, 72)
