"""Real jobs on a real compute node, under cgroup v1."""

import re
import shutil
from functools import partial

import pytest

from slurm_collectors import collect
from slurm_collectors.sources.node.prolog import SCRIPT

from ..agents.agents import ALL, each, side_by_side
from ..lab.daemon import wait_for
from ..lab.node import CGROUPS, ComputeNode, run_experiment
from ..lab.roots import FORKY, RELEASES, TRIXIE
from ..support import MIB, PROJECT, fields, isolated, run_cli, write_config
from . import expected

pytestmark = [
    pytest.mark.lab,
    pytest.mark.unpackaged,
    pytest.mark.skipif(not (CGROUPS / "freezer").is_dir(), reason="needs a machine with cgroup v1"),
]


def test_jobs_of_known_size_read_right(release, tmp_path):
    expected.check(run_experiment(RELEASES[release], tmp_path), 1)


def keys_for(node, folder, by=("job",)):
    keys = isolated(folder, **node.config, sections=["local_jobs"])
    keys["local_jobs"]["by"] = list(by)
    return keys


def start(node, options="-n1 --mem=500", mib=200, seconds=0):
    shutil.copy(PROJECT / "tests/lab/load.pl", node.work)
    node.submit("user1", options, f"perl load.pl task {mib} {seconds}")
    wait_for((node.work / "task.ready").exists, "the job")


def test_a_counter_goes_on_when_an_allocations_cgroup_is_made_anew(tmp_path):
    with ComputeNode(FORKY) as node:
        keys, totals = keys_for(node, tmp_path), []
        start(node, mib=1)
        node.start_job("user2", "-n1 --mem=100")
        for number in range(2):
            (folder := node.work / str(number)).mkdir(0o777)
            folder.chmod(0o777)
            (folder / "go").touch()
            step = f"srun --jobid=2 -D {folder} perl ../load.pl task 1 2 > /dev/null 2>&1 &"
            node.run(["sh", "-c", step], "user2")
            wait_for((folder / "task.done").exists, "the step")
            totals.append(fields(collect(keys), "slurm_node_job_use", job="2")[expected.CPU_TIME])
            (folder / "stop").touch()
            wait_for(lambda n=number: f"2.{n}" not in node.run("squeue -s -h"), "its end")
            totals.append(fields(collect(keys), "slurm_node_job_use", job="2")[expected.CPU_TIME])
        assert totals == pytest.approx([2, 2, 4, 4], rel=0.03)


def test_settings_that_hide_a_figure_leave_it_absent_and_flagged(tmp_path):
    settings = {"JobAcctGatherType": "jobacct_gather/linux", "PrologFlags": None}
    with ComputeNode(TRIXIE, settings, {"ConstrainCores": "no", "AllowedRAMSpace": 150}) as node:
        start(node)
        keys = keys_for(node, tmp_path)
        points = collect(keys)
        report = " ".join(
            run_cli("doctor", "--config", write_config(tmp_path, **keys)).stdout.split()
        )
    assert fields(points, "slurm_node_use") == {
        "jobs": 1,
        "memory_allocated_bytes": 500 * MIB,
        "memory_used_bytes": pytest.approx(200 * MIB, rel=0.05),
    }
    assert fields(points, "slurm_collector")["partial"] == 1
    for fix in ("jobacct_gather/cgroup in", "ConstrainCores=yes", "add Contain", "setup prolog"):
        assert fix in report


def test_a_node_whose_jobs_have_no_cgroups_is_unsupported(release, tmp_path):
    settings = dict.fromkeys(("TaskPlugin", "JobAcctGatherType", "PrologFlags"))
    with ComputeNode(RELEASES[release], {**settings, "ProctrackType": "proctrack/pgid"}) as node:
        start(node, mib=1)
        (point,) = collect(keys_for(node, tmp_path))
        (node.work / "go").touch()
    assert point.fields == {"unsupported": 1}


def test_a_shard_is_not_taken_for_a_card(tmp_path):
    with ComputeNode(TRIXIE, prolog=SCRIPT, shards=8) as node:
        start(node, "-n1 --mem=100 --gres=shard:1", 1)
        job = fields(collect(keys_for(node, tmp_path)), "slurm_node_job_use")
    assert job["jobs"] == 1
    assert not [name for name in job if name.startswith("gpu")]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Every agent beside a node with one job, and the controller's count of RPCs meanwhile."""

    def calls():
        by_type = node.run("sdiag").partition("by message type")[2].partition("by user")[0]
        counts = dict(re.findall(r"(REQUEST_\w+) +\( *\d+\) count:(\d+)", by_type))
        return int(counts.pop("REQUEST_STATS_INFO")), counts

    def make(kind):
        folder = tmp_path_factory.mktemp(kind.__name__)
        keys = {**keys_for(node, folder, ["user"]), "run_on": "admin1"}
        return kind(write_config(folder, **{**keys, "sections": ["nodes", "jobs", "local_jobs"]}))

    with ComputeNode(TRIXIE, prolog=SCRIPT) as node:
        (node.work / "go").touch()
        start(node, seconds=4)
        wait_for((node.work / "task.done").exists, "its work")
        before = calls()
        with side_by_side(ALL, make) as agents:
            for agent in agents.values():
                jobs = partial(
                    agent.history, "slurm_node_use", "jobs", cluster="lab", node=node.node
                )
                agent.wait_for(lambda jobs=jobs: len(jobs()) > 1, "two collections")
            yield node, agents, before, calls()


@each(ALL)
def test_the_values_are_read_back_through_each_agent_and_cost_no_rpc(watched, kind):
    node, agents, before, after = watched
    burnt = float((node.work / "task.done").read_text())

    def value(field):
        tags = {"cluster": "lab", "node": node.node, "user": "user1"}
        return agents[kind].wait_for(
            lambda: agents[kind].value("slurm_node_user_use", field, **tags), field
        )

    assert (value("cpus_allocated"), value("memory_allocated_bytes")) == (1, 500 * MIB)
    assert value("memory_used_bytes") == pytest.approx(200 * MIB, rel=0.05)
    assert value(expected.CPU_TIME) == pytest.approx(burnt, rel=0.03)
    assert after == (before[0] + 1, before[1])
