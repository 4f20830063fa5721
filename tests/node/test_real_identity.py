"""What a real slurmd tells of itself, and the limits that it really sets, under cgroup v1."""

import pytest

from slurm_collectors import collect
from slurm_collectors.sources.node.prolog import FOLDER, SCRIPT, parse_record

from ..lab.daemon import wait_for
from ..lab.node import CGROUPS, ComputeNode
from ..lab.roots import RELEASES, TRIXIE
from ..support import MIB, column, fields, isolated

pytestmark = [
    pytest.mark.lab,
    pytest.mark.unpackaged,
    pytest.mark.skipif(not (CGROUPS / "freezer").is_dir(), reason="needs a machine with cgroup v1"),
]


def collect_unaided(node, folder, monkeypatch):
    """With a config that gives neither the node's name, the cluster's, nor slurm.conf."""
    monkeypatch.delenv("SLURM_CONF", raising=False)
    own = {"root": node.private_view(), "by": ["job"]}
    return collect(isolated(folder, cli={}, sections=["local_jobs"], local_jobs=own))


def run_job(node, mib):
    job = node.submit("user1", f"-n1 --mem={mib}", "touch $SLURM_JOB_ID.ready; sleep 600")
    wait_for((node.work / f"{job}.ready").exists, "the job")
    return job


def allocated_mib(points):
    found = column(points, "slurm_node_job_use", "job", "memory_allocated_bytes")
    return {job: allocated / MIB for job, allocated in found.items()}


def test_the_prolog_tells_who_the_node_is_and_limits_are_right_or_flagged(
    release, tmp_path, monkeypatch
):
    rules = {"AllowedRAMSpace": 150}
    shared = "OverSubscribe=FORCE:4"
    with ComputeNode(RELEASES[release], cgroup=rules, prolog=SCRIPT, partition=shared) as node:
        large = run_job(node, 3500)
        small = run_job(node, 333)
        tiny = run_job(node, 10)
        points = collect_unaided(node, tmp_path, monkeypatch)
        record = parse_record((node.folder / FOLDER[1:] / f"{node.node}.latest").read_text())
        (of_large,) = CGROUPS.glob(f"memory/slurm_{node.node}/*/job_{large}")
        hard = int((of_large / "memory.limit_in_bytes").read_text())
        soft = int((of_large / "memory.soft_limit_in_bytes").read_text())
    assert (record.user, record.cluster, record.slurm_conf) == ("user1", "lab", str(node.conf))
    assert {(point.tags["cluster"], point.tags["node"]) for point in points} == {("lab", node.node)}
    # The tiny job's 15 MiB are under the default MinRAMSpace.
    expected = {small: 333}
    # 22.05 cuts a limit only at the physical memory. The newest kernels keep no v1 soft limit.
    if hard == 5250 * MIB or soft == 3500 * MIB:
        expected[large] = 3500
    assert allocated_mib(points) == expected
    assert fields(points, "slurm_node_job_use", job=tiny, user="user1")["jobs"] == 1
    assert fields(points, "slurm_collector")["partial"] == 1


def test_slurmd_tells_who_the_node_is_and_a_limit_at_the_ceiling_is_flagged(tmp_path, monkeypatch):
    with ComputeNode(TRIXIE, cgroup={"AllowedRAMSpace": 90, "MaxRAMPercent": 50}) as node:
        small = run_job(node, 777)
        points = collect_unaided(node, tmp_path, monkeypatch)
        assert (allocated_mib(points), fields(points, "slurm_collector")["partial"]) == (
            {small: 777},
            0,
        )
        run_job(node, 3000)
        points = collect_unaided(node, tmp_path, monkeypatch)
    assert fields(points, "slurm_node_use", cluster="lab", node=node.node)["jobs"] == 2
    assert allocated_mib(points) == {small: 777}
    assert fields(points, "slurm_collector")["partial"] == 1
