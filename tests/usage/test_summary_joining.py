"""A node's summary finds its run, counts once, and covers only what was observed."""

import itertools

import pytest

from slurm_collectors.model.job_summaries import GpuSummary

from .site import DAY, HOUR
from .summaries import (
    MIB,
    NO_WASTE,
    NOON,
    START,
    WASTE_OF_ONE,
    add_folder,
    gpu_job,
    line,
    peaks,
    send,
    uses,
    warnings,
    waste,
)


@pytest.fixture
def site(stand_in):
    return add_folder(stand_in)


def test_a_summary_gives_the_use_and_changes_no_bill(site):
    site.stage(gpu_job())
    site.sync(NOON)
    bill = site.tables()
    assert (uses(site), waste(site)) == ([None], NO_WASTE)

    send(site, line(oom_kills=0))
    site.sync(NOON)
    (use,) = uses(site)
    assert (use.measured_by, use.memory_peak_bytes, use.oom_kills) == ("node", 250 * MIB, 0)
    assert (use.cpu_used_seconds, use.cpu_measured_seconds) == (HOUR, 4 * HOUR)
    assert (waste(site), site.tables()) == (WASTE_OF_ONE, bill)

    site.sync(NOON, since="2025-01-01", force=True)
    assert (waste(site), site.tables()) == (WASTE_OF_ONE, bill)


def test_a_summary_that_comes_after_its_day_is_final(site):
    site.stage(gpu_job())
    site.sync("2025-02-20")
    send(site, line(), name="2025-02-21/n1.0.jsonl")
    site.sync("2025-02-21 12:00")
    assert waste(site) == WASTE_OF_ONE


def test_a_summary_waits_for_a_backfill_after_its_file_is_gone(site):
    site.stage(gpu_job())
    path = send(site, line())
    site.sync("2025-05-01")
    site.sync("2025-05-09")
    assert (path.exists(), waste(site)) == (False, NO_WASTE)
    site.sync("2025-05-09", since="2025-02-01")
    assert waste(site) == WASTE_OF_ONE


def test_more_waiting_summaries_than_one_page(site, monkeypatch):
    monkeypatch.setattr("slurm_collectors.usage.summaries.joining.PAGE", 2)
    send(site, *(line(job_id, node=node) for job_id in range(1, 6) for node in ("n1", "other")))
    site.sync(NOON)
    site.stage(*(gpu_job(job_id) for job_id in range(1, 6)))
    site.sync(NOON)
    assert waste(site) == tuple(5 * figure for figure in WASTE_OF_ONE)


@pytest.mark.parametrize("sync_between", [False, True])
def test_resends_other_agents_and_interim_summaries_count_once_in_any_order(site, sync_between):
    interim = line(seconds=600, is_running=True, memory_peak_bytes=100 * MIB)
    other_agent = line(start=START + 3, seconds=HOUR - 50, cgroup=f"boot-{START}")
    orders = list(itertools.permutations([interim, line(), other_agent]))
    site.stage(*(gpu_job(job_id) for job_id in range(1, 7)))
    for step in (0, 1, 2, 0, 1, 2):
        for job_id, order in enumerate(orders, 1):
            send(site, order[step].replace(b'"job":7', b'"job":%d' % job_id))
        if sync_between:
            site.sync(NOON)
    site.sync(NOON)
    assert waste(site) == tuple(6 * figure for figure in WASTE_OF_ONE)


def test_cgroups_that_follow_each_other_add_up_and_the_gap_is_not_measured(site):
    site.stage(gpu_job())
    send(site, line(seconds=600), line(start=START + 1800, seconds=1200, memory_peak_bytes=MIB))
    site.sync(NOON)
    assert waste(site) == (2 * 1800, 900, 1000 * 1800, 250 * 1800)


@pytest.mark.parametrize("clock_error", [-100, 0, 100])
def test_each_run_of_a_requeued_job_and_a_reused_id_has_its_own(either_site, clock_error):
    site = add_folder(either_site)
    starts = [START, START + HOUR + 120, START + 20 * DAY]
    site.stage(gpu_job(state="REQUEUED"), *(gpu_job(start=start) for start in starts[1:]))
    for number, start in enumerate(starts, 1):
        # An old kernel gives each cgroup the same inode.
        figures = {"memory_peak_bytes": number * MIB, "cluster": site.cluster.name}
        send(site, line(start=start + clock_error, cgroup="same", **figures))
    site.sync("2025-02-25")
    assert peaks(site) == [1, 2, 3]


@pytest.mark.parametrize("first_run_has_ended", [False, True])
def test_a_summary_of_a_run_that_slurmdbd_has_yet_to_hear_of(site, first_run_has_ended):
    site.stage(gpu_job(hours=None, state="RUNNING"))
    if first_run_has_ended:
        site.finish(7, "2025-02-01 11:00")
    send(site, line(start=START + HOUR + 10, seconds=600))
    site.sync("2025-02-01 11:15")
    assert peaks(site) == [None]

    site.finish(7, "2025-02-01 11:00")
    site.stage(gpu_job(start=START + HOUR + 10, hours=1 / 6))
    site.sync("2025-02-01 11:30")
    assert peaks(site) == [None, 250]


def test_a_runaway_record_does_not_claim_a_later_runs_summary(site):
    site.stage(gpu_job(start=START - 5 * HOUR, hours=None, state="RUNNING"), gpu_job())
    send(site, line())
    site.sync(NOON)
    assert peaks(site) == [None, 250]


