"""Lists, made-up names and absurd requests."""

import random
from collections import Counter
from operator import attrgetter

import pytest

from slurm_collectors.metrics import workload
from slurm_collectors.metrics.spread import spread
from slurm_collectors.model.jobs import JobGroup, Resources
from slurm_collectors.sources.commands.jobs import _JOINER

from ..staging import NOW, job, node, partition, stage
from ..support import MIB, column, fields, replay, select


def points_of(folder, *jobs, sections="nodes,jobs", limit=5000, **answers):
    answers.setdefault("nodes", [node(gres="gpu:a100:4")])
    recording = stage(folder, jobs=jobs, **answers)
    return replay(recording, sections=sections, max_series_per_tag=limit)


def test_a_job_counts_once_in_each_qos(tmp_path):
    typed = ("high,low", "HIGH", "low,,high,High")
    points = points_of(tmp_path, *(job("PENDING", qos=qos) for qos in typed))
    assert column(points, "slurm_qos", "qos", "jobs_pending") == {"high": 3, "low": 2}
    assert fields(points, "slurm_cluster")["jobs_pending"] == 3


def test_a_job_names_at_most_8_qos(tmp_path):
    points = points_of(tmp_path, job("PENDING", qos=",".join(f"q{n}" for n in range(200))))
    names = [*(f"q{n}" for n in range(8)), "_other"]
    assert column(points, "slurm_qos", "qos", "jobs_pending") == dict.fromkeys(names, 1)


def test_long_names_are_cut_and_stay_apart(tmp_path):
    names = ["a" * 128, "a" * 1000 + "1", "a" * 1000 + "2"]
    points = points_of(tmp_path, *(job(account=name, qos=name) for name in names))
    for tag in ("account", "qos"):
        kept = column(points, f"slurm_{tag}", tag, "jobs_running")
        assert ([len(name) for name in kept], names[0] in kept) == ([128] * 3, True)


@pytest.mark.parametrize(("tag", "folded"), [("qos", 9), ("account", 9), ("partition", 8)])
def test_made_up_names_are_bounded(tmp_path, tag, folded):
    made_up = [job("PENDING", **{tag: f"x{n}"}) for n in range(10)]
    points = points_of(tmp_path, job(**{tag: "p"}), *made_up, limit=2)
    kept = {f"x{n}": 1 for n in range(10 - folded)}
    expected = {"p": 0, **kept, "_other": folded}
    assert column(points, f"slurm_{tag}", tag, "jobs_pending") == expected
    assert fields(points, "slurm_collector", section="jobs")["series_folded"] == folded


def test_a_job_counts_once_among_the_folded(tmp_path):
    jobs = [job(qos="z", tres="cpu=3"), job(qos="y", tres="cpu=2"), job("PENDING", qos="a,b,z")]
    points = points_of(tmp_path, *jobs, limit=1)
    assert column(points, "slurm_qos", "qos", "jobs_pending") == {"z": 1, "_other": 1}
    assert column(points, "slurm_qos", "qos", "cpus_running") == {"z": 3, "_other": 2}


def test_a_gpu_type_that_the_cluster_lacks_is_any(tmp_path):
    asked = ("gres/gpu:madeup=2", "gres/gpu:other=4", "gres/gpu=8", "gres/gpu:h100=1")
    points = points_of(tmp_path, *(job("PENDING", tres) for tres in asked))
    for field in ("pending", "pending_eligible"):
        assert column(points, "slurm_gpu_type", "type", field) == {"a100": 0, "h100": 1, "any": 14}


def test_reservations_in_a_list(tmp_path):
    row = "ReservationName={} StartTime=1 EndTime=2 Duration=1 Nodes=n1 NodeCnt=1 TRES=cpu=8"
    jobs = [job("PENDING", reservation="a,c,c,gone"), job(reservation="a,b"), job(reservation="c")]
    points = points_of(
        tmp_path, *jobs, sections="jobs,reservations", reservations=map(row.format, "abc")
    )
    pending = column(points, "slurm_reservation", "reservation", "jobs_pending")
    assert pending == {"a": 1, "b": 0, "c": 1}
    assert column(points, "slurm_reservation", "reservation", "cpus_running") == {"c": 1}


