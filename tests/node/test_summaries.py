"""What a job's summary says. The tree's jobs hold 4 CPUs and 1,000 MiB; samples are 60 s apart."""

import functools
import itertools
import random
import sys
import time
import types

import pytest

from slurm_collectors.errors import ConfigError
from slurm_collectors.model.job_summaries import (
    GpuSummary,
    JobSummary,
    decode,
    encode,
    merge_same_cgroup,
)
from slurm_collectors.sources.node import host

from ..support import MIB
from .summaries import make_folder
from .test_gpus import card
from .tree import SCOPE

BOOTED = 1_800_000_000


@pytest.fixture(autouse=True)
def node(tree, monkeypatch):
    """It has been collected once, at an uptime of 1,061 s. Its summaries stay in the outbox."""
    clock = types.SimpleNamespace(time=lambda: BOOTED + tree.clock, monotonic=time.monotonic)
    monkeypatch.setattr(host, "time", clock)
    outbox = "slurm_collectors.sources.node.summaries.outbox.Outbox"
    monkeypatch.setattr(f"{outbox}.deliver_if_due", lambda *_: None)
    tree.keys["job_summaries"] = str(make_folder(tree.folder))
    tree.by = []
    tree.scope()
    tree.collect()


def start(tree, job=7, step="batch", uid=70001, after=20, gpus="", cards="", **use):
    """A job starts `after` seconds past the last sample. Its process has the pid 100 + `job`."""
    tree.clock += after
    tree.prolog(job, uid, SLURM_JOB_GPUS=gpus, CUDA_VISIBLE_DEVICES=cards)
    tree.clock -= after
    tree.process(100 + job, f"{tree.job(job, **use)}/step_{step}/user/task_0", uid)


def sample(tree, job=7, **use):
    tree.job(job, **use)
    tree.collect()


def end(tree, *jobs):
    for job in jobs or [7]:
        tree.remove(f"{SCOPE}/job_{job}")
    tree.collect()
    return written(tree)


def written(tree):
    file = tree.folder / "state/job-summaries.waiting"
    return [decode(line) for line in file.read_bytes().splitlines()] if file.exists() else []


def cpu(summary):
    return summary.cpu_seconds, summary.cpu_observed_seconds


def test_a_job_is_summed_up_to_its_last_sample(tree):
    start(tree)
    inode = (tree.root / SCOPE / "job_7").stat().st_ino
    sample(tree, seconds=80, mib=100)
    sample(tree, seconds=200, mib=700, kills=1)
    sample(tree, seconds=260, mib=300, kills=2)
    assert not written(tree)
    assert end(tree) == [
        JobSummary(
            format=1,
            cluster="alpha",
            node="n1",
            job=7,
            uid=70001,
            cgroup=f"one-{inode}",
            start=BOOTED + 1081,
            end=BOOTED + 1241,
            observed_seconds=160,
            samples=3,
            cpus=4,
            cpu_seconds=260,
            cpu_observed_seconds=160,
            memory_allocated_bytes=1000 * MIB,
            memory_peak_bytes=700 * MIB,
            oom_kills=2,
        )
    ]
    assert tree.health["partial"] == 0
    assert len(written(tree.collect())) == 1


def test_summaries_add_no_series_and_cost_nothing_when_off(tree):
    start(tree)
    tree.collect()
    with_summaries = [(point.measurement, point.tags, set(point.fields)) for point in tree.points]
    del tree.keys["job_summaries"]
    tree.collect()
    assert [(p.measurement, p.tags, set(p.fields)) for p in tree.points] == with_summaries
    assert end(tree) == []
    assert not list(tree.folder.glob("state/job-summaries*"))


def test_a_job_that_one_sample_saw_has_only_the_time_until_then(tree):
    start(tree, after=55, seconds=10)
    (summary,) = end(tree.collect())
    assert (cpu(summary), summary.observed_seconds, summary.samples) == ((10, 5), 5, 1)


def test_memory_is_not_observed_while_the_agent_is_down_but_cpu_time_is(tree):
    start(tree)
    sample(tree, seconds=40)
    tree.clock += 1000
    sample(tree, seconds=1100)
    (summary,) = end(tree)
    assert (cpu(summary), summary.observed_seconds) == ((1100, 1100), 40 + 60)


