import pytest

from ..staging import NOW, job, node, partition, settings, stage
from ..support import MIB, column, fields, replay, select


def points_of(folder, *jobs, **answers):
    answers.setdefault("nodes", [node(gres="gpu:a100:4", used="gpu:a100:2")])
    return replay(stage(folder, jobs=jobs, **answers), sections=["nodes", "jobs"])


@pytest.mark.parametrize(
    ("tres", "gpus", "mib"),
    [
        ("cpu=1,mem=1.50G,gres/gpu=2,gres/gpu:a100=2", 2, 1536),
        ("cpu=1,mem=12000M,gres/gpu:a100=2", 2, 12000),
        ("cpu=1,mem=2T,gres/gpu=3,gres/gpu:a100=1", 3, 2 << 20),
        ("cpu=1,mem=500,gres/gpumem=16G,gres/gpuutil=90,gres/shard=4", 0, 500),
    ],
)
def test_tres(tmp_path, tres, gpus, mib):
    cluster = fields(points_of(tmp_path, job(tres=tres)), "slurm_cluster")
    assert (cluster["gpus_running"], cluster["memory_running_bytes"]) == (gpus, mib * MIB)


def test_untracked_gpus_are_unknown_not_zero(tmp_path):
    untracked = settings(AccountingStorageTRES="cpu,mem,node")
    points = points_of(tmp_path, job(), job("PENDING"), settings=untracked)
    assert fields(points, "slurm_cluster")["gpus_allocated"] == 2
    about_jobs = {"gpus_running", "gpus_pending", "gpus_pending_eligible", "gpus", "pending"}
    assert not about_jobs & {name for point in points for name in point.fields}


def test_a_cluster_without_gpus_has_zero(tmp_path):
    plain = settings(AccountingStorageTRES="cpu,mem,node", GresTypes="(null)")
    points = points_of(tmp_path, job(), settings=plain, nodes=[node()])
    assert fields(points, "slurm_user")["gpus_running"] == 0


@pytest.mark.parametrize(
    ("tasks", "count"), [("1-99:2%5", 50), ("7", 1), ("0-3,8,10-14:2", 8), ("0-4000000", 4_000_001)]
)
def test_pending_arrays_count_each_task(tmp_path, tasks, count):
    cluster = fields(points_of(tmp_path, job("PENDING", "cpu=2", tasks=tasks)), "slurm_cluster")
    assert (cluster["jobs_pending"], cluster["cpus_pending"]) == (count, 2 * count)


def test_a_cut_array_is_a_lower_bound_and_partial(tmp_path):
    points = points_of(tmp_path, job("PENDING", tasks="1,3,5,1..."))
    assert fields(points, "slurm_cluster")["jobs_pending"] == 3
    assert fields(points, "slurm_collector", section="jobs")["partial"] == 1


def test_a_job_in_two_partitions_counts_in_each_and_once_in_the_cluster(tmp_path):
    points = points_of(tmp_path, job("PENDING", partition="p,q"), partitions=map(partition, "pq"))
    assert column(points, "slurm_partition", "partition", "jobs_pending") == {"p": 1, "q": 1}
    assert fields(points, "slurm_cluster")["jobs_pending"] == 1


def test_states_are_base_states(tmp_path):
    words = [
        "RUNNING",
        "CONFIGURING",
        "SIGNALING",
        "COMPLETING",
        "SUSPENDED",
        "REQUEUE_HOLD",
        "NEW",
    ]
    points = points_of(tmp_path, *map(job, words))
    states = column(points, "slurm_job_state", "state", "jobs")
    assert states == {"running": 3, "completing": 1, "suspended": 1, "pending": 1, "other": 1}
    cluster = fields(points, "slurm_cluster")
    assert (cluster["cpus_running"], cluster["jobs_suspended"]) == (3, 1)


