"""The reference cluster's right answers, worked out from tests/lab/reference.py by arithmetic."""

import pytest

import slurm_collectors

from .lab.roots import ALL_RELEASES
from .support import MIB, column, fields, isolated, replay, select

SECTIONS = ["nodes", "jobs", "fairshare", "licenses", "reservations", "limits", "node_detail"]
KEYS = {"sections": SECTIONS, "breakdowns": [["user", "partition"], ["account", "cause"]]}
BUCKETS = ("configured", "allocated", "free", "stranded", "reserved", "unavailable")
# `make recordings` leaves format-1 and format-2 alone: they are what the releases wrote.
RECORDED = [f"recorded-{name}" for name in (*ALL_RELEASES, "format-1", "format-2")]
LIVE = [pytest.param(f"live-{name}", marks=pytest.mark.lab) for name in ALL_RELEASES]


@pytest.fixture(params=RECORDED + LIVE)
def points(request, tmp_path):
    kind, _, name = request.param.partition("-")
    if kind == "recorded":
        return replay(name, **KEYS)
    cluster = request.getfixturevalue("references")(name)
    return slurm_collectors.collect(isolated(tmp_path, **KEYS, **cluster.config))


def test_health_and_name(points):
    assert column(points, "slurm_collector", "section", "up") == dict.fromkeys(SECTIONS, 1)
    assert set(column(points, "slurm_collector", "section", "partial").values()) == {0}
    assert {point.tags["cluster"] for point in points} == {"lab"}
    assert len({point.timestamp for point in points}) == 1


def test_capacity(points):
    cluster = fields(points, "slurm_cluster")
    assert [cluster[f"cpus_{b}"] for b in BUCKETS] == [512, 127, 229, 0, 32, 124]
    assert [cluster[f"gpus_{b}"] for b in BUCKETS] == [21, 7, 8, 3, 0, 3]
    memory = [3_584_000, 227_552, 1_910_560, 566_272, 128_000, 751_616]
    assert [cluster[f"memory_{b}_bytes"] for b in BUCKETS] == [mib * MIB for mib in memory]
    assert (cluster["gpus_mig_configured"], cluster["gpus_mig_allocated"]) == (7, 2)
    assert (cluster["nodes_configured"], cluster["nodes_idle"]) == (12, 0)
    assert cluster["cpus_allocated_ratio"] == 127 / 512
    assert cluster["cpus_allocated_of_available_ratio"] == 127 / (512 - 124)


def test_gpu_types(points):
    a100 = fields(points, "slurm_gpu_type", type="a100")
    assert [a100[b] for b in BUCKETS] == [12, 5, 1, 3, 0, 3]
    assert (a100["free_max_per_node"], a100["pending"], a100["pending_eligible"]) == (1, 4, 4)
    assert fields(points, "slurm_gpu_type", type="any") == {"pending": 2, "pending_eligible": 0}
    assert fields(points, "slurm_partition_gpu_type", partition="gpu", type="a100") == a100
    assert not select(points, "slurm_partition_gpu_type", partition="cpu")


def test_jobs(points):
    cluster = fields(points, "slurm_cluster")
    names = ("jobs_running", "jobs_pending", "cpus_pending", "gpus_pending")
    assert [cluster[name] for name in names] == [8, 57, 117, 6]
    pending = column(points, "slurm_partition", "partition", "jobs_pending")
    assert pending == {"cpu": 55, "gpu": 2, "all": 1, "secret": 0, "empty": 0}
    cpus, gpus = (column(points, "slurm_user", "user", f"{x}_running") for x in ("cpus", "gpus"))
    assert cpus == {"user1": 40, "user2": 10, "user3": 72, "user4": 4, "root": 1}
    assert gpus == {"user1": 3, "user2": 2, "user3": 1, "user4": 1, "root": 0}
    accounts = column(points, "slurm_account", "account", "cpus_running")
    assert accounts == {"physics": 50, "bio.lab": 72, "arts": 4, "root": 1}
    assert column(points, "slurm_qos", "qos", "jobs_running") == {"high": 1, "normal": 7}
    assert fields(points, "slurm_job_state", state="pending") == {"jobs": 57}


def test_partitions(points):
    everything = fields(points, "slurm_partition", partition="all")
    assert (everything["cpus_allocated"], everything["cpus_running"]) == (127, 8)
    assert fields(points, "slurm_partition", partition="secret")["jobs_running"] == 1
    empty = fields(points, "slurm_partition", partition="empty")
    assert (empty["cpus_configured"], empty["up"]) == (0, 1)
    assert "cpus_allocated_ratio" not in empty


