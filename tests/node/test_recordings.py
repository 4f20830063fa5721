"""The lab's experiment, replayed."""

import shutil

import pytest

from ..lab.experiment import BY
from ..support import MIB, RECORDINGS, column, fields, replay, run_cli
from .expected import BURNT, CPU_TIME, HELD

NODES = RECORDINGS / "nodes"
KEYS = {"sections": ["local_jobs"], "local_jobs": {"by": BY}}


@pytest.mark.parametrize("name", ["v1-22.05", "v1-24.11", "v1-26.05", "v2-24.11", "v2-26.05"])
def test_a_batch_job_and_an_idle_allocation(name):
    points = replay(NODES / name / "with-prolog", **KEYS)
    job = fields(points, "slurm_node_job_use", job="1", user="user1", cluster="lab")
    assert (job["cpus_allocated"], job["memory_allocated_bytes"]) == (1, 1000 * MIB)
    assert job["memory_used_bytes"] == pytest.approx(HELD, rel=0.05)
    # From its start, so with the writing of its files, which is slow under emulation.
    assert BURNT <= job[CPU_TIME] <= BURNT + (1 if name < "v2" else 15)
    assert job["cpus_used"] < 0.05
    assert column(points, "slurm_node_account_use", "account", "gpus_allocated") == {
        "physics": 2,
        "arts": 0,
    }
    assert column(points, "slurm_node_user_use", "user", "jobs") == {"user1": 1, "user2": 1}
    assert fields(points, "slurm_node_use")["memory_allocated_bytes"] == 1200 * MIB


def check_without_the_prolog(folder, release):
    """Job 5 has a process that calls itself the slurmstepd of job 999, and job 2 has none."""

    def jobs(name):
        points = replay(folder / name, **KEYS)
        assert fields(points, "slurm_collector")["partial"] == 1
        assert fields(points, "slurm_node_use")["memory_allocated_bytes"] == 1200 * MIB
        return {p.tags["job"]: p.tags["user"] for p in points if "job" in p.tags}

    assert jobs("without-prolog") == {"2": "_unknown", "5": "user1"}
    hidden = jobs("hidepid")
    assert list(hidden.values()) == ["_unknown"] * 2
    assert [len(job) for job in hidden] == [14 if release >= "26.05" else 1] * 2


@pytest.mark.parametrize("release", ["24.11", "26.05"])
def test_owners_without_the_prolog_and_under_hidepid(release):
    check_without_the_prolog(NODES / f"v2-{release}", release)


def test_the_demo_has_a_node():
    lines = [" ".join(line.split()) for line in run_cli("show", "--demo").stdout.splitlines()]
    (job,) = [line for line in lines if line.startswith("1 user1 physics")]
    assert "of 1 0.3" in job and job.endswith("of 0.98 0.93 of 2 1")


def test_a_damaged_recording_fails_the_section(tmp_path):
    folder = shutil.copytree(NODES / "v1-24.11/with-prolog", tmp_path / "copy")
    (folder / "local_jobs.json").write_text('{"node": 1')
    assert fields(replay(folder, **KEYS), "slurm_collector")["up"] == 0


def test_anonymizing_leaves_the_nodes_names_out_and_says_so(tmp_path):
    done = run_cli(
        "record", tmp_path / "copy", "--anonymize", "--replay", NODES / "v1-24.11/with-prolog"
    )
    assert "local_jobs.json cannot be anonymized" in done.stderr
    assert [path.name for path in (tmp_path / "copy").iterdir()] == ["recording.json"]