@pytest.mark.parametrize(
    ("text", "cause", "reason"),
    [
        ("ReqNodeNotAvail, UnavailableNodes:c06", "resources", "ReqNodeNotAvail"),
        (
            "Nodes required for job are DOWN, DRAINED or reserved"
            " for jobs in higher priority partitions",
            "resources",
            "Resources",
        ),
        ("Priority,JobArrayTaskLimit", "priority", "Priority"),
        ("None", "priority", "None"),
        ("QOSMaxGRESPerUser", "limit", "QOSMaxGRESPerUser"),
        ("AssocGrpCPURunMinutesLimit", "limit", "AssocGrpCPURunMinutesLimit"),
        ("DependencyNeverSatisfied", "dependency", "DependencyNeverSatisfied"),
        ("launch failed requeued held", "held", "JobHeldAdmin"),
        ("Reservation gone was deleted", "held", "ReservationDeleted"),
        ("Reservation", "deferred", "Reservation"),
        ("burst_buffer/lua: setup: a|b\nsecond line\nthird", "other", "BurstBufferOperation"),
        ("a sentence that no release has said", "other", "Other"),
    ],
)
def test_reasons_come_from_a_bounded_set(tmp_path, text, cause, reason):
    points = points_of(tmp_path, job("PENDING", reason=text), job())
    (point,) = select(points, "slurm_pending")
    assert (point.tags["cause"], point.tags["reason"]) == (cause, reason)
    health = fields(points, "slurm_collector", section="jobs")
    assert (health["rows"], health["partial"]) == (2, 0)


def test_waits(tmp_path):
    running = [job(submit=1, eligible=NOW - 100 - w, start=NOW - 100) for w in range(10, 101, 10)]
    pending = [
        job("PENDING", eligible=NOW - 300, reason="Priority", tasks="1-4"),
        job("PENDING", eligible=NOW - 20, reason="Resources"),
        job("PENDING", eligible=NOW - 9000, reason="QOSGrpCpuLimit"),
    ]
    cluster = fields(points_of(tmp_path, *running, *pending), "slurm_cluster")
    assert [cluster[f"running_wait_{x}_seconds"] for x in ("mean", "p50", "p90", "max")] == [
        55,
        50,
        90,
        100,
    ]
    assert (cluster["jobs_pending_eligible"], cluster["pending_oldest_seconds"]) == (5, 300)


def test_an_empty_queue_has_zeros_but_no_statistics(tmp_path):
    cluster = fields(points_of(tmp_path), "slurm_cluster")
    assert cluster["jobs_running"] == cluster["jobs_pending_eligible"] == 0
    assert not [name for name in cluster if name.endswith("_seconds")]


def test_users_without_a_passwd_entry_count_by_uid(tmp_path):
    owners = [("nobody", 7001), ("nobody", 7002), ("7003", 7003), ("nobody", 65534)]
    points = points_of(tmp_path, *(job(user=user, uid=uid) for user, uid in owners))
    assert set(column(points, "slurm_user", "user", "jobs_running")) == {
        "7001",
        "7002",
        "7003",
        "nobody",
    }


def test_text_in_a_name_sets_no_other_field(tmp_path):
    points = points_of(tmp_path, job(account='a|b, c="d" \udce9'))
    assert column(points, "slurm_account", "account", "cpus_running") == {'a|b, c="d" \\xe9': 1}
    assert column(points, "slurm_qos", "qos", "jobs_running") == {"normal": 1}


def test_a_bad_row_costs_no_other_and_is_logged_once(tmp_path, caplog):
    bad = ["garbage", job(tres="cpu=many"), job("PENDING", tasks="1-999999999")]
    points = points_of(tmp_path, job(), *bad, job())
    assert fields(points, "slurm_cluster")["jobs_running"] == 2
    health = fields(points, "slurm_collector", section="jobs")
    assert [health[x] for x in ("up", "partial", "rows", "rows_rejected")] == [1, 1, 2, 3]
    (message,) = caplog.messages
    assert "3 rejected" in message
    assert "garbage" in message


def test_nothing_but_bad_rows_is_a_failure_not_an_idle_cluster(tmp_path):
    points = points_of(tmp_path, "garbage")
    assert fields(points, "slurm_collector", section="jobs")["up"] == 0
    assert "jobs_running" not in fields(points, "slurm_cluster")


@pytest.mark.parametrize("ages", [(300, 20), (20, 300), (20, None, 300, 100)])
def test_among_like_jobs_the_oldest_sets_the_wait(tmp_path, ages):
    alike = [job("PENDING", eligible=NOW - age if age else "N/A") for age in ages]
    assert fields(points_of(tmp_path, *alike), "slurm_cluster")["pending_oldest_seconds"] == 300


def test_a_job_that_a_sibling_runs_is_no_job_here(tmp_path):
    points = points_of(tmp_path, job("REVOKED"))
    assert set(column(points, "slurm_job_state", "state", "jobs").values()) == {0}
    health = fields(points, "slurm_collector", section="jobs")
    assert (health["up"], health["partial"]) == (1, 0)


