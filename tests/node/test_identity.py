"""Which node a host is, which slurm.conf rules it, and which cgroups are its slurmds'."""

import errno
import getopt
import os
import random

import pytest

from slurm_collectors.config import Config
from slurm_collectors.formats import graphite
from slurm_collectors.sources.node import slurmd_conf, trees
from slurm_collectors.sources.node.slurmd_process import parse_options

from ..staging import fake_commands
from ..support import MIB, column, replay, run_cli, select, write_config
from .expected import CPU_TIME
from .test_cgroups import v1_job
from .tree import SCOPE

HOST = os.uname().nodename.partition(".")[0]
PODS = "kubepods.slice"


@pytest.fixture
def unnamed(tree):
    """A node with one job, whose config has no `node_name`."""
    tree.keys["node_name"] = None
    tree.by = []
    tree.scope()
    tree.job(7)
    return tree


@pytest.fixture
def unguided(tree, monkeypatch):
    """A node with one job, whose config names no slurm.conf, and whose /etc has a leftover."""
    monkeypatch.delenv("SLURM_CONF")
    monkeypatch.setattr(slurmd_conf, "_USUAL_PLACES", ("/etc/lab-slurm/slurm.conf",))
    tree.keys["cli"] = {}
    tree.by = []
    tree.scope()
    tree.job(7)
    write_conf(tree, "etc/lab-slurm", "leftover")
    return tree


def write_conf(tree, folder, cluster):
    lines = [f"ClusterName={cluster}", "TaskPlugin=task/cgroup", "PartitionName=main"]
    tree.write(folder, slurm__conf="\n".join(lines), cgroup__conf="ConstrainRAMSpace=yes")


def write_cache(tree):
    write_conf(tree, "var/spool/slurmd/conf-cache", "cached")
    (tree.write("run/slurm") / "conf").symlink_to("/var/spool/slurmd/conf-cache")


def tags(tree, tag):
    return {point.tags[tag] for point in tree.collect().points}


def jobs_by_node(tree):
    return column(tree.collect().points, "slurm_node_use", "node", "jobs")


def test_the_name_comes_from_the_first_source_that_has_it(unnamed):
    assert (tags(unnamed, "node"), unnamed.health["partial"]) == ({HOST}, 1)
    unnamed.configure(f"NodeName=line[1-2] NodeHostname=other,{HOST}")
    assert (tags(unnamed, "node"), unnamed.health["partial"]) == ({"line2"}, 0)
    unnamed.write("var/spool/slurmd", **{"on_socket_7__4294967291": "", "cred_state": ""})
    assert tags(unnamed, "node") == {"on_socket"}
    unnamed.slurmd(40, "--systemd", "-N", "given")
    assert tags(unnamed, "node") == {"given"}
    unnamed.prolog(7, node="recorded")
    assert tags(unnamed, "node") == {"recorded"}
    unnamed.keys["node_name"] = "configured"
    assert (tags(unnamed, "node"), unnamed.health["partial"]) == ({"configured"}, 0)


def test_a_node_may_be_on_localhost(unnamed):
    unnamed.configure("NodeName=single NodeHostname=localhost")
    assert tags(unnamed, "node") == {"single"}


def test_a_renamed_node_has_the_name_of_its_last_prolog(unnamed):
    unnamed.prolog(5, node="zz-old")
    unnamed.clock += 10
    unnamed.prolog(7, node="new")
    os.utime(unnamed.root / "run/slurm-collectors-jobs/new", (0, 0))
    assert tags(unnamed, "node") == {"new"}


@pytest.mark.parametrize(("option", "partial"), [("-Z", 0), ("-F", 1)])
def test_a_dynamic_node_is_named_as_its_host_and_a_future_one_by_the_controller(
    unnamed, option, partial
):
    unnamed.configure(f"NodeName=line NodeHostname={HOST}")
    unnamed.slurmd(40, option)
    assert (tags(unnamed, "node"), unnamed.health["partial"]) == ({HOST}, partial)


@pytest.mark.parametrize(
    ("uid", "cgroup", "option", "name"),
    [
        (0, "init.scope", "-D", "given"),
        (0, "init.scope", "-C", "line"),
        (70001, "init.scope", "-D", "line"),
        (0, "user.slice/user-70001.slice/session-4.scope", "-D", "line"),
        (0, "system.slice/slurmstepd.scope/job_7/step_0/user/task_0", "-D", "line"),
    ],
)
def test_only_roots_own_daemon_is_believed(unnamed, uid, cgroup, option, name):
    unnamed.configure(f"NodeName=line NodeHostname={HOST}")
    unnamed.slurmd(40, option, "-Ngiven", uid=uid, cgroup=cgroup)
    assert tags(unnamed, "node") == {name}