def test_a_summary_waits_for_a_run_that_is_longer_than_runs_are_kept(site):
    site.usage["keep_jobs_days"] = 1
    site.stage(gpu_job(hours=None, state="RUNNING"))
    send(site, line())
    site.sync("2025-02-05")
    site.finish(7, "2025-02-05 01:00")
    site.sync("2025-02-05 03:00")
    assert waste(site) == WASTE_OF_ONE


def test_more_jobs_than_fit_in_one_statement(site):
    site.stage(*(gpu_job(job_id) for job_id in range(1, 1102)))
    site.sync("2025-02-20")
    send(site, *(line(job_id) for job_id in range(1, 1102)))
    site.sync("2025-02-20")
    assert waste(site) == tuple(1101 * figure for figure in WASTE_OF_ONE)


def test_a_short_job_on_a_node_whose_clock_is_ahead(site):
    site.stage(gpu_job(hours=1 / 60))
    send(site, line(start=START + 200, seconds=60))
    site.sync("2025-02-01 10:30")
    site.sync(NOON)
    assert peaks(site) == [250]


@pytest.mark.parametrize("other", [{"node": "n2"}, {"job_id": 8}, {"start": START - 2 * HOUR}])
def test_a_summary_of_another_node_job_or_time_joins_nothing(site, other):
    site.stage(gpu_job())
    send(site, line(**other))
    site.sync("2025-02-01 20:00")
    assert (uses(site), waste(site)) == ([None], NO_WASTE)
    assert "1 of the last day's job summaries fit no job" in warnings(site)[-1]


def test_tasks_of_an_array_and_parts_of_a_heterogeneous_job(either_site):
    site = add_folder(either_site)
    site.stage(gpu_job(7, array=(7, 2)), gpu_job(8, array=(7, 1)), gpu_job(21, het=(20, 1)))
    for job_id in (7, 8, 21):
        send(site, line(job_id, memory_peak_bytes=job_id * MIB, cluster=site.cluster.name))
    site.sync(NOON)
    assert [peaks(site, name) for name in ("7_2", "7_1", "20+1")] == [[7], [8], [21]]


def test_a_node_that_sent_nothing_is_neither_idle_nor_used(site):
    site.stage(gpu_job(nodes="n[1-2]", cpus=8, memory=2000, gpus={"a100": 4}))
    send(site, line())
    site.sync(NOON)
    assert waste(site) == WASTE_OF_ONE
    assert uses(site)[0].cpu_measured_seconds == 4 * HOUR
    (warning,) = warnings(site)
    assert "1 of the 2 nodes that ran jobs in the last day sent no summary of any: n2 ->" in warning

    send(site, line(node="n2"), name="2025-02-01/n2.0.jsonl")
    site.sync(NOON)
    assert (waste(site), peaks(site)) == (tuple(2 * figure for figure in WASTE_OF_ONE), [500])
    assert warnings(site) == []


def test_doctor_does_not_miss_summaries_of_short_or_recent_jobs(site):
    site.stage(gpu_job(hours=0.1), gpu_job(8, hours=1.5, nodes="n2"))
    site.sync(NOON)
    assert warnings(site) == []


@pytest.mark.parametrize("size", [None, 256_000 * MIB])
def test_nodes_whose_cgroups_do_not_have_the_size_of_the_allocation(site, size):
    site.stage(gpu_job(nodes="n[1-2]", cpus=8, memory=2000, gpus={}))
    unconfined = {"cpus": size and 64, "memory_allocated_bytes": size}
    send(site, line(**unconfined))
    site.sync(NOON)
    assert (waste(site), uses(site)[0].cpu_measured_seconds) == (NO_WASTE, 0)

    send(site, line(node="n2", **unconfined))
    site.sync(NOON)
    assert waste(site) == (0, 0, 2000 * HOUR, 500 * HOUR)
    assert uses(site)[0].cpu_measured_seconds == 8 * HOUR


def test_what_a_node_did_not_measure(site):
    site.stage(gpu_job())
    one_card = (GpuSummary("GPU-a", 600, 600),)
    send(site, line(observed_seconds=1200, gpus=one_card))
    site.sync(NOON)
    assert waste(site) == (600, 600, 1000 * 1200, 250 * 1200)
    # The kernel went on counting while the agent was down.
    assert uses(site)[0].cpu_measured_seconds == 4 * HOUR


@pytest.mark.parametrize(("in_sacct", "expected"), [(100, HOUR), (HOUR + 60, HOUR + 60)])
def test_cpu_time_is_the_larger_of_saccts_and_the_nodes(site, in_sacct, expected):
    site.stage(gpu_job(steps=((START, START + HOUR, in_sacct),)))
    send(site, line())
    site.sync(NOON)
    assert uses(site)[0].cpu_used_seconds == expected


def test_a_suspended_job_is_measured_only_for_the_time_that_is_charged(site):
    site.stage(gpu_job(suspended=((START + 600, START + 2400),)))
    send(site, line())
    site.sync(NOON)
    assert waste(site) == (HOUR, 1800, 1000 * 1800, 250 * 1800)


def test_a_resized_job_gives_its_longest_run_a_share(site):
    site.stage(gpu_job(hours=0.25, state="RESIZING"), gpu_job(start=START + 900, hours=0.75))
    send(site, line())
    site.sync(NOON)
    assert peaks(site) == [None, 250]
    assert waste(site) == pytest.approx([0.75 * figure for figure in WASTE_OF_ONE], abs=1)
