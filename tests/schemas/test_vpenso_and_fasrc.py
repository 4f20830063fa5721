"""What test_peers.py cannot show without the real tools, by arithmetic on the reference cluster."""

import pytest

from slurm_collectors import collect
from slurm_collectors.schemas.as_printed import state_long
from slurm_collectors.sources.nodes import split_state

from ..staging import fake_commands, job, node, stage
from ..support import column, fields, isolated, replay, select


def test_vpenso_on_the_reference_cluster():
    points = replay("24.11", schemas=["vpenso"])
    expected = {
        **{"cpus_alloc": 127, "cpus_idle": 261, "cpus_other": 124, "cpus_total": 512},
        **{"gpus_alloc": 7, "gpus_idle": 14, "gpus_total": 21, "gpus_utilization": 1 / 3},
        **{"nodes_drain": 2, "nodes_down": 1, "nodes_resv": 1, "nodes_idle": 0},
        **{"queue_pending": 57, "queue_running": 8, "queue_pending_dependency": 1},
    }
    assert {name: fields(points, f"slurm_{name}")["value"] for name in expected} == expected
    assert fields(points, "slurm_node_cpu_other", node="a3", status="draining") == {"value": 60}
    assert column(points, "slurm_user_jobs_pending", "user", "value") == {
        "user1": 53,
        "user2": 2,
        "user3": 2,
    }
    # This recording's squeue was not asked for ended jobs.
    assert not select(points, "slurm_queue_failed")


def test_ended_jobs_count_only_as_such(tmp_path):
    rows = [job("CANCELLED", tasks="1-4"), job("FAILED"), job("CONFIGURING"), job()]
    (tmp_path / "jobs").write_text("".join(f"{row}\n" for row in rows))
    commands = fake_commands(
        tmp_path, squeue=f'case "$*" in *states=all*) cat {tmp_path}/jobs;; esac'
    )
    points = collect(isolated(tmp_path, schemas=["vpenso", "native"], **commands))
    names = ("cancelled", "failed", "timeout", "configuring", "running")
    assert [fields(points, f"slurm_queue_{name}")["value"] for name in names] == [4, 1, 0, 1, 1]
    assert fields(points, "slurm_cluster")["jobs_running"] == 2


@pytest.mark.parametrize(
    ("scontrol", "sinfo"),
    [
        ("IDLE+CLOUD+POWERED_DOWN", "idle~"),
        ("DOWN+NOT_RESPONDING", "down*"),
        ("IDLE+COMPLETING+DRAIN", "draining"),
        ("ALLOCATED+COMPLETING", "allocated+"),
        ("MIXED+COMPLETING", "completing"),
        ("IDLE+MAINTENANCE+RESERVED", "maint"),
        ("MIXED+RESERVED", "mixed"),
        ("MIXED+REBOOT_REQUESTED", "mixed@"),
        ("IDLE+PLANNED", "planned"),
    ],
)
def test_sinfos_words(scontrol, sinfo):
    assert state_long(*split_state(scontrol)) == sinfo


def test_lsload_weighs_what_is_used_and_takes_power_saving_for_idle(tmp_path):
    held = {"alloc": 2, "alloc_mem": 4096, "gres": "gpu:4", "used": "gpu:3"}
    nodes = [node("n1", "MIXED", features="rome,a40", **held), node("n2", "IDLE+POWERED_DOWN")]
    found = fields(replay(stage(tmp_path, nodes=nodes), schemas=["fasrc-lsload"]), "lsload")
    expected = {"tcputres": 6.4, "ucputres": 1.6, "umemtres": 3.2, "ugputres": 30, "utres": 34.8}
    expected |= {"ucgflops": 149.2, "peralloc": 0.75, "idletot": 1, "downtot": 0, "mixedgpu": 4}
    assert expected.items() <= found.items()