def test_local_node_graphite_and_a_recording_have_the_same_name(unnamed):
    asked = unnamed.folder / "asked"
    sinfo = f'echo "$@" >> {asked}; cat "$ANSWERS/local_node.txt"'
    unnamed.keys |= fake_commands(unnamed.folder, sinfo=sinfo)
    unnamed.keys["sections"] = ["local_node", "local_jobs"]
    unnamed.configure(f"ClusterName=lab\nNodeName=a3 NodeHostname={HOST}")
    assert tags(unnamed, "node") == {"a3"}
    assert "--nodes=a3" in asked.read_text().split()
    paths = [path for path, _, _ in graphite.series(unnamed.points, Config())]
    assert {"slurm.lab.node_use.a3.jobs", "slurm.lab.collector.local_node.a3.up"} <= set(paths)
    config = write_config(unnamed.folder, **unnamed.config())
    run_cli("record", unnamed.folder / "recording", "--config", config)
    points = replay(unnamed.folder / "recording", sections=["local_node", "local_jobs"])
    assert {point.tags["node"] for point in points} == {"a3"}


def test_a_host_without_cgroups_has_its_name_too(tree):
    tree.keys["node_name"] = None
    tree.configure(f"NodeName=line NodeHostname={HOST}")
    assert (tags(tree, "node"), tree.health) == ({"line"}, {"unsupported": 1})


def test_slurm_conf_comes_from_the_first_source_that_has_it(unguided):
    assert tags(unguided, "cluster") == {"leftover"}
    write_cache(unguided)
    assert tags(unguided, "cluster") == {"cached"}
    assert unguided.row()["memory_allocated_bytes"] == 1000 * MIB
    write_conf(unguided, "opt/given", "given")
    unguided.slurmd(40, "-f", "/opt/given/slurm.conf")
    assert tags(unguided, "cluster") == {"given"}
    write_conf(unguided, "opt/recorded", "recorded")
    unguided.prolog(7, SLURM_CONF="/opt/recorded/slurm.conf")
    assert tags(unguided, "cluster") == {"recorded"}
    del unguided.keys["cli"]
    assert tags(unguided, "cluster") == {"alpha"}
    unguided.prolog(7, SLURM_CLUSTER_NAME="said")
    assert tags(unguided, "cluster") == {"said"}


@pytest.mark.parametrize(
    ("arguments", "cluster"),
    [
        ([], "leftover"),
        (["--conf-server", "ctl"], "cached"),
        (["-f", "/etc/lab-slurm/slurm.conf", "--conf-server=ctl:6817"], "cached"),
    ],
)
def test_the_cache_rules_only_a_slurmd_that_fetched_it(unguided, arguments, cluster):
    write_cache(unguided)
    unguided.slurmd(40, *arguments)
    assert tags(unguided, "cluster") == {cluster}


@pytest.mark.parametrize("arguments", [["--conf-server=ctl"], ["-f/opt/unseen/slurm.conf"]])
def test_no_other_file_stands_in_for_one_that_slurmd_names(unguided, caplog, arguments):
    unguided.slurmd(40, *arguments)
    assert "memory_allocated_bytes" not in unguided.collect().row()
    assert unguided.health["partial"] == 1
    assert "cli.slurm_conf" in caplog.text


@pytest.mark.parametrize(
    ("lines", "arguments", "gpus"),
    [
        ("NodeName=DEFAULT Gres=gpu:2\nNodeName=n1", [], 2),
        ("NodeName=DEFAULT Gres=gpu:2,shard:8\nNodeName=n1", [], None),
        ("NodeName=DEFAULT Gres=gpu:2,mps:200\nNodeName=n[1-3] \\\n Gres=gpu:shard:2", [], 2),
        ("", ["-Z", "--conf", "Gres=gpu:2 Feature=shard"], 2),
        ("", ["-Z", "--conf=Gres=gpu:2,shard:8"], None),
        ("", [], None),
    ],
)
def test_gpus_are_whole_where_the_nodes_own_settings_say_so(tree, lines, arguments, gpus):
    tree.configure(f"GresTypes=gpu,shard,mps\n{lines}")
    tree.scope()
    tree.job(7)
    tree.slurmd(40, *arguments)
    tree.prolog(7, SLURM_JOB_GPUS="0,1")
    assert tree.collect().row("job").get("gpus_allocated") == gpus


def test_options_are_read_as_getopt_reads_them():
    draw = random.Random(5)
    pieces = [["-D"], ["-vvZ"], ["-N", "-f"], ["-DNn1"], ["-f", "/a"], ["-L", "-N"], ["stray"]]
    pieces += [["--conf", "-Z"], ["--conf-s", "ctl"], ["--conf=A=b C=d"], ["--extra", "-Nx"]]
    for _ in range(300):
        words = [word for piece in draw.choices(pieces, k=4) for word in piece]
        pairs, _ = getopt.gnu_getopt(words, "DvZN:f:L:", ["conf=", "conf-server=", "extra="])
        assert parse_options(words) == {name.lstrip("-"): value for name, value in pairs}


def pod(tree, container, jobs, seconds=0):
    scope = f"sys/fs/cgroup/{container}/system.slice/slurmstepd.scope"
    tree.scope(seconds, path=scope)
    for job in jobs:
        tree.job(job, seconds, scope=scope)


