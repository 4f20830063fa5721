"""The real vpenso exporter and FASRC's real collectors, beside their schemas.

SLURM_LAB_VPENSO names the exporter's program, and SLURM_LAB_FASRC the collectors' folder.
"""

import json
import os
import subprocess

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from slurm_collectors import collect
from slurm_collectors.config import Config
from slurm_collectors.formats import graphite, render

from ..lab import pythons
from ..lab.daemon import Daemon, free_port, listening, wait_for
from ..lab.diamond import Diamond
from ..lab.reference import reference_cluster
from ..lab.roots import RELEASES
from ..sources.agreement import differences, unexplained
from ..support import isolated

pytestmark = [pytest.mark.lab, pytest.mark.unpackaged]

# Each is in docs/reference/migration.md.
VPENSO_DIFFERS = [
    "slurm_partition_jobs_pending all",
    "slurm_partition_jobs_pending cpu",
    "slurm_account_fairshare root",
    "slurm_queue_pending",
    "slurm_user_jobs_pending user1",
    "slurm_account_jobs_pending physics",
]
PUBLISH = """
import json, sys
module, name = sys.argv[1:]
values, collector = {}, getattr(__import__(module), name)({}, [])
def publish(name, value, precision=0):
    values[name] = round(float(value), precision)
collector.publish = publish
collector.collect()
print(json.dumps({collector.config["path"] + "." + name: value for name, value in values.items()}))
"""


def peer(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@pytest.fixture(scope="module")
def cluster(database):
    peer("SLURM_LAB_VPENSO"), peer("SLURM_LAB_FASRC")
    with reference_cluster(RELEASES["24.11"], database) as made:
        made.queue_job("user1", "-H --array=1-3 -J ended")
        made.run("scancel -n ended")
        for nodes, features in (("c01,c05", "haswell"), ("a[1-3]", "cascadelake,a100")):
            made.run(f"scontrol update nodename={nodes} availablefeatures={features}")
        # FASRC's collector stops at an apostrophe.
        made.run("scontrol update nodename=a3 state=drain reason=plain")
        wait_for(lambda: "per minute" in made.run("sdiag"), "a minute of statistics", 90, 1)
        made.env = {**made.env, "PATH": f"{made.bin_dir}:{made.env['PATH']}"}
        yield made


def agree(ours, theirs, forced, fleeting):
    problems = {}

    def check():
        nonlocal problems
        problems = unexplained(differences(ours(), theirs(), ours(), fleeting), forced)
        return not problems

    wait_for(check, lambda: f"agreement: {sorted(problems.items(), key=str)}", 20, 1)


def samples(text):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {
        (each.name, *(each.labels[key] for key in sorted(each.labels))): float(each.value)
        for each in found
        if each.name.startswith("slurm_")
    }


def test_vpenso(cluster, tmp_path):
    def ours():
        points = collect(
            isolated(tmp_path, schemas=["vpenso"], exclude=["slurm_gpus_*"], **cluster.config)
        )
        return samples("".join(render("prometheus", points, Config())))

    def theirs():
        return samples(
            httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=60).text
        )

    port = free_port()
    argv = [peer("SLURM_LAB_VPENSO"), "-listen-address", f"127.0.0.1:{port}"]
    with Daemon(argv, tmp_path / "exporter.log", lambda: listening(port), cluster.env):
        agree(ours, theirs, VPENSO_DIFFERS, ["slurm_scheduler_threads"])
        cancelled = cluster.run("squeue -a -h -r --states=cancelled -o %i").split()
        assert ours()["slurm_queue_cancelled",] == len(cancelled) > 0
        assert len(ours()) > 130


@pytest.mark.parametrize(
    ("schema", "module", "name", "count"),
    [
        ("fasrc-lsload", "slurm_cluster_status_diamond", "SlurmClusterStatusCollector", 96),
        ("fasrc-sdiag", "slurm_sched_stats_diamond", "SlurmSchedStatsCollector", 26),
    ],
)
def test_fasrc(cluster, tmp_path, schema, module, name, count):
    def ours():
        points = collect(isolated(tmp_path, schemas=[schema], **cluster.config))
        found = graphite.series(points, Config(node_name="h"))
        return {(path.removeprefix("servers.h."),): float(value) for path, value, _ in found}

    def theirs():
        env = {**cluster.env, "PYTHONPATH": f"{Diamond.home}:{peer('SLURM_LAB_FASRC')}"}
        text = subprocess.check_output(
            [pythons.find("2.7"), "-B", "-c", PUBLISH, module, name], env=env
        )
        return {(path,): value for path, value in json.loads(text).items()}

    agree(ours, theirs, [], ["sdiag.server_thread_count"])
    assert len(ours()) == count