def test_why_jobs_wait(points):
    assert {
        (p.tags["cause"], p.tags["reason"]): p.fields["jobs"]
        for p in select(points, "slurm_pending")
    } == {
        ("held", "JobHeldUser"): 52,
        ("resources", "ReqNodeNotAvail"): 2,
        ("resources", "Resources"): 1,
        ("dependency", "Dependency"): 1,
        ("deferred", "BeginTime"): 1,
    }
    assert len(select(points, "slurm_partition_pending")) == 5 * 7
    held = fields(points, "slurm_partition_pending", partition="cpu", cause="held")
    assert held == {"jobs": 51, "cpus": 108, "gpus": 0, "memory_bytes": 51 * 1024 * MIB}
    cluster = fields(points, "slurm_cluster")
    assert [cluster[f"{x}_pending_eligible"] for x in ("jobs", "cpus", "gpus")] == [3, 6, 4]


def test_breakdowns(points):
    def by_pair(first, second, field):
        pairs = select(points, f"slurm_{first}_{second}")
        return {(p.tags[first], p.tags[second]): p.fields[field] for p in pairs if p.fields[field]}

    assert by_pair("user", "partition", "cpus_running") == {
        ("user1", "cpu"): 32,
        ("user1", "gpu"): 8,
        ("user2", "all"): 8,
        ("user2", "gpu"): 2,
        ("user3", "cpu"): 8,
        ("user3", "gpu"): 64,
        ("user4", "gpu"): 4,
        ("root", "secret"): 1,
    }
    # user1's array has 50 tasks, and user2's `twoparts` counts in both of its partitions.
    assert by_pair("user", "partition", "jobs_pending") == {
        ("user1", "cpu"): 52,
        ("user1", "gpu"): 1,
        ("user2", "all"): 1,
        ("user2", "cpu"): 2,
        ("user3", "cpu"): 1,
        ("user3", "gpu"): 1,
    }
    assert by_pair("account", "cause", "cpus_pending") == {
        ("physics", "held"): 50 * 2 + 8 + 1,
        ("physics", "resources"): 4 + 1,
        ("physics", "deferred"): 1,
        ("bio.lab", "resources"): 1,
        ("bio.lab", "dependency"): 1,
    }


def test_nodes(points):
    states = {k: n for k, n in column(points, "slurm_node_state", "state", "nodes").items() if n}
    assert states == {
        "allocated": 2,
        "mixed": 6,
        "draining": 1,
        "drained": 1,
        "down": 1,
        "reserved": 1,
    }
    assert (
        fields(points, "slurm_partition_node_state", partition="gpu", state="mixed")["nodes"] == 2
    )
    reasons = column(points, "slurm_node_problem", "node", "reason")
    assert reasons == {"a3": "won't boot | see ticket, 12", "c05": "disk", "c06": "psu"}
    a3 = fields(points, "slurm_node", node="a3")
    assert (a3["gpus_allocated"], a3["gpus_unavailable"], a3["cpus_allocated"]) == (1, 3, 4)
    assert (a3["state"], a3["partitions"]) == ("draining", "all,gpu")
    assert len(select(points, "slurm_node")) == 12


def test_fairshare(points):
    assert fields(points, "slurm_fairshare", user="user2")["raw_shares"] == 30
    user4 = select(points, "slurm_fairshare", user="user4")
    assert column(user4, "slurm_fairshare", "partition", "raw_shares") == {"cpu": 1, "gpu": 3}
    accounts = select(points, "slurm_account_fairshare")
    assert {
        p.tags["account"]: (p.tags["parent"], p.fields.get("raw_shares")) for p in accounts
    } == {
        "root": ("", None),
        "arts": ("root", 40),
        "science": ("root", 60),
        "physics": ("science", 30),
        "bio.lab": ("science", 60),
    }
    assert not any("fairshare" in point.fields for point in accounts)
    # The user root has 1 share beside the two accounts, and bio.lab's user3 has 1 beside physics.
    assert column(accounts, "slurm_account_fairshare", "account", "cluster_share_ratio") == (
        pytest.approx({"root": 1, "arts": 40 / 101, "science": 60 / 101, "physics": 1800 / 3131})
    )


def test_licenses_reservations_and_limits(points):
    matlab = fields(points, "slurm_license", license="matlab")
    assert (matlab["configured"], matlab["used"], matlab["free"]) == (10, 3, 7)
    course = fields(points, "slurm_reservation", reservation="course")
    assert [course[name] for name in ("active", "nodes", "cpus", "cpus_running")] == [1, 1, 32, 0]
    assert course["end_timestamp_seconds"] - course["start_timestamp_seconds"] == 365 * 86400
    assert (
        fields(points, "slurm_limit", account="arts", kind="tres", resource="cpu")["limit"] == 100
    )


def test_every_value_has_its_declared_type(points):
    for point in points:
        for name, value in point.fields.items():
            assert type(value) is point.declaration.fields[name].type, (point.measurement, name)