def test_trees_at_any_depth_are_found_and_kept_apart(tree):
    tree.keys["node_name"] = None
    for seconds in (0, 0, 30):
        pod(tree, f"{PODS}/pod1", [7], 60 + seconds)
        pod(tree, f"{PODS}/a/b/c/d/e/f/g/h/pod2", [7], 600 + seconds)
        totals = column(tree.collect().points, "slurm_node_job_use", "node", CPU_TIME)
        assert sorted(totals.values()) == [60 + seconds, 600 + seconds]
    assert tree.health["partial"] == 1


def test_each_tree_has_the_name_of_the_slurmd_in_its_container(tree):
    tree.keys["node_name"] = None
    tree.by = []
    tree.scope()
    tree.job(1)
    pod(tree, f"{PODS}/pod1", [2, 3])
    pod(tree, f"{PODS}/pod10", [])
    tree.slurmd(40, "-N", "bare")
    tree.slurmd(41, "-N", "one", cgroup=f"{PODS}/pod1/system.slice/slurmd")
    tree.slurmd(42, "-N", "ten", cgroup=f"{PODS}/pod10")
    assert (jobs_by_node(tree), tree.health["partial"]) == ({"bare": 1, "one": 2, "ten": 0}, 0)
    tree.keys["node_name"] = "one"
    assert jobs_by_node(tree) == {"one": 2}


def test_the_prologs_records_tell_trees_apart(tree):
    tree.keys["node_name"] = None
    pod(tree, f"{PODS}/pod1", [7])
    pod(tree, f"{PODS}/pod2", [7, 8])
    for node, job in (("one", 7), ("two", 7), ("two", 8)):
        tree.prolog(job, node=node)
    assert (jobs_by_node(tree), tree.health["partial"]) == ({"one": 1, "two": 2}, 0)


def test_nameless_trees_under_one_node_name_are_summed_and_flagged(tree):
    tree.by = []
    pod(tree, f"{PODS}/pod1", [7], 60)
    pod(tree, f"{PODS}/pod2", [7], 600)
    tree.collect()
    assert (jobs_by_node(tree), tree.row()[CPU_TIME]) == ({"n1": 2}, 660)
    assert tree.health["partial"] == 1


def test_a_tree_that_was_left_behind_hides_no_deeper_one(tree):
    tree.by = []
    tree.scope()
    pod(tree, f"{PODS}/pod1", [7])
    assert (jobs_by_node(tree), tree.health["partial"]) == ({"n1": 1}, 0)


def test_v1_trees_in_two_containers_are_kept_apart(tree):
    tree.keys["node_name"] = None
    v1_job(tree, top="docker/a/slurm", rss=90 * MIB)
    v1_job(tree, top="lxc/deeper/slurm/slurm", rss=190 * MIB)
    used = column(tree.collect().points, "slurm_node_use", "node", "memory_used_bytes")
    assert sorted(used.values()) == [100 * MIB, 200 * MIB]


def test_a_cgroup_that_only_has_the_name_is_no_node(tree):
    tree.keys["node_name"] = None
    v1_job(tree, top="slurm_n1")
    tree.write("sys/fs/cgroup/memory/slurm_backup/nightly")
    tree.write("sys/fs/cgroup/memory/docker/slurm")
    assert jobs_by_node(tree) == {"n1": 1}


def test_a_tree_inside_a_job_is_the_jobs_own(unnamed):
    unnamed.job(9, scope=f"{SCOPE}/job_7/step_0/user/task_0/system.slice/inner_slurmstepd.scope")
    assert jobs_by_node(unnamed) == {HOST: 1}


def test_a_search_that_is_cut_short_is_flagged(tree, monkeypatch):
    monkeypatch.setattr(trees, "MAX_CGROUPS", 10)
    tree.by = []
    tree.scope()
    assert tree.collect().health["partial"] == 0
    for number in range(10):
        tree.write(f"sys/fs/cgroup/{PODS}/burstable/pod{number}")
    assert tree.collect().health["partial"] == 1
    assert select(tree.points, "slurm_node_use")


def test_the_last_slurmd_of_a_host_keeps_its_name_when_the_other_has_gone(tree):
    tree.keys["node_name"] = None
    pod(tree, f"{PODS}/pod1", [7])
    tree.prolog(7, node="one")
    tree.clock += 10
    tree.prolog(8, node="two")
    assert (jobs_by_node(tree), tree.health["partial"]) == ({"one": 1}, 0)


def test_a_foreign_cgroup_that_cannot_be_searched_does_not_fail_an_idle_node(
    tree, monkeypatch, caplog
):
    def scandir(path):
        if path.endswith("/private.slice"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_scandir(path)

    real_scandir = os.scandir
    tree.scope()
    tree.write("sys/fs/cgroup/private.slice/inner")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        tree.collect()
    assert (tree.health["up"], tree.health["partial"], tree.row()["jobs"]) == (1, 1, 0)
    assert "another slurmd's jobs may be missed: cannot read" in caplog.text