@pytest.mark.parametrize(
    "absurd", ["mem=9000000T", "mem=8789.06P", "mem=8?", "mem=18446744073709551614M", "cpu=4G"]
)
def test_an_absurd_amount_is_left_out_and_its_job_counts(tmp_path, absurd):
    points = points_of(tmp_path, job("PENDING", f"{absurd},gres/gpu=2"), job("PENDING"))
    cluster = fields(points, "slurm_cluster")
    assert [cluster[f"{x}_pending"] for x in ("jobs", "cpus", "gpus")] == [2, 1, 2]
    assert cluster["memory_pending_bytes"] == 1024 * MIB
    assert fields(points, "slurm_collector", section="jobs")["partial"] == 0


def test_no_sum_passes_64_bits(tmp_path):
    arrays = [job("PENDING", "mem=30P", tasks="1-1000", user=name) for name in "abc"]
    points = points_of(tmp_path, *arrays, limit=1)
    most = 2**63 - 1
    assert fields(points, "slurm_cluster")["memory_pending_bytes"] == most
    assert column(points, "slurm_user", "user", "memory_pending_bytes") == {
        "a": most,
        "_other": most,
    }


def random_group(rng):
    kinds = tuple((kind, rng.randint(1, 4)) for kind in "ab" if rng.random() < 0.4)
    cpus, memory, shards, mps = (rng.randrange(99) for _ in range(4))
    each = Resources(cpus, memory, sum(n for _, n in kinds), kinds, shards, mps)
    state = rng.choice(["pending", "pending", "running", "suspended"])
    reason = rng.choice(["Priority", "JobHeldUser"]) if state == "pending" else ""
    group = JobGroup(state, tuple(rng.sample("pqr", rng.randint(1, 3))), "u", "a", "q", "", each)
    group.reason = reason
    group.nodes = rng.choice([None, rng.randint(1, 99)])
    group.add(rng.randint(1, 5), 1, rng.choice([None, rng.randint(1, 99)]), 100)
    return group


def test_spreading_gives_each_name_the_sums_of_its_own_jobs():
    def summary(groups):
        return (
            workload.job_fields(groups, True, ("shards", "mps")),
            workload.wait_fields(groups, True, NOW),
            workload.gpus_by_type(groups),
            sum((Counter({group.reason: group.count}) for group in groups), Counter()),
        )

    rng = random.Random(2)
    for _ in range(100):
        jobs = [random_group(rng) for _ in range(rng.randrange(30))]
        groups, _ = spread(jobs, attrgetter("partitions"), 3)
        for name in "pqr":
            own = [group for group in jobs if name in group.partitions]
            assert summary(groups.get(name, [])) == summary(own)


def test_many_jobs_in_many_partitions_leave_each_a_few_groups_to_sum():
    rng, names = random.Random(3), [f"p{n}" for n in range(100)]
    jobs = [
        JobGroup(
            "pending", tuple(rng.sample(names, 100)), "u", "a", "q", "", Resources(n), "None", 1
        )
        for n in range(200)
    ]
    groups, _ = spread(jobs, attrgetter("partitions"), 0, names)
    assert {(len(each), *workload.totals(each)[:2]) for each in groups.values()} == {
        (2, 200, 19900)
    }


def test_waits_in_two_partitions_show_in_each(tmp_path):
    jobs = [job("PENDING", f"cpu={n}", partition="p,q", eligible=NOW - n) for n in (5, 9, 7)]
    points = points_of(tmp_path, *jobs, partitions=map(partition, "pq"))
    assert [p.fields["pending_oldest_seconds"] for p in select(points, "slurm_partition")] == [9, 9]


@pytest.mark.parametrize("partitions", ["p", "p,q"])
def test_a_partitions_largest_job_is_one_job_whoever_owns_it(tmp_path, partitions):
    # squeue joins a job's nodes to its state.
    jobs = [
        job(f"PENDING{_JOINER}{nodes}", f"cpu={cpus}", partition=partitions, user=user)
        for user, nodes, cpus in (("ann", 1, 8), ("bob", 4, 8), ("bob", 2, 9))
    ]
    points = points_of(tmp_path, *jobs, partitions=map(partition, "pq"))
    found = fields(points, "slurm_partition", partition="p")
    assert (found["pending_largest_nodes"], found["pending_largest_cpus"]) == (4, 9)


def test_of_idle_names_those_that_more_jobs_give_are_kept(tmp_path):
    jobs = [job("PENDING", qos="a"), *(job("PENDING", qos="b", user=name) for name in "xy")]
    points = points_of(tmp_path, *jobs, limit=1)
    assert column(points, "slurm_qos", "qos", "jobs_pending") == {"b": 2, "_other": 1}
