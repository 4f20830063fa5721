"""Rows that the lab's clusters do not give."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from slurm_collectors import collect

from ...support import column, fields
from .server import reply

SAMPLES = os.environ.get("SLURMRESTD_SAMPLES")


def job(**changes):
    return {
        **dict.fromkeys(("resv_name", "state_description", "array_task_string"), ""),
        **dict.fromkeys(("submit_time", "eligible_time", "start_time"), 1000),
        **{"job_state": ["RUNNING"], "state_reason": "None", "partition": "cpu", "qos": "normal"},
        **{"user_id": 1000, "user_name": "ann", "account": "physics"},
        **{"tres_alloc_str": "cpu=4,mem=1G", "tres_req_str": "cpu=3,mem=1G"},
        **changes,
    }


def node(**changes):
    return {
        **{"name": "n1", "state": ["IDLE"], "partitions": ["cpu"], "gres": "", "gres_used": ""},
        **{"cpus": 8, "alloc_cpus": 0, "real_memory": 1000, "alloc_memory": 0},
        **changes,
    }


def points_of(server, sections, **answers):
    server.answers.update((name, reply({name: rows})) for name, rows in answers.items())
    return collect(server.keys(sections))


@pytest.mark.parametrize(
    ("state", "counted_as"),
    [
        (["RUNNING", "CONFIGURING"], "running"),
        (["PENDING", "REQUEUE_HOLD"], "pending"),
        (["PENDING", "COMPLETING"], "completing"),
        (["CANCELLED", "COMPLETING"], "completing"),
        (["COMPLETED", "STAGE_OUT"], "completing"),
        (["RUNNING", "A_NEW_FLAG"], "running"),
        (["FAILED", "REQUEUED"], None),
        (["PENDING", "REVOKED"], None),
        ("CONFIGURING", "running"),
        ("TIMEOUT", None),
        (["A_NEW_STATE"], "other"),
    ],
)
def test_a_job_counts_as_in_squeue(server, state, counted_as):
    points = points_of(server, ["jobs"], jobs=[job(job_state=state)])
    counts = column(points, "slurm_job_state", "state", "jobs")
    assert [name for name, count in counts.items() if count] == ([counted_as] if counted_as else [])


def test_a_bad_row_costs_only_itself(server):
    bad = [job(tres_alloc_str="cpu=many"), job(user_id=None), job(job_state=[]), 7, {}]
    points = points_of(server, ["jobs"], jobs=[job(), *bad, job()])
    assert fields(points, "slurm_cluster")["cpus_running"] == 8
    health = fields(points, "slurm_collector")
    assert (health["rows"], health["rows_rejected"], health["partial"]) == (2, 5, 1)


@pytest.mark.parametrize(
    ("number", "free"),
    [
        (400, 400),
        ({"set": True, "infinite": False, "number": 400}, 400),
        ({"set": False, "infinite": False, "number": 0}, None),
        ({"set": True, "infinite": True, "number": 0}, None),
        *((unset, None) for unset in (None, -2, 2**32 - 2, 2**64 - 2, float("inf"), float("nan"))),
    ],
)
def test_a_number_in_each_spelling(server, number, free):
    points = points_of(server, ["node_detail"], nodes=[node(free_mem=number)])
    used = fields(points, "slurm_node").get("os_memory_used_bytes")
    assert used == (None if free is None else (1000 - free) << 20)


def test_any_bytes_in_free_text_set_nothing_else(server):
    chance = random.Random(4)
    pieces = [b"\xe9", b"\xff\xfe", b"\xc3\xa9", b'\\"', b"\\\\", b"\\n", b"}", b",", b"\xf0\x9f"]
    texts = [b"".join(chance.choices(pieces, k=6)) for _ in range(100)]
    row = json.dumps(job(name="?", state_description="?", job_state="PENDING")).encode()
    rows = b",".join(row.replace(b"?", text) for text in texts)
    server.answers["jobs"] = reply(b'{"jobs":[%s]}' % rows)
    assert fields(collect(server.keys(["jobs"])), "slurm_user", user="ann")["jobs_pending"] == 100


@pytest.mark.parametrize(("tres", "running"), [("cpu=8,gres/gpu=2", 0), ("cpu=8", None)])
def test_jobs_gpus_are_zero_only_where_slurm_tracks_them(server, tres, running):
    points = points_of(
        server, ["nodes", "jobs"], jobs=[job()], nodes=[node(gres="gpu:2", tres=tres)]
    )
    assert fields(points, "slurm_cluster").get("gpus_running") == running


def test_statistics_leave_out_what_sdiag_does(server):
    ping = {"message_type": "REQUEST_PING", "count": 4, "total_time": 2_000_000, "cycle_max": 3}
    statistics = {
        **{"req_time": 1030, "req_time_start": 1000, "server_thread_count": 2},
        **{"schedule_cycle_total": 5, "schedule_cycle_mean": 250, "schedule_cycle_per_minute": 0},
        **{"bf_cycle_counter": 0, "bf_cycle_mean": 0, "bf_when_last_cycle": 0, "bf_active": True},
        "rpcs_by_message_type": [ping],
        "pending_rpcs": [{"message_type": "REQUEST_TERMINATE_JOB", "count": 9}],
    }
    server.answers["diag"] = reply({"statistics": statistics})
    points = collect(server.keys(["scheduler"]))
    assert fields(points, "slurm_scheduler") == {
        **{"reset_timestamp_seconds": 1000, "server_threads": 2, "main_cycles_total": 5},
        **{"main_cycle_mean_seconds": 0.00025, "backfill_cycles_total": 0, "backfill_active": 1},
    }
    pending = column(points, "slurm_rpc", "type", "pending")
    assert pending == {"REQUEST_PING": 0, "REQUEST_TERMINATE_JOB": 9}
    ping = fields(points, "slurm_rpc", type="REQUEST_PING")
    assert (ping["time_mean_seconds"], ping["cycle_max"]) == (0.5, 3)


def _in_state(state):
    return f'.jobs[] | select(.job_state[0] == "{state}")'


def _gpus(text):
    return f'{text} | scan("gpu(?::[^:,(]+)?:([0-9]+)")[0] | tonumber'


JQ = {
    "jobs": {
        "jobs_running": f"{_in_state('RUNNING')} | 1",
        "jobs_pending": f"{_in_state('PENDING')} | 1",
        "cpus_running": f"{_in_state('RUNNING')} | .cpus.number",
        "cpus_pending": f"{_in_state('PENDING')} | .cpus.number",
    },
    "nodes": {
        "nodes_configured": ".nodes[] | 1",
        "cpus_configured": ".nodes[].effective_cpus",
        "cpus_allocated": ".nodes[].alloc_cpus",
        "memory_configured_bytes": ".nodes[] | (.real_memory - .specialized_memory) * 1048576",
        "memory_allocated_bytes": ".nodes[].alloc_memory * 1048576",
        "gpus_configured": _gpus(".nodes[].gres"),
        "gpus_allocated": _gpus(".nodes[].gres_used"),
    },
}


def jq(program, path):
    return json.loads(subprocess.run(["jq", program, path], check=True, capture_output=True).stdout)


@pytest.mark.slow
@pytest.mark.unpackaged
@pytest.mark.skipif(
    not SAMPLES, reason="SLURMRESTD_SAMPLES names no copy of Slurm-web's recordings"
)
def test_public_recordings_give_the_totals_that_jq_gives(server):
    paths = sorted(Path(SAMPLES).rglob("slurm-*.json"))
    assert paths
    for path in paths:
        word = path.stem.split("-")[1]
        if word in ("ping", "accounts", "qos"):
            continue
        section = {"job": "jobs", "jwt": "jobs", "node": "nodes", "partitions": "nodes"}.get(
            word, word
        )
        for name in ("nodes", "partitions"):
            server.answers[name] = reply((path.parent / f"slurm-{name}.json").read_bytes())
        server.answers[word if word == "partitions" else section] = reply(path.read_bytes())
        points = collect(server.keys([section]))
        health = fields(points, "slurm_collector")
        is_answer = jq(".errors | length", path) == 0
        assert (health["up"], health["rows_rejected"]) == (int(is_answer), 0), path
        if word == "reservations":
            assert health["rows"] == jq(".reservations | length", path)
        elif word == "partitions":
            names = column(points, "slurm_partition", "partition", "up")
            assert sorted(names) == jq("[.partitions[].name] | sort", path)
        elif is_answer:
            totals = fields(points, "slurm_cluster")
            for field, program in JQ[section].items():
                assert totals[field] == jq(f"[{program}] | add // 0", path), (path, field)