def test_an_agent_with_a_longer_interval_than_the_configs_is_not_taken_to_be_down(tree):
    tree.clock += 240
    start(tree.collect(), after=0)
    for _ in range(3):
        tree.clock += 240
        tree.collect()
    assert end(tree)[0].observed_seconds == 900


def test_a_job_that_ran_before_summaries_were_on_has_its_cpu_time_but_not_its_memory(tree):
    folder = tree.keys.pop("job_summaries")
    start(tree)
    sample(tree, seconds=40, mib=900)
    tree.keys["job_summaries"] = folder
    sample(tree, seconds=100)
    sample(tree, seconds=160)
    (summary,) = end(tree)
    assert cpu(summary) == (160, 160)
    assert (summary.observed_seconds, summary.memory_peak_bytes) == (60, 100 * MIB)


def test_more_cpu_time_than_the_job_can_have_used_is_not_observed(tree):
    start(tree)
    sample(tree, seconds=500)
    sample(tree, seconds=530)
    sample(tree, seconds=9000)
    assert cpu(end(tree)[0]) == (30, 60)


def test_a_figure_that_cannot_be_read_is_absent(tree):
    start(tree)
    for name in ("cpu.stat", "memory.stat", "memory.events"):
        (tree.root / SCOPE / "job_7" / name).unlink()
    (summary,) = end(tree.collect().collect())
    assert (cpu(summary), summary.observed_seconds) == ((None, 0), 0)
    assert (summary.memory_peak_bytes, summary.oom_kills) == (None, None)


@pytest.mark.parametrize("uid", [70001, 70002])
def test_a_requeued_run_or_a_reused_id_within_one_interval_has_its_own_summary(tree, uid):
    start(tree)
    sample(tree, seconds=100, mib=800)
    tree.remove(f"{SCOPE}/job_7")
    start(tree, uid=uid, after=50)
    sample(tree, seconds=5, mib=200)
    first, second = end(tree)
    assert (first.uid, cpu(first), first.memory_peak_bytes) == (70001, (100, 40), 800 * MIB)
    assert (second.uid, cpu(second), second.memory_peak_bytes) == (uid, (5, 10), 200 * MIB)
    assert second.start - first.end == 50
    assert first.cgroup != second.cgroup


def test_a_counter_that_falls_is_a_new_cgroup_with_the_old_inode(tree):
    start(tree)
    sample(tree, seconds=100, mib=800)
    start(tree, after=50)
    sample(tree, seconds=5, mib=200)
    assert [summary.memory_peak_bytes for summary in end(tree)] == [800 * MIB, 200 * MIB]


def test_the_time_between_an_allocations_steps_is_not_observed(tree):
    start(tree, step=0)
    sample(tree, seconds=40, mib=300)
    end(tree)
    # Steps 1 to 4 came and went unseen.
    tree.process(107, f"{tree.job(7, seconds=7)}/step_5/user/task_0", 70001)
    tree.collect()
    sample(tree, seconds=127)
    first, last = end(tree)
    assert (cpu(first), first.observed_seconds) == ((40, 40), 40)
    assert (cpu(last), last.observed_seconds) == ((120, 60), 60)
    assert (first.memory_peak_bytes, last.end - first.start) == (300 * MIB, 220)


@pytest.mark.parametrize("is_slurmd_back", [True, False])
def test_a_job_that_ran_when_the_node_died_is_summed_up_after_the_boot(tree, is_slurmd_back):
    start(tree)
    sample(tree, seconds=30)
    tree.write("proc/sys/kernel/random", boot_id="two")
    tree.clock = 2000
    if not is_slurmd_back:
        tree.remove(SCOPE)
    # With slurmd, the new boot's job has the same id and inode.
    (summary,) = written(tree.collect().collect())
    assert (cpu(summary), summary.end, summary.is_running) == ((30, 40), BOOTED + 1121, False)


def test_a_long_job_has_interim_summaries_which_count_once(tree):
    start(tree, after=0)
    for hour in range(1, 10):
        tree.clock += 3540
        sample(tree, seconds=hour * 1000)
    summaries = end(tree)
    hours = [(summary.cpu_observed_seconds / 3600, summary.is_running) for summary in summaries]
    assert hours == [(1, True), (2, True), (4, True), (8, True), (9, False)]
    assert functools.reduce(merge_same_cgroup, summaries) == summaries[-1]