def test_an_unknown_state_is_flagged(tmp_path, caplog):
    points = points_of(tmp_path, job("A_NEW_STATE"))
    health = fields(points, "slurm_collector", section="jobs")
    assert (health["up"], health["partial"], health["rows_rejected"]) == (1, 1, 0)
    assert "A_NEW_STATE" in caplog.text


@pytest.mark.parametrize(("name", "gres"), [("shards", "shard"), ("mps", "mps")])
@pytest.mark.parametrize(
    ("tracked", "hardware", "shown"),
    [
        ("gres/{}", "gpu:a100:2,{}:a100:200", True),
        ("gres/{}:a100", "gpu:a100:2,{}:a100:200", True),
        ("gres/{}:h100", "gpu:a100:2,{}:a100:200", False),
        ("gres/{}", "gpu:a100:2", False),
        ("cpu", "gpu:a100:2", False),
        ("gres/{}", None, True),
        ("cpu", None, False),
    ],
)
def test_shards_and_mps_where_there_are_some_and_slurm_tracks_them(
    tmp_path, name, gres, tracked, hardware, shown
):
    tres = f"cpu=1,{tracked.format(gres)}=3"
    points = points_of(
        tmp_path,
        job(tres=tres),
        job("PENDING", tres, tasks="1-2"),
        nodes=[node(gres=hardware.format(gres)) if hardware else "garbage"],
        settings=settings(
            AccountingStorageTRES=f"gres/gpu,{tracked.format(gres)}", GresTypes=f"gpu,{gres}"
        ),
    )
    for level in ("cluster", "partition", "user", "account", "qos"):
        values = fields(points, f"slurm_{level}")
        ours = {k: n for k, n in values.items() if k.split("_")[0] in ("shards", "mps")}
        ours = {k: n for k, n in ours.items() if k.endswith(("_running", "_pending"))}
        assert ours == ({f"{name}_running": 3, f"{name}_pending": 6} if shown else {})
        assert values["gpus_running"] == 0


@pytest.mark.parametrize(
    ("gres", "tres", "gpus"),
    [("(null)", "cpu=1", 0), ("gpu:4", "cpu=1,gres/gpu=2", 2), ("gpu:4", "cpu=1", None)],
)
def test_without_the_settings_gpus_are_known_only_on_evidence(tmp_path, gres, tres, gpus):
    points = points_of(tmp_path, job(tres=tres), settings=[], nodes=[node(gres=gres)])
    assert fields(points, "slurm_cluster").get("gpus_running") == gpus


def test_wait_percentiles_are_by_nearest_rank(tmp_path):
    jobs = [job(submit=NOW - 500, eligible=NOW - 500, start=NOW - 500 + n) for n in range(101)]
    partition = fields(points_of(tmp_path, *jobs), "slurm_partition")
    waits = [partition[f"running_wait_{name}_seconds"] for name in ("mean", "p50", "p90", "max")]
    assert waits == [50, 50, 90, 100]


def test_owners_jobs_of_one_shape_add_up_and_stay_apart(tmp_path):
    jobs = [
        job("PENDING", user="ann", eligible="N/A", reason="Priority"),
        job("PENDING", user="bob", eligible=NOW - 300, reason="Priority"),
        job("PENDING", user="cy", eligible=NOW - 200, reason="Priority"),
        job(user="ann", start=NOW - 90),
        job(user="bob", start=NOW - 70),
    ]
    points = points_of(tmp_path, *jobs)
    for name in ("slurm_cluster", "slurm_partition", "slurm_qos"):
        found = fields(points, name)
        assert (found["jobs_pending"], found["pending_oldest_seconds"]) == (3, 300)
        assert (found["jobs_running"], found["running_wait_mean_seconds"]) == (2, 20)
    assert column(points, "slurm_user", "user", "jobs_pending") == {"ann": 1, "bob": 1, "cy": 1}


def test_the_cluster_adds_up_gpus_of_nodes_in_different_partitions(tmp_path):
    nodes = [
        node("a", "MIXED", "gpu:a100:4", "gpu:a100:1", "p", alloc=1),
        node("b", "MIXED", "gpu:a100:4", "gpu:a100:2", "p,q", alloc=1),
    ]
    points = points_of(tmp_path, nodes=nodes, partitions=map(partition, "pq"))
    found = fields(points, "slurm_gpu_type", type="a100")
    assert (found["allocated"], found["free"], found["free_max_per_node"]) == (3, 5, 3)
    assert fields(points, "slurm_partition_gpu_type", partition="q", type="a100")["free"] == 2