def test_two_agents_count_a_job_once(tree, monkeypatch):
    start(tree, after=0)
    for turn in range(1, 7):
        monkeypatch.setattr(sys, "argv", [f"agent{turn % 2}"])
        sample(tree, seconds=turn * 30, mib=500 if turn == 3 else 100)
    end(tree)
    monkeypatch.setattr(sys, "argv", ["agent1"])
    summaries = written(tree.collect())
    assert len(summaries) == 2
    run = merge_same_cgroup(*summaries)
    assert (cpu(run), run.memory_peak_bytes) == ((180, 360), 500 * MIB)
    assert 300 <= run.observed_seconds <= 360


def test_a_job_whose_id_is_unknown_has_no_summary_and_the_section_says_so(tree, caplog):
    path = tree.job("s34SMAPKKR6F00")
    tree.collect().remove(path)
    assert "a job gets no summary" in caplog.text
    assert written(tree.collect()) == []


@pytest.mark.slow
def test_each_gpu_has_its_own_use_and_time(tree, driver):
    start(tree, gpus="0,1,2", cards="GPU-a,GPU-b,MIG-x")
    driver(card("a", (50, 50), 107), card("b"), card("c", mode="mig"))
    tree.collect()
    driver(card("a", (100, 100), 107), card("b", (255, 255)), card("c", mode="mig"))
    tree.collect()
    driver()
    (summary,) = end(tree.collect())
    assert summary.gpus_allocated == 3
    assert summary.gpus == (
        GpuSummary("GPU-a", 40 + 60, 20 + 60, 1000 * MIB),
        GpuSummary("GPU-b", 40, 0, 0),
    )


@pytest.mark.slow
def test_a_card_that_two_jobs_share_is_measured_for_neither(tree, driver):
    driver(card("a", (50, 50), 107))
    start(tree, 7, gpus="0", cards="GPU-a")
    start(tree, 8, gpus="0", cards="GPU-a")
    assert [summary.gpus for summary in end(tree.collect(), 7, 8)] == [(), ()]


@pytest.mark.slow
def test_a_wrong_guess_at_an_idle_card_does_not_give_a_job_two(tree, driver):
    start(tree, gpus="0", cards="0")
    driver(card("a"), card("b"))
    tree.collect()
    driver(card("a"), card("b", (100, 100), 107))
    assert end(tree.collect())[0].gpus == (GpuSummary("GPU-b", 100, 60, 1000 * MIB),)


GOOD = JobSummary(1, "alpha", "n1", 7, "one-5", 100, 200, 100, 2, gpus=(GpuSummary("a", 90, 45),))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"format":1', b'"format":2'),
        (b'"job":7', b'"job":-7'),
        (b'"job":7,', b""),
        (b'"end":200', b'"end":99'),
        (b'"end":200', b'"end":1e300'),
        (b'"observed_seconds":100', b'"observed_seconds":102'),
        (b'"busy_seconds":45', b'"busy_seconds":91'),
        (b"n1", b"n\xff"),
        (b"{", b" " * 20000 + b"{"),
        (b'"job"', b'"more":' + b"[" * 8000 + b',"job"'),
    ],
    ids=range(10),
)
def test_a_line_that_cannot_be_true_is_refused(old, new):
    assert decode(encode(GOOD)) == GOOD
    assert decode(encode(GOOD).replace(old, new, 1)) is None


def test_a_line_that_is_cut_off_or_damaged_never_raises():
    line = encode(GOOD).strip()
    assert [decode(line[:length]) for length in range(len(line))] == [None] * len(line)
    chance = random.Random(1)
    for _ in range(2000):
        damaged = bytearray(line)
        damaged[chance.randrange(len(line))] = chance.randrange(256)
        assert isinstance(decode(bytes(damaged)), (JobSummary, type(None)))


def test_order_and_repeats_do_not_change_what_is_merged():
    interim = JobSummary(1, "alpha", "n1", 7, "one-5", 100, 150, 50, 1, is_running=True)
    orders = itertools.permutations([GOOD, GOOD, interim])
    assert {functools.reduce(merge_same_cgroup, order) for order in orders} == {GOOD}


@pytest.mark.parametrize("folder", ["shared", "/a\nb"])
def test_the_folder_needs_a_full_path(tree, folder):
    tree.keys["job_summaries"] = folder
    with pytest.raises(ConfigError, match="job_summaries"):
        tree.collect()
